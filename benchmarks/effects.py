"""Speed and memory of estimating and checking an adjusted effect, beside the peers."""

import subprocess
import sys

from benchmarks.harness import PEER_PYTHON, header, measure, row, speed_header, speed_row

PEERS = ["dowhy==0.14", "doubleml", "lightgbm", "statspai", "antecedent"]
COVARIATES = [f"x{j}" for j in range(10)]
EDGES = [("t", "y"), *((x, end) for x in COVARIATES for end in "ty")]
EFFECT = 2


def simulate(rows, seed=0):
    """Ten confounders, with curves and an interaction in both treatment and outcome."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(seed)
    x = rng.normal(size=(10, rows))
    log_odds = 0.25 * x[:6].sum(axis=0) + 0.3 * np.abs(x[6]) + 0.3 * x[1] * x[2] - 0.3
    t = (rng.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(int)
    baseline = x.sum(axis=0) + np.sin(2 * x[0]) + 0.5 * x[6] ** 2 + x[1] * x[2]
    y = baseline + t * (EFFECT + 0.5 * x[3]) + rng.normal(size=rows)
    return pd.DataFrame(dict(zip(COVARIATES, x, strict=True)) | {"t": t, "y": y}, copy=False)


def ours(rows, method, checks=(), seed=0):
    import whyfor as wf

    data = simulate(rows, seed)
    method = wf.estimation.AIPW("linear", "linear") if method == "linear aipw" else method

    def job():
        effect = wf.estimate(wf.identify(EDGES, "t", "y"), data, method=method)
        if checks:
            wf.refute(effect, checks, simulations=100)
        return effect.value, effect.interval()

    return job


def dowhy_regression(rows):
    import dowhy

    data = simulate(rows)

    def job():
        model = dowhy.CausalModel(data, "t", "y", common_causes=COVARIATES)
        estimand = model.identify_effect(proceed_when_unidentifiable=True)
        effect = model.estimate_effect(estimand, method_name="backdoor.linear_regression")
        for check in ("placebo_treatment_refuter", "random_common_cause", "data_subset_refuter"):
            model.refute_estimate(estimand, effect, method_name=check, num_simulations=100)
        return [effect.value]

    return job


def doubleml(rows, seed=0):
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    data, learners = simulate(rows, seed), (LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1))
    return lambda: DoubleMLIRM(DoubleMLData(data, "y", "t", COVARIATES), *learners).fit().coef


def statspai(rows, method):
    import statspai

    data, options = simulate(rows), {"se_method": "sandwich"} if method == "ipw" else {}
    return lambda: getattr(statspai, method)(data, "y", "t", COVARIATES, **options).estimate


def antecedent(rows, estimator):
    import antecedent

    data, query = simulate(rows).astype(float), antecedent.AverageEffect("t", "y")
    options = {"estimator": estimator, "refute": "none", "bootstrap": 0}
    return lambda: str(antecedent.analyze(data, graph=EDGES, query=query, **options))[:0]


def start(python, program):
    return lambda: subprocess.run([python, "-c", program], check=True).returncode


def peak_memory(method):
    """Megabytes at the peak, less the imports. The table itself counts."""
    import resource

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    ours(500, method)()
    before = peak()
    job = ours(1_000_000, method)
    return lambda: job() and peak() - before


def run(*parts):
    parts = parts or ("checks", "estimators", "error", "import", "memory")
    if {"checks", "estimators", "import"} & set(parts):
        speed_header()
    for rows in (100_000, 2_000) if "checks" in parts else ():
        checks = ["placebo", "random_common_cause", "subset"]
        timing = measure(ours, rows=rows, method="regression", checks=checks)
        peer = measure(dowhy_regression, peer=True, repeats=1, rows=rows)
        speed_row(f"`regression` and three checks, {rows:,} rows", timing, "DoWhy", peer)
    for rows in (100_000, 2_000) if "estimators" in parts else ():
        for method, rivals in {
            "aipw": [("DoubleML", doubleml, {})],
            "linear aipw": [
                ("statspai", statspai, {"method": "aipw"}),
                ("antecedent", antecedent, {"estimator": "aipw"}),
            ],
            "weighting": [
                ("statspai", statspai, {"method": "ipw"}),
                ("antecedent", antecedent, {"estimator": "propensity.weighting"}),
            ],
        }.items():
            timing = measure(ours, rows=rows, method=method)
            for name, job, options in rivals:
                peer = measure(job, peer=True, rows=rows, **options)
                speed_row(f"`{method}`, {rows:,} rows", timing, name, peer)
    if "import" in parts:
        peer = measure(start, python=PEER_PYTHON, program="import dowhy")
        for program in ("import whyfor", "from whyfor import analyze"):
            speed_row(
                f"`{program}`",
                measure(start, python=sys.executable, program=program),
                "DoWhy",
                peer,
            )
    if "error" in parts:
        print()
        header("Default estimate, 100,000 rows", "Root mean squared error, 10 samples")
        for name, job, options in [
            ("whyfor", ours, {"method": "aipw"}),
            ("DoubleML", doubleml, {"peer": True}),
        ]:
            runs = [measure(job, repeats=1, rows=100_000, seed=s, **options) for s in range(1, 11)]
            row(name, (sum((one.result[0] - EFFECT) ** 2 for one in runs) / len(runs)) ** 0.5)
    if "memory" in parts:
        print()
        header("1,000,000 rows", "Seconds", "Peak, MB", "Times the 12 columns")
        for method in ("aipw", "regression", "weighting", "dml"):
            timing = measure(peak_memory, repeats=1, method=method)
            row(f"`{method}`", timing.seconds, round(timing.result), timing.result / (96e6 / 2**20))
