"""The choices that settle how an ambiguous table is read."""

import codecs
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Number
from typing import Any, Self, TypedDict

from separatrix.errors import DataError


class ReadingOptions(TypedDict, total=False):
    """The fields of `Reading`, as keyword arguments."""

    separator: str | None
    decimal: str | None
    encoding: str
    sheet: str | None
    date_format: str | None
    na_values: Sequence[str] | None
    letter_case: str


@dataclass(frozen=True)
class Reading:
    """How to read a table. The defaults work it out, or stop and name the option to set."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    date_format: str | None = None
    #: Cells that are missing in every column, text columns included.
    na_values: Sequence[str] | None = None
    #: What to do with spellings that differ only in letter case: "auto", "keep" or "merge".
    letter_case: str = "auto"

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From the keywords that a public function did not know, which may be anything."""
        known = [field.name for field in fields(cls)]
        for name in sorted(options.keys() - known):
            raise TypeError(
                f"There is no option {name!r}. Besides those that help() lists, the options for "
                f"reading a table are {', '.join(known)}."
            )
        return cls(**{name: value for name, value in options.items() if value is not None})

    def __post_init__(self) -> None:
        for name in ("separator", "encoding", "date_format"):
            if not isinstance(value := getattr(self, name), str | None):
                raise DataError(f"{name} must be text, not {value!r}.")
        if self.date_format is not None and "%" not in self.date_format:
            raise DataError(
                f"A date format is written with %d, %m and %Y, as in "
                f"{option('date_format', '%d/%m/%Y')}, unlike {self.date_format!r}."
            )
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        if self.na_values is not None:
            listed: Any = self.na_values
            if isinstance(listed, Mapping):
                raise DataError("na_values is one list for every column, such as ['NA', -999].")
            listed = [listed] if isinstance(listed, str | Number) else listed
            object.__setattr__(self, "na_values", tuple(map(str, listed)))
        separator = self.separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise DataError(f"separator must be one character, such as ';', not {separator!r}.")
        require_choice("decimal", self.decimal, (".", ",", None))
        require_choice("letter_case", self.letter_case, ("auto", "keep", "merge"))
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise DataError(
                f"{self.encoding!r} is not a text encoding. Try utf-8, cp1252 or utf-16."
            ) from None


def require_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise DataError(f"{name} must be one of {listed}, not {value!r}.")


def option(name: str, value: str) -> str:
    """An option as it is typed in Python and on the command line, for use in a message."""
    return f"{name}={value!r} (--{name.replace('_', '-')} {shlex.quote(value)})"
