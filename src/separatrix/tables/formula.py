"""The meaning of a formula: its operators expanded into terms, as R expands them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from separatrix.errors import DataError
from separatrix.tables import grammar
from separatrix.tables.expressions import columns_in
from separatrix.tables.grammar import Call, Chain, Constant, Dot, Group, Name, Node, Prefix, written

MAX_TERMS = 200_000
MAX_INTERACTION = 20
MAX_DEGREE = 30
_MAX_STEPS = 10 * MAX_TERMS


class Variable(NamedTuple):
    """A column, or a function of columns, that terms are built from."""

    #: What coefficients are named after.
    label: str
    expression: Node
    columns: tuple[str, ...]
    #: Set by C(), with its reference level if one was named.
    is_categorical: bool = False
    reference: float | str | bool | None = None
    #: Set by poly().
    degree: int | None = None
    is_raw: bool = False

    @property
    def is_column(self) -> bool:
        """Whether it is a column's name, and no more."""
        return isinstance(self.expression, Name) and not self.is_categorical and not self.degree

    def __hash__(self) -> int:
        return hash(self.label)


@dataclass(frozen=True)
class Formula:
    #: One variable, or the successes and failures of cbind().
    response: tuple[Variable, ...]
    variables: tuple[Variable, ...]
    #: Each term's positions in `variables`. Main effects come first.
    terms: tuple[tuple[int, ...], ...]
    offsets: tuple[Variable, ...]
    has_intercept: bool
    has_dot: bool
    #: Every column that is written out, even if only to be removed.
    mentioned: tuple[str, ...]

    @cached_property
    def predictor_columns(self) -> list[str]:
        return columns_of(self.variables)


def columns_of(variables: Iterable[Variable]) -> list[str]:
    return list({column: None for variable in variables for column in variable.columns})


def categorical_columns(variables: Iterable[Variable]) -> set[str]:
    """The columns that are inside a C(), where numbers are labels."""
    return set(columns_of(variable for variable in variables if variable.is_categorical))


def expand(text: str, dot: Sequence[str] = ()) -> Formula:
    """Parse `text`, with "." standing for the columns in `dot`."""
    return _expand(text, tuple(dot))


@lru_cache(maxsize=1)  # Each step of a fit, and each fold, asks for the same one.
def _expand(text: str, dot: tuple[str, ...]) -> Formula:
    left, right = grammar.parse(text)
    if isinstance(left, Call) and left.function == "cbind":
        if len(left.arguments) != 2 or left.keywords:
            raise DataError("cbind() takes two counts: cbind(successes, failures).")
        response = tuple(map(_plain_variable, left.arguments))
    else:
        response = (_variable(left),)
        if response[0].degree is not None:
            raise DataError("poly() cannot be the response.")

    algebra = _Algebra(dot)
    terms = sorted(algebra.terms(right, sign=1), key=len)
    everything = list(algebra.variables)
    used = sorted(set().union(*terms))
    position = {old: new for new, old in enumerate(used)}.__getitem__
    return Formula(
        response,
        tuple(everything[old] for old in used),
        tuple(tuple(map(position, sorted(term))) for term in terms),
        tuple(algebra.offsets),
        algebra.has_intercept,
        algebra.has_dot,
        tuple(columns_of([*response, *everything, *algebra.offsets])),
    )


#: An ordered set of terms, each a set of numbered variables.
_Terms = dict[frozenset[int], None]


