"""The CCCE poster's two tables, and the error and coverage of whyfor's estimates.

Parts: simulated, sachs, error, coverage.
"""

from collections import Counter
from itertools import combinations

import numpy as np

import whyfor as wf
from benchmarks.attribution_models import (
    draw,
    edges,
    fall_chance,
    random_tables,
    raw_tables,
    true_model,
)
from benchmarks.harness import SHARED, coverage_cells, header, row
from whyfor import attribution

RULES = ("fresh", "kept")
AUTHORS_ORDER = ["plc", "pip3", "pkc", "raf", "pka", "mek"]


def run(*parts):
    for part in (simulated, sachs, error, coverage):
        if not parts or part.__name__ in parts:
            part()
            print()


def positive_cases(values, outcome):
    """Each distinct case with the outcome on, and its share."""
    rows = zip(*(column.tolist() for column in values.values()), strict=True)
    counted = Counter(r for r, on in zip(rows, values[outcome], strict=True) if on)
    shares = np.array(list(counted.values())) / counted.total()
    return [dict(zip(values, r, strict=True)) for r in counted], shares


def all_predecessors(order):
    return {node: order[:i] for i, node in enumerate(order)}


def by_whyfor(model, outcome, cases, size):
    columns = {node: [case[node] for case in cases] for node in cases[0]}
    found = wf.top_causes(model, outcome, columns, size=size, monotone="assume")
    return [[tuple(causes)] for causes in found["causes"].to_list()]


def by_enumeration(tables, outcome, cases, causes, size, rule):
    sets = list(combinations(causes, size))
    return [[max(sets, key=lambda s: fall_chance(tables, outcome, c, s, rule))] for c in cases]


def baselines(model, outcome, cases, causes):
    """For each method and set size, each case's choices, among which it picks at random."""
    measures = {
        "Post": lambda x: attribution.posterior(model, x, {outcome: 1}),
        "PN": lambda x: attribution.pn(model, outcome, x, monotone="assume"),
        "PS": lambda x: attribution.ps(model, outcome, x, monotone="assume"),
        "PNS": lambda x: attribution.pns(model, outcome, x, monotone="assume"),
        "ACE": lambda x: attribution.ace(model, outcome, x),
    }
    ranks = {
        name: [sorted(causes, key=lambda x, m=measure: -(m(x).value or 0))] * len(cases)
        for name, measure in measures.items()
    }
    columns = {node: [case[node] for case in cases] for node in cases[0]}
    alone = np.zeros((len(causes), len(cases)))
    for scores, cause in zip(alone, causes, strict=True):
        if cause in model.graph.ancestors(outcome):
            found = wf.top_causes(model, outcome, columns, causes=cause, monotone="assume")
            scores[:] = found["ccce"].fill_null(found["bound_low"]).fill_null(0)
    ranks["PostTCE"] = [[causes[i] for i in np.argsort(-s, kind="stable")] for s in alone.T]
    return {
        size: {"Rand": [list(combinations(causes, size))] * len(cases)}
        | {name: [[tuple(r[:size])] for r in ranked] for name, ranked in ranks.items()}
        | {"CCCE": by_whyfor(model, outcome, cases, size)}
        for size in (1, 2)
    }


def change_rate(tables, outcome, cases, shares, choices, rule):
    rates = [
        np.mean([fall_chance(tables, outcome, case, causes, rule) for causes in options])
        for case, options in zip(cases, choices, strict=True)
    ]
    return float(shares @ rates)


def simulated(graphs=10, samples=3):
    """The poster's Table 1, on monotone models with four causes and 1,000 rows."""
    rates = {}
    for interaction, seed, sample in np.ndindex(2, graphs, samples):
        tables = random_tables(4, 2, seed, bool(interaction))
        values, causes = draw(tables, 1000, sample), list(tables)[:-1]
        cases, shares = positive_cases(values, "y")
        chosen = baselines(wf.SCM.fit(edges(tables), values), "y", cases, causes)
        for size in (2,) if interaction else (1, 2):
            for rule in RULES:
                best = by_enumeration(tables, "y", cases, causes, size, rule)
                found = rates.setdefault((rule, f"CR{size}-{'ow'[interaction]}"), {})
                for name, choices in (chosen[size] | {"Ceiling": best}).items():
                    rate = change_rate(tables, "y", cases, shares, choices, rule)
                    found.setdefault(name, []).append(rate)
    header("Noise", "Rate", *found, "CCCE / ceiling")
    for (rule, title), found in sorted(rates.items()):
        means = {name: np.mean(runs) for name, runs in found.items()}
        cells = [f"{mean:.3f}" for mean in means.values()]
        row(rule, title, *cells, f"{means['CCCE'] / means['Ceiling']:.1%}")


