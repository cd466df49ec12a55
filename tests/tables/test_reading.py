"""A file as people save it gives the clean file's matrix, or an error that names the cause."""

import bz2
import csv
import gzip
import io
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from separatrix import DataError
from separatrix.tables import cells as notation
from separatrix.tables import delimited, libsvm, spellings
from separatrix.tables.dataset import encode_batches, prepare
from separatrix.tables.options import Reading
from separatrix.tables.sources import open_table

X = [1.5, -2.25, 1234.5, 0.125, 7.75, 3.5, 8.25, 0.5, 6.5, 2.5, 4.25, 9.5]
GROUPS, LABELS = list("abb" * 4), ["no", "yes"] * 6
CLEAN = "x,g,y\n" + "".join(f"{x},{g},{y}\n" for x, g, y in zip(X, GROUPS, LABELS, strict=True))
MATRIX = np.column_stack([X, [g == "b" for g in GROUPS]])


def read(data, formula="y ~ .", reading=None, **options):
    data = io.StringIO(data, newline="") if isinstance(data, str) else data
    reading = Reading(**reading or {})
    with open_table(data, reading) as table:
        return prepare(formula, table, reading, **options)


def matrix(rows):
    return rows.encode_all(rows.learn()).X


def column(cells, formula="y ~ x", **reading):
    frame = pl.DataFrame({"x": cells, "y": np.arange(len(cells)) % 2})
    return read(frame, formula, reading)


