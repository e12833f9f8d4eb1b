"""Monte Carlo for cases that are too wide to sweep: 64 draws to a word, shared by all sets."""

import numpy as np

from whyfor.attribution.compiled import kernel
from whyfor.attribution.frontier import chance_of
from whyfor.runtime import generator

Array = np.ndarray

DRAWS = 1024
_WORDS = DRAWS // 64
_SLICED_PARENTS = 6
_SURE, _FALLEN, _UNSURE = range(3)


def noise_masks(names: tuple[str, ...], seed: int) -> Array:
    """For each node and count, the draws whose noise ranks below that count (a Latin hypercube)."""
    masks = np.zeros((len(names), DRAWS + 1, _WORDS), np.int64)
    for mask, name in zip(masks, names, strict=True):
        draw = generator(seed, f"sliced noise of {name}").permutation(DRAWS)
        mask[np.arange(1, DRAWS + 1), draw // 64] = np.int64(1) << draw % 64
    return np.bitwise_or.accumulate(masks, axis=1, out=masks)


@kernel
def workspace(nodes: int) -> tuple:
    words = np.empty((nodes + (1 << _SLICED_PARENTS), _WORDS), np.int64)
    return words, np.empty((2, nodes), np.int64), np.empty(DRAWS)


@kernel
def fall_rate(
    network: tuple, masks: Array, live: Array, cut: Array, doubt: float, work: tuple
) -> float:
    """The share of draws in which the outcome falls once the `cut` nodes are off.

    A node in a cell without data keeps its value with chance `doubt`, unless that is negative.
    """
    starts, parents, steps, base, tabular, table, known, _ = network
    kept, marks, scores = work
    nodes = len(live)
    for node in range(nodes):
        marks[0, node] = _FALLEN if live[node] and cut[node] else _SURE
        if cut[node] or not live[node]:
            continue
        old, lost, unsure, touched = base[node], 0.0, 0, False
        for edge in range(starts[node], starts[node + 1]):
            if live[parents[edge]]:
                old += steps[edge]
                if marks[0, parents[edge]] != _SURE:
                    lost, touched = lost + steps[edge], True
                if marks[0, parents[edge]] == _UNSURE:
                    marks[1, unsure], unsure = edge, unsure + 1
        if not touched:
            continue
        marks[0, node], scores[0] = _UNSURE, old - lost
        # The draws fall into groups by which parents stay on: one each, if the parents are many.
        sliced = unsure <= _SLICED_PARENTS
        for word in range(_WORDS):
            kept[nodes, word], kept[node, word] = -1, 0
        if not sliced:
            for draw in range(DRAWS):
                scores[draw] = old - lost
        for position in range(unsure):
            parent, step = parents[marks[1, position]], steps[marks[1, position]]
            if sliced:
                for group in range(1 << position):
                    with_it = group + (1 << position)
                    scores[with_it] = scores[group] + step
                    for word in range(_WORDS):
                        kept[nodes + with_it, word] = kept[nodes + group, word] & kept[parent, word]
                        kept[nodes + group, word] &= ~kept[parent, word]
            else:
                for draw in range(DRAWS):
                    scores[draw] += step * (kept[parent, draw >> 6] >> (draw & 63) & 1)
        scale = DRAWS / chance_of(old, tabular[node], table)
        for group in range(1 << unsure if sliced else DRAWS):
            score = scores[group]
            count = int(scale * chance_of(score, tabular[node], table) + 0.5)
            if doubt >= 0 and tabular[node] and score != old:
                count = count if known[int(score)] and known[int(old)] else int(doubt * DRAWS)
            count = count if count < DRAWS else DRAWS
            if sliced:
                for word in range(_WORDS):
                    kept[node, word] |= kept[nodes + group, word] & masks[node, count, word]
            else:
                kept[node, group >> 6] |= masks[node, count, group >> 6] & 1 << (group & 63)
    fallen = 0
    if marks[0, nodes - 1] == _UNSURE:
        for word in range(_WORDS):
            bits = ~kept[nodes - 1, word]
            while bits:
                bits, fallen = bits & (bits - 1), fallen + 1
    return fallen / DRAWS


@kernel
def fall_rates(network: tuple, masks: Array, live: Array, cut: Array, doubt: float) -> Array:
    rates, work = np.empty(len(live)), workspace(live.shape[1])
    for case in range(len(live)):
        rates[case] = fall_rate(network, masks, live[case], cut, doubt, work)
    return rates


@kernel
def search(
    network: tuple, masks: Array, live: Array, allowed: Array, doubt: float, chosen: Array
) -> None:
    """Fill `chosen` with each case's best set, trying the nodes nearest to the outcome first.

    No set does better than turning off every cause that is still to be tried, which prunes.
    """
    nodes, size = live.shape[1], chosen.shape[1]
    work, cut = workspace(nodes), np.zeros(nodes, np.uint8)
    lists = np.empty((2, nodes + size), np.int64)
    for case in range(len(live)):
        count, best = 0, 0.0
        for node in range(nodes):
            if live[case, node] and allowed[node]:
                lists[0, count], count = node, count + 1
        for members in range(1, size + 1):
            depth, lists[1, 0] = 0, count
            while depth >= 0:
                place = lists[1, depth] = lists[1, depth] - 1
                last = depth == members - 1
                # The bound costs as much as a set, so among last members it is tried now and then.
                for bounding in range(0 if last and place % 4 else 1, -1, -1):
                    if place < 0 or not (bounding or last):
                        break
                    for other in range(count):
                        cut[lists[0, other]] = other == place or (bounding == 1 and other < place)
                    for member in range(depth):
                        cut[lists[0, lists[1, member]]] = 1
                    rate = fall_rate(network, masks, live[case], cut, doubt, work)
                    if bounding and rate <= best:
                        place = -1
                    elif not bounding and rate > best:
                        best = rate
                        for member in range(members):
                            chosen[case, member] = lists[0, lists[1, member]]
                if place < 0:
                    depth -= 1
                elif not last:
                    depth += 1
                    lists[1, depth] = place
