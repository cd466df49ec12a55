"""From a file to a printed fit, by formula and by command, against a script that does the same."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import getsource
from typing import Any

import separatrix as sx
from benchmarks import files
from benchmarks.data import Data, Source, documents, simulated
from benchmarks.scripts import command, script
from benchmarks.workload import Agreement, Contender, Workload
from benchmarks.workloads import inference

#: A peer's name, its script, the modules that it imports and its tolerances.
Peer = tuple[str, str, tuple[str, ...], tuple[float | None, ...]]

READ_DEFAULT = """
import pandas as pd
frame = pd.read_csv(table)
frame["default"] = (frame["default"] == "Yes").astype(int)
"""
READ_LOANS = """
import pandas as pd
frame = pd.read_csv(table, engine="pyarrow")
"""
READ_FLIGHTS = """
import pandas as pd
columns = ["arr_delay", "distance", "hour", "carrier", "origin", "dest"]
frame = pd.read_parquet(table, columns=columns).dropna()
frame["late"] = (frame["arr_delay"] > 15).astype(int)
"""
DEFAULT = "default ~ student + balance + income"
LOANS = "default ~ student + region + balance + income + age"
FLIGHTS = "distance + hour + carrier + origin + dest"
#: The numeric terms, whose names every library spells alike.
COMPARED = ["balance", "income", "distance", "hour"]


def statsmodels(reading: str, formula: str, profile: bool = False, steps: bool = False) -> Peer:
    """With `steps`, `tol` sets the number of Newton steps, for a fit that never stops by itself."""
    stop = "maxiter=round(1 / tol)" if steps else "tol=tol"
    text = f"""{reading}
import statsmodels.formula.api as smf
result = smf.logit({formula!r}, frame).fit(disp=0, {stop})
str(result.summary())
answer = result.tvalues.filter({COMPARED}).tolist()
"""
    if profile:
        text += f"from typing import Any\n{getsource(inference.profile_intervals)}"
        text += "answer = profile_intervals(result, tol)"
    tolerances = (1 / 5, 1 / 6, 1 / 10) if steps else inference.NEWTON_TOLERANCES
    return "pandas, statsmodels", text, ("statsmodels.formula.api",), tolerances


def glum(reading: str, formula: str) -> Peer:
    response, terms = formula.split(" ~ ")
    text = f"""{reading}
from typing import Any
{getsource(inference.glum_z)}
X = frame[{terms.split(" + ")}]
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
answer = glum_z(X, frame[{response!r}], tol).filter({COMPARED}).tolist()
"""
    return "pandas, glum", text, ("pandas", "glum"), inference.GLUM_TOLERANCES


def svm(name: str, module: str) -> Peer:
    text = f"""{READ_DEFAULT}
from {module} import SVC
X = frame[["balance", "income"]].apply(lambda column: (column - column.mean()) / column.std())
X["student"] = (frame["student"] == "Yes") * 1.0
answer = 1 - SVC(gamma=1 / 3, tol=tol).fit(X, frame["default"]).score(X, frame["default"])
"""
    return f"pandas, {name}", text, ("pandas", module), (0.007,)


def grid_search(jobs: int) -> Peer:
    text = f"""
import pandas as pd
from joblib import parallel_config
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
frame = pd.read_csv(table)
grid = {{"svc__" + name: values for name, values in {GRID}.items()}}
pipeline, folds = make_pipeline(StandardScaler(), SVC(tol=tol)), PredefinedSplit(frame["fold"])
with parallel_config("multiprocessing"):
    search = GridSearchCV(pipeline, grid, cv=folds, n_jobs={jobs})
    search.fit(frame[["x_1", "x_2"]].to_numpy(), (frame["class"] == "blue").to_numpy())
answer = 1 - search.best_score_
"""
    name = "pandas, GridSearchCV" + ", all cores" * (jobs < 0)
    return name, text, ("pandas", "sklearn.svm", "sklearn.model_selection"), (0.02, 1e-3)


SPARSE_TEXT: Peer = (
    "scikit-learn",
    """
