"""Writing a formula as text or as LaTeX."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from whyfor.graph.text import spell
from whyfor.identification.expression import Expression, Probability, Product, Ratio, Sum

_LATEX_WORDS = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
_DEEPEST = 6


@dataclass(frozen=True)
class Notation:
    name: Callable[[str], str]
    bar: str
    summed: str
    divided: str
    grouped: str
    part: str
    where: str
    do: str


def _latex_name(name: str) -> str:
    if re.fullmatch("[A-Za-z]", name):
        return name
    escaped = re.sub(r"[\\^~#$%&_{}]", lambda m: _LATEX_WORDS.get(m[0], "\\" + m[0]), name)
    return rf"\text{{{escaped}}}"


TEXT = Notation(spell, " | ", "sum[{}] {}", "({}) / ({})", "({})", "Q{}({})", ", where ", "do")
LATEX = Notation(
    _latex_name, r" \mid ", r"\sum_{{{}}} {}", r"\frac{{{}}}{{{}}}", r"\left({}\right)",
    "Q_{{{}}}({})", r", \quad ", r"\mathrm{do}",
)  # fmt: skip


def equation(
    outcome: str, treatments: Iterable[str], expression: Expression, notation: Notation
) -> str:
    causes = ", ".join(map(notation.name, treatments := list(treatments)))
    left = f"P({notation.name(outcome)}{notation.bar}{notation.do}({causes}))"
    return f"{left} = {write(expression, notation, treatments)}"


def write(expression: Expression, notation: Notation, in_use: Iterable[str] = ()) -> str:
    """A part that is nested and repeated, or very deep, gets a name and is written once."""
    parts = expression.walk()
    uses = Counter(id(inner) for part in parts for inner in part.parts)
    depths: dict[int, int] = {}
    named: dict[int, tuple[int, Expression]] = {}
    for part in parts[:-1]:
        depth = max((depths[id(inner)] + 1 for inner in part.parts), default=0)
        if depth >= _DEEPEST or (depth > 2 and uses[id(part)] > 1):
            named[id(part)], depth = (len(named) + 1, part), 0
        depths[id(part)] = depth

    def names(nodes: Iterable[str], primes: Mapping[str, int]) -> str:
        return ", ".join(notation.name(node) + "'" * primes[node] for node in nodes)

    def refer(part: Expression, primes: Mapping[str, int]) -> str:
        if id(part) in named:
            return notation.part.format(named[id(part)][0], names(sorted(part.free), primes))
        return spell_out(part, primes)

    def spell_out(part: Expression, primes: Mapping[str, int]) -> str:
        match part:
            case Probability(of, given):
                condition = notation.bar + names(given, primes) if given else ""
                return f"P({names(of, primes)}{condition})"
            case Sum(over, body):
                inner = {**primes, **{node: primes.get(node, -1) + 1 for node in over}}
                return notation.summed.format(names(over, inner), refer(body, inner))
            case Ratio(above, below):
                return notation.divided.format(refer(above, primes), refer(below, primes))
        assert isinstance(part, Product)
        # A sum reaches to the end of the product, so only the last can go without brackets.
        factors = sorted(part.factors, key=lambda factor: isinstance(factor, Sum))
        texts = [refer(factor, primes) for factor in factors]
        for position, factor in enumerate(factors[:-1]):
            if isinstance(factor, Sum) and id(factor) not in named:
                texts[position] = notation.grouped.format(texts[position])
        return " ".join(texts) or "1"

    lines = [spell_out(expression, dict.fromkeys([*expression.free, *in_use], 0))]
    for _, part in reversed(named.values()):
        plain = dict.fromkeys(part.free, 0)
        lines.append(f"{refer(part, plain)} = {spell_out(part, plain)}")
    return notation.where.join(lines)
