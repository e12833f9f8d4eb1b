"""How much of a population has no counterpart under a treatment that it is compared on.

A row's comparison is *thin* when the chance that a row like it is in the arm is both below 2%
and below a twentieth of the arm's share, so a rare treatment is not thin for being rare. Thin
rows have *no counterpart* when hardly any of the arm's rows lie among them.
"""

from dataclasses import dataclass, replace

import numpy as np

from whyfor.errors import NoOverlap, listing, quoted
from whyfor.estimation.design import Design
from whyfor.estimation.gaps import are_disjoint, beyond_donors, empty_corner, outside_ranges
from whyfor.estimation.target import Population, Target
from whyfor.learners.additive import Terms, fit_additive
from whyfor.learners.covariates import take_rows
from whyfor.stats.logistic import expit

MATERIAL_SHARE = 0.1
_THIN_CHANCE = 0.02
_THIN_RATIO = 0.05
_SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class Support:
    unsupported: float = 0.0
    """The share of the population with no counterpart."""
    thin: float = 0.0
    setting: str = ""
    """The treatment under which counterparts are lacking."""
    columns: tuple[str, ...] = ()

    @property
    def is_lacking(self) -> bool:
        return self.unsupported >= MATERIAL_SHARE

    def worse(self, other: "Support") -> "Support":
        worst = max(self, other, key=lambda support: (support.unsupported, support.thin))
        return replace(worst, thin=max(self.thin, other.thin))

    def __str__(self) -> str:
        divided = f"; the arms are divided by {listing(self.columns)}" if self.columns else ""
        return f"{self.unsupported:.0%} have no counterpart with {self.setting}{divided}"


