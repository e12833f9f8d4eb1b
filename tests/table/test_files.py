import datetime as dt
import gzip
import io

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import whyfor as wf
from whyfor.files import text
from whyfor.table import as_table

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = pl.DataFrame(
    {
        "größe": [1234.5, None, -0.25],
        "count": [1, 20000, 3],
        "city": ["Köln", "Bonn, West", None],
        "day": [dt.date(2024, 1, 2), dt.date(2024, 3, 25), None],
        "member": [True, False, True],
    }
)
GERMAN = (
    "Bericht 2024;;;;\r\n\r\ngröße ; count;city;day;member\r\n"
    "1.234,5;1;Köln;02.01.2024;TRUE\r\n;;;;\r\n"
    "NA;20.000; Bonn, West;25.03.2024;false\r\n-0,25;3;#N/A;;True\r\n"
)


def read(tmp_path, content, name="data.csv", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return wf.read(path, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_spreadsheet_export_reads_like_a_clean_file(tmp_path, encoding):
    assert read(tmp_path, GERMAN.encode(encoding)).equals(CLEAN)


def test_every_format_gives_the_same_frame(tmp_path):
    CLEAN.write_parquet(tmp_path / "a.parquet")
    CLEAN.write_excel(tmp_path / "a.xlsx", position="B3")
    assert wf.read(tmp_path / "a.parquet").equals(CLEAN)
    assert wf.read(tmp_path / "a.xlsx").equals(CLEAN)
    assert read(tmp_path, CLEAN.write_csv()).equals(CLEAN)
    assert read(tmp_path, CLEAN.write_csv(separator="\t")).equals(CLEAN)
    assert read(tmp_path, gzip.compress(CLEAN.write_csv().encode()), "a.csv.gz").equals(CLEAN)


def test_ambiguous_numbers_and_dates_name_the_option_that_settles_them(tmp_path):
    with pytest.raises(wf.DataError, match=r"'a', 1\.234 .*decimal="):
        read(tmp_path, "a;b\n1.234;1\n5;2\n")
    assert read(tmp_path, "a;b\n1.234;1\n5;2\n", decimal=",")["a"].to_list() == [1234, 5]
    assert read(tmp_path, "a,b\n1.234,1\n5,2\n")["a"].to_list() == [1.234, 5]
    with pytest.raises(wf.DataError, match=r"'d', 01/02/2024 .*day_first="):
        read(tmp_path, "d,b\n01/02/2024,1\n")
    assert read(tmp_path, "d,b\n01/02/2024,1\n", day_first=True)["d"][0] == dt.date(2024, 2, 1)
    assert read(tmp_path, "d,b\n01/02/2024,1\n", columns=["b"])["b"][0] == 1


@pytest.mark.parametrize("title", ["", "Sales, 2024\n"])
def test_decimal_commas_are_not_taken_for_separators(tmp_path, title):
    assert read(tmp_path, title + "a;b\n1,5;2,5\n3,5;4,5\n").rows() == [(1.5, 2.5), (3.5, 4.5)]
    assert read(tmp_path, title + "a;b\n1,5;2\n3,5;4\n").rows() == [(1.5, 2), (3.5, 4)]
    assert read(tmp_path, "a,b\n1,x;y;z\n2,x;y;z\n")["a"].to_list() == [1, 2]
    assert read(tmp_path, "a\n1.234\n")["a"].to_list() == [1.234]


def test_words_that_can_be_data_stay_data(tmp_path):
    frame = read(tmp_path, "region,drug,id\nNA,None,90071992547409931\nEU,A,90071992547409932\n")
    assert frame.rows() == [("NA", "None", 90071992547409931), ("EU", "A", 90071992547409932)]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("a,b\n1,2\n3,4,5\n", "a.csv", "Row 2 .*'3,4,5'.* more cells"),
        ("a,b\n", "a.csv", "no rows"),
        ("1.5,2\n3.5,4\n", "a.csv", "no header"),
        ('a,b\n1,x\n2,5 ft 11"\n3,y\n', "a.csv", "line 3 has a stray quotation mark"),
        (CLEAN.serialize(), "a.csv", "not text.*name must end"),
        ("", "a.dta", "pandas.read_stata"),
        ("a,a\n1,2\n", "a.csv", "called 'a'"),
        ("a,b\n1,2\n", "a.parquet", "Cannot read"),
        ("a,b\n1,2\n", "a.xlsx", "Cannot read"),
        ("a,b\n1,2\n", "a.csv.gz", "Cannot read"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_broken_files(tmp_path, content, name, message):
    with pytest.raises(wf.DataError, match=message):
        read(tmp_path, content, name)


def test_an_option_that_cannot_apply_is_refused(tmp_path):
    with pytest.raises(wf.OptionError, match="sheet="):
        read(tmp_path, "a,b\n1,2\n", sheet="first")


TABLE = pl.DataFrame(
    {
        "shop": [f"s{i}" for i in range(14)],
        "sales": [1000.25 * i for i in range(14)],
        "staff": [3 + i % 4 for i in range(14)],
    }
)
HEADER, _, ROWS = TABLE.write_csv().partition("\n")


def column(tmp_path, *cells, **options):
    rows = "".join(f"{cell};1\n" for cell in cells)
    return read(tmp_path, f"x;one\n{rows}", **options)["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234.50", "($5.00)", "-$2", "7"], [1234.5, -5, -2, 7]),
        (["1\xa0234,5 €", "−2 €"], [1234.5, -2]),
        (["12.3%", "0", "5 %"], [0.123, 0, 0.05]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["１２．５", "3"], [12.5, 3]),
        (["1.5", "#DIV/0!", "NaN", " ", "N.A."], [1.5, None, None, None, None]),
        (["01067", "10115", "NA"], ["01067", "10115", None]),
        (["1" * 22, "1" * 21 + "2"], ["1" * 22, "1" * 21 + "2"]),
        (["$5", "€5"], ["$5", "€5"]),
        (["12²", "3"], ["12²", "3"]),
        (['"two\nlines"', ' "quoted"'], ["two\nlines", "quoted"]),
        pytest.param(["x" * 200_000, "y"], ["x" * 200_000, "y"], id="long"),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    ],
)
def test_spellings_of_numbers_and_codes(tmp_path, cells, expected):
    assert column(tmp_path, *cells) == expected


