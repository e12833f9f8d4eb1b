"""The PC search, in the order-independent form of Colombo and Maathuis (2014).

Each collider is decided by the separating set with the largest p-value (Ramsey 2016).
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, combinations
from math import comb
from statistics import NormalDist

import numpy as np

from whyfor.discovery.batches import FlexibleTests, LinearTests
from whyfor.discovery.knowledge import Arrows, Knowledge
from whyfor.discovery.sample import Sample
from whyfor.errors import listing
from whyfor.graph.pattern import Pattern
from whyfor.graph.structure import closure

Tests = LinearTests | FlexibleTests
Separators = dict[tuple[int, int], list[int]]
Triples = dict[tuple[int, int, int], float]


def pc(
    sample: Sample, knowledge: Knowledge, names: Sequence[str], alpha: float, label: str | None
) -> tuple[Arrows, list[str]]:
    """One graph of the class that the tests point to, and notes on the search."""
    tests = LinearTests(sample) if sample.is_linear else FlexibleTests(sample, label)
    return search(tests, knowledge, names, -NormalDist().inv_cdf(alpha / 2))


def search(
    tests: Tests, knowledge: Knowledge, names: Sequence[str], limit: float
) -> tuple[Arrows, list[str]]:
    joined, separators, depth, notes = _skeleton(tests, knowledge, limit)
    triples = _weigh_triples(tests, joined, separators, depth, limit)
    arrows = _direct(joined, triples, knowledge)
    made = set(arrows)
    disputed = {
        names[middle]
        for (a, middle, b), evidence in triples.items()
        if abs(evidence) > limit and ({(a, middle), (b, middle)} <= made) != (evidence > 0)
    }
    if disputed:
        notes.append(
            f"No graph agrees with all the tests at {listing(sorted(disputed))}, so do not trust "
            "the arrows there. Hidden common causes can do that."
        )
    return arrows, notes


@lru_cache(256)
def _subsets(count: int, size: int) -> np.ndarray:
    flat = np.fromiter(chain.from_iterable(combinations(range(count), size)), np.int16)
    return flat.reshape(comb(count, size), size)


def _batch(x: int, others: np.ndarray, pool: np.ndarray, size: int) -> np.ndarray:
    """x against each of the others, given each subset of the pool that leaves that one out."""
    subsets = pool[_subsets(len(pool), size)]
    which, subset = np.nonzero((subsets != others[:, None, None]).all(axis=2))
    batch = np.empty((len(which), size + 2), np.int16)
    batch[:, 0], batch[:, 1], batch[:, 2:] = x, others[which], subsets[subset]
    return batch


def _skeleton(
    tests: Tests, knowledge: Knowledge, limit: float
) -> tuple[np.ndarray, Separators, int, list[str]]:
    joined = knowledge.allowed | knowledge.allowed.T
    doubted = ~(knowledge.required | knowledge.required.T)
    separators: Separators = {}
    size = 0
    while True:
        # Neighbours are fixed for a whole stage, so that the order of its tests cannot matter.
        plans = [
            (x, np.flatnonzero(row & doubted[x]), np.flatnonzero(row & knowledge.allowed[:, x]))
            for x, row in enumerate(joined)
        ]
        plans = [plan for plan in plans if len(plan[1]) and len(plan[2]) >= size]
        if not plans:
            return joined, separators, size, []
        if size > 1 and sum(len(a) * comb(len(b), size) for _, a, b in plans) > tests.most:
            note = (
                f"The graph is too dense to test with over {size - 1} columns held fixed, so some "
                "edges may be indirect. Try method='boss'."
            )
            return joined, separators, size - 1, [note]
        batches = [_batch(*plan, size) for plan in plans]
        if sum(map(len, batches)) <= tests.most:
            batches = [np.concatenate(batches)]
        for batch in batches:
            rows = tests.separating(batch, limit).astype(np.intp)
            pairs = np.sort(rows[:, :2])
            firsts = np.unique(pairs @ [len(joined), 1], return_index=True)[1]
            for (x, y), given in zip(
                pairs[firsts].tolist(), rows[firsts, 2:].tolist(), strict=True
            ):
                joined[x, y] = joined[y, x] = False
                separators.setdefault((x, y), given)
        size += 1


def _weigh_triples(
    tests: Tests, joined: np.ndarray, separators: Separators, depth: int, limit: float
) -> Triples:
    """For each a - m - b with a and b apart, how much better they separate without m than with."""
    count = len(joined)
    near = [np.flatnonzero(row) for row in joined]
    apart = (joined.astype(np.float32) @ joined > 0) & ~joined & ~np.eye(count, dtype=bool)
    plans = [(x, np.flatnonzero(apart[x]), near[x]) for x in range(count) if apart[x].any()]
    pairs = np.argwhere(np.triu(apart))
    number = np.zeros((count, count), np.intp)
    number[*pairs.T] = number[*pairs.T[::-1]] = np.arange(len(pairs))
    triples = [
        (a, middle, b)
        for middle in range(count)
        for a, b in combinations(near[middle].tolist(), 2)
        if apart[a, b]
    ]
    if not triples:
        return {}
    ends, middles = np.array([number[a, b] for a, _, b in triples]), np.array(triples)[:, 1]
    best = np.full((2, len(triples)), np.inf)
    known = [[a, b, *separators[a, b]] for a, b in pairs.tolist() if (a, b) in separators]
    for size in range(depth + 1):
        parts = [np.array([r for r in known if len(r) == size + 2], np.int16).reshape(-1, size + 2)]
        if sum(len(a) * comb(len(b), size) for _, a, b in plans) <= tests.most:
            parts += [_batch(*plan, size) for plan in plans if len(plan[2]) >= size]
        batch = np.concatenate(parts)
        batch = batch[np.argsort(number[batch[:, 0], batch[:, 1]], kind="stable")]
        scores = tests.scores(batch)
        starts = np.searchsorted(number[batch[:, 0], batch[:, 1]], np.arange(len(pairs) + 1))
        # Line each triple up with the tests of its two ends.
        lengths = np.diff(starts)[ends]
        triple = np.repeat(np.arange(len(triples)), lengths)
        row = np.arange(len(triple)) + (starts[ends] - np.cumsum(lengths) + lengths)[triple]
        holds = (batch[row, 2:] == middles[triple, None]).any(axis=1)
        np.minimum.at(best, (holds.astype(np.intp), triple), scores[row])
    without, held = np.minimum(best, 1e6)
    evidence = np.where(np.minimum(without, held) < limit, held - without, 0.0)
    return dict(zip(triples, evidence.tolist(), strict=True))


def _direct(joined: np.ndarray, triples: Triples, knowledge: Knowledge) -> Arrows:
    """Knowledge first and then colliders, the clearest first, as far as they fit together."""
    allowed = knowledge.allowed
    pattern = Pattern(range(len(joined)))
    for a, b in np.argwhere(joined & allowed & allowed.T).tolist():
        pattern.loose[a].add(b)

    def fit(tails: Sequence[int], head: int) -> bool:
        return closure(pattern.children, [head]).isdisjoint(tails)

    for forced in (knowledge.precedes, ~allowed.T):
        for tail, head in np.argwhere(joined & forced).tolist():
            if fit([tail], head):
                pattern.orient(tail, head)
    for (a, middle, b), evidence in sorted(triples.items(), key=lambda item: -item[1]):
        present = pattern.joins(a, middle) and pattern.joins(b, middle)
        if evidence > 0 and present and fit([a, b], middle):
            pattern.orient(a, middle)
            pattern.orient(b, middle)
    return pattern.extension(lambda *triple: max(-triples.get(triple, 0.0), 0.0))[0]
