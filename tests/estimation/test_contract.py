"""What every registered estimator of an adjusted effect must do, or refuse by name."""

import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import support
from support import adjusted, assert_near, case_a, case_b

import whyfor as wf
from whyfor.estimation import ESTIMATORS
from whyfor.estimation.heterogeneity.learners import RowLearner

METHODS = [name for name, one in ESTIMATORS.items() if "adjustment" in one.supports.strategies]
# The learners' averages are AIPW's, which runs here with the automatic models. Lines are quicker.
SETTINGS = {
    name: replace(one, outcome_model="linear", treatment_model="linear")
    for name, one in ESTIMATORS.items()
    if isinstance(one, RowLearner)
}
every_method = pytest.mark.parametrize("method", METHODS)


def effect(*arguments, method, **options):
    return support.effect(*arguments, method=SETTINGS.get(method, method), **options)


def honoured(method, supported, *arguments, **options):
    """The effect, or None after checking that the refusal names the estimator or the choices."""
    if supported:
        return effect(*arguments, method=method, **options)
    with pytest.raises(wf.OptionError, match=f"{method}|choices|Did you mean"):
        effect(*arguments, method=method, **options)
    return None


def supports(method):
    return ESTIMATORS[method].supports


@every_method
@pytest.mark.parametrize(
    ("among", "truth"), [("all", 2), ("treated", 2.6), ("untreated", 1.4), ("overlap", 2)]
)
def test_each_population(method, among, truth):
    if result := honoured(method, among in supports(method).populations, case_a(8000), among=among):
        assert_near(result, truth, within=0.12)


@every_method
def test_groups(method):
    groups = effect(case_a(8000), method=method).by("W")
    assert groups["W"].tolist() == [0, 1]
    assert groups["value"].tolist() == pytest.approx([1, 3], abs=0.15)
    assert groups["std_error"].tolist() == pytest.approx([0.04, 0.04], rel=0.25)


@every_method
def test_weights_change_the_population_and_their_scale_changes_nothing(method):
    data = case_a(8000).assign(w=lambda d: 1 + 8 * d["W"], big=lambda d: 1000.0 * d["w"])
    if result := honoured(method, supports(method).weights, data, weights="w"):
        assert_near(result, 2.8, within=0.15)
        rescaled = effect(data, method=method, weights="big")
        assert (rescaled.value, rescaled.std_error) == pytest.approx(
            (result.value, result.std_error)
        )


@every_method
def test_a_zero_weight_removes_the_row(method):
    data = case_b(600).assign(w=lambda d: (d.index % 3 > 0) * 1.0)
    if result := honoured(method, supports(method).weights, data, weights="w"):
        assert result.value == pytest.approx(effect(data[data["w"] > 0], method=method).value)
        assert "200 rows have a weight of zero" in result.notes[0]


@every_method
def test_clusters(method):
    rng = np.random.default_rng(1)
    school = np.repeat(np.arange(100), 50)
    data = pd.DataFrame({"school": school, "T": school % 2, "W": rng.normal(size=5000)})
    data["Y"] = data["T"] + rng.normal(size=100)[school] + rng.normal(size=5000)
    if result := honoured(method, supports(method).clusters, data, cluster="school"):
        assert result.std_error == pytest.approx(0.20, rel=0.2)
        assert_near(result, 1, within=0.6)


@every_method
def test_missing_outcomes_are_modelled_and_the_assumption_is_stated(method):
    data = case_a(16_000)
    lost = (data["W"] == 1) & (np.random.default_rng(1).random(len(data)) < 0.8)
    data.loc[lost, "Y"] = np.nan
    if result := honoured(method, supports(method).missing_outcomes, data):
        assert_near(result, 2, within=0.12)
        assert result.n == len(data)
        assert any("Missing at random" in line for line in result.assumptions)
    dropped = effect(data, method=method, missing="drop")
    assert_near(dropped, 4 / 3, within=0.12)
    assert f"{lost.sum():,} rows were dropped" in str(dropped)


@every_method
@pytest.mark.parametrize("case", [case_a, case_b])
def test_row_order_and_frame_library_change_nothing(method, case):
    data = case(500)
    untouched, expected = data.copy(deep=True), effect(data, method=method)
    for other in (data[::-1], pl.from_pandas(data.sample(frac=1, random_state=1)), pa.table(data)):
        result = effect(other, method=method)
        assert (result.value, result.std_error) == (expected.value, expected.std_error)
    pd.testing.assert_frame_equal(data, untouched)


@every_method
def test_given_folds_are_used_whatever_the_row_order(method):
    data = case_b(300).assign(fold=np.arange(300) % 3)
    if result := honoured(method, supports(method).folds, data, folds="fold"):
        assert effect(data[::-1], method=method, folds="fold").to_dict() == result.to_dict()
        assert result.value != effect(data, method=method, folds=3).value


@every_method
def test_location_and_scale(method):
    data = case_b(800)
    expected = effect(data, method=method)
    for moved in (data.assign(Y=data["Y"] + 100), data.assign(W=data["W"] * 1e6 + 1e7)):
        result = effect(moved, method=method)
        assert result.value == pytest.approx(expected.value, rel=1e-6)
        assert result.std_error == pytest.approx(expected.std_error, rel=1e-6)


@every_method
def test_no_overlap_gives_no_number(method):
    data = case_b(1000)
    data["signup_month"] = data["T"] * (1 + data.index % 12)
    with pytest.raises(wf.NoOverlap, match="signup_month") as refusal:
        adjusted(data, "T", "Y", ["W", "signup_month"], method=method)
    assert refusal.value.supported == ()


@every_method
def test_results_convert_print_and_pickle(method):
    result = effect(case_b(400), method=method)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["value"] == result.value
    assert "95% interval" in str(result) and "<table>" in result._repr_html_()
    restored = pickle.loads(pickle.dumps(result))
    assert restored.to_dict() == result.to_dict()


def test_other_processes_hash_seeds_and_thread_counts_agree():
    program = (
        "from support import *; data = case_b(600).assign(C=list('abc') * 200)\n"
        f"fits = [adjusted(data, 'T', 'Y', {{'W', 'C'}}, method=m) for m in {METHODS}]\n"
        "print([(fit.value, fit.std_error) for fit in fits], fits[0].conditional().tolist())"
    )
    outputs = {
        subprocess.run(
            [sys.executable, "-c", program],
            env=os.environ | {"PYTHONHASHSEED": n, "WHYFOR_THREADS": n, "OMP_NUM_THREADS": n},
            cwd=Path(__file__).parents[1],
            capture_output=True,
            check=True,
        ).stdout
        for n in ("1", "3")
    }
    assert len(outputs) == 1
