"""How often the checks refute sound and broken analyses, and how long they take.

Parts: regression, default, large, dowhy, cost, speed, graph.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from benchmarks.checks_cases import BROKEN, CASES, SOUND, UNTESTABLE
from benchmarks.harness import header, measure, row, speed_header, speed_row

PEERS = ["dowhy==0.14"]

ROWS, RUNS = 2_000, 200
LARGE_ROWS, LARGE_RUNS = 100_000, 20
DOWHY_RUNS, DOWHY_SIMULATIONS = 5, 20
DOWHY_PATIENCE = 15
DEFAULT_SET = ["graph", "overlap", "balance", "specification", "agreement", "placebo"]
DEFAULT_SET += ["random_common_cause", "subset"]
OPTIONAL = ["bootstrap", "dummy_outcome", "simulated_outcome"]
DOWHY_NAMES = {
    "placebo": "placebo_treatment_refuter",
    "random_common_cause": "random_common_cause",
    "subset": "data_subset_refuter",
    "bootstrap": "bootstrap_refuter",
    "dummy_outcome": "dummy_outcome_refuter",
}


def rates(case, method, rows, runs, optional=()):
    """For each check, how many runs it refuted and how many it applied to."""
    import whyfor as wf
    from whyfor.refutation import SimulatedOutcome

    extra = [SimulatedOutcome(methods=()) if n == "simulated_outcome" else n for n in optional]
    refuted, applied = Counter(), Counter(default=runs)
    for seed in range(runs):
        one = case(np.random.default_rng([seed, rows]), rows)
        try:
            found = wf.analyze(
                one.data, one.graph, "T", "Y", method=method, seed=seed, **one.options
            )
        except wf.NoOverlap:
            refuted.update(["default", "overlap"])
            applied.update(["overlap"])
            continue
        results = [*found.checks, *wf.refute(found.effect, extra, seed=seed)]
        refuted["default"] += found.checks.refuted
        refuted.update(one.name for one in results if one.verdict == "refuted")
        applied.update(one.name for one in results if one.verdict != "not applicable")
    return refuted, applied


def rate_table(cases, method, rows, runs, optional=()):
    from scipy.stats import binom

    names = ["default", *DEFAULT_SET, *optional]
    print(f"\n{method or 'The default method'}, {rows:,} rows, {runs} runs a cell\n")
    header("Analysis", *names, "Target")
    for case in cases:
        refuted, applied = rates(case, method, rows, runs, optional)
        if case in SOUND:
            met = binom.sf(refuted["default"] - 1, runs, 0.05) > 0.05
            target = f"at most 5%: {'met' if met else 'missed'}"
        else:
            target = f"at least 90%: {'met' if refuted['default'] >= 0.9 * runs else 'missed'}"
        cells = [f"{refuted[n] / applied[n]:.1%}" if applied[n] else "-" for n in names]
        row(case.__name__, *cells, "not detectable" if case in UNTESTABLE else target)


def _dowhy_estimate(data, graph):
    import networkx as nx
    import pandas as pd
    from dowhy import CausalModel

    model = CausalModel(pd.DataFrame(data), "T", "Y", graph=nx.DiGraph(graph))
    estimand = model.identify_effect(proceed_when_unidentifiable=True)
    return model, estimand, model.estimate_effect(estimand, "backdoor.linear_regression")


def dowhy_rates(name, edges):
    def job():
        refuted = Counter()
        for seed in range(DOWHY_RUNS):
            data = CASES[name](np.random.default_rng([seed, ROWS]), ROWS).data
            model, estimand, estimate = _dowhy_estimate(data, edges)
            for check in list(DOWHY_NAMES)[:4]:
                result = model.refute_estimate(
                    estimand, estimate, DOWHY_NAMES[check], num_simulations=DOWHY_SIMULATIONS
                )
                refuted[check] += bool(result.refutation_result["p_value"] < 0.05)
        return refuted

    return job


def dowhy_table():
    import whyfor as wf

    names = list(DOWHY_NAMES)[:4]
    print(f"\nDoWhy's regression, {ROWS:,} rows: refuted of {DOWHY_RUNS} runs\n")
    header("Analysis", *names)
    for name, case in CASES.items():
        graph = wf.Graph(case(np.random.default_rng(0), ROWS).graph)
        if not graph.bidirected and name not in ("curved", "discrete", "heavy_tailed"):
            found = measure(dowhy_rates, peer=True, repeats=1, name=name, edges=graph.edges).result
            row(name, *(found[check] for check in names))


def _ten_confounders(rows):
    rng = np.random.default_rng(0)
    w = rng.normal(size=(10, rows))
    t = (rng.random(rows) < 1 / (1 + np.exp(-0.3 * w.sum(axis=0)))).astype(int)
    data = {f"W{j}": column for j, column in enumerate(w)}
    edges = [("T", "Y"), *((name, end) for name in data for end in "TY")]
    return data | {"T": t, "Y": 2 * t + w.sum(axis=0) + rng.normal(size=rows)}, edges


def _ten_nodes(rows=ROWS):
    rng, names = np.random.default_rng(0), [*"ABCDEFG", "T", "M", "Y"]
    edges = [*pairwise(names), *zip(names[::2], names[3::2], strict=False)]
    data = {}
    for name in names:
        data[name] = rng.normal(size=rows) + sum(0.6 * data[a] for a, b in edges if b == name)
    return data, edges


def analysis_job(rows, method, checked):
    import whyfor as wf

    data, edges = _ten_confounders(rows)
    if checked:
        return lambda: wf.analyze(data, edges, "T", "Y", method=method).checks.refuted
    estimand = wf.identify(edges, "T", "Y")
    return lambda: wf.estimate(estimand, data, method=method).value


def check_job(name):
    import whyfor as wf

    data, edges = _ten_nodes() if name == "graph" else _ten_confounders(ROWS)
    effect = wf.estimate(wf.identify(edges, "T", "Y"), data, method="regression")
    return lambda: wf.refute(effect, name).refuted


def dowhy_check_job(name):
    model, estimand, estimate = _dowhy_estimate(*_ten_confounders(ROWS))
    return lambda: bool(
        model.refute_estimate(estimand, estimate, DOWHY_NAMES[name], num_simulations=100)
    )


def dowhy_graph_job():
    """It runs for minutes, so it is stopped early. The job returns whether it finished."""
    import signal

    import networkx as nx
    import pandas as pd
    from dowhy.gcm.falsify import falsify_graph

    data, edges = _ten_nodes()

    def job():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(DOWHY_PATIENCE)
        try:
            falsify_graph(nx.DiGraph(edges), pd.DataFrame(data), show_progress_bar=False)
        except KeyboardInterrupt:
            return False
        signal.alarm(0)
        return True

    return job


def cost_table():
    header("Method", "Rows", "Estimate, s", "With the default checks, s", "Ratio")
    for method in ("aipw", "regression"):
        for rows in (ROWS, LARGE_ROWS):
            job = {"rows": rows, "method": method, "repeats": 5 if rows == ROWS else 2}
            alone, checked = (
                measure(analysis_job, checked=c, **job).seconds for c in (False, True)
            )
            row(method, f"{rows:,}", alone, checked, f"{checked / alone:.1f}")


def speed_table():
    speed_header()
    for name in DOWHY_NAMES:
        peer = measure(dowhy_check_job, peer=True, repeats=1, name=name)
        speed_row(name, measure(check_job, name=name), "DoWhy", peer)


def graph_speed_table():
    speed_header()
    peer = measure(dowhy_graph_job, peer=True, repeats=1)
    name = "DoWhy" if peer.result else "DoWhy, stopped unfinished"
    speed_row("graph", measure(check_job, name="graph"), name, peer)


def run(*parts):
    # Regression is not sound on curves. The graph check does not depend on the method.
    straight = [case for case in SOUND if case is not CASES["curved"]]
    by_method = [CASES["poor_overlap"], CASES["invalid_instrument"]]
    tables = {
        "regression": lambda: rate_table(
            straight + BROKEN + UNTESTABLE, "regression", ROWS, RUNS, OPTIONAL
        ),
        "default": lambda: rate_table(SOUND + by_method, None, ROWS, RUNS),
        "large": lambda: rate_table(SOUND, None, LARGE_ROWS, LARGE_RUNS),
        "dowhy": dowhy_table,
        "cost": cost_table,
        "speed": speed_table,
        "graph": graph_speed_table,
    }
    for part in parts or tables:
        tables[part]()
