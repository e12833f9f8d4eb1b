"""Why did a node's mean move between two periods?"""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfor.attribution import shapley
from whyfor.attribution.anomaly import extrapolation
from whyfor.attribution.contributions import Contributions
from whyfor.attribution.linear import Linear
from whyfor.binding import Binding
from whyfor.display import number
from whyfor.errors import DataError, OptionError, listing, quoted
from whyfor.runtime import generator
from whyfor.scm import SCM, fitting
from whyfor.scm.variables import Number
from whyfor.table import Column, Table, as_table

_PAIRS = 128
_FEWEST_ROWS = 10
_MOST_SEGMENTS = 30
_STRAY_SHARE = 0.05


def attribute_change(
    model: SCM, node: str, after: Any, *, by: str | None = None, missing: str | None = None,
    draws: int | None = None, seed: int = 0,
) -> Contributions:  # fmt: skip
    """Split the move in a node's mean, from the model's own rows to `after`, among mechanisms.

    The parts are Shapley values (Budhathoki and others, 2021) in the node's own units. With `by`
    each segment of that column is explained alone, and the change in their mix is one more part.
    """
    nodes, pairs = shapley.upstream_of(model, node), shapley.pairs_in_a_block(draws, _PAIRS)
    generator(seed, "check the seed early")
    if model.training is None:
        raise OptionError("A change needs a model that was fitted on the earlier rows.")
    if own := [n for n in nodes if not isinstance(model.training.overrides.get(n), str | None)]:
        raise OptionError(f"{listing(own)} has a mechanism of your own, which cannot be refitted.")
    later, notes = _later_rows(model, model.training, nodes, as_table(after), missing)
    if by is None:
        found = _compared(model, _refitted(model, later, nodes, seed + 1), nodes, pairs, seed)
    else:
        found = _by_segment(model, model.training, later, nodes, by, pairs, seed)
    return replace(found, notes=(*found.notes, *model.notes, *notes))


def _later_rows(
    model: SCM, earlier: fitting.Training, nodes: tuple[str, ...], table: Table, missing: str | None
) -> tuple[fitting.Training, list[str]]:
    find = Binding(model.graph, table.names, ()).column
    names, weights = list(map(find, nodes)), model.weights and find(model.weights)
    rows, sample, notes = fitting.usable_rows(table, names, weights, model.counted, missing)
    values = {}
    for node, name in zip(nodes, names, strict=True):
        encoded = model.variables[node].encode(table.column(name).take(rows))
        values[node] = encoded.astype(earlier.values[node].dtype)
    later = fitting.Training(table, rows, values, sample, earlier.overrides)
    return later, [f"Later rows: {note}" for note in notes]


def _refitted(model: SCM, training: fitting.Training, nodes: tuple[str, ...], seed: int) -> SCM:
    widest = max(len(model.graph.parents[node]) for node in nodes)
    if (rows := training.sample.mass.sum()) < (needed := _FEWEST_ROWS + widest):
        raise DataError(
            f"Each period, and each segment of it, needs {needed} rows to fit on, and one has "
            f"{rows:.0f}. For a few rows, use attribute_anomaly."
        )
    variables = dict(model.variables)
    for node in nodes:
        if isinstance(variables[node], Number):
            variables[node] = Number.of(Column(node, "number", training.values[node]))
    # Another seed keeps the draws of this fit's error apart from those of the first.
    seed += model.seed
    mechanisms = fitting.fit_mechanisms(model.graph, variables, training, nodes, seed)
    return replace(model, variables=variables, mechanisms=mechanisms, training=training, seed=seed)


def _compared(old: SCM, new: SCM, nodes: tuple[str, ...], pairs: int, seed: int) -> Contributions:
    assert old.training is not None and new.training is not None
    node, first, second = nodes[-1], Linear.of(old, nodes), Linear.of(new, nodes)
    before, after = old.training.mean(node), new.training.mean(node)
    seen = [_values_seen(model, nodes) for model in (old, new)]
    lopsided = [n for n in nodes if not np.array_equal(seen[0].get(n, ()), seen[1].get(n, ()))]
    seen = [{n: one[n] for n in lopsided if n in one} for one in seen]
    if first and second and not lopsided:
        parts, errors = first.change_to(second)
    else:
        parts, errors = _simulated(old, new, nodes, seen, pairs, seed)
    notes = extrapolation(old, {name: new.training.values[name] for name in nodes}, _STRAY_SHARE)
    if lopsided:
        notes.append(
            f"Some values of {listing(lopsided)} occur in one period only. What they cause is "
            "taken to respond to them alike in both, which the data cannot show."
        )
    if abs(after - before - parts.sum()) > 3 * np.linalg.norm(errors) + 1e-6 * abs(after):
        notes.append(
            f"The mechanisms account for a move of {number(parts.sum())} only. The rest is spread "
            "over the parts, so do not rely on them. See what the checks of the model find."
        )
    parts = shapley.reconciled(parts, errors, after - before)
    return _result(nodes, parts, errors, notes, node, before, after)


