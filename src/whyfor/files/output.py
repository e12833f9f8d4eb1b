"""Writing files whole or not at all, and never over an input."""

import os
import shutil
import threading
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from whyfor.errors import OptionError

Paths = Iterable[str | PathLike[str]]

WRITING = threading.Lock()
"""Held while a draft exists, so that whoever ends the process can wait for it to go."""


def output_path(path: str | PathLike[str], inputs: Paths = ()) -> Path:
    """Where output for `path` goes. Call it before long work, to refuse a bad place early."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if not os.path.isdir(target.parent):
        raise OptionError(f"Cannot write {path}: there is no folder {target.parent}.")
    if os.path.exists(target) and not target.is_file():
        raise OptionError(f"Cannot write {path}: it is not a plain file. Name a file.")
    if not os.access(target if os.path.exists(target) else target.parent, os.W_OK):
        raise OptionError(f"Cannot write {path}: it is read-only. Name another file.")
    sources = [source for source in map(os.path.expanduser, inputs) if os.path.exists(source)]
    for place in filter(os.path.exists, (target, *target.parents)):
        # A folder is read as one table, so a new file in it would change the data.
        if any(map(place.samefile, sources)):
            fate = "an input, and would be overwritten" if place == target else "inside an input"
            raise OptionError(f"{path} is {fate}. Name another file.")
    return target


def write_whole(path: str | PathLike[str], content: str | bytes, inputs: Paths = ()) -> None:
    """Write all of `content` or leave `path` as it was, and never write over one of `inputs`."""
    target = output_path(path, inputs)
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    with WRITING:
        try:
            draft.write_bytes(content)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        except OSError as cause:
            raise OptionError(f"Cannot write {path}: {cause.strerror or cause}.") from None
        finally:
            draft.unlink(missing_ok=True)
