"""The errors that whyfor raises, and the wording that their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class Error(Exception):
    """Base of whyfor's errors. The message says what happened and what to do next."""


class GraphError(Error, ValueError):
    """The graph cannot be read, or does not hold what the question names."""


class DataError(Error, ValueError):
    """The data cannot be read, or cannot answer the question."""


class OptionError(Error, ValueError):
    """An argument is unknown, or cannot be honoured together with the others."""


class NoOverlap(DataError):
    """Much of the population asked about has no counterpart under another treatment."""

    def __init__(
        self, message: str, columns: tuple[str, ...] = (), supported: tuple[str, ...] = ()
    ) -> None:
        super().__init__(message)
        self.columns = columns
        self.supported = supported


class NotIdentified(Error):
    """Under this graph no amount of data gives the effect."""

    def __init__(
        self,
        message: str,
        path: str = "",
        measure: tuple[str, ...] = (),
        hedge: tuple[str, ...] = (),
    ) -> None:
        super().__init__(message)
        self.path = path
        self.measure = measure
        self.hedge = hedge


def listing(items: Iterable[object], last: str = "and", most: int = 12) -> str:
    """Join items as a sentence does, counting those past `most`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def quoted(items: Iterable[object], last: str = "and") -> str:
    return listing((repr(item) for item in items), last)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The sentence that follows 'there is no such name'."""
    folded = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), folded, n=1, cutoff=0.7)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    return f"The choices are {quoted(folded.values())}." if folded else "There are none."


def choose(option: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is among the choices for an argument."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{option}={value!r} is not known. {suggestion(str(value), choices)}")
    return value


def check_count(option: str, value: object, least: int = 1, most: int | None = None) -> int:
    """Return `value` if it is a whole number in the range for an argument."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    count = int(value) if whole else least - 1  # type: ignore[call-overload]
    if count < least or (most is not None and count > most):
        span = "up" if most is None else f"to {most:,}"
        raise OptionError(f"{option} must be a whole number from {least} {span}, not {value!r}.")
    return count
