"""Slabs: a causal feature that is hard to learn, beside an attribute that is easy."""

import numpy as np

from whyfor.errors import choose
from whyfor.prediction.datasets.task import ENVIRONMENT, TEST, Task, follow
from whyfor.prediction.independence import SHIFTS
from whyfor.prediction.options import check_count
from whyfor.runtime import generator

_SLABS = 6
_SLAB_WIDTH = 0.8
_LABEL_AGREEMENT = 0.95
_ATTRIBUTE_AGREEMENT = np.array([0.95, 0.9, 0.1])
# The share of rows whose label the hidden cause sets.
_OVERRULED = 0.6


def slabs(shift: str, n: int = 10_000, *, seed: int = 0) -> Task:
    """Two inputs: a position among six slabs of alternating class, and a binary attribute.

    There are about `n` rows in each of two training environments and the test. With a "causal"
    or "selected" shift, the attribute matches the label in 95%, 90% and 10% of them. With a
    "confounded" shift it matches a hidden coin that often, and the coin replaces 60% of the
    labels, so the slabs can be right 70% of the time; otherwise they can be 95% of the time.
    An "independent" attribute is noise, around 0 and 1 in training and 2 in the test.
    """
    choose("shift", shift, SHIFTS)
    check_count("n", n)
    rng = generator(seed, "slabs")
    places = np.repeat(np.arange(TEST + 1), 2 * n if shift == "selected" else n)
    count, agreement = len(places), _ATTRIBUTE_AGREEMENT[places]
    slab = rng.integers(0, _SLABS, count)
    position = slab - (_SLABS - 1) / 2 + _SLAB_WIDTH * (rng.random(count) - 0.5)
    labels = follow(slab % 2, np.full(count, _LABEL_AGREEMENT), 2, rng)
    coin, kept = rng.integers(0, 2, count), np.ones(count, bool)
    if shift == "causal":
        attribute = follow(labels, agreement, 2, rng)
    elif shift == "confounded":
        labels = np.where(rng.random(count) < _OVERRULED, coin, slab % 2)
        attribute = follow(coin, agreement, 2, rng)
    elif shift == "selected":
        attribute = coin
        kept = rng.random(count) < np.where(coin == labels, agreement, 1 - agreement)
    else:
        attribute = places + rng.uniform(-0.5, 0.5, count)
    attributes = {"attribute": attribute[kept], ENVIRONMENT: places[kept]}
    inputs = np.column_stack([position, attribute])[kept]
    return Task.of(f"Slabs, {shift}", inputs, labels[kept], attributes, {"attribute": shift})
