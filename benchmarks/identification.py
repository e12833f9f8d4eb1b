"""The time to identify an effect by every strategy, beside peers and as graphs grow.

Parts: `identification:peers` and `identification:growth`.
"""

import random
import signal
import statistics
from contextlib import suppress
from functools import partial

from benchmarks.harness import SHARED, header, measure, row

PEERS = ["dowhy==0.14", "antecedent", "statspai"]
CAP_SECONDS = 3
GRAPHS = 5


def random_graph(size, seed, hidden=False):
    """Two parents a node, among the 30 before it. The treatment is a cause of the outcome.

    With `hidden`, one pair in twenty nodes shares a hidden cause, as treatment and outcome do.
    """
    draw = random.Random(seed)
    parents = {j: draw.sample(range(max(0, j - 30), j), min(j, 2)) for j in range(size)}
    treatment = outcome = size - 1
    while treatment > size // 2:
        treatment = max(parents[treatment])
    edges = [(f"v{i}", f"v{j}") for j, some in parents.items() for i in some]
    pairs = [(treatment, outcome), *(draw.sample(range(size), 2) for _ in range(size // 20))]
    edges += [(f"u{k}", f"v{j}") for k, pair in enumerate(pairs) for j in pair if hidden]
    return edges, f"v{treatment}", f"v{outcome}"


def _every_strategy(edges, treatment, outcome, first_only=False):
    import whyfor as wf

    graph = wf.Graph([tuple(edge) for edge in edges])
    graph = graph.hide([node for node in graph.nodes if node.startswith("u")])

    def job():
        try:
            estimand = wf.identify(graph, treatment, outcome)
        except wf.NotIdentified:
            return ["not identified"]
        return [one.strategy for one in (estimand, *(() if first_only else estimand.alternatives))]

    return job


def ours(size, seed, hidden=False):
    return _every_strategy(*random_graph(size, seed, hidden))


def chain(size):
    edges = [(f"v{i}", f"v{i + 1}") for i in range(size - 1)]
    return _every_strategy([*edges, ("u", "v1"), ("u", f"v{size - 1}")], "v1", f"v{size - 1}")


def munin():
    import whyfor as wf

    graph = wf.Graph.read(SHARED / "graphs" / "munin.csv")
    outcome = max(graph.nodes, key=lambda node: (len(graph.ancestors(node)), node))
    causes = sorted(graph.ancestors(outcome), key=graph.order.index)
    return _every_strategy(graph.edges, causes[len(causes) // 2], outcome)


def _capped(work):
    def stop(*_):
        raise KeyboardInterrupt

    def job():
        signal.signal(signal.SIGALRM, stop)
        signal.alarm(CAP_SECONDS)
        with suppress(KeyboardInterrupt):
            work()
        signal.alarm(0)

    return job


def dowhy(size):
    import networkx as nx
    from dowhy.causal_identifier import EstimandType, identify_effect_auto

    def prepare(edges, treatment, outcome):
        graph, kind = nx.DiGraph(edges), EstimandType.NONPARAMETRIC_ATE
        return lambda: identify_effect_auto(graph, [treatment], [outcome], list(graph), kind)

    return _each(prepare, size)


def antecedent(size):
    import antecedent as peer

    def prepare(edges, treatment, outcome):
        names, query = [f"v{i}" for i in range(size)], peer.AverageEffect(treatment, outcome)
        graph = peer.Dag.from_edges(names, edges)
        return lambda: peer.identify(graph=graph, query=query)

    return _each(prepare, size)


def statspai(size):
    import statspai as peer

    def prepare(edges, treatment, outcome):
        graph = peer.dag("; ".join(f"{a} -> {b}" for a, b in edges))
        return lambda: peer.identify(graph, treatment, outcome)

    return _each(prepare, size)


def whyfor(size, first_only):
    return _each(partial(_every_strategy, first_only=first_only), size)


def _each(prepare, size):
    """Seconds for each graph: the best of up to five runs, while those are quick."""
    import time

    def seconds(work):
        times = []
        while len(times) < 5 and sum(times) < 0.5:
            start = time.perf_counter()
            _capped(work)()
            times.append(time.perf_counter() - start)
        return min(times)

    return lambda: [seconds(prepare(*random_graph(size, seed))) for seed in range(GRAPHS)]


def _peers():
    header("Nodes", "whyfor, ms", "Peer", "Peer, ms", "Median ratio", "Least ratio", "Capped")
    for size in (50, 200):
        for job in (dowhy, antecedent, statspai):
            # Only DoWhy looks for every strategy. The others stop at one answer.
            own = measure(whyfor, repeats=1, size=size, first_only=job is not dowhy).result
            theirs = measure(job, peer=True, repeats=1, size=size).result
            ratios = [a / b for a, b in zip(theirs, own, strict=True)]
            medians = [f"{1e3 * statistics.median(some):,.2f}" for some in (own, theirs)]
            summary = [f"{pick(ratios):,.1f}" for pick in (statistics.median, min)]
            capped = sum(one >= CAP_SECONDS for one in theirs)
            row(size, medians[0], job.__name__, medians[1], *summary, f"{capped} of {GRAPHS}")


def _growth():
    header("Graph", "Nodes", "ms", "Microseconds a node", "Strategies")
    jobs = [("random", n, ours, {"size": n, "seed": 0}) for n in (100, 1_000, 10_000)]
    jobs += [("random, hidden causes", n, ours, {**a, "hidden": True}) for _, n, _, a in jobs]
    jobs += [("confounded chain", n, chain, {"size": n}) for n in (100, 1_000, 10_000)]
    jobs += [("munin", 1_041, munin, {})] * (SHARED / "graphs" / "munin.csv").exists()
    for title, size, job, arguments in jobs:
        timing = measure(job, **arguments)
        each = f"{1e6 * timing.seconds / size:.0f}"
        row(title, f"{size:,}", f"{1e3 * timing.seconds:,.1f}", each, ", ".join(timing.result))


def run(*parts):
    for name, part in {"peers": _peers, "growth": _growth}.items():
        if not parts or name in parts:
            part()
            print()
