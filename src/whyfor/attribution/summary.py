"""Which sets of causes explain how many cases."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from whyfor.attribution.answer import span
from whyfor.display import Block, Grid, Heading, Result, plain
from whyfor.errors import DataError
from whyfor.table import Table, match_names

MAX_SEGMENTS = 200
NO_CAUSE = "(no cause found)"
_SHOWN = 10
MEANING = {
    True: "CCCE is the chance that the outcome would have been different had those causes been. "
    "It assumes monotonicity; the bounds do not.",
    False: "The bounds are on the chance that the outcome would have been different had those "
    "causes been. They do not assume monotonicity.",
}
NUMBERS = ("ccce", "low", "high", "bound_low", "bound_high")


@dataclass(frozen=True)
class Share:
    """The cases of one segment that have the same best set. The numbers are their means."""

    segment: str | None
    causes: str
    cases: int
    share: float
    ccce: float
    low: float
    high: float
    bound_low: float
    bound_high: float


@dataclass(frozen=True, eq=False)
class Segments:
    column: str | None
    labels: Sequence[str | None]
    codes: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Result):
    title: str
    by: str | None
    shares: tuple[Share, ...]
    """By segment, and in each the commonest set first."""
    assumed: bool
    table: Table

    @property
    def frame(self) -> Any:
        names = [field.name for field in fields(Share)][self.by is None :]
        return self.table.frame({n: [getattr(share, n) for share in self.shares] for n in names})

    def by_segment(self) -> dict[str | None, list[Share]]:
        groups: dict[str | None, list[Share]] = {}
        for share in self.shares:
            groups.setdefault(share.segment, []).append(share)
        return groups

    def blocks(self) -> list[Block]:
        if not self.shares:
            return [Heading(self.title), "There are no such cases to explain."]
        blocks: list[Block] = [
            Heading(self.title),
            f"{sum(share.cases for share in self.shares):,} cases, by their best set of causes. "
            + MEANING[self.assumed],
        ]
        value = ("Mean CCCE", "Interval") if self.assumed else ()
        for segment, shares in self.by_segment().items():
            rows = [self._cells(share) for share in shares[:_SHOWN]]
            if rest := shares[_SHOWN:]:
                totals = f"{sum(s.cases for s in rest):,}", f"{sum(s.share for s in rest):.1%}"
                rows.append([f"{len(rest):,} other sets", *totals, *[""] * (len(value) + 1)])
            first = "Causes" if self.by is None else f"{self.by}: {segment}"
            blocks.append(Grid((first, "Cases", "Share", *value, "Bounds"), rows))
        return blocks

    def to_dict(self) -> dict[str, Any]:
        return plain({"title": self.title, "by": self.by, "sets": [*map(asdict, self.shares)]})

    def _cells(self, share: Share) -> list[str]:
        value = [
            "-" if np.isnan(share.ccce) else f"{share.ccce:.3f}",
            span((share.low, share.high)),
        ]
        counts = [share.causes, f"{share.cases:,}", f"{share.share:.1%}"]
        return [*counts, *value * self.assumed, span((share.bound_low, share.bound_high))]


def groups_of(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each label that occurs, and where."""
    counts = np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    parts = enumerate(np.split(order, np.cumsum(counts)[:-1]))
    return [(label, places) for label, places in parts if len(places)]


def segments_of(table: Table, by: str | None, rows: np.ndarray) -> Segments:
    if by is None:
        return Segments(None, [None], np.zeros(len(rows), np.intp))
    name = match_names([str(by)], table.names).get(str(by), str(by))
    column = table.column(name)
    if (count := len(np.unique(column.values))) > MAX_SEGMENTS:
        raise DataError(f"{name} has {count:,} groups, and the limit is {MAX_SEGMENTS}. Bin it.")
    column = column.as_category()
    codes = np.nan_to_num(column.values[rows], nan=len(column.levels)).astype(np.intp)
    return Segments(name, [*map(str, column.levels), "(missing)"], codes)


def summarise(
    title: str,
    table: Table,
    sets: Sequence[Sequence[str]],
    columns: Mapping[str, np.ndarray],
    weights: np.ndarray,
    segments: Segments,
    assumed: bool,
) -> Summary:
    keys, group = np.unique(segments.codes * len(sets) + columns["causes"], return_inverse=True)
    segment, choice = np.divmod(keys, len(sets))
    cases, mass = np.bincount(group, columns["cases"]), np.bincount(group, weights)
    with np.errstate(invalid="ignore"):
        share = mass / np.bincount(segment, mass)[segment]
        means = [
            np.bincount(group, weights * np.nan_to_num(columns[name]))
            / np.bincount(group, weights * ~np.isnan(columns[name]))
            for name in NUMBERS
        ]
    shares = (
        Share(
            segments.labels[segment[g]],
            " + ".join(sets[choice[g]]) or NO_CAUSE,
            round(cases[g]),
            float(share[g]),
            *(float(mean[g]) for mean in means),
        )
        for g in np.lexsort((-mass, segment))
    )
    return Summary(title, segments.column, tuple(shares), assumed, table)
