"""One grammar for edge lists, DOT and dagitty text."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from whyfor.errors import GraphError, suggestion
from whyfor.graph.structure import Outline, check_size

MAX_CHARACTERS = 20_000_000
MAX_NESTING = 50
ARROW = re.compile("<-+>|-+>|<-+|--|[→←↔]")

_LETTER = r"""[^\s\u200b\ufeff\x00-\x1f{}\[\]();,="'`“”„<>\#\/:\\\-→←↔–—|&+*~=!]"""
_NAME = rf"{_LETTER}+(?:-{_LETTER}+)*"
_STRING = r""""(?:[^"\\]|\\[\s\S])*"|'[^'\n]*'|`[^`\n]*`|[“„][^“”\n]*[”“]"""
_OPENING = r"(?:strict\s+)?(?:digraph|subgraph|graph|dag|admg|pdag)"
_GRAMMAR = rf"""
start: body
body: (statement | SEPARATOR)*
?statement: chain | setting
setting: name "=" value
chain: operand (ARROW operand)*
operand: (name | group) attributes*
group: (HEADER | "{{") body "}}"
attributes: "[" (attribute | SEPARATOR)* "]"
attribute: name ["=" value]
?name: NAME | STRING
?value: NAME | STRING | NEGATIVE | HTML
HEADER.2: /(?i:{_OPENING})(?:\s+(?:{_NAME}|{_STRING}))?\s*\{{/
ARROW: /{ARROW.pattern}/
SEPARATOR: /[;,]/
NAME: /{_NAME}/
STRING: /{_STRING}/
NEGATIVE: /-[\d.]+/
HTML: /<(?:[^<>]|<[^<>]*>)*>/
FENCE.3: /```\w*/
%ignore FENCE
%ignore /[\s\u200b\ufeff]+/
%ignore /(?:#|\/\/)[^\n\r]*/
%ignore /\/\*[\s\S]*?\*\//
"""
_ARROWS = {"→": "->", "←": "<-", "↔": "<->"}
_MOST_SETTINGS = 100
_DEPTHS = {"HEADER": 1, "LBRACE": 1, "RBRACE": -1}
_DOT_DEFAULTS = {"graph", "node", "edge"}
_FLAGS = {
    "latent": "latent",
    "unobserved": "latent",
    "hidden": "latent",
    "selected": "selected",
    # dagitty stores a query's roles in the graph; here the call names them.
    "exposure": None,
    "outcome": None,
    "adjusted": None,
    "source": None,
    "target": None,
}
_NO = {"no", "false", "0"}


@dataclass
class _Operand:
    """A name or a group, with the attributes written after it."""

    content: "str | list[Any]"
    attributes: dict[str, str | None]
    bare: bool


def parse(text: str) -> Outline:
    from lark import UnexpectedInput

    try:
        parser = _parser().parse_interactive(text)
        _enforce_limits(parser.iter_parse())
        statements = parser.feed_eof()
    except UnexpectedInput as error:
        raise GraphError(_syntax_message(text, error)) from None
    outline = Outline()
    _add_body(outline, statements, depth=0, defaults={})
    return outline


def _enforce_limits(tokens: Iterable[Any]) -> None:
    """While the text is parsed, so that a refusal does not wait for its end."""
    depth, names, previous, in_brackets = 0, set(), "", False
    for token in tokens:
        kind = token.type
        if kind in _DEPTHS and (depth := depth + _DEPTHS[kind]) > MAX_NESTING:
            raise GraphError(f"Braces nest more than {MAX_NESTING} deep, which is the limit.")
        in_brackets = kind == "LSQB" or (in_brackets and kind != "RSQB")
        if kind in ("NAME", "STRING") and not in_brackets and previous != "EQUAL":
            names.add(token.strip('"'))
            check_size(len(names) - _MOST_SETTINGS)
        previous = kind


def spell(name: str) -> str:
    """A name as the grammar reads it back."""
    if re.fullmatch(_NAME, name) and not re.fullmatch(f"(?i:{_OPENING}|node|edge)", name):
        return name
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def mark(outline: Outline, node: str, attributes: dict[str, Any]) -> None:
    """Record whether a node's attributes make it latent or selected."""
    outline.nodes[node] = None
    for key, value in attributes.items():
        key, denied = str(key).lower(), str(value).lower() in _NO
        if key == "observed":
            role = "latent" if denied else None
        elif value is None and key not in _FLAGS:
            raise GraphError(f"[{key}] on {node} is not known. {suggestion(key, _FLAGS)}")
        else:
            role = None if denied else _FLAGS.get(key)
        if role:
            getattr(outline, role).add(node)


@cache
def _parser() -> Any:
    from lark import Lark, Token, Transformer

    def unquote(token: Token) -> str:
        if token.type != "STRING":
            return str(token)
        return re.sub(r'\\(["\\])', r"\1", token[1:-1]) if token[0] == '"' else token[1:-1]

    class Statements(Transformer[Token, Any]):
        def start(self, parts: list[Any]) -> Any:
            return parts[0]

        def body(self, parts: list[Any]) -> list[Any]:
            return [part for part in parts if part is not None]

        def setting(self, parts: list[Any]) -> None:
            return None

        def chain(self, parts: list[Any]) -> list[Any]:
            return parts

        def group(self, parts: list[Any]) -> Any:
            return parts[-1]

        def attribute(self, parts: list[Any]) -> tuple[str, str | None]:
            return unquote(parts[0]), None if parts[1] is None else unquote(parts[1])

        def attributes(self, parts: list[Any]) -> list[Any]:
            return [part for part in parts if isinstance(part, tuple)]

        def operand(self, parts: list[Any]) -> _Operand:
            first, attributes = parts[0], dict(pair for more in parts[1:] for pair in more)
            if isinstance(first, list):
                return _Operand(first, attributes, bare=False)
            return _Operand(unquote(first), attributes, bare=first.type == "NAME")

    return Lark(_GRAMMAR, parser="lalr", transformer=Statements())


def _add_body(
    outline: Outline, statements: list[Any], depth: int, defaults: dict[str, dict[str, Any]]
) -> dict[str, None]:
    """Add the statements to the outline, and return the nodes that they name."""
    _refuse_loose_commas(statements, depth)
    named: dict[str, None] = {}
    defaults = dict(defaults)
    for chain in statements:
        if not isinstance(chain, list):
            continue
        if _sets_dot_defaults(chain):
            kind = chain[0].content.lower()
            defaults[kind] = defaults.get(kind, {}) | chain[0].attributes
            continue
        groups = []
        for operand in chain[::2]:
            if isinstance(operand.content, list):
                nodes = _add_body(outline, operand.content, depth + 1, defaults)
            else:
                nodes = {operand.content: None}
            for node in nodes:
                inherited = {} if node in outline.nodes else defaults.get("node", {})
                mark(outline, node, inherited | operand.attributes)
            named |= nodes
            groups.append(nodes)
        direction = (defaults.get("edge", {}) | chain[-1].attributes).get("dir")
        for left, arrow, right in zip(groups, chain[1::2], groups[1:], strict=False):
            connect(outline, left, str(arrow), right, direction)
    return named


def _sets_dot_defaults(chain: list[Any]) -> bool:
    first = chain[0]
    settings = len(chain) == 1 and first.bare and any(first.attributes.values())
    return settings and first.content.lower() in _DOT_DEFAULTS


def connect(
    outline: Outline, left: Collection[str], arrow: str, right: Collection[str], dot_dir: Any = None
) -> None:
    arrow = _ARROWS.get(arrow, arrow)
    backward, forward = arrow[0] == "<", arrow[-1] == ">"
    if dot_dir is not None:
        backward, forward = dot_dir in ("back", "both"), dot_dir in ("forward", "both")
    if not (backward or forward):
        outline.link(left, right)
        return
    tails, heads = (left, right) if forward else (right, left)
    outline.connect(tails, heads, both=backward and forward)


def _refuse_loose_commas(statements: list[Any], depth: int) -> None:
    """In `a, b -> c` the writer may or may not mean an edge from a, so neither is assumed."""
    chains = [chain for chain in statements if isinstance(chain, list)]
    if depth and all(len(chain) == 1 for chain in chains):
        return
    for before, between, after in zip(statements, statements[1:], statements[2:], strict=False):
        for side in (before, after) if between == "," else ():
            if isinstance(side, list) and len(side) == 1 and not side[0].attributes:
                name = side[0].content if isinstance(side[0].content, str) else "a group"
                raise GraphError(
                    f"The comma beside {name} is ambiguous. Put nodes that share an edge in "
                    "braces, as in {a b} -> c, and separate statements with semicolons."
                )


def _syntax_message(text: str, error: Any) -> str:
    advice = 'Write edges as a -> b, and quote names that hold spaces or signs: "net income".'
    if getattr(getattr(error, "token", None), "type", None) == "$END":
        return f"The graph text ends in the middle of an edge, a brace or a bracket. {advice}"
    excerpt = text[error.pos_in_stream : error.pos_in_stream + 20].split("\n")[0]
    return (
        f"Cannot read the graph at line {error.line}, column {error.column}, from {excerpt!r}. "
        f"{advice}"
    )
