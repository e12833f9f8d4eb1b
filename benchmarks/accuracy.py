"""The default estimate among the treated, on public data with a known truth."""

import numpy as np
import pandas as pd

import whyfor as wf
from benchmarks.harness import SHARED, header, row


def replications():
    """Each data set's name, table, and covariates. The table has t, y, mu0 and mu1."""
    covariates = pd.read_csv(SHARED / "acic2016" / "x.csv")
    for path in sorted(SHARED.glob("acic2016/zymu_*.csv")):
        data = covariates.join(pd.read_csv(path).rename(columns={"z": "t"}))
        yield "ACIC 2016", data, list(covariates)
    for path in sorted(SHARED.glob("ihdp/ihdp_*.csv")):
        data = pd.read_csv(path).rename(columns={"treatment": "t", "y_factual": "y"})
        yield "IHDP", data, [name for name in data if name.startswith("x")]


def identify(covariates):
    return wf.identify([("t", "y"), *((x, end) for x in covariates for end in "ty")], "t", "y")


def run():
    if not SHARED.exists():
        print("Skipped: needs the ACIC and IHDP files in ../shared/data.")
        return
    scores = {}
    for name, data, covariates in replications():
        effect = wf.estimate(identify(covariates), data, among="treated")
        truth, (low, high) = (data["mu1"] - data["mu0"])[data["t"] == 1].mean(), effect.interval()
        scores.setdefault(name, []).append(
            (abs(effect.value - truth), low < truth < high, high - low)
        )
    header("Data", "Mean absolute error", "Intervals that cover", "Mean width")
    for name, results in scores.items():
        errors, covered, widths = np.array(results).T
        row(name, errors.mean(), f"{covered.sum():.0f} of {len(covered)}", widths.mean())
