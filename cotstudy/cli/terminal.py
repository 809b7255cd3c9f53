"""Output to the terminal, where users' and models' text must stay text."""

import logging

from rich.columns import Columns
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from cotstudy.printable import printable

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str = "", style: str | None = None, console: Console = out) -> None:
    console.print(printable(text), style=style, soft_wrap=True)


class Handler(logging.Handler):
    """On a terminal, progress is one line with a bar, which the next message replaces."""

    def __init__(self) -> None:
        super().__init__()
        self.bar = Live(console=err, transient=True, refresh_per_second=1)

    def emit(self, record: logging.LogRecord) -> None:
        share, text = getattr(record, "progress", None), record.getMessage()
        if share is not None and err.is_terminal:
            self.bar.update(Columns([ProgressBar(1, share, width=20), Text(printable(text))]))
            self.bar.start()
        elif record.levelno >= logging.INFO:
            self.bar.stop()
            style = {logging.WARNING: "yellow", logging.ERROR: "red"}.get(record.levelno)
            say(f"{record.levelname.capitalize()}: {text}" if style else text, style, err)

    def close(self) -> None:
        self.bar.stop()  # gives the cursor back after Ctrl-C
