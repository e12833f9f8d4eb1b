"""Best order score search (Andrews, Ramsey, Sanchez-Romero, Camchong and Kummerfeld 2023)."""

from itertools import cycle

import numpy as np

from whyfor.discovery.knowledge import Arrows, Knowledge
from whyfor.discovery.sample import Sample
from whyfor.discovery.score import Score, masks, members, score_of
from whyfor.runtime import generator

_LEAST_GAIN = 1e-4
_MOST_SHUFFLES = 20
_SHUFFLED_CELLS = 3_000


def boss(sample: Sample, knowledge: Knowledge, penalty: float) -> Arrows:
    """Move each variable to its best place in the causal order, until no move helps."""
    score = score_of(sample, knowledge, penalty)
    earlier, later = masks(knowledge.precedes), masks(knowledge.precedes.T)
    best: tuple[float, Arrows] = (-np.inf, [])
    for visits in _starts(sample):
        order = sorted(visits, key=lambda node: earlier[node].bit_count())
        settled = 0
        for node in cycle(visits):
            settled = 1 if _move(score, order, node, earlier[node], later[node]) else settled + 1
            if settled == len(order):
                break
        total, arrows, before = 0.0, [], 0
        for node in order:
            value, parents, _ = score.best(node, before)
            arrows += [(parent, node) for parent in members(parents)]
            total, before = total + value, before | 1 << node
        if total > best[0] + _LEAST_GAIN:
            best = total, arrows
    return best[1]


def _starts(sample: Sample) -> list[list[int]]:
    """Orders that come from the data, so that neither names nor the columns' order matter.

    One search can end in a local optimum, so there are more where they are cheap.
    """
    correlations = sample.correlations
    ties = ((correlations**2).sum(axis=0), np.linalg.inv(correlations).diagonal())
    orders = [np.argsort(tie, kind="stable") for tie in ties]
    rng, count = generator(0, "boss"), min(_MOST_SHUFFLES, _SHUFFLED_CELLS // correlations.size)
    orders += [rng.permutation(orders[0]) for _ in range(count)]
    return [order.tolist() for order in orders]


def _move(score: Score, order: list[int], node: int, earlier: int, later: int) -> bool:
    """Put the node in its best place, and say whether that is a new one."""
    place, bit, best = order.index(node), 1 << node, score.best
    del order[place]
    totals, before, shift = {}, 0, 0.0
    for position, other in enumerate([*order, None]):
        if not earlier & ~before:
            totals[position] = shift + best(node, before)[0]
        if other is None or later >> other & 1:
            break
        value, _, grown = best(other, before | bit)
        if grown & bit:
            shift += best(other, before)[0] - value
        before |= 1 << other
    top = max(totals.values())
    moves = top > totals[place] + _LEAST_GAIN
    if moves:
        # Places that tie differ only by rounding, which must not choose between them.
        place = next(at for at, total in totals.items() if total > top - _LEAST_GAIN / 2)
    order.insert(place, node)
    return moves
