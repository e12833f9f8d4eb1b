"""Fitting a surface for a mean, a chance or a rate, and choosing its shape on held-out rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from whyfor.runtime import generator
from whyfor.scm.basis import SHAPES, Basis, Surface
from whyfor.scm.cells import Sample
from whyfor.stats.blocks import Blocks, side_by_side, weighted_gram
from whyfor.stats.linear import pseudo_inverse
from whyfor.stats.logistic import expit
from whyfor.stats.shrinkage import UNPENALISED, shrunk_least_squares, shrunk_logistic

Link = Literal["identity", "logit", "log"]
Choice = TypeVar("Choice")

DRAWS = 24
FEWEST_TO_CHOOSE = 40
LARGEST_LOG = 30.0
_FOLDS = 4
_ROWS_FOR_ONE_FOLD = 20_000
_RATE_STEPS = 25
_CLEARLY_BETTER = 2.0
_LARGE_GAIN = 0.2


@dataclass(frozen=True, eq=False)
class Family:
    """The rows of a node and of its parents."""

    name: str
    values: np.ndarray
    parents: Sequence[np.ndarray]
    levels: Sequence[int]
    """Each parent's number of labels, or 0 for a number."""
    sample: Sample
    seed: int

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Family":
        sample = Sample(self.sample.mass[rows], self.sample.square[rows])
        parents = [parent[rows] for parent in self.parents]
        return replace(self, values=self.values[rows], parents=parents, sample=sample)

    @property
    def weights(self) -> np.ndarray:
        """Scaled to add up to the number of unweighted rows that would be as precise."""
        return self.sample.mass * (self.sample.mass.sum() / self.sample.square.sum())

    def folds(self) -> np.ndarray:
        return generator(self.seed, "folds of a mechanism").permutation(len(self)) % _FOLDS


def simplest_good(
    candidates: Iterable[Choice], losses: Callable[[Choice], np.ndarray], weights: np.ndarray
) -> Choice:
    """A later candidate must beat the best so far by more than the luck of the held-out rows."""
    best, *others = candidates
    if others:
        lowest, shares = losses(best), weights / weights.sum()
    for candidate in others:
        gains = lowest - (loss := losses(candidate))
        gain = shares @ gains
        error = np.linalg.norm(shares * (gains - gain))
        # A large gain often comes from a few extreme rows, which also swell its error.
        margin = _CLEARLY_BETTER if gain < _LARGE_GAIN * (shares @ lowest) else 0.5
        if gain > max(margin * error, 1e-3 * (shares @ lowest), 1e-12):
            best, lowest = candidate, loss
    return best


def fit_surface(family: Family, link: Link, shape: str | None, logs: bool = False) -> Surface:
    """Of the given shape, or else of the simplest that predicts held-out rows well."""
    shapes = [shape] if shape else SHAPES if len(family) >= FEWEST_TO_CHOOSE else SHAPES[:1]
    bases = [Basis.of(family.parents, family.levels, one, logs) for one in shapes]
    bases = list({len(basis.groups): basis for basis in reversed(bases)}.values())[::-1]
    target, weights, centre, scale = family.values, family.weights, 0.0, 1.0
    if link == "identity":
        centre, scale = target.mean(), target.std() or 1.0
        target = (target - centre) / scale
    designs = {basis: basis.blocks(family.parents, len(family)) for basis in bases}
    basis = bases[0]
    if len(bases) > 1:
        folds = family.folds()
        used = _FOLDS if link == "identity" and len(family) < _ROWS_FOR_ONE_FOLD else 1

        def losses(basis: Basis) -> np.ndarray:
            scores = np.zeros(len(family))
            for held in (folds == fold for fold in range(used)):
                found = _solve(designs[basis], target, weights * ~held, basis.groups, link)
                scores[held] = designs[basis].times(found)[held]
            return _deviance(target, scores, link)[folds < used]

        basis = simplest_good(bases, losses, weights[folds < used])
    coefficients = _solve(designs[basis], target, weights, basis.groups, link)
    deviations = _deviations(designs[basis], target, family, basis.groups, link, coefficients)
    coefficients = coefficients * scale
    coefficients[0] += centre
    return Surface(basis, coefficients, deviations * scale)


