"""Results go to stdout, and messages to stderr."""

import json
import re
import sys
from typing import Any

from separatrix.formatting.text import printable


def in_shell_terms(message: str) -> str:
    """The library's advice names Python's options. Here it should name the command line's."""
    message = re.sub(r"\b[a-z_]+=(?:'[^']*'|\w+|\{[^}]*\})? \((--[a-z-]+[^)]*)\)", r"\1", message)
    return message.replace("firth=True", "--firth").replace("(a finite C)", "(such as -C 1)")


def say(message: str) -> None:
    """A message may quote the user's data, which must not steer the terminal."""
    print(printable(message.replace("\n", " ")), file=sys.stderr)


def print_json(facts: Any) -> None:
    print(json.dumps(facts, indent=2, allow_nan=False), flush=True)


def print_model(model: Any, summary: Any, *, as_json: bool) -> None:
    from separatrix.models.display import fit_facts, fit_text

    if as_json:
        print_json(fit_facts.to_dict(model, summary))
    else:
        print(fit_text.text(model, summary, in_shell_terms))
