"""Prediction under shift, apart from the MNIST table.

Parts: speed, slabs, tables, priors, matching, stand_in.
"""

from importlib import import_module

from benchmarks.harness import header, measure, row

PEERS = ["dowhy==0.14", "torch==2.13.0"]
_STEPS = 40
_PARTS = {
    "speed": "prediction",
    "slabs": "prediction_shifts",
    "tables": "prediction_tables",
    "priors": "prediction_shifts",
    "matching": "prediction_shifts",
    "stand_in": "prediction_shifts",
}


def training_steps(library, rows):
    """Adam steps on the reference MLP: two environments, five classes, five attribute values."""
    import torch
    from torch import nn

    torch.set_num_threads(1)
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Linear(392, 390), nn.ReLU(), nn.Linear(390, 390), nn.ReLU(), nn.Linear(390, 5)
    )
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    inputs = torch.rand(_STEPS, rows, 392)
    labels, values = torch.randint(5, (2, _STEPS, rows))
    places = torch.arange(rows) // (rows // 2)
    if library == "whyfor":
        import whyfor as wf

        shifts = wf.constraints({"a": "causal"}, environment="e")
        cacm = wf.prediction.CACM(shifts, 1, gamma=0.01, normalise=False)
    elif library == "dowhy":
        # The penalty that its CACM calls, without Lightning's overhead.
        from dowhy.causal_prediction.algorithms.regularization import Regularizer

        regulariser = Regularizer(True, "mmd", "gaussian", 0.01)

    def penalty(outputs, y, a):
        if library == "dowhy":
            return regulariser.conditional_reg(outputs.chunk(2), a.chunk(2), [y.chunk(2)], 2)
        return cacm(outputs, y, {"a": a, "e": places}) if library == "whyfor" else 0

    check = float(penalty(torch.randn(rows, 5), labels[0], values[0]))

    def timed():
        for x, y, a in zip(inputs, labels, values, strict=True):
            outputs = network(x)
            loss = nn.functional.cross_entropy(outputs, y) + penalty(outputs, y, a)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return check

    return timed


def speed():
    header("Rows", "Plain, ms", "whyfor, ms", "DoWhy, ms", "Over plain", "Under DoWhy", "Penalties")
    for rows in (128, 256):
        timings = [
            measure(training_steps, peer=library == "dowhy", library=library, rows=rows)
            for library in ("plain", "whyfor", "dowhy")
        ]
        plain, ours, theirs = (1000 * timing.seconds / _STEPS for timing in timings)
        values = f"{timings[1].result:.4f} and {timings[2].result:.4f}"
        row(rows, plain, ours, theirs, ours / plain, theirs / ours, values)


def run(*parts):
    for part in parts or _PARTS:
        print(f"\n### {part}\n")
        getattr(import_module(f"benchmarks.{_PARTS[part]}"), part)()
