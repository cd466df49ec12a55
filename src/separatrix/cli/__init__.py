"""Arguments in, text and exit codes out. Each command imports what is heavy only when it runs."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from separatrix.cli import compare, evaluate, fit, plot, predict, report, show
from separatrix.cli.output import in_shell_terms, say

app = typer.Typer(
    help="Logistic regression and support vector machines, from a table to a saved model.",
    epilog='\b\nExample:\n  separatrix fit penguins.csv "sex ~ ." -o sex.sx\n'
    "  separatrix predict sex.sx new.csv -o scored.csv",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (fit, predict, evaluate, compare, plot, report, show):
    app.command(command.__name__.rpartition(".")[2], epilog=command.EXAMPLE)(command.run)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"separatrix {version('separatrix')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line, and exit."""
    if arguments is None:  # The process is ours.
        _collect_garbage_rarely()
        # An orderly exit removes temporary files, which may be as large as the table.
        for name in {"SIGTERM", "SIGHUP"}.intersection(dir(signal)):
            if signal.getsignal(stop := getattr(signal, name)) == signal.SIG_DFL:
                signal.signal(stop, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                app(arguments, prog_name="separatrix")
            finally:
                sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all that it wants. Python would complain again as it closes stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except MemoryError:
        say("Error: there is not enough memory. Use fewer rows, columns or interactions.")
        sys.exit(1)
    except (ValueError, OSError) as error:
        say(in_shell_terms(f"Error: {error}"))
        sys.exit(1)
    sys.exit(0)


def _collect_garbage_rarely() -> None:
    """Imports make a million lasting objects. Searching them is a quarter of a small job's time."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    say(in_shell_terms(f"Warning: {message}"))