class Overlap:
    """Measures support with a quick additive model, or with a fit's own probabilities."""

    def __init__(self, design: Design, probabilities: np.ndarray | None = None) -> None:
        self._design, self._probabilities = design, probabilities
        self._models: dict[bytes | int, tuple[Terms, np.ndarray]] = {}

    def of(self, population: Population, settings: np.ndarray, local: bool = False) -> Support:
        """With `local`, doses are not held far from where they are, as for a slope."""
        design, treatment = self._design, self._design.treatment
        support = Support()
        if not design.covariates.width:
            return support
        for setting in settings:
            if len(treatment.arm_values) > 1 or not design.is_complete:
                support = support.worse(self._of_arm(population, setting))
        for j in np.flatnonzero(treatment.is_dose) if not local else ():
            support = support.worse(self._of_dose(int(j), settings))
        return support

    def refusal(self, support: Support, target: Target, can_extrapolate: bool) -> NoOverlap:
        population, supported = target.population, []
        if self._design.treatment.is_discrete:
            others = (
                replace(population, name=name) for name in ("treated", "untreated", "overlap")
            )
            supported = [p.name for p in others if not self.of(p, target.settings).is_lacking]
            supported = [name for name in supported if name != population.name]
        if supported:
            advice = f"The data do support among={quoted(supported, 'or')}."
        elif self._design.treatment.is_discrete:
            advice = "No population has overlap. Check whether a covariate restates the treatment."
        else:
            advice = "Choose a narrower contrast, nearer the usual dose."
        if can_extrapolate:
            advice += " To go ahead on the outcome model alone, pass extrapolate=True."
        message = f"The data cannot show this effect. Of {population}, {support}. {advice}"
        return NoOverlap(message, support.columns, tuple(supported))

    def _of_arm(self, population: Population, setting: np.ndarray) -> Support:
        design, treatment = self._design, self._design.treatment
        arm = treatment.arm_of(setting)
        donors, members = (
            (treatment.arms == arm) & design.observed,
            population.members(treatment.arms),
        )
        others = members & ~donors
        if not others.any():
            return Support()
        # A sample settles most designs. Only trouble is measured again, on every row.
        for step in dict.fromkeys([max(1, len(design) // (4 * _SAMPLE_ROWS)), 1]):
            rows = np.flatnonzero((donors | members)[::step]) * step
            if not (donors[rows].any() and others[rows].any()):
                continue
            chance = self._chance(donors, others, rows, arm)
            weights = design.weights[rows] * members[rows] / (design.weights[rows] @ members[rows])
            matrix = take_rows(design.covariates.matrix, rows)
            thin = chance < min(_THIN_CHANCE, _THIN_RATIO * donors.sum() / (donors | members).sum())
            if population.name == "overlap":
                alone = np.full(len(rows), are_disjoint(matrix, chance, donors[rows]))
            else:
                alone = beyond_donors(chance, thin, donors[rows], weights)
                alone |= outside_ranges(matrix, donors[rows], weights)
                alone |= empty_corner(matrix, donors[rows], weights)
            if weights @ alone < MATERIAL_SHARE / 2:
                break
        if population.name == "overlap":
            thin = alone
        named = treatment.describe(setting) if len(treatment.arm_values) > 1 else ""
        named = " and ".join(
            filter(None, [named, "" if design.is_complete else "a recorded outcome"])
        )
        columns = self._dividing(
            matrix, (alone if alone.any() else thin) & others[rows], donors[rows]
        )
        return Support(float(weights @ alone), float(weights @ (thin | alone)), named, columns)

    def _chance(
        self, donors: np.ndarray, others: np.ndarray, rows: np.ndarray, arm: int
    ) -> np.ndarray:
        """The chance that a row like each of these is a donor rather than one of the others."""
        design = self._design
        if self._probabilities is not None:
            rivals = (
                np.bincount(design.treatment.arms[others], minlength=len(design.arm_counts)) > 0
            )
            rivals[arm] = True
            chances = self._probabilities[rows]
            return chances[:, arm] / np.maximum(chances @ rivals, 1e-300)
        # Two arms need one model between them, whichever plays the donor.
        flipped = donors.argmax() > others.argmax()
        first, second = (others, donors) if flipped else (donors, others)
        key = np.packbits([first, second]).tobytes()
        if key not in self._models:
            drawn = [_spread(np.flatnonzero(side)) for side in (first, second)]
            sample, terms = np.sort(np.concatenate(drawn)), Terms.of(design.covariates)
            fit = fit_additive(
                terms, design.covariates, second * 1.0, np.ones(len(first)), sample, True
            )
            fit[0] += np.log(second.sum() / len(drawn[1]) * len(drawn[0]) / first.sum())
            self._models[key] = terms, fit
        log_odds = self._predict(*self._models[key], rows)
        return expit(log_odds if flipped else -log_odds)

    def _predict(self, terms: Terms, coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
        covariates = self._design.covariates
        return terms.predict(covariates.like(take_rows(covariates.matrix, rows)), coefficients)[
            :, 0
        ]

    def _of_dose(self, j: int, settings: np.ndarray) -> Support:
        """A dose is out of a row's reach if no row strays nearly as far from its expected dose."""
        design, treatment = self._design, self._design.treatment
        rows = _spread(np.arange(len(design)), 10 * _SAMPLE_ROWS)
        centre, scale = treatment.values[:, j].mean(), treatment.values[:, j].std()
        dose, weights = (treatment.values[:, j] - centre) / scale, design.weights[rows]
        if j not in self._models:
            terms, even = Terms.of(design.covariates), np.ones(len(dose))
            self._models[j] = terms, fit_additive(terms, design.covariates, dose, even, rows, False)
        expected = self._predict(*self._models[j], rows)
        strays, support = dose[rows] - expected, Support()
        matrix = take_rows(design.covariates.matrix, rows)
        for setting in settings:
            needed = (setting[j] - centre) / scale - expected
            excess = np.maximum(needed - strays.max(), strays.min() - needed)
            alone, thin = excess > strays.std(), excess > 0
            lacking, few = (float(weights @ some / weights.sum()) for some in (alone, thin))
            columns = self._dividing(matrix, thin, ~thin)
            support = support.worse(Support(lacking, few, treatment.describe(setting), columns))
        return support

    def _dividing(
        self, matrix: np.ndarray, lacking: np.ndarray, donors: np.ndarray
    ) -> tuple[str, ...]:
        """The columns on which the two groups differ most, by the Kolmogorov-Smirnov distance."""
        if not (lacking.any() and donors.any()):
            return ()
        groups = [
            np.sort(matrix[_spread(np.flatnonzero(g), 500)], axis=0) for g in (lacking, donors)
        ]
        gaps: dict[str, float] = {}
        for j, source in enumerate(self._design.covariates.sources):
            values = np.concatenate([group[:, j] for group in groups])
            first, second = (np.searchsorted(g[:, j], values, "right") / len(g) for g in groups)
            gaps[source] = max(gaps.get(source, 0), np.abs(first - second).max())
        ranked = sorted(gaps, key=lambda source: -gaps[source])[:4]
        return tuple(source for source in ranked if gaps[source] >= 0.6 * gaps[ranked[0]])


def _spread(rows: np.ndarray, most: int = _SAMPLE_ROWS) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]
