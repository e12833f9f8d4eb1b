"""The arguments that several commands share."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from whyfor.errors import GraphError

if TYPE_CHECKING:
    from whyfor.graph import Graph, PartialGraph

Names = Annotated[list[str], Parameter(consume_multiple=True)]
Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True)
class FileOptions:
    sheet: str | None = None
    """The sheet of a workbook."""
    encoding: str | None = None
    """For text that is not UTF-8, UTF-16 or Windows-1252."""
    separator: str | None = None
    """The character between cells, or tab, where the header leaves it open."""
    decimal: str | None = None
    """The decimal mark, "." or ",", where the file leaves it open."""
    day_first: Annotated[bool | None, Parameter(negative="--no-day-first")] = None
    """Whether 01/02/2024 is in February."""
    na: Several = None
    """More spellings of a missing value, such as unknown or -999."""
    categories: Several = None
    """Columns whose numbers are codes."""
    footer: int | None = None
    """How many rows at the end are not data. By default, notes and totals are left out."""

    def read(self, path: Path, columns: Collection[str] | None) -> Any:
        from whyfor.table import read

        return read(path, columns=columns, **vars(self))


def check_names(words: list[str] | None) -> list[str] | None:
    """`--checks` takes names apart or joined by commas, or none."""
    return words and [name for word in words for name in word.split(",") if name != "none"]


def load_graph(source: str) -> "Graph | PartialGraph":
    """`--graph` takes a path or the text."""
    from whyfor.graph import as_either

    if os.path.exists(os.path.expanduser(source)):
        return as_either(Path(source))
    if not any(sign in source for sign in (*"<>{[→←↔", "--")):
        raise GraphError(f"There is no file {source}, and it is not graph text such as 'a -> b'.")
    return as_either(source)
