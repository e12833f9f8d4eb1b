"""What the front door and mediation share: covariates that must suit two steps at once."""

from collections.abc import Collection, Iterator

from whyfor.errors import listing
from whyfor.graph.paths import Adjacency, open_path, reach
from whyfor.graph.structure import closure
from whyfor.graph.views import spell_path, without_effects
from whyfor.identification.question import Question


def covariate_pools(question: Question, mediators: Collection[str]) -> Iterator[frozenset[str]]:
    """Ever fewer causes of the outcome, since holding one fixed can also open a path."""
    graph, seen = question.graph, set()
    treatments = question.treatments
    for nodes in ([question.outcome, *treatments], [*mediators, *treatments], treatments, ()):
        pool = question.baseline & closure(graph.parents, [*nodes, *graph.selected])
        if pool not in seen:
            seen.add(pool)
            yield pool


def nearest(question: Question, mediators: Collection[str], pool: frozenset[str]) -> frozenset[str]:
    """The part of the pool that bears on the outcome or a mediator other than by the treatment."""
    graph = question.graph
    given = pool | graph.selected
    trail = reach(graph, [question.outcome, *mediators], given.union(question.treatments), given)
    return pool.intersection(node for node, _ in trail)


def objection_to_covariates(question: Question, given: Collection[str]) -> str | None:
    if late := sorted(question.graph.selected & question.affected):
        return f"Rows were selected on {listing(late)}, which the treatment affects."
    if unfit := sorted(set(given) - question.baseline):
        return f"A covariate must be measured and unaffected by treatment, unlike {listing(unfit)}."
    return None


def objection_to_first_step(
    question: Question, mediators: Collection[str], given: Collection[str]
) -> str | None:
    """Why the treatment's effect on the mediators is confounded, if it is."""
    view = without_effects(question.graph, question.treatments)
    return objection_to_covariates(question, given) or confounding(
        view, question.treatments, mediators, {*given, *question.graph.selected}
    )


def confounding(
    view: Adjacency, causes: Collection[str], effects: Collection[str], given: Collection[str]
) -> str | None:
    path = open_path(view, causes, set(effects), given)
    if path is None:
        return None
    return f"The path {spell_path(path)} confounds the effect of {path[0]} on {path[-1]}."
