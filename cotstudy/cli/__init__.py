"""The command line: flags, and all printing."""

from cotstudy.cli.commands import main

__all__ = ["main"]
