"""Whose noise drives a node's variance, and how strong is each arrow into it?"""

from typing import Any

import numpy as np

from whyfor.attribution import shapley
from whyfor.attribution.contributions import Contributions
from whyfor.attribution.linear import Linear
from whyfor.display import number
from whyfor.errors import GraphError, OptionError
from whyfor.runtime import generator
from whyfor.scm import SCM

_PAIRS = 256


def influence(model: SCM, node: str, *, draws: int | None = None, seed: int = 0) -> Contributions:
    """Split a node's variance among the noises of it and its causes.

    These are the intrinsic causal contributions of Janzing and others (2024).
    """
    nodes, pairs = shapley.upstream_of(model, node), shapley.pairs_in_a_block(draws, _PAIRS)
    generator(seed, "check the seed early")
    linear = Linear.of(model, nodes)
    parts, errors = linear.influence() if linear else _simulated(model, nodes, pairs, seed)
    node, total = nodes[-1], float(parts.sum())
    summary = (
        f"In the model {node} has a variance of {number(total)}. Each part comes from what a node "
        "adds of its own, beyond what its causes pass on."
    )
    title = f"What drives the variance of {node}?"
    return Contributions(nodes, parts, errors, model.notes, title, summary, total)


def arrow_strength(
    model: SCM, node: str, *, draws: int | None = None, seed: int = 0
) -> Contributions:
    """For each parent, half the mean squared move in the node when that arrow alone is cut.

    A cut arrow carries the parent's value from another row. For a line this is the squared slope
    times the parent's variance. Strengths do not add up to a whole.
    """
    node, training = shapley.upstream_of(model, node)[-1], model.training
    names, rows = model.graph.parents[node], 2 * shapley.pairs_in_a_block(draws, 4 * _PAIRS)
    if not names:
        raise GraphError(f"No arrow leads into {node}. Ask about a node that has causes.")
    if training is None:
        raise OptionError("Arrow strength needs a model that was fitted on rows.")
    seen, mass = model.parent_values(node, training.values), training.sample.mass

    def play(block: int) -> tuple[np.ndarray, np.ndarray]:
        def strengths(draw: int | None) -> np.ndarray:
            random = generator(seed, "cut arrows", block)
            mechanism = shapley.version(model.mechanisms, (node,), draw)[node]
            # Reweighted rows carry the error in the parents' own spread.
            luck = random.gamma(mass**2 / training.sample.square)
            weights = mass if draw is None else luck * training.sample.square / mass
            own, other = random.choice(len(mass), (2, rows), p=weights / weights.sum())
            noise, parents = mechanism.sample_noise(rows, random), [one[own] for one in seen]
            whole = mechanism.evaluate(parents, noise).astype(float)
            cuts = ([*parents[:j], one[other], *parents[j + 1 :]] for j, one in enumerate(seen))
            return (
                np.array([np.mean((mechanism.evaluate(c, noise) - whole) ** 2) for c in cuts]) / 2
            )

        return strengths(None), strengths(block)

    summary = f"The variance that each arrow brings to {node}, with its other parents held."
    title = f"How strong is each arrow into {node}?"
    found = shapley.in_blocks(play, "Cutting arrows")
    return Contributions(tuple(names), *found, model.notes, title, summary, None)


def _simulated(
    model: SCM, nodes: tuple[str, ...], pairs: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    lineage = shapley.Lineage.of(model, nodes)

    def play(block: int) -> tuple[np.ndarray, np.ndarray]:
        random = generator(seed, "orders for a variance", block)
        orders = shapley.Orders(lineage, pairs, random)
        noises = [shapley.Noises(nodes, pairs, random) for _ in range(2)]

        def parts(draw: int | None) -> np.ndarray:
            mechanisms = shapley.version(model.mechanisms, nodes, draw)

            def step(node: str, parents: list[np.ndarray], pair: Any, switched: Any) -> Any:
                both = np.concatenate([one.of(node, mechanisms[node]) for one in noises])
                return mechanisms[node].evaluate(parents, both[pair + pairs * switched])

            # Half the squared gap to either end is the variance that the other noises leave.
            path = orders.path(step)
            return orders.parts((path - path[..., :1]) ** 2 - (path - path[..., -1:]) ** 2)[0] / 4

        return parts(None), parts(block)

    return shapley.in_blocks(play, "Attributing")
