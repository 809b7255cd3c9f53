"""Assembles the `cotstudy` program from the modules that hold its commands.

Each command parses its flags, calls one function and prints. It imports what it needs only when
it runs, so that `--help` is instant.
"""

import gc
import logging
import signal
import sys

import typer

from cotstudy.cli import asking, labelling, results, stores, texts
from cotstudy.cli.terminal import TerminalHandler
from cotstudy.errors import StudyError

log = logging.getLogger("cotstudy")
app = typer.Typer(
    help="Does chain-of-thought prompting help this model, and what do its chains really do?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in asking, results, labelling, texts, stores:
    app.add_typer(module.app)


def main() -> None:
    """Run the command line. An expected error is printed without a traceback, and exits with 1."""
    # At the default threshold, garbage collection takes a quarter of the time to import MLflow.
    gc.set_threshold(100_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log.addHandler(TerminalHandler())
    log.setLevel(logging.DEBUG)
    log.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up as for Ctrl-C
    try:
        app(prog_name="cotstudy")
    except (StudyError, OSError) as error:
        log.error(str(error))
        sys.exit(1)
