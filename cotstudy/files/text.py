"""What every reader starts with."""

import re
from difflib import get_close_matches
from pathlib import Path

from cotstudy.errors import StudyError


def check_file(path: Path, most_bytes: int) -> None:
    if not path.exists():
        siblings = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        near = get_close_matches(path.name, siblings, n=1)
        raise StudyError(f"{path}: no such file." + (f" Did you mean {near[0]}?" if near else ""))
    if path.is_dir():
        raise StudyError(f"{path} is a folder, not a file.")
    if path.stat().st_size > most_bytes:
        raise StudyError(f"{path} is over the limit of {most_bytes / 2**20:g} MiB.")


def read_text(path: Path, most_bytes: int) -> str:
    check_file(path, most_bytes)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise StudyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    fenced = re.fullmatch(r"```\w*(\n.*\n)```\s*", text, re.DOTALL)  # as copied from a chat
    return fenced[1] if fenced else text


def as_utf8(name: str) -> str:
    """A name from the system may hold bytes that are no text, which MLflow cannot store."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
