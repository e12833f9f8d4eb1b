"""Matching and its checks beside DoWhy, the error of rows' effects beside EconML, and memory."""

from benchmarks.corners_methods import TREES, econml_model
from benchmarks.effects import COVARIATES, EDGES, EFFECT, ours, simulate
from benchmarks.harness import header, measure, row, speed_header, speed_row

PEERS = ["dowhy==0.14", "econml", "lightgbm"]
CHECKS = {
    "placebo": "placebo_treatment_refuter",
    "random_common_cause": "random_common_cause",
    "subset": "data_subset_refuter",
}
# DoWhy's time grows in step with its replicates, so a few are timed and the rest are scaled.
TIMED_REPLICATES = 5


def dowhy(rows, method, replicates=0, interval=False):
    import dowhy

    data = simulate(rows).astype({"t": bool})
    options = {"confidence_intervals": True, "method_params": {"num_simulations": replicates}}
    options = options if interval else {}

    def job():
        model = dowhy.CausalModel(data.copy(), "t", "y", common_causes=COVARIATES)
        estimand = model.identify_effect(proceed_when_unidentifiable=True)
        effect = model.estimate_effect(estimand, f"backdoor.{method}", **options)
        for check in CHECKS.values() if replicates and not interval else ():
            model.refute_estimate(estimand, effect, check, num_simulations=replicates)
        return [effect.value]

    return job


def error_of(effects, data):
    return float(((effects - (EFFECT + 0.5 * data["x3"])) ** 2).mean() ** 0.5)


def our_rows(rows, method, same_learner=False):
    """The average effect with its interval, and then an effect for every row."""
    from lightgbm import LGBMRegressor

    import whyfor as wf
    from whyfor.estimation import ESTIMATORS, Forest

    data, settings = simulate(rows), Forest(trees=TREES) if method == "forest" else method
    if same_learner:
        learner = LGBMRegressor(verbose=-1, n_jobs=1)
        stages = {"effect_model": learner} if hasattr(ESTIMATORS[method], "effect_model") else {}
        settings = type(ESTIMATORS[method])(learner, "linear", **stages)

    def job():
        effect = wf.estimate(wf.identify(EDGES, "t", "y"), data, method=settings)
        return error_of(effect.conditional(data), data)

    return job


def econml_rows(rows, method):
    data = simulate(rows)
    x = data[COVARIATES].to_numpy()
    econml_model(method)
    return lambda: error_of(econml_model(method).fit(data["y"], data["t"], X=x).effect(x), data)


def peak_memory(method):
    """Megabytes at the process's peak, with the imports and the table."""
    import resource

    import numpy as np

    import whyfor as wf

    data, random = simulate(1_000_000), np.random.default_rng(1)
    data = data.assign(**{f"v{j}": random.normal(size=len(data)) for j in range(10)})
    edges = [*EDGES, *((f"v{j}", end) for j in range(10) for end in "ty")]

    def job():
        settings = wf.estimation.Forest(trees=TREES) if method == "forest" else method
        effect = wf.estimate(wf.identify(edges, "t", "y"), data, method=settings)
        if method == "forest":
            effect.conditional_intervals(data[:100_000])
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    return job


def scaled(replicates, **arguments):
    once = measure(dowhy, peer=True, repeats=1, **arguments | {"interval": False})
    some = measure(dowhy, peer=True, repeats=1, replicates=TIMED_REPLICATES, **arguments)
    each = (some.seconds - once.seconds) / TIMED_REPLICATES
    return type(once)(once.seconds + each * replicates, once.result)


def run_matching():
    speed_header()
    timing = measure(ours, repeats=2, rows=100_000, method="propensity_matching", checks=[*CHECKS])
    peer = scaled(100, rows=100_000, method="propensity_score_matching")
    speed_row("`propensity_matching` and three checks, 100,000 rows", timing, "DoWhy", peer)
    timing = measure(ours, rows=10_000, method="matching")
    peer = measure(dowhy, peer=True, repeats=1, rows=10_000, method="distance_matching")
    speed_row("`matching`, 10,000 rows", timing, "DoWhy, no interval", peer)
    timing = measure(ours, rows=100_000, method="stratification")
    peer = scaled(399, rows=100_000, method="propensity_score_stratification", interval=True)
    speed_row("`stratification` with an interval, 100,000 rows", timing, "DoWhy", peer)


def run_learners(jobs, **options):
    header("Job", "whyfor, s", "EconML, s", "Ratio", "whyfor's error", "EconML's error")
    for method, rows in jobs:
        timing = measure(our_rows, repeats=2, rows=rows, method=method, **options)
        peer = measure(econml_rows, peer=True, repeats=2, rows=rows, method=method)
        ratio = f"{peer.seconds / timing.seconds:.1f}"
        title = f"`{method}`, {rows:,} rows"
        row(title, timing.seconds, peer.seconds, ratio, timing.result, peer.result)


def run_memory():
    header("1,000,000 rows by 20 covariates", "Seconds", "Peak, MB")
    for method in ("propensity_matching", "forest"):
        timing = measure(peak_memory, repeats=1, method=method)
        row(f"`{method}`", timing.seconds, round(timing.result))


def run(*parts):
    learners = [(f"{kind}_learner", 100_000) for kind in ("s", "t", "x", "r", "dr")]
    jobs = {
        "matching": run_matching,
        "learners": lambda: run_learners(learners),
        "same": lambda: run_learners(learners, same_learner=True),
        "forest": lambda: run_learners([("forest", 20_000)]),
        "memory": run_memory,
    }
    for part in parts or jobs:
        jobs[part]()
        print()
