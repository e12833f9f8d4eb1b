"""Each check against the fault that it is there for, and against a sound twin."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from support import CONFOUNDED, case_a, case_b, effect, logistic

import whyfor as wf
from whyfor.estimation import AIPW, Regression
from whyfor.refutation import CHECKS, NegativeControl, SimulatedOutcome

TWO_INSTRUMENTS = "{Z1 Z2} -> T -> Y; T <-> Y"


def curved(n=2000):
    rng = np.random.default_rng(0)
    w = rng.uniform(-2, 2, n)
    t = (rng.random(n) < logistic(w**2 - 1)).astype(int)
    return pd.DataFrame({"W": w, "T": t, "Y": t + 2 * w**2 + rng.normal(size=n)})


def instrumented(leak, n=2000):
    rng = np.random.default_rng(0)
    (z1, z2), (u, first, second) = rng.integers(0, 2, (2, n)), rng.normal(size=(3, n))
    t = 5 + z1 + z2 + u + first
    return {"Z1": z1, "Z2": z2, "T": t, "Y": 50 + 2 * t + 2 * u + leak * z2 + second}


def test_curved_confounding():
    right = wf.analyze(curved(), CONFOUNDED, "T", "Y")
    assert right.effect.value == pytest.approx(1, abs=0.15) and not right.checks.refuted
    wrong = wf.analyze(curved(), CONFOUNDED, "T", "Y", method="regression").checks["specification"]
    assert wrong.verdict == "refuted"
    assert wrong.details["new_value"] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("method", ["weighting", AIPW("linear", "linear")])
def test_specification_relaxes_any_linear_method(method):
    assert wf.refute(effect(curved(), method=method), "specification").refuted
    assert not wf.refute(effect(case_b(2000), method=method), "specification").refuted


def test_specification_relaxes_a_constant_effect_a_product_and_a_straight_dose():
    constant = effect(case_a(4000), method=Regression(interactions=False), among="treated")
    rng = np.random.default_rng(1)
    w, v, first, second = rng.normal(size=(4, 2000))
    dose = {"W": w, "T": w + first, "Y": (w + first) ** 2 + w + second}
    t = rng.random(2000) < logistic(w * v)
    product = {"W": w, "V": v, "T": t, "Y": t + 2 * w * v + second}
    for estimate, truth in [
        (constant, 2.6),
        (effect(dose, method="regression", contrast=(1, 2)), 3),
        (effect(product, "{W V} -> {T Y}; T -> Y", method="regression"), 1),
    ]:
        (result,) = wf.refute(estimate, "specification")
        assert result.verdict == "refuted"
        assert result.details["new_value"] == pytest.approx(truth, abs=0.2)


def test_specification_relaxes_the_mediator_of_a_front_door():
    rng = np.random.default_rng(6)
    u, first, second = rng.normal(size=(3, 3000))
    t = rng.random(3000) < logistic(u - 1.5)
    m = t + first
    data = {"T": t, "M": m, "Y": m**2 + u + second}
    estimate = effect(data, "T -> M -> Y; T <-> Y", method="regression")
    (result,) = wf.refute(estimate, "specification")
    assert result.verdict == "refuted"
    assert result.details["new_value"] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("check", ["dummy_outcome", SimulatedOutcome(methods=())])
def test_simulated_outcomes_expose_a_biased_method(check):
    assert wf.refute(effect(curved(), method="regression"), check).refuted
    assert not wf.refute(effect(curved()), check).refuted


def test_estimators_are_ranked_on_the_planted_effect():
    check = SimulatedOutcome(effect=5, methods=["aipw"])
    (result,) = wf.refute(effect(curved(), method="regression"), check, simulations=2)
    best, worst = result.details["ranking"]
    assert (best["method"], worst["method"]) == ("aipw", "regression")
    assert abs(best["bias"]) < 0.15 and worst["bias"] > 1


def test_the_outcome_shortcut_equals_a_plain_refit():
    class Refitted(Regression):
        def fit(self, design, target):
            fit = super().fit(design, target)
            fit.__class__ = type("Other", (type(fit),), {})
            return fit

    data = case_b(500).assign(
        w=lambda d: 1 + d.index % 3, Y=lambda d: d["Y"].where(d.index % 7 > 0)
    )
    quick, plain = (
        wf.refute(effect(data, method=method, weights="w"), "dummy_outcome", simulations=4)[0]
        for method in (Regression(), Refitted())
    )
    assert quick.details["values"] == pytest.approx(plain.details["values"])


def test_an_effect_is_planted_in_a_binary_outcome():
    estimate = effect(case_b(3000).assign(Y=lambda d: d["Y"] > 1), method="regression")
    (result,) = wf.refute(estimate, SimulatedOutcome(-0.2, []), simulations=10)
    assert result.details["new_value"] == pytest.approx(-0.2, abs=0.03)
    assert wf.refute(estimate, SimulatedOutcome(1.5))[0].verdict == "not applicable"


def test_the_bootstrap_spread_is_the_clustered_error():
    rng, groups = np.random.default_rng(2), np.arange(5000) // 50
    data = {"g": groups, "T": groups % 2, "Y": rng.normal(size=100)[groups] + rng.normal(size=5000)}
    (result,) = wf.refute(effect(data, "T -> Y", cluster="g"), "bootstrap")
    assert result.verdict == "not refuted"
    assert result.details["values"].std() == pytest.approx(0.2, abs=0.05)


def test_a_negative_control_reveals_hidden_confounding():
    u, first, second, third = np.random.default_rng(3).normal(size=(4, 1000))
    data = {"T": u + first, "Y": 2 * u + second, "before": u + third, "unrelated": third}
    estimate = effect(data, "T -> Y", method="regression")
    assert wf.refute(estimate, "negative_control=before").refuted
    assert not wf.refute(estimate, NegativeControl("unrelated")).refuted
    for check, message in [
        ("negative_control", "needs the control's column"),
        (NegativeControl("Y"), "part of the analysis"),
        (NegativeControl("befor"), "Did you mean 'before'"),
    ]:
        with pytest.raises(wf.Error, match=message):
            wf.refute(estimate, check)


def test_one_invalid_instrument_of_two():
    assert not wf.analyze(instrumented(0), TWO_INSTRUMENTS, "T", "Y").checks.refuted
    result = wf.analyze(instrumented(1), TWO_INSTRUMENTS, "T", "Y").checks["agreement"]
    assert result.verdict == "refuted" and "compliers" in result.finding
    assert list(result.details["answers"].values()) == pytest.approx([2, 3], abs=0.3)


@pytest.mark.parametrize(("leak", "bend", "refuted"), [(0, 0, False), (0, 1, False), (1, 0, True)])
def test_adjustment_sets_agree_unless_the_graph_is_wrong(leak, bend, refuted):
    rng = np.random.default_rng(4)
    a, first, second = rng.uniform(-2, 2, 3000), *rng.normal(size=(2, 3000))
    score = a**2 - 1 if bend else a
    t, b = rng.random(3000) < logistic(score), score + first
    data = {"A": a, "B": b, "T": t, "Y": t + b + leak * a + second}
    (result,) = wf.refute(effect(data, "A -> {T B}; {T B} -> Y", method="regression"), "agreement")
    assert (result.verdict == "refuted") == refuted
    assert result.details["answers"]["adjusting for A"] == pytest.approx(1, abs=0.2)


def test_a_handful_of_rows_cannot_stand_for_an_arm():
    data = case_b(1000).assign(w=1.0)
    data.loc[data["T"].idxmax(), "w"] = 2000
    (result,) = wf.refute(effect(data, method="weighting", weights="w", among="treated"), "overlap")
    assert result.verdict == "refuted" and "handful" in result.finding
    assert "treated" not in result.next_step


def test_the_default_set_suits_the_estimate():
    def names(**options):
        return {result.name for result in wf.refute(effect(case_b(300), **options))}

    assert names() == {"graph", "overlap", "balance", "placebo", "sensitivity"}
    assert names(method="regression") - names() == {
        "specification",
        "random_common_cause",
        "subset",
    }
    assert "Nor can random_common_cause or subset" in wf.refute(effect(case_b(300))).summary()


@pytest.mark.parametrize("method", [None, "regression"])
@pytest.mark.parametrize(
    ("graph", "question"),
    [
        ("W -> {T Y}; T -> M -> Y; T <-> Y", {}),
        ("W -> {T Y}; Z -> T -> Y; T <-> Y", {}),
        ("W -> {T Y}; T -> {M Y}; M -> Y", {"effect": "indirect"}),
        ("W -> {T Y}; T -> M -> Y", {"strategy": "formula"}),
    ],
    ids=["frontdoor", "instrument", "mediation", "formula"],
)
def test_every_check_answers_under_every_strategy(graph, question, method):
    rng = np.random.default_rng(5)
    w, z, first, second = rng.normal(size=(4, 400))
    t = (rng.random(400) < logistic(w / 2 + 1.5 * z)).astype(int)
    m = t + first
    data = {"W": w, "Z": z, "T": t, "M": m, "Y": m + w + second}
    estimate = wf.estimate(wf.identify(graph, "T", "Y", **question), data, method=method)
    every = CHECKS | {"simulated_outcome": SimulatedOutcome(methods=())}
    checks = wf.refute(estimate, every.values(), simulations=1)
    assert not checks.refuted and all(result.finding for result in checks)
    assert json.dumps(pickle.loads(pickle.dumps(checks)).to_dict(), allow_nan=False)
