"""Seeded examples whose right answers are known."""

from whyfor.datasets.example import Example
from whyfor.datasets.loyalty_programme import loyalty, loyalty_panel

__all__ = ["Example", "loyalty", "loyalty_panel"]
