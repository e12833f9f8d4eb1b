"""The rows that a question is about, and the frame that answers it."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from whyfor.table import Table, as_table


def is_one_case(rows: Any) -> bool:
    """Whether this is a mapping of plain values, and not a table."""
    named = isinstance(rows, Mapping) or nw.dependencies.is_pandas_like_series(rows)
    return named and not any(np.ndim(value) for _, value in rows.items())


def as_rows(rows: Any, *, partitions: bool = False) -> Table:
    if is_one_case(rows):
        rows = {name: [value] for name, value in rows.items()}
    return as_table(rows, partitions=partitions)


def aligned_frame(table: Table, columns: Mapping[str, Any]) -> Any:
    """A frame with an entry for each of the table's rows, under its index if it has one."""
    frame, index = table.frame(columns), nw.maybe_get_index(table._frame)
    return frame if index is None else frame.set_axis(index)
