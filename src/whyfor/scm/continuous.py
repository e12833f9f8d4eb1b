"""The mechanism of a measurement: a function of the parents, plus or times a noise."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from whyfor.scm.basis import Surface
from whyfor.scm.corrections import Correction, Spread, boost
from whyfor.scm.discrete import bins_of
from whyfor.scm.family import Family
from whyfor.scm.surfaces import fit_surface
from whyfor.scm.variables import Number

_FEWEST_TO_CORRECT = 200
_LARGEST_EXPONENT = 300.0
_MOST_RESIDUALS = 5_000
_EXACT = 1e-6


@dataclass(frozen=True, eq=False)
class Additive:
    """The noise is drawn from the residuals. With `logs`, all this holds for the logarithm."""

    surface: Surface
    correction: Correction | None
    spread: Spread | None
    residuals: np.ndarray
    """Sorted, with a mean of zero. Of very many, some stand for their neighbours."""
    shares: np.ndarray
    """The weight of each residual and of those below it."""
    variance: float
    stretches: np.ndarray
    """Draws of the noise's spread, relative to its estimate."""
    rounding: float
    """A noise no larger than this is none."""
    logs: bool
    domain: Number | None
    stretch: float = 1.0

    @classmethod
    def of(
        cls, family: Family, domain: Number, shape: str | None, logs: bool, tried: Collection[str]
    ) -> "Additive":
        """Without a shape, the `tried` corrections are kept if they help: "trees" and "spread"."""
        family = replace(family, values=np.log(family.values)) if logs else family
        surface = fit_surface(family, "identity", None if shape == "trees" else shape, logs)
        left = family.values - surface(family.parents, len(family))
        shares, rounding = family.sample.mass / family.sample.mass.sum(), family.values.std()
        is_noisy = bool(family.parents) and left.std() > _EXACT * rounding > 0
        is_open = is_noisy and shape is None and len(family) >= _FEWEST_TO_CORRECT
        correction = None
        if (is_open and "trees" in tried) or (is_noisy and shape == "trees"):
            correction, left = boost(replace(family, values=left), shape == "trees")
        offset = shares @ left
        moved = np.r_[surface.coefficients[0] + offset, surface.coefficients[1:]]
        # A fit lies closer to its own rows than the truth does.
        left = (left - offset) / np.sqrt(max(1 - surface.freedom / family.weights.sum(), 0.1))
        is_open &= "spread" in tried
        if spread := Spread.of(replace(family, values=left), logs) if is_open else None:
            left = left / spread(family.parents, len(family))
            left -= shares @ left
        variance = float(shares @ left**2)
        excess = left**2 / variance - 1 if variance else left
        error = np.sqrt(family.sample.square @ excess**2) / family.sample.mass.sum()
        stretches = np.exp(error / 2 * family.normal_draws("spread", 1)[:, 0])
        rounding = _EXACT * rounding + 1e-12 * abs(moved[0])
        noise = *_thinned(left, shares), variance, stretches, rounding
        return cls(replace(surface, coefficients=moved), correction, spread, *noise, logs, domain)

    @property
    def is_straight(self) -> bool:
        """Whether the mean is a line in every parent that is a number."""
        return self.surface.basis.shape == "linear" and not (self.correction or self.logs)

    @property
    def is_linear(self) -> bool:
        """Whether the node is a line in its parents, plus a noise that is free of them."""
        has_labels = any(one.levels for one in self.surface.basis.inputs)
        return self.is_straight and not (self.spread or has_labels)

    def redrawn(self, draw: int) -> "Additive":
        surface, spread = self.surface.redrawn(draw), self.spread and self.spread.redrawn(draw)
        return replace(self, surface=surface, spread=spread, stretch=self.stretches[draw])

    def centre(self, parents: Sequence[np.ndarray], rows: int) -> np.ndarray:
        centre = self.surface(parents, rows)
        return centre if self.correction is None else centre + self.correction(parents)

    def noise_at(self, shares: np.ndarray) -> np.ndarray:
        return self.stretch * self.residuals[bins_of(shares, self.shares)]

    def sample_noise(self, rows: int, random: np.random.Generator) -> np.ndarray:
        return self.noise_at(random.random(rows))

    def evaluate(self, parents: Sequence[np.ndarray], noise: np.ndarray) -> np.ndarray:
        values = self.centre(parents, len(noise))
        values += noise * self.spread(parents, len(noise)) if self.spread else noise
        values = np.exp(np.minimum(values, _LARGEST_EXPONENT)) if self.logs else values
        return values if self.domain is None else self.domain.confine(values)

    def recover_noise(
        self, parents: Sequence[np.ndarray], values: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        if self.domain is not None and self.domain.is_whole:
            values = values + random.uniform(-0.499, 0.499, len(values))
        values = np.log(np.maximum(values, 1e-300)) if self.logs else values
        noise = values - self.centre(parents, len(values))
        return noise / self.spread(parents, len(values)) if self.spread else noise

    def describe(self) -> str:
        if not self.surface.basis.inputs:
            return "as observed"
        shape = "trees" if self.correction else self.surface.basis.shape
        noise = "noise of varying spread" if self.spread else "noise"
        return f"{shape} in logs, times {noise}" if self.logs else f"{shape}, plus {noise}"


def _thinned(residuals: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted, with their running weight. Bins are finer toward the ends, where each one is kept."""
    order = np.argsort(residuals)
    residuals, shares = residuals[order], shares[order].cumsum()
    if len(order) <= _MOST_RESIDUALS:
        return residuals, shares
    cuts = (1 - np.cos(np.linspace(0, np.pi, _MOST_RESIDUALS))) / 2
    ends = np.unique(np.round(cuts * len(order)).astype(np.intp))
    return residuals[(ends[:-1] + ends[1:] - 1) // 2], shares[ends[1:] - 1]