MESSY = {
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-2.25", "($2.25)"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Loans, first quarter\n\n" + CLEAN,
    "padded title": "Loans,,\nExported by,Finance,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("yes\n", "yes\n\n,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",b,", ', "b" ,'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "padded rows": CLEAN.replace("\n", ",,,\n"),
    "one padded row": CLEAN + "\n" * 300 + ",,,,,,\n",
    "comments": "# Loans, by group, 2024\n# Finance\n" + CLEAN,
    "invisible marks": CLEAN.replace("yes", "\u200byes", 3).replace(",b,", ",b\0,", 3),
    "currency in letters": CLEAN.replace("1234.5", "CHF 1'234.50").replace("7.75", "7.75 CHF"),
    "stray case": CLEAN.replace("yes", "YES", 1).replace(",b,", ",B,", 1),
    "kept from retyping": CLEAN.replace("7.75", "'7.75").replace("8.25", '="8.25"'),
    "names of groups": "size,size,outcome\n" + CLEAN,
    "no last line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("kind", MESSY)
@pytest.mark.parametrize("block", [1 << 23, 70])
def test_messy_text_gives_the_clean_matrix(kind, block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    rows = read(MESSY[kind])
    assert np.array_equal(matrix(rows), MATRIX)
    assert rows.y.tolist() == [0, 1] * 6
    assert rows.account.n_rows == 12


def test_every_format_gives_the_same_matrix(tmp_path):
    frame = pl.read_csv(CLEAN.encode())
    (tmp_path / "t.gz").write_bytes(gzip.compress(CLEAN.encode()))
    frame.write_parquet(tmp_path / "t [1].parquet")
    frame.write_excel(tmp_path / "t.xlsx")
    pandas = pd.read_csv(io.StringIO(CLEAN))
    frames = [frame, frame.lazy(), pandas, pandas.convert_dtypes(), pa.table(frame)]
    for data in [*tmp_path.iterdir(), *frames, pandas.astype({"g": "category", "x": object})]:
        assert np.array_equal(matrix(read(data)), MATRIX)


def test_a_workbook_keeps_every_digit_and_names_its_own_rows(tmp_path):
    values = [1.23456789012345e-12, 0.1234567890123, "n/a", 3.0]
    for last in (4.0, "four"):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write("B2", "A title")
            sheet.write_column("B4", ["x", *values, last])
            sheet.write_column("C4", ["y", 0, 1, 0, 1, 0])
        if last == "four":
            with pytest.raises(DataError, match=r"'four' in row 5 \(sheet row 9\)"):
                read(tmp_path / "t.xlsx")
        else:
            assert matrix(read(tmp_path / "t.xlsx"))[:, 0].tolist() == [*values[:2], 3, 4]


@given(st.lists(st.text('ab",\n;', min_size=1, max_size=6), min_size=1, max_size=40))
def test_quoted_text_survives_any_block_boundary(texts):
    texts = [f"t{text}t" for text in texts]
    content = pl.DataFrame({"a": texts, "b": "1", "c": "2"}).write_csv()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", 40)
        with open_table(io.StringIO(content), Reading(separator=",")) as table:
            assert table.read(["a"]).frame["a"].to_list() == texts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("7.75", "7.7o"), r"'x' holds numbers, but has '7.7o' in row 5 \(line 6\)"),
        (CLEAN.replace("y\n", "y\nkg,,\n", 1), r"'kg' in row 1 \(line 2\)"),
        (CLEAN + "5,Total,\n", r"'Total' in row 13 \(line 14\)"),
        (CLEAN.replace("7.75", "7,75"), "Line 6 .* more cells"),
        (CLEAN.replace("7.75", '"7.75'), "Line 6 .* quote"),
        (CLEAN.replace("7.75", "inf"), "infinity .* row 5"),
        (CLEAN.replace("x,g", "x,x"), "more than one column named 'x'"),
        (CLEAN.replace("x,g,y", "x,g,yy"), "Did you mean yy"),
        ("x,y\n", "no rows"),
        (CLEAN + "1,a,no\n" * 300 + "1,a,no,,7\n", "Line 314 .* '7' is left over"),
        (CLEAN.replace("\n", ",,\n") + "1,a,no\n" * 300 + "1,a,no,,7\n", "'7' is left over"),
        ("x\ty\n1.234\t0\n950\t1\n", "ambiguous.*decimal"),
        ("x,y\n13/1/55,0\n14/1/85,1\n", "'13/1/55' in row 1 .* either century"),
        (CLEAN.replace(",", " "), "separator=' '"),
        (CLEAN.replace(",", ":"), "separator=':'"),
        ('"Loans, 2024\n' + CLEAN, "Line 1 .* quote"),
        ("".join(f'"{line}"\n' for line in CLEAN.split()), "quotes around whole lines"),
        (CLEAN.partition("\n")[2], "looks like values"),
        ('[{"x":1,"y":0},{"x":2,"y":1}]', "looks like JSON"),
        ("x\ty\n1\t1.5\tno\n2\t2.5\tyes\n", "R's row names"),
        ("", "empty"),
        ("x;y\n1.234;0\n950;1\n", "ambiguous.*decimal"),
        ('x,y\n"1,234",0\n950,1\n', "ambiguous.*decimal"),
        ("x,y\n01/02/2024,0\n03/04/2024,1\n", "ambiguous.*date_format"),
    ],
)
def test_trouble_is_named(text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_an_unlabelled_row_of_sums_is_refused():
    x = np.arange(1.5, 40)
    with pytest.raises(DataError, match="sum of the rows above"):
        column(np.append(x, x.sum()))


def test_other_encodings_must_be_named():
    content = CLEAN.replace(",b,", ",é,").encode("cp1252")
    with pytest.raises(DataError, match="encoding"):
        read(io.BytesIO(content))
    assert np.array_equal(matrix(read(io.BytesIO(content), reading={"encoding": "cp1252"})), MATRIX)


def test_markers_are_missing_among_numbers_and_categories_among_text():
    assert column(["1", "NA", "n/a", "2", " ", "-", "#DIV/0!"]).account.missing == {"x": 5}
    rows = column(["NA", "None", "EU", "NA"])
    assert rows.learn().codings[0].levels == ("EU", "NA", "None")
    assert [remark.kind for remark in rows.account.remarks] == ["marker_kept"]
    assert column(["NA", "None", "EU", "NA"], na_values=["NA"]).account.n_used == 2


def test_common_spellings_are_ambiguous():
    genotypes = ["AA"] * 20 + ["Aa"] * 15 + ["aa"] * 5 + ["B"] * 4
    with pytest.raises(DataError, match=r"'AA'.*'Aa'.*'aa'.*keep.*merge"):
        column(genotypes)
    assert matrix(column(genotypes, letter_case="keep")).shape[1] == 3
    assert matrix(column(genotypes, letter_case="merge")).shape[1] == 1


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-01-02", "2024-01-13"],
        ["02/01/2024", "13/01/2024"],
        ["1/2/24", "1/13/24"],
        ["2.1.2024", "13.1.2024"],
        ["2 Jan 2024", "13 January 2024"],
        ["2-Jan-24", "13-Jan-24"],
        ["2024.01.02", "2024.01.13"],
        ["Tuesday, January 2, 2024", "Saturday, January 13, 2024"],
        ["2024-01-02T00:00:00Z", "2024-01-13T01:00:00+01:00"],
    ],
)
def test_dates_become_days(dates):
    assert matrix(column(dates))[:, 0].tolist() == [19724, 19735]


