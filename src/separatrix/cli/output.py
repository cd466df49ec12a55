"""Results go to stdout, and messages to stderr."""

import json
import sys
from typing import Any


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
        print(description.text(model, summary))
