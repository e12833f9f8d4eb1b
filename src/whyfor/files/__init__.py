"""Reading text from files, and writing files whole."""

from whyfor.files.output import Paths, output_path, write_whole
from whyfor.files.text import read_utf8, sniff_separator

__all__ = ["Paths", "output_path", "read_utf8", "sniff_separator", "write_whole"]
