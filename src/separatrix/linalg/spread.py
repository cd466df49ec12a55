"""Values that exist a block of rows at a time, somewhere other than this process's memory.

Code that handles something as long as the rows goes through two functions. `each` derives another
such value, and `total` reduces them to a small one. On ordinary values both just call the function
that they are given, so one piece of code serves rows in memory, on disk and on a cluster.

A derived value is only a recipe, and is worked out again whenever its block is read. So memory does
not grow with the rows, and a worker that is lost takes no state with it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

Result = TypeVar("Result")
#: How to join two blocks' results: a function, or a tuple with one for each part of a result.
Join: TypeAlias = Callable[[Any, Any], Any] | tuple["Join", ...]


class Home(ABC):
    """Where blocks live. A block is a tuple of handles, whose values are a job's arguments."""

    #: How many reductions have been made.
    rounds = 0

    @abstractmethod
    def reduce(self, job: Callable[..., Any], blocks: Sequence[tuple], join: Any) -> Any:
        """Join the job's results in the order of the blocks, whichever finishes first."""

    @abstractmethod
    def store(self, value: Any) -> Any:
        """A handle for a value that this process has."""

    @abstractmethod
    def later(self, load: Callable[[], Any]) -> Any:
        """A handle for what `load` returns, wherever it is called."""

    @abstractmethod
    def keep(self, job: Callable[..., Any], blocks: Sequence[tuple]) -> list[Any]:
        """A handle for each block's result."""


@dataclass(frozen=True, eq=False)
class _Step:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class _Stored:
    handles: Sequence[Any]

    def __reduce__(self) -> Any:
        return _Stored, ((),)  # A job is sent its own block's values, and no handles.


class Spread:
    """One value for each block of rows."""

    def __init__(self, home: Home, recipe: _Step | _Stored) -> None:
        self.home, self.recipe = home, recipe

    @staticmethod
    def of(home: Home, handles: Sequence[Any]) -> "Spread":
        """From what `home` can load, or from small values themselves."""
        return Spread(home, _Stored(handles))

    def __reduce__(self) -> Any:
        raise TypeError("A job must take a Spread as an argument of each or total.")


def each(function: Callable[..., Any], *arguments: Any) -> Any:
    """``function(*arguments)``: now, or block by block when needed if any argument is spread."""
    for argument in arguments:
        if isinstance(argument, Spread):
            recipes = (a.recipe if isinstance(a, Spread) else a for a in arguments)
            return Spread(argument.home, _Step(function, tuple(recipes)))
    return function(*arguments)


def add(a: Any, b: Any) -> Any:
    """Add numbers and arrays, join lists, and do the same within tuples. None is nothing."""
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, tuple):
        parts = map(add, a, b)
        return type(a)(*parts) if hasattr(a, "_fields") else tuple(parts)
    return a + b


def total(function: Callable[..., Result], *arguments: Any, join: Join = add) -> Result:
    """``function(*arguments)``, joined over the blocks. This is one round."""
    value = each(function, *arguments)
    if not isinstance(value, Spread):
        return value
    value.home.rounds += 1
    return value.home.reduce(*_job(value), partial(_join, join))


def kept(value: Spread) -> Spread:
    """The same values, stored so that they need not be worked out again."""
    return Spread.of(value.home, value.home.keep(*_job(value)))


def only(value: Spread, blocks: Sequence[int]) -> Spread:
    """Some of the blocks."""

    def narrowed(recipe: Any) -> Any:
        if isinstance(recipe, _Stored):
            return _Stored([recipe.handles[block] for block in blocks])
        if isinstance(recipe, _Step):
            return _Step(recipe.function, tuple(map(narrowed, recipe.arguments)))
        return recipe

    return Spread(value.home, narrowed(value.recipe))


def _join(join: Join, a: Any, b: Any) -> Any:
    return tuple(map(_join, join, a, b)) if isinstance(join, tuple) else join(a, b)


def _job(value: Spread) -> tuple["_Job", list[tuple]]:
    seen, waiting = {value.recipe: None}, [value.recipe]
    while waiting:
        for argument in getattr(waiting.pop(), "arguments", ()):
            if isinstance(argument, _Step | _Stored) and argument not in seen:
                seen[argument] = None
                waiting.append(argument)
    sources = [recipe for recipe in seen if isinstance(recipe, _Stored)]
    blocks = zip(*(source.handles for source in sources), strict=True)
    return _Job(value.recipe, sources), list(blocks)


class _Job:
    """Follows a recipe on one block, taking each step once."""

    def __init__(self, recipe: _Step | _Stored, sources: list[_Stored]) -> None:
        self._recipe, self._sources = recipe, sources

    def __call__(self, *values: Any) -> Any:
        return _follow(self._recipe, dict(zip(self._sources, values, strict=True)))


def _follow(recipe: Any, known: dict[Any, Any]) -> Any:
    if not isinstance(recipe, _Step | _Stored):
        return recipe
    if isinstance(recipe, _Step) and recipe not in known:
        known[recipe] = recipe.function(*(_follow(each, known) for each in recipe.arguments))
    return known[recipe]
