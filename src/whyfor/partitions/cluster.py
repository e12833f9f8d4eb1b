"""Reaching a Dask cluster, and spreading independent jobs over it."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from whyfor.errors import DataError, OptionError
from whyfor.runtime import as_worker, progress, serial_blas, thread_count

Value = TypeVar("Value")

_SECONDS_TO_CONNECT = 5
_BYTES_FOR_A_WORKER = 1 << 31


def machine_memory() -> int:
    """Bytes of memory here, or of the container where Dask is installed to tell."""
    try:
        from distributed.system import MEMORY_LIMIT
    except ImportError:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(MEMORY_LIMIT)


def current_client() -> Any:
    try:
        from distributed import default_client

        return default_client()
    except (ImportError, ValueError):
        return None


def outcome_of(wait: Callable[..., Value], *arguments: Any) -> Value:
    """Wait for Dask's work. Dask gives up on a task once several workers have died of it."""
    try:
        return wait(*arguments)
    except Exception as error:
        if type(error).__name__ != "KilledWorker":
            raise
        raise DataError(
            "Dask workers kept dying on one task, most likely for lack of memory. Give them more, "
            "or make the partitions, or the Parquet row groups, smaller."
        ) from error


def workers_memory() -> int | None:
    """The bytes that the current client's workers may use. None if there is no client."""
    if (client := current_client()) is None:
        return None
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return sum(worker["memory_limit"] or 0 for worker in workers) or machine_memory()


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at this address, or of workers on this machine."""
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise OptionError(
            "Work beyond one machine's memory needs Dask. In whyfor's folder, run "
            "pip install '.[dask]'."
        ) from None
    with ExitStack() as stack:
        local = address is None and stack.enter_context(
            LocalCluster(
                n_workers=max(1, min(thread_count(), machine_memory() // _BYTES_FOR_A_WORKER)),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = stack.enter_context(Client(local or address, timeout=_SECONDS_TO_CONNECT))
        except (OSError, ValueError) as error:
            raise OptionError(f"No Dask scheduler answers at {address}. {error}") from None
        yield client


def cluster_map(
    work: Callable[[int], Value], items: Sequence[int], client: Any, label: str | None = None
) -> list[Value]:
    """Map over a client's workers, in order. `work`, with its data, goes to each worker once."""
    (shared,) = client.scatter([work], broadcast=True, hash=False)
    futures = [client.submit(_call, shared, item, pure=False) for item in items]
    with progress(label, len(futures)) as advance:
        return [(outcome_of(future.result), advance())[0] for future in futures]


def _call(work: Callable[[int], Value], item: int) -> Value:
    with as_worker(), serial_blas():
        return work(item)
