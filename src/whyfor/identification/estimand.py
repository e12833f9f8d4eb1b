"""What to estimate, and under which assumptions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from whyfor.display import Block, Bullets, Heading, Result, plain
from whyfor.errors import listing
from whyfor.graph import Graph
from whyfor.identification.question import Question


@dataclass(frozen=True, repr=False)
class Estimand(Result):
    """A causal question, rewritten as a quantity that the observed data determine."""

    question: Question
    strategy: str
    approach: str
    """One sentence that says how the strategy answers this question."""
    formula: str
    assumptions: tuple[str, ...]
    adjustment: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    """Other nodes that the strategy needs measured, by role, such as its instruments."""

    @property
    def graph(self) -> Graph:
        return self.question.graph

    @property
    def treatments(self) -> tuple[str, ...]:
        return self.question.treatments

    @property
    def outcome(self) -> str:
        return self.question.outcome

    def approach_blocks(self) -> list[Block]:
        notes = list(self.notes)
        if hidden := sorted(self.graph.latent):
            notes.append(f"Hidden: {listing(hidden)}.")
        return [
            Heading(f"What is {self.question}?"),
            " ".join([self.approach, *notes]),
            self.formula,
        ]

    def blocks(self) -> list[Block]:
        return [*self.approach_blocks(), Heading("Assumptions"), Bullets(self.assumptions)]

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {
                "treatments": self.treatments,
                "outcome": self.outcome,
                "effect": self.question.effect,
                "strategy": self.strategy,
                "adjustment": self.adjustment,
                "formula": self.formula,
                "assumptions": self.assumptions,
                "hidden": self.graph.latent,
                "notes": self.notes,
            }
        )
