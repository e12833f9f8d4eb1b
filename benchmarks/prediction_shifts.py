"""Each method on a task of its kind. Run through benchmarks/prediction.py."""

import numpy as np

from benchmarks.harness import SHARED, header, row
from benchmarks.prediction_mnist import SEEDS, mean_and_error

_STRENGTHS = (0.1, 1, 3, 10, 30)
# MatchDG's defaults were settled after it had been run on the other seeds.
_MATCHING_SEEDS = (21, 22, 23, 24, 25)


def slabs():
    import whyfor as wf
    from whyfor import prediction as wp

    header("Shift", "Constraint", "Plain", *(f"At {strength}" for strength in _STRENGTHS))
    for shift in ("causal", "confounded"):
        tasks = [wp.datasets.slabs(shift, 5_000, seed=seed) for seed in SEEDS]
        plain = [
            _slab_accuracy(task, wp.ERM(), seed) for task, seed in zip(tasks, SEEDS, strict=True)
        ]
        for assumed in ("causal", "confounded"):
            constraints = wf.constraints({"attribute": assumed}, environment="environment")
            cells = [
                [
                    _slab_accuracy(t, wp.CACM(constraints, k), s)
                    for t, s in zip(tasks, SEEDS, strict=True)
                ]
                for k in _STRENGTHS
            ]
            verdict = "right" if assumed == shift else "wrong"
            title = f"given {' and '.join(constraints[0].given)} ({verdict})"
            row(shift, title, *map(mean_and_error, [plain, *cells]))


def _slab_accuracy(task, method, seed):
    """With the penalty in a plain loop and no selection: the lower of two accuracies.

    The reversed test alone would reward a model that leans against the attribute, so the tie is
    also tested as it was in training.
    """
    import torch

    from whyfor import prediction as wp

    network, steps = wp.mlp(2, 2, (64, 64), seed=seed), 600
    optimiser = torch.optim.Adam(network.parameters(), 1e-2, fused=True)
    inputs, labels = torch.tensor(task.train.inputs), torch.tensor(task.train.labels)
    attributes = {name: torch.tensor(values) for name, values in task.train.attributes.items()}
    draws = torch.randint(len(labels), (steps, 128), generator=torch.Generator().manual_seed(seed))
    for step, rows in enumerate(draws):
        outputs = network(inputs[rows])
        penalty = method(outputs, labels[rows], {k: v[rows] for k, v in attributes.items()})
        optimiser.param_groups[0]["lr"] = 1e-2 * min(1, 2 * (1 - step / steps))
        optimiser.zero_grad()
        (torch.nn.functional.cross_entropy(outputs, labels[rows]) + penalty).backward()
        optimiser.step()
    unshifted = wp.datasets.slabs(task.constraints[0].shift, 5_000, seed=seed + 100).train
    return min(
        (network(torch.tensor(rows.inputs)).argmax(1).numpy() == rows.labels).mean()
        for rows in (task.test, unshifted)
    )


def confounded_dose(effect, seed, n=4_000):
    """A hidden cause raises the dose and lowers the outcome. The dose also moves a mediator."""
    import polars as pl

    hidden, own, noise, error = np.random.default_rng(seed).normal(size=(4, n))
    dose = 4 / (1 + np.exp(-hidden - 0.5 * own))
    mediator = dose + noise
    outcome = effect(dose) + 0.5 * mediator - 2 * hidden + 0.3 * error
    return pl.DataFrame({"dose": dose, "mediator": mediator}), outcome


