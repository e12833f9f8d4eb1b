import numpy as np
import pandas as pd
import pytest
from support import case_b, effect, logistic

import whyfor as wf
from whyfor.refutation import GraphCheck

TRUE, WRONG = "Z -> {X Y}; T -> X -> Y", "Z -> X; T -> X -> Y"
BOTH = "{W C} -> {T Y}; T -> Y"


def chain(seed=0, n=2000):
    z, t, first, second = np.random.default_rng(seed).normal(size=(4, n))
    x = z + t + first
    return pd.DataFrame({"Z": z, "T": t, "X": x, "Y": x + z + second})


def check(data, graph, settings="graph", **options):
    return wf.refute(effect(data, graph, method="regression", **options), settings)[0]


def test_a_true_graph_is_seldom_refuted():
    assert sum(check(chain(seed, 500), TRUE).verdict == "refuted" for seed in range(60)) <= 3


def test_a_wrong_graph_is_refuted_with_the_pair_its_size_and_the_repairs():
    result = check(chain(), WRONG)
    first = result.details["independences"][0]
    assert result.verdict == "refuted" and "Z is independent of Y given X" in result.finding
    assert first["size"] == pytest.approx(0.4**0.5, abs=0.05)
    assert "Adding Z -> Y or Z <-> Y would leave the estimand as it is" in result.finding


def test_a_repair_that_changes_the_estimand_says_how():
    result = check(case_b(2000), "W -> T -> Y")
    assert (
        "With W -> Y or W <-> Y, the estimand would change, to adjusting for W." in result.finding
    )
    assert [one["changes_estimand"] for one in result.details["independences"][0]["repairs"]] == [
        True,
        True,
    ]


@pytest.mark.parametrize(("cause", "role"), [("T", "mediator"), ("Y", "collider")])
def test_a_bad_control_is_told_from_a_confounder(cause, role):
    data = case_b(2000)
    data["C"] = (
        data["T"] + (cause == "Y") * data["Y"] / 10 + np.random.default_rng(1).normal(size=2000)
    )
    result = check(data, BOTH)
    assert result.verdict == "refuted" and f"were a {role}" in result.finding


def test_a_mediator_is_found_among_related_confounders():
    rng = np.random.default_rng(6)
    w, other, first, second = rng.normal(size=(4, 2000))
    v = w / 2 + other
    t = rng.random(2000) < logistic(0.7 * (w + v))
    data = {"W": w, "V": v, "T": t, "C": t + first, "Y": t + w + v + first + second}
    assert "the links of C go away" in check(data, "{W V C} -> {T Y}; T -> Y").finding


def test_related_confounders_do_not_refute_the_estimate():
    rng = np.random.default_rng(2)
    w, noise, other = rng.normal(size=(3, 2000))
    c = 0.3 * w + other
    t = rng.random(2000) < logistic(w - c)
    result = check({"W": w, "C": c, "T": t, "Y": t + w - c + noise}, BOTH)
    assert result.verdict == "inconclusive" and "estimate stands" in result.next_step


def test_trees_excuse_what_splines_cannot_fit():
    rng = np.random.default_rng(3)
    a, b, first, second = rng.normal(size=(4, 3000))
    shared = 2.0 * ((a > 0.5) ^ (b > -0.3))
    data = {"A": a, "B": b, "X": shared + first, "T": shared + second, "Y": rng.normal(size=3000)}
    assert check(data, "{A B} -> {X T}; T -> Y").verdict == "not refuted"


def test_a_trivial_link_in_many_rows_is_let_pass_and_a_small_one_is_not():
    w, first, second = np.random.default_rng(4).normal(size=(3, 40_000))
    for link, verdict in [(0.02, "not refuted"), (0.08, "refuted")]:
        data = {"W": w, "T": w + first, "Y": w + first + link * w + second}
        assert check(data, "W -> T -> Y").verdict == verdict


def test_gaps_text_and_absent_nodes():
    data = chain().assign(Z=lambda d: pd.cut(d["Z"], 4, labels=list("abcd")).where(d.index % 9 > 0))
    assert check(data, WRONG + "; Y -> Q", missing="indicator").verdict == "refuted"
    assert check(data.drop(columns="X"), "T -> X -> Y").verdict == "not applicable"


def test_the_failure_that_matters_comes_before_a_stronger_one():
    a, b, first, second = np.random.default_rng(5).normal(size=(4, 1000))
    data = {"A": a, "B": a + b / 2, "T": b + first, "Y": a + b / 4 + second}
    result = check(data, "A -> {T Y}; B -> T -> Y")
    assert "says that B is independent of Y" in result.finding and "A with B" in result.finding


def test_a_limit_on_pairs_is_stated():
    assert "the graph implies more" in check(chain(), WRONG, GraphCheck(pairs=1)).finding
    with pytest.raises(wf.OptionError, match="pairs"):
        GraphCheck(pairs=0)


@pytest.mark.parametrize("count", [3, 5])
def test_confounders_whose_links_cancel_by_chance_are_seldom_taken_for_colliders(count):
    names, results = [f"W{j}" for j in range(count)], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        shared = rng.uniform(0.1, 0.7)
        w = shared**0.5 * rng.normal(size=500) + (1 - shared) ** 0.5 * rng.normal(size=(count, 500))
        t = rng.random(500) < logistic(0.4 * w.sum(axis=0))
        data = dict(zip(names, w, strict=True), T=t, Y=t + w.sum(axis=0) + rng.normal(size=500))
        results.append(check(data, f"{{{' '.join(names)}}} -> {{T Y}}; T -> Y"))
    assert sum(result.verdict == "refuted" for result in results) <= 1
    assert any("Related confounders can do that too" in result.finding for result in results)
