"""Every public call on small, large and wide inputs, beside the fastest peer.

Each `corners_*` module lists its `CASES`. `corners:WORD` runs those whose module or title holds
the word, and `corners:WORD:small` only that shape.
"""

import pkgutil
from dataclasses import dataclass, field
from importlib import import_module
from subprocess import TimeoutExpired

import benchmarks
from benchmarks.harness import header, measure, row

SHAPES = {
    "small": {"rows": 1_000, "columns": 8, "levels": 0},
    "tenth": {"rows": 100_000, "columns": 8, "levels": 0},
    "large": {"rows": 1_000_000, "columns": 8, "levels": 0},
    "wide": {"rows": 10_000, "columns": 500, "levels": 0},
    "levels": {"rows": 100_000, "columns": 8, "levels": 5_000},
}
_OWN_LIMIT = 200
_PEER_LIMIT = 60


@dataclass(frozen=True)
class Case:
    """Jobs take `rows`, `columns` and `levels`, and the `options`. Peers are jobs by name."""

    title: str
    job: object
    peers: dict = field(default_factory=dict)
    shapes: tuple = tuple(SHAPES)
    options: dict = field(default_factory=dict)
    level_peers: tuple | None = None
    """The peers that can take thousands of levels, if not all can."""


def table(rows, columns, levels, seed=1):
    """Mixed covariates x0, x1, ..., a treatment t, an outcome y, and a `store` if it has levels.

    The effect of t is 1.5 on average.
    """
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(seed)
    draws = [
        random.normal,
        random.uniform,
        random.exponential,
        lambda size: random.poisson(2, size),
    ]
    data = {f"x{j}": draws[j % 4](size=rows) * 1.0 for j in range(columns)}
    drive = (data["x0"] - data["x1"] + np.log1p(data["x2"]) - 0.2 * data["x3"]) / 2
    if levels:
        store = random.integers(levels, size=rows)
        data["store"] = pd.Categorical.from_codes(store, [f"s{k}" for k in range(levels)])
        drive += random.normal(0, 0.5, levels)[store]
    t = (random.random(rows) < 1 / (1 + np.exp(-drive))).astype(int)
    y = 2 * drive + np.cos(data["x0"]) + t * (1.5 + data["x4"] / 2) + random.normal(size=rows)
    return pd.DataFrame(data | {"t": t, "y": y}, copy=False)


def _modules():
    names = (module.name for module in pkgutil.iter_modules(benchmarks.__path__))
    return [import_module(f"benchmarks.{name}") for name in names if name.startswith("corners_")]


def __getattr__(name):
    if name != "PEERS":
        raise AttributeError(name)
    return sorted({peer for module in _modules() for peer in getattr(module, "PEERS", ())})


def _seconds_of_peer(job, arguments):
    """Its seconds, or the limit if it overran. None if it fails on this input."""
    try:
        return measure(job, peer=True, limit=_PEER_LIMIT, **arguments).seconds
    except TimeoutExpired:
        return _PEER_LIMIT
    except RuntimeError:
        return None


def _cell(case, shape):
    arguments = SHAPES[shape] | case.options
    try:
        ours = measure(case.job, limit=_OWN_LIMIT, **arguments)
    except TimeoutExpired:
        return f"over {_OWN_LIMIT} s"
    except RuntimeError as error:
        return f"refused: {str(error).strip().splitlines()[-1][:80]}"
    cell = f"{ours.seconds:.3g} s"
    if shape in ("tenth", "large"):
        cell += f", {ours.megabytes:,.0f} MB"
    # A peer at a tenth of the rows adds nothing: that column is there to show how time grows.
    peers = {} if shape == "tenth" and "large" in case.shapes else case.peers
    if shape == "levels" and case.level_peers is not None:
        peers = {name: peers[name] for name in case.level_peers}
    times = {name: _seconds_of_peer(job, arguments) for name, job in peers.items()}
    if finished := {name: seconds for name, seconds in times.items() if seconds is not None}:
        name = min(finished, key=finished.get)
        ratio, bound = finished[name] / ours.seconds, "over " * (finished[name] == _PEER_LIMIT)
        return f"{cell}; {bound}{ratio:,.{int(ratio < 10)}f}× {name}"
    return f"{cell}; {' and '.join(times)} failed" if times else cell


def run(*parts):
    shapes = [shape for shape in SHAPES if shape in parts] or list(SHAPES)
    words = [part for part in parts if part not in SHAPES]
    header("Call", *shapes)
    for module in _modules():
        for case in module.CASES:
            if not words or any(word in f"{module.__name__} {case.title}" for word in words):
                row(case.title, *(_cell(case, s) if s in case.shapes else "" for s in shapes))
