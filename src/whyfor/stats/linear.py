"""Solving normal equations whose columns may be redundant."""

from contextlib import suppress

import numpy as np

_RANK_TOLERANCE = 1e-12
_WELL_CONDITIONED = 1e8


def pseudo_inverse(gram: np.ndarray, size: float | None = None) -> np.ndarray:
    """The inverse of a Gram matrix on the directions that hold data, relative to `size`."""
    if not len(gram):
        return gram
    with suppress(np.linalg.LinAlgError):
        # Several times faster, and the same where no direction comes close to being empty.
        inverse = np.linalg.inv(gram)
        if np.abs(inverse).sum(axis=0).max() * (size or np.trace(gram)) < _WELL_CONDITIONED:
            return inverse
    values, vectors = np.linalg.eigh(gram)
    kept = values > _RANK_TOLERANCE * (values[-1] if size is None else size)
    return (vectors[:, kept] / values[kept]) @ vectors[:, kept].T


def nested_inverse(gram: np.ndarray, leading: int) -> np.ndarray:
    """A generalised inverse that uses the later columns only for what the `leading` cannot fit.

    With main effects first, an interaction that the data cannot show is taken to be absent.
    """
    first = pseudo_inverse(gram[:leading, :leading])
    if leading == len(gram):
        return first
    explained = first @ gram[:leading, leading:]
    remainder = gram[leading:, leading:] - gram[leading:, :leading] @ explained
    second = pseudo_inverse(remainder, size=float(np.trace(gram)))
    spread = np.vstack([-explained, np.eye(len(second))])
    inverse = spread @ second @ spread.T
    inverse[:leading, :leading] += first
    return inverse


def nonnegative_blend(gram: np.ndarray) -> np.ndarray:
    """Weights on the simplex that minimise `w @ gram @ w`, for a handful of candidates."""
    count = len(gram)
    gram = gram / max(np.trace(gram), 1e-300) + 1e-10 * np.eye(count)
    best, lowest = np.eye(count)[0], np.inf
    for subset in range(1, 1 << count):
        used = [i for i in range(count) if subset >> i & 1]
        weights = np.zeros(count)
        weights[used] = np.linalg.solve(gram[np.ix_(used, used)], np.ones(len(used)))
        weights /= weights.sum()
        if weights.min() >= 0 and weights @ gram @ weights < lowest:
            best, lowest = weights, weights @ gram @ weights
    return best
