"""Logistic regression, binary and multinomial, by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyfor.stats.blocks import Blocks, row_products, weighted_gram
from whyfor.stats.linear import pseudo_inverse

_MAX_STEPS = 60
_MAX_LOG_ODDS = 36.0
# Newton's method squares its error, so a step this small leaves about 1e-10 of it.
_CONVERGED = 1e-10


def expit(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))


def class_probabilities(log_odds: np.ndarray) -> np.ndarray:
    """Probabilities of all classes, from each later class's log odds against the first."""
    odds = np.empty((len(log_odds), log_odds.shape[1] + 1), order="F")
    odds[:, 0] = 1
    np.exp(np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS), out=odds[:, 1:])
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


@dataclass(frozen=True)
class LogisticFit:
    coefficients: np.ndarray
    """One column for each class but the first."""
    probabilities: np.ndarray
    inverse_information: np.ndarray
    """Ordered class by class."""


def fit_logistic(
    features: Blocks,
    classes: np.ndarray,
    weights: np.ndarray,
    count: int = 2,
    invert: Callable[[np.ndarray], np.ndarray] = pseudo_inverse,
) -> LogisticFit:
    """Unpenalised maximum likelihood. Under separation, probabilities go to 0 and 1."""
    coefficients = np.zeros((features.width, count - 1))
    step, last_loss, settled = coefficients, np.inf, False
    probabilities, total = np.empty((features.rows, count), order="F"), weights.sum()
    chosen = (classes == np.arange(count)[:, None]).T
    for _ in range(_MAX_STEPS):
        loss, gradient, information = 0.0, np.zeros_like(coefficients), 0.0
        for rows, block in features:
            fitted = probabilities[rows] = class_probabilities(block @ coefficients)
            loss -= weights[rows] @ np.log((fitted * chosen[rows]).sum(axis=1))
            gradient += block.T @ ((chosen[rows, 1:] - fitted[:, 1:]) * weights[rows, None])
            information += _information(block, fitted, weights[rows])
        if loss > last_loss + 1e-9 * total:
            step = step / 2
            coefficients = coefficients - step
            continue
        inverse = invert(np.asarray(information))
        if settled:
            break
        step = (inverse @ gradient.T.ravel()).reshape(count - 1, -1).T
        settled = float(np.sum(step * gradient)) < _CONVERGED * total
        coefficients, last_loss = coefficients + step, loss
    return LogisticFit(coefficients, probabilities, inverse)


def _information(block: np.ndarray, fitted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if fitted.shape[1] == 2:
        return weighted_gram(block, weights * fitted[:, 0] * fitted[:, 1])
    information = -weighted_gram(row_products(fitted[:, 1:], block), weights)
    width = block.shape[1]
    for k in range(fitted.shape[1] - 1):
        own = slice(k * width, (k + 1) * width)
        information[own, own] += weighted_gram(block, weights * fitted[:, k + 1])
    return information
