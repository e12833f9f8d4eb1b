"""From influence values to standard errors, intervals and p-values."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Protocol

import numpy as np

from whyfor.errors import OptionError
from whyfor.partitions import by_rows, per_partition, summed, total


@dataclass(frozen=True, eq=False)
class Scores:
    """Estimates, and each row's share of their errors: variances are column sums of squares."""

    values: np.ndarray
    influence: np.ndarray

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(self.values + other.values, self.influence + other.influence)

    @classmethod
    def of_means(cls, values: np.ndarray, weights: np.ndarray) -> "Scores":
        """Weighted means of the columns. `weights` has one column, or one for each."""
        weights = weights if weights.ndim > 1 else weights[:, None]
        sums, totals = _weighted_sums(values, weights)
        return cls(sums / totals, _influence_on_means(values, weights, sums / totals, totals))


@summed
def _weighted_sums(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, weights = np.broadcast_arrays(values, weights)
    return np.einsum("ij,ij->j", values, weights), weights.sum(axis=0)


@by_rows
def _influence_on_means(
    values: np.ndarray, weights: np.ndarray, means: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    influence = np.subtract(values, means, order="F")
    influence *= weights
    influence /= totals
    return influence


class Uncertainty(Protocol):
    """What an estimate knows of its own error."""

    @property
    def value(self) -> float: ...
    @property
    def std_error(self) -> float: ...
    @property
    def p_value(self) -> float: ...
    def interval(self, level: float) -> tuple[float, float]: ...


@dataclass(frozen=True)
class Wald:
    """A value with a t interval."""

    value: float
    std_error: float
    freedom: float = math.inf
    widening: float = 1.0
    """How much the standard error is known to understate, when few rows or clusters carry it."""

    @classmethod
    def of(
        cls,
        value: float,
        influence: np.ndarray,
        clusters: np.ndarray | None = None,
        leverage: np.ndarray | None = None,
    ) -> "Wald":
        """The sandwich error, with G/(G-1) for clusters. `leverage` is each cluster's, or row's.

        The degrees of freedom are Satterthwaite's: few when a few rows or clusters carry the
        variance, as with a rare treatment.
        """
        totals = influence if clusters is None else np.bincount(clusters, influence)
        sizes, *sums, counts = np.array(per_partition(_powers, totals, leverage)).T
        size, count = float(sizes.max()), counts.sum()
        if size == 0 or count < 2:
            return cls(float(value), 0.0 if count > 1 else math.nan)
        squares, restored, fourths = (
            one @ (sizes / size) ** power for one, power in zip(sums, (2, 2, 4), strict=True)
        )
        variance = squares * (1 if clusters is None else count / (count - 1))
        freedom = min(3 * squares**2 / fourths, count - 1)
        widening = max(1.0, math.sqrt(restored / variance))
        return cls(float(value), size * math.sqrt(variance), float(freedom), widening)

    def interval(self, level: float) -> tuple[float, float]:
        margin = critical_value(level, self.freedom) * self.widening * self.std_error
        return self.value - margin, self.value + margin

    @property
    def p_value(self) -> float:
        if self.std_error == 0:
            return float(self.value == 0)
        return two_sided_p(self.value / (self.std_error * self.widening), self.freedom)


def _powers(totals: np.ndarray, leverage: np.ndarray | None) -> tuple[float, ...]:
    """The largest size; in its units, the sums of squares, restored squares and fourth powers."""
    size = np.abs(totals).max()
    squares = (totals / (size or 1)) ** 2
    restored = 0.0 if leverage is None else np.sum(squares / (1 - leverage))
    return size, squares.sum(), restored, squares @ squares, len(totals)


@dataclass(frozen=True)
class Exponentiated:
    """A ratio, whose interval and test are made on the log scale."""

    logarithm: Wald

    @property
    def value(self) -> float:
        return math.exp(self.logarithm.value)

    @property
    def std_error(self) -> float:
        return self.value * self.logarithm.std_error

    @property
    def p_value(self) -> float:
        return self.logarithm.p_value

    def interval(self, level: float) -> tuple[float, float]:
        low, high = self.logarithm.interval(level)
        return math.exp(low), math.exp(high) if high < 700 else math.inf


def critical_value(level: float, freedom: float = math.inf) -> float:
    """How many standard errors a two-sided interval reaches each way."""
    from scipy.special import stdtrit

    if not isinstance(level, Real) or not 0 < level < 1:
        raise OptionError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(stdtrit(min(freedom, 1e12), (1 + level) / 2))


def two_sided_p(statistic: float, freedom: float = math.inf) -> float:
    from scipy.special import stdtr

    return float(2 * stdtr(min(freedom, 1e12), -abs(statistic)))


def design_effect(values: np.ndarray, clusters: np.ndarray | None) -> float:
    """How many clustered rows tell as much about the mean of `values` as one independent row."""
    if clusters is None or not (squares := (centred := values - values.mean()) @ centred):
        return 1.0
    sums = np.bincount(clusters, centred)
    return float(max(1.0, sums @ sums / squares))


def effective_rows(weights: np.ndarray) -> float:
    """Kish's count of equally weighted rows that would be as precise."""
    mass, squares = total(lambda some: (some.sum(), some @ some), weights)
    return float(mass**2 / squares)
