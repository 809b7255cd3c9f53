"""Users' and models' text must stay text wherever it is shown."""

import json
import re
import sys

# Control characters, those that reorder a line, and halves of a character, which cannot be printed.
UNPRINTABLE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"


def printable(text: str) -> str:
    """Shows control characters, such as a terminal escape, instead of obeying them."""
    return re.sub(f"[{UNPRINTABLE}]", lambda char: char[0].encode("unicode_escape").decode(), text)


def printable_json(value: object, indent: int | None = None) -> str:
    """Letters of any script stay as they are. What may pass for a line's end is escaped."""
    is_utf8 = str(sys.stdout.encoding).lower() == "utf-8"  # any other lacks some letters
    text = json.dumps(value, ensure_ascii=not is_utf8, indent=indent)
    return re.sub(f"[{UNPRINTABLE}\u2028\u2029]", lambda char: f"\\u{ord(char[0]):04x}", text)
