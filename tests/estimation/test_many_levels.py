"""A category with many levels is adjusted for as its indicators would, and much faster."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import adjusted, assert_near, effect, logistic

import whyfor as wf
from whyfor.estimation import Regression, profiles


def stores(count, size, pull=0.5, rate=0.0, seed=0):
    """An effect of 1. Stores sway the outcome strongly, and the treatment by `pull`."""
    rng = np.random.default_rng(seed)
    store, level = rng.integers(count, size=count * size), rng.normal(size=count)
    x, z, u = rng.normal(size=(3, len(store))) + [[0.5], [0.3], [0]] * level[store]
    t = (rng.random(len(store)) < logistic(rate + pull * (level[store] + x))).astype(int)
    y = t + x + 2 * level[store] + u + rng.normal(size=len(store))
    week = rng.integers(count // 2, size=len(store))
    frame = pd.DataFrame({"store": store, "week": week}).astype("category")
    return frame.assign(x=x, z=z, t=t, y=y + np.sin(week), dose=z + u + level[store])


@pytest.fixture
def profiled(monkeypatch):
    monkeypatch.setattr(profiles, "_FEW_LEVELS", 20)
    monkeypatch.setattr(profiles, "_AFFORDABLE", 0)


@pytest.mark.parametrize("pull", [0.5, 0])
@pytest.mark.parametrize("categories", [["store"], ["store", "week"]])
def test_regression_equals_that_on_indicators(profiled, categories, pull):
    data = stores(100, 12, pull)
    found = adjusted(data, "t", "y", ["x", *categories], method=Regression(interactions=False))
    assert found.study.design.covariates.width < 10
    expected = smf.ols(f"y ~ t + x + {' + '.join(categories)}", data).fit(cov_type="HC1")
    assert found.value == pytest.approx(expected.params["t"], rel=1e-8)
    assert found.std_error == pytest.approx(expected.bse["t"], rel=0.02)


def test_two_stage_least_squares_equals_that_on_indicators(request):
    data, graph = stores(100, 12), "{x store} -> {z dose y}; z -> dose -> y; dose <-> y"
    expected = effect(data, graph, "dose", "y", method="regression")
    request.getfixturevalue("profiled")
    found = effect(data, graph, "dose", "y", method="regression")
    assert found.value == pytest.approx(expected.value, rel=1e-8)
    assert found.std_error == pytest.approx(expected.std_error, rel=0.01)


@pytest.mark.parametrize("method", ["regression", "aipw", "dml"])
def test_five_thousand_levels(method):
    found = adjusted(stores(5_000, 12), "t", "y", ["x", "store"], method=method)
    assert_near(found, 1, within=0.05)
    assert "store has 5,000 levels" in found.notes[0]


def test_levels_that_lack_an_arm_by_chance_alone_are_no_lack_of_overlap():
    data = stores(1_000, 20, pull=0, rate=-3)
    assert (data.groupby("store").t.sum() == 0).mean() > 0.3
    assert_near(adjusted(data, "t", "y", ["x", "store"], method="regression"), 1, within=0.15)


def test_levels_that_keep_to_one_arm_are():
    data = stores(1_000, 20)
    data["t"] *= data.store.cat.codes >= 250
    with pytest.raises(wf.NoOverlap, match="divided by store"):
        adjusted(data, "t", "y", ["x", "store"], method="regression")
    data = stores(1_000, 20)
    data["t"] *= data.store.cat.codes >= 8
    with pytest.raises(wf.NoOverlap, match="Weights alone cannot stand in"):
        adjusted(data, "t", "y", ["x", "store"], method="weighting")


def test_an_identifier_is_named_as_such():
    data = stores(300, 10).assign(store=[f"id{k}" for k in range(3_000)])
    with pytest.raises(wf.DataError, match="'store' looks like an identifier"):
        adjusted(data, "t", "y", ["x", "store"])


def test_the_checks_run_on_many_levels():
    graph = "store -> x; {x store} -> {t y}; t -> y; week -> y"
    analysis = wf.analyze(stores(1_000, 20), graph, "t", "y", method="regression")
    assert not analysis.checks.refuted
