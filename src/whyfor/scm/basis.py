"""Functions of a node's parents that are linear in their coefficients and quick to evaluate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from whyfor.stats.blocks import Blocks
from whyfor.stats.shrinkage import UNPENALISED

SHAPES = ("linear", "curved", "interacting")
_KNOT_SAMPLE = 5_000
_MOST_KNOTS = 240
_MOST_PRODUCTS = 100
_FEW_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Input:
    """How one parent enters: an indicator for each later level, or a line that bends at knots."""

    levels: int = 0
    centre: float = 0.0
    scale: float = 1.0
    least: float = 0.0
    """If above zero the logarithm is taken, of no less than this."""
    knots: tuple[float, ...] = ()

    @classmethod
    def of(cls, values: np.ndarray, knots: int, logs: bool) -> "Input":
        least = values.min() / 10 if logs and values.min() > 0 else 0.0
        sample = cls(least=least).line(values[:: 1 + len(values) // _KNOT_SAMPLE])
        centre, scale = sample.mean(), sample.std() if np.ptp(sample) else 1.0
        # Closer together in share toward the tails, where values lie further apart.
        shares = (1 + np.sin(np.linspace(-1.3, 1.3, knots))) / 2
        placed = np.unique(np.quantile(sample, shares, method="nearest"))
        placed = placed[(placed > sample.min()) & (placed < sample.max())]
        return cls(0, centre, scale, least, tuple((placed - centre) / scale))

    @property
    def lines(self) -> int:
        return self.levels - 1 if self.levels else 1

    def line(self, values: np.ndarray) -> np.ndarray:
        values = np.log(np.maximum(values, self.least)) if self.least else values
        return (values - self.centre) / self.scale

    def columns(self, values: np.ndarray) -> list[np.ndarray]:
        return [values == k for k in range(1, self.levels)] if self.levels else [self.line(values)]


@dataclass(frozen=True, eq=False)
class Basis:
    """The columns are an intercept, each parent's lines and bends, and then products of lines."""

    inputs: tuple[Input, ...]
    products: tuple[tuple[int, int], ...] = ()
    """Pairs of parents."""

    @classmethod
    def of(
        cls, parents: Sequence[np.ndarray], levels: Sequence[int], shape: str, logs: bool = False
    ) -> "Basis":
        """`levels` counts each parent's labels, and is 0 for a number."""
        knots = 0
        if shape != "linear" and parents:
            knots = min(int(np.clip(len(parents[0]) // 40, 3, 20)), _MOST_KNOTS // len(parents))
        inputs = tuple(
            Input(count) if count else Input.of(values, knots, logs)
            for values, count in zip(parents, levels, strict=True)
        )
        products, room = [], _MOST_PRODUCTS * (shape == "interacting")
        for a, b in combinations(range(len(inputs)) if room else (), 2):
            if (needed := inputs[a].lines * inputs[b].lines) <= room:
                products.append((a, b))
                room -= needed
        return cls(inputs, tuple(products))

    @cached_property
    def groups(self) -> np.ndarray:
        """Which columns share a penalty. Slopes have none, so that they are unbiased."""
        count, groups = len(self.inputs), [UNPENALISED]
        for j, one in enumerate(self.inputs):
            groups += [j if one.levels > _FEW_LEVELS else UNPENALISED] * one.lines
            groups += [j] * len(one.knots)
        for j, (a, b) in enumerate(self.products, start=count):
            groups += [j] * (self.inputs[a].lines * self.inputs[b].lines)
        return np.array(groups)

    @property
    def is_straight(self) -> bool:
        return not (self.products or any(i.knots or i.levels or i.least for i in self.inputs))

    @property
    def shape(self) -> str:
        return SHAPES[2 if self.products else any(one.knots for one in self.inputs)]

    def blocks(self, parents: Sequence[np.ndarray], rows: int) -> Blocks:
        def build(part: slice) -> np.ndarray:
            lines = [one.columns(x[part]) for one, x in zip(self.inputs, parents, strict=True)]
            columns = [np.ones(len(range(rows)[part]))]
            for one, own in zip(self.inputs, lines, strict=True):
                columns += own + [np.maximum(own[0] - knot, 0) for knot in one.knots]
            columns += [x * z for a, b in self.products for x in lines[a] for z in lines[b]]
            return np.array(columns, float).T

        return Blocks(rows, build, keep=True)


@dataclass(frozen=True, eq=False)
class Surface:
    """A basis with coefficients, and with draws of them that carry the error of the fit."""

    basis: Basis
    coefficients: np.ndarray
    deviations: np.ndarray
    """Draws by coefficients."""

    def redrawn(self, draw: int) -> "Surface":
        return Surface(self.basis, self.coefficients + self.deviations[draw], self.deviations)

    @cached_property
    def _pieces(self) -> tuple[list[tuple[np.ndarray, ...]], np.ndarray]:
        """For each parent, its knots and the height and slope of each piece. Then the rest."""
        pieces: list[tuple[np.ndarray, ...]] = []
        at = 1
        for one in self.basis.inputs:
            own, knots = (
                self.coefficients[at : at + one.lines + len(one.knots)],
                np.array(one.knots),
            )
            heights = np.zeros(len(own) + bool(one.levels))
            heights[1:] = own if one.levels else -(own[1:] * knots).cumsum()
            pieces.append((knots, heights, own.cumsum()))
            at += len(own)
        return pieces, self.coefficients[at:]

    def __call__(self, parents: Sequence[np.ndarray], rows: int) -> np.ndarray:
        total, inputs = np.full(rows, self.coefficients[0]), self.basis.inputs
        pieces, rest = self._pieces
        for one, values, (knots, heights, slopes) in zip(inputs, parents, pieces, strict=True):
            if one.levels:
                total += heights[values.astype(np.intp)]
            elif one.knots:
                piece = knots.searchsorted(line := one.line(values))
                total += heights[piece] + slopes[piece] * line
            else:
                total += slopes[0] * one.line(values)
        factors = iter(rest)
        for a, b in self.basis.products:
            for x in inputs[a].columns(parents[a]):
                for z in inputs[b].columns(parents[b]):
                    if factor := next(factors):
                        total += factor * x * z
        return total
