"""Random monotone models for the attribution benchmarks, and the two change-rate evaluators."""

import numpy as np


def random_tables(causes, parents, seed, interaction=False, logistic=False):
    """Each node's parents and table, with parent j as bit j. The last node, y, is the outcome.

    A table is a noisy OR of its parents, or logistic. With `interaction` it is a random mixture
    of ORs and ANDs of them, so that causes stand in for each other or need each other.
    """
    rng, tables = np.random.default_rng(seed), {}
    for name, above in _random_parents(causes, parents, rng).items():
        count = len(above)
        bits = np.arange(1 << count)[:, None] >> np.arange(count) & 1
        if not count:
            table = rng.uniform(0.3, 0.7, 1)
        elif logistic:
            slopes = rng.uniform(0.3, 2, count)
            table = 1 / (1 + np.exp(slopes.sum() / 2 - bits @ slopes))
        elif interaction:
            groups = [rng.choice(count, min(count, 2), replace=False) for _ in range(3)]
            terms = [bits[:, g].any(axis=1) for g in groups[:2]] + [bits[:, groups[2]].all(axis=1)]
            table = 0.08 + 0.8 * rng.dirichlet([2, 2, 2]) @ terms
        else:
            strengths = rng.uniform(0.1, 1.2 / (1 + count / 2), count)
            table = 1 - rng.uniform(0.75, 0.95) * np.prod(1 - bits * strengths, axis=1)
        tables[name] = (above, table)
    return tables


def _random_parents(causes, parents, rng):
    """The outcome has one parent more, and a cause without children gets one, so all matter."""
    names = [*(f"x{i}" for i in range(causes)), "y"]
    above = [set(rng.permutation(i)[: parents + (i == causes)]) for i in range(causes + 1)]
    for cause in range(causes):
        if not any(cause in some for some in above):
            above[
                min(rng.permutation(range(cause + 1, causes + 1)), key=lambda i: len(above[i]))
            ].add(cause)
    return {name: [names[j] for j in sorted(some)] for name, some in zip(names, above, strict=True)}


def edges(tables):
    return [(parent, node) for node, (above, _) in tables.items() for parent in above]


def chance(tables, node, values):
    above, table = tables[node]
    return table[sum((np.asarray(values[p], int) << j for j, p in enumerate(above)), 0)]


def draw(tables, rows, seed):
    rng, values = np.random.default_rng([seed, 1]), {}
    for node in tables:
        values[node] = (rng.random(rows) < chance(tables, node, values)).astype(np.int8)
    return values


def true_model(tables):
    import whyfor as wf

    def lookup(node):
        return lambda **values: chance(tables, node, values)

    return wf.SCM.from_tables(edges(tables), {node: lookup(node) for node in tables})


def raw_tables(parents, values):
    """Plain frequencies, as the poster's authors use. An empty cell counts as 0."""
    tables = {}
    for node, above in parents.items():
        row = chance({node: (above, np.arange(1 << len(above)))}, node, values) + 0 * values[node]
        on, size = (np.bincount(row, w, 1 << len(above)) for w in (values[node], None))
        tables[node] = (above, on / np.maximum(size, 1))
    return tables


def fall_chance(tables, outcome, case, causes, rule):
    """The chance that the outcome goes from 1 to 0 once the causes are 0, by enumeration.

    Nodes can only fall. Under "fresh", one whose parents have changed is drawn anew, as in the
    poster. Under "kept" it keeps its noise. "lemma" is the same ratio unclipped (their Lemma 1).
    """
    states = [({}, 1.0)]
    for node in tables:
        grown = []
        for state, weight in states:
            keep = float(case[node] and node not in causes)
            if keep and any(state[parent] != case[parent] for parent in tables[node][0]):
                keep, before = chance(tables, node, state), chance(tables, node, case)
                if rule != "fresh":
                    keep = keep / before if before else 0.0
                    keep = min(keep, 1) if rule == "kept" else keep
            grown += [(state | {node: v}, weight * w) for v, w in ((1, keep), (0, 1 - keep)) if w]
        states = grown
        if node == outcome:
            return sum(weight for state, weight in states if not state[node])
    raise KeyError(outcome)
