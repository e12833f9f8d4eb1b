"""Shapley values on a model, from random orders in which its nodes switch between two states.

Every coalition of an order shares the same random numbers, so its parts add up exactly.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from whyfor.attribution.monotonicity import one_node
from whyfor.errors import DataError, check_count
from whyfor.runtime import generator, parallel_map
from whyfor.scm import SCM, Mechanism
from whyfor.scm.binary import BinaryMechanism, Fitted
from whyfor.scm.continuous import Additive
from whyfor.scm.discrete import Count, Levels
from whyfor.scm.hurdle import Hurdle
from whyfor.scm.laws import Law, versions
from whyfor.scm.surfaces import DRAWS
from whyfor.scm.variables import Labels

Step = Callable[[str, list[np.ndarray], np.ndarray, np.ndarray], np.ndarray]
"""From a node, its parents, and each entry's order and whether the node has switched: values."""

_FEWEST_DRAWS = 2 * DRAWS


def upstream_of(model: SCM, name: str) -> tuple[str, ...]:
    """A numeric node's causes in causal order, and then itself."""
    node = one_node(model, name, "node")
    if isinstance(model.variables[node], Labels):
        raise DataError(f"{node} holds levels, so it has no mean. Add a 0/1 column for one level.")
    upstream = model.graph.ancestors(node)
    model.refuse_hidden_causes(upstream, upstream)
    return tuple(filter(upstream.__contains__, model.graph.order))


def pairs_in_a_block(draws: int | None, usual: int) -> int:
    return usual if draws is None else check_count("draws", draws, _FEWEST_DRAWS) // _FEWEST_DRAWS


@dataclass(frozen=True, eq=False)
class Lineage:
    """Which of some nodes, in causal order, lie upstream of which."""

    nodes: tuple[str, ...]
    parents: tuple[tuple[int, ...], ...]
    upstream: np.ndarray

    @classmethod
    def of(cls, model: SCM, nodes: tuple[str, ...]) -> "Lineage":
        parents = tuple(tuple(map(nodes.index, model.graph.parents[node])) for node in nodes)
        upstream = np.eye(len(nodes), dtype=bool)
        for j, own in enumerate(parents):
            upstream[j] |= upstream[list(own)].any(axis=0)
        return cls(nodes, parents, upstream)


class Orders:
    """Random orders and their reverses. A node is evaluated only when one upstream switches."""

    def __init__(self, lineage: Lineage, pairs: int, random: np.random.Generator) -> None:
        self._lineage, self.pairs = lineage, pairs
        forward = random.random((pairs, len(lineage.nodes))).argsort(axis=1)
        orders = np.vstack([forward, forward[:, ::-1]])
        self._turns, rows = orders.argsort(axis=1), np.arange(2 * pairs)[:, None]
        widths = lineage.upstream.sum(axis=1) + 1
        self._plans = []
        for j, parents in enumerate(lineage.parents):
            own = orders[lineage.upstream[j][orders]].reshape(2 * pairs, -1)
            counts = np.zeros((1 + len(parents), 2 * pairs, widths[j]), np.intp)
            counts[0, :, 1:] = own == j
            counts[1:, :, 1:] = lineage.upstream[list(parents)][:, own]
            counts = counts.cumsum(axis=2)
            places = [(counts[k] + rows * widths[p]).ravel() for k, p in enumerate(parents, 1)]
            self._plans.append((places, (rows % pairs).repeat(widths[j]), counts[0].ravel() > 0))

    def path(self, step: Step) -> np.ndarray:
        """The last node as one after another switches: cases by orders by switches so far."""
        values: list[np.ndarray] = []
        for node, parents, (places, pair, switched) in zip(
            self._lineage.nodes, self._lineage.parents, self._plans, strict=True
        ):
            inputs = [
                values[p].take(at, axis=1).ravel() for p, at in zip(parents, places, strict=True)
            ]
            values.append(step(node, inputs, pair, switched).reshape(-1, len(pair)))
        return values[-1].reshape(-1, 2 * self.pairs, len(values) + 1).astype(float)

    def parts(self, path: np.ndarray) -> np.ndarray:
        """The mean step that each node's switch makes: cases by nodes."""
        return np.take_along_axis(np.diff(path), self._turns[None], axis=2).mean(axis=1)


class Noises:
    """Draws that are spread evenly, and are the same for a node under any mechanism."""

    def __init__(self, nodes: tuple[str, ...], rows: int, random: np.random.Generator) -> None:
        strata = random.random((len(nodes), rows)).argsort(axis=1)
        self._shares = dict(zip(nodes, (strata + random.random(strata.shape)) / rows, strict=True))
        self._seed = int(random.integers(1 << 62))

    def of(self, node: str, mechanism: Mechanism) -> np.ndarray:
        shares = self._shares[node]
        if isinstance(mechanism, Additive | Count):
            return mechanism.noise_at(shares)
        if isinstance(mechanism, BinaryMechanism) or getattr(mechanism, "is_ordered", False):
            return shares
        return mechanism.sample_noise(len(shares), generator(self._seed, node))


@dataclass(frozen=True, eq=False)
class _Drawn(BinaryMechanism):
    source: Fitted
    draw: int

    def law(self, signs: tuple[int, ...] | None = None) -> Law:
        return versions(self.source.law(signs), slice(self.draw + 1, self.draw + 2))

    @property
    def directions(self) -> np.ndarray:
        return self.source.directions

    def describe(self) -> str:
        return self.source.describe()


def version(
    mechanisms: Mapping[str, Mechanism], nodes: tuple[str, ...], draw: int | None
) -> dict[str, Mechanism]:
    """As estimated, or as another sample might have given them.

    Measurements are not rounded or clipped here, which keeps their means those of the data.
    """
    found = {}
    for node in nodes:
        one = mechanisms[node]
        if draw is not None and isinstance(one, Additive | Levels | Count | Hurdle):
            one = one.redrawn(draw)
        elif draw is not None and isinstance(one, Fitted):
            one = _Drawn(one, draw)
        found[node] = replace(one, domain=None) if isinstance(one, Additive) else one
    return found


def in_blocks(
    play: Callable[[int], tuple[np.ndarray, np.ndarray]], label: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Parts and their errors. Each block of orders is played as estimated and as redrawn."""
    if label is None:
        played = list(map(play, range(DRAWS)))
    else:
        played = parallel_map(play, range(DRAWS), label)
    estimated, redrawn = np.swapaxes(played, 0, 1)
    variance = np.mean((redrawn - estimated) ** 2, axis=0) + estimated.var(axis=0, ddof=1) / DRAWS
    return estimated.mean(axis=0), np.sqrt(variance)


def reconciled(parts: np.ndarray, errors: np.ndarray, total: np.ndarray | float) -> np.ndarray:
    """The parts moved to add up to what was observed, each in proportion to its variance."""
    variances = errors**2 + ~errors.any(axis=-1, keepdims=True)
    gap = (total - parts.sum(axis=-1))[..., None]
    return parts + gap * (variances / variances.sum(axis=-1, keepdims=True))
