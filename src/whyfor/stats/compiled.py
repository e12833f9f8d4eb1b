"""Compiling loops on first use, and saying so."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import event


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        # No folder is writable, so each process compiles for itself.
        return numba.njit(**options)(function)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """For a loop that allocates nothing. Its calls then count no references to their arrays."""
    return kernel(function, _nrt=False)


class _Notice(event.Listener):
    def __init__(self) -> None:
        self.given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("whyfor"):
            self.given = True
            print("whyfor: compiling, which takes a few seconds on first use.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """The start is all that a waiting user needs to hear of."""


@contextmanager
def announcing_compilation() -> Iterator[None]:
    with event.install_listener("numba:compile", _Notice()):
        yield
