"""Arguments in, text and exit codes out. Each command imports what is heavy only when it runs."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from separatrix.cli import compare, evaluate, fit, plot, predict, process, report, show
from separatrix.cli.output import in_shell_terms, say

EXAMPLE = """\b
Example:
  separatrix fit penguins.csv "sex ~ ." -o sex.sx
  separatrix predict sex.sx new.csv -o scored.csv
"""


@click.group(
    commands=[module.run for module in (fit, predict, evaluate, compare, plot, report, show)],
    epilog=EXAMPLE,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="separatrix", message="%(prog)s %(version)s")
def _program() -> None:
    """Logistic regression and support vector machines, from a table to a saved model."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line, and exit. With no `arguments`, the process is taken to be ours."""
    if arguments is None:
        process.adopt()
    sys.exit(_status_of(arguments))


def _status_of(arguments: Sequence[str] | None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                # Windows would expand a formula's * and ~ as if they were in a file's name.
                _program(arguments, "separatrix", standalone_mode=False, windows_expand_args=False)
            finally:
                sys.stdout.flush()
    except click.ClickException as mistake:
        mistake.show()
        return mistake.exit_code
    except BrokenPipeError:
        # The reader has all that it wants. Python would complain again as it closes stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (KeyboardInterrupt, click.Abort):
        return 130
    except MemoryError:
        say("Error: there is not enough memory. Use fewer rows, columns or interactions.")
        return 1
    except (ValueError, OSError) as error:
        say(in_shell_terms(f"Error: {error}"))
        return 1
    return 0


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    say(in_shell_terms(f"Warning: {message}"))
