"""Which rows of a file are the header and the data, and which are titles, units and totals."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from whyfor.errors import DataError, listing, quoted
from whyfor.table.labels import MISSING
from whyfor.table.names import fold, literal

# A number or a date, in any spelling.
_FIGURE = re.compile(r"\W*\d[\d\W]*([eET][-+\d:.]+Z?)?")
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sum|summe|(ins)?gesamt\w*|mean|average|итого|合计|合計)"
    r"\W*(\(.*)?",
    re.IGNORECASE,
)
_SAMPLED_ROWS = 9
_MOST_UNITS_ROWS = 2
_MOST_NOTES = 50


@dataclass(frozen=True)
class Grid:
    """A file's header, and all the cells below it."""

    path: Path
    header: list[str]
    cells: pl.DataFrame
    separator: str = ","


def find_header(rows: Sequence[Sequence[str]], wanted: set[str]) -> tuple[int, int | None]:
    """How many wanted names the header holds, and its row, or None if every row is empty.

    Wanted names decide. Without them it is the first row of distinct words that spans the table.
    """
    filled = [[cell for cell in map(str.strip, row) if cell] for row in rows]
    widths = Counter(len(cells) for cells in reversed(filled) if cells)
    if not widths:
        return 0, None
    usual = widths.most_common(1)[0][0]

    def merit(position: int) -> tuple[int, bool, bool, bool]:
        cells = filled[position]
        # pandas and R leave the first column without a name.
        width = len(cells) + (not rows[position][0].strip())
        words = [cell for cell in cells if not _FIGURE.fullmatch(cell)]
        is_names = len(words) == len(cells) and MISSING.isdisjoint(map(str.lower, words))
        hits = len(wanted.intersection(map(fold, words))) if wanted else 0
        return hits, 2 * width > usual, is_names or _are_years(cells[1:]), width >= usual

    best = max((position for position, cells in enumerate(filled) if cells), key=merit)
    return merit(best)[0], best


def _are_years(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)


def body(grid: Grid, wanted: set[str], footer: int | None) -> tuple[pl.DataFrame, str | None]:
    """The rows of data under their names, and the last row's label if it suggests a total."""
    cells, header = grid.cells, grid.header
    if all(_FIGURE.fullmatch(name) for name in header) and any("." in name for name in header):
        raise DataError(f"{grid.path} has no header. Add a first row that names the columns.")
    if len(header) == 1 < len(wanted) and len(wanted & {*map(fold, header[0].split())}) > 1:
        raise DataError(f"{grid.path} seems to be separated by spaces. If so, pass separator=' '.")
    rows, blank = pl.int_range(len(cells), eager=True), _are_blank(cells)
    is_data = ~blank
    if cells.dtypes[0] == pl.String and len(header) > 1 and (cells[:, 0] == header[0]).any():
        # Files that were joined end to end repeat their header.
        same = (pl.nth(j).cast(pl.String).fill_null("") == x for j, x in enumerate(header))
        is_data &= ~cells.select(pl.all_horizontal(same)).to_series()
    kept = rows.filter(is_data)
    margins = _Margins(cells, kept, blank)
    first, last = margins.units(), len(kept) - (margins.notes() if footer is None else footer)
    if first >= last:
        raise DataError(f"{grid.path} has no rows of data below its header.")
    if first:
        _tell(grid.path, "units under the header", cells.row(kept[0]))
    if footer is None and last < len(kept):
        _tell(grid.path, "notes under the table", cells.row(kept[last]), " footer=0 keeps them.")
    span = slice(kept[first], kept[last - 1] + 1)
    # With one column, an empty row is a missing value.
    cells = cells[span] if len(header) == 1 else cells[span].filter(is_data[span])
    cells = _named(*_within_header(cells, grid), wanted)
    return (cells, None) if footer is not None else _without_summary_label(cells)


def _are_blank(cells: pl.DataFrame) -> pl.Series:
    def is_blank(names: Any) -> pl.Expr:
        return pl.all_horizontal(names.cast(pl.String).str.strip_chars().fill_null("") == "")

    blank = cells.select(is_blank(pl.first())).to_series()
    if blank.any():
        blank[blank.arg_true()] = cells.filter(blank).select(is_blank(pl.all())).to_series()
    return blank


