"""Small jobs through formulas and the command line, where start-up and overhead are the cost."""

import json
import subprocess
import sys
from typing import Any

import separatrix as sx
from benchmarks.data import Data, locate
from benchmarks.workload import Agreement, Contender, Workload

FORMULA = "default ~ student + balance + income"
THEIR_LOGISTIC = f"""
import pandas as pd, statsmodels.formula.api as smf
frame = pd.read_csv(path)
frame["default"] = (frame["default"] == "Yes").astype(int)
result = smf.logit("{FORMULA}", frame).fit(disp=0)
str(result.summary())
error = ((result.predict() >= 0.5) != frame["default"]).mean()
"""
THEIR_SVM = """
import pandas as pd
from sklearn.svm import SVC
frame = pd.read_csv(path)
X = frame[["balance", "income"]].apply(lambda column: (column - column.mean()) / column.std())
X["student"] = frame["student"] == "Yes"
error = 1 - SVC(gamma=1 / 3).fit(X, frame["default"]).score(X, frame["default"])
"""


def python(*arguments: Any) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def in_this_process(script: str, data: Data) -> float:
    exec(script, names := {"path": data.X})
    return names["error"]


def in_a_new_process(script: str, data: Data) -> float:
    return float(python("-c", f"path = {str(data.X)!r}\n{script}\nprint(error)"))


def both_interfaces(kind: str, peer: str, script: str, imports: tuple[str, ...]) -> list[Workload]:
    def formula(data: Data, tol: float | None) -> float:
        return getattr(sx, kind)(FORMULA, data.X).to_dict()["training_error"]

    def command(data: Data, tol: float | None) -> float:
        output = python("-m", "separatrix", "fit", data.X, FORMULA, "--model", kind, "--json")
        return json.loads(output)["training_error"]

    return [
        Workload(
            "Small tables, by formula and by command",
            f"Default.csv, {kind}, {name}",
            lambda folder: Data(locate(folder, "Default.csv")),
            Contender("separatrix", ours, imports=(f"separatrix.{kind}",)),
            [Contender(peer, lambda data, tol, run=run: run(script, data), imports=imports)],
            Agreement(lambda data, error: error, within=2e-4),
        )
        for name, ours, run in [
            ("formula", formula, in_this_process),
            ("whole command", command, in_a_new_process),
        ]
    ]


def start_up(name: str, *arguments: str) -> Workload:
    return Workload(
        "Start-up, beside importing pandas and scikit-learn",
        name,
        lambda folder: Data(None),
        Contender("separatrix", lambda data, tol: python("-m", "separatrix", *arguments)),
        [Contender("the import", lambda data, tol: python("-c", "import pandas, sklearn"))],
        Agreement(lambda data, output: 0, within=1),  # Either side raises if its command fails.
        rivals=False,
    )


WORKLOADS = [
    *both_interfaces(
        "logistic", "pandas, statsmodels", THEIR_LOGISTIC, ("statsmodels.formula.api",)
    ),
    *both_interfaces("svm", "pandas, LIBSVM", THEIR_SVM, ("pandas", "sklearn.svm")),
    start_up("--help", "--help"),
    start_up("a fit to the penguins", "fit", "examples/penguins.csv", "sex ~ ."),
]
