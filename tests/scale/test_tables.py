"""Tables that are streamed, against the same tables read into memory."""

import gc
import tempfile
import tracemalloc

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scale_data import customers, write_parts

import separatrix as sx
from separatrix.linalg import spread_matrix
from separatrix.tables import census, digest
from separatrix.tables.streaming import SpreadDataset


@pytest.fixture
def streamed(monkeypatch):
    """Fit with so little memory that the table is streamed, and a digest of part of its rows."""

    def fit(function, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setenv("SEPARATRIX_MEMORY_MB", "1")
            patch.setattr(digest, "_SAMPLE_CELLS", 0)
            model = function(*arguments, **options)
        assert isinstance(model._training.rows, SpreadDataset)
        return model

    return fit


def assert_same_fit(ours, plain):
    assert ours.encoding.names == plain.encoding.names
    assert_allclose(ours.estimator.coef_, plain.estimator.coef_, rtol=1e-6, atol=1e-9)
    assert_allclose(ours.record.confusion, plain.record.confusion)
    for name in ("n_rows", "n_used", "n_missing", "n_weightless", "missing", "left_out"):
        assert getattr(ours.account, name) == getattr(plain.account, name)


@pytest.mark.parametrize("form", ["file.csv", "file.parquet", "csv", "parquet", "dask"])
def test_every_source_gives_the_fit_in_memory(streamed, tmp_path, form):
    frame = customers()
    if form == "dask":
        data = dd.from_pandas(frame.to_pandas(), 5)
    elif "." in form:
        data = tmp_path / form
        getattr(frame, f"write_{data.suffix[1:]}")(data)
    else:
        data = write_parts(frame, tmp_path, form)
    ours, plain = streamed(sx.logistic, "left ~ . - w", data), sx.logistic("left ~ . - w", frame)
    assert_same_fit(ours, plain)
    assert "townrare7" in ours.encoding.names
    assert_allclose(ours.summary().coefficients["z"], plain.summary().coefficients["z"], 1e-6)
    assert ours.summary().statistics.aic == pytest.approx(plain.summary().statistics.aic)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("plan ~ age * left", {"weights": "w", "class_weight": "balanced"}),
        ("cbind(w, 2 - w) ~ log(age) + plan + offset(spend / 10)", {}),
        ("I(age > 50) ~ spend + town", {"C": 0.1, "l1_ratio": 1, "tol": 1e-14}),
    ],
)
def test_formulas_and_options(streamed, tmp_path, formula, options):
    folder = write_parts(customers(), tmp_path, "parquet")
    ours = streamed(sx.logistic, formula, folder, **options)
    assert_same_fit(ours, sx.logistic(formula, folder, **options))


@pytest.mark.parametrize("response", ["left", "plan"])
def test_linear_svm_is_saved_and_predicts(streamed, tmp_path, response):
    frame = customers().drop_nulls()
    frame = frame.with_columns(pl.col("spend") + 2 * pl.col("plan").rank("dense"))
    folder, formula = write_parts(frame, tmp_path / "rows", "csv"), f"{response} ~ age + spend"
    ours = streamed(sx.svm, formula, folder, kernel="linear", tol=1e-7)
    plain = sx.svm(formula, frame, kernel="linear", tol=1e-7)
    assert_allclose(ours.estimator.coef_, plain.estimator.coef_, atol=2e-3)
    assert_allclose(ours.record.total_slack or 0, plain.record.total_slack or 0, rtol=1e-5)
    ours.save(tmp_path / "model.sx")
    loaded = sx.load(tmp_path / "model.sx")
    assert repr(loaded) == repr(ours)
    assert (
        loaded.predict(folder)["prediction"] == plain.predict(frame)["prediction"]
    ).mean() > 0.999


def test_a_bad_cell_outside_the_sample_is_located(streamed, tmp_path):
    frame = customers().with_columns(pl.col("age").cast(pl.String))
    frame[12_345, "age"] = "forty"
    with pytest.raises(sx.DataError, match=r"'forty' in row 2346 \(line 2347\) of part-2.csv"):
        streamed(sx.logistic, "left ~ age", write_parts(frame, tmp_path, "csv"))
    with pytest.raises(sx.DataError, match="'spend' has 200 missing values, the first in row 8 "):
        streamed(sx.logistic, "left ~ spend", tmp_path, missing="error")


