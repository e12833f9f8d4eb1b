"""Discovery beside causal-learn: accuracy on alarm's structure and on Sachs, and speed."""

import csv

import numpy as np

from benchmarks.harness import SHARED, header, measure, row, speed_header, speed_row

PEERS = ["causal-learn"]
ALPHA = 0.01
FIRST_SEED = 1_000


def read_edges(name):
    with open(SHARED / "graphs" / name) as file:
        return [tuple(edge[:2]) for edge in csv.reader(file)][1:]


def simulate(edges, nodes, kind, rows, rng):
    """Columns in a random order. Numbers are standardised, so that scale gives no hint."""
    values = {}
    while len(values) < len(nodes):
        for node in nodes:
            above = [tail for tail, head in edges if head == node]
            if node in values or not values.keys() >= set(above):
                continue
            if kind == "categories":
                cell = sum(values[parent] * 3**i for i, parent in enumerate(above))
                chances = rng.dirichlet([0.5] * 3, 3 ** len(above)).cumsum(axis=1)
                values[node] = (rng.random(rows)[:, None] > chances[cell, :2]).sum(axis=1)
                continue
            total = rng.normal(size=rows)
            for parent in above:
                bends = [np.positive, lambda x: 1.5 * np.tanh(2 * x), lambda x: 1.6 * np.abs(x)]
                bend = bends[rng.integers(3) if kind == "curved" else 0]
                total += rng.choice([-1, 1]) * rng.uniform(0.4, 1.2) * bend(values[parent])
            values[node] = (total - total.mean()) / total.std()
    return {str(node): values[node] for node in rng.permutation(nodes)}


def case(name, seed):
    """The columns and the true edges."""
    rng = np.random.default_rng(seed)
    if name.startswith("sachs"):
        table = np.genfromtxt(SHARED / "sachs.csv", delimiter=",", names=True)
        scale = np.log if name == "sachs, logs" else np.array
        return {n: scale(table[n]) for n in table.dtype.names}, read_edges("sachs_consensus.csv")
    if name == "random":
        nodes = [f"v{i:02}" for i in rng.permutation(50)]
        pairs = np.transpose(np.triu_indices(50, 1))
        edges = [(nodes[a], nodes[b]) for a, b in rng.permutation(pairs)[:100]]
        return simulate(edges, nodes, "linear", 2_000, rng), edges
    edges = read_edges("alarm.csv")
    nodes = sorted({node for edge in edges for node in edge})
    return simulate(edges, nodes, name.removeprefix("alarm, "), 2_000, rng), edges


def ours(name, seeds, method):
    from whyfor.discovery import discover

    tables = [case(name, seed)[0] for seed in seeds]
    if name.endswith("categories"):
        tables = [{k: np.array(list("abc"))[v] for k, v in table.items()} for table in tables]
    found = lambda table: discover(table, method=method, resamples=0)  # noqa: E731
    return lambda: [(graph.edges, graph.undirected) for graph in map(found, tables)]


def theirs(name, seeds, method):
    import random

    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.search.PermutationBased.BOSS import boss

    tables = [case(name, seed)[0] for seed in seeds]

    def search(table):
        names, data = list(table), np.column_stack(list(table.values()))
        random.seed(0)
        if method == "pc":
            test = "chisq" if name.endswith("categories") else "fisherz"
            marks = pc(data, ALPHA, test, show_progress=False).G.graph
        else:
            marks = boss(data, verbose=False).graph
        return [
            [(names[a], names[b]) for a, b in np.argwhere((marks == -1) & (end == marks.T))]
            for end in (1, -1)
        ]

    return lambda: [search(table) for table in tables]


def errors(name, seeds, graphs):
    """The mean count of pairs that differ from the true class: in any way, and in being joined."""
    from whyfor.graph.pattern import equivalence_class

    def kinds(arrows, loose):
        return {frozenset(e): tuple(e) for e in arrows} | {frozenset(e): "--" for e in loose}

    counts = []
    for seed, graph in zip(seeds, graphs, strict=True):
        table, edges = case(name, seed)
        truth = equivalence_class(table, edges)
        true, found = kinds(truth.arrows(), truth.undirected()), kinds(*graph)
        wrong = sum(true.get(pair) != found.get(pair) for pair in true | found)
        counts.append((wrong, len(true.keys() ^ found.keys())))
    return "{:.1f} ({:.1f})".format(*np.mean(counts, axis=0))


def accuracy():
    header("Data", "Sets", "Method", "whyfor", "causal-learn")
    sets = {"alarm, linear": 20, "alarm, curved": 10, "alarm, categories": 10}
    for name, count in (sets | {"sachs": 1, "sachs, logs": 1}).items():
        for method in ("pc", "boss"):
            asked = {
                "name": name,
                "seeds": list(range(FIRST_SEED, FIRST_SEED + count)),
                "method": method,
            }
            cells = [errors(name, asked["seeds"], measure(ours, repeats=1, **asked).result), "-"]
            # Its BOSS has no quick score for categories.
            if method == "pc" or not name.endswith("categories"):
                found = measure(theirs, peer=True, repeats=1, **asked).result
                cells[1] = errors(name, asked["seeds"], found)
            row(name, count, method, *cells)


def speed():
    speed_header()
    for method in ("pc", "boss"):
        seeds = list(range(FIRST_SEED, FIRST_SEED + 5))
        asked = {"name": "random", "seeds": seeds, "method": method}
        own, peer = measure(ours, **asked), measure(theirs, peer=True, repeats=1, **asked)
        own_errors, peer_errors = (errors("random", seeds, one.result) for one in (own, peer))
        speed_row(f"{method}, errors {own_errors}", own, f"errors {peer_errors}", peer)


def run(*parts):
    for part in parts or ("accuracy", "speed"):
        {"accuracy": accuracy, "speed": speed}[part]()
