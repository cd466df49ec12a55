"""The PyTorch code against our compiled code: always on CPU tensors, and on CUDA if it exists."""

import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.utils import get_tags

import separatrix as sx
from separatrix.cli import main
from separatrix.linalg import devices, pool
from separatrix.linalg.kernel_gram import ComputedGram
from separatrix.linalg.kernel_points import Kernel
from separatrix.linalg.storage import as_matrix

torch = pytest.importorskip("torch")

PENGUINS = str(Path(__file__).parents[2] / "examples" / "penguins.csv")
NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
KINDS = [sx.SVC(), sx.SVC(kernel="linear"), sx.LinearSVC(), sx.LogisticRegression()]


@pytest.fixture(params=["cpu:0", pytest.param("cuda", marks=NO_CUDA)])
def device(request):
    return request.param


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(devices, "tile_bytes", lambda device: 100_000)


@pytest.fixture
def products(monkeypatch):
    """Notes each time that work is done on a device."""
    seen, computing = [], devices.computing
    monkeypatch.setattr(devices, "computing", lambda where: seen.append(where) or computing(where))
    return seen


def sample(n_rows=300, n_columns=5, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    score = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows) / 2
    if n_classes == 2:
        return X, (score > np.median(score)) * 1
    # Each class has a side of its own, so that a hyperplane can set it against the rest.
    return X, np.column_stack([score, X[:, 3 : 2 + n_classes]]).argmax(axis=1)


def close(actual, expected, tolerance=1e-12):
    assert_allclose(actual, expected, atol=tolerance * max(1, np.abs(expected).max()), rtol=0)


@pytest.mark.parametrize("n_rows", [1, 5001])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matrix_products_match_numpy(device, small_tiles, n_rows, dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 9, (n_rows, 7)) / 2 + np.eye(7)[3] * 2**22
    center, scale = X.mean(axis=0) + 0.1, rng.uniform(0.5, 2, 7)
    matrix = as_matrix(torch.tensor(X.astype(dtype), device=device)).standardised(center, scale)
    Z, weight = (X - center) / scale, rng.random(n_rows) * (np.arange(n_rows) % 3 != 1)
    bordered, coef = np.column_stack([np.ones(n_rows), Z]), rng.normal(size=(3, 8))
    close(matrix.times(coef[0, 1:]), Z @ coef[0, 1:])
    close(matrix.transposed_times(weight), weight @ Z)
    swept = matrix.sweep(coef, lambda rows, scores: np.tanh(scores) * weight[rows])
    close(swept, np.tanh(coef @ bordered.T) * weight @ bordered)
    close(matrix.gram(weight), Z.T * weight @ Z)
    close(matrix.gram(0 * weight), np.zeros((7, 7)))
    close(matrix.bordered_gram(weight, rough=True), bordered.T * weight @ bordered, 1e-5)
    close(matrix.squared_lengths(), (Z**2).sum(axis=1))
    close(matrix.take(np.array([0, n_rows - 1, 0])).to_dense(), Z[[0, -1, 0]])
    array, shift = matrix.take_columns(np.array([1, 3])).by_column()
    close(array.toarray() - shift, Z[:, [1, 3]])
    moments, mean = matrix.moments(weight), np.average(Z, axis=0, weights=weight)
    close(moments.mean, mean)
    close(moments.spread, np.sqrt(np.average((Z - mean) ** 2, axis=0, weights=weight)))


