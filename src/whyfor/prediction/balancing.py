"""Weights and logit offsets that cut the tie between the label and an attribute.

If the causal features are independent of attribute a given label y and z, then
P(y | x, a, z) is proportional to P(y | causal features, z) P(y | a, z) / P(y | z). Training can
divide that ratio out, as a weight, or carry it as an offset, so that the model need not learn it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfor.display import Block, Bullets, Heading, Result, plain
from whyfor.errors import listing
from whyfor.prediction.independence import Constraint, Constraints, as_constraints
from whyfor.prediction.rows import (
    Columns,
    is_discrete,
    read_attributes,
    read_either_labels,
    strata,
    usable_given,
)
from whyfor.stats.blocks import Blocks
from whyfor.stats.logistic import fit_logistic
from whyfor.stats.splines import cardinal_basis
from whyfor.table import Column

_LABEL_BINS = 10
_KNOTS = (0.005, 0.33, 0.67, 0.995)
_ROWS_A_COEFFICIENT = 10
# No row may stand for more than this share of the balanced population...
_MOST_A_ROW = 0.02
# ...and no more than this share of it may go unrepresented.
_MOST_UNCOVERED = 0.1
# A combination is absent by design, not by chance, if independence would give it this many rows.
_EXPECTED_ROWS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Balancing(Result):
    """Use the `weights` on each row's loss, or add the `offsets` to its logits, never both."""

    attributes: tuple[str, ...]
    """Those that were balanced, with the environment if the graph allows that too."""
    given: tuple[str, ...]
    weights: np.ndarray
    offsets: np.ndarray | None
    """One column for each class, in sorted order. None for regression."""
    refused: Mapping[str, str]
    """Why each of the other attributes is left as it is."""

    @property
    def effective_share(self) -> float:
        """Kish's effective number of rows under the weights, as a share of the rows."""
        return float(self.weights.mean() ** 2 / np.mean(self.weights**2))

    def describe(self) -> str:
        if not self.attributes:
            return "Nothing is balanced."
        within = f" within each {listing(self.given)}" if self.given else ""
        return (
            f"The label is made independent of {listing(self.attributes)}{within}, which keeps "
            f"{self.effective_share:.0%} of the rows' information."
        )

    def refusals(self) -> list[str]:
        return [f"{name} is not balanced: {why}" for name, why in self.refused.items()]

    def blocks(self) -> list[Block]:
        return [Heading("Balancing"), self.describe(), Bullets(self.refusals())]

    def to_dict(self) -> dict[str, Any]:
        return plain(vars(self) | {"effective_share": self.effective_share})


def balance(constraints: Constraints, labels: Any, attributes: Any) -> Balancing:
    """Weights and offsets for the attributes where the graph and the overlap make them right."""
    label = read_either_labels(labels, as_constraints(constraints).label)
    columns = read_attributes(attributes, constraints.columns, label, constraints.environment)
    return balance_columns(constraints, label, columns)


def balance_columns(constraints: Constraints, label: Column, columns: Columns) -> Balancing:
    count = len(label.values)
    offsets = np.zeros((count, len(label.levels))) if is_discrete(label) else None
    weights, refused = np.ones(count), {}
    joined: list[Constraint] = []
    balanced: list[str] = []
    given: list[str] = []
    for constraint in constraints:
        if constraint.shift not in ("causal", "selected"):
            refused[constraint.attribute] = f"its shift is {constraint.shift}."
            continue
        names = [c.attribute for c in (*joined, constraint)]
        together = f" together with {listing(names[:-1])}" if joined else " across environments"
        why = f"the graph does not let it be balanced{together}."
        for cut, others in _plans(constraints, [*joined, constraint], columns):
            found = _ratio(label, [columns[n] for n in cut], [columns[n] for n in others])
            if not isinstance(found, str):
                (weights, offsets), balanced, given = found, cut, others
                joined.append(constraint)
                break
            why = found
        else:
            refused[constraint.attribute] = why
    return Balancing(tuple(balanced), tuple(given), weights / weights.mean(), offsets, refused)


def _plans(
    constraints: Constraints, items: Sequence[Constraint], columns: Columns
) -> Iterator[tuple[list[str], list[str]]]:
    """What the graph allows to be balanced, and given what, with the most thorough first.

    Balancing the environment too stops an attribute from standing in for it. Pooling comes last:
    it may have overlap where one environment lacks it.
    """
    names, place = [c.attribute for c in items], constraints.environment
    within, pooled = (
        [n for n in constraints.columns if n not in names and any(n in (s or ()) for s in sets)]
        for sets in (
            [usable_given(constraints, c, columns) for c in items],
            [c.pooled for c in items],
        )
    )
    plans = [(names, within), (names, pooled)]
    if place in within:
        plans.insert(0, ([*names, place], [n for n in within if n != place]))
    for cut, others in plans:
        if constraints.graph.d_separated(constraints.causal, cut, [constraints.label, *others]):
            yield cut, others


