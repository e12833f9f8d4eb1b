"""Residuals for rows that few others resemble, and that so show little of their own noise."""

import numpy as np

FEW_ROWS = 20
_BORROWED_ROWS = 4


def steadied(
    residuals: np.ndarray, peers: np.ndarray, weights: np.ndarray, clusters: np.ndarray | None
) -> np.ndarray:
    """Residuals from means of `peers` rows each, whose squares lean on the variance of all rows.

    A row alone in its cell has no residual, nor has a cell without events, yet a formula can give
    either great weight. This is the moderated variance of Smyth (2004).
    """
    pooled = weights @ residuals**2 / max(weights @ (1 - 1 / peers), 1e-300)
    squares = (peers * residuals**2 + _BORROWED_ROWS * pooled) / (peers - 1 + _BORROWED_ROWS)
    # Signs that alternate keep made-up residuals from adding up across clusters.
    units = np.arange(len(peers)) if clusters is None else clusters
    is_nil = residuals**2 <= 1e-12 * pooled
    return np.where(is_nil, 1 - 2 * (units % 2), np.sign(residuals)) * np.sqrt(squares)