@pytest.mark.parametrize("name", ["rbf", "vast", "poly", "sigmoid"])
def test_kernel_products_match_the_formula(device, small_tiles, name):
    X, rng = sample(1300)[0], np.random.default_rng(1)
    if name == "vast":
        X[:, 0] = 1.7e9 + 86400 * rng.integers(0, 3, len(X)) + X[:, 0]
    K = np.exp(-0.2 * cdist(X, X, "sqeuclidean"))
    if name in ("poly", "sigmoid"):
        K = (0.2 * X @ X.T + 0.5) ** 3 if name == "poly" else np.tanh(0.2 * X @ X.T + 0.5)
    kernel = Kernel(name.replace("vast", "rbf"), 0.2, 3, 0.5, np.zeros(5), np.ones(5))
    gram = ComputedGram(kernel, X, 0, devices.named(device))
    rows, columns = rng.permutation(1300)[:200], rng.permutation(1300)[::-1]
    coef = rng.normal(size=(1300, 2))
    assert (gram.rough().dtype == np.float32) == (name != "vast")
    for matrix, tolerance in (gram.rough(), 1e-5), (gram.exact(), 1e-10):
        close(matrix.block(rows, columns), K[rows][:, columns], tolerance)
        for factors in coef, coef[:, 0]:
            close(matrix.times(rows, columns, factors), K[rows][:, columns] @ factors, tolerance)
        assert_array_equal(matrix.times(rows, columns[:0], coef[:0, 0]), np.zeros(200))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        *KINDS,
        sx.SVC(probability=True, scale=True),
        sx.SVC(kernel="poly", coef0=1),
        sx.BudgetSVC(30, kernel="rbf"),
        sx.LinearSVC(loss="hinge", class_weight={1: 3}),
        sx.LogisticRegression(C=0.1, l1_ratio=1),
        sx.LogisticRegression(firth=True),
    ],
    ids=repr,
)
def test_a_device_reaches_the_same_optimum(device, products, estimator, n_classes):
    (X, y), weight = sample(n_classes=n_classes), np.arange(300) % 3
    expected = clone(estimator).fit(X, y, weight)
    assert not products
    model = clone(estimator).set_params(device=device).fit(X, y, weight)
    assert products
    products.clear()
    # Only differences between classes count: a multinomial lasso may leave the rest open.
    scores = [fit.decision_function(X) for fit in (model, expected)]
    close(*(np.diff(each) if n_classes > 2 else each for each in scores), 1e-6)
    assert products
    assert_array_equal(model.predict(X), expected.predict(X))
    if hasattr(model, "predict_proba"):
        close(model.predict_proba(X), expected.predict_proba(X), 1e-6)


@pytest.mark.parametrize("shape", [(4000, 20), (150, 600)], ids=str)
@pytest.mark.parametrize("estimator", KINDS, ids=repr)
def test_larger_fits_agree_within_their_tolerance(device, estimator, shape):
    X, y = sample(*shape)
    X[:, 3:] *= np.random.default_rng(1).random(X[:, 3:].shape) < 0.1
    estimator = clone(estimator).set_params(tol=1e-5)
    expected = clone(estimator).fit(X, y).decision_function(X)
    model = estimator.fit(torch.tensor(X, device=device), y)
    close(model.decision_function(torch.tensor(X, device=device)), expected, 3e-3)
    close(model.decision_function(torch.tensor(X, device=device)), model.decision_function(X), 1e-4)


@pytest.mark.parametrize("estimator", KINDS, ids=repr)
def test_unix_times_lose_no_digits(device, estimator):
    X, y = sample()
    X[:, 0] = np.round(X[:, 0] * 8) / 8
    expected = clone(estimator).set_params(scale=True).fit(X, y).decision_function(X)
    times = torch.tensor(X + np.eye(5)[0] * 1.7e9, device=device)
    model = clone(estimator).set_params(scale=True).fit(times, y)
    close(model.decision_function(times), expected, 1e-6)


