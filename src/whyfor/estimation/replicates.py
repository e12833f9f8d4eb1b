"""Replicates of a design that each differ from it in one thing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from whyfor.estimation.design import Design
from whyfor.learners import Covariates

Change = Literal["treatment", "instruments", "weights", "covariate"]
EXTRA_COVARIATE = "(random)"


@dataclass(frozen=True, eq=False)
class Replicates:
    """One random draw for each unit, rotated by another amount in each replicate.

    Units are rows or clusters, in random order, so a rotation is as good as a fresh shuffle and
    costs no random numbers. A draw is the row whose `treatment` or `instruments` to take, a
    multiplier for the `weights`, or the value of one more `covariate`.
    """

    change: Change
    draws: np.ndarray
    rotations: np.ndarray
    units: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        change: Change,
        draws: np.ndarray,
        count: int,
        random: np.random.Generator,
        units: np.ndarray | None = None,
    ) -> "Replicates":
        choices = max(len(draws) - 1, 1)
        return cls(change, draws, 1 + random.choice(choices, count, replace=count > choices), units)

    def __len__(self) -> int:
        return len(self.rotations)

    @cached_property
    def _twice(self) -> np.ndarray:
        return np.concatenate([self.draws, self.draws])

    def at(self, rows: slice) -> np.ndarray:
        """The draws of these rows, one line a replicate."""
        if self.units is not None:
            return self._twice[self.rotations[:, None] + self.units[rows]]
        windows = np.lib.stride_tricks.sliding_window_view(self._twice, rows.stop - rows.start)
        return windows[self.rotations + rows.start]

    def design(self, design: Design, index: int) -> Design:
        """One replicate in full, for an estimator to refit."""
        draws = np.roll(self.draws, -self.rotations[index])
        draws = draws if self.units is None else draws[self.units]
        if self.change == "treatment":
            return replace(design, treatment=design.treatment.take(draws))
        if self.change == "instruments":
            shuffled = tuple(column.take(draws) for column in design.roles["instruments"])
            return replace(design, roles={**design.roles, "instruments": shuffled})
        if self.change == "weights":
            return replace(design, weights=design.weights * draws).take(draws > 0)
        extra = Covariates.of(draws[:, None], [EXTRA_COVARIATE])
        return replace(design, covariates=design.covariates.plus(extra))
