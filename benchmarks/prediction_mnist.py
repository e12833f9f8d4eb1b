"""Test accuracy on Color, Rotation and Color+Rotation MNIST. Parts: mlp, cnn.

Every method gets one run at its usual strength, with the same steps and batches, and its checkpoint
is selected on held-out training rows. Only "Default", which is `train` as it comes, tries three.
Set WHYFOR_RUNS to a folder to keep each finished run there and resume later.
"""

import json
import os
from functools import cache, lru_cache
from pathlib import Path
from statistics import mean, stdev

from benchmarks.harness import SHARED, header, row

SEEDS = (12, 13, 14, 15, 16)
SHIFTS = ("color", "rotation", "color+rotation")
STEPS = 2_000
BASELINES = ("IRM", "VREx", "GroupDRO", "MMD", "CORAL", "DANN", "ConditionalMMD", "CDANN")
METHODS = {
    "mlp": ("ERM", *BASELINES, "CACM"),
    "cnn": ("ERM", "Default", "Learned generator", "Known transforms"),
}
SETTINGS = {"mlp": {"learning_rate": 1e-3, "precision": "bfloat16"}, "cnn": {"learning_rate": 5e-3}}


def mean_and_error(shares):
    return f"{100 * mean(shares):.1f} ± {100 * stdev(shares) / len(shares) ** 0.5:.1f}"


@lru_cache(maxsize=1)
def _task(shift, seed):
    from whyfor.prediction import datasets

    return datasets.mnist(shift, SHARED / "mnist", seed=seed)


def _method(name, shift, constraints):
    from whyfor import prediction as wp

    if name == "Known transforms":
        # As far as the two training angles are apart; the test angle is not consulted.
        known = {"color": wp.swap_channels, "rotation": wp.random_rotation(45)}
        return wp.Augmentation([known[part] for part in shift.split("+")], wp.Augmentation.usual)
    if name == "Learned generator":
        changed, usual = constraints[-1].attribute, wp.LearnedAugmentation.usual
        learnt = wp.LearnedAugmentation(constraints, changed, usual, steps=500)
        return [wp.Balance(constraints), learnt] if "color" in shift else learnt
    if name == "Default":
        return None
    method = getattr(wp, name)
    return method() if name == "ERM" else method(constraints, method.usual)


@cache
def _fit(network, name, shift, seed):
    from whyfor import prediction as wp

    task = _task(shift, seed)
    return wp.train(
        getattr(wp, network)(task.shape, 2, seed=seed),
        task.train,
        task.constraints,
        method=_method(name, shift, task.constraints),
        plain=None if name == "ERM" else _fit(network, "ERM", shift, seed),
        steps=STEPS,
        device="cpu",
        seed=seed,
        **SETTINGS[network],
    )


def accuracy(network, name, shift, seed):
    folder = os.environ.get("WHYFOR_RUNS")
    saved = Path(folder or "", f"{network} {name} {shift} {seed}.json")
    if folder and saved.exists():
        return json.loads(saved.read_text())["test"]
    fit = _fit(network, name, shift, seed)
    test = fit.evaluate(_task(shift, seed).test).chosen.average
    if folder:
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(json.dumps({"test": test, "chosen": fit.to_dict()["chosen"]}))
    return test


def run(*parts):
    rows = [(network, name) for network in parts or METHODS for name in METHODS[network]]
    scores = {
        (entry, shift, seed): accuracy(*entry, shift, seed)
        for seed in SEEDS
        for shift in SHIFTS
        for entry in rows
    }
    header("Network", "Method", *(shift.title() for shift in SHIFTS))
    for entry in rows:
        cells = (mean_and_error([scores[entry, shift, seed] for seed in SEEDS]) for shift in SHIFTS)
        row(entry[0].upper(), entry[1], *cells)
