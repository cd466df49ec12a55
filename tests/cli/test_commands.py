"""The command line as a user meets it."""

import gzip
import inspect
import io
import json
import subprocess
import sys

import polars as pl
import pytest
from references import DATA, EXAMPLES

import separatrix as sx
from separatrix.cli import fit, main
from separatrix.tables import delimited
from separatrix.tables.options import ReadingOptions

PENGUINS = EXAMPLES / "penguins.csv"
MODEL = DATA / "models" / "firth.sx"


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return (ending.value.code, *capsys.readouterr())

    return run


@pytest.mark.parametrize("model", ["logistic", "svm"])
def test_fit_show_and_predict(run, tmp_path, model):
    saved = tmp_path / "m.sx"
    code, account, _ = run("fit", PENGUINS, "sex ~ .", "--model", model, "-o", saved)
    assert code == 0
    for fact in ("sex = male", "333 of 344 rows", "observed \\ predicted", "Training error"):
        assert fact in account
    assert run("show", saved)[1] == account
    expected = sx.load(saved).predict(PENGUINS, keep=["species"])
    for name, read in [
        ("o.csv.gz", pl.read_csv),
        ("o.parquet", pl.read_parquet),
        ("o.json", pl.read_json),
        ("o.json.gz", lambda path: pl.read_json(gzip.decompress(path.read_bytes()))),
        ("o.pq", pl.read_parquet),
    ]:
        code, out, err = run("predict", saved, PENGUINS, "--keep", "species", "-o", tmp_path / name)
        assert (code, out) == (0, "")
        assert "342 of 344" in err
        assert read(tmp_path / name).equals(expected)


def test_json_has_the_summary(run):
    facts = json.loads(run("fit", PENGUINS, "sex ~ body_mass_g", "--json")[1])
    assert facts.items() >= sx.logistic("sex ~ body_mass_g", PENGUINS).summary().to_dict().items()


def test_every_option_of_the_library_is_reached():
    names = {*inspect.signature(sx.logistic).parameters, *inspect.signature(sx.svm).parameters}
    names = (names - {"reading", "C"}) | set(ReadingOptions.__annotations__)
    assert names <= {parameter.name for parameter in fit.run.params}


def test_standard_input_streams_in_order(run, monkeypatch):
    whole = run("predict", MODEL, PENGUINS)[1]
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 2000)
    stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(PENGUINS.read_bytes())))
    monkeypatch.setattr(sys, "stdin", stdin)
    pieces, whole = (pl.read_csv(t.encode()) for t in (run("predict", MODEL, "-")[1], whole))
    assert pieces.drop("probability").equals(whole.drop("probability"))
    assert pieces["probability"].to_list() == pytest.approx(whole["probability"].to_list())


def test_kept_text_stays_text(run, tmp_path):
    rows = "".join(f"{cell},40,18\n" for cell in ("=1+1", "@x", "-2+3", "-5", "007"))
    (tmp_path / "t.csv").write_text("id,bill_length_mm,bill_depth_mm\n" + rows)
    out = run("predict", MODEL, tmp_path / "t.csv", "--keep", "id")[1]
    assert [line.split(",")[0] for line in out.split()] == [
        "id",
        "'=1+1",
        "'@x",
        "'-2+3",
        "-5",
        "007",
    ]


def test_a_failure_leaves_inputs_and_old_output_alone(run, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 2000)
    data, out = tmp_path / "t.csv", tmp_path / "o.csv"
    data.write_text(text := PENGUINS.read_text() + "1," * 8 + "9\n")
    out.write_text("old")
    assert "Line 346" in run("predict", MODEL, data, "-o", out)[2]
    assert "also an input" in run("predict", MODEL, data, "-o", data)[2]
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"t.csv": text, "o.csv": "old"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv", "y ~ ."], "no file 'absent.csv'"),
        (["fit", PENGUINS], "needs a formula"),
        (["fit", PENGUINS, "sex ~ bill_lenght_mm"], "Did you mean bill_length_mm?"),
        (["fit", PENGUINS, "sex ~ .", "--event", "m"], "not a class"),
        (["fit", PENGUINS, "sex ~ .", "-C", "-1"], "C must be"),
        (["fit", PENGUINS, "sex ~ .", "--gamma", "1"], "--model svm"),
        (["fit", PENGUINS, "species ~ ."], "--firth"),
        (["predict", MODEL, PENGUINS, "-o", "scores.csv.zip"], "Cannot write"),
        (["predict", PENGUINS, MODEL], "not a Separatrix model"),
    ],
)
def test_errors_are_one_line(run, arguments, message):
    code, out, err = run(*arguments)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_control_characters_never_reach_the_terminal(run, tmp_path):
    (tmp_path / "t.csv").write_text(PENGUINS.read_text().replace("male", "\x1b[31m[red]"))
    for model in ("logistic", "svm"):
        out = run("fit", tmp_path / "t.csv", "sex ~ year", "--model", model)[1]
        assert "\x1b" not in out
        assert "[red]" in out


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "separatrix", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "separatrix fit penguins.csv" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "polars", "sklearn", "numba"))


def test_a_closed_pipe_is_quiet():
    command = [sys.executable, "-m", "separatrix", "predict", MODEL, PENGUINS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_bad_summary_option_saves_nothing_and_show_reads_any_encoding(run, tmp_path):
    table, model = tmp_path / "table.csv", tmp_path / "model.sx"
    table.write_bytes("größe,y\n1,a\n2,b\n3,a\n4,b\n".encode("cp1252"))
    fit = ["fit", table, "y ~ .", "--encoding", "cp1252", "-o", model]
    assert (run(*fit, "--level", "95")[0], model.exists()) == (1, False)
    assert run(*fit)[0] == 0
    assert run("show", model, "--errors", "HC1", "--data", table, "--encoding", "cp1252")[0] == 0


def test_commands_refuse_a_table_name_for_a_model_before_any_work(run):
    for command in (["compare", "absent.csv", "y ~ ."], ["evaluate", MODEL, "-", "--threshold", 1]):
        assert "named like a table" in run(*command, "-o", "best.csv")[2]


def test_a_mistyped_command_has_its_own_status(run):
    code, out, err = run("fit", PENGUINS, "sex ~ .", "--kernal", "rbf")
    assert (code, out) == (2, "")
    assert "--kernel" in err
