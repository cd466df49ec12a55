"""A model's figures, report and notebook display, from Python and from the command line."""

import base64
import re
import subprocess
import sys
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from figure_checks import assert_nothing_is_cut_off, contour_points, drawn, marked, words
from matplotlib import pyplot
from references import EXAMPLES

import separatrix as sx
from separatrix.cli import main
from separatrix.models.plot_methods import KINDS
from separatrix.plots import canvas

PENGUINS = EXAMPLES / "penguins.csv"
ODD = ["<b>x</b>", "$a^$", "[red]"]


def plot(model, *arguments, **options):
    return model.plot(*arguments, ax=canvas.blank(), **options)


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


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    a, b, group = np.exp(random.normal(size=240) / 2), random.normal(size=240), np.arange(240) % 3
    y = random.random(240) < sx.sigmoid(3 * np.log(a) + 2 * b + group - 1)
    return pl.DataFrame({"a": a, "b": b, "g": np.array(list("uvw"))[group], "y": y})


@pytest.fixture(scope="module")
def odd(table):
    labels = np.where(table["y"], "$y^$", "_<i>n</i>")
    named = table.rename(dict(zip("abg", ODD, strict=True))).with_columns(y=labels)
    return named.with_columns(named["[red]"].replace({"u": "<script>", "v": "$v^$"}))


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return ending.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("formula", ["y ~ a + b + g", "y ~ log(a) * g + poly(b, 2)"])
@pytest.mark.parametrize("fit", [sx.logistic, sx.svm])
def test_axes_are_the_tables_columns(table, fit, formula):
    model = fit(formula, table, threshold=0.4)
    ax = plot(model, at={"g": "w"})
    a, b = contour_points(ax, "boundary").T
    said = model.predict(pl.DataFrame({"a": a, "b": b, "g": "w"}))
    assert said[:, 1].to_numpy() == pytest.approx(0.4, abs=0.01)
    assert marked(ax, "class-1") == set(table.filter(g="w", y=True)["a", "b"].rows())


def test_effects_follow_interactions(table):
    model = sx.logistic("y ~ a * g + b + I(b^2)", table)
    ax = plot(model, "effect", feature="a", by="g", at={"b": 0.5})
    for level, line in zip("uvw", drawn(ax, "curve"), strict=True):
        rows = pl.DataFrame({"a": line.get_xdata(), "b": 0.5, "g": level})
        assert line.get_ydata() == pytest.approx(model.predict(rows)["probability"].to_numpy())


def test_a_loaded_model_takes_data(tmp_path):
    model = sx.svm("sex ~ bill_depth_mm + body_mass_g", PENGUINS)
    model.save(tmp_path / "m.sx")
    loaded = sx.load(tmp_path / "m.sx")
    for call in (loaded.plot, lambda: loaded.report(tmp_path / "r.html")):
        with pytest.raises(sx.DataError, match="data="):
            call()
    ax = plot(loaded, data=PENGUINS)
    assert marked(ax, "support") == marked(plot(model), "support") != set()
    assert "Left out: 11 rows" in words(ax)
    assert report(loaded, tmp_path, PENGUINS).text == report(model, tmp_path).text
    with pytest.raises(sx.DataError, match="test="):
        loaded.report(tmp_path / "r.html", pl.read_csv(PENGUINS).reverse().head(200))


@pytest.mark.parametrize("kind", KINDS)
def test_names_appear_as_typed_and_settings_are_kept(odd, kind):
    before = dict(matplotlib.rcParams)
    model = sx.logistic("y ~ .", odd, event="$y^$", tune={"C": [1, 10]})
    ax = plot(model, kind)
    expected = {"tuning": [], "coefficient_path": [*ODD, "<script>"]}.get(kind, ["$y^$"])
    expected += ODD * (kind in ("boundary", "effect", "odds_ratios"))
    expected += ["_<i>n</i>"] * (kind in ("boundary", "confusion", "thresholds"))
    shown = words(ax)
    assert [name for name in expected if name not in shown] == []
    assert_nothing_is_cut_off(ax)
    assert dict(matplotlib.rcParams) == before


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


def test_the_report_keeps_the_errors_that_were_asked_for(run, tmp_path):
    arguments = "fit", PENGUINS, "sex ~ body_mass_g", "--clusters", "island", "--level", 0.9
    assert run(*arguments, "--report", tmp_path / "r.html")[0] == 0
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
    assert_nothing_is_cut_off(plot(model))
    page = report(model, tmp_path, cv=3)
    assert "confusion" in page.figures
    assert not re.search(r"\bnan\b", page.text + " ".join(page.figures.values()))


def test_the_command_line(run, odd, tmp_path):
    data, saved = tmp_path / "odd.csv", tmp_path / "m.sx"
    odd.write_csv(data, separator="|")
    code, said = run("fit", data, "y ~ .", "-o", saved, "--report", tmp_path / "r.html")
    assert code == 0
    assert all(name in said for name in ODD)
    assert run("report", saved, data, "-o", tmp_path / "again.html")[0] == 0
    assert (tmp_path / "r.html").read_bytes() == (tmp_path / "again.html").read_bytes()
    for name, start, options in [
        ("f.png", b"\x89PNG", ["--at", "[red]=$v^$", "--new", data, "--threshold", 0.3]),
        ("f.SVG", b"<?xml", ["--kind", "effect", "--feature", "$a^$", "--by", "[red]"]),
        ("f.pdf", b"%PDF", ["--kind", "precision-recall", "--cv", 3]),
    ]:
        assert run("plot", saved, data, "-o", tmp_path / name, *options)[0] == 0
        assert (tmp_path / name).read_bytes().startswith(start)

    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    figure, page = tmp_path / "f.png", tmp_path / "x.html"
    for arguments, message in [
        (["plot", saved, data, "-o", data], "also an input"),
        (["plot", saved, data, "-o", saved], "also an input"),
        (["plot", saved, data, "-o", tmp_path / "f.gif"], ".png, .svg or .pdf"),
        (["plot", saved, data, "-o", figure, "--kind", "pie"], "must be one of"),
        (["plot", saved, data, "-o", figure, "--feature", "[red]"], "'[red]' holds categories"),
        (["plot", saved, data, "-o", figure, "--kind", "roc", "--by", "x"], "no option by"),
        (["plot", saved, "-o", figure, "--kind", "tuning"], "--tune"),
        (["fit", data, "y ~ .", "--report", data], "also an input"),
        (["fit", data, "y ~ .", "-o", page, "--report", page], "different names"),
    ]:
        code, said = run(*arguments)
        assert (code, message in said) == (1, True), said
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_fitting_needs_no_matplotlib_and_files_need_no_pyplot(tmp_path):
    code = (
        "import sys, separatrix as sx\n"
        "model = sx.logistic('sex ~ body_mass_g', sys.argv[1])\n"
        "model._repr_html_()\n"
        "assert 'matplotlib' not in sys.modules\n"
        "model.plot(output=sys.argv[2])\n"
        "assert 'matplotlib.pyplot' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", code, PENGUINS, tmp_path / "f.png"], check=True)


def test_a_calibrated_report_does_not_claim_that_votes_decide(tmp_path):
    table = {"x": [*range(12), *range(20, 32), *range(40, 52)], "y": sorted("abc" * 12)}
    sx.svm("y ~ x", pl.DataFrame(table), probability=True).report(tmp_path / "r.html", cv=False)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "likeliest class is predicted" in page
    assert "most wins" not in page
