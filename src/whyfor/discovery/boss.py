"""Best order score search (Andrews, Ramsey, Sanchez-Romero, Camchong and Kummerfeld 2023)."""

import numpy as np

from whyfor.discovery.knowledge import Arrows, Knowledge
from whyfor.discovery.sample import Sample
from whyfor.discovery.score import Score, masks, members

_LEAST_GAIN = 1e-4


def boss(sample: Sample, knowledge: Knowledge, penalty: float) -> Arrows:
    """Move each variable to its best place in the causal order, until no move helps."""
    score = Score(sample, knowledge, penalty)
    earlier, later = masks(knowledge.precedes), masks(knowledge.precedes.T)
    # The start comes from the data, so that neither the names nor the columns' order matter.
    # Effects share causes with many variables, so the most correlated go last.
    visits = np.argsort((sample.correlations**2).sum(axis=0), kind="stable").tolist()
    order = sorted(visits, key=lambda node: earlier[node].bit_count())
    while sum(_move(score, order, node, earlier[node], later[node]) for node in visits):
        pass
    arrows, before = [], 0
    for node in order:
        arrows += [(parent, node) for parent in members(score.best(node, before)[1])]
        before |= 1 << node
    return arrows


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
