"""The best causes of many whole cases. Each distinct piece of work is done once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from whyfor.attribution import best_set, frontier
from whyfor.attribution.answer import MOST_DOUBT, outer_quantiles
from whyfor.attribution.findings import groups_of
from whyfor.attribution.network import Network
from whyfor.runtime import parallel_map
from whyfor.scm.cells import distinct

_CASES_A_TASK = 16_384
_MOST_SETS_BOUNDED = 300

Members = tuple[int, ...]


class Search(NamedTuple):
    allowed: np.ndarray
    size: int
    margin: float
    """What a larger set must add."""


@dataclass(frozen=True, eq=False)
class Findings:
    """An entry for each case. NaN stands for what is not given."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    bound_low: np.ndarray
    bound_high: np.ndarray
    best_member: np.ndarray
    member_sum: np.ndarray
    doubt: np.ndarray
    """How far cells without data could move the value."""
    error: np.ndarray
    simulated: np.ndarray
    choice: np.ndarray
    """The place of the case's set in a list of sets, whose first is the empty one."""

    @classmethod
    def blank(cls, cases: int) -> "Findings":
        unknown = np.full((8, cases), np.nan)
        return cls(*unknown, np.zeros(cases), np.zeros(cases, bool), np.zeros(cases, np.intp))  # type: ignore[call-arg]


def toward(preventive: np.ndarray, outcome: int) -> np.ndarray:
    """The nodes to swap, so that 1 is the value of each that works toward this outcome."""
    return preventive != (outcome == 0)


def by_value(
    oriented: Sequence[Network],
    free: Network,
    preventive: np.ndarray,
    values: np.ndarray,
    usable: np.ndarray,
    search: Search,
    level: float,
) -> tuple[Findings, list[Members]]:
    """Each usable case's set with the highest CCCE. There is a network for each outcome."""
    found, sets = Findings.blank(values.shape[1]), dict[Members, int]({(): 0})
    for outcome in (1, 0):
        rows = np.flatnonzero(usable & (values[-1] == outcome))
        if not len(rows):
            continue
        network, swapped = oriented[outcome], toward(preventive, outcome)
        live = network.live(values[:, rows] ^ swapped[:, None].astype(np.uint8))
        first, kind = distinct(live, len(rows))
        chosen, exact = network.best_sets(live[:, first], *search)
        found.simulated[rows] = ~exact[kind]
        _suspect(network, live[:, first], search, chosen)
        tasks = []
        for members, cases in _grouped(np.sort(chosen), kind):
            found.choice[rows[cases]] = sets.setdefault(members, len(sets))
            tasks += [
                (network, members, live, rows, cases[start : start + _CASES_A_TASK])
                for start in range(0, len(cases), _CASES_A_TASK)
            ]

        def describe(task: tuple[Network, Members, np.ndarray, np.ndarray, np.ndarray]) -> None:
            network, members, live, rows, cases = task
            _describe(found, rows[cases], network, free, members, live[:, cases], values, level)

        parallel_map(describe, tasks, "Scoring")
    return found, list(sets)


def _suspect(network: Network, live: np.ndarray, search: Search, chosen: np.ndarray) -> None:
    """Where no cause was found, choose one that cells without data leave open, if there is one."""
    unsolved = np.flatnonzero((chosen < 0).all(axis=1) & live[search.allowed > 0].any(axis=0))
    if not len(unsolved) or all(np.all(getattr(law, "known", True)) for law in network.laws):
        return
    for members in nearby_sets(network, search)[0][1:]:
        cases = unsolved[live[list(members)][:, unsolved].all(axis=0)]
        if len(cases):
            chances, _, kind = network.score(live[:, cases], members, with_draws=False)
            left_open = cases[(chances[:, -1] - chances[:, -2])[kind] > MOST_DOUBT]
            chosen[left_open, : len(members)] = members
            unsolved = np.setdiff1d(unsolved, left_open)


