"""Natural experiments: `speed`, `coverage` and `checks`. A second part picks rows by title."""

from functools import partial

import numpy as np

from benchmarks import designs_speed
from benchmarks.designs_data import factors, staggered, surveys, threshold
from benchmarks.harness import coverage_cells, header, row

PEERS = ["diff-diff==3.13.0", "pysyncon==1.7.0", "rdrobust==2.1.1", "statspai"]

PANEL = {"outcome": "y", "treatment": "d", "unit": "unit", "time": "time"}
ROLES = {
    staggered: ("did", PANEL),
    surveys: ("did", PANEL | {"cross_sections": True}),
    factors: ("synthetic_control", PANEL),
    threshold: ("discontinuity", {"outcome": "y", "score": "score", "cutoff": 0}),
}
FEW = partial(staggered, units=40, starts=(5,))
# A title, the data, the options, and how many samples to draw.
SOUND = [
    ("did: two periods", partial(staggered, periods=2, starts=(1,)), {}, 1000),
    ("did: staggered", partial(staggered), {}, 1000),
    ("did: none never treated", partial(staggered, never=0), {}, 1000),
    (
        "did: trends follow a covariate",
        partial(staggered, confounded=True, never=0.6),
        {"covariates": "x"},
        600,
    ),
    (
        "did: 20% of rows lacking",
        partial(staggered, unbalanced=0.2),
        {"treatment": None, "cohort": "first"},
        600,
    ),
    ("did: weights", partial(staggered), {"weights": "w"}, 1000),
    ("did: 30 clusters", partial(staggered, clusters=30), {"cluster": "group"}, 1000),
    ("did: 1 treated of 40", partial(FEW, treated=1), {}, 1000),
    ("did: 1 treated, heavy tails", partial(FEW, treated=1, law="t"), {}, 1000),
    ("did: 2 treated of 40", partial(FEW, treated=2), {}, 1000),
    ("did: 4 treated, twice as noisy", partial(FEW, treated=4, loud=2), {}, 1000),
    ("did: 8 treated, 4 starts", partial(FEW, treated=8, starts=(3, 4, 5, 6)), {}, 1000),
    ("did: 1 untreated of 40", partial(FEW, treated=39), {}, 1000),
    (
        "did: cross-sections, 2 groups",
        partial(surveys, groups=2, treated=1, rows=200, shock=0),
        {},
        1000,
    ),
    (
        "did: cross-sections, drifting mix",
        partial(surveys),
        {"outcome": "y_with_x", "covariates": "x"},
        400,
    ),
    ("did: cross-sections, 1 small treated", partial(surveys, treated=1, small=5), {}, 600),
    ("synth: 38 donors", partial(factors), {}, 600),
    ("synth: 10 donors", partial(factors, donors=10), {}, 600),
    ("synth: 4 treated, staggered", partial(factors, treated=4, stagger=3), {}, 150),
    ("synth: sdid", partial(factors), {"method": "sdid"}, 400),
    ("synth: conformal", partial(factors), {"inference": "conformal"}, 400),
    ("rd: sharp", partial(threshold), {}, 1000),
    ("rd: 500 rows, sharply curved", partial(threshold, rows=500, shape="lee"), {}, 1000),
    ("rd: fuzzy", partial(threshold, rows=4000, fuzzy=0.6), {"treatment": "d"}, 600),
    ("rd: covariate", partial(threshold), {"covariates": "x"}, 600),
    ("rd: 40 clusters", partial(threshold, clusters=40), {"cluster": "group"}, 600),
    ("rd: mass points", partial(threshold, step=1 / 32), {}, 600),
]
BROKEN = [
    ("did: trends part by 0.15 sd a period", partial(staggered, drift=0.15, units=600), {}, 200),
    ("did: covariate left out", partial(staggered, confounded=True, never=0.6, units=600), {}, 200),
    ("did: 1 treated, trends part by 1.5 sd", partial(FEW, treated=1, drift=1.5), {}, 200),
    ("synth: above all donors", partial(factors, shift=1), {}, 200),
    ("synth: trend beyond all donors", partial(factors, drift=1), {}, 200),
    ("synth: the same, by sdid", partial(factors, drift=1), {"method": "sdid"}, 100),
    ("rd: half of those just below move up", partial(threshold, sorting=0.5), {}, 200),
    ("rd: the same, with mass points", partial(threshold, sorting=0.5, step=1 / 32), {}, 200),
    ("rd: covariate jumps by 0.8 sd", partial(threshold, imbalance=0.8), {"covariates": "x"}, 200),
]


def samples(draw, options, runs):
    """Each sample's estimate and the truth."""
    import whyfor as wf

    name, roles = ROLES[draw.func]
    for run in range(runs):
        columns, truth = draw(np.random.default_rng([8, run]))
        yield getattr(wf, name)(columns, **roles | options), truth


def coverage(chosen):
    header("Design", "Coverage", "Samples", "93% to 97%", "Mean width", "Bias")
    for title, *scenario in SOUND:
        if chosen in title:
            found = [(*e.interval(), e.value, truth) for e, truth in samples(*scenario)]
            low, high, value, truth = np.array(found).T
            cells = coverage_cells(int(np.sum((low <= truth) & (truth <= high))), len(found))
            if title.startswith("synth") and float(cells[0][:-1]) > 97:
                cells = (*cells[:2], "above, by design")
            row(title, *cells, float(np.mean(high - low)), f"{np.mean(value - truth):.3f}")
    if chosen in "did: joint band":
        hits = 0
        for effect, _ in samples(partial(staggered), {}, 600):
            table = {name: np.array(values) for name, values in effect.columns().items()}
            truth = (table["event"] >= 0) * (1 + 0.5 * table["event"])
            hits += np.all((table["band_low"] <= truth) & (truth <= table["band_high"]))
        row("did: joint band of the event study", *coverage_cells(hits, 600), "", "")


def checks(chosen):
    import whyfor as wf

    header("Design", "Is", "Refuted", "Samples", "By")
    for state, scenarios in (("sound", SOUND), ("broken", BROKEN)):
        for title, draw, options, runs in scenarios:
            if chosen in title:
                runs = runs // 2 if state == "sound" else runs
                results = [wf.refute(effect) for effect, _ in samples(draw, options, runs)]
                names = [c.name for result in results for c in result if c.verdict == "refuted"]
                by = ", ".join(f"{name} {names.count(name)}" for name in dict.fromkeys(names))
                row(title, state, f"{np.mean([r.refuted for r in results]):.1%}", runs, by)


def run(part=None, chosen=""):
    for name, table in (("speed", designs_speed.table), ("coverage", coverage), ("checks", checks)):
        if part in (None, name):
            table(chosen)
            print()
