"""Estimates with their intervals, beside the peers that give the same ones."""

import numpy as np

from benchmarks import strategies as models
from benchmarks.harness import measure, speed_header, speed_row

PEERS = ["doubleml", "lightgbm", "statspai"]
EXTRA = [f"X{j}" for j in range(9)]
COVARIATES = ["W", *EXTRA]
CASES = {
    "instrument": (models.compliers, "Z0 -> T -> Y; T <-> Y; @ -> {Z0 T Y}", "total"),
    "mediation": (models.curved_front_door, "T -> {M Y}; M -> Y; @ -> {T M Y}", "indirect"),
    "front door": (models.curved_front_door, f"{models.FRONT}; @ -> {{T M Y}}", "total"),
}


def _data(case, rows):
    import pandas as pd

    random = np.random.default_rng(0)
    columns = CASES[case][0](random, rows, {})
    return pd.DataFrame(columns | {name: random.normal(size=rows) for name in EXTRA})


def ours(case, rows, method):
    import whyfor as wf

    data, (_, graph, effect) = _data(case, rows), CASES[case]
    graph = graph.replace("@", "{" + " ".join(COVARIATES) + "}")
    estimand = wf.identify(graph, "T", "Y", effect=effect)
    return lambda: wf.estimate(estimand, data, method=method).interval()


def statspai(case, rows):
    import statspai as peer

    data = _data(case, rows)
    if case == "instrument":
        formula = f"Y ~ (T ~ Z0) + {' + '.join(COVARIATES)}"
        return lambda: float(peer.ivreg(formula, data, robust="hc1").params["T"])
    if case == "mediation":
        options = {"inference": "delta"}
        return lambda: peer.mediate(data, "Y", "T", "M", COVARIATES, **options).estimate
    # Its only interval is a bootstrap, of 500 resamples by default.
    return lambda: peer.front_door(data, "Y", "T", "M", COVARIATES, n_boot=20, seed=0).estimate


def doubleml(case, rows):
    import doubleml as peer
    from lightgbm import LGBMClassifier, LGBMRegressor

    def work():
        data = peer.DoubleMLData(frame, "Y", "T", COVARIATES, "Z0")
        learners = LGBMRegressor(verbose=-1), *(LGBMClassifier(verbose=-1) for _ in range(2))
        return peer.DoubleMLIIVM(data, *learners).fit().coef

    frame = _data(case, rows)
    return work


def run(*parts):
    speed_header()
    for rows in (2_000, 100_000):
        for title, case, method, peer in [
            ("Two-stage least squares", "instrument", "regression", statspai),
            ("Complier effect, boosted", "instrument", None, doubleml),
            ("Linear mediation", "mediation", "regression", statspai),
            ("Linear front door", "front door", "regression", statspai),
        ]:
            if all(part in title for part in parts):
                repeats = 1 if rows > 2_000 and title.endswith(("boosted", "door")) else 3
                own = measure(ours, case=case, rows=rows, method=method, repeats=max(repeats, 2))
                theirs = measure(peer, peer=True, case=case, rows=rows, repeats=repeats)
                speed_row(f"{title}, {rows:,} rows", own, peer.__name__, theirs)