FORMS = {
    "requires_grad": lambda X: X.requires_grad_() * 1,
    "float16": lambda X: X.half(),
    "bfloat16": lambda X: X.bfloat16(),
    "strided": lambda X: X.float().T.repeat_interleave(2, 1)[:, ::2].T,
    "integer": lambda X: (3 * X).long(),
    "boolean": lambda X: X > 0,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("estimator", KINDS, ids=repr)
def test_every_form_of_tensor_is_read_and_left_alone(device, products, estimator, form):
    X, y = sample(120)
    tensor = FORMS[form](torch.tensor(X, device=device))
    X = tensor.detach().double().cpu().numpy().copy()
    labels = torch.tensor(y, device=device)
    weight = (1.0 + labels).bfloat16().requires_grad_()
    expected = clone(estimator).fit(X, y, 1 + y)
    model = clone(estimator).fit(tensor, labels, weight)
    assert products
    close(model.decision_function(tensor), expected.decision_function(X), 1e-7)
    assert model.score(tensor, labels, weight) == expected.score(X, y, 1 + y)
    assert_array_equal(tensor.detach().double().cpu(), X)
    products.clear()
    model.set_params(device="cpu").fit(tensor, labels, weight)
    close(model.decision_function(tensor), expected.decision_function(X), 1e-7)
    assert not products


def test_summaries_offsets_and_searches_take_tensors(device):
    arrays = (*sample(), np.arange(300) % 3, np.linspace(-1, 1, 300))
    tensors = [torch.tensor(array, device=device) for array in arrays]
    tables, scores = [], []
    for X, y, weight, offset in arrays, tensors:
        model = sx.LogisticRegression(C=np.inf).fit(X, y, weight, offset)
        rows = sx.summary(model, X, y, sample_weight=weight, offset=offset).to_dict()
        tables.append([[row["estimate"], row["std_error"]] for row in rows["coefficients"]])
        for estimator in sx.SVC(), sx.LogisticRegression():
            search = sx.PathSearchCV(estimator, {"C": [0.1, 1]}, cv=3)
            scores.append(search.fit(X, y, sample_weight=weight).cv_results_["mean_test_score"])
    close(tables[1], tables[0], 1e-9)
    close(scores[2:], scores[:2], 1e-6)


def test_supplied_kernels_take_tensors_but_no_device(device):
    X, y = sample(60)
    model = sx.SVC(kernel="precomputed").fit(torch.tensor(X @ X.T, device=device), y)
    expected = sx.SVC(kernel="linear").fit(X, y).decision_function(X)
    close(model.decision_function(torch.tensor(X @ X.T, device=device)), expected, 1e-8)
    with pytest.raises(ValueError, match="built-in kernels"):
        model.set_params(device=device).fit(X @ X.T, y)


@pytest.mark.parametrize("estimator", KINDS, ids=repr)
def test_bad_input_is_named(device, estimator, monkeypatch):
    X, y = sample(40)
    tensor, fitted = torch.tensor(X, device=device), clone(estimator).fit(X, y)

    def fit(X, name=None):
        return clone(estimator).set_params(device=name).fit(X, y)

    for value, word in (np.nan, "NaN"), (-np.inf, "infinity"):
        spoilt = tensor.clone()
        spoilt[7, 2] = value
        for use in fit, fitted.predict:
            with pytest.raises(sx.DataError, match=f"{word} in row 7, column 2"):
                use(spoilt)
    for given, name, message in [
        (tensor[0], None, "2D array"),
        (tensor[:0], None, "no rows"),
        (tensor.to_sparse(), None, "to_dense"),
        (tensor.to("meta"), None, "hold its values"),
        (sparse.csr_array(X), device, "only dense"),
        (X, "gpu", "device must be"),
        (X, "cuda:99", "There is no device 'cuda:99'"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(given, name)
    with pytest.raises(ValueError, match="expecting 5 features"):
        fitted.predict(tensor[:, :4])
    close(fit(X, device).decision_function(sparse.csr_array(X)), fitted.decision_function(X), 1e-7)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r'pip install "separatrix\[gpu\]"'):
        fit(X, "cuda")


@pytest.mark.parametrize("estimator", KINDS, ids=repr)
def test_tags_say_that_a_device_takes_no_sparse_rows(estimator):
    tags = [get_tags(clone(estimator).set_params(device=name)) for name in (None, "cpu", "cuda")]
    assert [each.input_tags.sparse for each in tags] == [True, True, False]


class HostArrays(torch.overrides.TorchFunctionMode):
    """Fails where a tensor meets a NumPy array, which only a CPU tensor would put up with."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function is not torch.Tensor.__array__
        assert function is torch.tensor or not any(isinstance(a, np.ndarray) for a in args)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("estimator", KINDS, ids=repr)
def test_nothing_relies_on_tensors_being_on_the_host(estimator):
    X, y = sample(1200, n_classes=3)
    expected = clone(estimator).fit(X, y).predict(X)
    # A tensor made without naming its device would land on "meta", and clash with the rest.
    X, y = torch.tensor(X), torch.tensor(y)
    with torch.device("meta"), HostArrays(), torch.autocast("cpu"):
        predicted = clone(estimator).set_params(n_jobs=1).fit(X.float(), y).predict(X)
    assert np.mean(predicted == expected) > 0.995


def precisions():
    return torch.backends.cuda.matmul.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision


@pytest.fixture
def default_precision():
    yield
    torch.set_float32_matmul_precision("highest")
    for backend in torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul:
        backend.fp32_precision = "none"


@pytest.mark.parametrize(
    "lower",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_tf32_is_off_until_the_last_thread_is_done(device, default_precision, lower):
    lower()
    before, where = precisions(), devices.named(device)
    entered, may_leave = threading.Event(), threading.Event()

    def other():
        with devices.computing(where):
            entered.set()
            may_leave.wait(10)

    thread = threading.Thread(target=other)
    with devices.computing(where):
        assert not torch.backends.cuda.matmul.allow_tf32
        thread.start()
        assert entered.wait(10)
    assert precisions() == ("ieee", "ieee")
    may_leave.set()
    thread.join()
    assert precisions() == before
    with pytest.raises(MemoryError, match="--device cpu"), devices.computing(where):
        raise torch.OutOfMemoryError
    assert precisions() == before


def test_precision_is_restored_in_the_way_that_it_was_set(default_precision):
    X, y = map(torch.tensor, sample(40))
    torch.backends.fp32_precision = "tf32"
    sx.SVC().fit(X, y)
    torch.backends.fp32_precision = "ieee"
    assert precisions() == ("ieee", "ieee")
    torch.set_float32_matmul_precision("medium")
    sx.SVC().fit(X, y)
    assert torch.get_float32_matmul_precision() == "medium"


@pytest.mark.parametrize(
    ("free", "expected"), [(0, 1 << 22), (1 << 30, 1 << 27), (80 << 30, 1 << 29)]
)
def test_tiles_follow_the_free_memory(monkeypatch, free, expected):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free // 2, 80 << 30))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: free)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: free // 2)
    with pool.threads(1):
        assert devices.tile_bytes(torch.device("cuda", 0)) == expected


def test_saved_models_predict_without_torch(device, products, tmp_path):
    X, y = sample(80)
    estimators = [clone(kind).set_params(device=device).fit(X, y) for kind in KINDS]
    scores = [estimator.decision_function(X) for estimator in estimators]
    models = []
    for name in "logistic", "svm":
        products.clear()
        path = str(tmp_path / f"{name}.sx")
        with pytest.raises(SystemExit) as stop:
            main(["fit", PENGUINS, "sex ~ .", "--model", name, "--device", device, "-o", path])
        assert stop.value.code == 0
        assert products
        models.append((path, list(getattr(sx, name)("sex ~ .", PENGUINS).predict(PENGUINS)[:, 0])))
    (tmp_path / "all").write_bytes(pickle.dumps((estimators, X, y, scores, models)))
    code = f"""
import pickle, sys, numpy as np, separatrix as sx
estimators, X, y, scores, models = pickle.load(open({str(tmp_path / "all")!r}, "rb"))
for path, expected in models:
    assert list(sx.load(path).predict({PENGUINS!r})[:, 0]) == expected
sx.SVC().fit(X, y), sx.LogisticRegression().fit(X, y)
assert "torch" not in sys.modules

class Absent:
    def find_spec(name, *_):
        if name == "torch":
            raise ImportError

sys.meta_path.insert(0, Absent)
for estimator, expected in zip(estimators, scores):
    assert np.allclose(estimator.decision_function(X), expected)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