def sachs_rates():
    """The poster's Table 2. The judge is the frequency tables of the consensus graph."""
    data = wf.read(SHARED / "sachs.csv")
    values = {n: (data[n] > data[n].median()).to_numpy().astype(np.int8) for n in data.columns}
    graph = wf.Graph(wf.read(SHARED / "graphs" / "sachs_consensus.csv").rows())
    authors = raw_tables(all_predecessors(AUTHORS_ORDER), values)
    upstream = [node for node in graph.order if node in graph.ancestors("mek")]
    judge = raw_tables({node: list(graph.parents[node]) for node in upstream}, values)
    cases, shares = positive_cases({node: values[node] for node in upstream}, "mek")
    causes, rates = AUTHORS_ORDER[:-1], {}
    chosen = baselines(wf.SCM.fit(AUTHORS_ORDER, values), "mek", cases, causes)
    model = wf.SCM.fit(graph, data, threshold="median")
    sides = [{node: bool(value) for node, value in case.items()} for case in cases]
    for rule in RULES:
        for size in (1, 2):
            methods = chosen[size] | {
                # Rand needs no tables, so it may also pick PIP2, which the estimators do not see.
                "Rand": [list(combinations(upstream[:-1], size))] * len(cases),
                "Authors' CCCE": by_enumeration(authors, "mek", cases, causes, size, "lemma"),
                "Graph: CCCE": by_whyfor(model, "mek", sides, size),
                "Ceiling": by_enumeration(judge, "mek", cases, upstream[:-1], size, rule),
            }
            rates[rule, size] = {
                name: change_rate(judge, "mek", cases, shares, choices, rule)
                for name, choices in methods.items()
            }
    return rates


def sachs():
    if not (SHARED / "sachs.csv").exists():
        return print("Sachs needs sachs.csv and graphs/sachs_consensus.csv in ../shared/data.")
    rates = sachs_rates()
    header("Noise", "Rate", *rates["fresh", 1])
    for (rule, size), found in rates.items():
        row(rule, f"CR{size}", *(f"{rate:.3f}" for rate in found.values()))
    return None


def error(models=20, cases_each=12):
    """RMSE over sets of one and two causes that were on, with six causes and 1,000 rows."""
    header("Truth", "Authors", "whyfor, graph", "Ratio", "whyfor, order", "Ratio", "Withheld")
    for kind in ("noisy OR", "interaction", "logistic"):
        errors = []
        for seed in range(models):
            tables = random_tables(6, 2, seed, kind == "interaction", kind == "logistic")
            values, rng = draw(tables, 1000, seed), np.random.default_rng(seed)
            raw = raw_tables(all_predecessors(list(tables)), values)
            fits = [wf.SCM.fit(structure, values) for structure in (edges(tables), list(tables))]
            for index in rng.choice(np.flatnonzero(values["y"]), cases_each):
                case = {node: int(column[index]) for node, column in values.items()}
                on = [x for x in fits[0].graph.nodes if case[x] and x != "y"]
                for causes in [s for size in (1, 2) for s in combinations(on, size)]:
                    answers = [wf.ccce(fit, "y", causes, case, monotone="assume") for fit in fits]
                    # A withheld value is scored at the middle of its bounds.
                    guesses = [np.mean(a.bounds) if a.value is None else a.value for a in answers]
                    assert all(0 <= guess <= 1 for guess in guesses)
                    guesses.insert(0, fall_chance(raw, "y", case, causes, "lemma"))
                    truth = fall_chance(tables, "y", case, causes, "kept")
                    errors.append([*np.subtract(guesses, truth), answers[1].value is None])
        authors, graph, order, withheld = np.sqrt(np.mean(np.square(errors), axis=0)).tolist()
        row(kind, authors, graph, graph / authors, order, order / authors, f"{withheld**2:.1%}")


def coverage(runs=200):
    header("Truth", "Rows", "Query", "95% intervals cover", "Runs", "93% to 97%", "Refuted")
    for kind, rows in [("noisy OR", 1000), ("interaction", 1000), ("logistic", 10_000)]:
        hits, refuted = {"stated cause": [], "best pair": []}, 0
        for seed in range(runs):
            tables = random_tables(5, 2, seed, kind == "interaction", kind == "logistic")
            values, truth = draw(tables, rows, seed), true_model(tables)
            model = wf.SCM.fit(edges(tables), values)
            refuted += attribution.check_monotonicity(model, "y").refuted
            cause = tables["y"][0][seed % 3]
            index = np.flatnonzero(values["y"] & values[cause])[0]
            case = {node: int(column[index]) for node, column in values.items()}
            best = wf.top_causes(model, "y", case, size=2, monotone="assume")["causes"][0]
            for name, causes in zip(hits, ([cause], best.to_list()), strict=True):
                answer = wf.ccce(model, "y", causes or cause, case, monotone="assume")
                low, high = answer.interval() or answer.bounds_interval()
                true = wf.ccce(truth, "y", causes or cause, case).value
                hits[name].append(low - 1e-9 <= true <= high + 1e-9)
        for name, found in hits.items():
            row(kind, rows, name, *coverage_cells(sum(found), runs), f"{refuted / runs:.1%}")
