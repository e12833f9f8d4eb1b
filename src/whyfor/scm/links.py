"""Penalised fits of a mean, a chance or a rate."""

from typing import Literal

import numpy as np

from whyfor.stats.blocks import Blocks, side_by_side, weighted_gram
from whyfor.stats.logistic import expit
from whyfor.stats.shrinkage import shrunk_least_squares, shrunk_logistic

Link = Literal["identity", "logit", "log"]

_LARGEST_LOG = 30.0
_STEPS = 25


def mean_of(scores: np.ndarray, link: Link) -> np.ndarray:
    if link == "identity":
        return scores
    return expit(scores) if link == "logit" else np.exp(scores.clip(-_LARGEST_LOG, _LARGEST_LOG))


def slope_at(mean: np.ndarray, link: Link) -> np.ndarray:
    if link == "identity":
        return np.ones(len(mean))
    return mean * (1 - mean) if link == "logit" else mean


def deviance(target: np.ndarray, scores: np.ndarray, link: Link) -> np.ndarray:
    if link == "logit":
        return np.logaddexp(0, scores) - target * scores
    if link == "log":
        rate = mean_of(scores, link)
        return rate - target + target * np.log(np.maximum(target, 1e-9) / rate)
    return (target - scores) ** 2


def working(target: np.ndarray, scores: np.ndarray, link: Link) -> tuple[np.ndarray, np.ndarray]:
    """The response and the precision of a step of Newton's method, as least squares."""
    errors = target - (mean := mean_of(scores, link))
    slope = slope_at(mean, link)
    if link != "identity":
        # The floor keeps a confidently wrong row from throwing the step far off.
        slope = np.maximum(slope, 0.2 * np.abs(errors) + 1e-12)
    return scores + errors / slope, slope


def solve(
    design: Blocks, target: np.ndarray, weights: np.ndarray, groups: np.ndarray, link: Link,
    offset: np.ndarray | None = None,
) -> np.ndarray:  # fmt: skip
    if link == "logit" and offset is None:
        return shrunk_logistic(design, target, weights, groups)
    known, scores = 0.0 if offset is None else offset, np.zeros(len(target))
    if link == "log":
        scores = np.log((target + target.mean()) / 2 + 0.01)
    for _ in range(_STEPS):
        response, slope = working(target, scores, link)
        response, precision = response - known, weights * slope / slope.mean()
        grams = (weighted_gram(side_by_side(x, response[r]), precision[r]) for r, x in design)
        coefficients = shrunk_least_squares(np.asarray(sum(grams)), weights.sum(), groups)
        if link == "identity":
            break
        previous = scores
        scores = (design.times(coefficients) + known).clip(-_LARGEST_LOG, _LARGEST_LOG)
        if (weights * slope) @ (scores - previous) ** 2 < 0.01:
            break
    return coefficients
