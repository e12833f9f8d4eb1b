"""Reading text from files, and writing files whole."""

import gzip
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from whyfor.errors import Error, OptionError

# Unrestricted detection garbles German and French text.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: str | PathLike[str], error: type[Error], encoding: str | None = None) -> str:
    """The text of a plain or gzipped file. Any failure is raised as `error`."""
    from charset_normalizer import from_bytes

    path = Path(path).expanduser()
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".gz":
            content = gzip.decompress(content)
        if encoding is not None:
            return content.decode(encoding).removeprefix("\ufeff")
    except (OSError, EOFError, zlib.error, UnicodeError, LookupError) as cause:
        raise error(f"Cannot read {path}: {getattr(cause, 'strerror', None) or cause}.") from None
    best = from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if best is None:
        raise error(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, or name its "
            "encoding with encoding=."
        )
    return str(best)


def output_path(path: str | PathLike[str], inputs: Iterable[str | PathLike[str]] = ()) -> Path:
    """Where output for `path` goes. Call it before long work, to refuse a bad place early."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise OptionError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists():
        if not target.is_file():
            raise OptionError(f"Cannot write {path}: it is not a plain file. Name a file.")
        sources = map(os.path.expanduser, inputs)
        if any(os.path.exists(source) and target.samefile(source) for source in sources):
            raise OptionError(f"{path} is an input, and would be overwritten. Name another file.")
    return target


def write_whole(
    path: str | PathLike[str], content: str | bytes, inputs: Iterable[str | PathLike[str]] = ()
) -> None:
    """Write all of `content` or leave `path` as it was, and never write over one of `inputs`."""
    target = output_path(path, inputs)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as cause:
        raise OptionError(f"Cannot write {path}: {cause.strerror or cause}.") from None
    finally:
        draft.unlink(missing_ok=True)
