"""Adjusted and instrumented effects, with their intervals and checks, on every shape.

A peer with no way to take 5,000 levels but 4 GB of indicators is left out of that shape. DoubleML's
trees get the levels' codes.
"""

from benchmarks.corners import Case, table

PEERS = ["dowhy==0.14", "doubleml", "lightgbm", "statspai", "antecedent"]
_CHECKS = {
    "placebo": "placebo_treatment_refuter",
    "random_common_cause": "random_common_cause",
    "subset": "data_subset_refuter",
}


def _data(instrumented=False, **shape):
    """The table, its covariates and its edges. The instrument z is the treatment, blurred."""
    import numpy as np

    data = table(**shape)
    covariates = list(data)[:-2]
    edges = [("t", "y"), *((x, end) for x in covariates for end in "ty")]
    if instrumented:
        data["z"] = (np.random.default_rng(2).random(len(data)) < 0.3 + 0.4 * data["t"]).astype(int)
        edges += [("z", "t"), *((x, "z") for x in covariates)]
    return data, covariates, edges


def ours(method, instrumented=False, then="interval", **shape):
    import whyfor as wf

    data, _, edges = _data(instrumented, **shape)
    graph = wf.Graph(edges).replace(bidirected=[("t", "y")] * instrumented)
    settings = wf.estimation.AIPW("linear", "linear") if method == "linear aipw" else method
    if then == "analyze":
        return lambda: str(wf.analyze(data, graph, "t", "y", method=settings))[:0]
    estimand = wf.identify(graph, "t", "y")
    finish = {
        "interval": lambda effect: effect.interval(),
        "by": lambda effect: len(effect.by("x0")),
        "checks": lambda effect: wf.refute(effect, list(_CHECKS), simulations=100).refuted,
    }[then]
    return lambda: finish(wf.estimate(estimand, data, method=settings))


def statspai(method, instrumented=False, **shape):
    import statspai

    data, covariates, _ = _data(instrumented, **shape)
    lines = " + ".join(name for name in covariates if name != "store")
    if method == "regression" and shape["levels"] and not instrumented:
        return lambda: statspai.hdfe_ols(f"y ~ t + {lines} | store", data, vce="hc1").params["t"]
    if instrumented:
        return lambda: statspai.ivreg(f"y ~ (t ~ z) + {lines}", data, robust="hc1").params["t"]
    return {
        "regression": lambda: statspai.regress(f"y ~ t + {lines}", data, "hc1").params["t"],
        "weighting": lambda: (
            statspai.ipw(data, "y", "t", covariates, se_method="sandwich").estimate
        ),
        "linear aipw": lambda: statspai.aipw(data, "y", "t", covariates).estimate,
    }[method]


def antecedent(method, **shape):
    import antecedent

    data, _, edges = _data(**shape)
    names = {"regression": "linear.adjustment.ate", "weighting": "propensity.weighting"}
    options = {"estimator": names.get(method, "aipw"), "refute": "none", "bootstrap": 0}
    data, query = data.astype(float), antecedent.AverageEffect("t", "y")
    return lambda: bool(antecedent.analyze(data, graph=edges, query=query, **options))


def doubleml(method, instrumented=False, then=None, **shape):
    import doubleml
    from lightgbm import LGBMClassifier, LGBMRegressor

    data, covariates, _ = _data(instrumented, **shape)
    if "store" in data:
        data["store"] = data["store"].cat.codes
    outcome, chance = LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)
    kind = doubleml.DoubleMLPLR if method == "dml" else doubleml.DoubleMLIRM

    def fit():
        named = doubleml.DoubleMLData(data, "y", "t", covariates, "z" if instrumented else None)
        if instrumented:
            return doubleml.DoubleMLIIVM(named, outcome, chance, chance).fit().coef
        model = kind(named, outcome, chance).fit()
        if then == "by":
            quartile = data["x0"].rank(pct=True).mul(4).clip(upper=3).astype(int).astype(str)
            model.gate(quartile.to_frame())
        return model.coef

    return fit


def dowhy(method, then, **shape):
    import dowhy

    data, covariates, _ = _data(**shape)

    def job():
        model = dowhy.CausalModel(data, "t", "y", common_causes=covariates)
        estimand = model.identify_effect(proceed_when_unidentifiable=True)
        effect = model.estimate_effect(estimand, method_name="backdoor.linear_regression")
        for check in _CHECKS.values():
            model.refute_estimate(estimand, effect, method_name=check, num_simulations=100)
        return effect.value

    return job


def _case(title, method, peers, level_peers=None, **options):
    options = {"method": method, **options}
    level_peers = tuple(_FLEXIBLE.keys() & peers) if level_peers is None else level_peers
    return Case(title, ours, peers, options=options, level_peers=level_peers)


_LINEAR, _FLEXIBLE = {"statspai": statspai, "antecedent": antecedent}, {"DoubleML": doubleml}
CASES = [
    _case("`aipw`, the default", "aipw", _FLEXIBLE),
    _case("`aipw`, then `.by`", "aipw", _FLEXIBLE, then="by"),
    _case("`dml`", "dml", _FLEXIBLE),
    _case("`aipw`, linear models", "linear aipw", _LINEAR),
    _case("`regression`", "regression", _LINEAR, ("statspai",)),
    _case("`weighting`", "weighting", _LINEAR),
    _case("Instrument, default", "aipw", _FLEXIBLE, instrumented=True),
    _case("Instrument, `regression`", "regression", {"statspai": statspai}, instrumented=True),
    _case("`regression` and three checks", "regression", {"DoWhy": dowhy}, then="checks"),
    _case("`analyze`, printed, default", "aipw", {}, then="analyze"),
    _case("`analyze`, printed, `regression`", "regression", {}, then="analyze"),
]
