"""Parents that never varied apart from one another, so that their effects cannot be told apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whyfor.errors import listing
from whyfor.runtime import generator
from whyfor.scm.absorbing import Within
from whyfor.scm.basis import Basis, Surface

_NO_VARIANCE = 1e-9
_APART = 1e-3


@dataclass(frozen=True, eq=False)
class Tie:
    """A sum over the parents that is zero in every row: a constant, a copy, an absent level."""

    surface: Surface

    @classmethod
    def among(cls, basis: Basis, parents: Sequence[np.ndarray]) -> "Tie | None":
        if not parents:
            return None
        basis, weights = basis.cut_to("linear"), np.ones(len(parents[0]))
        within = Within.of(basis, parents, weights)
        variances, directions = np.linalg.eigh(within.design.gram(weights) / len(weights))
        idle = directions[:, variances < _NO_VARIANCE]
        if not idle.size and within.mass.all():
            return None
        # Any row that breaks one of several ties breaks a random blend of them.
        blend = idle @ (idle.T @ generator(0, "blend of ties").uniform(1, 9, len(idle)))
        coefficients = np.r_[blend, np.where(within.mass, -within.means @ blend, 9.0)]
        return cls(Surface(basis, coefficients, np.empty(0)))

    @property
    def members(self) -> list[int]:
        """The places of the parents that take part."""
        places = range(len(self.surface.basis.inputs))
        return [j for j in places if np.abs(self.surface.own(j)).max(initial=0) > _APART]

    def told(self, parents: Sequence[str]) -> str:
        names = [parents[place] for place in self.members]
        if len(names) > 1:
            return f"{listing(names)} never varied apart from one another"
        return f"{names[0]} never took such a value"

    def is_broken(self, parents: Sequence[np.ndarray], rows: int) -> np.ndarray:
        return np.abs(self.surface(parents, rows)) > _APART