def test_dot_leaves_out_awkward_columns_until_they_are_named():
    n = 60
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "row": np.arange(1, n + 1),
            "name": [f"n{i // 2}" for i in range(n)],
            "rare": [1.0, 2.5, 2.0, 7.0] + [None] * (n - 4),
            "same": "k",
            "x": rng.normal(size=n),
            "y": np.arange(n) % 2,
        }
    )
    rows = read(frame)
    assert {remark.column: remark.kind for remark in rows.account.left_out} == {
        "row": "row_counter",
        "name": "identifier",
        "rare": "mostly_missing",
        "same": "constant",
    }
    assert (rows.learn().names, rows.account.n_used) == (["x"], n)
    assert set(read(frame, "y ~ . + row").learn().names) == {"row", "x"}


@pytest.mark.parametrize(
    ("labels", "event"),
    [(["Yes", "no"], "Yes"), (["yes", "zero"], "yes"), ([1, -1], 1), (["cat", "Dog"], "Dog")],
)
def test_the_default_event(labels, event):
    assert read(pl.DataFrame({"x": [1.0, 2.0], "y": labels})).response.event == event


def test_what_is_learned_comes_from_the_chosen_rows_alone():
    frame = pl.DataFrame({"x": [1, 3, None, 100], "g": list("abac"), "y": [0, 1, 0, 1]})
    rows = read(frame, "y ~ x + g", missing="impute")
    encoding = rows.take(np.arange(3)).learn()
    design = rows.encode(encoding)
    assert design.X[:3].tolist() == [[1, 0], [3, 1], [2, 0]]
    assert design.notes.text.to_list() == [None, None, None, "unseen category in g: c"]
    with pytest.raises(DataError, match="'x' has 1 missing value, the first in row 2"):
        read(frame, "y ~ x", missing="error")


def test_libsvm_text():
    rows = read("+1 1:0.5 3:2 # note\n\n-1 2:1\n-1\n", None)
    assert matrix(rows).toarray().tolist() == [[0.5, 0, 2], [0, 1, 0], [0, 0, 0]]
    assert rows.y.tolist() == [1, 0, 0]
    rows = read("1\tqid:7\t0:1e-3  2:-.5\n0 qid:7\n", None)
    assert matrix(rows).toarray().tolist() == [[0.001, 0, -0.5], [0, 0, 0]]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        *((cell, f"'{cell}' in row 2") for cell in ("2:x", "2:", ":2", ":", "7", "2:3:4", "2.5:1")),
        ("2:1,5", "'2:1,5' in row 2"),
        ("2: 5", "'2:' in row 2"),
        ("3:1 2:1", "row 2 .* do not rise"),
        ("1:2", "row 2 .* do not rise"),
        ("2:nan", "row 2 .* finite"),
        ("30000000:1", "row 2 .* 20,000,000"),
        ("30000000000:1", "'30000000000:1' in row 2"),
    ],
)
def test_a_bad_libsvm_pair_is_named(bad, message):
    with pytest.raises(DataError, match=message):
        read(f"1 1:1\n0 1:1 {bad}\n1 5:1\n", None)


@pytest.mark.parametrize("at_once", [1, 40, 10**6])
def test_libsvm_text_keeps_every_digit(at_once, monkeypatch):
    monkeypatch.setattr(libsvm, "_PAIRS_AT_ONCE", at_once)
    X = sparse.random_array((50, 30), density=0.2, rng=0).toarray() * 10.0 ** np.arange(-15, 15)
    pairs = (" ".join(f"{j + 1}:{v!r}" for j, v in enumerate(row) if v) for row in X.tolist())
    text = "".join(f"{i % 2} {line}\n" for i, line in enumerate(pairs))
    assert np.array_equal(matrix(read(text, None)).toarray(), X)


