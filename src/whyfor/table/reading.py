"""CSV, Parquet and Excel files to frames."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whyfor.errors import DataError, OptionError, choose, quoted
from whyfor.files import read_text
from whyfor.table.names import fold

if TYPE_CHECKING:
    import polars as pl

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 50
_HEADER_SEARCH_CHARACTERS = 2_000_000


def read(
    path: str | PathLike[str],
    *,
    columns: Collection[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> "pl.DataFrame":
    """Read a CSV, Parquet or Excel file into a Polars frame.

    `columns` are names that you expect: the header is the row that holds most of them, and
    ambiguity in any other column is no error. `decimal` ("." or ",") settles numbers such as
    1.234, and `day_first` dates such as 01/02/2024.
    """
    import polars as pl

    from whyfor.table.cells import Conventions, interpret

    path = Path(path).expanduser()
    if decimal is not None:
        choose("decimal", decimal, ".,")
    suffix, wanted = path.suffix.lower(), {fold(str(name)) for name in columns or ()}
    parquet = suffix in (".parquet", ".pq") or path.is_dir()
    unused: dict[str, object] = {} if suffix in _WORKBOOKS else {"sheet": sheet}
    if parquet or suffix in _WORKBOOKS:
        unused |= {"encoding": encoding}
    if parquet:
        unused |= {"decimal": decimal, "day_first": day_first}
    if given := [name for name, value in unused.items() if value is not None]:
        raise OptionError(f"{given[0]}= does not apply to a file such as {path.name}.")
    if not path.exists():
        raise DataError(f"There is no file {path}.")
    try:
        if parquet:
            return pl.read_parquet(path, glob=False)
        if suffix in _WORKBOOKS:
            cells, usual_decimal = _workbook_cells(path, sheet, wanted), "."
        else:
            cells, separator = _text_cells(read_text(path, DataError, encoding), wanted)
            usual_decimal = "." if separator == "," else ""
    except (pl.exceptions.PolarsError, OSError, csv.Error) as error:
        raise DataError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    strict = [name for name in cells.columns if not wanted or fold(name) in wanted]
    return interpret(cells, Conventions(decimal, usual_decimal, day_first), strict)


def _text_cells(text: str, wanted: set[str]) -> tuple["pl.DataFrame", str]:
    import polars as pl

    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = io.StringIO(text[:_HEADER_SEARCH_CHARACTERS]).readlines()
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(row, reader.line_num) for row in islice(reader, _HEADER_SEARCH_ROWS)]
        hits, position = _header_position([row for row, _ in rows], wanted)
        # Decimal commas also split rows evenly, but not the header; so a comma loses a tie.
        widths = Counter(len(row) for row, _ in rows if len(row) > 1)
        merit = (hits, max(widths.values(), default=0), bool(widths) == (separator != ","))
        candidates.append((merit, separator, *rows[position]))
    _, separator, header, header_lines = max(candidates, key=lambda candidate: candidate[0])
    # One spare column catches rows with too many cells, which would otherwise shift silently.
    schema = {str(i): pl.String for i in range(len(header) + 1)}
    body = separator.join(schema) + "\n" + text[sum(map(len, lines[:header_lines])) :]
    cells = pl.read_csv(body.encode(), separator=separator, infer_schema=False)
    surplus = cells.to_series(-1).str.strip_chars().str.len_bytes().gt(0).arg_true()
    if len(surplus):
        raise DataError(
            f"Row {surplus[0] + 1:,} below the header has more cells than the header's "
            f"{len(header)}. Quote cells that contain {separator!r}."
        )
    return _named(cells, header), separator


def _workbook_cells(path: Path, sheet: str | None, wanted: set[str]) -> "pl.DataFrame":
    import fastexcel
    import polars as pl

    def load(name: str, skip: int, **options: Any) -> pl.DataFrame:
        return pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=skip, **options))

    try:
        book = fastexcel.read_excel(path)
        names = book.sheet_names if sheet is None else [choose("sheet", sheet, book.sheet_names)]
        tops = {name: load(name, 0, n_rows=_HEADER_SEARCH_ROWS, dtypes="string") for name in names}
        tops = {name: top.fill_null("") for name, top in tops.items() if not top.is_empty()}
        found = {name: _header_position(top.rows(), wanted) for name, top in tops.items()}
        if not found:
            raise DataError(f"{path} is empty.")
        most = max(hits for hits, _ in found.values())
        best = [name for name, (hits, _) in found.items() if hits == most]
        if len(best) > 1:
            raise DataError(f"{path} has the sheets {quoted(best)}. Choose one with sheet=.")
        position = found[best[0]][1]
        cells = load(best[0], position + 1, schema_sample_rows=None)
    except fastexcel.FastExcelError as error:
        raise DataError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    # As text, cells get the same reading as those of a CSV file. Floats print without loss.
    moments = pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    cells = cells.with_columns(moments.str.replace(" 00:00:00$", ""))
    cells = cells.with_columns(pl.col(pl.Float64, pl.Boolean).cast(pl.String))
    return _named(cells, tops[best[0]].row(position))


def _header_position(rows: Sequence[Sequence[str]], wanted: set[str]) -> tuple[int, int]:
    """How many wanted names the header holds, and its row: if none, the first of full width."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise DataError("The file is empty.")
    hits = [len(wanted.intersection(map(fold, row))) for row in rows]
    usual = Counter(count for count in reversed(filled) if count).most_common(1)[0][0]
    if max(hits):
        position = hits.index(max(hits))
    else:
        position = next(
            i for i, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2))
        )
    return max(hits), position


def _named(cells: "pl.DataFrame", header: Sequence[str]) -> "pl.DataFrame":
    """Name the columns, leaving out those with neither a name nor content."""
    names: dict[str, str] = {}
    for position, (series, name) in enumerate(zip(cells, header, strict=False), start=1):
        if name.strip() or series.null_count() < len(series):
            names[series.name] = name.strip() or f"column {position}"
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise DataError(f"More than one column is called {quoted(repeated)}. Rename one.")
    return cells.select(list(names)).rename(names)