from sklearn.datasets import load_svmlight_file
from sklearn.svm import LinearSVC
X, y = load_svmlight_file(table)
X.indices, X.indptr = X.indices.astype("int32"), X.indptr.astype("int32")
answer = 1 - LinearSVC(loss="hinge", tol=tol, intercept_scaling=3).fit(X, y).score(X, y)
""",
    ("sklearn.datasets", "sklearn.svm"),
    (0.1, 0.01),
)

WIDE_RIDGE: Peer = (
    "pandas, scikit-learn",
    """
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
frame = pd.read_csv(table)
y, scaler = frame.pop("y"), StandardScaler()
model = LogisticRegression(tol=tol).fit(scaler.fit_transform(frame), y)
answer = (model.coef_[0] / scaler.scale_)[:3].tolist()
""",
    ("pandas", "sklearn.linear_model"),
    (1e-4, 1e-5, 1e-6, 1e-7),
)


def first_slopes(facts: dict[str, Any]) -> list[float]:
    return [row["estimate"] for row in facts["coefficients"][1:4]]


def z(facts: dict[str, Any]) -> list[float]:
    return [row["z"] for row in facts["coefficients"] if row["term"] in COMPARED]


def interval_ends(facts: dict[str, Any]) -> list[float]:
    return inference.statistics(facts["coefficients"], profile=True)


def training_error(facts: dict[str, Any]) -> float:
    return facts["training_error"]


def best_error(facts: dict[str, Any]) -> float:
    return facts["tuning"]["best_mean"]


def by_formula(kind: str, formula: str | None, answer: Any, **options: Any) -> Contender:
    def job(data: Data, tol: float | None) -> Any:
        fitted = getattr(sx, kind)(formula, data.X["table"], **options)
        shown = fitted.summary(intervals="profile") if answer is interval_ends else fitted
        str(shown)
        return answer(shown.to_dict())

    return Contender("separatrix", job, imports=(f"separatrix.{kind}",))


def workloads(
    name: str,
    data: Source,
    formula: str | None,
    peers: list[Peer],
    answer: Callable[[dict[str, Any]], Any] = z,
    within: float = 1e-5,
    kind: str = "logistic",
    flags: list[str] | None = None,
    **options: Any,
) -> list[Workload]:
    """The job by formula with `options`, and as a command too if that has `flags`."""

    def rivals(new_process: bool) -> list[Contender]:
        return [
            script(label, text, new_process=new_process, imports=imports, tolerances=tolerances)
            for label, text, imports, tolerances in peers
        ]

    ours, agreement = by_formula(kind, formula, answer, **options), Agreement(_same, within)
    first = Workload("From a file to a fit, by formula", name, data, ours, rivals(False), agreement)
    if flags is None:
        return [first]
    whole = command("fit", "{table}", formula, "--model", kind, *flags, answer=answer)
    family = "From a file to a fit, by command"
    return [first, replace(first, family=family, ours=whole, peers=rivals(True))]


def _same(data: Data, answer: Any) -> Any:
    return answer


def start_up(name: str, *arguments: str) -> Workload:
    return Workload(
        "Start-up, beside importing pandas and scikit-learn",
        name,
        files.example("penguins.csv"),
        command(*arguments),
        [script("the import", "import pandas, sklearn", new_process=True)],
        Agreement(lambda data, output: 0, within=1),  # Either side raises if its command fails.
        rivals=False,
    )


GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.25, 0.5, 1, 2]}
default = partial(workloads, data=files.public("Default.csv"), formula=DEFAULT, flags=[])
LOAN_PEERS = [glum(READ_LOANS, LOANS), statsmodels(READ_LOANS, LOANS)]

WORKLOADS = [
    *workloads("logistic, CSV, 100 rows", files.loans(100), LOANS, LOAN_PEERS),
    *default(
        "logistic, Default.csv",
        peers=[statsmodels(READ_DEFAULT, DEFAULT), glum(READ_DEFAULT, DEFAULT)],
    ),
    *workloads(
        "logistic, CSV, 1,000,000 rows", files.loans(1_000_000), LOANS, LOAN_PEERS, flags=[]
    ),
    *workloads(
        "logistic, flights.parquet",
        files.public("flights.parquet"),
        f"I(arr_delay > 15) ~ {FLIGHTS}",
        [
            glum(READ_FLIGHTS, f"late ~ {FLIGHTS}"),
            statsmodels(READ_FLIGHTS, f"late ~ {FLIGHTS}", steps=True),
        ],
        within=1e-4,  # Distance nearly follows from the airports, so peers round near 1e-5.
    ),
    *workloads(
        "ridge, CSV, 200 x 2,000",
        files.csv_table(simulated(200, 2000)),
        "y ~ .",
        [WIDE_RIDGE],
        first_slopes,
        within=1e-4,
        C=1,
    ),
    *default(
        "profile intervals, Default.csv",
        peers=[statsmodels(READ_DEFAULT, DEFAULT, profile=True)],
        answer=interval_ends,
        flags=["--intervals", "profile"],
    ),
    *default(
        "SVM, Default.csv",
        peers=[svm("LIBSVM", "sklearn.svm"), svm("oneDAL", "sklearnex.svm")],
        answer=training_error,
        within=2e-4,
        kind="svm",
    ),
    *workloads(
        "SVM, 440 rows, 20 candidates x 10 folds",
        files.example("almost_separable_440.csv"),
        "class ~ x_1 + x_2",
        [grid_search(-1), grid_search(1)],
        best_error,
        within=5e-3,
        kind="svm",
        flags=["--cv=fold", *(f"--grid={k}={','.join(map(str, v))}" for k, v in GRID.items())],
        tune=GRID,
        cv="fold",
    ),
    *workloads(
        "linear SVM, LIBSVM text, 30,000 rows",
        files.libsvm_text(documents(30_000, 50_000)),
        None,
        [SPARSE_TEXT],
        training_error,
        within=5e-4,
        kind="svm",
        kernel="linear",
        scale=False,
    ),
    start_up("--help", "--help"),
    start_up("a fit to the penguins", "fit", "{table}", "sex ~ ."),
]