class _Algebra:
    def __init__(self, dot: Sequence[str]):
        self.dot = dot
        self.variables: dict[Variable, int] = {}
        self.offsets: dict[Variable, None] = {}
        self.has_intercept = True
        self.has_dot = False
        self.steps = 0

    def terms(self, node: Node, sign: int) -> _Terms:
        """`sign` is 1 where terms are being added, -1 where removed, and 0 within a product."""
        match node:
            case Constant(float(value)) if value in (0, 1) and sign:
                self.has_intercept = (value == 1) == (sign == 1)
                return {}
            case Dot():
                self.has_dot = True
                self.spend(len(self.dot))
                plain = (Variable(column, Name(column), (column,)) for column in self.dot)
                return self.bounded(dict.fromkeys(map(self.term, plain)))
            case Group(inner) | Prefix("+", inner):
                return self.terms(inner, sign)
            case Prefix("-", inner):
                self.terms(inner, -sign)
                return {}
            case Call("offset", (inner,), ()) if sign == 1:
                self.offsets[_plain_variable(inner)] = None
                return {}
            case Chain(Name(), (("^", _),)):
                raise DataError(
                    f"In a formula ^ crosses terms, so {written(node)[:80]} would change nothing. "
                    f"For a power, write I({written(node)[:80]})."
                )
            case Chain(first, (("^", power),)):
                return self.power(self.terms(first, 0), _whole(power, "A power of terms", 10**6))
            case Chain(first, rest) if rest[0][0] in "+-":
                return self.sum([("+", first), *rest], sign)
            case Chain(first, rest) if all(operator in "*:" for operator, _ in rest):
                result = self.terms(first, 0)
                for operator, operand in rest:
                    other = self.terms(operand, 0)
                    crossed = self.cross(result, other)
                    result = self.bounded(result | other | crossed) if operator == "*" else crossed
                return result
            case Chain() | Prefix():
                raise DataError(
                    f"{written(node)[:80]} is arithmetic, not a term. Put it inside I(). "
                    "Terms are joined by +, -, :, * and ^."
                )
        return {self.term(_variable(node)): None}

    def term(self, variable: Variable) -> frozenset[int]:
        return frozenset([self.variables.setdefault(variable, len(self.variables))])

    def sum(self, parts: Sequence[tuple[str, Node]], sign: int) -> _Terms:
        result: _Terms = {}
        for operator, operand in parts:
            other = self.terms(operand, sign if operator == "+" else -sign)
            self.spend(len(other))
            if operator == "+":
                result |= other
            else:
                for term in other:
                    result.pop(term, None)
        return self.bounded(result)

    def cross(self, left: _Terms, right: _Terms) -> _Terms:
        self.spend(len(left) * len(right))
        result = {one | other: None for one in left for other in right}
        if any(len(term) > MAX_INTERACTION for term in result):
            raise DataError(f"The formula has an interaction of over {MAX_INTERACTION} variables.")
        return self.bounded(result)

    def power(self, base: _Terms, exponent: int) -> _Terms:
        result = base
        for _ in range(min(exponent, len(base)) - 1):
            result = self.cross(base, result)
        return result

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > _MAX_STEPS:
            raise _too_large()

    def bounded(self, terms: _Terms) -> _Terms:
        if len(terms) > MAX_TERMS:
            raise _too_large()
        return terms


def _too_large() -> DataError:
    return DataError(
        f"The formula expands too far: the limit is {MAX_TERMS:,} terms. "
        "Use fewer interactions, or an SVM with a polynomial kernel."
    )


def _plain_variable(node: Node) -> Variable:
    if isinstance(node, Name):
        return Variable(node.text, node, (node.text,))
    return Variable(written(node), node, tuple(columns_in(node)))


def _variable(node: Node) -> Variable:
    if isinstance(node, Call) and node.function in ("C", "factor", "as.factor"):
        given = _arguments(node, ("x", "ref"), 'C(x) or C(x, ref="level")')
        inner = _plain_variable(given["x"])
        reference = _literal(given["ref"]) if "ref" in given else None
        return Variable(inner.label, inner.expression, inner.columns, True, reference)
    if isinstance(node, Call) and node.function == "poly":
        given = _arguments(node, ("x", "degree", "raw"), "poly(x, 2) or poly(x, 2, raw=TRUE)")
        inner = _plain_variable(given["x"])
        degree = _whole(given.get("degree", Constant(1.0)), "The degree of poly()", MAX_DEGREE)
        is_raw = _literal(given.get("raw", Constant(False))) in (True, "T")
        return Variable(
            written(node), inner.expression, inner.columns, degree=degree, is_raw=is_raw
        )
    return _plain_variable(node)


def _arguments(call: Call, names: Sequence[str], usage: str) -> dict[str, Node]:
    given = dict(zip(names, call.arguments, strict=False)) | dict(call.keywords)
    is_repeated = len(given) < len(call.arguments) + len(call.keywords)
    if is_repeated or "x" not in given or not set(given) <= set(names):
        raise DataError(f"{written(call)[:80]} should have the form {usage}.")
    return given


def _literal(node: Node) -> Any:
    match node:
        case Constant(value):
            return value
        case Name(text):
            return text
        case Prefix("-", Constant(float(number))):
            return -number
    raise DataError(f"{written(node)[:80]} should be a plain value. Put a label in quotes.")


def _whole(node: Node, what: str, most: int) -> int:
    match node:
        case Constant(float(value)) if 1 <= value <= most and value.is_integer():
            return int(value)
    raise DataError(f"{what} must be a whole number from 1 to {most:,}, not {written(node)[:80]}.")
