"""Users' and models' text must stay text wherever it is shown."""

import re


def printable(text: str) -> str:
    """Shows control characters, such as a terminal escape, instead of obeying them."""
    controls = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda match: match[0].encode("unicode_escape").decode(), text)
