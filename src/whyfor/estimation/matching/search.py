"""Exact nearest neighbours, with every tie kept."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from whyfor.estimation.matching.matches import Links, Matches, Partitioned, Runs, cells_of
from whyfor.runtime import parallel_map

Pairs = tuple[np.ndarray, np.ndarray]

# Distances that differ only by rounding are equal.
_ROUNDING = 1e-13
_SINGLE_ROUNDING = float(np.finfo(np.float32).eps)
_SEEKERS_A_TASK = 1_024
_SCANNED_AT_ONCE = 1 << 18
_DONORS_A_GROUP = 32


@dataclass(frozen=True)
class Rule:
    """The `count` nearest, and any whose squared distance is within `tolerance` of theirs."""

    count: int
    tolerance: float
    caliper: float | None = None

    def reach(self, squared: np.ndarray) -> np.ndarray:
        """The squared distance up to which donors match, given that of the last one needed."""
        squared = squared + self.tolerance
        if self.caliper is not None:
            squared = np.minimum(squared, self.caliper**2)
        return (np.sqrt(squared) * (1 + _ROUNDING) + _ROUNDING) ** 2


def nearest(seekers: np.ndarray, donors: np.ndarray, rule: Rule) -> Matches:
    """Both hold one point a row."""
    if not (len(seekers) and len(donors)):
        return Partitioned(len(seekers), len(donors), ())
    if seekers.shape[1] <= 1:
        return _on_a_line(seekers.sum(axis=1), donors.sum(axis=1), rule)
    (seeker_cells, asking), (donor_cells, giving) = cells_of(seekers), cells_of(donors)
    seekers, donors, sizes = seekers[asking], donors[giving], np.bincount(donor_cells)
    # A tree prunes little until the donors far outnumber the corners of the space.
    prunes = len(donors) > 200 * 2 ** min(donors.shape[1], 30)
    candidates = _Tree(donors, rule) if prunes else _Scan(donors, rule)
    starts = range(0, len(seekers), _SEEKERS_A_TASK)
    found = parallel_map(partial(_link, seekers, donors, sizes, candidates), starts, "Matching")
    return Links(seeker_cells, donor_cells, *map(np.concatenate, zip(*found, strict=True)))


def nearest_in_blocks(
    points: np.ndarray, blocks: np.ndarray, seekers: np.ndarray, donors: np.ndarray, rule: Rule
) -> Matches:
    """`seekers` and `donors` are rows of `points`, and match only within their own block."""
    count = blocks.max() + 1

    def by_block(rows: np.ndarray) -> list[np.ndarray]:
        edges = np.cumsum(np.bincount(blocks[rows], minlength=count))[:-1]
        return np.split(np.argsort(blocks[rows], kind="stable"), edges)

    found = [
        (asking, giving, nearest(points[seekers[asking]], points[donors[giving]], rule))
        for asking, giving in zip(by_block(seekers), by_block(donors), strict=True)
        if len(asking) and len(giving)
    ]
    return Partitioned(len(seekers), len(donors), found)


def _on_a_line(seekers: np.ndarray, donors: np.ndarray, rule: Rule) -> Runs:
    order, queue, count = np.argsort(donors), np.argsort(seekers), min(rule.count, len(donors))
    donors, seekers = donors[order], seekers[queue]
    # The nearest stretch moves on by one wherever its first donor and the next are equally far.
    first = np.searchsorted((donors[:-count] + donors[count:]) / 2, seekers)
    farthest = np.maximum(seekers - donors[first], donors[first + count - 1] - seekers)
    reach = np.sqrt(rule.reach(farthest**2))
    starts, stops = np.empty((2, len(seekers)), np.intp)
    starts[queue] = np.searchsorted(donors, seekers - reach)
    stops[queue] = np.searchsorted(donors, seekers + reach, "right")
    return Runs(order, starts, stops)


class _Tree:
    """Candidates from a k-d tree."""

    def __init__(self, donors: np.ndarray, rule: Rule) -> None:
        from scipy.spatial import KDTree

        self._tree, self.rule = KDTree(donors, balanced_tree=False), rule

    def __call__(self, seekers: np.ndarray) -> Pairs:
        last = self._tree.query(seekers, [min(self.rule.count, self._tree.n)])[0][:, 0]
        found = self._tree.query_ball_point(seekers, np.sqrt(self.rule.reach(last**2)) * (1 + 1e-9))
        sources = np.repeat(np.arange(len(seekers)), list(map(len, found)))
        return sources, np.fromiter(chain.from_iterable(found), np.intp, len(sources))


class _Scan:
    """Candidates from every distance, in single precision with a margin for its rounding."""

    def __init__(self, donors: np.ndarray, rule: Rule) -> None:
        self.rule, self._donors = rule, len(donors)
        self._depth = int(np.clip(len(donors) // (8 * rule.count), 1, _DONORS_A_GROUP))
        self._groups = -(-len(donors) // self._depth)
        # A seeker (x, 1) times this gives each squared distance, less the seeker's own square.
        self._terms = np.zeros((donors.shape[1] + 1, self._depth * self._groups), np.float32)
        self._terms[-1] = np.finfo(np.float32).max / 4
        self._terms[:, : len(donors)] = np.vstack([-2 * donors.T, (donors**2).sum(axis=1)])

    def __call__(self, seekers: np.ndarray) -> Pairs:
        step = max(16, _SCANNED_AT_ONCE // self._donors)
        starts = range(0, len(seekers), step)
        found = [self._scan(seekers[start : start + step], start) for start in starts]
        sources, targets = map(np.concatenate, zip(*found, strict=True))
        return sources, targets

    def _scan(self, seekers: np.ndarray, start: int) -> Pairs:
        padded = np.ones((len(seekers), len(self._terms)), np.float32)
        padded[:, :-1], own = seekers, (seekers**2).sum(axis=1)
        distances = (padded @ self._terms).reshape(len(seekers), self._depth, self._groups)
        # The k-th smallest of the groups' minima bounds the k-th smallest distance.
        minima, rank = distances.min(axis=1), min(self.rule.count, self._groups) - 1
        bound = (np.partition(minima, rank)[:, rank] + own).clip(0)
        margin = 4 * (len(self._terms) + 2) * _SINGLE_ROUNDING * (2 * own + bound)
        limit = self.rule.reach(bound + margin) + margin - own
        sources, groups = np.nonzero(minima <= limit[:, None])
        hits, layers = np.nonzero(distances[sources, :, groups] <= limit[sources, None])
        return sources[hits] + start, layers * self._groups + groups[hits]


def _link(
    seekers: np.ndarray, donors: np.ndarray, sizes: np.ndarray, candidates: Any, start: int
) -> Pairs:
    """The matches of one batch of seekers, from the exact distances to their candidates."""
    rule, seekers = candidates.rule, seekers[start : start + _SEEKERS_A_TASK]
    sources, targets = candidates(seekers)
    squared = ((seekers[sources] - donors[targets]) ** 2).sum(axis=1)
    order = np.lexsort((squared, sources))
    sources, targets, squared = sources[order], targets[order], squared[order]
    counted = np.cumsum(sizes[targets])
    before = (counted - sizes[targets])[np.searchsorted(sources, sources)]
    ends = np.searchsorted(sources, sources, "right") - 1
    last_needed = np.minimum(np.searchsorted(counted, before + rule.count), ends)
    kept = squared <= rule.reach(squared[last_needed])
    return sources[kept] + start, targets[kept]
