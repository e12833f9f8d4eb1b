"""Seeded examples whose right answers are known."""

from whyfor.datasets.example import Example
from whyfor.datasets.loyalty_programme import loyalty, loyalty_panel
from whyfor.datasets.purchase_journey import purchase_model, purchases

__all__ = ["Example", "loyalty", "loyalty_panel", "purchase_model", "purchases"]