@pytest.mark.parametrize("weights", [None, "w"])
def test_fills_and_polynomials_come_from_every_row(streamed, tmp_path, weights):
    gap = pl.col("row") % 9 == 0
    frame = customers().with_columns(
        old=pl.when(~gap).then(pl.col("age") > 49),
        plan=pl.when(~gap).then("plan"),
        code=pl.when(~gap).then(pl.col("age").floor() % 4),
    )
    folder = write_parts(frame, tmp_path, "parquet")
    formula = "left ~ poly(spend, 3) + age + old + plan + C(code)"
    options = {"missing": "impute", "weights": weights, "C": 0.1, "tol": 1e-18}
    ours = streamed(sx.logistic, formula, folder, **options)
    plain = sx.logistic(formula, frame, **options)
    assert [c.fill for c in ours.encoding.columns] == [c.fill for c in plain.encoding.columns]
    assert_same_fit(ours, plain)


def _shuffled(n=20_000):
    return np.random.default_rng(1).permutation(n)


@pytest.mark.parametrize(
    ("cells", "is_kept"),
    [
        (lambda k: [f"z{v}" for v in k % 4000], True),
        (lambda k: [f"z{v}" for v in k], False),
        (lambda k: k, False),
        (lambda k: np.where(k < 10_000, np.nan, np.sin(k)), True),
        (lambda k: np.where(k < 10_001, np.nan, np.sin(k)), False),
        (lambda k: np.where(k < 1999, "NA", np.where(k % 2, "one", "two")), True),
        (lambda k: np.where(k < 2000, "NA", np.where(k % 2, "one", "two")), True),
        (lambda k: np.where(k < 60, np.where(k < 3, "RARE", "rare"), (k % 2 > 0)), True),
    ],
)
def test_columns_are_judged_by_every_row(streamed, tmp_path, cells, is_kept):
    frame = customers().select("left", "age", z=pl.Series(cells(_shuffled())))
    ours = streamed(
        sx.logistic, "left ~ .", write_parts(frame, tmp_path, "parquet"), C=1, tol=1e-18
    )
    plain = sx.logistic("left ~ .", frame, C=1, tol=1e-18)
    assert ("z" in ours.encoding.dot) == is_kept
    assert ours.account.remarks == plain.account.remarks
    assert_same_fit(ours, plain)


def test_many_values_are_estimated_closely(streamed, tmp_path, monkeypatch):
    monkeypatch.setattr(census, "_MOST_VALUES", 500)
    k = _shuffled()
    columns = {"name": [f"n{v}" for v in k], "shop": [f"s{v}" for v in k % 4000], "k": k}
    frame = customers().select("left", "age").hstack(pl.DataFrame(columns))
    ours = streamed(sx.logistic, "left ~ .", write_parts(frame, tmp_path, "parquet"), C=1)
    assert ours.encoding.dot == ("age", "shop")


def test_a_rare_class_is_not_taken_for_a_slip(streamed, tmp_path):
    frame = customers().select("left", "age")
    frame[[3, 7001, 7002, 19_000], "left"] = "maybe"
    ours = streamed(sx.logistic, "left ~ age", write_parts(frame, tmp_path, "csv"), tol=1e-14)
    assert_same_fit(ours, sx.logistic("left ~ age", frame, tol=1e-14))


@pytest.mark.parametrize("is_streamed", [False, True])
def test_files_that_disagree(streamed, tmp_path, is_streamed):
    frame = customers().select("left", "age", "plan", day=pl.col("row") % 900)

    def fit(first, second, formula="left ~ .", form="parquet", **how):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        (folder / f"0.{form}").touch()
        getattr(first, f"write_{form}")(folder / f"1.{form}")
        getattr(second, f"write_{form}")(folder / f"2.{form}", **how)
        return (
            streamed(sx.logistic, formula, folder) if is_streamed else sx.logistic(formula, folder)
        )

    top, rest, plans = frame[:10_000], frame[10_000:], ["basic", "plus", "pro"]
    ours = fit(top.cast({"plan": pl.Enum(plans)}), rest.cast({"plan": pl.Enum(plans[::-1])}))
    assert_same_fit(ours, sx.logistic("left ~ .", frame))
    assert "skipped what is not a table: '0.parquet'" in repr(ours)
    with pytest.raises(sx.DataError, match=r"1\.parquet has no column 'day'"):
        fit(top.drop("day"), rest)
    assert fit(top.drop("day"), rest, "left ~ . - day").account.n_used == 20_000
    with pytest.raises(sx.DataError, match="'day' holds dates or times in some files"):
        fit(top.cast({"day": pl.Date}), rest)
    with pytest.raises(sx.DataError, match=r"1\.csv has decimal points and 2\.csv has decimal c"):
        fit(top, rest, form="csv", separator=";", decimal_comma=True)