@pytest.mark.parametrize(
    "cell",
    [
        *("31-Jan-24", "31jan2024", "January 31, 2024", "Wed, 31 Jan 2024", "31.01.24", "1/31/24"),
        *("2024.01.31", "2024年1月31日", "1/31/2024 12:00 AM", "2024-01-31T01:00:00+01:00"),
        *("2024-01-31 00:00:00 UTC", "2024-01-31T00:00:00.000Z", "31-01-2024 0:00"),
    ],
)
def test_spellings_of_dates_even_when_mixed(tmp_path, cell):
    days = [dt.date(2024, 1, 31), dt.date(2023, 5, 6)]
    assert column(tmp_path, cell, "2023-05-06") == days


def test_a_column_in_doubt_follows_the_others(tmp_path):
    assert read(tmp_path, 'a,b,c\n1.234,"2,5",1\n').row(0) == (1234, 2.5, 1)
    assert read(tmp_path, "a;b\n1.234;2.5\n").row(0) == (1.234, 2.5)


def test_a_late_cell_in_another_style_is_not_misread(tmp_path):
    assert column(tmp_path, *["1,5"] * 300, "1.234")[-1] == 1234
    assert column(tmp_path, *["1.5"] * 300, "1,234")[-1] == 1234
    assert column(tmp_path, *["1"] * 300, "2.5")[-1] == 2.5
    assert column(tmp_path, *["1.250"] * 300, "2.5")[0] == 1.25
    assert column(tmp_path, *["1"] * 300, "01")[-1] == "01"


def test_stray_words_name_the_options_that_settle_them(tmp_path):
    cells = [*range(30), "refused", -999]
    with pytest.raises(
        wf.DataError, match=r"'x' holds numbers, but also 'refused'.*na=.*categories="
    ):
        column(tmp_path, *cells, columns=["x"])
    assert column(tmp_path, *cells, na=["Refused", -999])[-3:] == [29, None, None]
    assert column(tmp_path, *cells, columns=["x"], categories=["X"])[-2:] == ["refused", "-999"]


