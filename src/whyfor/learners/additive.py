"""A sparse additive model: a line and a smooth curve for each covariate, shrunk by the evidence."""

from dataclasses import dataclass

import numpy as np

from whyfor.learners.covariates import Covariates, Rows
from whyfor.learners.treatment import Treatment
from whyfor.stats.blocks import Blocks, row_products, row_slices, side_by_side
from whyfor.stats.shrinkage import UNPENALISED, shrunk_least_squares, shrunk_logistic

_KNOT_SAMPLE = 1_000
_MOST_BENDS = 160
_MOST_INTERACTIONS = 600


@dataclass(frozen=True, eq=False)
class Terms:
    """The model's columns: levels, then covariate terms, then their products with treatment."""

    bent: np.ndarray
    """The covariate behind each bend. A bend is a rounded |x - knot|, straight in both tails."""
    knots: np.ndarray
    roundness: np.ndarray
    bend_centre: np.ndarray
    term_groups: np.ndarray
    levels: np.ndarray
    """One row for each point of the treatment, with the intercept first."""
    contrasts: np.ndarray
    """One row for each point: the centred functions of treatment that terms interact with."""
    interacting: int
    """How many of the terms do so."""

    @classmethod
    def of(cls, covariates: Covariates, treatment: Treatment | None = None) -> "Terms":
        step = max(1, len(covariates) // _KNOT_SAMPLE)
        sample = covariates.standardised(slice(None, None, step))
        bent, knots, roundness = _place_bends(np.sort(sample, axis=0), len(covariates))
        lines = np.unique(covariates.sources, return_inverse=True)[1].astype(np.intp)
        groups = np.concatenate([lines, covariates.width + bent])
        levels, contrasts = np.ones((1, 1)), np.empty((1, 0))
        if treatment is not None:
            levels = np.eye(len(treatment.points))
            levels[:, 0] = 1
            contrasts = treatment.features(treatment.points)
            seen = treatment.features(treatment.values[:: step if treatment.knots else 1])
            spread = np.where(treatment.is_discrete, 1, 2 * seen.std(axis=0) + 1e-300)
            contrasts = (contrasts - seen.mean(axis=0)) / spread
        fitting = (len(groups), covariates.width, 0)
        interacting = next(n for n in fitting if n * contrasts.shape[1] <= _MOST_INTERACTIONS)
        centre = _bends(sample, bent, knots, roundness).mean(axis=0)
        return cls(bent, knots, roundness, centre, groups, levels, contrasts, interacting)

    @property
    def groups(self) -> np.ndarray:
        """Which columns share a penalty."""
        crossed = self.term_groups[: self.interacting] + self.term_groups.max(initial=0) + 1
        free = np.full(len(self.levels), UNPENALISED)
        return np.concatenate([free, self.term_groups, np.tile(crossed, self.contrasts.shape[1])])

    def features(
        self, covariates: Covariates, rows: Rows, treatment: Treatment | None
    ) -> np.ndarray:
        terms = self._terms(covariates, rows)
        if treatment is None:
            return side_by_side(np.ones(len(terms)), terms)
        basis = treatment.basis(rows)
        crossed = row_products(basis @ self.contrasts, terms[:, : self.interacting])
        return side_by_side(basis @ self.levels, terms, crossed)

    def predict(self, covariates: Covariates, coefficients: np.ndarray) -> np.ndarray:
        """The linear predictor at each point of the treatment."""
        count, width = len(self.levels), len(self.term_groups)
        level, common, crossed = np.split(coefficients, [count, count + width])
        slopes = np.tile(common[:, None], count)
        crossed = crossed.reshape(self.contrasts.shape[1], self.interacting)
        slopes[: self.interacting] += crossed.T @ self.contrasts.T
        parts = [self._terms(covariates, r) @ slopes for r in row_slices(len(covariates), width)]
        return np.concatenate(parts) + self.levels @ level

    def _terms(self, covariates: Covariates, rows: Rows) -> np.ndarray:
        lines = covariates.standardised(rows)
        bends = _bends(lines, self.bent, self.knots, self.roundness)
        bends -= self.bend_centre
        return side_by_side(lines, bends)


def fit_additive(
    terms: Terms, covariates: Covariates, target: np.ndarray, weights: np.ndarray, rows: np.ndarray,
    logistic: bool, treatment: Treatment | None = None,
) -> np.ndarray:  # fmt: skip
    """Coefficients for `Terms.predict`, fitted to these rows."""
    weights = weights[rows] / weights[rows].mean()

    def build(part: slice) -> np.ndarray:
        chosen = rows[part]
        block = terms.features(covariates, chosen, treatment)
        return block if logistic else side_by_side(block, target[chosen])

    # Unequal weights carry less information than their sum suggests.
    weights *= len(rows) / (weights @ weights)
    features = Blocks(len(rows), build, keep=logistic)
    if logistic:
        return shrunk_logistic(features, target[rows], weights, terms.groups)
    return shrunk_least_squares(features.gram(weights), weights.sum(), terms.groups)


def _place_bends(ordered: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    distinct = (np.diff(ordered, axis=0) > 0).sum(axis=0) + 1
    curved = np.flatnonzero(distinct > 2)
    each = min(4 if rows < 20_000 else 5, max(2, _MOST_BENDS // max(len(curved), 1)))
    bent, knots, roundness = [], [], []
    for j in curved if len(curved) <= _MOST_BENDS else ():
        column = ordered[:, j]
        inner = column[(column > column[0]) & (column < column[-1])]
        shares = (np.arange(each) + 0.5) / each
        placed = np.unique(inner[(shares * len(inner)).astype(np.intp)])
        bent += [j] * len(placed)
        knots += list(placed)
        roundness += [(placed[-1] - placed[0]) / len(placed)] * len(placed)
    return np.array(bent, np.intp), np.array(knots), np.array(roundness) ** 2


def _bends(
    lines: np.ndarray, bent: np.ndarray, knots: np.ndarray, roundness: np.ndarray
) -> np.ndarray:
    bends = lines.T[bent]
    bends -= knots[:, None]
    bends *= bends
    bends += roundness[:, None]
    return np.sqrt(bends, out=bends).T
