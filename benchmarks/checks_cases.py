"""Sound and broken analyses of the effect of T on Y, for the benchmarks of the checks."""

from dataclasses import dataclass, field

import numpy as np

# Z moves only the treatment, V only the outcome, and M carries part of the effect.
TRUE_GRAPH = "A -> {W B}; {W B} -> {T Y}; Z -> T; V -> Y; T -> {M Y}; M -> Y"
ONE_CONFOUNDER = "W -> {T Y}; T -> Y"
BAD_CONTROL = "{W C} -> {T Y}; T -> Y"
TWO_INSTRUMENTS = "{Z1 Z2} -> T -> Y; T <-> Y"


@dataclass(frozen=True)
class Case:
    data: dict
    graph: str
    options: dict = field(default_factory=dict)


def _coin(rng, log_odds):
    return (rng.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))).astype(int)


def _system(rng, noise, bend=lambda x: x):
    a, z, v = noise(), noise(), noise()
    w, b = 0.6 * bend(a) + noise(), 0.6 * a + noise()
    t = _coin(rng, np.clip(0.4 * bend(w) + 0.4 * b + 0.4 * z, -2.5, 2.5))
    m = t + noise()
    y = t + 0.5 * bend(m) + bend(w) + 0.5 * b + 0.5 * v + noise()
    return {"A": a, "Z": z, "V": v, "W": w, "B": b, "T": t, "M": m, "Y": y}


def linear(rng, n):
    return Case(_system(rng, lambda: rng.normal(size=n)), TRUE_GRAPH)


def curved(rng, n):
    data = _system(rng, lambda: rng.normal(size=n), lambda x: np.sin(2 * x) + 0.4 * x * x - 0.5)
    return Case(data, TRUE_GRAPH)


def heavy_tailed(rng, n):
    return Case(_system(rng, lambda: rng.standard_t(3, n)), TRUE_GRAPH)


def clustered(rng, n):
    groups = np.arange(n) // 20
    data = _system(rng, lambda: 0.7 * (rng.normal(size=n) + rng.normal(size=n // 20)[groups]))
    return Case(data | {"group": groups}, TRUE_GRAPH, {"cluster": "group"})


def discrete(rng, n):
    a, z, v = rng.integers(0, 2, (3, n))
    w, b = (a + rng.integers(0, 3, n)) % 4, _coin(rng, a - 0.5)
    t = _coin(rng, 0.8 * (w == 1) + 0.8 * b + 0.8 * z - 1)
    m = _coin(rng, t - 0.5)
    y = _coin(rng, 0.6 * t + 0.6 * m + 0.8 * (w == 1) + 0.5 * b + 0.5 * v - 1.3)
    levels = np.array(list("pqrs"))[w].tolist()
    return Case({"A": a, "Z": z, "V": v, "W": levels, "B": b, "T": t, "M": m, "Y": y}, TRUE_GRAPH)


def valid_instruments(rng, n, leak=0.0):
    (z1, z2), (u, first, second) = rng.integers(0, 2, (2, n)), rng.normal(size=(3, n))
    t = 5 + z1 + z2 + u + first
    data = {"Z1": z1, "Z2": z2, "T": t, "Y": 50 + 2 * t + 2 * u + leak * z2 + second}
    return Case(data, TWO_INSTRUMENTS)


def invalid_instrument(rng, n):
    return valid_instruments(rng, n, leak=1.0)


def curved_confounding(rng, n):
    w = rng.uniform(-2, 2, n)
    t = _coin(rng, w**2 - 1)
    return Case({"W": w, "T": t, "Y": t + 2 * w**2 + rng.normal(size=n)}, ONE_CONFOUNDER)


def _confounded(rng, n, steepness=1.0):
    w = rng.normal(size=n)
    t = _coin(rng, steepness * w)
    return {"W": w, "T": t, "Y": 2 * t + w + rng.normal(size=n)}


def poor_overlap(rng, n):
    return Case(_confounded(rng, n, steepness=4), ONE_CONFOUNDER)


def missing_edge(rng, n):
    return Case(linear(rng, n).data, TRUE_GRAPH.replace("{W B} -> {T Y}", "W -> {T Y}; B -> T"))


def missing_curved_edge(rng, n):
    w = rng.normal(size=n)
    t = _coin(rng, 0.5 * w**2 - 0.5)
    return Case({"W": w, "T": t, "Y": t + 0.5 * w**2 + rng.normal(size=n)}, "W -> T -> Y")


def collider(rng, n):
    data = _confounded(rng, n)
    return Case(data | {"C": 0.5 * data["T"] + 0.3 * data["Y"] + rng.normal(size=n)}, BAD_CONTROL)


def mediator(rng, n):
    data = _confounded(rng, n)
    c = data["T"] + rng.normal(size=n)
    return Case(data | {"C": c, "Y": data["Y"] + c}, BAD_CONTROL)


def untestable_mediator(rng, n):
    return Case(mediator(rng, n).data, f"{BAD_CONTROL}; W -> C")


def hidden_confounder(rng, n):
    w, u, noise = rng.normal(size=(3, n))
    t = _coin(rng, w + u)
    return Case({"W": w, "T": t, "Y": w + u + noise}, ONE_CONFOUNDER)


SOUND = [linear, curved, discrete, clustered, heavy_tailed, valid_instruments]
BROKEN = [
    curved_confounding,
    poor_overlap,
    missing_edge,
    missing_curved_edge,
    collider,
    mediator,
    invalid_instrument,
]
UNTESTABLE = [hidden_confounder, untestable_mediator]
CASES = {case.__name__: case for case in (*SOUND, *BROKEN, *UNTESTABLE)}