@pytest.mark.parametrize("columns", [None, ["Sales", "staff"]])
@pytest.mark.parametrize(
    "content",
    [
        f"Shops, by sales, 2024\nExported by,Ann\n\n{HEADER}\n{ROWS}",
        f"sep=,\n,Figures,\n{HEADER}\n{ROWS},,,,,,,\n \n",
        f"{HEADER}\n{ROWS}".replace("\n", "\r"),
        f"{HEADER}\n{ROWS}".replace("\n", ",\n").replace(",", ", "),
        f"{HEADER}\n{ROWS}".replace("\ns7,", f"\n{HEADER}\ns7,"),
        f"{HEADER}\n{ROWS}".replace(",", "|"),
    ],
    ids=range(6),
)
def test_what_surrounds_the_table_does_not_change_it(tmp_path, content, columns):
    assert read(tmp_path, content, columns=columns).equals(TABLE)


@pytest.mark.parametrize(
    ("above", "below", "told"),
    [
        (",EUR,people\n", "", "units.*'EUR'"),
        (",-,-\n", "", "units"),
        ("", "Source: our tills\n* provisional\n", "notes.*'Source"),
        ("", "\nRows\nExported\n", "notes"),
        ("", "Total,91022.75,61\n", "totals"),
        ("", ",91022.75,61\n", "totals"),
        ("", "Summe:,91023,\n\nSource: our tills\n", "totals|notes"),
    ],
)
def test_units_notes_and_totals_are_left_out_with_a_word(tmp_path, above, below, told):
    with pytest.warns(UserWarning, match=told):
        assert read(tmp_path, f"{HEADER}\n{above}{ROWS}{below}").equals(TABLE)


def test_a_last_row_that_may_be_data_is_never_guessed_away(tmp_path):
    content = f"{HEADER}\n{ROWS}Total,5,5\n"
    with pytest.raises(wf.DataError, match=r"'Total'.*footer="):
        read(tmp_path, content)
    assert read(tmp_path, content, footer=0).row(-1) == ("Total", 5, 5)
    assert read(tmp_path, content, footer=1).equals(TABLE)
    assert len(read(tmp_path, "name\nAnn Lee\nBo Wu\n")) == 2
    for last in ("s14,,", "Big Shop,NA,NA", "s14,unknown,4", "s1,,", "\ns14,1,1"):
        assert len(read(tmp_path, f"{HEADER}\n{ROWS}{last}\n")) == 15


def test_names_that_are_blank_repeated_or_left_out(tmp_path):
    frame = read(tmp_path, ',"net\nsales",note,note,\n0,1,a,b,\n', columns=["net_sales"])
    assert frame.columns == ["column 1", "net sales", "note (column 3)", "note (column 4)"]
    assert read(tmp_path, '"a"\t"b"\n"1"\t5\t6\n"2"\t7\t8\n')["a"].to_list() == [5, 7]
    assert read(tmp_path, "*,^a$\n1,x\n").rows() == [(1, "x")]
    with pytest.raises(wf.DataError, match="separator=' '"):
        read(tmp_path, "a b\n1 2\n", columns=["a", "b"])
    assert read(tmp_path, "a b\n1 2\n", separator=" ").rows() == [(1, 2)]
    assert read(tmp_path, "Cost, net;b\n1,5;2\n").rows() == [(1.5, 2)]


def test_a_table_full_of_signs_is_still_text(tmp_path):
    for encoding in ("cp1252", "utf-8"):
        frame = read(tmp_path, ("a;b\n" + "1\xa0234,5 €;12°\n" * 40).encode(encoding))
        assert frame.row(0) == (1234.5, "12°")


