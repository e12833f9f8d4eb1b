"""Each row's influence on the coefficients of a linear or logistic model."""

from dataclasses import dataclass

import numpy as np

from whyfor.errors import DataError
from whyfor.partitions import keep, summed
from whyfor.stats.blocks import Blocks


@dataclass(frozen=True, eq=False)
class Sandwich:
    features: Blocks
    inverse: np.ndarray
    scores: np.ndarray
    """Weighted residuals, corrected for the share of each that the fit absorbed."""

    @classmethod
    def of(
        cls,
        features: Blocks,
        inverse: np.ndarray,
        scores: np.ndarray,
        curvature: np.ndarray,
        clustered: bool,
    ) -> "Sandwich":
        """HC2 for independent rows. For clusters, the (n-1)/(n-k) of CR1."""
        leverage = curvature * features.quadratic(inverse)
        corrected = keep(scores if clustered else scores / np.sqrt(np.maximum(1 - leverage, 1e-8)))
        rows, used = _counts(curvature, leverage, corrected)
        if rows <= (used := round(used)):
            raise DataError(
                f"{rows:,} rows with an outcome cannot fit {features.width:,} coefficients and "
                "still show their error. Use fewer covariates, or method='aipw'."
            )
        if clustered:
            corrected = corrected * np.sqrt((rows - 1) / (rows - used))
        return cls(features, inverse, corrected)

    def influence(self, gradients: np.ndarray) -> np.ndarray:
        """On the functions of the coefficients that have these gradients, one a column."""
        influence = self.features.times(self.inverse @ gradients)
        influence *= self.scores[:, None]
        return influence


@summed
def _counts(curvature: np.ndarray, leverage: np.ndarray, _: np.ndarray) -> tuple[int, float]:
    """Rows and coefficients. The scores come along so that the same pass computes them."""
    return int(np.count_nonzero(curvature)), float(leverage.sum())


def determined_treatment(name: str) -> DataError:
    """For a model in which the treatment's coefficient has no solution of its own."""
    return DataError(
        f"The covariates determine {name} exactly, so no model can tell its effect from theirs. "
        "Take the column that restates the treatment out of the graph."
    )
