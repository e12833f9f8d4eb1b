"""Ridge regression that learns one penalty for each group of columns.

The penalties maximise the marginal likelihood, by the fixed-point updates of MacKay (1992),
"Bayesian interpolation". Groups that the data do not need shrink away, and no rows are set
aside for tuning.
"""

import numpy as np

from whyfor.stats.blocks import Blocks, weighted_gram
from whyfor.stats.logistic import expit

UNPENALISED = -1
_UPDATES = 8
_LOGISTIC_STEPS = 10
_FAINT = 1e-7
# A group with fewer degrees of freedom than this is left out of later, and so faster, solves.
_NEGLIGIBLE_FREEDOM = 0.01


class _Penalties:
    def __init__(self, groups: np.ndarray, start: float) -> None:
        self._groups, self._penalised = np.maximum(groups, 0), groups != UNPENALISED
        self.values = np.where(self._penalised, start, _FAINT)
        self.active = np.ones(len(groups), bool)

    def solve(self, gram: np.ndarray, moment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients, and the degrees of freedom that each uses. Inputs cover `active` only."""
        penalty = self.values[self.active]
        inverse = np.linalg.inv(gram + np.diag(penalty))
        coefficients, freedom = np.zeros((2, len(self.active)))
        coefficients[self.active] = inverse @ moment
        freedom[self.active] = np.clip(1 - penalty * np.diag(inverse), 0, 1)
        return coefficients, freedom

    def update(self, coefficients: np.ndarray, freedom: np.ndarray, noise: float) -> None:
        def group_total(values: np.ndarray) -> np.ndarray:
            return np.bincount(self._groups, values * self._penalised)[self._groups]

        used = group_total(freedom)
        proposed = noise * used / np.maximum(group_total(coefficients**2), 1e-30)
        self.values = np.where(self._penalised, np.maximum(proposed, _FAINT), self.values)
        self.active &= ~self._penalised | (used > _NEGLIGIBLE_FREEDOM)


def shrunk_least_squares(moments: np.ndarray, rows: float, groups: np.ndarray) -> np.ndarray:
    """Coefficients from the Gram matrix of the features with the target as its last column."""
    penalties = _Penalties(groups, start=10.0)
    for _ in range(_UPDATES):
        active = np.flatnonzero(penalties.active)
        gram, moment = moments[np.ix_(active, active)], moments[active, -1]
        coefficients, freedom = penalties.solve(gram, moment)
        used = coefficients[active]
        squared_error = max(moments[-1, -1] - 2 * used @ moment + used @ gram @ used, 0)
        penalties.update(coefficients, freedom, squared_error / max(rows - freedom.sum(), 1))
    return coefficients


def shrunk_logistic(
    features: Blocks, labels: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """The logistic form. The first column must be the intercept."""
    penalties, total = _Penalties(groups, start=10.0), weights.sum()
    share = (weights @ labels + 0.5) / (total + 1)
    coefficients = np.zeros(features.width)
    coefficients[0] = np.log(share / (1 - share))
    for _ in range(_LOGISTIC_STEPS):
        active = np.flatnonzero(penalties.active)
        gram, moment = np.zeros((len(active), len(active))), np.zeros(len(active))
        for rows, block in features:
            block = block if len(active) == features.width else block[:, active]
            fitted = expit(block @ coefficients[active])
            # The floor keeps a confidently wrong row from throwing the step far off.
            variance = np.maximum(fitted * (1 - fitted), 0.2 * np.abs(labels[rows] - fitted))
            gram += weighted_gram(block, weights[rows] * variance)
            moment += block.T @ (weights[rows] * (labels[rows] - fitted))
        previous = coefficients[active]
        coefficients, freedom = penalties.solve(gram, moment + gram @ previous)
        change = coefficients[active] - previous
        if change @ gram @ change < 0.05:
            break
        penalties.update(coefficients, freedom, noise=1.0)
    return coefficients
