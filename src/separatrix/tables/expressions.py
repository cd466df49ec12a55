"""The arithmetic inside I(), log() and their like, carried out on whole columns."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from separatrix.errors import DataError
from separatrix.tables import cells
from separatrix.tables.account import listing, quoted
from separatrix.tables.grammar import Call, Chain, Constant, Group, Name, Node, Prefix, written
from separatrix.tables.values import Categories, Truths, Values, find_level, is_missing, level_text

FUNCTIONS: dict[str, Any] = {
    "I": None,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
#: These shape a whole term or the response, so they cannot stand inside arithmetic.
TERM_FUNCTIONS = ("C", "factor", "as.factor", "poly", "offset", "cbind")
_ARITHMETIC: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
}
_LOGIC: dict[str, Any] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


def columns_in(node: Node) -> list[str]:
    """The columns that an expression reads. This also checks that it is one."""
    names = list(dict.fromkeys(part.text for part in walk(node) if isinstance(part, Name)))
    if not names:
        raise DataError(f"{written(node)} in the formula uses no column. {_BACKTICKS}")
    return names


_BACKTICKS = "A column's name goes in backticks, not quotes, if it has spaces or is a number."


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        match node:
            case Name() | Constant():
                pass
            case Group(inner) | Prefix(_, inner):
                pending.append(inner)
            case Chain(first, rest) if rest[0][0] != ":":
                pending += [*(operand for _, operand in reversed(rest)), first]
            case Call(function, (argument,), ()) if function in FUNCTIONS:
                pending.append(argument)
            case _:
                raise DataError(_not_arithmetic(node))


def _not_arithmetic(node: Node) -> str:
    if not isinstance(node, Call):
        return f"{written(node)!r} has no meaning in arithmetic or in the response."
    if node.function in FUNCTIONS:
        return f"{node.function}() takes exactly one argument, unlike {written(node)}."
    if node.function in TERM_FUNCTIONS:
        return f"{node.function}() cannot stand where {written(node)} does in the formula."
    known = [*FUNCTIONS, *TERM_FUNCTIONS]
    close = difflib.get_close_matches(node.function.removeprefix("np.")[:50], known, 1)
    return (
        f"Formulas have no function {quoted(node.function)}."
        + (f" Did you mean {close[0]}?" if close else "")
        + f" They have {', '.join(known)}. A name with brackets goes in backticks."
    )


def evaluate(node: Node, inputs: Mapping[str, Values]) -> Values:
    """Missing values stay missing, and undefined results are NaN or infinite."""
    if isinstance(node, Name):
        return inputs[node.text]
    with np.errstate(all="ignore"):
        return _evaluate(node, inputs)


def evaluate_numbers(node: Node, inputs: Mapping[str, Values]) -> Any:
    return _numbers(evaluate(node, inputs), node)


def _evaluate(node: Node, inputs: Mapping[str, Values]) -> Values:
    match node:
        case Name(text):
            return inputs[text]
        case Constant(value):
            return value if isinstance(value, str | bool) else np.float64(value)
        case Group(inner) | Call("I", (inner,)):
            return _evaluate(inner, inputs)
        case Call(function, (argument,)):
            return FUNCTIONS[function](_numbers(_evaluate(argument, inputs), node))
        case Prefix(operator, operand):
            number = _numbers(_evaluate(operand, inputs), node)
            return _combine("==" if operator == "!" else operator, np.float64(0), number, node)
        case Chain(first, rest):
            result = _evaluate(first, inputs)
            for operator, operand in rest:
                result = _combine(operator, result, _evaluate(operand, inputs), node)
            return result
    raise DataError(_not_arithmetic(node))


def _combine(operator: str, left: Values, right: Values, node: Node) -> Values:
    if operator in ("==", "!=") and Categories in (type(left), type(right)):
        equal = _same_category(*((left, right) if isinstance(left, Categories) else (right, left)))
        return Truths(equal if operator == "==" else 1 - equal)
    left, right = _numbers(left, node), _numbers(right, node)
    unknown = np.isnan(left) | np.isnan(right)
    if operator in _ARITHMETIC:
        return np.where(unknown, np.nan, _ARITHMETIC[operator](left, right))
    return Truths(np.where(unknown, np.nan, _LOGIC[operator](left, right)))


def _same_category(left: Categories, right: Values) -> Any:
    if isinstance(right, Categories):
        equal, unknown = left.codes == right.codes_in(left.levels), is_missing(right)
    elif isinstance(right, str | float | bool):
        equal, unknown = left.codes_in([level_text(right)]) == 0, np.zeros(1, bool)
    else:
        raise DataError("The formula compares a column of text with a column of numbers.")
    return np.where(is_missing(left) | unknown, np.nan, equal)


def _numbers(values: Values, node: Node) -> Any:
    if isinstance(values, Truths):
        return values.numbers
    if isinstance(values, bool):
        return np.float64(values)
    if isinstance(values, str):
        if (day := cells.days(pl.Series([values]), None)[0]) is not None:
            return np.float64(day)
        raise DataError(f"{written(node)} needs a number, not {quoted(values)}. {_BACKTICKS}")
    if isinstance(values, Categories):
        raise DataError(
            f"{written(node)} needs numbers, but is given text: "
            f"{listing(map(quoted, values.levels), 3)}. Text can only be compared, by == or !=."
        )
    if values.ndim == 2:
        raise DataError("A LIBSVM file takes no formula. Leave it out.")
    return values


def reject_absent_labels(node: Node, inputs: Mapping[str, Values]) -> None:
    """In training data, x == "label" that holds for no row is a slip of the keyboard."""
    for part in walk(node):
        match part:
            case Chain(Name(name), (("==" | "!=", Constant(label)),)):
                values = inputs[name]
                if isinstance(values, Categories) and level_text(label) not in values.levels:
                    near = find_level(label, values.levels)
                    raise DataError(
                        f"Column {quoted(name)} never holds {quoted(level_text(label))}. "
                        + (f"Did you mean {quoted(near)}? " if near else "")
                        + f"Its values are {listing(map(quoted, values.levels))}."
                    )
