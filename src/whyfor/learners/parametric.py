"""Least squares and logistic regression on the covariates as they are, with no penalty."""

from collections.abc import Callable
from functools import partial

import numpy as np

from whyfor.learners.covariates import Covariates
from whyfor.learners.task import Predictor, Task
from whyfor.learners.treatment import Treatment
from whyfor.stats.blocks import Blocks, row_products, side_by_side
from whyfor.stats.linear import nested_inverse
from whyfor.stats.logistic import class_probabilities, expit, fit_logistic


def fit_parametric(task: Task, rows: np.ndarray) -> Predictor:
    """With a treatment, each arm has its own slopes."""
    treatment, covariates = task.treatment, task.covariates
    count = 1 if treatment is None else len(treatment.points)

    features = Blocks.of(_features, rows, covariates, treatment)
    target, weights = task.target[rows], task.weights[rows]
    if task.classes:
        fit = fit_logistic(features, target, weights, task.classes)
        return partial(_predict, fit.coefficients, class_probabilities)
    invert = partial(nested_inverse, leading=covariates.width + 1)
    if task.is_binary:
        coefficients = fit_logistic(features, target, weights, invert=invert).coefficients
    else:
        gram, moments = features.normal_equations(weights, target)
        coefficients = invert(gram) @ moments
    slopes = coefficients.reshape(count, -1).T.copy()
    slopes[:, 1:] += slopes[:, :1]
    return partial(_predict, slopes, expit if task.is_binary else np.asarray)


def _features(
    part: slice, rows: np.ndarray, covariates: Covariates, treatment: Treatment | None
) -> np.ndarray:
    lines = covariates.lines(rows[part])
    if treatment is None:
        return lines
    return side_by_side(lines, row_products(treatment.basis(rows[part])[:, 1:], lines))


def _predict(
    slopes: np.ndarray, inverse_link: Callable[[np.ndarray], np.ndarray], new: Covariates
) -> np.ndarray:
    return inverse_link(new.standardised() @ slopes[1:] + slopes[0])
