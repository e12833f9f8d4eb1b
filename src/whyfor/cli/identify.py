"""whyfor identify"""

from whyfor.cli.inputs import Names, load_graph
from whyfor.cli.output import show


def identify(
    *,
    graph: str,
    treatment: Names,
    outcome: str,
    effect: str = "total",
    strategy: str | None = None,
    json: bool = False,
) -> None:
    """Say whether and how data could give an effect.

    Args:
        graph: A graph file, or text such as "age -> {signup spend}; signup -> spend".
        treatment: One node or several.
        outcome: The node whose change is asked about.
        effect: Which effect.
        strategy: Use this identification strategy only.
        json: Print JSON, and nothing else.
    """
    from whyfor import identification

    estimand = identification.identify(
        load_graph(graph), treatment, outcome, effect=effect, strategy=strategy
    )
    show(estimand, json)
