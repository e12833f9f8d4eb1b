"""Outcomes that resemble the user's, but in which the effect is known."""

from dataclasses import dataclass, replace

import numpy as np

from whyfor.errors import Error
from whyfor.estimation import Effect, Estimator
from whyfor.estimation.regression import RegressionFit
from whyfor.estimation.study import Study
from whyfor.learners.additive import Terms, fit_additive
from whyfor.refutation.refitting import refit, suited_to
from whyfor.refutation.simulation import independent_units
from whyfor.runtime import generator, parallel_map
from whyfor.stats.inference import two_sided_p
from whyfor.stats.logistic import expit

_FITTED_ROWS = 20_000
_SHORTCUT_RUNS = 100


@dataclass(frozen=True)
class Recovery:
    """How one estimator did on the simulated outcomes."""

    method: str
    truth: float
    values: np.ndarray
    error: float
    """The standard error of one run."""

    @property
    def bias(self) -> float:
        return float(self.values.mean() - self.truth)

    @property
    def typical_miss(self) -> float:
        return float(np.sqrt(np.mean((self.values - self.truth) ** 2)))

    @property
    def p_value(self) -> float:
        """Runs share their treatments and covariates, so averaging leaves some error in."""
        return two_sided_p(self.bias / (self.error * (1 + 1 / len(self.values)) ** 0.5))


class World:
    """The user's covariates and treatments, with a smooth outcome model fitted to them.

    The model's own effect is replaced by a constant one. Noise is each row's residual with a
    random sign, shared within a cluster, so unequal variances and clustering carry over.
    """

    def __init__(self, effect: Effect, planted: float, seed: int) -> None:
        study, design = effect.study, effect.study.design
        target = replace(study.target, scale="difference")
        self._study, self._seed = replace(study, target=target), seed
        treatment, self._binary = design.treatment, design.has_binary_outcome
        self._scale = float(np.nanstd(design.outcome))
        centre, scale = (0.0, 1.0) if self._binary else (np.nanmean(design.outcome), self._scale)
        outcome, terms = (design.outcome - centre) / scale, Terms.of(design.covariates, treatment)
        rows = np.flatnonzero(design.observed)[:: 1 + len(design) // _FITTED_ROWS]
        fit = fit_additive(
            terms, design.covariates, outcome, design.weights, rows, self._binary, treatment
        )
        fitted = terms.predict(design.covariates, fit) * scale + centre
        self._noise = design.outcome - (fitted * treatment.basis()).sum(axis=1)
        baseline = fitted @ treatment.basis_at(target.settings[:1])[0]
        start, end = target.settings
        # How far each row has come from the one setting to the other.
        steps = np.where(
            treatment.is_dose,
            (treatment.values - start) / np.where(start == end, 1, end - start),
            treatment.values == end,
        )
        exposure, whole = steps[:, start != end].mean(axis=1), planted * (target.per or 1)
        self.is_possible = True
        if self._binary:
            # The effect is on the chance itself, which leaves room for it at both ends.
            low, high = whole * exposure.min(), whole * exposure.max()
            self.is_possible = abs(high - low) < 1
            baseline = -min(low, high) + expit(baseline) * (1 - abs(high - low))
        self._means, self.truth = baseline + whole * exposure, planted

    def outcome(self, run: int) -> np.ndarray:
        design, random = self._study.design, generator(self._seed, "outcomes", run)
        if self._binary:
            return np.where(design.observed, random.random(len(design)) < self._means, np.nan)
        units, count = independent_units(design)
        signs = 2 * random.integers(0, 2, count, np.int8) - 1
        return self._means + self._noise * (signs if units is None else signs[units])

    def recover(self, estimator: Estimator, runs: int | None) -> Recovery | None:
        """None if the estimator mostly fails on these outcomes."""
        study = replace(self._study, design=suited_to(estimator, self._study.design))

        def one(run: int) -> Study | None:
            try:
                return refit(study, replace(study.design, outcome=self.outcome(run)), estimator)
            except Error:
                return None

        def summary(fitted: Study | None) -> tuple[float, float]:
            wald = fitted and fitted.contrast()
            return (wald.value, wald.std_error * wald.widening) if wald else (np.nan, np.nan)

        first = one(0)
        if first and type(first.fit) is RegressionFit and not self._binary:
            # A linear regression is a weighted sum of outcomes, so one fit serves every run.
            weights = np.asarray(first.fit.implied_weights()) / (study.target.per or 1)
            outcomes = map(self.outcome, range(runs or _SHORTCUT_RUNS))
            seen = np.flatnonzero(weights)
            values = np.array([weights[seen] @ outcome[seen] for outcome in outcomes])
            errors = np.full(len(values), summary(first)[1])
        else:
            later = range(1, runs or estimator.supports.refits)
            others = parallel_map(lambda run: summary(one(run)), later, "Simulating outcomes")
            values, errors = np.array([summary(first), *others]).T
        fitted = np.isfinite(values)
        if fitted.sum() <= len(values) / 2:
            return None
        error = max(float(np.median(errors[fitted])), 1e-6 * self._scale)
        return Recovery(estimator.name, self.truth, values[fitted], error)
