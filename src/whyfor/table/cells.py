"""What the text in a file's cells means: a number, a date, true or false, or nothing."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from whyfor.errors import DataError

# Never data. The others can be, in a text column: NA is a country and None is a treatment.
_ALWAYS_MISSING = ["", "n/a", "#n/a", "nan", "null", "<na>"]
_MISSING = [*_ALWAYS_MISSING, "na", "none", "nat", "missing", "-", "--", ".", "?", "–", "—"]
_GROUPING = {".": r"[, \x{a0}\x{202f}']", ",": r"[. \x{a0}\x{202f}']"}
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"]
_TIMES = ["", " %H:%M:%S%.f", "T%H:%M:%S%.f", "T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", " %H:%M"]


@dataclass(frozen=True)
class Conventions:
    decimal: str | None
    """The mark that the user named."""
    usual_decimal: str
    """The mark that this kind of file implies, or "" if it implies none."""
    day_first: bool | None


def interpret(
    cells: pl.DataFrame, conventions: Conventions, strict: Collection[str]
) -> pl.DataFrame:
    """Type each text column. An ambiguous one is an error if it is in `strict`, else stays text."""
    text = [name for name, dtype in cells.schema.items() if dtype == pl.String]
    stripped = pl.col(pl.String).str.strip_chars()
    cells = cells.with_columns(pl.when(stripped != "").then(stripped))
    if cells.width > 1:
        cells = cells.filter(~pl.all_horizontal(pl.all().is_null()))
    # Most columns are plain numbers, and one parallel cast settles those.
    plain = cells.select(pl.col(pl.String).cast(pl.Float64, strict=False))
    readings = {}
    for name in text:
        if conventions.decimal is None and conventions.usual_decimal == "." and (
            plain[name].null_count() == cells[name].null_count()
        ):  # fmt: skip
            readings[name] = {".": plain[name].fill_nan(None)}
        else:
            readings[name] = _number_readings(cells[name], conventions.decimal or ".,")
    marks = {next(iter(ways)) for ways in readings.values() if len(ways) == 1}
    mark = conventions.usual_decimal if len(marks) != 1 else marks.pop()
    typed = []
    for name in text:
        try:
            typed.append(_typed(cells[name], readings[name], mark, conventions.day_first))
        except DataError:
            if name in strict:
                raise
    return cells.with_columns(typed)


def _typed(
    cells: pl.Series, numbers: dict[str, pl.Series], mark: str, day_first: bool | None
) -> pl.Series:
    if numbers:
        first, last = next(iter(numbers.values())), next(reversed(numbers.values()))
        if first is last or first.equals(last):
            return _whole_if_possible(first, cells)
        if mark in numbers:
            return _whole_if_possible(numbers[mark], cells)
        raise DataError(
            f"In column {cells.name!r}, {cells.filter(first != last)[0]} can be read two ways. "
            "Say which mark is the decimal one with decimal='.' or decimal=','."
        )
    known = _without(cells, _MISSING)
    lower = known.str.to_lowercase()
    if lower.drop_nulls().is_in(["true", "false"]).all():
        return lower == "true"
    if (dates := _dates(known, day_first)) is not None:
        return dates
    # R writes NA for a missing value, but among two-letter codes it is a code.
    codes = known.drop_nulls().str.contains("^[A-Z]{2,5}$").all()
    yes_or_no = lower.drop_nulls().is_in(["yes", "no", "y", "n"]).all()
    if yes_or_no:
        return known
    return _without(cells, _ALWAYS_MISSING if codes else [*_ALWAYS_MISSING, "na"])


def _without(cells: pl.Series, spellings: list[str]) -> pl.Series:
    cell = pl.first()
    kept = pl.when(~cell.str.to_lowercase().is_in(spellings)).then(cell)
    return cells.to_frame().select(kept).to_series()


def _number_readings(cells: pl.Series, marks: str) -> dict[str, pl.Series]:
    """The column as numbers, under each decimal mark that fits every cell."""
    known = _without(cells, _MISSING).str.replace("−", "-", literal=True)
    readings = {}
    for mark in marks:
        whole = rf"(\d*|[1-9]\d{{0,2}}({_GROUPING[mark]}\d{{2,3}})*{_GROUPING[mark]}\d{{3}})"
        if known.str.contains(rf"^[-+]?({whole}([{mark}]\d*)?([eE][-+]?\d+)?|(?i:inf))$").all():
            bare = known.str.replace_all(_GROUPING[mark], "").str.replace(",", ".", literal=True)
            numbers = bare.cast(pl.Float64, strict=False)
            if numbers.null_count() == known.null_count():
                readings[mark] = numbers
    return readings


def _whole_if_possible(numbers: pl.Series, cells: pl.Series) -> pl.Series:
    if not (numbers.head(100).round() == numbers.head(100)).all():
        return numbers
    # Straight from the text where possible, as floats would merge long identifiers.
    exact = cells.cast(pl.Int64, strict=False)
    if exact.null_count() == numbers.null_count():
        return exact
    if (numbers.abs() < 2**53).all():
        return numbers.cast(pl.Int64) if (numbers.round() == numbers).all() else numbers
    return cells if cells.str.contains(r"^\d+$").all() else numbers


def _dates(cells: pl.Series, day_first: bool | None) -> pl.Series | None:
    sample = cells.drop_nulls().head(1)
    if not sample.str.contains(r"\d{4}|^\d\d?/\d\d?/\d\d$").all():
        return None
    if cells.str.contains(":").any():
        cells = cells.str.replace(r"^([^:]*)$", "$1 00:00:00")
        sample = cells.drop_nulls().head(1)
    year = "%Y" if sample.str.contains(r"\d{4}").all() else "%y"
    layouts = [*_DATES, f"%d.%m.{year}"] if year == "%Y" else []
    for order, wanted in (("%d/%m/", True), ("%m/%d/", False)):
        if day_first in (None, wanted):
            layouts += [order + year, (order + year).replace("/", "-")]
    readings = []
    for layout in (date + time for date in layouts for time in _TIMES):
        if not sample.str.to_datetime(layout, strict=False).null_count():
            moments = cells.str.to_datetime(layout, strict=False)
            if moments.null_count() == cells.null_count():
                readings.append(moments if "%H" in layout else moments.dt.date())
    if len(readings) > 1 and not readings[0].equals(readings[-1]):
        raise DataError(
            f"In column {cells.name!r}, {cells.filter(readings[0] != readings[-1])[0]} can be "
            "read two ways. Say whether the day comes first with day_first=True or False."
        )
    return readings[0] if readings else None
