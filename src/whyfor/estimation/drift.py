"""The error that flexible models leave in an estimate once more rows no longer improve them.

Such models learn from a bounded sample, so the bias from the product of their errors stays while
the standard error keeps falling. That bias roughly halves with four times the training rows. So
training on a quarter as many moves the estimate by about the bias that is left.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from whyfor.errors import Error
from whyfor.estimation.design import Design
from whyfor.estimation.protocol import Estimator, Fit
from whyfor.estimation.target import Target
from whyfor.partitions import operations
from whyfor.stats.inference import Scores, Wald

_FEWER = 4


@dataclass(frozen=True, eq=False)
class Drift:
    design: Design
    step: int
    fit: Fit
    """To every `step`th row of the design's sample."""

    @classmethod
    def of(cls, design: Design, target: Target, estimator: Estimator) -> "Drift | None":
        """None if the models learn from all the rows."""
        models = [getattr(estimator, one, "linear") for one in ("outcome_model", "treatment_model")]
        is_bounded = "auto" in models or (design.is_partitioned and models != ["linear"] * 2)
        if not (is_bounded and design.covariates.width and len(design) > operations.SAMPLE_ROWS):
            return None
        rows = len(design.sample)
        step = round(_FEWER * rows / operations.SAMPLE_ROWS)
        try:
            fit = estimator.fit(design.sample.take(np.arange(rows) % step == 0), target)
        except Error:
            return None
        return cls(design, step, fit)

    def at(self, settings: np.ndarray, scores: Scores) -> np.ndarray:
        """How far each mean moves. `scores` are those of the fit to all the rows."""
        design, influence = self.design, self.design.sampled(scores.influence)
        if design.is_partitioned:
            influence = influence * design.draw.stands_for[:, None]
        # What the full fit gives on these same rows, so that their luck cancels.
        paired = scores.values + self.step * influence[:: self.step].sum(axis=0)
        return self.fit.means(settings).values - paired


def widened(wald: Wald, drift: float) -> Wald:
    if not wald.std_error:
        return wald
    return replace(wald, widening=math.hypot(wald.widening, drift / wald.std_error))