def test_a_workbook_made_for_people(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Read me").write_column(0, 0, ["About", "Sales by shop"])
        sheet = book.add_worksheet("2024")
        sheet.merge_range(1, 1, 1, 4, "Sales, by shop")
        sheet.write_row(3, 1, ["day", "share", "sales", "dose"])
        sheet.write_row(4, 1, ["", "%", "EUR", "mol"])
        layouts = [book.add_format({"num_format": x}) for x in ("d-mmm-yy", "0%", "€#,##0", "0")]
        rows = [(dt.date(2024, 1, i), i / 7, 1000.0 * i, i / 3e9) for i in range(1, 6)]
        for position, row in enumerate(rows, start=5):
            for place, (cell, layout) in enumerate(zip(row, layouts, strict=True), start=1):
                sheet.write(position, place, cell, layout)
        sheet.write_row(10, 1, ["Total", "", 15000])
    with pytest.warns(UserWarning, match="units|totals"):
        frame = wf.read(tmp_path / "a.xlsx")
    assert frame.dtypes == [pl.Date, pl.Float64, pl.Int64, pl.Float64]
    assert frame["day"].to_list() == [row[0] for row in rows]
    assert frame[:, 1:].rows() == [pytest.approx(row[1:], rel=1e-14) for row in rows]


def test_the_sheet_is_the_one_with_the_names_asked_for(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        CLEAN.write_excel(book, "first")
        TABLE.write_excel(book, "second")
    assert wf.read(tmp_path / "a.xlsx", columns=["staff"]).equals(TABLE)
    assert wf.read(tmp_path / "a.xlsx", sheet="first").equals(CLEAN)
    with pytest.raises(wf.DataError, match=r"'first' and 'second'.*sheet="):
        wf.read(tmp_path / "a.xlsx")


def test_another_kind_of_file_under_a_csv_name_is_refused(tmp_path):
    frame = TABLE.to_pandas()
    for write in (pd.DataFrame.to_stata, pd.DataFrame.to_parquet, pd.DataFrame.to_excel):
        write(frame, content := io.BytesIO())
        with pytest.raises(wf.DataError, match="not text"):
            read(tmp_path, content.getvalue())


def test_a_gzip_file_that_expands_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_SMALL", 1000)
    with pytest.raises(wf.DataError, match="limit"):
        read(tmp_path, gzip.compress(b"a\n" * 10**6), "a.csv.gz")


KINDS = [
    st.integers(-(10**12), 10**12),
    st.sampled_from([0, 1]),
    st.floats(-1e6, 1e6).map(lambda x: round(x, 4) + 0.00005),
    st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1)),
    st.sampled_from(["North", "New York", "a, b; c", 'say "x"', "Köln"]),
]


@settings(max_examples=30)
@given(st.data(), st.lists(st.sampled_from(KINDS), min_size=2, max_size=4), st.sampled_from(",;\t"))
def test_a_clean_table_comes_back_whole(tmp_path_factory, data, kinds, separator):
    rows = data.draw(st.lists(st.tuples(*kinds), min_size=1, max_size=10))
    frame = pl.DataFrame(rows, [f"x {j}" for j in range(len(kinds))], orient="row")
    content = frame.write_csv(separator=separator, decimal_comma=separator == ";")
    assert read(tmp_path_factory.getbasetemp(), content).equals(frame)


def test_a_call_given_a_path_asks_for_its_own_columns(tmp_path):
    rows = "".join(f"{i % 2};{i % 2 * 3 + i % 7};01/02/2024\n" for i in range(140))
    (path := tmp_path / "a.csv").write_text(f"Our;own;trial\nDRUG;Pain;day\n{rows}")
    analysis = wf.analyze(path, "drug -> pain", "drug", "pain", method="regression", checks=[])
    assert analysis.effect.value == pytest.approx(3)
    assert as_table(path, names=["drug", "pain"]).names == ("drug", "pain", "day")


def test_a_stray_cell_in_a_far_corner_is_refused_but_a_format_there_is_not(tmp_path):
    for name, stray in (("formatted.xlsx", None), ("stray.xlsx", "x")):
        with xlsxwriter.Workbook(tmp_path / name) as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["a", 1, 2])
            sheet.write("XFD1048576", stray, book.add_format({"bold": True}))
    assert wf.read(tmp_path / "formatted.xlsx")["a"].to_list() == [1, 2]
    with pytest.raises(wf.DataError, match="reaches to XFD1048576"):
        wf.read(tmp_path / "stray.xlsx")
