"""Which kind of mechanism a node gets, when it or one of its parents is not binary."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from whyfor.errors import DataError, OptionError
from whyfor.scm.basis import SHAPES
from whyfor.scm.continuous import Additive
from whyfor.scm.discrete import Count, Levels, Observed
from whyfor.scm.family import FEWEST_TO_CHOOSE, Family, simplest_good
from whyfor.scm.hurdle import Hurdle
from whyfor.scm.protocol import Variable
from whyfor.scm.variables import Labels, Number

Learnt = Additive | Levels | Count | Observed

KINDS = (*SHAPES, "trees", "multiplicative", "hurdle", "count", "ordinal", "categorical")
MOST_LEVELS = 50
_FEW_NUMBERS = 12
_ROWS_FOR_A_NUMBER = 10
_MANY_ZEROS = 0.05
_ROWS_TO_COMPARE = 8_000
_CORRECTIONS = ("trees", "spread")
_SHARES = (np.arange(10) + 0.5) / 10


def fit_mechanism(family: Family, variable: Variable, asked: str | None) -> Learnt | Hurdle:
    if not isinstance(variable, Number):
        if asked not in (None, *SHAPES, "ordinal", "categorical"):
            raise OptionError(f"{family.name} holds levels, so {asked!r} does not suit it.")
        is_ordered = not isinstance(variable, Labels) or variable.is_ordered
        return _levels(family, asked if asked in SHAPES else None, is_ordered)
    values = family.values
    if asked == "multiplicative" and values.min() <= 0:
        raise DataError(f"{family.name} is not always above 0, so it cannot be multiplicative.")
    if asked == "count" and not (variable.is_whole and values.min() >= 0):
        raise DataError(f"{family.name} is not always a whole number from 0, so it is no count.")
    if asked == "ordinal" and len(np.unique(values)) > MOST_LEVELS:
        raise DataError(f"{family.name} has over {MOST_LEVELS} values, too many to be ordinal.")
    if asked == "hurdle" and not values.min() == 0 < values.max():
        raise DataError(f"{family.name} needs zeros, amounts above 0 and no others for a hurdle.")
    if asked == "hurdle" or (asked is None and family.parents and _has_hurdle(values)):
        gate = Levels.of(replace(family, values=(values > 0) * 1.0), None, True)
        some = replace(family.take(values > 0), name=f"{family.name} above 0")
        logs = _best_kind(some, replace(variable, is_whole=False)) == "multiplicative"
        return Hurdle(gate, Additive.of(some, variable, None, logs, _CORRECTIONS))
    return _fit(family, variable, asked or _best_kind(family, variable), _CORRECTIONS)


def _has_hurdle(values: np.ndarray) -> bool:
    """Whether zero is common, and far commoner than the next value: it is not so in a count."""
    if values.min() != 0 or np.mean(values == 0) < _MANY_ZEROS:
        return False
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) > FEWEST_TO_CHOOSE and counts[0] > 5 * counts[1]


def _levels(family: Family, shape: str | None, is_ordered: bool) -> Levels | Observed:
    return Levels.of(family, shape, is_ordered) if family.parents else Observed.of(family)


def _fit(family: Family, variable: Number, kind: str, tried: Collection[str]) -> Learnt:
    if kind == "ordinal":
        return _levels(family, None, True)
    if kind == "count":
        return Count.of(family, None)
    shape = kind if kind in (*SHAPES, "trees") else None
    return Additive.of(family, variable, shape, kind == "multiplicative", tried)


def _best_kind(family: Family, variable: Number) -> str:
    """By the quantile loss on held-out rows, which judges the whole distribution."""
    values = family.values
    most = min(_FEW_NUMBERS, len(values) // _ROWS_FOR_A_NUMBER)
    is_scale = len(np.unique(values[:200])) <= most and 1 < len(np.unique(values)) <= most
    is_count = variable.is_whole and values.min() >= 0
    if not family.parents:
        return "ordinal" if is_scale else "additive"
    if is_scale:
        # An additive noise would step off the scale, and so might a count that has no zeros.
        is_open = is_count and values.min() == 0 and np.mean(values == values.max()) < 0.01
        kinds = ["count"] * bool(is_open) + ["ordinal"]
    else:
        kinds = ["additive"] + ["count"] * bool(is_count)
        kinds += ["multiplicative"] * bool(values.min() > 0)
    if len(kinds) == 1 or len(family) < FEWEST_TO_CHOOSE:
        return kinds[0]
    family = family.take(slice(_ROWS_TO_COMPARE))
    is_held = family.folds() == 0
    training, held = family.take(~is_held), family.take(is_held)
    parents = [np.tile(parent, len(_SHARES)) for parent in held.parents]

    def losses(kind: str) -> np.ndarray:
        mechanism = _fit(training, variable, kind, ["spread"] * (kind == "varying"))
        quantiles = mechanism.evaluate(parents, mechanism.noise_at(_SHARES.repeat(len(held))))
        misses = (held.values - quantiles.reshape(len(_SHARES), -1)) / (values.std() or 1.0)
        return np.mean(misses * (_SHARES[:, None] - (misses < 0)), axis=0)

    # A spread that varies can mimic the other kinds, so it must beat them to be chosen.
    return simplest_good([*kinds, *["varying"] * (not is_scale)], losses, held.sample.mass)