def _values_seen(model: SCM, nodes: tuple[str, ...]) -> dict[str, np.ndarray]:
    """For the causes that hold levels or never vary: nothing is known beside these values."""
    assert model.training is not None
    values = model.training.values
    few = (
        n for n in nodes[:-1] if not (isinstance(model.variables[n], Number) and np.ptp(values[n]))
    )
    return {node: np.unique(values[node]) for node in few}


def _result(
    names: tuple[str, ...], parts: np.ndarray, errors: np.ndarray, notes: list[str], node: str,
    before: float, after: float,
) -> Contributions:  # fmt: skip
    summary = (
        f"The mean of {node} went from {number(before)} to {number(after)}. Each part comes from a "
        "change in how a node responds to its own causes."
    )
    title = f"Why did {node} move by {number(after - before)}?"
    return Contributions(names, parts, errors, tuple(notes), title, summary, after - before)


def _simulated(
    old: SCM, new: SCM, nodes: tuple[str, ...], seen: list[dict[str, np.ndarray]], pairs: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    lineage = shapley.Lineage.of(old, nodes)

    def play(block: int) -> tuple[np.ndarray, np.ndarray]:
        random = generator(seed, "orders for a change", block)
        orders, noises = (
            shapley.Orders(lineage, pairs, random),
            shapley.Noises(nodes, pairs, random),
        )

        def parts(draw: int | None) -> np.ndarray:
            periods = [shapley.version(model.mechanisms, nodes, draw) for model in (old, new)]

            def step(node: str, parents: list[np.ndarray], pair: Any, switched: Any) -> Any:
                values, known = np.empty(len(pair)), np.ones((2, len(pair)), bool)
                for name, column in zip(old.graph.parents[node], parents, strict=True):
                    for knows, one in zip(known, seen, strict=True):
                        if name in one:
                            knows &= np.isclose(column[:, None], one[name]).any(axis=1)
                switched = np.where(known[0] == known[1], switched, known[1])
                for mechanisms, rows in zip(periods, (~switched, switched), strict=True):
                    noise = noises.of(node, mechanisms[node])[pair[rows]]
                    values[rows] = mechanisms[node].evaluate([one[rows] for one in parents], noise)
                return values

            return orders.parts(orders.path(step))[0]

        return parts(None), parts(block)

    return shapley.in_blocks(play, "Attributing")


def _by_segment(
    model: SCM, earlier: fitting.Training, later: fitting.Training, nodes: tuple[str, ...], by: str,
    pairs: int, seed: int,
) -> Contributions:  # fmt: skip
    periods, node = (earlier, later), nodes[-1]
    names = [Binding(model.graph, period.table.names, ()).column(by) for period in periods]
    if (by := names[0]) in model.graph and model.graph.ancestors(by) & set(nodes) - {by}:
        raise OptionError(
            f"{by} is an effect of nodes that bear on {node}, so within its segments their "
            "mechanisms are distorted. Choose a column that none of them affects."
        )
    first, second = (_segments(*pair) for pair in zip(periods, names, strict=True))
    if lone := sorted(set(first) ^ set(second), key=str):
        raise DataError(f"{by} has {quoted(lone)} in one period only. Merge or remove such rows.")
    segments, shares, means = {}, [], []
    for place, label in enumerate(first):
        both = earlier.take(first[label]), later.take(second[label])
        old, new = (
            _refitted(model, one, nodes, seed + 2 * place + k) for k, one in enumerate(both)
        )
        found = _compared(old, new, nodes, pairs, seed + place)
        segments[label] = replace(found, title=f"{by}: {label}")
        shares.append([one.sample.mass.sum() for one in both])
        means.append([one.mean(node) for one in both])
    weights, levels = np.array(shares) / np.sum(shares, axis=0), np.mean(means, axis=1)
    mix, usual = levels @ (weights[:, 1] - weights[:, 0]), weights.mean(axis=1)
    sizes = np.array([one.sample.mass.sum() ** 2 / one.sample.square.sum() for one in periods])
    mix_error = np.sqrt(np.sum(weights * (levels[:, None] - levels @ weights) ** 2 / sizes))
    parts = np.r_[usual @ [one.parts for one in segments.values()], mix]
    variances = usual**2 @ [one.std_errors**2 for one in segments.values()]
    notes = list(dict.fromkeys(note for one in segments.values() for note in one.notes))
    errors, ends = np.r_[np.sqrt(variances), mix_error], [period.mean(node) for period in periods]
    found = _result((*nodes, f"mix of {by}"), parts, errors, notes, node, *ends)
    return replace(found, segments=segments)


def _segments(period: fitting.Training, name: str) -> dict[Any, np.ndarray]:
    column = period.table.column(name).take(period.rows).as_category()
    if gaps := np.count_nonzero(column.missing):
        raise DataError(f"{name} is missing in {gaps:,} rows. Give those a segment of their own.")
    if len(column.levels) > _MOST_SEGMENTS:
        raise DataError(f"{name} has over {_MOST_SEGMENTS} segments. Merge some.")
    return {label: column.values == code for code, label in enumerate(column.levels)}
