"""A spline basis whose coefficients are the curve's values at its knots."""

from itertools import pairwise

import numpy as np


def cardinal_basis(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Column k is 1 at knot k and 0 at the others.

    Between the outer knots this is the not-a-knot cubic spline, which reproduces any cubic;
    beyond them it runs straight. Two knots give a line.
    """
    span = knots[-1] - knots[0]
    x, knots = (x - knots[0]) / span, (knots - knots[0]) / span
    inside, gaps = np.clip(x, 0, 1), np.diff(knots)
    piece = np.minimum(np.searchsorted(knots, inside, side="right") - 1, len(gaps) - 1)
    gap = gaps[piece]
    after, beyond = (inside - knots[piece]) / gap, (x - inside) / gap
    before, curvature = 1 - after, _curvatures(gaps).T
    basis = curvature[:, piece] * (before**3 - before - beyond * (3 * before**2 - 1))
    basis += curvature[:, piece + 1] * (after**3 - after + beyond * (3 * after**2 - 1))
    basis *= gap**2 / 6
    rows = np.arange(len(x))
    basis[piece, rows] += before - beyond
    basis[piece + 1, rows] += after + beyond
    return basis.T


def _curvatures(gaps: np.ndarray) -> np.ndarray:
    """The map from values at the knots to second derivatives there."""
    count = len(gaps) + 1
    system, values = np.zeros((2, count, count))
    if count == 2:
        return values
    for k, (left, right) in enumerate(pairwise(gaps), start=1):
        system[k, k - 1 : k + 2] = left, 2 * (left + right), right
        values[k, k - 1 : k + 2] = 6 / left, -6 / left - 6 / right, 6 / right
    if count == 3:
        system[0, :2] = system[-1, 1:] = 1, -1
    else:
        system[0, :3] = gaps[1], -gaps[0] - gaps[1], gaps[0]
        system[-1, -3:] = gaps[-1], -gaps[-2] - gaps[-1], gaps[-2]
    return np.linalg.solve(system, values)
