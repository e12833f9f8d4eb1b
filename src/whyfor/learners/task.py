"""A prediction problem for a nuisance model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from whyfor.learners.covariates import Covariates
from whyfor.learners.treatment import Treatment
from whyfor.stats.inference import design_effect

Predictor = Callable[[Covariates], np.ndarray]
"""Gives one column for each class, for each of the treatment's points, or else just one."""


@dataclass(frozen=True, eq=False)
class Task:
    """Rows come fold by fold, in random order within each, and with each cluster together."""

    name: str
    covariates: Covariates
    target: np.ndarray
    """NaN marks a row to predict but not to learn from."""
    weights: np.ndarray
    folds: np.ndarray
    seed: int = 0
    classes: int = 0
    """If set, the target is a class index, and predictions are the classes' probabilities."""
    treatment: Treatment | None = None
    """If set, the target also depends on it, and is predicted at each of its points."""
    clusters: np.ndarray | None = None
    sample: Callable[[], "Task"] | None = None
    """For rows in partitions, which stay in the table's order: the task on a bounded sample."""

    @cached_property
    def dependence(self) -> float:
        """How many rows are worth one. Without it, a model takes a cluster's luck for signal."""
        clusters = None if self.clusters is None else self.clusters[self.known]
        return design_effect(self.target[self.known], clusters)

    @cached_property
    def fold_rows(self) -> list[slice]:
        edges = [0, *(np.flatnonzero(np.diff(self.folds)) + 1), len(self.folds)]
        return [slice(start, stop) for start, stop in pairwise(edges)]

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.target)

    @cached_property
    def is_binary(self) -> bool:
        target = self.target[self.known]
        return bool(np.all((target == 0) | (target == 1)))

    def training_rows(self, fold: int | None, start: float = 0, stop: float = 1) -> np.ndarray:
        """Rows of the other folds that have a target, from this stretch of each fold."""
        parts = [
            np.arange(*(rows.start + int(at * (rows.stop - rows.start)) for at in (start, stop)))
            for other, rows in enumerate(self.fold_rows)
            if other != fold
        ]
        rows = np.concatenate(parts)
        return rows[self.known[rows]]

    def share_of_training(self, most: int) -> float:
        """The stretch of each fold that holds about `most` training rows in all.

        It is longer for a rare class, whose few rows set the precision.
        """
        target = self.target[self.known]
        useful = len(target)
        if self.is_binary:
            useful = min(useful, 4 * int(min(target.sum(), useful - target.sum())))
        return min(1.0, most / max(useful * (1 - 1 / len(self.fold_rows)), 1))

    def as_treated(self, predictions: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """From predictions at each point, those for the treatment that the rows had."""
        if self.treatment is None:
            return predictions[:, -1]
        return np.einsum("ij,ij->i", predictions, self.treatment.basis(rows))
