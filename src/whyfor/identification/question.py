"""A causal question, checked against its graph."""

from dataclasses import dataclass

from whyfor.errors import GraphError, choose, listing
from whyfor.graph import Graph, GraphLike, Names, as_graph

EFFECTS = ("total",)


@dataclass(frozen=True)
class Question:
    graph: Graph
    treatments: tuple[str, ...]
    outcome: str
    effect: str = "total"

    @classmethod
    def ask(
        cls, graph: GraphLike, treatment: Names, outcome: Names, effect: str = "total"
    ) -> "Question":
        graph = as_graph(graph)
        treatments, outcomes = graph.find(treatment), graph.find(outcome)
        if not treatments:
            raise GraphError("Name at least one treatment.")
        if len(outcomes) != 1:
            raise GraphError("Name one outcome, and ask again for each of the others.")
        if outcomes[0] in treatments:
            raise GraphError(f"{outcomes[0]} cannot be both the treatment and the outcome.")
        for node in (*treatments, *outcomes):
            if node in graph.latent or node in graph.selected:
                mark = "latent" if node in graph.latent else "selected"
                raise GraphError(
                    f"{node} is marked {mark}, but a treatment or an outcome must be measured "
                    "and must vary. Remove the mark."
                )
        return cls(graph, treatments, outcomes[0], choose("effect", effect, EFFECTS))

    def __str__(self) -> str:
        kind = "" if self.effect == "total" else f"{self.effect} "
        return f"the {kind}effect of {listing(self.treatments)} on {self.outcome}"
