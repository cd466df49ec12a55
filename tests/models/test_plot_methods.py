"""A model's figures, from Python and from the command line."""

import re
import subprocess
import sys

import drawn_tables
import matplotlib
import polars as pl
import pytest
from drawn_tables import ODD, PENGUINS
from figure_checks import assert_nothing_is_cut_off, contour_points, drawn, marked, words

import separatrix as sx
from separatrix.cli import main
from separatrix.models.plot_methods import KINDS
from separatrix.plots import canvas

table = pytest.fixture(drawn_tables.table)
odd = pytest.fixture(drawn_tables.odd)


def plot(model, *arguments, **options):
    return model.plot(*arguments, ax=canvas.blank(), **options)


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
    pages = loaded.report(tmp_path / "a.html", PENGUINS), model.report(tmp_path / "b.html")
    assert len({re.sub(r'src="[^"]*"', "", page.read_text("utf-8")) for page in pages}) == 1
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


def test_a_model_finds_its_own_labels(table):
    with pytest.raises(ValueError, match="only data="):
        sx.plots.roc(sx.logistic("y ~ a", table), table, table["y"])
