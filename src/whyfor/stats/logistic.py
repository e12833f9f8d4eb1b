"""Logistic regression, binary and multinomial, by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from whyfor.partitions import keep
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
    total = weights.sum()
    for _ in range(_MAX_STEPS):
        loss, gradient, information = features.sum(partial(_sums, coefficients), classes, weights)
        if loss > last_loss + 1e-9 * total:
            step = step / 2
            coefficients = coefficients - step
            continue
        inverse = invert(information)
        if settled:
            break
        step = (inverse @ gradient.T.ravel()).reshape(count - 1, -1).T
        settled = float(np.sum(step * gradient)) < _CONVERGED * total
        coefficients, last_loss = coefficients + step, loss
    probabilities = features.map(lambda block: class_probabilities(block @ coefficients))
    return LogisticFit(coefficients, keep(probabilities), inverse)


def _sums(
    coefficients: np.ndarray, block: np.ndarray, classes: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss, its negative gradient and the information."""
    fitted = class_probabilities(block @ coefficients)
    chosen = (classes == np.arange(fitted.shape[1])[:, None]).T
    gradient = block.T @ ((chosen[:, 1:] - fitted[:, 1:]) * weights[:, None])
    loss = -weights @ np.log((fitted * chosen).sum(axis=1))
    return loss, gradient, _information(block, fitted, weights)


def _information(block: np.ndarray, fitted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if fitted.shape[1] == 2:
        return weighted_gram(block, weights * fitted[:, 0] * fitted[:, 1])
    information = -weighted_gram(row_products(fitted[:, 1:], block), weights)
    width = block.shape[1]
    for k in range(fitted.shape[1] - 1):
        own = slice(k * width, (k + 1) * width)
        information[own, own] += weighted_gram(block, weights * fitted[:, k + 1])
    return information
