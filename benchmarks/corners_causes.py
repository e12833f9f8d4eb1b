"""Structural models, root causes and attribution on every shape of input.

DoWhy chooses its mechanisms where the fit is timed. For its other calls it is given plain linear
and logistic ones, with which it is fastest.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import attribution_models
from benchmarks.corners import Case, table

PEERS = ["dowhy==0.14", "pyagrum"]
_NO_LEVELS = ("small", "tenth", "large", "wide")


def _mixed(**shape):
    """Every covariate causes t and y. In the later period x0 is larger."""
    data = table(**shape)
    causes = list(data)[:-2]
    edges = [(cause, effect) for cause in causes for effect in "ty"] + [("t", "y")]
    later = table(**shape, seed=2).assign(x0=lambda frame: frame.x0 + 0.5)
    return data, edges, later, data[: len(data) // 100]


def numbers_job(call, **shape):
    import whyfor as wf
    from whyfor.attribution import arrow_strength

    data, edges, later, some = _mixed(**shape)
    model = wf.SCM.fit(edges, data[:1000] if call == "fit" and not shape["levels"] else data)
    work = {
        "fit": lambda: wf.SCM.fit(edges, data),
        "sample": lambda: model.sample(len(data), {"t": 1}),
        "counterfactual": lambda: model.counterfactual(data, {"t": 1}),
        "chances": lambda: model.counterfactual_chances(some, "t", {"x0": 1}),
        "anomaly": lambda: wf.attribute_anomaly(model, "y", some),
        "change": lambda: wf.attribute_change(model, "y", later),
        "influence": lambda: wf.influence(model, "y"),
        "arrows": lambda: arrow_strength(model, "y"),
        "refute": lambda: wf.refute(model),
    }[call]
    return lambda: len(str(work())) > 0


def dowhy_job(call, **shape):
    import networkx as nx
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    data, edges, later, some = _mixed(**shape)
    if shape["levels"]:
        data, later, some = (one.astype({"store": object}) for one in (data, later, some))
    model = gcm.InvertibleStructuralCausalModel(nx.DiGraph(edges))

    def fit():
        gcm.auto.assign_causal_mechanisms(model, data, override_models=True)
        gcm.fit(model, data)

    if call != "fit":
        for node in data:
            line = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
            model.set_causal_mechanism(node, line if node in "ty" else gcm.EmpiricalDistribution())
        gcm.fit(model, data)
    held = {"t": lambda _: 1}
    work = {
        "fit": fit,
        "sample": lambda: gcm.interventional_samples(model, held, num_samples_to_draw=len(data)),
        "counterfactual": lambda: gcm.counterfactual_samples(model, held, observed_data=data),
        "anomaly": lambda: gcm.attribute_anomalies(model, "y", some),
        "change": lambda: gcm.distribution_change(model, data, later, "y"),
        "influence": lambda: gcm.intrinsic_causal_influence(model, "y"),
        "arrows": lambda: gcm.arrow_strength(model, "y"),
        "refute": lambda: gcm.evaluate_causal_model(model, data),
    }[call]
    return lambda: work() is None


def _binary(rows, columns, levels):
    import pandas as pd

    tables = attribution_models.random_tables(columns, 2, seed=7)
    data = pd.DataFrame(attribution_models.draw(tables, rows, seed=7)).astype(np.int8)
    return data, attribution_models.edges(tables), tables["y"][0]


def binary_job(call, **shape):
    import whyfor as wf
    from whyfor import attribution

    data, edges, causes = _binary(**shape)
    case = data[data.y == 1].iloc[0].to_dict()
    work = {
        "fit": lambda model: None,
        "top_causes": lambda model: wf.top_causes(model, "y", data, size=2),
        "explain": lambda model: str(attribution.explain(model, "y", data)),
        "bounds": lambda model: wf.top_causes(model, "y", data, monotone=False),
        "explain_case": lambda model: attribution.explain_case(model, "y", case, size=2),
        "ccce": lambda model: wf.ccce(model, "y", causes[:2], case),
        "pns": lambda model: attribution.pns(model, "y", causes[0]),
        "ace": lambda model: attribution.ace(model, "y", causes[0]),
        "posterior": lambda model: attribution.posterior(model, causes[0], {"y": 1}),
        "monotonicity": lambda model: attribution.check_monotonicity(model, "y"),
    }[call]
    return lambda: work(wf.SCM.fit(edges, data)) is None


def pyagrum_job(call, **shape):
    import pyagrum as gum

    data, edges, causes = _binary(**shape)

    def work():
        network = gum.BayesNet()
        network.addVariables(list(data), 2)
        network.addArcs(edges)
        learner = gum.BNLearner(data, network)
        learner.useSmoothingPrior(1)
        network = learner.learnParameters(network.dag())
        if call == "posterior":
            gum.getPosterior(network, evs={"y": 1}, target=causes[0])

    return work


def command_job(call, **shape):
    data, edges = (_binary if call == "binary" else _mixed)(**shape)[:2]
    folder = tempfile.TemporaryDirectory()
    path, graph = Path(folder.name, "data.parquet"), Path(folder.name, "model.dag")
    data.to_parquet(path)
    graph.write_text("\n".join(f"{cause} -> {effect}" for cause, effect in edges))
    command = [sys.executable, "-m", "whyfor", "why", path, "--graph", graph, "--outcome", "y"]
    return lambda: (
        subprocess.run(command, cwd=folder.name, check=True, capture_output=True).returncode
    )


def _numbers(title, call, has_peer=True):
    return Case(
        title, numbers_job, {"DoWhy": dowhy_job} if has_peer else {}, options={"call": call}
    )


def _yes_or_no(title, call, has_peer=False):
    peers = {"pyAgrum": pyagrum_job} if has_peer else {}
    return Case(title, binary_job, peers, _NO_LEVELS, {"call": call})


CASES = [
    _numbers("`SCM.fit`, mixed columns", "fit"),
    _numbers("`SCM.sample`", "sample"),
    _numbers("`SCM.counterfactual`", "counterfactual"),
    _numbers("`SCM.counterfactual_chances`, 1% of the rows", "chances", has_peer=False),
    _numbers("`attribute_anomaly`, 1% of the rows", "anomaly"),
    _numbers("`attribute_change`", "change"),
    _numbers("`influence`", "influence"),
    _numbers("`arrow_strength`", "arrows"),
    _numbers("`refute` of a model", "refute"),
    _yes_or_no("`SCM.fit`, binary columns", "fit", has_peer=True),
    _yes_or_no("`posterior`, with the fit", "posterior", has_peer=True),
    _yes_or_no("`ccce`, with the fit", "ccce"),
    _yes_or_no("`pns` (`pn` and `ps`), with the fit", "pns"),
    _yes_or_no("`ace`, with the fit", "ace"),
    _yes_or_no("`check_monotonicity`, with the fit", "monotonicity"),
    _yes_or_no("`top_causes` of pairs, with the fit", "top_causes"),
    _yes_or_no("`top_causes` by bounds, with the fit", "bounds"),
    _yes_or_no("`explain`, with the fit", "explain"),
    _yes_or_no("`explain_case`, with the fit", "explain_case"),
    Case("`whyfor why`, a number", command_job, options={"call": "number"}),
    Case("`whyfor why`, yes or no", command_job, shapes=_NO_LEVELS, options={"call": "binary"}),
]