@pytest.mark.parametrize(
    ("new", "expected"), [("2:7", [0, 7, 0]), ("0:5 3:7", [0, 0, 7]), ("1:7 9:5", [7, 0, 0])]
)
def test_new_libsvm_text_gets_the_columns_of_the_fit(new, expected):
    encoding = read("1 1:1\n0 3:1\n", None).learn()
    with open_table(io.StringIO(f"1 {new}\n"), Reading()) as table:
        ((_, design),) = encode_batches(table, Reading(), encoding)
    assert design.X.toarray().tolist() == [expected]


@pytest.mark.parametrize("block", [1 << 23, 20])
def test_a_row_is_numbered_alike_whatever_block_it_is_in(block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    text = CLEAN.replace("yes\n", "yes\n,,\n", 2).replace("4.25", "4.2S")
    with pytest.raises(DataError, match=r"row 11 \(line 14\)"):
        read(text)


@pytest.mark.parametrize("n", [50, 5000, 50_000])
def test_every_row_gets_its_own_category_however_rare(n):
    cells = [f"c{k}" if k != 3 else None for k in np.random.default_rng(0).zipf(1.5, n)]
    found = spellings.tidy_categories(pl.Series(cells))
    assert np.array([*found.levels, None], object)[found.codes].tolist() == cells


def test_long_columns_are_read_and_faulted_in_order():
    n = 30_000
    g = ["a", "b"] * (n // 2 - 1) + ["b", "rare"]
    frame = pl.DataFrame({"g": g, "u": ["1.5", "2"] * (n // 2), "y": np.arange(n) % 2})
    frame = frame.with_columns(v="u")
    assert matrix(read(frame)).sum(axis=0).tolist() == [n / 2, 1, 1.75 * n, 1.75 * n]
    frame[n - 1, "u"] = frame[n - 1, "v"] = frame[0, "v"] = "oops"
    with pytest.raises(DataError, match="Column 'u'"):
        read(frame)
    encoding = read(frame[1:-1]).learn()
    with open_table(frame, Reading()) as table:
        ((_, design),) = encode_batches(table, Reading(), encoding)
    notes = design.notes.text.drop_nulls().to_list()
    assert notes == ["v is not a number: oops", "u is not a number: oops"]


def test_codes_keep_the_digits_that_a_float_would_lose():
    for codes in (["01234", "1234"] * 2, [2**60, 2**60 + 1] * 2):
        assert column(codes, "y ~ C(x)").learn().codings[0].levels == tuple(map(str, codes[:2]))


def test_unusual_layouts():
    assert read("Report, March\n\na,b,y\np,u,s\nq,v,t\n").learn().names == ["aq", "bv"]
    assert matrix(read("*,^a$,y\n1,5,0\n3,2,1\n")).tolist() == [[1, 5], [3, 2]]
    with open_table(io.StringIO("x\n1,5\n2\n0,25\n"), Reading()) as table:
        assert table.read(["x"]).frame["x"].to_list() == ["1,5", "2", "0,25"]


def test_declared_categories_of_numbers_are_labelled_with_numbers():
    frame = pd.DataFrame({"x": [1.0, 2.5], "y": pd.Categorical([0, 1])})
    assert read(frame).response.labels.to_list() == [0, 1]


@pytest.mark.parametrize(
    ("common", "rare", "is_missing"),
    [
        (["female", "male"], "NA", True),
        (["YES", "NO"], "NA", True),
        (["fixed", "normal"], "?", True),
        (["ZA", "BW"], "NA", False),
        (["EMEA", "APAC"], "NA", False),
        (["K", "Cl"], "Na", False),
        (["mild", "severe"], "None", False),
    ],
)
def test_a_rare_marker_is_missing_unless_it_may_be_a_name(common, rare, is_missing):
    cells = [*common * 15, rare, rare]
    rows = column(cells)
    assert rows.account.n_used == 32 - 2 * is_missing
    assert (rare in rows.learn().codings[0].levels) != is_missing
    assert column(cells, na_values=[]).account.n_used == 32
    assert any(repr(rare) in remark.text for remark in rows.account.remarks)


def test_a_common_marker_is_a_category():
    assert column(["NA"] * 10 + ["gravel", "paved"] * 10).account.n_used == 30
    assert column(["None", "NA"] * 4).learn().codings[0].levels == ("NA", "None")


def test_many_kinds_of_stray_text_do_not_make_numbers_into_categories():
    cells = [*map(str, range(30)), "tbd", "refused", "<5", "see note", "x"] * 3
    with pytest.raises(DataError, match="holds numbers, but has 'tbd' in row 30"):
        column(cells)


@pytest.mark.parametrize(
    ("usual", "stray"),
    [(["no", "yes"], "yse"), ([0, 1], 99), (["female", "male"], "mael"), (["a", "b"], "-")],
)
def test_a_stray_label_is_not_a_third_class(usual, stray):
    frame = pl.DataFrame({"x": np.sin(range(41)), "y": [*usual * 20, stray]})
    with pytest.raises(DataError, match=f"has '{stray}' in row 40"):
        read(frame)
    assert len(read(frame, "C(y) ~ x").response.classes) == 3
    assert read(frame, reading={"na_values": stray}).account.n_used == 40


def test_two_ways_to_write_yes_and_no_are_not_four_classes():
    with pytest.raises(DataError, match="but has 'no'"):
        read(pl.DataFrame({"x": np.sin(range(60)), "y": ["Y", "N", "Y", "N", "yes", "no"] * 10}))


def test_a_number_that_means_missing_does_so_however_it_is_written():
    rows = column(["1,5", "-999", "-999,00", "2,5", "3"], na_values=-999)
    assert matrix(rows)[:, 0].tolist() == [1.5, 2.5, 3]


def test_an_accounting_dash_is_zero():
    assert matrix(column([" $ 1,200.50 ", " $ -   "]))[:, 0].tolist() == [1200.5, 0]


def test_a_column_of_ticks_costs_no_rows():
    frame = pl.DataFrame({"x": X, "tick": ["x", "x", None] * 4, "y": LABELS})
    account = read(frame).account
    assert (account.n_used, account.left_out[0].column) == (12, "tick")


def test_true_numbers_beside_text_with_decimal_commas(tmp_path):
    frame = pd.DataFrame({"a": [1.234, 2.5], "b": ["1.234", "2,5"], "y": [0, 1]})
    frame.to_excel(tmp_path / "book.xlsx", index=False)
    rows = read(tmp_path / "book.xlsx", reading={"decimal": ","})
    assert matrix(rows).tolist() == [[1.234, 1234], [2.5, 2.5]]


def test_frames_keep_the_meaning_of_their_types():
    codes = pl.Series(["1", "2", "3"] * 2)
    assert column(codes.cast(pl.Categorical)).learn().names == ["x2", "x3"]
    assert column(pl.Series([b"a", b"b"])).learn().names == ["xb"]
    assert column(["Zug", "Évian", "Fes"]).learn().codings[0].levels == ("Évian", "Fes", "Zug")
    frame = pl.DataFrame({"x": X, "y": LABELS, "__index_level_0__": np.arange(12) ** 2})
    assert read(frame).learn().names == ["x"]


@pytest.mark.parametrize("every", [2, 3, 60])
def test_both_decimal_marks_may_be_typed_in_one_column(every):
    x = np.arange(60) * 1.25 + 0.5
    cells = [str(v).replace(".", "," if i % every == 1 else ".") for i, v in enumerate(x)]
    assert matrix(column(cells, "y ~ ."))[:, 0].tolist() == x.tolist()


@pytest.mark.parametrize("grouped", ["1.234", "1,234.50"])
def test_both_decimal_marks_beside_thousands_are_ambiguous(grouped):
    cells = [f"{i}{'.,'[i % 3 == 1]}25" for i in range(90)]
    with pytest.raises(DataError, match=r"comma in '1,25' in row 1 .* other cells .* point"):
        column([*cells, grouped], "y ~ .")


def test_three_decimals_with_both_marks_are_not_taken_for_thousands():
    cells = ["0.125", "1.250", "2,500", "7,125"]
    with pytest.raises(DataError, match=r"both '0.125' and '2,500'"):
        column(cells)
    assert matrix(column(cells, decimal="."))[:, 0].tolist() == [0.125, 1.25, 2500, 7125]


@pytest.mark.parametrize(("written", "named"), [".,", ",."])
def test_the_wrong_decimal_option_does_not_make_numbers_into_codes(written, named):
    with pytest.raises(DataError, match=f"'0{written}25' in row 0 .* decimal='{named}'"):
        column([f"{i}{written}25" for i in range(60)], "y ~ .", decimal=named)


def test_measurements_in_two_units_are_not_codes():
    with pytest.raises(DataError, match=r"one unit\. Remove 'kg', 'lb'"):
        column([f"{i}.5 {('kg', 'lb')[i % 2]}" for i in range(60)], "y ~ .")
    seats = [f"{i // 2}{'AB'[i % 2]}" for i in range(60)]
    assert matrix(column(seats * 3)).shape[1] == 59


@pytest.mark.parametrize("other", ["bolt", '5" nail'])
def test_a_cell_may_be_long(other):
    limit, long = csv.field_size_limit(), "word " * 50_000 + "end"
    with open_table(io.StringIO(f'x,t\n1,"{long}"\n2,{other}\n'), Reading()) as table:
        assert table.read(["t"]).frame["t"].to_list() == [long, other]
    assert csv.field_size_limit() == limit


def test_a_wide_table_under_many_comments():
    X = np.random.default_rng(0).normal(size=(160, 150)).round(3)
    frame = pl.DataFrame(X).with_columns(y=pl.int_range(160) % 2)
    assert np.array_equal(matrix(read("# a note\n" * 50 + frame.write_csv())), X)


def test_any_level_of_bzip2_is_read_and_damage_is_named():
    content = bz2.compress(CLEAN.encode(), 1)
    assert np.array_equal(matrix(read(io.BytesIO(content))), MATRIX)
    with pytest.raises(DataError, match="damaged"):
        read(io.BytesIO(content[:40] + b"x" * 300))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sep": ";"}, TypeError, "no option 'sep'.* separator"),
        ({"separator": 1}, DataError, "must be text"),
        ({"date_format": "dd/mm/yyyy"}, DataError, "written with %d"),
    ],
)
def test_a_mistaken_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        Reading.of(options)


@given(st.lists(st.text("019.,-$ ", max_size=6), max_size=8))
def test_the_quick_vote_on_the_decimal_mark_agrees_with_reading_every_cell(sample):
    needed = notation.marks_needed(pl.Series(sample, dtype=pl.String))
    lead = np.sign(needed["."].sum() - needed[","].sum())
    found = notation.Notation.of(sample, None, doubts_points=False)
    assert found.decimal == {1: ".", 0: None, -1: ","}[lead]


@pytest.mark.parametrize(
    ("form", "size"),
    [
        (lambda k: f"${k * 1.5:,.2f}", 1.5),
        (lambda k: f" {k / 4}% ".replace(".", ","), 1 / 400),
        (lambda k: f"{datetime(1970, 1, 1) + timedelta(hours=3 * k):%d/%m/%Y %H:%M}", 1 / 8),
        (lambda k: f"{datetime(1970, 1, 1) + timedelta(days=k):%A, %d.%m.%Y}", 1),
        (lambda k: f" {datetime(1970, 1, 1) + timedelta(days=k):%m/%d/%Y} ", 1),
        (lambda k: f"{datetime(1970, 1, 1) + timedelta(hours=k):%Y-%m-%dT%H:%M:%SZ}", 1 / 24),
    ],
)
@pytest.mark.parametrize("n", [150, 3000])
def test_long_and_short_columns_of_prices_and_dates_read_alike(form, size, n):
    cells = [*map(form, range(n)), "n/a", None]
    assert matrix(column(cells))[:, 0] == pytest.approx(np.arange(n) * size)
    with pytest.raises(DataError, match=f"'soon' in row {n + 2}"):
        column([*cells, "soon"])


@pytest.mark.parametrize(("n_names", "is_left_out"), [(3000, True), (1500, True), (1499, False)])
def test_a_long_column_of_names_is_left_out_by_the_same_rule(n_names, is_left_out):
    names = [f"name {row % n_names}" + " " * (row % 7 == 0) for row in range(3000)]
    frame = pl.DataFrame({"name": names, "x": np.sin(range(3000)), "y": np.arange(3000) % 2})
    said = [remark.text for remark in read(frame).account.left_out]
    expected = f"text with only a row or two per value ({n_names:,} in 3,000 rows)"
    assert said == [expected] * is_left_out
