"""Numbers and names as the tables and sentences show them."""

import re
from collections.abc import Iterable

from cotstudy.compare.stats import Estimate, Paired


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Without their owner or folder, unless that would make two alike."""
    short = {model: model.rpartition("/")[2] for model in models}
    return short if len(set(short.values())) == len(short) else {model: model for model in short}


def percent(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


def points(paired: Paired) -> str:
    return f"{100 * paired.difference:+.1f} ({100 * paired.low:+.1f} to {100 * paired.high:+.1f})"


def p_value(p: float | None) -> str:
    return "" if p is None else "<0.0001" if p < 0.0001 else f"{p:.2g}"


def printable(text: str) -> str:
    """Shows control characters, such as a terminal escape, instead of obeying them."""
    controls = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda match: match[0].encode("unicode_escape").decode(), text)
