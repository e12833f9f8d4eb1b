"""From a table to the class of graphs that fit it."""

from whyfor.discovery.entry import discover
from whyfor.discovery.result import Discovery, Stability

__all__ = ["Discovery", "Stability", "discover"]
