"""The syntax of formulas: text into a tree, with R's precedence. Nothing here is ever executed."""

import re
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from separatrix.errors import DataError
from separatrix.tables.cells import number_text

MAX_LENGTH = 1_000_000
MAX_NESTING = 100

_PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 4),
    **dict.fromkeys("+-", 5),
    **dict.fromkeys("*/", 6),
    "%%": 7,
    ":": 8,
    "^": 10,
}
_PREFIX_PRECEDENCE = {"!": 3, "+": 9, "-": 9}
_NAME = r"(?:[^\W\d]|\.(?![0-9])|[^\x00-\xbf\s\d‘’“”−–])(?:[\w.]|[^\x00-\xbf\s‘’“”−–])*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>{_NAME})
    |(?P<backticked>`(?:[^`\\]|\\.)+`)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<symbol>\*\*|%%|[<>=!]=|[-+*/^:~(),<>=!&|])
    |(?P<unknown>\S)""",
    re.VERBOSE | re.DOTALL,
)
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}


@dataclass(frozen=True)
class Name:
    text: str


@dataclass(frozen=True)
class Constant:
    value: float | str | bool


@dataclass(frozen=True)
class Dot:
    """Every other column."""


@dataclass(frozen=True)
class Group:
    inner: "Node"


@dataclass(frozen=True)
class Prefix:
    operator: str
    operand: "Node"


@dataclass(frozen=True)
class Chain:
    """Operators of one precedence, from left to right. A long sum is flat, not deep."""

    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()


Node: TypeAlias = Name | Constant | Dot | Group | Prefix | Chain | Call


def parse(text: str) -> tuple[Node, Node]:
    """Return the two sides of ``response ~ terms``."""
    if len(text) > MAX_LENGTH:
        raise DataError(f"The formula is longer than {MAX_LENGTH:,} characters. Use '.' in it.")
    if "~" not in text:
        raise DataError(
            f"The formula {text[:80]!r} has no '~'. Write the response, then ~, then the "
            "predictors: 'y ~ a + b', or 'y ~ .' for all other columns."
        )
    parser = _Parser(text)
    response = parser.expression()
    parser.expect("~")
    terms = parser.expression()
    parser.expect("")
    return response, terms


class _Parser:
    """Precedence climbing."""

    def __init__(self, text: str):
        self.text = text
        self.tokens = [(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(text)]
        self.tokens.append(("end", "", len(text)))
        self.position = 0
        self.depth = 0

    def peek(self, ahead: int = 0) -> str:
        token = self.tokens[min(self.position + ahead, len(self.tokens) - 1)][1]
        return "^" if token == "**" else token

    def take(self) -> str:
        self.position += 1
        return self.peek(-1)

    def expect(self, token: str) -> None:
        if self.peek() != token:
            self.fail(repr(token) if token else "an operator such as +")
        self.position += 1

    def expression(self, floor: int = 0) -> Node:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise DataError(f"The formula nests more than {MAX_NESTING} deep. Simplify it.")
        node = self.operand()
        while (level := _PRECEDENCE.get(self.peek(), 0)) > floor:
            rest = []
            while _PRECEDENCE.get(self.peek()) == level:
                operator = self.take()
                # Powers alone group from the right.
                rest.append((operator, self.expression(level - (operator == "^"))))
            node = Chain(node, tuple(rest))
        self.depth -= 1
        return node

    def operand(self) -> Node:
        kind, token, _ = self.tokens[self.position]
        if kind in ("symbol", "unknown", "end") and token not in ("(", *_PREFIX_PRECEDENCE):
            self.fail("a column name")
        self.position += 1
        if token in _PREFIX_PRECEDENCE:
            return Prefix(token, self.expression(_PREFIX_PRECEDENCE[token]))
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return Group(inner)
        if kind == "number":
            return Constant(float(token))
        if kind in ("backticked", "text"):
            unescaped = re.sub(r"""\\([\\`"'])""", r"\1", token[1:-1])
            return Constant(unescaped) if kind == "text" else Name(unescaped)
        if self.peek() == "(":
            return self.call(token)
        if token in _TRUTHS:
            return Constant(_TRUTHS[token])
        return Dot() if token == "." else Name(token)

    def call(self, function: str) -> Call:
        arguments, keywords = [], []
        while self.take() != ")":
            if self.peek(1) == "=" and self.tokens[self.position][0] == "name":
                keyword = self.take()
                self.take()
                keywords.append((keyword, self.expression()))
            else:
                arguments.append(self.expression())
            if self.peek() not in (",", ")"):
                self.fail("')'")
        return Call(function, tuple(arguments), tuple(keywords))

    def fail(self, expected: str) -> NoReturn:
        kind, token, start = self.tokens[self.position]
        advice = ""
        if token in ("`", '"', "'"):
            advice = " That quote is never closed."
        elif token == "=":
            advice = " To compare, write ==."
        elif kind in ("name", "number", "unknown"):
            advice = " A name with spaces or symbols goes in backticks: `body mass`."
        found = repr(token[:40]) if token else "nothing more"
        before = self.text[max(start - 30, 0) : start].strip()
        where = f"after {before!r}" if before else "at its start"
        raise DataError(f"The formula needs {expected} {where}, but has {found}.{advice}")


def written_name(name: str) -> str:
    """A column's name as a formula must have it."""
    is_plain = re.fullmatch(_NAME, name) and name != "." and name not in _TRUTHS
    return name if is_plain else _enclosed(name, "`")


def _enclosed(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


def written(node: Node) -> str:
    """The one spelling of a tree, spaced as R prints it. Parsing it gives the tree back."""
    match node:
        case Name(text):
            return written_name(text)
        case Constant(bool(value)):
            return str(value).upper()
        case Constant(str(value)):
            return _enclosed(value, '"')
        case Constant(value):
            return number_text(float(value)).replace("inf", "1e999")
        case Group(inner):
            return f"({written(inner)})"
        case Prefix(operator, operand):
            return operator + written(operand)
        case Chain(first, rest):
            return written(first) + "".join(
                (operator if operator in "/^:%%" else f" {operator} ") + written(operand)
                for operator, operand in rest
            )
        case Call(function, arguments, keywords):
            named = (f"{keyword} = {written(value)}" for keyword, value in keywords)
            return f"{function}({', '.join([*map(written, arguments), *named])})"
    return "."
