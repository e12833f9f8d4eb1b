"""Shuffle the treatment, so that it can have no effect."""

from dataclasses import dataclass

import numpy as np

from whyfor.estimation import Design
from whyfor.estimation.replicates import Replicates
from whyfor.refutation.simulation import SimulationCheck, independent_units


@dataclass(frozen=True)
class Placebo(SimulationCheck):
    """A treatment that was given to whole clusters is shuffled between clusters."""

    name = "placebo"
    tests = "Does the method find no effect where there is none?"
    remedy = "The method invents effects on these data. Try another, or a smoother learner."
    change = "With the treatment shuffled"
    expects_no_effect = True
    strategies = ("adjustment",)

    def replicates(self, design: Design, count: int, random: np.random.Generator) -> Replicates:
        units, values = independent_units(design)[0], design.treatment.values
        if units is not None:
            first_rows = np.flatnonzero(np.diff(units, prepend=-1))
            if np.array_equal(values, values[first_rows[units]]):
                return Replicates.of(
                    "treatment", random.permutation(first_rows), count, random, units
                )
        # Rows of a cluster stand together, so only then must their order be broken first.
        rows = np.arange(len(design)) if units is None else random.permutation(len(design))
        return Replicates.of("treatment", rows, count, random)
