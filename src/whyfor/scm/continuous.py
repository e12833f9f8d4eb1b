"""The mechanism of a measurement: a function of the parents, plus or times a noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from whyfor.learners.boosting import Booster, Trees, tree_inputs
from whyfor.learners.covariates import Covariates
from whyfor.scm.basis import Surface
from whyfor.scm.surfaces import Family, fit_surface, normal_draws, simplest_good
from whyfor.scm.variables import Number

_FEWEST_FOR_TREES = 200
_MOST_FOR_TREES = 100_000
_WORTH_TREES = 0.02
_LARGEST_EXPONENT = 300.0


@dataclass(frozen=True, eq=False)
class Correction:
    """Boosted trees for what a surface misses."""

    trees: Trees
    inputs: Covariates
    scale: float

    def __call__(self, parents: Sequence[np.ndarray]) -> np.ndarray:
        inputs = tree_inputs(self.inputs.like(np.array(parents, float).T), None, slice(None))
        return self.scale * self.trees.predict(inputs)


@dataclass(frozen=True, eq=False)
class Additive:
    """The noise is drawn from the residuals. With `logs`, all this holds for the logarithm."""

    surface: Surface
    correction: Correction | None
    residuals: np.ndarray
    """Sorted, with a mean of zero."""
    shares: np.ndarray
    """The weight of each residual and of those below it."""
    variance: float
    stretches: np.ndarray
    """Draws of the noise's spread, relative to its estimate."""
    logs: bool
    domain: Number | None
    stretch: float = 1.0

    @classmethod
    def of(
        cls, family: Family, domain: Number, shape: str | None, logs: bool, trees: bool
    ) -> "Additive":
        """With `trees` they are tried, and with the shape "trees" they are kept in any case."""
        family = replace(family, values=np.log(family.values)) if logs else family
        surface = fit_surface(family, "identity", None if shape == "trees" else shape, logs)
        residuals, correction = family.values - surface(family.parents, len(family)), None
        shares = family.sample.mass / family.sample.mass.sum()
        is_open = trees and shape is None and len(family) >= _FEWEST_FOR_TREES
        is_noisy = residuals.std() > 1e-6 * family.values.std() > 0
        if family.parents and is_noisy and (is_open or shape == "trees"):
            correction, residuals = _boost(family, residuals, shape == "trees")
        offset = shares @ residuals
        moved = np.r_[surface.coefficients[0] + offset, surface.coefficients[1:]]
        residuals = residuals - offset
        variance, order = float(shares @ residuals**2), np.argsort(residuals)
        excess = residuals**2 / variance - 1 if variance else residuals
        error = np.sqrt(family.sample.square @ excess**2) / family.sample.mass.sum()
        stretches = np.exp(error / 2 * normal_draws(family, "spread", 1)[:, 0])
        noise = residuals[order], shares[order].cumsum(), variance, stretches
        return cls(replace(surface, coefficients=moved), correction, *noise, logs, domain)

    @property
    def is_linear(self) -> bool:
        return self.surface.basis.is_straight and self.correction is None and not self.logs

    def redrawn(self, draw: int) -> "Additive":
        return replace(self, surface=self.surface.redrawn(draw), stretch=self.stretches[draw])

    def centre(self, parents: Sequence[np.ndarray], rows: int) -> np.ndarray:
        centre = self.surface(parents, rows)
        return centre if self.correction is None else centre + self.correction(parents)

    def noise_at(self, shares: np.ndarray) -> np.ndarray:
        return self.stretch * self.residuals[self.shares[:-1].searchsorted(shares)]

    def sample_noise(self, rows: int, random: np.random.Generator) -> np.ndarray:
        return self.noise_at(random.random(rows))

    def evaluate(self, parents: Sequence[np.ndarray], noise: np.ndarray) -> np.ndarray:
        values = self.centre(parents, len(noise)) + noise
        values = np.exp(np.minimum(values, _LARGEST_EXPONENT)) if self.logs else values
        return values if self.domain is None else self.domain.confine(values)

    def recover_noise(
        self, parents: Sequence[np.ndarray], values: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        if self.domain is not None and self.domain.is_whole:
            values = values + random.uniform(-0.499, 0.499, len(values))
        values = np.log(np.maximum(values, 1e-300)) if self.logs else values
        return values - self.centre(parents, len(values))

    def describe(self) -> str:
        if not self.surface.basis.inputs:
            return "as observed"
        shape = "trees" if self.correction else self.surface.basis.shape
        return f"{shape} in logs, times noise" if self.logs else f"{shape}, plus noise"


def _boost(
    family: Family, residuals: np.ndarray, is_asked: bool
) -> tuple[Correction | None, np.ndarray]:
    """The trees, if they help on rows that they never saw, and the residuals that remain."""
    inputs = Covariates.of(np.array(family.parents, float).T, list(map(str, family.levels)))
    scale, weights = float(residuals.std()), family.sample.mass
    rows = np.arange(0, len(family), 1 + len(family) // _MOST_FOR_TREES)
    held = family.folds()[rows] == 0
    booster, target = Booster(inputs, None, rows), residuals / scale
    settings = {
        "num_leaves": int(np.clip(len(rows) ** 0.5 / 4, 6, 32)),
        "learning_rate": 0.2,
        "min_data_in_leaf": 8,
        "lambda_l2": 2.0,
    }

    def grown(refit: bool) -> tuple[Correction, np.ndarray]:
        split = rows[~held], rows[held]
        trees = booster.fit(target, np.zeros(len(target)), weights, *split, False, settings, refit)
        correction = Correction(trees, inputs.like(np.empty((0, inputs.width))), scale)
        return correction, residuals - correction(family.parents)

    before, after = target[rows[held]] ** 2, (grown(False)[1][rows[held]] / scale) ** 2
    losses = [before, after + _WORTH_TREES * before.mean()]
    if not (is_asked or simplest_good([0, 1], losses.__getitem__, weights[rows[held]])):
        return None, residuals
    correction, left = grown(True)
    # Trees fit their own rows too well, so the noise takes the spread of the held-out ones.
    held_out = scale * np.sqrt(np.average(after, weights=weights[rows[held]]))
    spread, middle = left.std(), np.average(left, weights=weights)
    return correction, middle + (left - middle) * max(held_out / (spread or 1.0), 1.0)
