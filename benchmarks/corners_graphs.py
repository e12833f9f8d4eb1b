"""Learning a graph, asking one questions, and stable prediction.

A graph has a node for every ten rows, and two parents a node. The wide one has 500 nodes with 25.
"""

import random
from itertools import combinations, islice

from benchmarks.corners import Case, table

PEERS = ["causal-learn", "antecedent", "lightgbm", "networkx"]
_GRAPHS = ("small", "tenth", "large", "wide")
_LISTED = 200
_STEPS = 300


def linear_table(rows, columns):
    """Two parents a column."""
    import numpy as np

    rng = np.random.default_rng(5)
    values = rng.normal(size=(columns, rows))
    for j in range(2, columns):
        slopes = rng.uniform(0.4, 0.9, 2) * rng.choice([-1, 1], 2)
        values[j] += slopes @ values[rng.choice(j, 2, replace=False)]
        values[j] /= values[j].std()
    return values[rng.permutation(columns)]


def discover(rows, columns, levels, method=None):
    import whyfor as wf

    data = dict(enumerate(linear_table(rows, columns)))
    return lambda: len(wf.discover(data, method=method, resamples=0).edges)


def causal_learn(rows, columns, levels, method):
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.search.PermutationBased.BOSS import boss

    data = linear_table(rows, columns).T.copy()
    if method == "pc":
        return lambda: bool(pc(data, 0.01, show_progress=False))
    return lambda: bool(boss(data, verbose=False))


def discover_mixed(rows, columns, levels):
    import whyfor as wf

    data = table(rows, min(columns, 498), levels)
    return lambda: len(wf.discover(data, resamples=0).edges)


def causal_learn_kernel(rows, columns, levels):
    from causallearn.search.ConstraintBased.PC import pc

    if rows > 2_000:
        raise MemoryError("Its kernels hold a number for each pair of rows.")
    data = table(rows, columns, levels).to_numpy(float)
    return lambda: bool(pc(data, 0.01, "kci", show_progress=False))


def graph_of(rows, columns):
    """Edges, nodes, a treatment and an outcome that it causes."""
    size, count, reach = (columns, 25, columns) if columns > 100 else (rows // 10, 2, 40)
    draw, nodes = random.Random(7), [f"v{j}" for j in range(size)]
    parents = [draw.sample(range(max(0, j - reach), j), min(j, count)) for j in range(size)]
    treatment = size - 1
    while treatment > size // 2:
        treatment = max(parents[treatment])
    edges = [(nodes[i], nodes[j]) for j, some in enumerate(parents) for i in some]
    return edges, nodes, nodes[treatment], nodes[-1]


def ask(rows, columns, levels, call):
    import whyfor as wf

    edges, nodes, treatment, outcome = graph_of(rows, columns)
    graph = wf.Graph(edges)
    given = [node for node in nodes[::3] if node not in (treatment, outcome)]
    roles = {"causal": treatment, "label": outcome, "attributes": given[:: len(given) // 10]}
    return {
        "identify": lambda: wf.identify(graph, treatment, outcome).strategy,
        "adjustment_sets": lambda: len(next(wf.adjustment_sets(graph, treatment, outcome))),
        "d_separated": lambda: graph.d_separated(treatment, outcome, given),
        "independencies": lambda: len(list(islice(graph.independencies(1), _LISTED))),
        "constraints": lambda: len(wf.constraints(graph, **roles)),
    }[call]


def networkx(rows, columns, levels, call):
    import networkx as nx

    edges, nodes, treatment, outcome = graph_of(rows, columns)
    graph = nx.DiGraph(edges)
    given = {node for node in nodes[::3] if node not in (treatment, outcome)}

    def adjustment_set():
        cut = nx.restricted_view(graph, [], list(graph.out_edges(treatment)))
        allowed = set(graph) - nx.descendants(graph, treatment)
        return len(nx.find_minimal_d_separator(cut, treatment, outcome, restricted=allowed))

    def independencies():
        pairs = (p for p in combinations(graph, 2) if p[0] not in nx.all_neighbors(graph, p[1]))
        return len([nx.find_minimal_d_separator(graph, *pair) for pair in islice(pairs, _LISTED)])

    return {
        "adjustment_sets": adjustment_set,
        "d_separated": lambda: nx.is_d_separator(graph, treatment, outcome, given),
        "independencies": independencies,
    }[call]


def antecedent(rows, columns, levels, call):
    import antecedent as peer

    edges, nodes, treatment, outcome = graph_of(rows, columns)
    graph, query = peer.Dag.from_edges(nodes, edges), peer.AverageEffect(treatment, outcome)
    return lambda: bool(peer.identify(graph=graph, query=query))


def shifted(rows, columns, levels, classifies):
    """Features, a label, and an attribute that follows the label and shows in a feature."""
    import numpy as np

    data, rng = table(rows, columns, levels), np.random.default_rng(2)
    y = data.pop("y").to_numpy()
    mark = (y > np.median(y)) ^ (rng.random(rows) < 0.15)
    data = data.copy().assign(ink=mark + rng.normal(0, 0.3, rows))
    return data, 1 * (y > np.median(y)) if classifies else y, mark


def stable(rows, columns, levels, classifies):
    import whyfor as wf

    X, y, mark = shifted(rows, columns, levels, classifies)
    kind = wf.StableClassifier if classifies else wf.StableRegressor
    model = kind(wf.constraints({"mark": "causal"}))
    return lambda: len(model.fit(X, y, attributes={"mark": mark}).predict(X))


def plain_trees(rows, columns, levels, classifies):
    """No library does this job, so the peer is LightGBM's default fit, which ignores the shift."""
    import lightgbm

    X, y, _ = shifted(rows, columns, levels, classifies)
    model = (lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor)(verbosity=-1)
    return lambda: len(model.fit(X, y).predict(X))


def train(rows, columns, levels):
    import numpy as np

    from whyfor import prediction as wp

    X, y, mark = shifted(rows, columns, levels, True)
    places = X.pop("store") if levels else np.arange(rows) % 2
    data = wp.Rows(X, y, {"mark": mark, "place": places})
    constraints = wp.constraints({"mark": "causal"}, environment="place")
    network = wp.mlp(X.shape[1], 2, hidden=[64])
    return lambda: wp.train(network, data, constraints, steps=_STEPS).chosen.step


def _question(call, **peers):
    return Case(call, ask, peers, _GRAPHS, {"call": call})


_LEARN = {"causal-learn": causal_learn}
CASES = [
    Case("discover, linear, BOSS", discover, _LEARN, _GRAPHS, {"method": "boss"}),
    Case("discover, linear, PC", discover, _LEARN, _GRAPHS, {"method": "pc"}),
    Case("discover, mixed columns", discover_mixed, {"causal-learn's KCI": causal_learn_kernel}),
    _question("identify", antecedent=antecedent),
    _question("adjustment_sets", networkx=networkx),
    _question("d_separated", networkx=networkx),
    _question("independencies", networkx=networkx),
    _question("constraints"),
    Case("StableClassifier", stable, {"plain LightGBM": plain_trees}, options={"classifies": True}),
    Case("StableRegressor", stable, {"plain LightGBM": plain_trees}, options={"classifies": False}),
    Case("prediction.train", train),
]
