"""Compare the arms' covariates after weighting."""

from dataclasses import dataclass

import numpy as np

from whyfor.estimation import Effect
from whyfor.estimation.propensity import arm_weights
from whyfor.refutation.protocol import EffectCheck, Trial
from whyfor.refutation.result import Refutation, Verdict
from whyfor.stats.inference import Scores

_MATERIAL_GAP = 0.1


@dataclass(frozen=True)
class Balance(EffectCheck):
    """Gaps are in standard deviations, for each covariate and for its distance from its mean.

    A gap counts if it is above 0.1 and beyond chance. It refutes an estimate that rests on the
    weights alone. With an outcome model to cover for it, the check is inconclusive.
    """

    name = "balance"
    tests = "After weighting, do the arms look alike?"
    remedy = "Only an outcome model can close the gap. Use one, or a more flexible treatment model."
    strategies = ("adjustment",)

    def objection(self, effect: Effect) -> str | None:
        if not effect.study.design.covariates.width:
            return "Nothing is adjusted for."
        if effect.study.fit.balancing is None:
            return "This estimate does not weight rows."
        return super().objection(effect)

    def examine(self, effect: Effect, trial: Trial) -> Refutation:
        study, covariates = effect.study, effect.study.design.covariates
        assert study.fit.balancing is not None
        design, settings = study.design, study.target.settings
        after = arm_weights(design, settings, study.fit.balancing)
        before = arm_weights(design, settings, design.observed)
        before /= before.sum(axis=0)
        gaps = []
        for label, column in zip(covariates.labels, covariates.matrix.T, strict=True):
            centred = column - column @ before.mean(axis=1)
            terms = {label: centred}
            if np.any((column > column.min()) & (column < column.max())):
                terms[f"the spread of {label}"] = np.abs(centred)
            for name, values in terms.items():
                raw = values @ before
                spread = np.sqrt(np.mean(values**2 @ before - raw**2).clip(0))
                values = values / spread if spread > 1e-9 * np.abs(values).max() else 0 * values
                means = Scores.of_means(values[:, None], after)
                gap = study.wald(np.diff(means.values)[0], means.influence @ [-1, 1])
                gaps.append((name, float(np.diff(values @ before)[0]), gap))
        material = [one for one in gaps if abs(one[2].value) > _MATERIAL_GAP]
        p_value = min([1.0, *(gap.p_value * len(gaps) for _, _, gap in material)])
        clear = [one for one in material if one[2].p_value * len(gaps) < trial.level]
        name, raw_gap, gap = max(clear or gaps, key=lambda one: abs(one[2].value))
        verdict: Verdict = "not refuted"
        finding = (
            f"The largest gap left is {abs(gap.value):.2f} standard deviations, in {name} "
            f"({abs(raw_gap):.2f} before weighting)"
        )
        if clear:
            verdict = "inconclusive" if study.fit.has_outcome_model else "refuted"
        elif material:
            finding += ", which chance can explain"
        table = [{"term": n, "before": raw, "after": gap.value} for n, raw, gap in gaps]
        return self.result(verdict, f"{finding}.", p_value, gaps=table)
