"""An additive model seen through a curve: for outcomes on which covariates multiply, not add.

Each arm has its own curve, an inverse Box-Cox transform that runs from concave through straight
to convex. The curves and the additive index are fitted in turn, as in projection pursuit.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from whyfor.learners.additive import Terms
from whyfor.learners.covariates import Covariates
from whyfor.learners.crossfit import CrossFit
from whyfor.learners.task import Predictor, Task
from whyfor.runtime import parallel_map
from whyfor.stats.blocks import Blocks, side_by_side
from whyfor.stats.shrinkage import shrunk_least_squares

_ROUNDS = 4
_MOST_ROWS = 20_000
# Of more terms than this, those that one round shrinks away are not tried again.
_MOST_TERMS = 500
_BENDS = np.arange(-10, 11) / 10
# A bend of this size must lower the squared error by one residual variance to be chosen.
_USUAL_BEND = 0.2


@dataclass(frozen=True)
class _Curve:
    centre: float
    spread: float
    low: float
    high: float
    """Outside the range of the training rows, the curve runs straight."""
    bend: float
    level: float = 0.0
    height: float = 1.0

    @classmethod
    def fit(cls, index: np.ndarray, target: np.ndarray, weights: np.ndarray) -> "_Curve":
        centre, spread, shares = index.mean(), index.std(), weights / weights.sum()
        if spread < 1e-6:
            return cls(centre, 1.0, 0.0, 0.0, 0.0, shares @ target)
        frame = (centre, spread, (index.min() - centre) / spread, (index.max() - centre) / spread)
        shapes = np.outer(_BENDS, (index - centre) / spread)
        np.exp(shapes, out=shapes)
        shapes -= 1
        shapes /= np.where(_BENDS, _BENDS, 1)[:, None]
        shapes[_BENDS == 0] = (index - centre) / spread
        means, centred = shapes @ shares, target - shares @ target
        shapes -= means[:, None]
        explained = shapes @ (shares * centred)
        heights = explained / (np.square(shapes, out=shapes) @ shares)
        errors = np.maximum(centred**2 @ shares - heights * explained, 0)
        best = np.argmin(errors * (1 + (_BENDS / _USUAL_BEND) ** 2 / len(index)))
        level = shares @ target - heights[best] * means[best]
        return cls(*frame, _BENDS[best], level, heights[best])

    def at(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curve and its slope."""
        x = (index - self.centre) / self.spread
        inside = x.clip(self.low, self.high)
        slope = np.exp(self.bend * inside)
        shape = (slope - 1) / self.bend if self.bend else inside
        shape = shape + slope * (x - inside)
        return self.level + self.height * shape, self.height * slope / self.spread


def cross_fit_linked(task: Task) -> CrossFit:
    """For a numeric target and a treatment with levels, each of which is in every training set."""
    terms = Terms.of(task.covariates, task.treatment)

    def fit_fold(fold: int) -> tuple[np.ndarray, Predictor]:
        rows = task.training_rows(fold, stop=task.share_of_training(_MOST_ROWS))
        predict = _fit(task, terms, rows)
        return predict(task.covariates.like(task.covariates.matrix[task.fold_rows[fold]])), predict

    held_out, predictors = zip(*parallel_map(fit_fold, range(len(task.fold_rows))), strict=True)
    return CrossFit(np.concatenate(held_out), predictors)


def _fit(task: Task, terms: Terms, rows: np.ndarray) -> Predictor:
    assert task.treatment is not None
    centre, scale = task.target[rows].mean(), task.target[rows].std() or 1.0
    target, arms = (task.target[rows] - centre) / scale, task.treatment.arms[rows]
    weights = task.weights[rows] / task.weights[rows].mean()
    features = terms.features(task.covariates, rows, task.treatment)
    working, slopes = target.copy(), np.ones(len(rows))
    coefficients, used = np.zeros(len(terms.groups)), np.arange(len(terms.groups))
    for _ in range(_ROUNDS):
        both = Blocks.of(lambda part, x, y: side_by_side(x[part], y[part]), features, working)
        gram = both.gram(weights * slopes**2 / np.mean(slopes**2))
        found = shrunk_least_squares(gram, len(rows) / task.dependence, terms.groups[used])
        coefficients[used] = found
        index, curves = features @ found, []
        for own in (arms == arm for arm in range(len(terms.levels))):
            own = own if own.any() else ~own
            curves.append(_Curve.fit(index[own], target[own], weights[own]))
            fitted, slope = curves[-1].at(index[own])
            slopes[own] = np.maximum(slope, 0.05)
            working[own] = index[own] + (target[own] - fitted) / slopes[own]
        if not any(curve.bend for curve in curves):
            break
        if len(used) > _MOST_TERMS:
            used, features = used[found != 0], features[:, found != 0]
    return partial(_predict, terms, coefficients, curves, centre, scale)


def _predict(
    terms: Terms,
    coefficients: np.ndarray,
    curves: list[_Curve],
    centre: float,
    scale: float,
    new: Covariates,
) -> np.ndarray:
    indices = zip(curves, terms.predict(new, coefficients).T, strict=True)
    return centre + scale * side_by_side(*(curve.at(index)[0] for curve, index in indices))
