"""Why is this row's value so far from the mean?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from whyfor.attribution import shapley
from whyfor.attribution.contributions import Anomalies, Contributions
from whyfor.attribution.explanation import as_rows
from whyfor.attribution.linear import Linear
from whyfor.errors import DataError, listing
from whyfor.runtime import generator, parallel_map
from whyfor.scm import SCM, Mechanism
from whyfor.scm.continuous import Additive
from whyfor.scm.discrete import Count
from whyfor.scm.surfaces import DRAWS

_PAIRS = 8
_USUAL_SHARES = np.array([0.001, 0.999])
_FEWER_PAIRS_FROM = 25
_ENTRIES_AT_ONCE = 1 << 20


def attribute_anomaly(
    model: SCM, node: str, rows: Any, *, draws: int | None = None, seed: int = 0
) -> Anomalies | Contributions:
    """Split each row's distance from the node's mean among the noises of it and its causes.

    The parts are Shapley values in the node's own units (after Budhathoki and others, 2022). For
    a frame each is an array, and for one row given as a mapping it is a number. `draws` is the
    number of orders simulated where the model is not linear.
    """
    nodes, table = shapley.upstream_of(model, node), as_rows(rows)
    pairs = shapley.pairs_in_a_block(draws, _PAIRS // (1 + (len(nodes) >= _FEWER_PAIRS_FROM)))
    generator(seed, "check the seed early")
    values = model.whole_rows(table, nodes)
    observed, notes = np.asarray(values[nodes[-1]], float), list(model.notes)
    if linear := Linear.of(model, nodes):
        parts, errors = linear.anomaly(values)
    else:
        parts, errors = _simulated(model, values, pairs, seed)
    notes += extrapolation(model, values)
    typical = float(np.mean(observed - parts.sum(axis=1)))
    if model.training is not None:
        typical = model.training.mean(nodes[-1])
    parts = shapley.reconciled(parts, errors, observed - typical)
    unusual = np.column_stack([_is_unusual(model, name, values, seed) for name in nodes])
    found = Anomalies(
        nodes, parts, errors, tuple(notes), nodes[-1], observed, typical, table, unusual
    )
    is_one = isinstance(rows, Mapping) or np.ndim(rows) == 1
    return found.row(0) if is_one and not any(np.ndim(v) for _, v in rows.items()) else found


def extrapolation(model: SCM, values: Mapping[str, np.ndarray], share: float = 0.0) -> list[str]:
    """A note on the curves that over this share of the rows take past the fitted range."""
    if model.training is None:
        return []
    seen, strays = model.training.values, []
    for node in values:
        bent = [c for c in model.graph.children[node] if c in values]
        is_straight = all(getattr(model.mechanisms[child], "is_linear", False) for child in bent)
        if not bent or (is_straight and np.ptp(seen[node])):
            continue
        if np.mean((values[node] < seen[node].min()) | (values[node] > seen[node].max())) > share:
            strays.append(node)
    note = (
        f"Values of {listing(strays)} lie outside the range fitted on. What they cause is "
        "extrapolated, and any error in that is put down to the next node."
    )
    return [note] * bool(strays)


def _is_unusual(model: SCM, node: str, values: Mapping[str, np.ndarray], seed: int) -> np.ndarray:
    """Only the noise of a measurement or a count has tails to lie in."""
    mechanism = shapley.version(model.mechanisms, (node,), None)[node]
    if not isinstance(mechanism, Additive | Count):
        return np.zeros(len(values[node]), bool)
    random = generator(seed, f"past noise of {node}")
    noise = mechanism.recover_noise(model.parent_values(node, values), values[node], random)
    low, high = mechanism.noise_at(_USUAL_SHARES)
    slack = 1e-9 * np.abs(values[node]) * getattr(mechanism, "is_linear", 0)
    return (noise < low - slack) | (noise > high + slack)


def _simulated(
    model: SCM, values: Mapping[str, np.ndarray], pairs: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    nodes = tuple(values)
    lineage, fitted = (
        shapley.Lineage.of(model, nodes),
        shapley.version(model.mechanisms, nodes, None),
    )
    blocks = []
    for block in range(DRAWS):
        random = generator(seed, "orders for an anomaly", block)
        orders, usual = shapley.Orders(lineage, pairs, random), shapley.Noises(nodes, pairs, random)
        blocks.append((orders, usual, shapley.version(model.mechanisms, nodes, block)))

    def explain(part: slice) -> tuple[np.ndarray, np.ndarray]:
        rows = {node: column[part] for node, column in values.items()}
        count = len(rows[nodes[0]])

        def recover(node: str, mechanism: Mechanism, block: int) -> np.ndarray:
            """Rows by draws. A measurement has only one noise."""
            copies = 1 if isinstance(mechanism, Additive) else pairs
            parents = [column.repeat(copies) for column in model.parent_values(node, rows)]
            random = unused if copies == 1 else generator(seed, f"past noise of {node}", block)
            noise = mechanism.recover_noise(parents, rows[node].repeat(copies), random)
            return noise.reshape(count, copies, *noise.shape[1:])

        unused = generator(seed, "no draws")
        exact = {node: recover(node, fitted[node], 0) for node in nodes}
        for node, noise in exact.items():
            again = fitted[node].evaluate(model.parent_values(node, rows), noise[:, 0])
            if not np.allclose(again, rows[node], 1e-6, 1e-6 * (1 + np.abs(rows[node]).max())):
                raise DataError(
                    f"A value of {node} is one that its mechanism ({fitted[node].describe()}) "
                    f"cannot give. Correct it, or fit with mechanisms={{{node!r}: 'curved'}}."
                )

        def play(block: int) -> tuple[np.ndarray, np.ndarray]:
            orders, usual, redrawn = blocks[block]

            def parts(mechanisms: Mapping[str, Mechanism]) -> np.ndarray:
                def step(node: str, parents: list[np.ndarray], pair: Any, switched: Any) -> Any:
                    mechanism, own = mechanisms[node], exact[node]
                    if mechanisms is redrawn or own.shape[1] > 1:
                        own = recover(node, mechanism, block)
                    noise = own[:, pair % own.shape[1]]
                    noise[:, ~switched] = usual.of(node, mechanism)[pair[~switched]]
                    return mechanism.evaluate(parents, noise.reshape(-1, *noise.shape[2:]))

                return orders.parts(orders.path(step))

            return parts(fitted), parts(redrawn)

        return shapley.in_blocks(play, None)

    step = max(1, _ENTRIES_AT_ONCE // (2 * pairs * int(lineage.upstream.sum() + len(nodes))))
    slices = [slice(start, start + step) for start in range(0, len(values[nodes[0]]), step)]
    parts, errors = zip(*parallel_map(explain, slices, "Attributing"), strict=True)
    return np.vstack(parts), np.vstack(errors)
