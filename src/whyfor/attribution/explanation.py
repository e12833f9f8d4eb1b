"""Each case's best causes, and which causes explain the population."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np

from whyfor.attribution.answer import MOST_DOUBT, outer_quantiles
from whyfor.attribution.monotonicity import (
    Monotone,
    Monotonicity,
    judge,
    level,
    mechanism,
    one_node,
    refuse_inseparable,
)
from whyfor.attribution.summary import Summary, groups_of, segments_of, summarise
from whyfor.display import Block, Bullets, Result, plain
from whyfor.errors import DataError, GraphError, OptionError, check_count, listing
from whyfor.graph import Names
from whyfor.scm import SCM
from whyfor.scm.cells import distinct
from whyfor.scm.model import aligned_frame
from whyfor.table import Table, as_table

if TYPE_CHECKING:
    from whyfor.attribution.cases import Findings

MAX_SIZE = 6

# What a case's numbers rest on, or why it has none.
BASES = (
    "assumes monotonicity",
    "bounds only",
    "bounds only: cells without data",
    "no cause found",
    "not explained: impossible under the model",
    "not explained: missing values",
)
_VALUE, _BOUNDS, _EMPTY_CELLS, _NO_CAUSE, _IMPOSSIBLE, _MISSING = range(len(BASES))
_ADVICE = {
    _EMPTY_CELLS: "rest on combinations of parents that the data lack, and get only bounds",
    _IMPOSSIBLE: "hold a combination of values that the model rules out, and are not explained",
    _MISSING: "have missing values and are not explained. wf.ccce takes partial evidence",
}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """It prints as the summary of the cases in which the outcome is on."""

    model: SCM
    outcome: str
    table: Table
    sets: tuple[tuple[str, ...], ...]
    columns: Mapping[str, np.ndarray]
    """An entry for each row. `causes` is a place in `sets`, and `basis` one in BASES."""
    values: Mapping[str, np.ndarray]
    """The outcome and its ancestors in each row."""
    monotonicity: Monotonicity
    assumed: bool
    notes: tuple[str, ...]
    by: str | None = None

    @property
    def frame(self) -> Any:
        """One row for each case, in the order and the library of the rows given."""
        columns: dict[str, Any] = dict(self.columns)
        for name, options in (("causes", self.sets), ("basis", BASES)):
            columns[name] = self._choices(options, columns[name])
        frame = nw.from_native(aligned_frame(self.table, columns))
        if frame.implementation.is_pandas_like():
            return frame.to_native()
        return frame.with_columns(nw.selectors.by_dtype(nw.Float64).fill_nan(None)).to_native()

    def summary(self, by: str | None = None, *, happened: bool = True) -> Summary:
        """Which sets explain how many cases, in each group of the column `by` if one is named.

        `happened=False` sums up the cases in which the outcome is off.
        """
        rows = np.flatnonzero(
            (self.values[self.outcome] == happened) & (self.columns["basis"] < _IMPOSSIBLE)
        )
        by = self.by if by is None else by
        title = f"Why {self.outcome} is {level(self.model, self.outcome, int(happened))}"
        weights = np.ones(len(rows))
        if self.model.weights is not None and self.model.weights in self.table:
            weights = np.nan_to_num(self.table.column(self.model.weights).values[rows])
        columns = {name: column[rows] for name, column in self.columns.items()}
        names, columns["causes"] = self._named_sets(rows)
        segments = segments_of(self.table, by, rows)
        columns["cases"] = weights if self.model.counted else np.ones(len(rows))
        return summarise(title, self.table, names, columns, weights, segments, self.assumed)

    def name(self, node: str, value: int) -> str:
        """A cause as it reads in a sentence: with its value, if its absence is what acts."""
        return node if value else f"{node}={level(self.model, node, 0)}"

    def blocks(self) -> list[Block]:
        return [*self.summary().blocks(), Bullets(self.notes)]

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {
                "outcome": self.outcome,
                "n": len(self.table),
                "assumes_monotonicity": self.assumed,
                "monotonicity": self.monotonicity,
                "summary": self.summary(),
                "notes": self.notes,
            }
        )

    def _named_sets(self, rows: np.ndarray) -> tuple[list[list[str]], np.ndarray]:
        """The sets of these rows, told apart by the values that their members had."""
        choice, names = self.columns["causes"][rows], list[list[str]]()
        places = np.empty_like(choice)
        for chosen, cases in groups_of(choice):
            members = self.sets[chosen]
            values = [self.values[node][rows[cases]] for node in members]
            first, kind = distinct(values, len(cases))
            places[cases] = len(names) + kind
            names += [
                [self.name(n, v[i]) for n, v in zip(members, values, strict=True)] for i in first
            ]
        return names, places

    def _choices(self, options: tuple[Any, ...], places: np.ndarray) -> Any:
        """Gather from a short column, which spares building a Python object for each row."""
        library = self.table._frame.implementation
        listed = isinstance(options[0], tuple)
        if library.is_pandas_like():
            return np.fromiter(options, object)[places]
        dtype = nw.List(nw.String) if listed else nw.String
        entries = [list(option) if listed else option for option in options]
        return nw.new_series("", entries, dtype, backend=library)[places].to_native()


def top_causes(
    model: SCM,
    outcome: str,
    rows: Any,
    *,
    size: int = 1,
    causes: Names | None = None,
    min_gain: float = 0.0,
    monotone: Monotone = "test",
    level: float = 0.95,
) -> Any:
    """A frame with each row's best set of up to `size` causes, the smallest where several tie.

    `ccce` is the chance that the outcome would have been different, had those causes been.
    `causes` limits the candidates, for example to those that one can act on. A larger set
    must add more than `min_gain` to be preferred.
    """
    options: Any = {"size": size, "causes": causes, "monotone": monotone, "level": level}
    return explain(model, outcome, rows, min_gain=min_gain, **options).frame


def explain(
    model: SCM,
    outcome: str,
    rows: Any,
    *,
    size: int = 1,
    causes: Names | None = None,
    min_gain: float = 0.0,
    by: str | None = None,
    monotone: Monotone = "test",
    level: float = 0.95,
) -> Explanation:
    """`top_causes`, with a summary over the population and the notes that go with it."""
    outcome = one_node(model, outcome, "outcome")
    check_count("size", size, most=MAX_SIZE)
    if not isinstance(min_gain, Real) or not 0 <= min_gain < 1:
        raise OptionError(f"min_gain must be a number from 0 to below 1, not {min_gain!r}.")
    outer_quantiles(np.zeros(2), np.zeros((2, 0)), level)
    candidates, table = candidates_for(model, outcome, causes), as_rows(rows)
    segments_of(table, by, np.arange(len(table)))
    found, assumed, notes = judge(model, outcome, monotone)

    from whyfor.attribution import cases
    from whyfor.attribution.network import Network
    from whyfor.stats.compiled import announcing_compilation

    plain_laws = {node: mechanism(model, node).estimate for node in model.graph.ancestors(outcome)}
    free = Network.of(model.graph, outcome, plain_laws, model.seed)
    values, missing = _encode(model, table, free.names)
    first, kind = distinct(values, len(table))
    kinds = values[:, first]
    possible = _possible(model, dict(zip(free.names, kinds, strict=True)))
    allowed = np.array([node in candidates for node in free.names], np.uint8)
    search = cases.Search(allowed, int(size), float(min_gain))
    with announcing_compilation():
        if assumed:
            imposed = Network.of(model.graph, outcome, found.laws(model), model.seed)
            preventive = np.array([node in found.preventive for node in free.names])
            findings, sets = cases.by_value(
                imposed, free, preventive, kinds, possible, search, level
            )
        else:
            findings, sets, pool = cases.by_bounds(free, kinds, possible, search)
            notes.append(
                "Each case's causes are those with the highest lower bound. Where no cause is "
                "found, every lower bound is 0: a cause is then neither shown nor ruled out."
            )
            if pool < len(candidates):
                notes.append(f"Sets of several come from the {pool} causes nearest the outcome.")
    columns = {name: c[kind] for name, c in _columns(findings, possible, assumed).items()}
    if missing.any():
        for name, column in columns.items():
            column[missing] = {"basis": _MISSING, "causes": 0, "exact": 1}.get(name, np.nan)
    counts = np.bincount(columns["basis"], minlength=len(BASES))
    notes += [f"{counts[b]:,} rows {advice}." for b, advice in _ADVICE.items() if counts[b]]
    if simulated := np.count_nonzero(~columns["exact"]):
        notes.append(f"{simulated:,} rows were too wide to be exact, and used Monte Carlo.")
    position = {node: index for index, node in enumerate(model.graph.nodes)}
    return Explanation(
        model,
        outcome,
        table,
        tuple(tuple(sorted((free.names[i] for i in s), key=position.__getitem__)) for s in sets),
        columns,
        dict(zip(free.names, values, strict=True)),
        found,
        assumed,
        (*notes, *model.notes),
        by,
    )


def as_rows(rows: Any) -> Table:
    """A frame, or one case as a mapping of plain values."""
    named = isinstance(rows, Mapping) or nw.dependencies.is_pandas_like_series(rows)
    if named and not any(np.ndim(value) for _, value in rows.items()):
        rows = {name: [value] for name, value in rows.items()}
    return as_table(rows)


def candidates_for(model: SCM, outcome: str, causes: Names | None) -> frozenset[str]:
    graph = model.graph
    upstream = graph.ancestors(outcome)
    candidates = upstream - {outcome} if causes is None else frozenset(model.find(causes))
    strays = sorted(candidates - (upstream - {outcome}))
    candidates -= set(strays)
    if strays and (not model.screened or outcome in strays or not candidates):
        raise GraphError(f"No path leads from {listing(strays, 'or')} to {outcome}. Leave it out.")
    if not candidates:
        raise GraphError(f"{outcome} has no causes to choose from. Add edges that lead to it.")
    children = [child for node in candidates for child in graph.children[node]]
    changing = graph.descendants(children) & upstream
    model.refuse_hidden_causes(changing, upstream)
    for node in sorted(changing):
        refuse_inseparable(model, node, changing | candidates)
    return candidates


def _encode(model: SCM, table: Table, nodes: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    values, missing = np.empty((len(nodes), len(table)), np.uint8), np.zeros(len(table), bool)
    for row, node in zip(values, nodes, strict=True):
        column = model.encode(table, [node])[node]
        row[:] = column == 1
        missing |= np.isnan(column)
    if missing.all():
        raise DataError("Every row has missing values. wf.ccce takes partial evidence.")
    return values, missing


def _possible(model: SCM, values: Mapping[str, np.ndarray]) -> np.ndarray:
    possible = np.ones(len(next(iter(values.values()))), bool)
    for node, own in values.items():
        law = mechanism(model, node).witnessed
        if np.isin(law.parameters, (0, 1)).any():
            possible &= law.chance(model.parent_values(node, values))[..., 0] != 1 - own
    return possible


def _columns(found: "Findings", possible: np.ndarray, assumed: bool) -> dict[str, np.ndarray]:
    basis = np.select(
        [~possible, found.choice == 0, found.doubt > MOST_DOUBT],
        [_IMPOSSIBLE, _NO_CAUSE, _EMPTY_CELLS],
        _VALUE if assumed else _BOUNDS,
    )

    def given(column: np.ndarray) -> np.ndarray:
        return np.where(basis == _EMPTY_CELLS, np.nan, column)

    return {
        "causes": found.choice,
        "ccce": given(found.value),
        "low": given(found.low),
        "high": given(found.high),
        "bound_low": found.bound_low,
        "bound_high": found.bound_high,
        "gain": given(np.maximum(found.value - found.best_member, 0)),
        "synergy": given(found.value - found.member_sum),
        "basis": basis,
        "exact": ~found.simulated,
        "monte_carlo_error": found.error,
    }
