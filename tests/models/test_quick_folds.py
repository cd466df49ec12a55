"""Folds that are solved together must give what a fit to each fold's own rows gives."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import separatrix as sx
from separatrix.models import folding, quick_folds
from separatrix.models.procedure import Procedure

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(seed, n=300):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n))
    successes = random.binomial(4, 1 / (1 + np.exp(-a)))
    columns = {
        "y": a - b + random.logistic(size=n) > 0,
        "three": np.digitize(a + random.logistic(size=n), [-1, 1]),
        "won": successes,
        "lost": 4 - successes,
        "a": a,
        "b": 1.7e9 + 1e4 * b,
        "g": random.choice(list("pqr"), n),
        "rare": random.permutation(np.r_[["s"] * 5, ["t"], ["u"] * (n - 6)]),
        "w": random.uniform(0.2, 3, n),
    }
    return pl.DataFrame(columns)


def known(model, cv=10):
    rows = model._training.rows
    cuts = folding.cuts(rows, cv, 0)
    return quick_folds.held_out(model, rows, cuts), rows, cuts


def check_against_whole_fits(model, cv=10):
    found, rows, cuts = known(model, cv)
    procedure = Procedure.behind(model)
    quick, whole = (procedure.cross_validate(rows, cuts, known=each)[0] for each in (found, None))
    for name in ("rows", "folds", "observed", "weight"):
        assert np.array_equal(getattr(quick, name), getattr(whole, name))
    assert quick.values() == pytest.approx(whole.values(), abs=1e-6)
    assert quick.error() == whole.error()
    return len(found)


@pytest.mark.parametrize(
    ("formula", "options", "cv"),
    [
        ("y ~ a * g + b", {}, 10),
        ("y ~ 0 + g + offset(a)", {"weights": "w"}, 5),
        ("y ~ a + b", {"threshold": 0.3}, 70),
        ("y ~ a + b", {"costs": (1, 3)}, 3),
        ("y ~ a + b", {"sensitivity": 0.9}, 3),
        ("three ~ a + g", {"weights": "w"}, 10),
        ("cbind(won, lost) ~ a + g", {}, 10),
    ],
)
def test_ordinary_folds_need_no_fit(formula, options, cv):
    assert check_against_whole_fits(sx.logistic(formula, table(0), **options), cv) == cv


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_folds_that_lose_a_category_or_are_separated_get_their_own_fit(seed):
    rows = table(seed).with_columns(pl.col("rare").replace("t", "s"))
    check_against_whole_fits(sx.logistic("y ~ a + rare", rows))


def test_a_fold_that_holds_a_whole_category_leaves_its_rows_unjudged():
    rows = table(1).with_columns(fold=pl.when(pl.col("g") == "p").then(0).otherwise(pl.col("won")))
    model = sx.logistic("y ~ a + g", rows)
    left_out = model.evaluate(cv=rows["fold"].to_numpy()).left_out
    assert left_out == {"a category found in no other fold": (rows["g"] == "p").sum()}


@pytest.mark.parametrize(
    ("formula", "options", "cv"),
    [
        ("y ~ a + b", {"C": 1}, 5),
        ("y ~ a + b", {"firth": True}, 5),
        ("y ~ a + b", {"class_weight": "balanced"}, 5),
        ("y ~ 0 + poly(a, 2)", {}, 5),
        ("y ~ gaps", {"missing": "impute"}, 5),
        ("y ~ a + b", {}, TimeSeriesSplit(3)),
        ("y ~ a + b", {}, ShuffleSplit(3, random_state=0)),
    ],
)
def test_nothing_that_is_learned_from_rows_is_shared(formula, options, cv):
    rows = table(2).with_columns(gaps=pl.when(pl.col("w") > 1).then("a"))
    assert not known(sx.logistic(formula, rows, **options), cv)[0]


@pytest.mark.parametrize(
    ("formula", "other"),
    [
        ("y ~ a + b", table(4)),
        ("y ~ g", table(3).filter(pl.col("g") != "q")),
        ("y ~ a", table(3).with_columns(a="g")),
    ],
)
def test_another_table_is_fitted_afresh(formula, other):
    found = sx.logistic(formula, table(3)).evaluate(other, cv=5)
    assert found.log_loss == pytest.approx(sx.logistic(formula, other).evaluate(cv=5).log_loss)


def test_a_category_of_many_levels_is_solved_sparse():
    rows = table(5, 4000).with_columns(many=pl.int_range(4000) % 60)
    assert check_against_whole_fits(sx.logistic("y ~ a + C(many)", rows)) == 10
