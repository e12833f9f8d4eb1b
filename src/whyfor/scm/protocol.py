"""What a model asks of each node, whatever kind of values it takes."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from whyfor.table import Column


class Variable(Protocol):
    """Translates between the user's values and the numbers that mechanisms work on."""

    @property
    def name(self) -> str: ...

    def encode(self, column: Column) -> np.ndarray:
        """A number for each row, NaN where the value is missing."""

    def code(self, label: Any) -> float:
        """The number for one value that the user names."""

    def decode(self, values: np.ndarray) -> np.ndarray: ...

    def describe(self) -> str: ...


@runtime_checkable
class Mechanism(Protocol):
    """A node as a function of its parents, one array each, and of a noise of its own."""

    def sample_noise(self, rows: int, random: np.random.Generator) -> np.ndarray: ...

    def evaluate(self, parents: Sequence[np.ndarray], noise: np.ndarray) -> np.ndarray: ...

    def recover_noise(
        self, parents: Sequence[np.ndarray], values: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """A noise that gives these values: a draw from its posterior, where several would."""

    def describe(self) -> str: ...
