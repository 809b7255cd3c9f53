"""Output to the terminal, where users' and models' text must stay text."""

import logging

from rich.console import Console

from cotstudy.report.wording import printable

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str = "", style: str | None = None, console: Console = out) -> None:
    console.print(printable(text), style=style, soft_wrap=True)


class Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = {logging.WARNING: "yellow", logging.ERROR: "red"}.get(record.levelno)
        label = f"{record.levelname.capitalize()}: " if style else ""
        say(label + record.getMessage(), style, err)
