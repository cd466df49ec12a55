"""Whole jobs on files, against pandas with statsmodels or scikit-learn. The results must agree."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import separatrix as sx
from benchmarks.data import Data, locate
from benchmarks.workload import Agreement, Contender, Workload

FLIGHT_TERMS = ["distance", "hour", "carrier", "origin", "dest"]
LOAN_NUMBERS, LOAN_CATEGORIES = ["balance", "income", "age"], ["student", "region"]


def our_flights(data: Data, tol: float | None) -> list[float]:
    model = sx.logistic(f"I(arr_delay > 15) ~ {' + '.join(FLIGHT_TERMS)}", data.X)
    str(model)
    z = {row["term"]: row["z"] for row in model.to_dict()["coefficients"]}
    return [z["distance"], z["hour"]]


def their_flights(data: Data, tol: float | None) -> list[float]:
    import pandas as pd
    import statsmodels.formula.api as smf

    frame = pd.read_parquet(data.X, columns=["arr_delay", *FLIGHT_TERMS]).dropna()
    frame["late"] = (frame["arr_delay"] > 15).astype(int)
    # One coefficient is infinite, so Newton's method never stops by itself: `tol` sets its steps.
    model = smf.logit(f"late ~ {' + '.join(FLIGHT_TERMS)}", frame)
    result = model.fit(disp=0, maxiter=round(1 / tol))
    str(result.summary())
    return [result.tvalues["distance"], result.tvalues["hour"]]


def loans(rows: int) -> Any:
    """A CSV file of simulated loans, with a short one to train on. Both are kept between runs."""

    def write(folder: Path | None) -> Data:
        import polars as pl

        path = Path(tempfile.gettempdir()) / f"separatrix-benchmark-loans-{rows}.csv"
        training = path.with_suffix(".training.csv")
        if not training.exists():
            random = np.random.default_rng(0)
            balance = random.gamma(3, 280, rows).round(2)
            frame = pl.DataFrame(
                {
                    "balance": balance,
                    "income": random.normal(35_000, 12_000, rows).round(2),
                    "age": random.integers(18, 80, rows),
                    "student": pl.Series(["No", "Yes"]).gather(random.integers(0, 2, rows)),
                    "region": pl.Series(list("ABCDEFGH")).gather(random.integers(0, 8, rows)),
                    "default": random.logistic(size=rows) < balance / 300 - 5,
                }
            )
            frame.drop("default").write_csv(path)
            frame.head(20_000).write_csv(training)
        return Data(training, new=path)

    return write


def our_scoring(ready: Any, tol: float | None) -> Path:
    from separatrix.tables.writing import write_table

    model, path = ready
    write_table(model.predict_batches(path), scored := path.with_suffix(".scored.csv"))
    return scored


def their_pipeline(data: Data) -> Any:
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    frame = pd.read_csv(data.X)
    encoder = make_column_transformer(
        (StandardScaler(), LOAN_NUMBERS), (OneHotEncoder(drop="first"), LOAN_CATEGORIES)
    )
    estimator = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
    return make_pipeline(encoder, estimator).fit(frame, frame.pop("default")), data.new


def their_scoring(ready: Any, tol: float | None) -> Path:
    import pandas as pd

    pipeline, path = ready
    probability = pipeline.predict_proba(pd.read_csv(path, engine="pyarrow"))[:, 1]
    result = pd.DataFrame({"prediction": probability >= 0.5, "probability": probability})
    result.to_csv(scored := path.with_suffix(".scored.csv"), index=False)
    return scored


def written_probabilities(data: Data, scored: Path) -> np.ndarray:
    import polars as pl

    sample = pl.read_csv(scored)["probability"].gather_every(1000).to_numpy()
    scored.unlink()
    return sample


WORKLOADS = [
    Workload(
        "From file to summary",
        "flights",
        lambda folder: Data(locate(folder, "flights.parquet")),
        Contender("separatrix", our_flights, imports=("separatrix.logistic",)),
        [
            Contender(
                "pandas, statsmodels",
                their_flights,
                imports=("pandas", "statsmodels.formula.api"),
                tolerances=(1 / 5, 1 / 6, 1 / 10),
            )
        ],
        # Distance nearly follows from the airports, which leaves rounding near 1e-5 in the peer.
        Agreement(lambda data, z: z, within=1e-4),
    ),
    Workload(
        "Scoring a CSV file",
        "simulated, 10,000,000 rows",
        loans(10_000_000),
        Contender(
            "separatrix",
            our_scoring,
            lambda data: (sx.logistic("default ~ .", data.X), data.new),
            ("separatrix.logistic",),
        ),
        [Contender("pandas, scikit-learn", their_scoring, their_pipeline, ("pandas", "sklearn"))],
        Agreement(written_probabilities, within=1e-6),
    ),
]
