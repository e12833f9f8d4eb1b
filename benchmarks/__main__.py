"""Runs each module here that has a `run`, or only those named.

`NAME:PART` passes PART to that module's `run`, to select some of its rows.
"""

import pkgutil
import sys
from importlib import import_module

import benchmarks
from benchmarks.harness import install_peers


def main() -> None:
    names = [m.name for m in pkgutil.iter_modules(benchmarks.__path__) if m.name != "__main__"]
    for wanted in sys.argv[1:] or names:
        name, *parts = wanted.split(":")
        module = import_module(f"benchmarks.{name}") if name in names else None
        if hasattr(module, "run"):
            install_peers(getattr(module, "PEERS", ()))
            print(f"\n## {name}\n", flush=True)
            module.run(*parts)
        elif sys.argv[1:]:
            sys.exit(f"There is no benchmark called {name}.")


main()
