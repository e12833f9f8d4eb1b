"""Accuracy of the effects for rows, and whether the intervals and tests on them keep their word."""

import warnings

import numpy as np
import pandas as pd

import whyfor as wf
from benchmarks.accuracy import identify, replications
from benchmarks.estimators import TREES, econml_model
from benchmarks.harness import SHARED, coverage_cells, header, row
from whyfor.estimation import Forest

COLUMNS = [f"x{j}" for j in range(5)]


def simulate(rows, seed, slope, rare=False):
    """The effect is 1 + slope * x0. With `rare`, few are treated and they are far noisier."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(5, rows))
    t = rng.random(rows) < 1 / (1 + np.exp(2 * rare - 0.5 * (x[0] + x[1])))
    effect = 1 + slope * x[0]
    y = x[0] + 2 * x[1] + x[2] + t * effect + rng.normal(size=rows) * (1 + 4 * rare * t)
    return pd.DataFrame(dict(zip(COLUMNS, x, strict=True)) | {"t": t, "y": y, "effect": effect})


def root_pehe(effects, data):
    return float(np.sqrt(np.mean((effects - (data["mu1"] - data["mu0"])) ** 2)))


def run_accuracy():
    if not SHARED.exists():
        print("Skipped: needs the ACIC and IHDP files in ../shared/data.")
        return
    scores = {}
    for name, data, covariates in replications():
        default, forest = (
            wf.estimate(identify(covariates), data, method=method, extrapolate=True)
            for method in (None, Forest(trees=TREES))
        )
        x = pd.get_dummies(data[covariates]).to_numpy(float)
        with warnings.catch_warnings(action="ignore"):
            peer = econml_model("forest", TREES).fit(data["y"], data["t"], X=x)
        effects = (default.conditional(), forest.conditional(), peer.effect(x))
        widths = np.diff([forest.interval(), default.interval()]).ravel()
        scores.setdefault(name, []).append([*(root_pehe(e, data) for e in effects), *widths])
    header("Data", "Default", "`forest`", "EconML's forest", "Width: `forest`", "Width: `aipw`")
    for name, results in scores.items():
        row(name, *map(float, np.mean(results, axis=0)))


def run_matching(runs=300):
    header("Method", "Data", "Among", "Coverage", "Runs", "Within 93% to 97%")
    for rare, among in [(False, "all"), (True, "treated")]:
        population = simulate(2_000_000, 0, 1, rare)
        truth = population["effect"][population["t"] | (among == "all")].mean()
        for method in ("matching", "propensity_matching", "stratification"):
            samples = (simulate(1_000, seed, 1, rare) for seed in range(1, runs + 1))
            fits = (wf.estimate(identify(COLUMNS), d, method=method, among=among) for d in samples)
            hits = sum(low < truth < high for low, high in (fit.interval() for fit in fits))
            row(f"`{method}`", "few, noisy treated" if rare else "even arms", among,
                *coverage_cells(hits, runs))  # fmt: skip


def run_decisions(runs=60):
    """Truths are for the rules that were chosen, which is what the intervals are about."""
    header("Slope", "Test rejects", "Quantiles", "Uplift", "Policy's gain", "Forest's rows")
    for slope in (0, 0.2, 1):
        results = []
        for seed in range(runs):
            data = simulate(1_000, seed, slope)
            effect = wf.estimate(identify(COLUMNS), data)
            found, truth = effect.heterogeneity(), data["effect"].to_numpy()
            ordered = truth[effect.study.design.rows]
            groups = [ordered[(found.ranks * 5).astype(int) == k].mean() for k in range(5)][::-1]
            lead = 0.5 * (ordered[found.ranks < 0.5].mean() - ordered.mean())
            policy, fresh = effect.policy(cost=1), simulate(5_000, runs + seed, slope)
            gain = np.mean(policy.treats(fresh) * (fresh["effect"] - 1))
            quantiles, half = found.calibration(), found.uplift(2).iloc[0]
            rows = Forest().row_effects(effect._variation(()).signals)
            values, errors = rows.with_errors(effect.study.design.covariates)
            results.append(
                [
                    found.varies,
                    np.mean((quantiles["low"] < groups) & (groups < quantiles["high"])),
                    half["over_random_low"] <= lead <= half["over_random_high"],
                    policy.gain.interval(0.95)[0] <= gain <= policy.gain.interval(0.95)[1],
                    np.mean(np.abs(values - ordered) < 1.96 * errors),
                ]
            )
        row(slope, *(f"{share:.0%}" for share in np.mean(results, axis=0)))


def run(*parts):
    jobs = {"accuracy": run_accuracy, "matching": run_matching, "decisions": run_decisions}
    for part in parts or jobs:
        jobs[part]()
        print()