def _ratio(
    label: Column, attributes: list[Column], given: list[Column]
) -> tuple[np.ndarray, np.ndarray | None] | str:
    """Weights and offsets, or what is wrong with the overlap."""
    count, rows = len(label.values), np.arange(len(label.values))
    if is_discrete(label):
        target, other = label.values.astype(np.intp), attributes
        if absent := _absent_combination(label, attributes, given):
            return f"there is no overlap, as no row has {absent}."
    elif all(map(is_discrete, attributes)):
        # The ratio is symmetric, and this way round needs no bins.
        target, other = strata(attributes, count), [label]
    else:
        target, other = strata([label], count, _LABEL_BINS), attributes
    width = len(label.levels) or target.max() + 1
    ratio = _probabilities(target, width, [*other, *given]) / _probabilities(target, width, given)
    weights = np.minimum(1 / ratio[rows, target], max(_MOST_A_ROW * count, 10))
    uncovered = 1 - weights.mean()
    if uncovered > _MOST_UNCOVERED:
        names = listing(column.name for column in attributes)
        return (
            f"there is too little overlap: {uncovered:.0%} of the combinations of {label.name} "
            f"and {names} have few rows or none."
        )
    return weights, np.log(ratio) if is_discrete(label) else None


def _absent_combination(label: Column, attributes: list[Column], given: list[Column]) -> str:
    count, given = len(label.values), list(filter(is_discrete, given))
    described = [*filter(is_discrete, attributes), *given]
    groups, cells = strata(described, count), strata(given, count)
    codes, width = label.values.astype(np.intp), len(label.levels)
    seen, in_cell = _counts(groups, codes, width), _counts(cells, codes, width)
    first = np.unique(groups, return_index=True)[1]
    shares = (in_cell / in_cell.sum(axis=1, keepdims=True))[cells[first]]
    expected = np.where(seen == 0, seen.sum(axis=1, keepdims=True) * shares, 0)
    if expected.max() < _EXPECTED_ROWS:
        return ""
    group, level = np.unravel_index(expected.argmax(), expected.shape)
    values = [f"{c.name}={c.label(c.values[first[group]])}" for c in described]
    return f"{label.name}={label.levels[level]} with {listing(values)}"


def _counts(groups: np.ndarray, target: np.ndarray, width: int) -> np.ndarray:
    cells = np.bincount(groups * width + target, minlength=(groups.max() + 1) * width)
    return cells.reshape(-1, width)


def _probabilities(target: np.ndarray, width: int, columns: list[Column]) -> np.ndarray:
    """P(target | columns): counted within categories, and a logistic spline in any quantities."""
    groups = strata(list(filter(is_discrete, columns)), len(target))
    counts = _counts(groups, target, width)
    sizes = counts.sum(axis=1, keepdims=True)
    # Half a row keeps the offset of an unseen class finite, in proportion to its frequency.
    floor = 0.5 * np.maximum(counts.sum(axis=0), 1) / len(target) / sizes
    probabilities = np.maximum(counts / sizes, floor)[groups]
    quantities = [_normal_scores(column.values) for column in columns if not is_discrete(column)]
    for group in range(len(counts) if quantities else 0):
        rows, present = np.flatnonzero(groups == group), np.flatnonzero(counts[group])
        inside = [values[rows] for values in quantities]
        design = spline_design(inside, [spline_knots(values) for values in inside])
        if len(present) > 1 and len(rows) >= _ROWS_A_COEFFICIENT * design.shape[1]:
            blocks = Blocks(len(design), design.__getitem__)
            codes = np.searchsorted(present, target[rows])
            fit = fit_logistic(blocks, codes, np.ones(len(rows)), len(present))
            probabilities[np.ix_(rows, present)] = fit.probabilities
    return probabilities


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Ranks on a normal scale, so that a skewed quantity balances as well as its logarithm."""
    from scipy.special import ndtri

    _, levels, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return ndtri((sizes.cumsum() - sizes / 2) / len(values))[levels]


def spline_knots(values: np.ndarray) -> np.ndarray:
    distinct, knots = np.unique(values), np.unique(np.quantile(values, _KNOTS))
    if len(distinct) <= len(_KNOTS):
        return distinct
    return knots if len(knots) > 1 else distinct[[0, -1]]


def spline_design(quantities: Sequence[np.ndarray], knots: Sequence[np.ndarray]) -> np.ndarray:
    """A constant, and a smooth curve in each quantity."""
    pairs = zip(quantities, knots, strict=True)
    curves = [cardinal_basis(values, at)[:, 1:] for values, at in pairs if len(at) > 1]
    return np.hstack([np.ones((len(quantities[0]), 1)), *curves])
