"""For a node with too many parents for a table, the curve that suits its data."""

import numpy as np

from whyfor.scm.cells import Cells, Regression
from whyfor.scm.laws import NOISY_AND, NOISY_OR, on_curve
from whyfor.stats.blocks import Blocks

_BENT = 2.0
_CLEARLY_BETTER = 2.0
_STEPS = 60
_SETTLED = 1e-4
_RIDGE = 0.1


def best_curve(cells: Cells, logistic: Regression) -> Regression:
    """The logistic regression, unless a noisy OR or a noisy AND fits clearly better."""
    design = cells.design()
    bend = _bend(cells, design, logistic)
    if abs(bend) < _BENT:
        return logistic
    if bend < 0:
        rival = Regression(*_noisy_or(design, cells.mass, cells.share_on), NOISY_OR)
    else:
        coefficients, covariance = _noisy_or(design, cells.mass, 1 - cells.share_on)
        rival = Regression(-coefficients, covariance, NOISY_AND)

    def likelihood(fit: Regression) -> float:
        chance = on_curve(design.times(fit.coefficients), fit.curve).clip(1e-12, 1 - 1e-12)
        on = cells.share_on
        return float(cells.mass @ (on * np.log(chance) + (1 - on) * np.log1p(-chance)))

    return rival if likelihood(rival) > likelihood(logistic) + _CLEARLY_BETTER else logistic


def _bend(cells: Cells, design: Blocks, logistic: Regression) -> float:
    """The z-score for adding the square of the log odds (Pregibon, 1980)."""
    log_odds = design.times(logistic.coefficients)
    chance, square = on_curve(log_odds, logistic.curve), log_odds**2
    weight = cells.mass * chance * (1 - chance)
    square -= design.times(logistic.covariance @ design.cross(weight * square))
    excess = cells.mass * (cells.share_on - chance)
    return float(excess @ square / np.sqrt(weight @ square**2 + 1e-12))


def _noisy_or(design: Blocks, mass: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients of -log P(off), and their covariance, by Newton's method.

    Half a row on each side, spread over the cells, keeps every chance inside 0 to 1.
    """
    on, off = (mass * (part + 0.5 / mass.sum()) for part in (share, 1 - share))
    ridge, coefficients = _RIDGE * np.eye(design.width), np.zeros(design.width)
    coefficients[0] = -np.log(off.sum() / (on + off).sum())
    for _ in range(_STEPS):
        score = design.times(coefficients)
        odds_off = 1 / np.expm1(score)
        slope = design.cross(on * odds_off - off) - ridge @ coefficients
        covariance = np.linalg.inv(design.gram(on * odds_off * (1 + odds_off)) + ridge)
        step = covariance @ slope
        if step @ slope < _SETTLED:
            break
        # No score may fall by more than three quarters in one step.
        coefficients += step / max(1.0, np.max(-design.times(step) / score) / 0.75)
    return coefficients, covariance