def _grouped(chosen: np.ndarray, kind: np.ndarray) -> Iterator[tuple[Members, np.ndarray]]:
    """Each set that was chosen, and the cases that chose it."""
    label = np.zeros(len(chosen), np.intp)
    for column in chosen.T + 1:
        label = np.unique(label * (chosen.max() + 2) + column, return_inverse=True)[1]
    for _, cases in groups_of(label[kind]):
        yield tuple(node for node in chosen[kind[cases[0]]].tolist() if node >= 0), cases


def _describe(
    found: Findings,
    rows: np.ndarray,
    network: Network,
    free: Network,
    members: Members,
    live: np.ndarray,
    values: np.ndarray,
    level: float,
) -> None:
    if not members:
        for column in (found.value, found.best_member, found.member_sum, found.doubt):
            column[rows] = 0
        return
    chances, errors, kind = network.score(live, members, with_draws=True)
    value, doubted = chances[:, 0], chances[:, -2:].T
    draws = np.broadcast_to(chances[:, 1:-2], (2, *chances[:, 1:-2].shape))
    ends = outer_quantiles(np.array([value, value]), draws, level, imposed=True) - value
    low, high = (doubted + [[-1], [1]] * np.hypot(ends, 2 * errors)).clip(0, 1)
    value, alone = value[kind], [value[kind]]
    if len(members) > 1:
        singles = (network.score(live, [member], with_draws=False) for member in members)
        alone = [single[own_kind, 0] for single, _, own_kind in singles]
    bounds = free.bounds(values[:, rows], dict.fromkeys(members, frontier.SWAPPED))
    found.value[rows], found.low[rows], found.high[rows] = value, low[kind], high[kind]
    found.bound_low[rows] = np.minimum(bounds[:, 0], value)
    found.bound_high[rows] = np.maximum(bounds[:, 1], value)
    found.best_member[rows], found.member_sum[rows] = np.max(alone, axis=0), np.sum(alone, axis=0)
    found.doubt[rows], found.error[rows] = (doubted[1] - doubted[0])[kind], errors[kind]
    found.simulated[rows] |= errors[kind] > 0


def by_bounds(
    free: Network, values: np.ndarray, usable: np.ndarray, search: Search
) -> tuple[Findings, list[Members]]:
    """Each usable case's set with the highest lower bound."""
    sets = nearby_sets(free, search)[0]
    found, rows = Findings.blank(values.shape[1]), np.flatnonzero(usable)
    sizes = np.array([len(members) for members in sets])

    def choose(cases: np.ndarray) -> None:
        some, best = values[:, cases], np.zeros(len(cases))
        for place, members in enumerate(sets[1:], 1):
            ends = free.bounds(some, dict.fromkeys(members, frontier.SWAPPED))
            smaller = (best > 0) & (sizes[found.choice[cases]] < len(members))
            better = ends[:, 0] > best + search.margin * smaller + best_set.TIE
            best[better], found.choice[cases[better]] = ends[better, 0], place
            found.bound_low[cases[better]], found.bound_high[cases[better]] = ends[better].T

    parallel_map(choose, np.array_split(rows, len(rows) // (4 * _CASES_A_TASK) + 1), "Bounding")
    return found, sets


def nearby_sets(network: Network, search: Search) -> tuple[list[Members], int]:
    """The empty set, each cause, and sets of those nearest the outcome, and how many those are."""
    allowed, size, _ = search
    causes = _nearest_first(network, allowed)
    pool = len(causes)
    while sum(comb(pool, members) for members in range(2, size + 1)) > _MOST_SETS_BOUNDED:
        pool -= 1
    sets: list[Members] = [(), *((cause,) for cause in causes)]
    sets += [s for k in range(2, size + 1) for s in combinations(sorted(causes[:pool]), k)]
    return sets, pool


def _nearest_first(network: Network, allowed: Sequence[int] | np.ndarray) -> list[int]:
    reached = {len(allowed) - 1: None}
    queue = list(reached)
    for node in queue:
        queue += [parent for parent in network.parents[node] if parent not in reached]
        reached |= dict.fromkeys(network.parents[node])
    return [node for node in reached if allowed[node]]
