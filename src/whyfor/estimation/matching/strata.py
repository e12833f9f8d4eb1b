"""Stratification: compare the arms within groups of like rows, and average over the groups."""

from dataclasses import dataclass

import numpy as np

from whyfor.errors import NoOverlap, OptionError, check_count, choose
from whyfor.estimation.design import Design
from whyfor.estimation.matching.fit import MatchedFit, matching_supports
from whyfor.estimation.matching.matches import Links, Matches, cells_of
from whyfor.estimation.matching.score import Score, replicate_scored
from whyfor.estimation.overlap import MATERIAL_SHARE
from whyfor.estimation.protocol import Fit, Supports
from whyfor.estimation.replicates import Replicates
from whyfor.estimation.target import Target
from whyfor.learners import Model, check_model, describe_model

MAX_STRATA = 100_000
_GLANCE_ROWS = 2_000


@dataclass(frozen=True)
class Stratification:
    """`on` is "covariates" or "score". By default it is the covariates, if every combination of
    their values has `min_rows` rows of each arm.

    On the score, `strata` is the number of equal parts. By default it grows with the rows, so
    that the bias stays below the noise. A stratum with under `min_rows` of an arm joins the next.
    On the covariates, `strata` cuts each number at its quantiles; by default none is cut.
    """

    on: str | None = None
    strata: int | None = None
    min_rows: int = 2
    treatment_model: Model = "linear"

    name = "stratification"

    def __post_init__(self) -> None:
        check_model("treatment_model", self.treatment_model)
        check_count("min_rows", self.min_rows, 1, MAX_STRATA)
        if self.on is not None:
            choose("on", self.on, ("covariates", "score"))
        if self.strata is not None:
            check_count("strata", self.strata, 1, MAX_STRATA)
        if self.on == "covariates" and (self.treatment_model != "linear" or self.min_rows != 2):
            raise OptionError("treatment_model and min_rows have no use with on='covariates'.")

    @property
    def supports(self) -> Supports:
        learnt = self.treatment_model != "linear"
        return matching_supports(folds=learnt, refits=1 if learnt else 10)

    def fit(self, design: Design, target: Target) -> Fit:
        matrix = design.covariates.matrix
        if self.on == "covariates":
            return _CellFit(design, target, cells_of(_coarsened(matrix, self.strata))[0])
        undecided = self.on is None and self.strata is None and self.treatment_model == "linear"
        glance = matrix[:_GLANCE_ROWS]
        if undecided and len(cells_of(glance)[1]) < 0.9 * len(glance):
            cells, count = cells_of(matrix)[0], len(design.arm_counts)
            sizes = np.bincount(
                cells * count + design.treatment.arms, None, (cells.max() + 1) * count
            )
            if sizes.min() >= self.min_rows:
                return _CellFit(design, target, cells)
        return _ScoreStrataFit(self, design, target, Score.of(design, self.treatment_model))


class _StrataFit(MatchedFit):
    def __init__(self, design: Design, target: Target, strata: list[np.ndarray]) -> None:
        """`strata` numbers the rows once for each arm."""
        self._strata = strata
        super().__init__(design, target)

    def find(self, index: int, seekers: np.ndarray, donors: np.ndarray) -> Matches:
        return Links.within(self._strata[index][seekers], self._strata[index][donors])

    def expected(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        arm, strata = self.arm(index), self._strata[index]
        own, outcome, count = strata[arm.donors], self.outcome[arm.donors], strata.max() + 1
        totals = np.maximum(np.bincount(own, arm.weights, count), 1e-300)
        means = np.bincount(own, arm.weights * outcome, count) / totals
        sizes = np.bincount(own)[own]
        residuals = (outcome - means[own]) * np.sqrt(sizes / np.maximum(sizes - 1, 1))
        if (alone := sizes == 1).any():
            # A row that is alone in its stratum shows its noise only against a regression.
            lines = self.design.covariates.with_intercept()
            residuals[alone] = self.regressed(lines, index)[1][alone]
        return means[strata], residuals


class _CellFit(_StrataFit):
    restriction = "in their stratum"

    def __init__(self, design: Design, target: Target, cells: np.ndarray) -> None:
        super().__init__(design, target, [cells] * len(design.arm_counts))
        lost = 1 - design.weights @ self.matched / (design.weights @ self._members)
        if lost >= MATERIAL_SHARE:
            raise NoOverlap(
                f"Of {target.population}, {lost:.0%} lie in strata that lack an arm. Stratify "
                "on='score', or cut the covariates into few strata=."
            )
        self.description = f"stratifying on the covariates ({cells.max() + 1:,} strata)"
        matrix = design.covariates.matrix
        if len(cells_of(matrix)[1]) > cells.max() + 1:
            self.assumptions = ("Fine strata: no confounding is left within a stratum.",)


class _ScoreStrataFit(_StrataFit):
    def __init__(
        self, settings: Stratification, design: Design, target: Target, score: Score
    ) -> None:
        self._settings, self._score = settings, score
        count = settings.strata or max(5, round(len(design) ** 0.6))
        arms, strata, parts = design.treatment.arms, [], np.empty(0, np.intp)
        for index in range(len(design.arm_counts)):
            if not index or len(design.arm_counts) > 2:
                parts = _parts(score.balancing(index, target.population).round(12), count)
            sizes = np.bincount(parts[arms == index], minlength=parts.max() + 1)
            strata.append(_merged(sizes, settings.min_rows)[parts])
        super().__init__(design, target, strata)
        self.probabilities = score.probabilities
        self.assumptions = (
            *score.assumptions(design),
            "Fine strata: no confounding is left within a stratum.",
        )
        self.description = (
            f"stratifying on the propensity score ({max(s.max() for s in strata) + 1:,} strata, "
            f"{describe_model(settings.treatment_model)} treatment model)"
        )

    def fitting(self, index: int, noise: np.ndarray) -> np.ndarray | float:
        return self._score.fitting(self.design, self.target.population, noise)

    def replicate(self, replicates: Replicates) -> np.ndarray | None:
        def means(design: Design, score: Score) -> list[float]:
            fit = _ScoreStrataFit(self._settings, design, self.target, score)
            return [fit.mean(index) for index in fit.compared]

        return replicate_scored(self.design, self._score, replicates, means)


def _parts(values: np.ndarray, count: int) -> np.ndarray:
    """Which of `count` equal parts each value lies in. Equal values share a part."""
    order, parts = np.argsort(values), np.empty(len(values), np.intp)
    ordered = values[order]
    parts[order] = np.searchsorted(ordered, ordered) * count // len(values)
    return parts


def _merged(sizes: np.ndarray, fewest: int) -> np.ndarray:
    """A stratum for each part, such that every stratum has the `fewest` rows or more."""
    strata, current, held = np.empty(len(sizes), np.intp), 0, 0
    for part, size in enumerate(sizes.tolist()):
        strata[part], held = current, held + size
        if held >= fewest:
            current, held = current + 1, 0
    return np.minimum(strata, max(current - 1, 0))


def _coarsened(matrix: np.ndarray, count: int | None) -> np.ndarray:
    if count is None or not matrix.shape[1]:
        return matrix
    return np.column_stack([_parts(x, count) if len(np.unique(x)) > count else x for x in matrix.T])
