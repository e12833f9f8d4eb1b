"""Files to text."""

import gzip
import zlib
from os import PathLike
from pathlib import Path

from whyfor.errors import Error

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
