"""The conditional counterfactual causal effect (Zhao and others, 2023) and its special cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from whyfor.attribution import engine
from whyfor.attribution.answer import MOST_DOUBT, Answer, span
from whyfor.attribution.engine import Range
from whyfor.attribution.monotonicity import Monotone, judge
from whyfor.attribution.nodes import level, one_node
from whyfor.attribution.twin import Twin
from whyfor.errors import DataError, OptionError, listing
from whyfor.graph import Names
from whyfor.scm import SCM
from whyfor.scm.laws import Law
from whyfor.table import match_names

Evidence = Mapping[str, Any] | None
Setting = Mapping[str, int]

_MET = 1e-9


def ccce(
    model: SCM,
    outcome: str,
    causes: Names,
    given: Evidence = None,
    *,
    contrast: tuple[Any, Any] | None = None,
    monotone: Monotone = "test",
) -> Answer:
    """How much likelier the outcome is with the causes on than off, in a case such as `given`.

    `given` maps any variables to their values; None and NaN stand for unknown. `contrast` is
    (from, to), each with a value for every cause. `monotone` is "test", "assume" or False.
    """
    outcome = one_node(model, outcome, "outcome")
    arms = _arms(model, outcome, causes, contrast)
    return _compare("CCCE", model, outcome, arms, _evidence(model, given), monotone)


def post_tce(
    model: SCM, outcome: str, cause: str, given: Evidence = None, *, monotone: Monotone = "test"
) -> Answer:
    """The posterior total causal effect (Lu and others): one cause of an outcome that is on."""
    outcome, evidence = one_node(model, outcome, "outcome"), _evidence(model, given)
    if evidence.setdefault(outcome, 1) != 1:
        raise OptionError(f"PostTCE is for cases with {outcome} on. Use ccce for the others.")
    arms = _arms(model, outcome, one_node(model, cause, "cause"))
    return _compare("Posterior total causal effect", model, outcome, arms, evidence, monotone)


def pn(model: SCM, outcome: str, cause: str, *, monotone: Monotone = "test") -> Answer:
    """Where both were on, the chance that the outcome would be off without the cause."""
    return _where_both("Probability of necessity", 1, model, outcome, cause, monotone)


def ps(model: SCM, outcome: str, cause: str, *, monotone: Monotone = "test") -> Answer:
    """Where both were off, the chance that the outcome would be on with the cause."""
    return _where_both("Probability of sufficiency", 0, model, outcome, cause, monotone)


def pns(model: SCM, outcome: str, cause: str, *, monotone: Monotone = "test") -> Answer:
    """The chance that the outcome is on with the cause and off without it."""
    outcome, cause = one_node(model, outcome, "outcome"), one_node(model, cause, "cause")
    parts = []
    for value, measure in ((1, pn), (0, ps)):
        share = _share(model, cause, value, {})
        if share[0] > 0:
            share = share * _share(model, outcome, value, {cause: value})
        if share[0] > 0:
            try:
                engine.refuse_impossible(model, {cause: value, outcome: value})
            except DataError:
                continue
            parts.append((share, measure(model, outcome, cause, monotone=monotone)))
    title = "Probability of necessity and sufficiency"
    question = f"How likely is {outcome} to be on with {cause} on, and off with it off?"
    if not parts:
        return Answer(title, question, (0.0, 0.0), 0.0)
    lead = next((part for _, part in parts if part.value is None), parts[0][1])
    low, high = np.sum([share[0] * np.array(part.bounds) for share, part in parts], axis=0)
    mixed = replace(
        lead,
        measure=title,
        question=question,
        bounds=(float(low), float(high)),
        bound_draws=np.sum([share[1:] * part.bound_draws for share, part in parts], axis=0),
        monte_carlo_error=float(sum(share[0] * part.monte_carlo_error for share, part in parts)),
    )
    if lead.value is None:
        return mixed
    return replace(
        mixed,
        value=float(sum(share[0] * part.value for share, part in parts)),
        draws=np.sum([share[1:] * part.draws for share, part in parts], axis=0),
    )


def ace(model: SCM, outcome: str, causes: Names) -> Answer:
    """The average causal effect of having the causes on and not off. It needs no monotonicity."""
    return replace(ccce(model, outcome, causes), measure="Average causal effect")


def posterior(model: SCM, node: str, given: Evidence = None) -> Answer:
    """The chance that a node is on, given the evidence. This is association, not cause."""
    node, evidence = one_node(model, node, "node"), _evidence(model, given)
    twin = Twin(model.graph, node, {}, evidence)
    engine.refuse_unanswerable(model, twin)
    engine.refuse_impossible(model, evidence)
    question = f"How likely is {node} to be {level(model, node, 1)}{_case(model, evidence)}?"
    return _answer("Posterior probability", question, model, [twin], "test")


def _where_both(
    title: str, value: int, model: SCM, outcome: str, cause: str, monotone: Monotone
) -> Answer:
    outcome, cause = one_node(model, outcome, "outcome"), one_node(model, cause, "cause")
    evidence = {cause: value, outcome: value}
    return _compare(title, model, outcome, _arms(model, outcome, cause), evidence, monotone)


def _share(model: SCM, node: str, value: int, evidence: Setting) -> np.ndarray:
    twin = Twin(model.graph, node, {}, evidence)
    engine.refuse_unanswerable(model, twin)
    on = engine.chance_range(twin, engine.free_laws(model, twin), model.seed).ends[0]
    return on if value else 1 - on


def _compare(
    title: str,
    model: SCM,
    outcome: str,
    arms: Sequence[Setting],
    evidence: Setting,
    monotone: Monotone,
) -> Answer:
    twins = [Twin(model.graph, outcome, arm, evidence) for arm in arms]
    for twin in twins:
        engine.refuse_unanswerable(model, twin)
    engine.refuse_impossible(model, evidence)
    question = (
        f"How much likelier is {outcome} to be {level(model, outcome, 1)} if "
        f"{_told(model, arms[1])} than if {_told(model, arms[0])}{_case(model, evidence)}?"
    )
    if model.graph.ancestors(outcome).isdisjoint(arms[0]):
        note = f"In the graph, no path leads from {listing(arms[0], 'or')} to {outcome}."
        judge(model, outcome, monotone)
        none = np.zeros((2, engine.free_laws(model, twins[0])[outcome].parameters.shape[1] - 1))
        answer = Answer(
            title, question, (0.0, 0.0), 0.0, notes=(note,), draws=none, bound_draws=none
        )
    else:
        answer = _answer(title, question, model, twins, monotone)
    return replace(answer, notes=(*answer.notes, *model.notes))


def _answer(
    title: str, question: str, model: SCM, twins: Sequence[Twin], monotone: Monotone
) -> Answer:
    """The last twin's chance, less the first one's if there are two."""

    def measure(arms: Sequence[Twin], laws: Mapping[str, Law], doubt: bool = False) -> Range:
        ranges = [engine.chance_range(twin, laws, model.seed, doubt) for twin in arms]
        return ranges[1] - ranges[0] if len(ranges) == 2 else ranges[0]

    laws = engine.free_laws(model, twins[0])
    bounds = measure(twins, laws, doubt=True)
    answer = Answer(
        title,
        question,
        bounds.point,
        monte_carlo_error=bounds.error,
        bound_draws=bounds.ends[:, 1:],
    )
    if len(twins) == 2:
        found, assumed, notes = judge(model, twins[0].target, monotone)
    if needs_assumption := any(twin.couples_worlds for twin in twins):
        answer = replace(answer, monotonicity=found)
        if not assumed:
            return replace(answer, withheld=notes[0])
        answer, imposed = replace(answer, notes=tuple(notes)), found.laws(model)
        signs = {node: found.signs(model, node) for node in imposed}
        twins, laws = [replace(twin, signs=signs) for twin in twins], laws | imposed
    doubtful = any(engine.has_empty_cells(twin, laws) for twin in twins)
    point = measure(twins, laws) if needs_assumption or doubtful else bounds
    answer = replace(answer, monte_carlo_error=max(point.error, bounds.error))
    value = point.point[0]
    if point.point[1] - value > _MET:
        return replace(answer, withheld=_not_identified(model, answer, point))
    doubted = measure(twins, engine.estimates(laws), doubt=True).point if doubtful else point.point
    if doubted[1] - doubted[0] > MOST_DOUBT:
        nodes = [n for n in twins[0].graph.order if n in laws and _is_gappy(n, twins, laws)]
        return replace(
            answer,
            withheld=f"The answer rests on combinations of the parents of {listing(nodes, 'or')} "
            "that never occur in the data, so only bounds are given. Fit on more rows, or ask "
            "about causes that were seen to vary.",
        )
    draws = point.ends[:1, 1:] + (np.array(doubted) - value)[:, None]
    return replace(
        answer,
        value=value,
        # The value comes from the constrained tables and the bounds from the plain ones.
        bounds=(min(answer.bounds[0], value), max(answer.bounds[1], value)),
        assumes_monotonicity=needs_assumption,
        draws=draws,
    )


def _is_gappy(node: str, twins: Sequence[Twin], laws: Mapping[str, Law]) -> bool:
    used = any(node in twin.steps for twin in twins)
    return used and not np.all(getattr(laws[node], "known", True))


def _not_identified(model: SCM, answer: Answer, point: Range) -> str:
    text = (
        "This contrast is not identified, even under monotonicity: for this evidence it turns some "
        f"causes on and others off. With monotonicity it lies within {span(point.point)}."
    )
    if answer.monotonicity and answer.monotonicity.preventive:
        return f"{text} Use contrast= to move preventive causes the other way."
    return text


def _arms(
    model: SCM, outcome: str, causes: Names, contrast: tuple[Any, Any] | None = None
) -> list[dict[str, int]]:
    nodes = model.find(causes)
    if not nodes or outcome in nodes:
        raise OptionError(f"Name at least one cause, and not the outcome {outcome} itself.")
    if contrast is None:
        return [dict.fromkeys(nodes, 0), dict.fromkeys(nodes, 1)]
    arms = []
    for arm in contrast if isinstance(contrast, list | tuple) else ():
        if not isinstance(arm, Mapping):
            values = arm if np.ndim(arm) else [arm] * len(nodes)
            arm = dict(zip(nodes, values, strict=True)) if len(values) == len(nodes) else {}
        arms.append({node: int(code) for node, code in model.settings(arm, "contrast").items()})
    if len(arms) != 2 or any(arm.keys() != set(nodes) for arm in arms):
        raise OptionError(f"contrast must be (from, to), each with values for {listing(nodes)}.")
    if arms[0] == arms[1]:
        raise OptionError("The two sides of the contrast are the same. Change one of them.")
    return arms


def _evidence(model: SCM, given: Evidence) -> dict[str, int]:
    if nw.dependencies.is_dask_dataframe(given):
        raise OptionError("given is one case, not a Dask frame. Use top_causes for many.")
    frame = nw.from_native(given, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        if len(frame) != 1:
            raise OptionError(f"given is one case, not {len(frame):,}. Use top_causes for many.")
        given = frame.rows(named=True)[0]
    if given is not None and not hasattr(given, "items"):
        raise OptionError("given must map names to values, such as {'email': 1, 'bought': 1}.")
    known = {} if given is None else {str(name): value for name, value in given.items()}
    # A whole row may carry other columns, such as an id. Anything less must name nodes only.
    if len(whole := match_names(model.graph.nodes, known)) == len(model.graph.nodes):
        known = {node: known[column] for node, column in whole.items()}
    model.find(known.keys())
    known = {n: value for n, value in known.items() if str(value) not in ("None", "nan", "<NA>")}
    return {node: int(code) for node, code in model.settings(known, "given").items()}


def _told(model: SCM, setting: Setting) -> str:
    return listing(f"{node} is {level(model, node, value)}" for node, value in setting.items())


def _case(model: SCM, evidence: Setting) -> str:
    return f", where in fact {_told(model, evidence)}" if evidence else ""
