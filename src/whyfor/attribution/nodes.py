"""The nodes that a question names, and whether the model can answer for them."""

from typing import Any

import numpy as np

from whyfor.errors import DataError, GraphError, OptionError, listing
from whyfor.graph import Names
from whyfor.scm import SCM
from whyfor.scm.binary import BinaryMechanism, Fitted
from whyfor.scm.switch import Switch
from whyfor.scm.variables import Labels, Number

_MOST_UPSTREAM = 2_000


def one_node(model: SCM, name: str, role: str) -> str:
    if not isinstance(model, SCM):
        raise OptionError("The model must come from SCM.fit(graph, data).")
    nodes = model.find(name)
    if len(nodes) != 1:
        raise OptionError(f"The {role} must be one variable, not {len(nodes)}.")
    return nodes[0]


def upstream_of(model: SCM, name: str) -> tuple[str, ...]:
    """A numeric node's causes in causal order, and then itself."""
    node = one_node(model, name, "node")
    if isinstance(model.variables[node], Labels):
        raise DataError(f"{node} holds levels, so it has no mean. Add a 0/1 column for one level.")
    if len(upstream := model.graph.ancestors(node)) > _MOST_UPSTREAM:
        raise GraphError(
            f"{len(upstream):,} nodes bear on {node}, and the limit is {_MOST_UPSTREAM:,}. Cut the "
            "graph down to the nearer causes."
        )
    model.refuse_hidden_causes(upstream, upstream)
    return tuple(filter(upstream.__contains__, model.graph.order))


def mechanism(model: SCM, node: str) -> BinaryMechanism:
    """A node's binary mechanism, or an error that says why it has none."""
    if isinstance(found := model.mechanisms[node], BinaryMechanism):
        return found
    for name in (node, *model.graph.parents[node]):
        if isinstance(model.variables[name], Number):
            raise DataError(
                f"{name} holds numbers other than two. Say above which one it counts as on, with "
                "threshold='median' or a number, when fitting the model."
            )
        if not isinstance(model.variables[name], Switch):
            raise DataError(
                f"{name} must take two values. Give a 0/1 column for each level that matters."
            )
    raise DataError(f"This needs the default mechanism of {node}. Fit without naming another.")


def level(model: SCM, node: str, value: int) -> Any:
    """The user's own word for off or on."""
    variable = model.variables[node]
    return variable.levels[value] if isinstance(variable, Switch) else value


def refuse_inseparable(model: SCM, node: str, changing: frozenset[str]) -> None:
    """A regression on many parents has no cells, but each slope used must rest on data."""
    found = mechanism(model, node)
    if isinstance(found, Fitted) and found.is_wide:
        unknown = np.array(model.graph.parents[node])[np.diag(found.spread)[1:] > 2].tolist()
        if changing.intersection(unknown):
            raise DataError(
                f"No data show {listing(unknown)} varying apart from the other parents of {node}, "
                "so the effects cannot be told apart. Merge or remove such columns."
            )


def candidates_for(model: SCM, outcome: str, causes: Names | None) -> frozenset[str]:
    graph = model.graph
    upstream = graph.ancestors(outcome)
    candidates = upstream - {outcome} if causes is None else frozenset(model.find(causes))
    strays = sorted(candidates - (upstream - {outcome}))
    candidates -= set(strays)
    if strays and (not model.screened or outcome in strays or not candidates):
        raise GraphError(f"No path leads from {listing(strays, 'or')} to {outcome}. Leave it out.")
    if not candidates:
        raise GraphError(f"{outcome} has no causes to choose from. Add edges that lead to it.")
    children = [child for node in candidates for child in graph.children[node]]
    changing = graph.descendants(children) & upstream
    model.refuse_hidden_causes(changing, upstream)
    for node in sorted(changing):
        refuse_inseparable(model, node, changing | candidates)
    return candidates
