import numpy as np
import pandas as pd
import pytest
from support import logistic

import whyfor as wf
from whyfor.refutation import Sensitivity, Subset


def regions(n=1500):
    rng = np.random.default_rng(0)
    code = rng.integers(3, size=n)
    t = rng.random(n) < logistic(code - 1.0)
    dummies = {f"in_{name}": (code == j) * 1.0 for j, name in enumerate("abc")}
    columns = {"region": np.array(list("abc"))[code], "T": t, "Y": t + code + rng.normal(size=n)}
    return pd.DataFrame(columns | dummies)


def analysis(data, covariates, **options):
    return wf.analyze(data, f"{{{covariates}}} -> {{T Y}}; T -> Y", "T", "Y", **options)


@pytest.mark.parametrize("method", ["regression", "aipw"])
def test_the_dummies_of_a_category_are_as_strong_as_the_category(method, tmp_path):
    whole = analysis(regions(), "region", method=method).checks["sensitivity"].details
    split = analysis(regions(), "in_a in_b in_c", method=method)
    details = split.checks["sensitivity"].details
    assert details["benchmark"] == "in_a, in_b and in_c together"
    tolerance = 1e-3 if method == "regression" else 0.1
    assert details["times_to_erase"] == pytest.approx(whole["times_to_erase"], rel=tolerance)
    split.save(tmp_path / "report.html")
    assert details["benchmark"] in (tmp_path / "report.html").read_text("utf-8")


def test_rounding_does_not_refute_an_exact_absence_of_effect():
    rng = np.random.default_rng(0)
    w = rng.normal(size=400)
    data = {"W": w, "T": rng.random(400) < logistic(w), "Y": w}
    assert not analysis(data, "W", method="regression").checks.refuted


def test_a_benchmark_is_matched_like_any_other_name():
    found = analysis(regions(), "region", method="regression", checks=Sensitivity("Region"))
    assert found.checks[0].details["benchmark"] == "region"


def test_a_fraction_must_be_a_number():
    with pytest.raises(wf.OptionError, match="fraction"):
        Subset("half")


def test_the_e_value_of_a_slope_does_not_depend_on_the_units_of_the_dose():
    w, dose, noise = np.random.default_rng(0).normal(size=(3, 500))
    metres, centimetres = (
        analysis(
            {"W": w, "T": unit * (w + dose), "Y": dose + w + noise},
            "W",
            method="regression",
            checks="sensitivity",
        ).checks[0]
        for unit in (1, 100)
    )
    for key in ("e_value", "e_value_interval"):
        assert centimetres.details[key] == pytest.approx(metres.details[key])
    assert "The E-value, from T" in metres.evidence[-1]
