"""Parquet files and folders, read whole or as the partitions of a Dask frame."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import polars as pl

from whyfor.errors import DataError
from whyfor.table.cells import declare
from whyfor.table.names import match_names
from whyfor.table.sources import unreadable

_SUFFIXES = (".parquet", ".pq", ".parq")
_PARTITION_ROWS = 1 << 20


def is_parquet(path: Path) -> bool:
    return path.is_dir() or (path.suffix.lower() in _SUFFIXES and path.exists())


def read_whole(path: Path) -> pl.DataFrame:
    return _collected(path, _scan(path))


def shape(path: Path) -> tuple[int, int]:
    """From the files' footers alone."""
    scan = _scan(path)
    return _collected(path, scan.select(pl.len())).item(), _collected(path, scan.head(0)).width


def read_partitions(path: Path, na: Sequence[str], categories: Sequence[str]) -> Any:
    """A Dask frame with the rows, in the order and of the types, that `read_whole` gives."""
    import dask.dataframe as dd

    whole = _collected(path, _scan(path).head(0))
    declared = declare(whole, na, categories)
    codes = {
        name: _codes(path, name, na) for name in match_names(categories, whole.columns).values()
    }
    pieces = [piece for file in _files(path) for piece in _pieces(file.resolve())]
    options = {"schema": whole.schema if path.is_dir() else None, "na": na, "codes": codes}
    return dd.from_map(
        _read_piece, pieces, meta=declared.to_pandas(), enforce_metadata=False, **options
    )


def _codes(path: Path, name: str, na: Sequence[str]) -> tuple[pl.Series, pl.Series]:
    """A column's distinct values as text, and their labels, which depend on all of them."""
    distinct = _collected(
        path, _scan(path).select(pl.selectors.by_name(name)).unique(), "streaming"
    )
    labels = declare(distinct, na, [name])
    return distinct[name].cast(pl.String), labels[name].cast(pl.String)


def _pieces(file: Path) -> Iterator[tuple[Path, int, int]]:
    """Runs of whole row groups, each of a size that a small worker can hold."""
    from pyarrow import ArrowException
    from pyarrow.parquet import read_metadata

    try:
        footer, start, stop = read_metadata(file), 0, 0
    except (ArrowException, OSError) as error:
        raise unreadable(file, "Parquet", error) from None
    for group in range(footer.num_row_groups):
        rows = footer.row_group(group).num_rows
        if stop > start and stop + rows - start > _PARTITION_ROWS:
            yield file, start, stop - start
            start = stop
        stop += rows
    yield file, start, stop - start


def _read_piece(
    piece: tuple[Path, int, int],
    schema: pl.Schema | None,
    na: Sequence[str],
    codes: Mapping[str, tuple[pl.Series, pl.Series]],
    columns: Sequence[str] | None = None,
) -> Any:
    """Dask passes the `columns` that it needs. A folder's `schema` types its name=value parts."""
    file, start, count = piece
    keys = (part.partition("=")[0] for part in file.parent.parts if "=" in part)
    hive = schema and {key: schema[key] for key in keys if key in schema}
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=bool(hive), hive_schema=hive or None)
    rows = _collected(file, scan.slice(start, count).select(columns or pl.all()))
    coded = (
        rows[name].cast(pl.String).replace_strict(*codes[name]).cast(pl.Categorical)
        for name in codes
        if name in rows
    )
    return declare(rows, na, ()).with_columns(coded).to_pandas()


def _files(path: Path) -> list[Path]:
    """Names that start with _ or a dot hold a writer's logs and unfinished parts."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part[0] in "_." for part in file.relative_to(path).parts)
    ]
    if (path / "_delta_log").exists():
        raise DataError(
            f"{path} is a Delta table, which also holds old rows. Export it to Parquet."
        )
    if not files:
        raise DataError(f"The folder {path} holds no Parquet files.")
    return files


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(_files(path), glob=False, hive_partitioning=path.is_dir())


def _collected(
    path: Path, query: pl.LazyFrame, engine: Literal["auto", "streaming"] = "auto"
) -> pl.DataFrame:
    try:
        return query.collect(engine=engine)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise unreadable(path, "Parquet", error) from None
