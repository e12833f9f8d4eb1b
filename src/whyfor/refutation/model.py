"""Checks of a fitted causal model: its graph, and each of its mechanisms."""

import math
from dataclasses import asdict
from itertools import islice

import numpy as np

from whyfor.errors import listing
from whyfor.refutation.graph import GraphCheck
from whyfor.refutation.implications import MARGIN
from whyfor.refutation.result import Refutation, Refutations
from whyfor.runtime import generator
from whyfor.scm import SCM
from whyfor.scm.training import Training
from whyfor.scm.variables import Labels
from whyfor.stats.conditioning import Variable
from whyfor.stats.independence import IndependenceTests

_LEVEL = 0.05
_MOST_ROWS = 10_000
_MOST_CLAIMS = 200
_FEWEST_ROWS = 50
_MOST_NOISES = 4
# No fitted curve is exact. A correlation this small leaves 0.25% of the noise's variance.
_NOISE_MARGIN = 0.05


class ModelChecks(Refutations):
    """The graph's check, and then one for each mechanism, named after its node."""

    def headline(self) -> str:
        return super().headline().replace("the estimate", "the model")


def refute_model(model: SCM, *, seed: int = 0) -> Refutations:
    """Test the graph's independences, and that each node's noise is free of its parents.

    The graph and the mechanisms each have a false-alarm rate of at most about 5%.
    """
    rows, random = model.rows_for("Checking"), generator(seed, "rows to check a model on")
    if model.counted:
        counts = rows.sample.mass
        size = min(round(counts.sum()), _MOST_ROWS)
        places = (np.arange(size) + 0.5) * counts.sum() / size
        rows = rows.take(random.permutation(counts.cumsum().searchsorted(places)))
    elif len(rows.sample.mass) > _MOST_ROWS:
        rows = rows.take(random.choice(len(rows.sample.mass), _MOST_ROWS, replace=False))
    weights = None if model.counted else rows.sample.mass
    variables = {
        node: Variable(values.astype(float), isinstance(model.variables[node], Labels))
        for node, values in rows.values.items()
    }
    caused = [node for node in model.graph.order if model.graph.parents[node]]
    checks = [_mechanism(model, n, rows, variables, weights, len(caused), seed) for n in caused]
    return ModelChecks((_graph(model, variables, weights), *checks))


def _graph(model: SCM, variables: dict[str, Variable], weights: np.ndarray | None) -> Refutation:
    if model.distorted:
        return Refutation("graph", "not applicable", "The rows were selected, which links nodes.")
    tests, place = IndependenceTests(list(variables.values()), weights), list(variables).index
    claims = list(islice(model.graph.independencies(per_pair=1), _MOST_CLAIMS))
    found = {c: tests.test(place(c.x), place(c.y), [*map(place, c.given)], MARGIN) for c in claims}
    if not (found := {claim: one for claim, one in found.items() if not math.isnan(one.p_value)}):
        reason = "The rows are too few" if claims else "The graph implies no independence"
        return Refutation("graph", "not applicable", f"{reason} to test.")
    count, p_value = len(found), min(one.p_value for one in found.values())
    failed = [claim for claim, one in found.items() if one.p_value < _LEVEL / count]
    failed.sort(key=lambda claim: -abs(found[claim].size))
    scope = " (the graph implies more)" * (len(claims) == _MOST_CLAIMS)
    finding = f"Independences tested: {count:,}{scope}. Failed: {len(failed) or 'none'}."
    if failed:
        size = found[failed[0]].size
        finding += f" The worst is that {failed[0]}, against a partial correlation of {size:.2f}."
    return Refutation(
        "graph",
        "refuted" if failed else "not refuted",
        finding,
        GraphCheck.tests,
        "a wrong graph that implies the same independences",
        "Add the missing arrow or common cause, and fit again." * bool(failed),
        min(1.0, count * p_value),
        {"failed": [asdict(claim) | {"size": found[claim].size} for claim in failed]},
    )


def _mechanism(
    model: SCM, node: str, rows: Training, variables: dict[str, Variable],
    weights: np.ndarray | None, checks: int, seed: int,
) -> Refutation:  # fmt: skip
    name, names = f"mechanism of {node}", model.graph.parents[node]
    values, mechanism = rows.values[node], model.mechanisms[node]
    if len(values) < _FEWEST_ROWS:
        return Refutation(name, "inconclusive", f"{len(values)} rows are too few to test it.")
    random = generator(seed, f"past noise of {node}")
    noise = mechanism.recover_noise(model.parent_values(node, rows.values), values, random)
    noise = noise.reshape(len(values), -1).T[:_MOST_NOISES]
    if noise.std() <= 1e-6 * min(values.std(), 1e3):
        return Refutation(name, "not refuted", f"{node} is an exact function of its parents.")
    tested = [*(variables[parent] for parent in names), *map(Variable, noise)]
    tests = IndependenceTests([one if one.categorical else one.ranked() for one in tested], weights)
    found = [
        (tests.test(j, k, (), _NOISE_MARGIN), parent)
        for j, parent in enumerate(names)
        for k in range(len(names), len(tested))
    ]
    p_value = min(1.0, checks * len(found) * min(one.p_value for one, _ in found))
    level = _LEVEL / checks / len(found)
    linked = list(dict.fromkeys(parent for one, parent in found if one.p_value < level))
    size = max(abs(one.size) for one, _ in found)
    link = f"is linked to {listing(linked)}" if linked else "shows no link to its parents"
    step = "Transform it, add a missing parent, or name another kind of mechanism for it."
    return Refutation(
        name,
        "refuted" if linked else "not refuted",
        f"Fitted as {mechanism.describe()}. The noise {link} (correlation up to {size:.2f}).",
        "Is the node's noise independent of its parents, in its mean and in its spread?",
        next_step=step * bool(linked),
        p_value=p_value,
        details={"linked": linked, "size": size},
    )