class _Margins:
    """The rows at each end of a table that are unlike its data."""

    def __init__(self, cells: pl.DataFrame, kept: pl.Series, blank: pl.Series) -> None:
        self._cells, self._kept, self._blank = cells, kept, blank
        sample = cells[kept.gather_every(max(1, len(kept) // _SAMPLED_ROWS))].rows()
        known = [list(filter(_is_known, column)) for column in zip(*sample, strict=True)]
        self._numeric = {j for j, x in enumerate(known) if 2 * sum(map(_is_figure, x)) > len(x)}

    def units(self) -> int:
        """Units stand as words in the columns of numbers."""
        rows = [self._filled(row) for row in self._kept.head(_MOST_UNITS_ROWS)]
        fits = [self._numeric & row.keys() and self._is_foreign(row) for row in rows]
        return [*map(bool, fits), False].index(False)

    def notes(self) -> int:
        """Notes are prose, or short rows that an empty row sets apart."""
        if (
            not len(self._kept)
            or (width := len(self._filled(self._kept[0]))) + len(self._numeric) < 2
        ):
            return 0
        count, is_unbroken = 0, True
        for seen, position in enumerate(self._kept.tail(_MOST_NOTES).reverse(), start=1):
            row = self._filled(position)
            first = next(iter(row.values()))
            if not isinstance(first, str) or _is_figure(first) or _SUMMARY.fullmatch(first):
                break
            is_prose = self._numeric & row.keys() or (len(row) == 1 and re.search("[ :*`]", first))
            is_unbroken = is_unbroken and bool(is_prose) and self._is_foreign(row)
            is_short = 2 * len(row) <= width
            if not (is_unbroken or (is_short and self._is_foreign({min(row): first}))):
                break
            if is_unbroken or (position and self._blank[position - 1]):
                count = seen
        return count

    def _filled(self, position: int) -> dict[int, Any]:
        cells = (x.strip() if isinstance(x, str) else x for x in self._cells.row(position))
        return {j: cell for j, cell in enumerate(cells) if cell not in (None, "")}

    def _is_foreign(self, row: dict[int, Any]) -> bool:
        """Whether no cell is of its column's kind, or occurs in it again."""
        numbers = [row[j] for j in self._numeric & row.keys()]
        if any(map(_is_figure, numbers)):
            return False
        if numbers and not any(map(_is_known, numbers)):
            return all(cell in ("-", "–", "—") for cell in row.values())
        texts = [(self._cells[:, j], x) for j, x in row.items() if isinstance(x, str)]
        return all(
            (column.str.strip_chars() == x).sum() == 1 for column, x in texts if _is_known(x)
        )


def _is_known(cell: Any) -> bool:
    return cell is not None and str(cell).strip().lower() not in MISSING


def _is_figure(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(_FIGURE.fullmatch(cell))


def _within_header(cells: pl.DataFrame, grid: Grid) -> tuple[pl.DataFrame, list[str]]:
    header, spare = grid.header, cells[:, len(grid.header) :]
    is_empty = all(series.null_count() == len(series) for series in spare)
    if is_empty or not len(surplus := (~_are_blank(spare)).arg_true()):
        return cells, header
    # R's write.table leaves the row names out of the header.
    if grid.separator != "," and cells[:, 0].is_unique().all() and 2 * len(surplus) > len(cells):
        return _within_header(cells, Grid(grid.path, ["", *header], cells))
    start = grid.separator.join(filter(None, cells.row(surplus[0])))[:40]
    raise DataError(
        f"Row {surplus[0] + 1:,} of the data, {start!r}, has more cells than the header's "
        f"{len(header)}. Quote cells that hold the separator, or name another with separator=."
    )


def _named(cells: pl.DataFrame, header: Sequence[str], wanted: set[str]) -> pl.DataFrame:
    """Name the columns, leaving out those with neither a name nor content."""
    names = [" ".join(name.split()) for name in header]
    counts = Counter(filter(None, names))
    if clashes := [x for x, n in counts.items() if n > 1 and (not wanted or fold(x) in wanted)]:
        raise DataError(f"More than one column is called {quoted(clashes)}. Rename one.")
    columns = {}
    for position, (series, name) in enumerate(zip(cells, names, strict=False), start=1):
        if name or not _are_blank(series.to_frame()).all():
            while not name or counts[name] > 1 or name in columns:
                name = f"{name} (column {position})" if name else f"column {position}"
            columns[literal(name)] = series
    return pl.DataFrame(columns)


def _without_summary_label(cells: pl.DataFrame) -> tuple[pl.DataFrame, str | None]:
    """A label such as Total would keep its column from being read as numbers or dates."""
    for name, cell in cells.row(-1, named=True).items():
        is_label = isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip())
        if is_label and len(cells) > 2 and (cells[name] == cell).sum() == 1:
            return cells.with_columns(cells[name].clone().scatter(len(cells) - 1, None)), cell
    return cells, None


def without_totals(frame: pl.DataFrame, label: str | None, path: Path) -> pl.DataFrame:
    """Less a last row that holds the sums of the others."""
    numbers = frame.select(pl.col(pl.Int64, pl.Float64))
    if not numbers.width:
        if label is None:
            return frame
        sums = 0
    else:
        lasts, above = numbers.row(-1), numbers.head(-1)
        sums = sum(
            abs(last - total) <= 1e-3 * abs(last) and abs(last) > above[:, j].abs().max()
            for j, (last, total) in enumerate(zip(lasts, above.sum().row(0), strict=True))
            if last and total
        )
    # A few small numbers can add up by chance.
    if sums > (label is None and None not in frame.row(-1)) and (label or len(frame) > 10):
        _tell(path, "the totals in the last row", (label, *frame.row(-1)), " footer=0 keeps it.")
        return frame.head(-1)
    if label is not None:
        raise DataError(
            f"The last row of {path} says {label!r}, but does not hold the sums of the others. "
            "Say how many rows at the end are not data, with footer=1 or footer=0."
        )
    return frame


def _tell(path: Path, what: str, row: Sequence[Any], advice: str = "") -> None:
    shown = listing((repr(str(cell)[:30]) for cell in row if cell not in (None, "")), most=4)
    warnings.warn(f"In {path.name}, left out {what}: {shown}.{advice}", stacklevel=4)
