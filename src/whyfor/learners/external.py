"""Any learner that follows scikit-learn's protocol."""

from typing import Any

import numpy as np

from whyfor.errors import DataError, OptionError
from whyfor.learners.covariates import Covariates, take_rows
from whyfor.learners.task import Predictor, Task
from whyfor.stats.blocks import side_by_side


def fit_external(learner: Any, task: Task, rows: np.ndarray) -> Predictor:
    """One copy of the learner for each arm, or one that takes the dose as its last columns."""
    treatment, matrix = task.treatment, task.covariates.matrix
    if treatment is None:
        predict = _fit_copy(learner, task, take_rows(matrix, rows), rows)
        return lambda new: predict(new.matrix)
    if treatment.is_discrete:
        arms = [rows[treatment.arms[rows] == arm] for arm in range(len(treatment.points))]
        copies = [_fit_copy(learner, task, take_rows(matrix, arm), arm) for arm in arms]
        return lambda new: side_by_side(*(predict(new.matrix) for predict in copies))
    inputs = side_by_side(take_rows(matrix, rows), treatment.features(treatment.values[rows]))
    predict = _fit_copy(learner, task, inputs, rows)

    def at_each_point(new: Covariates) -> np.ndarray:
        settings = (np.tile(one, (len(new), 1)) for one in treatment.features(treatment.points))
        return side_by_side(*(predict(side_by_side(new.matrix, one)) for one in settings))

    return at_each_point


def _fit_copy(learner: Any, task: Task, inputs: np.ndarray, rows: np.ndarray) -> Any:
    from sklearn.base import clone

    name, target = type(learner).__name__, task.target[rows]
    classifies = hasattr(learner, "predict_proba")
    if classifies and not (task.classes or task.is_binary):
        raise OptionError(f"{name} is a classifier, but {task.name} is numeric. Pass a regressor.")
    if task.classes and not classifies:
        raise OptionError(
            f"{name} has no predict_proba, which {task.name} needs. Pass a classifier that has."
        )
    model = clone(learner, safe=False)
    if hasattr(model, "get_params"):
        unseeded = [k for k, v in model.get_params().items() if "random_state" in k and v is None]
        model.set_params(**dict.fromkeys(unseeded, task.seed))
    options = _weight_option(model, task.weights[rows])
    try:
        model.fit(inputs, target.astype(int) if classifies else target, **options)
    except ValueError as error:
        raise DataError(f"{name} could not model {task.name}: {error}") from error

    def predict(new: np.ndarray) -> np.ndarray:
        if not classifies:
            return np.reshape(_finite(model.predict, new), (-1, 1))
        probabilities = np.zeros((len(new), task.classes or 2))
        probabilities[:, np.unique(target).astype(int)] = _finite(model.predict_proba, new)
        return probabilities if task.classes else probabilities[:, 1:]

    return predict


def _finite(predict: Any, inputs: np.ndarray) -> np.ndarray:
    predictions = np.asarray(predict(inputs), float)
    if not np.isfinite(predictions).all():
        raise DataError(f"{type(predict.__self__).__name__} predicted values that are not finite.")
    return predictions


def _weight_option(model: Any, weights: np.ndarray) -> dict[str, np.ndarray]:
    from inspect import signature

    if weights.min() == weights.max():
        return {}
    prefix = ""
    while hasattr(model, "steps"):
        step, model = model.steps[-1]
        prefix += f"{step}__"
    parameters = signature(model.fit).parameters.values()
    if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        raise OptionError(
            f"{type(model).__name__} takes no sample_weight, so it cannot honour weights=. "
            "Pass a learner that does."
        )
    return {f"{prefix}sample_weight": weights / weights.mean()}
