"""Whether the data bear out the independences that a learned graph claims."""

from statistics import NormalDist

import numpy as np

from whyfor.discovery.independences import Independences
from whyfor.discovery.knowledge import Arrows, as_lists
from whyfor.discovery.sample import Sample
from whyfor.errors import listing

_LEVEL = 0.001
_NEGLIGIBLE = 0.03

Contradiction = tuple[int, int, list[int]]


def contradictions(sample: Sample, arrows: Arrows) -> list[Contradiction]:
    """Pairs with no edge that stay dependent given the later one's parents, the clearest first."""
    count = len(sample.variables)
    parents, depths = np.zeros((count, count), bool), np.zeros(count, int)
    tails, heads = np.array(arrows, int).reshape(-1, 2).T
    parents[heads, tails] = True
    while (depths[heads] <= depths[tails]).any():
        np.maximum.at(depths, heads, depths[tails] + 1)
    pairs = np.argwhere((depths[:, None] <= depths) & ~(parents.T | np.eye(count, dtype=bool)))
    chance = -NormalDist().inv_cdf(_LEVEL / count**2)
    limit = max(chance, _NEGLIGIBLE * len(sample) ** 0.5)
    tests, sets = Independences(sample, limit), as_lists(parents)[pairs[:, 1]]
    scores = tests.given(pairs, sets)
    rows = np.argsort(-scores, kind="stable")[: min(count, np.count_nonzero(scores > limit))]
    if not sample.is_linear:
        confirmed = tests.test(pairs[rows], sets[rows])
        rows = rows[(confirmed > limit) & np.isfinite(confirmed)]
    found = {frozenset(pairs[row]): row for row in rows[::-1]}.values()
    clearest = sorted(found, key=lambda row: -scores[row])
    return [(*pairs[row].tolist(), sets[row][sets[row] >= 0].tolist()) for row in clearest]


def contradiction_note(names: list[str], found: list[Contradiction]) -> str:
    a, b, given = found[0]
    held = f" given {listing(names[one] for one in given)}" if given else ""
    others = (
        f", as are other pairs such as {names[found[1][0]]} and {names[found[1][1]]}"
        if found[1:]
        else ""
    )
    return (
        f"The graph does not fit: {names[a]} and {names[b]} are independent in it{held} but "
        f"related in the data{others}. So an edge is missing or reversed. Hidden common causes, "
        "columns that nearly fix others, or wrong knowledge can do that."
    )
