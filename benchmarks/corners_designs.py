"""Natural experiments, and each call of the DoWhy adapter beside DoWhy itself.

A panel has 10 periods and a fifth of its units in each of four cohorts. When wide, it has 500
periods, or for synthetic control 500 donors, or for a discontinuity 500 covariates.
"""

from importlib import import_module

from benchmarks.corners import Case, table

PEERS = ["diff-diff==3.13.0", "dowhy==0.14", "pysyncon==1.7.0", "rdrobust==2.1.1"]
_ROLES = {"outcome": "y", "unit": "unit", "time": "time"}


def _panel(rows, columns, levels, gaps=False, periods=None):
    import numpy as np
    import pandas as pd

    periods = periods or (columns if columns > 100 else 10)
    random, units = np.random.default_rng(3), max(rows // periods, 200 * (columns > 100))
    unit, time = np.divmod(np.arange(units * periods), periods)
    first = random.choice(np.array([0, 3, 5, 6, 8]) * periods // 10, units)[unit]
    data = {f"x{j}": random.normal(size=units)[unit] for j in range(4)}
    y = data["x0"] * np.sin(time) + data["x1"] + ((first > 0) & (time >= first))
    data |= {"unit": unit, "time": time, "first": first, "y": y + random.normal(size=len(y))}
    data["store"] = unit % max(levels, 1)
    return pd.DataFrame(data)[random.random(len(y)) >= 0.1 * gaps]


def our_did(covariates=None, method="callaway_santanna", checked=False, **shape):
    import whyfor as wf

    data = _panel(**shape)
    options = {"covariates": covariates, "cluster": "store" if shape["levels"] else None}

    def job():
        effect = wf.did(data, **_ROLES, cohort="first", method=method, **options)
        return wf.refute(effect).refuted if checked else len(effect.groups().entries)

    return job


def diff_diff(covariates=None, **shape):
    from diff_diff import CallawaySantAnna

    data, options = _panel(**shape), {"covariates": covariates, "aggregate": "event_study"}
    model = CallawaySantAnna(cluster="store" if shape["levels"] else None)
    return lambda: model.fit(data, **_ROLES, first_treat="first", **options).overall_att


def _donors(rows, columns, levels):
    data = _panel(rows, 8, 0, periods=20 if columns > 100 else max(int(rows**0.5 / 4), 25))
    data["on"] = ((data.unit == 0) & (data.time > 0.75 * data.time.max())).astype(int)
    return data


def our_synth(method, checked=False, **shape):
    import whyfor as wf

    data = _donors(**shape)

    def job():
        effect = wf.synthetic_control(data, **_ROLES, treatment="on", method=method)
        return wf.refute(effect).refuted if checked else effect.interval()

    return job


def diff_diff_sdid(method, **shape):
    from diff_diff import SyntheticDiD

    data = _donors(**shape)
    data["ever"], after = (data.unit == 0).astype(int), sorted(set(data.time[data.on == 1]))
    model = SyntheticDiD(n_bootstrap=min(data.unit.nunique() - 1, 199), seed=0)
    return lambda: model.fit(data, **_ROLES, treatment="ever", post_periods=after).att


def pysyncon(method, **shape):
    """One fit, where whyfor also fits its placebos."""
    from pysyncon import Synth

    data = _donors(**shape)
    paths = data.pivot(index="time", columns="unit", values="y")[: data.time[data.on == 1].min()]
    own, others, spread = paths[0], paths.drop(columns=0), paths.var(axis=1).to_numpy()
    return lambda: Synth().fit(X0=others, X1=own, Z0=others, Z1=own, custom_V=spread / spread.sum())


def _scores(adjusted, **shape):
    data = table(**shape)
    data["y"] += data.x0 >= 0.2
    return data, [f"x{j}" for j in range(1, shape["columns"])] if adjusted else None


def our_rd(adjusted, checked=False, **shape):
    import whyfor as wf

    data, covariates = _scores(adjusted, **shape)
    options = {"covariates": covariates, "cluster": "store" if shape["levels"] else None}

    def job():
        effect = wf.discontinuity(data, outcome="y", score="x0", cutoff=0.2, **options)
        return wf.refute(effect).refuted if checked else effect.interval()

    return job


def rdrobust(adjusted, **shape):
    from rdrobust import rdrobust

    data, covariates = _scores(adjusted, **shape)
    options = {"covs": data[covariates] if adjusted else None}
    options["cluster"] = data.store.cat.codes if shape["levels"] else None
    return lambda: rdrobust(data.y, data.x0, 0.2, **options).coef.iloc[0, 0]


def adapter(library, call, name, **shape):
    """One script for both libraries. A refuter runs 5 simulations."""
    module, data = import_module(library), table(**shape).copy()
    causes = list(data.columns[:-2])
    data["z"] = (data.t + data.x5 + data.x6 > 1.5).astype(int)
    data["t"] = data.t.astype(int if name == "add_unobserved_common_cause" else bool)

    def build():
        instruments = ["z"] if name.startswith("iv") else None
        model = module.CausalModel(data, "t", "y", common_causes=causes, instruments=instruments)
        return model, model.identify_effect(proceed_when_unidentifiable=True)

    if call == "identify_effect":
        return lambda: len(build()[1].get_backdoor_variables())
    model, estimand = build()
    if call == "estimate_effect":
        return lambda: float(model.estimate_effect(estimand, method_name=name).value)
    estimate = model.estimate_effect(estimand, method_name="backdoor.linear_regression")
    options = {"num_simulations": 5} if name != "add_unobserved_common_cause" else _STRENGTHS
    return lambda: bool(model.refute_estimate(estimand, estimate, method_name=name, **options))


def our_adapter(**options):
    return adapter("whyfor.dowhy", **options)


def dowhy(**options):
    return adapter("dowhy", **options)


_STRENGTHS = {"effect_strength_on_treatment": 0.05, "effect_strength_on_outcome": 0.1}
_CALLS = {
    "identify_effect": [""],
    "estimate_effect": [
        "backdoor.linear_regression",
        "backdoor.propensity_score_weighting",
        "backdoor.propensity_score_stratification",
        "backdoor.propensity_score_matching",
        "backdoor.doubly_robust",
        "iv.instrumental_variable",
    ],
    "refute_estimate": [
        "placebo_treatment_refuter",
        "random_common_cause",
        "data_subset_refuter",
        "bootstrap_refuter",
        "dummy_outcome_refuter",
        "add_unobserved_common_cause",
    ],
}
_SIZES = ("small", "tenth", "large")
_PLAIN = (*_SIZES, "wide")
_DID, _RD, _XS = {"diff-diff": diff_diff}, {"rdrobust": rdrobust}, ["x0", "x1", "x2", "x3"]
CASES = [
    Case("`did`", our_did, _DID),
    Case("`did`, 4 covariates", our_did, _DID, options={"covariates": _XS}),
    Case("`did`, a tenth of the rows lacking", our_did, _DID, options={"gaps": True}),
    Case("`did`, both", our_did, _DID, _PLAIN, {"covariates": _XS, "gaps": True}),
    Case("`did` and `refute`", our_did, options={"checked": True}),
    Case("`synthetic_control`", our_synth, {"pysyncon": pysyncon}, _PLAIN, {"method": "synthetic"}),
    Case(
        "`synthetic_control`, sdid",
        our_synth,
        {"diff-diff": diff_diff_sdid},
        _PLAIN,
        {"method": "sdid"},
    ),
    Case(
        "`synthetic_control` and `refute`",
        our_synth,
        {},
        _PLAIN,
        {"method": "synthetic", "checked": True},
    ),
    Case("`discontinuity`", our_rd, _RD, (*_SIZES, "levels"), {"adjusted": False}),
    Case("`discontinuity`, covariates", our_rd, _RD, options={"adjusted": True}),
    Case("`discontinuity` and `refute`", our_rd, options={"adjusted": True, "checked": True}),
    *(
        Case(
            f"Adapter: `{name or call}`",
            our_adapter,
            {"DoWhy": dowhy},
            _PLAIN,
            {"call": call, "name": name},
        )
        for call, names in _CALLS.items()
        for name in names
    ),
]
