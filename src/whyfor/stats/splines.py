"""A spline basis whose coefficients are the curve's values at its knots."""

import numpy as np


def cardinal_basis(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Column k is 1 at knot k and 0 at the others.

    Between the outer knots this is the not-a-knot cubic spline, which reproduces any cubic;
    beyond them it runs straight. Two knots give a line.
    """
    span = knots[-1] - knots[0]
    x, knots = (x - knots[0]) / span, (knots - knots[0]) / span
    inside = np.clip(x, 0, 1)
    terms, slopes = _powers(inside, knots)
    return np.linalg.solve(_powers(knots, knots)[0], terms + slopes * (x - inside)).T


def _powers(x: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The truncated power basis and its derivative, one row a term."""
    bends = np.maximum(x - knots[2:-2, None], 0)
    one, count = np.ones_like(x), len(knots)
    terms = np.vstack([one, x, x * x, x * x * x, bends * bends * bends])
    slopes = np.vstack([0 * one, one, 2 * x, 3 * x * x, 3 * bends * bends])
    return terms[:count], slopes[:count]
