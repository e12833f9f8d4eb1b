"""DoWhy's free-form options: each is either used or refused."""

from collections.abc import Mapping
from typing import Any

from whyfor.errors import OptionError, quoted

_RESAMPLING = ("num_simulations", "num_null_simulations", "num_ci_simulations")


class Options:
    def __init__(self, owner: str, given: Mapping[str, Any] | None, native: str) -> None:
        """`native` is the call that errors point to."""
        if not isinstance(given, Mapping | None):
            raise OptionError(f"The options of {owner} must be a dict, not {given!r}.")
        self._owner, self._left, self.native = owner, dict(given or {}), native

    def take(self, name: str, default: Any = None) -> Any:
        value = self._left.pop(name, None)
        return default if value is None else value

    def renamed(self, **names: str) -> dict[str, Any]:
        """Those of the options named on the right that were given, under the names on the left."""
        taken = {ours: self.take(theirs) for ours, theirs in names.items()}
        return {name: value for name, value in taken.items() if value is not None}

    def only(self, name: str, *allowed: Any, why: str = "") -> Any:
        """An option that can be honoured at these values alone."""
        value = self.take(name)
        if value is not None and not any(type(value) is not list and value == a for a in allowed):
            raise self.refusal(f"{name}={value!r}", why)
        return value

    def take_resampling(self) -> None:
        """Intervals and tests come from a formula, so there is nothing for these to count."""
        for name in _RESAMPLING:
            self.take(name)

    def refusal(self, what: str, why: str = "") -> OptionError:
        sentences = (f"{self._owner} cannot honour {what}.", why, f"See {self.native}.")
        return OptionError(" ".join(filter(None, sentences)))

    def finish(self) -> None:
        if left := [name for name, value in self._left.items() if value is not None]:
            raise self.refusal(quoted(left))
