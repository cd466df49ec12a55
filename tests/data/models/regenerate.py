"""Write one model file of each kind, with what it predicts for the penguins.

The tests load these to show that released files stay readable. Once a format version has been
released its files must not change, so run this only to add a kind or a version.
"""

import io
import json
from pathlib import Path

import separatrix as sx

HERE = Path(__file__).parent
PENGUINS = HERE.parents[2] / "examples" / "penguins.csv"
SIZES = "bill_length_mm + bill_depth_mm"
LIBSVM = "1 1:2 3:1\n1 1:1.5\n-1 2:1\n-1 2:2 3:0.5\n"
KINDS = {
    "logistic": lambda: sx.logistic(
        "sex ~ C(species, ref=Gentoo) + poly(body_mass_g, 2) + offset(bill_depth_mm / 20)",
        PENGUINS,
        threshold=0.4,
        missing="impute",
    ),
    "firth": lambda: sx.logistic(f"sex ~ {SIZES}", PENGUINS, firth=True, event="female"),
    "lasso": lambda: sx.logistic("sex ~ .", PENGUINS, C=0.1, l1_ratio=1, class_weight={"male": 2}),
    "multinomial": lambda: sx.logistic(f"species ~ {SIZES}", PENGUINS),
    "separated": lambda: sx.logistic("I(island == 'Dream') ~ species + year", PENGUINS),
    "counts": lambda: sx.logistic("cbind(year - 2007, 2009 - year) ~ bill_depth_mm", PENGUINS),
    "linear": lambda: sx.svm(f"sex ~ {SIZES}", PENGUINS, kernel="linear"),
    "budget": lambda: sx.svm(f"sex ~ {SIZES}", PENGUINS, budget=220),
    "rbf": lambda: sx.svm(f"species ~ {SIZES} + island", PENGUINS),
    "probability": lambda: sx.svm(f"sex ~ {SIZES}", PENGUINS, kernel="poly", probability=True),
    "libsvm": lambda: sx.svm(data=io.StringIO(LIBSVM), C=float("inf")),
}


def predictions(kind, model):
    return model.predict(io.StringIO(LIBSVM) if kind == "libsvm" else PENGUINS)


if __name__ == "__main__":
    expected = {}
    for kind, fit in KINDS.items():
        model = fit()
        model.save(HERE / f"{kind}.sx")
        expected[kind] = predictions(kind, model).head(5).to_dicts()
    (HERE / "predictions.json").write_text(json.dumps(expected, indent=1) + "\n")
