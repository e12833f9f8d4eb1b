"""The encoded data that every estimator and check works on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from whyfor.estimation.layout import varies_within
from whyfor.identification import Estimand
from whyfor.learners import Covariates, Task, Treatment
from whyfor.table import Column, Encoder


@dataclass(frozen=True, eq=False)
class Design:
    """Rows come fold by fold, in an order that is random but independent of the table's own."""

    treatment: Treatment
    outcome: np.ndarray
    """NaN where it is missing."""
    outcome_column: Column
    """Its name and levels only."""
    covariates: Covariates
    encoder: Encoder
    weights: np.ndarray
    clusters: np.ndarray | None
    folds: np.ndarray
    rows: np.ndarray
    """Where each row stands in the table."""
    seed: int
    estimand: Estimand
    roles: Mapping[str, tuple[Column, ...]]
    """The columns of the estimand's roles."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of `estimate` that chose and weighted the rows."""

    def __len__(self) -> int:
        return len(self.outcome)

    @cached_property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.outcome)

    @cached_property
    def is_complete(self) -> bool:
        return bool(self.observed.all())

    @cached_property
    def has_binary_outcome(self) -> bool:
        return bool(np.all((self.outcome == 0) | (self.outcome == 1) | ~self.observed))

    @cached_property
    def arm_counts(self) -> np.ndarray:
        """How many rows of each arm have an outcome."""
        treatment = self.treatment
        return np.bincount(treatment.arms[self.observed], minlength=len(treatment.arm_values))

    def task(self, name: str, target: np.ndarray, **options: Any) -> Task:
        """The problem of predicting `target` from the covariates."""
        options.setdefault("clusters", self.clusters if self.folds_keep_clusters else None)
        return Task(name, self.covariates, target, self.weights, self.folds, self.seed, **options)

    @cached_property
    def folds_keep_clusters(self) -> bool:
        return self.clusters is not None and not varies_within(self.folds, self.clusters)

    @cached_property
    def cluster_level(self) -> np.ndarray:
        """Which covariates never vary within a cluster."""
        matrix, clusters = self.covariates.matrix, self.clusters
        if clusters is None:
            return np.zeros(matrix.shape[1], bool)
        partners = np.unique(clusters, return_index=True)[1][clusters]
        return np.array([np.array_equal(column, column[partners]) for column in matrix.T], bool)

    def take(self, kept: np.ndarray) -> "Design":
        """The rows where `kept` is true."""
        clusters = self.clusters
        if clusters is not None:
            clusters = np.unique(clusters[kept], return_inverse=True)[1]
        return replace(
            self,
            treatment=self.treatment.take(kept),
            outcome=self.outcome[kept],
            covariates=self.covariates.take(kept),
            weights=self.weights[kept] / self.weights[kept].mean(),
            clusters=clusters,
            folds=self.folds[kept],
            rows=self.rows[kept],
            roles={role: tuple(c.take(kept) for c in some) for role, some in self.roles.items()},
        )

    def leverage(self, balancing: np.ndarray | None) -> np.ndarray | None:
        """How much of its own residual each cluster, or each heavily weighted row, absorbs."""
        if self.clusters is None and balancing is None:
            return None
        arms, count = self.treatment.arms, len(self.treatment.arm_values)
        weights = self.weights if balancing is None else self.weights * balancing
        shares = weights / np.maximum(np.bincount(arms, weights), 1e-300)[arms]
        if self.clusters is not None:
            cells = self.clusters * count + arms
            in_cell = np.bincount(cells, shares)[cells]
            shares = np.bincount(self.clusters, in_cell) / np.bincount(self.clusters)
            if not varies_within(arms, self.clusters):
                shares += self.cluster_level.sum() / len(shares)
        # Estimated weights have heavy tails, and call for the jackknife's larger correction.
        return np.minimum(shares if balancing is None else 1 - (1 - shares) ** 2, 0.9)
