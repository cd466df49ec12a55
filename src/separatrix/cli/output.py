"""Results go to stdout, and messages to stderr."""

import json
import re
import sys
from typing import Any


def in_shell_terms(message: str) -> str:
    """The library's advice names Python's options. Here it should name the command line's."""
    message = re.sub(r"\b[a-z_]+=(?:'[^']*'|\w+|\{[^}]*\})? \((--[a-z-]+[^)]*)\)", r"\1", message)
    return message.replace("firth=True", "--firth").replace("(a finite C)", "(such as -C 1)")


def say(message: str) -> None:
    """A message may quote the user's data, which must not steer the terminal."""
    shown = (
        char if char.isprintable() else repr(char)[1:-1] for char in message.replace("\n", " ")
    )
    print("".join(shown), file=sys.stderr)


def print_model(model: Any, summary: Any, *, as_json: bool) -> None:
    from separatrix.models import description

    if as_json:
        print(json.dumps(description.to_dict(model, summary), indent=2, allow_nan=False))
    else:
        print(description.text(model, summary, in_shell_terms))
