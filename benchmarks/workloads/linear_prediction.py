"""Labels, scores and probabilities from linear models, against scikit-learn and oneDAL."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from benchmarks.data import Data, Source, documents, simulated
from benchmarks.workload import Error, Workload, call, fit


def error(data: Data, result: Any) -> float:
    """Beside the model's own float64 answers: the largest difference, or the share mislabelled."""
    model, output = result[0], result[1][:20_000]
    scores = data.new[:20_000] @ model.coef_.T.astype(float) + model.intercept_
    if output.dtype.kind != "f":
        return np.mean(output != (scores.argmax(1) if scores.shape[1] > 1 else scores[:, 0] > 0))
    if output.ndim == 1:
        return np.abs(output - scores[:, 0]).max()
    exact = softmax(scores, axis=1) if scores.shape[1] > 1 else expit(scores * [-1, 1])
    return np.abs(output - exact).max()


def prediction(name: str, data: Source, method: str, model: str = "LogisticRegression") -> Workload:
    homes = {"scikit-learn": "sklearn.linear_model", "oneDAL": "sklearnex.linear_model"}
    peers = [
        call(method, fit(f"{home}.{model}")).tried_as(label, dtypes=("float32", "float64"))
        for label, home in ({"scikit-learn": "sklearn.svm"} if "SVC" in model else homes).items()
    ]
    ours = call(method, fit(f"separatrix.{model}"))
    return Workload("Linear prediction", name, data, ours, peers, Error(error, 1e-4))


TALL = simulated(2000, 30, new=1_000_000)
MANY = simulated(2000, 30, classes=10, new=300_000)

WORKLOADS = [
    prediction("labels, 1,000,000 rows", TALL, "predict"),
    prediction("probabilities, 1,000,000 rows, float32", TALL, "predict_proba").given_as("float32"),
    prediction("probabilities, 10 classes, 300,000 rows", MANY, "predict_proba"),
    prediction(
        "probabilities, sparse, 200,000 rows", documents(2000, 50_000, new=200_000), "predict_proba"
    ),
    prediction("SVM labels, 10 classes, column-major", MANY, "predict", "LinearSVC").given_as(
        storage="fortran"
    ),
    prediction("probabilities, one row", simulated(100, 5, new=1), "predict_proba"),
    prediction("SVM score, one row", simulated(100, 5, new=1), "decision_function", "LinearSVC"),
]
