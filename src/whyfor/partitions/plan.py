"""Work that is put off, and its translation into steps that a worker runs on one chunk of rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any


class Chunks(list[Any]):
    """One partition's values, a chunk at a time. Dask would look inside a plain list."""


class Deferred:
    """`function(*arguments)` on each chunk, or the `stored` values: `Chunks` for each partition."""

    is_partitioned = True

    def __init__(self, source: Any, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.source, self.function, self.arguments = source, function, tuple(arguments)
        self.stored: Sequence[Any] | None = None
        self.is_worth_keeping = False

    def __reduce__(self) -> Any:
        raise TypeError("A result on a Dask frame cannot be pickled. Store its to_dict() instead.")


@dataclass(frozen=True)
class Read:
    """As an argument, a column of the source as a pandas Series."""

    name: Any
    is_partitioned = True


@dataclass(frozen=True)
class _Slot:
    index: int
    is_partitioned = True


def is_partitioned(value: Any) -> bool:
    """Whether this is, or holds, rows in partitions. A dataclass says so by that attribute."""
    if type(value) in (list, tuple):
        return any(map(is_partitioned, value))
    return getattr(value, "is_partitioned", False) is True


def substituted(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of `value` with `change` applied to each partitioned array inside it."""
    if isinstance(value, Deferred | Read | _Slot):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(substituted(item, change) for item in value)
    if type(value) is dict:
        return {key: substituted(item, change) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type) and is_partitioned(value):
        parts = {one.name: substituted(getattr(value, one.name), change) for one in fields(value)}
        return replace(value, **parts)
    return value


def deferred_in(value: Any) -> list[Any]:
    found: list[Any] = []
    substituted(value, lambda one: found.append(one) or one)  # type: ignore[func-returns-value]
    return found


class Plan:
    """The steps behind `result`, each once, in an order in which they can run."""

    def __init__(self, result: Deferred) -> None:
        self.steps: list[tuple[Callable[..., Any] | None, Any]] = []
        """A function and its arguments; or None, and a column's name or a stored input's place."""
        self.columns: list[Any] = []
        self.inputs: list[Sequence[Any]] = []
        self.kept: dict[int, Deferred] = {}
        self._slots: dict[Any, _Slot] = {}
        self._slot(result)

    def _slot(self, value: Deferred | Read) -> _Slot:
        key = value if isinstance(value, Read) else id(value)
        if key not in self._slots:
            if isinstance(value, Read):
                self.columns.append(value.name)
                self.steps.append((None, value))
            elif (stored := value.stored) is not None:
                self.steps.append((None, len(self.inputs)))
                self.inputs.append(stored)
            else:
                self.steps.append((value.function, substituted(value.arguments, self._slot)))
                if value.is_worth_keeping:
                    self.kept[len(self.steps) - 1] = value
            self._slots[key] = _Slot(len(self.steps) - 1)
        return self._slots[key]

    def program(self) -> "Program":
        return Program(self.steps, list(self.kept))


class Program:
    """What a worker gets of a plan. The last step is a term of a reduction."""

    def __init__(self, steps: Sequence[tuple[Any, Any]], kept: Sequence[int]) -> None:
        self.kept, self._steps = kept, steps
        self._last_use = {
            slot.index: place
            for place, (function, arguments) in enumerate(steps)
            for slot in (deferred_in(arguments) if function else ())
        }

    def run(self, frame: Mapping[Any, Any], inputs: Sequence[Any]) -> Iterator[Any]:
        """The values to keep, and then the term."""
        values: dict[int, Any] = {}
        for place, (function, arguments) in enumerate(self._steps):
            if function is not None:
                values[place] = function(*substituted(arguments, lambda slot: values[slot.index]))
            else:
                is_read = isinstance(arguments, Read)
                values[place] = frame[arguments.name] if is_read else inputs[arguments]
            if place in self.kept:
                yield values[place]
            for done in [index for index in values if self._last_use.get(index) == place]:
                del values[done]
        yield values[len(self._steps) - 1]
