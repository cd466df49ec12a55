"""The HTML report."""

import base64
import re
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import drawn_tables
import matplotlib
import numpy as np
import polars as pl
import pytest
from drawn_tables import ODD, PENGUINS
from figure_checks import assert_nothing_is_cut_off
from judged_tables import run
from matplotlib import pyplot

import separatrix as sx
from separatrix.plots import canvas

table = pytest.fixture(drawn_tables.table)
odd = pytest.fixture(drawn_tables.odd)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.figures = "", set(), {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            kind, content = dict(attributes)["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            texts = ElementTree.fromstring(base64.b64decode(content)).itertext()
            self.figures[dict(attributes)["alt"].removeprefix("Figure: ")] = " ".join(texts)

    def handle_data(self, data):
        self.text += data


def report(model, tmp_path, *arguments, **options):
    return Page(model.report(tmp_path / "r.html", *arguments, **options).read_text("utf-8"))


def test_the_report_is_inert_and_self_contained(odd, tmp_path):
    model, before = sx.logistic("y ~ .", odd), dict(matplotlib.rcParams)
    open_figures = pyplot.get_fignums()
    page = report(model, tmp_path, title="<u>T</u>")
    for shown in (page, Page(model._repr_html_())):
        assert not shown.tags & {"b", "i", "u", "script", "link", "a"}
        assert "table" in shown.tags
        assert all(name in shown.text for name in [*ODD, "<script>", "$y^$"])
    assert all(name in page.figures["boundary"] for name in ODD)
    assert not re.search(r"https?:|url\(", (tmp_path / "r.html").read_text("utf-8"))
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == (before, open_figures)


def test_the_reports_numbers(tmp_path):
    model = sx.logistic("sex ~ species + body_mass_g", PENGUINS)
    text, estimates = report(model, tmp_path).text, model.summary().coefficients["estimate"]
    per_100 = np.exp(100 * estimates[3])
    assert f"rise of 100 in body_mass_g multiplies the odds of male by {per_100:.3g}" in text
    assert (
        f"from Adelie to Chinstrap multiplies the odds of male by {np.exp(estimates[1]):.3g}"
        in text
    )
    assert f"Cross-validated error{model.evaluate(cv=10).error:.1%}" in text
    assert "333 of 344 rows used" in text
    assert "Dropped 11 rows" in text
    assert "found no trouble" in text
    assert "Training error" in report(model, tmp_path, cv=False).text
    assert "Test error" in report(model, tmp_path, test=pl.read_csv(PENGUINS).head(99)).text


def test_the_report_keeps_the_errors_that_were_asked_for(capsys, tmp_path):
    arguments = "fit", PENGUINS, "sex ~ body_mass_g", "--clusters", "island", "--level", 0.9
    run(capsys, *arguments, "--report", tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    summary = sx.logistic("sex ~ body_mass_g", PENGUINS).summary(clusters="island", level=0.9)
    assert f"90% interval {np.exp(100 * summary.coefficients['ci_low'][1]):.3g} to" in page.text
    assert "90% robust" in page.figures["odds ratios"]
    with pytest.raises(ValueError, match="own summary"):
        report(sx.logistic("sex ~ bill_depth_mm", PENGUINS), tmp_path, summary=summary)


def test_the_figures_suit_the_model(tmp_path):
    formula = "species ~ bill_length_mm + bill_depth_mm"
    tuned = report(sx.svm(formula, PENGUINS, tune={"C": [1, 10], "gamma": [0.1, 1]}), tmp_path)
    assert set(tuned.figures) == {"boundary", "confusion", "roc", "tuning"}
    assert "chosen afresh" in tuned.text
    categories = report(sx.logistic("sex ~ island", PENGUINS), tmp_path)
    assert {"odds ratios", "effect of island", "calibration"} <= set(categories.figures)
    assert "not clearly better" in categories.text


def test_trouble_is_reported(table, tmp_path):
    messy = table.with_columns(
        twice=2 * pl.col("a"),
        b=pl.when(pl.int_range(240) > 40).then("b"),
        g=pl.when(pl.col("y") & (pl.col("a") > 1.8)).then(pl.lit("z")).otherwise("g"),
    )
    with pytest.warns(UserWarning, match="twice|gz"):
        model = sx.logistic("y ~ a + twice + b + g", messy)
    page = report(model, tmp_path)
    trouble = page.text.partition("Read with care")[2].partition("What the model says")[0]
    assert all(said in trouble for said in ("'twice'", "separation", "17% of the rows"))
    assert all(said in page.figures["odds ratios"] for said in ("aliased", "∞ (separated)"))


def test_a_report_survives_failed_cross_validation(tmp_path):
    rows = pl.DataFrame({"x": [1.0, 2, 3, 4, 5, 6], "y": [0, 0, 1, 0, 1, 1]})
    text = report(sx.logistic("y ~ x", rows), tmp_path).text
    assert "Cross-validation was not possible" in text
    assert "Training error" in text


@pytest.mark.parametrize(
    ("fit", "formula", "options"),
    [
        (sx.logistic, "y ~ 1", {}),
        (sx.logistic, "y ~ 0 + g + b + offset(a)", {"weights": "a"}),
        (sx.logistic, "cbind(k, n) ~ a + b", {"firth": True}),
        (sx.logistic, "y ~ a + b", {"C": 1e-6, "l1_ratio": 1}),
        (sx.logistic, "g ~ a + C(k) + y", {}),
        (sx.svm, "I(a > 2) ~ b + k", {"kernel": "linear"}),
        (sx.svm, "g ~ y + C(k)", {}),
        (sx.svm, "y ~ a + b", {"budget": 150, "probability": True}),
    ],
)
def test_unusual_models_get_a_figure_and_a_report(table, tmp_path, fit, formula, options):
    rows = table.with_columns(k=pl.int_range(240) % 4, n=1 + pl.col("y"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = fit(formula, rows, **options)
    assert_nothing_is_cut_off(model.plot(ax=canvas.blank()))
    page = report(model, tmp_path, cv=3)
    assert "confusion" in page.figures
    assert not re.search(r"\bnan\b", page.text + " ".join(page.figures.values()))


def test_a_calibrated_report_does_not_claim_that_votes_decide(tmp_path):
    table = {"x": [*range(12), *range(20, 32), *range(40, 52)], "y": sorted("abc" * 12)}
    sx.svm("y ~ x", pl.DataFrame(table), probability=True).report(tmp_path / "r.html", cv=False)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "likeliest class is predicted" in page
    assert "most wins" not in page
