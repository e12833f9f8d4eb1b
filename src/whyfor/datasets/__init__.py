"""Seeded examples whose right answers are known."""

from whyfor.datasets.example import Example
from whyfor.datasets.loyalty_programme import loyalty, loyalty_panel
from whyfor.datasets.purchase_journey import purchase_model, purchases
from whyfor.datasets.service_latency import latency

__all__ = ["Example", "latency", "loyalty", "loyalty_panel", "purchase_model", "purchases"]
