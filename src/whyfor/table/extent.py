"""Refusing a workbook that its reader could not hold. The reader would end the whole process."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

from whyfor.errors import DataError
from whyfor.files.text import MAX_BYTES

MAX_CELLS = 200_000_000
_DECLARED = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)><[vif]')


def check_extent(path: Path) -> None:
    """A sheet is held as one rectangle, so a single stray entry in a far corner fills memory."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as book:
        if sum(part.file_size for part in book.infolist()) > MAX_BYTES:
            raise DataError(f"{path} is past the limit of {MAX_BYTES / 1e9:.0f} GB, unzipped.")
        for name in (name for name in book.namelist() if "worksheets/sheet" in name):
            with book.open(name) as sheet:
                start = sheet.read(4096)
                # The declared size also counts cells that are only formatted.
                if _corner(_DECLARED.findall(start))[1] <= MAX_CELLS:
                    continue
                corner, cells = _corner(_FILLED.findall(start + sheet.read()))
            if cells > MAX_CELLS:
                raise DataError(
                    f"A sheet of {path} reaches to {corner}, which makes {cells:,} cells, and the "
                    f"limit is {MAX_CELLS:,}. Delete any stray entries far from the table."
                )


def _corner(cells: list[tuple[bytes, bytes]]) -> tuple[str, int]:
    """The far corner of the rectangle that holds these cells, and its area."""
    letters = max((column for column, _ in cells), key=lambda c: (len(c), c), default=b"A")
    rows = max((int(row) for _, row in cells), default=1)
    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    return f"{letters.decode()}{rows}", columns * rows