def test_what_needs_all_rows_says_so(streamed, tmp_path):
    folder = write_parts(customers(), tmp_path, "parquet")
    for options in ({}, {"kernel": "linear", "tune": True}):
        with pytest.raises(sx.DataError, match="too many for this machine's memory"):
            streamed(sx.svm, "left ~ age", folder, **options)
    model = streamed(sx.logistic, "left ~ age", folder)
    for method in (model.evaluate, model.plot, model.influence):
        with pytest.raises(sx.DataError, match=r"rows in memory"):
            method()
    assert model.with_threshold(0.3).record.confusion != model.record.confusion


def test_folders_with_keys_strays_and_other_orders(tmp_path):
    frame = customers().select("left", "age", "plan")
    for number, ((plan,), part) in enumerate(frame.group_by("plan", maintain_order=True)):
        (tmp_path / f"plan={plan}").mkdir()
        part[["left", "age"][:: 1 - 2 * (number % 2)]].write_csv(tmp_path / f"plan={plan}/0.csv")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "notes.md").write_text("About these files")
    ours = sx.logistic("left ~ age + plan", tmp_path)
    assert_same_fit(ours, sx.logistic("left ~ age + plan", frame))
    assert "skipped what is not a table: 'notes.md'" in repr(ours)
    with pytest.raises(sx.DataError, match="also an input"):
        ours.save(tmp_path / "plan=basic/0.csv")
    (tmp_path / "plan=basic/1.csv").write_text("left,years\nyes,3\n")
    with pytest.raises(sx.DataError, match=r"1\.csv has no column 'age'"):
        sx.logistic("left ~ age", tmp_path)


def test_a_folder_is_scored_in_the_order_that_it_was_written(tmp_path):
    frame = customers().head(1200)
    model = sx.logistic("left ~ age", frame)
    folder = write_parts(frame, tmp_path, "parquet", rows=100)
    assert model.predict(folder, keep="row")["row"].to_list() == list(range(1200))


def test_a_model_predicts_a_dask_frame_lazily():
    frame = customers().to_pandas()
    model = sx.logistic("left ~ age + spend + plan", frame)
    lazy = model.predict(dd.from_pandas(frame, 3), keep="row")
    assert isinstance(lazy, dd.DataFrame)
    ours, plain = lazy.compute(), model.predict(frame, keep="row")
    assert_allclose(ours[["row", "probability"]], plain[["row", "probability"]])
    assert ours["note"].count() == 200


def test_temporary_files_go_with_the_model(streamed, tmp_path, monkeypatch):
    folder, scratch = write_parts(customers(), tmp_path / "rows", "csv"), tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    model = streamed(sx.logistic, "left ~ age + town", folder)
    assert list(scratch.rglob("*"))
    del model
    gc.collect()
    assert not list(scratch.rglob("*"))


def test_memory_is_flat_as_the_rows_grow_tenfold(streamed, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    for count in (3, 30):
        (tmp_path / str(count)).mkdir()
        for part in range(count):
            X = random.normal(size=(50_000, 4))
            frame = pl.DataFrame(X).with_columns(y=X[:, 0] > random.logistic(size=len(X)))
            frame.write_parquet(tmp_path / f"{count}/{part}.parquet", compression="uncompressed")
    monkeypatch.setattr(spread_matrix, "_MOST_GATHERED", 1 << 16)

    def peak(name):
        tracemalloc.start()
        try:
            streamed(sx.logistic, "y ~ .", tmp_path / name, n_jobs=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    streamed(sx.logistic, "y ~ .", tmp_path / "3")
    small, large = peak("3"), peak("30")
    # One float for each of the added rows would be 11 MB.
    assert large < small + 3e6
