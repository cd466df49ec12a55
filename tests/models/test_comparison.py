"""`compare`, from Python and from the command line."""

import json

import polars as pl
import pytest
from judged_tables import PENGUINS, run, table
from references import EXAMPLES

import separatrix as sx
from separatrix.plots import canvas


def test_compare_finds_a_curved_boundary(tmp_path):
    data = table().with_columns(y=pl.col("a") ** 2 + (pl.col("b") / 50) ** 2 > 1.4)
    found = sx.compare("y ~ a + b", data, cv=3)
    assert found.winner in ("poly", "rbf")
    assert found.beats_baseline
    assert "logistic" not in found.tied
    gap = found["logistic"].metrics.error - found[found.winner].metrics.error
    assert found["logistic"].differences["error"].value == pytest.approx(gap)
    found.save(tmp_path / "best.sx")
    assert sx.load(tmp_path / "best.sx").estimator.kernel == found.winner


@pytest.mark.parametrize("seed", [0, 1])
def test_compare_reports_chance_on_shuffled_labels(seed):
    found = sx.compare("y ~ a + b", table(seed).with_columns(pl.col("y").shuffle(seed)), cv=3)
    assert not found.beats_baseline
    assert "within chance" in repr(found).replace("\n", " ")
    assert all(abs(one.metrics.auc - 0.5) < 0.13 for one in found.contenders)


def test_ten_rows_do_not_prove_a_model():
    assert not sx.compare("class ~ .", EXAMPLES / "separable_10.csv").beats_baseline


def test_the_commands_compare_and_evaluate(capsys, tmp_path):
    best, moved = tmp_path / "best.sx", tmp_path / "moved.sx"
    options = ["--models", "logistic,linear", "--cv", "3", "--json", "-o"]
    found = json.loads(run(capsys, "compare", PENGUINS, "sex ~ .", *options, best))
    assert [one["name"] for one in found["contenders"]] == ["logistic", "linear", "baseline"]
    assert "Training error" in run(capsys, "evaluate", best, PENGUINS)
    assert "Cross-validated error" in run(capsys, "evaluate", best, PENGUINS, "--cv", 3)
    run(capsys, "evaluate", best, PENGUINS, "--sensitivity", 0.99, "-o", moved)
    assert sx.load(moved).threshold < sx.load(best).threshold


def test_a_missing_contender_is_explained_and_the_baseline_is_not_called_worse():
    found = sx.compare("y ~ a", table().with_columns(pl.col("y").shuffle(0)), models="logistic")
    with pytest.raises(KeyError, match="not among"):
        found["rbf"]
    legend = sx.plots.comparison(found, ax=canvas.blank()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["best", "no model"]
