import datetime as dt
import gzip

import polars as pl
import pytest

import whyfor as wf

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
        ("a,b\n1,2\n3,4,5\n", "a.csv", "Row 2 .* more cells"),
        ("a,a\n1,2\n", "a.csv", "called 'a'"),
        ("a,b\n1,2\n", "a.parquet", "Cannot read"),
        ("a,b\n1,2\n", "a.xlsx", "Cannot read"),
        ("a,b\n1,2\n", "a.csv.gz", "Cannot read"),
    ],
)
def test_broken_files(tmp_path, content, name, message):
    with pytest.raises(wf.DataError, match=message):
        read(tmp_path, content, name)


def test_an_option_that_cannot_apply_is_refused(tmp_path):
    with pytest.raises(wf.OptionError, match="sheet="):
        read(tmp_path, "a,b\n1,2\n", sheet="first")
