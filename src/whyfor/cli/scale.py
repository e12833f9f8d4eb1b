"""Opening a command's data in memory, or in partitions on a Dask cluster."""

import logging
import os
import signal
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from whyfor.cli.inputs import FileOptions
from whyfor.cli.output import tell
from whyfor.errors import OptionError

# Beside the table, an analysis holds about this many copies of the columns that it uses.
_WORKING_COPIES = 4
_USABLE_SHARE = 0.8


@contextmanager
def opened(
    path: Path, columns: Collection[str], file: FileOptions, scheduler: str | None
) -> Iterator[tuple[Any, Any]]:
    """The frame, and a Dask client if there is a scheduler or the data exceed memory."""
    from whyfor.partitions.cluster import connected
    from whyfor.table.parquet import is_parquet, read_partitions

    path = path.expanduser()
    if scheduler is None and not (is_parquet(path) and _exceeds_memory(path, len(set(columns)))):
        yield file.read(path, columns), None
        return
    if scheduler is None:
        tell(f"{path} exceeds this machine's memory, so local Dask workers will read it in parts.")
    address = None if scheduler == "local" else scheduler
    # Ctrl-C ends this process at once. Its workers then follow, and need not report that.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    with connected(address) as client:
        if address is None:
            client.run(_ignore_interrupts)
        if not client.nthreads():
            tell(f"The scheduler at {scheduler} has no workers yet. Work starts when one joins.")
        if not is_parquet(path):
            yield file.read(path, columns), client
            return
        for name, value in vars(file).items():
            if value is not None and name not in ("na", "categories"):
                raise OptionError(f"{name}= does not apply to a file such as {path.name}.")
        yield read_partitions(path, file.na or (), file.categories or ()), client


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _exceeds_memory(path: Path, used: int) -> bool:
    from whyfor.partitions.cluster import machine_memory
    from whyfor.table.parquet import shape

    rows, columns = shape(path)
    return 8 * rows * (columns + _WORKING_COPIES * used) > _USABLE_SHARE * machine_memory()
