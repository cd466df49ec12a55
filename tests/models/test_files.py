"""Every kind of model survives a file, and no file does worse than raise a clear error."""

import contextlib
import io
import json
import pickle
import runpy
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import DATA

import separatrix as sx

SAVED = DATA / "models"
SCRIPT = runpy.run_path(str(SAVED / "regenerate.py"))
KINDS, predictions = SCRIPT["KINDS"], SCRIPT["predictions"]


@pytest.mark.filterwarnings("ignore::separatrix.SeparationWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_predicts_identically(kind, tmp_path):
    model = KINDS[kind]()
    model.save(tmp_path / "m.sx")
    for copy in (sx.load(tmp_path / "m.sx"), pickle.loads(pickle.dumps(model))):
        assert predictions(kind, copy).equals(predictions(kind, model))
        assert str(copy) == str(model)
        assert json.dumps(copy.to_dict(), allow_nan=False) == json.dumps(model.to_dict())


@pytest.mark.parametrize("kind", KINDS)
def test_released_files_still_load(kind):
    expected = json.loads((SAVED / "predictions.json").read_text())[kind]
    found = predictions(kind, sx.load(SAVED / f"{kind}.sx")).head(5).to_dicts()
    assert found == [pytest.approx(row, abs=1e-4) for row in expected]


def members(kind):
    with zipfile.ZipFile(SAVED / f"{kind}.sx") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(path, content):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in content.items():
            archive.writestr(name, member)
    return path


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_bad_files_are_refused(tmp_path):
    path, good = tmp_path / "m.sx", members("libsvm")
    indices = "state/support_vectors_/indices.npy"
    newer = json.dumps(json.loads(good["model.json"]) | {"version": 2})
    for content, message in [
        ({"other.txt": "hello"}, "not a Separatrix model"),
        (good | {"model.json": newer}, "newer"),
        (good | {"padding": bytes(1 << 25)}, "too large"),
        (good | {indices: npy(np.load(io.BytesIO(good[indices])) + 9)}, "damaged"),
        (good | {"state/dual_coef_.npy": npy(np.ones((1, 99)))}, "dual_coef_"),
        (good | {"state/dual_coef_.npy": npy(np.array([print]))}, "not the array"),
    ]:
        with pytest.raises(sx.DataError, match=message):
            sx.load(rewritten(path, content))
    path.write_bytes((SAVED / "rbf.sx").read_bytes()[:-40])
    with pytest.raises(sx.DataError, match="truncated"):
        sx.load(path)


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@settings(max_examples=200)
@given(
    st.sampled_from(list(KINDS)),
    st.integers(0, 10_000),
    st.sampled_from([None, -1, 0, 10**12, 0.5, "", "text", "date", [], {}, True]),
)
def test_any_changed_field_works_or_is_refused(tmp_path_factory, kind, choice, value):
    content = members(kind)
    document = json.loads(content["model.json"])
    options = list(places(document))
    holder, key = options[choice % len(options)]
    holder[key] = value
    path = tmp_path_factory.getbasetemp() / "changed.sx"
    with contextlib.suppress(sx.DataError):
        model = sx.load(rewritten(path, content | {"model.json": json.dumps(document)}))
        assert len(predictions(kind, model)) in (4, 344)


def test_a_model_is_not_saved_over_its_data(tmp_path):
    data = tmp_path / "t.csv"
    data.write_text(text := "x,y\n1,0\n2,1\n3,0\n4,1\n")
    with pytest.raises(sx.DataError, match="also an input"):
        sx.logistic("y ~ x", data).save(data)
    assert data.read_text() == text
