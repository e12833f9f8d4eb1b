import numpy as np
import pandas as pd
import pytest
from support import adjusted, assert_near, case_a, case_b, effect, logistic

import whyfor as wf

METHODS = ["aipw", "regression", "weighting", "dml"]


def drugs(n=6000):
    rng = np.random.default_rng(0)
    w = rng.normal(size=n)
    drug = (np.outer(w, [0, 0.5, -0.5, 0.2]) + rng.gumbel(size=(n, 4))).argmax(axis=1)
    y = np.array([0, 5, 1, 3])[drug] + 2 * w + rng.normal(size=n)
    return pd.DataFrame({"W": w, "T": drug, "Y": y})


def doses(curve, n=5000, spread=1):
    rng = np.random.default_rng(0)
    w = rng.normal(size=n)
    t = spread * (w + rng.normal(size=n))
    return pd.DataFrame({"W": w, "T": t, "Y": curve(t, w) + w + rng.normal(size=n)})


@pytest.mark.parametrize("method", METHODS)
def test_levels_as_text_categories_or_codes(method):
    data = drugs()
    named = data.assign(T=np.array(list("abcd"))[data["T"]])
    result = effect(named, method=method, contrast=("b", "c"))
    assert_near(result, -4, within=0.2)
    assert result.means()["mean"].tolist() == pytest.approx([0, 5, 1, 3], abs=0.15)
    assert_near(result.compare(("a", "d")), 3, within=0.2)
    for coded in (data, data.astype({"T": "category"})):
        assert effect(coded, method=method, contrast=(1, 2)).value == pytest.approx(result.value)


def test_many_levels_need_a_contrast_and_two_do_not():
    with pytest.raises(wf.OptionError, match=r"contrast=\(0, 1\)"):
        effect(drugs().astype({"T": "category"}))
    data = case_b(1000)
    for off, on in [("no", "yes"), ("placebo", "drug"), (False, True), (1, 2), (-1, 1)]:
        result = effect(data.assign(T=np.where(data["T"], on, off)), method="regression")
        assert result.contrast == (off, on)
        assert result.value == pytest.approx(effect(data, method="regression").value)


def test_reversing_the_contrast_swaps_the_treated():
    assert_near(effect(case_a(), method="regression", contrast=(1, 0), among="treated"), -1.4, 0.1)


def test_dose_curve():
    result = effect(doses(lambda t, w: t**2))
    assert result.contrast == pytest.approx((-0.95, 0.95), abs=0.08)
    assert_near(result.compare((0, 1)), 1, within=0.12)
    assert_near(result.compare((1, 2)), 3, within=0.2)
    curve = result.means()
    assert np.abs(curve["mean"] - curve["T"] ** 2).max() < 0.25
    assert result.means(at=[0.5])["mean"][0] == pytest.approx(0.25, abs=0.1)


def test_dose_whose_effect_and_confounding_are_curved():
    data = doses(lambda t, w: t * (1 + w) + 2 * np.cos(w))
    assert_near(effect(data, contrast=(0, 1)), 1, within=0.15)


@pytest.mark.parametrize("method", ["regression", "dml"])
def test_a_contrast_scales_the_slope_and_its_interval(method):
    data = doses(lambda t, w: 2 * t, spread=60)
    slope, moved = effect(data, method=method), effect(data, method=method, contrast=(50, 100))
    assert slope.contrast is None
    assert_near(moved, 100, within=0.1)
    assert moved.interval() == pytest.approx(np.multiply(slope.interval(), 50))


def test_contrasts_beyond_the_data():
    data = doses(lambda t, w: 2 * t)
    with pytest.raises(wf.DataError, match="outside the data"):
        effect(data, contrast=(0, 50))
    result = effect(data, method="regression", contrast=(0, 50), extrapolate=True)
    assert result.extrapolated and "Extrapolated" in str(result)
    data["T"] = data["W"] + 0.05 * data["T"].sample(frac=1, random_state=0).to_numpy()
    with pytest.raises(wf.NoOverlap, match="narrower"):
        effect(data, contrast=(-1, 1))


@pytest.mark.parametrize("method", METHODS)
def test_two_treatments_that_interact(method):
    rng = np.random.default_rng(0)
    w = rng.normal(size=6000)
    a, b = rng.random((2, 6000)) < logistic(0.5 * w)
    data = pd.DataFrame(
        {"W": w, "a": a, "b": b, "Y": a + 2 * b + 3 * a * b + w + rng.normal(size=6000)}
    )
    both = effect(data, "W -> {a b Y}; {a b} -> Y", ["a", "b"], method=method)
    assert_near(both, 6, within=0.2)
    assert_near(both.compare(({"a": False, "b": True}, {"a": True, "b": True})), 4, within=0.2)


@pytest.mark.parametrize("method", ["aipw", "regression", "dml"])
def test_a_dose_with_a_switch(method):
    data = doses(lambda t, w: t).assign(
        on=lambda d: d.index % 2, Y=lambda d: d["Y"] + d["on"] * d["T"]
    )
    graph, contrast = "W -> {T Y}; {T on} -> Y", ((0, 0), (1, 1))
    assert_near(effect(data, graph, ["T", "on"], method=method, contrast=contrast), 2, within=0.2)


@pytest.mark.parametrize("method", METHODS)
def test_ratios_of_a_binary_outcome(method):
    data = case_a()
    risk = 0.1 * (1 + data["T"]) * (1 + 2 * data["W"])
    data["Y"] = np.where(np.random.default_rng(1).random(len(data)) < risk, "yes", "no")
    difference = effect(data, method=method)
    assert_near(difference, 0.2, within=0.03)
    ratio = difference.compare(scale="ratio")
    assert_near(ratio, 2, within=0.25)
    assert np.prod(ratio.interval()) == pytest.approx(ratio.value**2)
    assert_near(effect(data, method=method, scale="odds_ratio"), (0.4 / 0.6) / (0.2 / 0.8), 0.4)


def test_curved_confounding_is_right_by_default():
    rng = np.random.default_rng(0)
    w = rng.uniform(-2, 2, 4000)
    t = rng.random(4000) < logistic(w**2 - 1)
    data = pd.DataFrame({"W": w, "T": t, "Y": t + 2 * w**2 + rng.normal(size=4000)})
    assert_near(effect(data), 1, within=0.12)
    assert effect(data, method="regression").value > 2


def test_confounding_through_an_interaction_is_right_by_default():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1.5, 1.5, (2, 4000))
    t = rng.random(4000) < logistic(a * b)
    data = pd.DataFrame({"a": a, "b": b, "T": t, "Y": t + 3 * a * b + rng.normal(size=4000)})
    assert_near(adjusted(data, "T", "Y", ["a", "b"]), 1, within=0.12)


@pytest.mark.parametrize("method", METHODS)
def test_groups_of_a_column_that_is_not_adjusted_for(method):
    data = case_b().assign(region=lambda d: np.where(d.index % 2, "north", "south"))
    data["Y"] += 2 * data["T"] * (data["region"] == "south")
    groups = effect(data, method=method).by("region")
    assert groups["value"].tolist() == pytest.approx([2, 4], abs=0.35)


def test_groups_that_would_bias_are_refused():
    data = case_b(500).assign(M=0, C=1)
    result = effect(data, "W -> {T Y}; T -> M -> Y; T <-> C <-> Y", method="regression")
    for column, reason in [("M", "follows from"), ("Y", "the outcome"), ("C", "T <-> C <-> Y")]:
        with pytest.raises(wf.DataError, match=reason):
            result.by(column)
    assert len(result.by("W")) == 4
