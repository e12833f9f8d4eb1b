"""A tall matrix that exists one block of rows at a time."""

from collections.abc import Callable, Iterator

import numpy as np

_BLOCK_ENTRIES = 1 << 17
_FEWEST_BLOCK_ROWS = 1024
_KEPT_ENTRIES = 1 << 22


def row_slices(rows: int, width: int) -> list[slice]:
    """Slices whose blocks fit the processor's cache."""
    step = max(_FEWEST_BLOCK_ROWS, _BLOCK_ENTRIES // max(width, 1))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


class Blocks:
    """`build` makes any slice of rows. Blocks are kept if they are small enough in all.

    Every product is a sum over blocks, so memory does not grow with the features derived.
    """

    def __init__(self, rows: int, build: Callable[[slice], np.ndarray], keep: bool = True) -> None:
        self.rows, self._build = rows, build
        self.width = build(slice(0, 1)).shape[1]
        self._slices = row_slices(rows, self.width)
        small = keep and rows * self.width <= _KEPT_ENTRIES
        self._kept = [build(part) for part in self._slices] if small else None

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        return zip(self._slices, self._kept or map(self._build, self._slices), strict=True)

    def __getstate__(self) -> dict[str, object]:
        """`build` is usually a closure, so a pickle holds the blocks themselves."""
        return vars(self) | {"_build": None, "_kept": [block for _, block in self]}

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """X @ coefficients."""
        product = np.empty((self.rows, *coefficients.shape[1:]), order="F")
        for rows, block in self:
            product[rows] = block @ coefficients
        return product

    def cross(self, values: np.ndarray) -> np.ndarray:
        """X.T @ values."""
        return np.sum([block.T @ values[rows] for rows, block in self], axis=0)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """X.T @ diag(weights) @ X, for weights that are not negative."""
        total = np.zeros((self.width, self.width))
        for rows, block in self:
            total += weighted_gram(block, weights[rows])
        return total

    def quadratic(self, matrix: np.ndarray) -> np.ndarray:
        """x @ matrix @ x for each row x."""
        return np.concatenate([np.einsum("ji,ij->i", matrix @ x.T, x) for _, x in self])


def weighted_gram(block: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = block * np.sqrt(weights)[:, None]
    return scaled.T @ scaled


def side_by_side(*parts: np.ndarray) -> np.ndarray:
    """Join vectors and matrices into one matrix, stored column by column."""
    return np.vstack([np.atleast_2d(part.T) for part in parts]).T


def row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each column of `left` times each column of `right`, with `right` varying fastest."""
    product = np.multiply(left.T[:, None, :], right.T[None, :, :], order="C")
    return product.reshape(left.shape[1] * right.shape[1], len(left)).T