def _mean_and_slope(scores: np.ndarray, link: Link) -> tuple[np.ndarray, np.ndarray]:
    if link == "identity":
        return scores, np.ones(len(scores))
    mean = expit(scores) if link == "logit" else np.exp(scores.clip(-LARGEST_LOG, LARGEST_LOG))
    return mean, mean * (1 - mean) if link == "logit" else mean


def _deviance(target: np.ndarray, scores: np.ndarray, link: Link) -> np.ndarray:
    if link == "logit":
        return np.logaddexp(0, scores) - target * scores
    if link == "log":
        rate = _mean_and_slope(scores, link)[0]
        return rate - target + target * np.log(np.maximum(target, 1e-9) / rate)
    return (target - scores) ** 2


def _solve(
    design: Blocks, target: np.ndarray, weights: np.ndarray, groups: np.ndarray, link: Link
) -> np.ndarray:
    def least_squares(response: np.ndarray, precision: np.ndarray) -> np.ndarray:
        grams = (weighted_gram(side_by_side(x, response[r]), precision[r]) for r, x in design)
        return shrunk_least_squares(np.sum(list(grams), axis=0), weights.sum(), groups)

    if link == "logit":
        return shrunk_logistic(design, target, weights, groups)
    if link == "identity":
        return least_squares(target, weights)
    scores = np.log((target + target.mean()) / 2 + 0.01)
    for _ in range(_RATE_STEPS):
        rate = _mean_and_slope(scores, link)[0]
        coefficients = least_squares(scores + target / rate - 1, weights * rate / rate.mean())
        previous, scores = scores, design.times(coefficients).clip(-LARGEST_LOG, LARGEST_LOG)
        if (weights * rate) @ (scores - previous) ** 2 < 0.01:
            break
    return coefficients


def _deviations(
    design: Blocks, target: np.ndarray, family: Family, groups: np.ndarray, link: Link,
    coefficients: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Normal draws from the sandwich variance, widened for what the penalties smooth away."""
    mean, slope = _mean_and_slope(design.times(coefficients), link)
    weights, errors = family.weights, target - mean
    squares = family.sample.square * (weights / family.sample.mass * errors) ** 2
    pull = design.cross(weights * errors)
    # At the optimum each group's penalty balances the pull of the data, which reveals it.
    group, shrunk = np.maximum(groups, 0), groups != UNPENALISED
    sizes = np.bincount(group, coefficients**2 * shrunk)[group]
    penalty = np.bincount(group, pull * coefficients * shrunk)[group] / np.maximum(sizes, 1e-30)
    penalty, kept = np.diag(np.maximum(penalty, 0) * shrunk), ~shrunk | (sizes > 1e-12)
    bread = pseudo_inverse((design.gram(weights * slope) + penalty)[np.ix_(kept, kept)])
    meat = design.gram(squares) + penalty * (weights @ errors**2) / (weights @ slope + 1e-9)
    spare = max(1 - np.count_nonzero(~shrunk) / weights.sum(), 0.1)
    values, vectors = np.linalg.eigh(bread @ meat[np.ix_(kept, kept)] @ bread / spare)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    deviations = np.zeros((DRAWS, len(groups)))
    deviations[:, kept] = normal_draws(family, "coefficients", len(root)) @ root
    return deviations


def normal_draws(family: Family, purpose: str, count: int) -> np.ndarray:
    """Each column has a mean square of exactly 1, which steadies the errors made from so few."""
    draws = generator(family.seed, f"{purpose} of {family.name}").normal(size=(DRAWS, count))
    return draws / np.sqrt(np.mean(draws**2, axis=0))