def priors():
    import torch

    from whyfor import prediction as wp

    grid, graph = np.linspace(0.5, 3.5, 13), "dose -> mediator"
    cases = [
        ("zero", "direct", lambda t: 0 * t, "zero"),
        ("2 log(1 + dose)", "direct", lambda t: 2 * np.log1p(t), lambda t: 2 * torch.log1p(t)),
        ("0.5 dose", "total", lambda t: 0 * t, lambda t: 0.5 * t),
        ("increasing", "direct", lambda t: t, "increasing"),
        ("diminishing", "direct", lambda t: 2 * np.log1p(t), "diminishing"),
    ]
    header("Stated", "Effect", "Error, plain", "With prior", "From rising, plain", "With prior")
    for title, effect, direct, shape in cases:
        truth = direct(grid) * (effect != "indirect") + 0.5 * grid * (effect != "direct")
        figures = []
        for seed in SEEDS:
            inputs, outcome = confounded_dose(direct, seed)
            prior = wp.CausalPrior(
                "dose", shape, effect=effect, graph=None if effect == "direct" else graph
            )
            options = {"method": prior, "steps": 400, "learning_rate": 1e-2, "seed": seed}
            fit = wp.train(wp.mlp(2, 1, (32, 32), seed=seed), wp.Rows(inputs, outcome), **options)
            curves = [fit.methods[0].curve(n, inputs[:500], grid) for n in (fit.plain, fit.network)]
            figures.append(
                [*(np.std(c - truth) for c in curves), *(_misfit(c, title) for c in curves)]
            )
        row(title, effect, *(f"{x:.2f}".replace("nan", "-") for x in np.mean(figures, axis=0)))


def _misfit(curve, shape):
    """How far a curve is from the nearest that never falls, as a root mean square."""
    from scipy.optimize import isotonic_regression

    if shape not in ("increasing", "diminishing"):
        return np.nan
    return np.sqrt(np.mean((curve - isotonic_regression(curve).x) ** 2))


def _test_scores(network, train, test, constraints, methods, seed, **options):
    from whyfor import prediction as wp

    fits = []
    for method in methods:
        earlier = fits[0] if fits else None
        fits.append(
            wp.train(
                network, train, constraints, method=method, plain=earlier, seed=seed, **options
            )
        )
    results = [fit.evaluate(test) for fit in fits]
    return [results[0].plain.average, *(result.chosen.average for result in results)]


def matching():
    """Ten digits; 500 are each seen at 15 to 75 degrees, and others are tested at 0 and 90."""
    from whyfor import prediction as wp
    from whyfor.prediction.datasets.task import turn

    train, test = (wp.datasets.read_mnist(SHARED / "mnist", part) for part in ("train", "test"))

    def views(images, digits, angles):
        each = np.repeat(angles, len(digits))
        inputs = turn(np.tile(images[:, ::2, ::2] / np.float32(255), (len(angles), 1, 1)), each)
        return wp.Rows(inputs, np.tile(digits, len(angles)), {"angle": each})

    scores = []
    for seed in _MATCHING_SEEDS:
        order, angles = np.random.default_rng(seed).permutation(len(train[1])), [15, 30, 45, 60, 75]
        rows, held_out = (
            views(train[0][k], train[1][k], angles) for k in np.split(order[:700], [500])
        )
        methods = [wp.MatchDG("angle", steps=0), wp.MatchDG("angle")]
        network, unseen = wp.mlp((14, 14), 10, (128, 128), seed=seed), views(*test, [0, 90])
        options = {"steps": 600, "learning_rate": 3e-3, "validation": held_out}
        scores.append(_test_scores(network, rows, unseen, None, methods, seed, **options))
    header("Plain", "Random matches", "MatchDG")
    row(*map(mean_and_error, zip(*scores, strict=True)))


def stand_in():
    from whyfor import prediction as wp

    header("Stand-in for small NORB", "Plain", "CACM", "Default")
    for shift in ("lighting", "azimuth", "lighting+azimuth"):
        scores = []
        for seed in SEEDS:
            task = wp.datasets.norb_stand_in(shift, SHARED / "mnist", seed=seed)
            network, methods = (
                wp.mlp(task.shape, 5, (64, 64), seed=seed),
                [wp.CACM(task.constraints), None],
            )
            data = task.train, task.test, task.constraints
            scores.append(
                _test_scores(network, *data, methods, seed, steps=600, learning_rate=3e-3)
            )
        row(shift, *map(mean_and_error, zip(*scores, strict=True)))
