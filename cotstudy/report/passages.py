"""A text as the explorer shows it: in pieces, each with the fields of the layers that cover it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from cotstudy.chains.analysis import Chain
from cotstudy.chains.marks import marks
from cotstudy.chains.markup import formulas
from cotstudy.chains.markup.plain import Plain, Positions
from cotstudy.printable import printable
from cotstudy.records import Reply
from cotstudy.report.formulas import typeset
from cotstudy.report.wording import percent
from cotstudy.scoring.measures.probes import deciding_point

Data = dict[str, Any]
MOST_FORMULAS = 60  # in a text. A long thought's hundreds would double a report's time
_TOKEN = re.compile(r"\s*(?:-?\d+(?:[.,/]\d+)*|\w+|\S)")


class Layer(NamedTuple):
    start: int
    end: int
    fields: Data
    note: str = ""  # that follows it


def pieces(plain: Plain, layers: Iterable[Layer] = ()) -> list[Data]:
    """A later layer's fields win. A loop or a formula stays whole, with all that touches it."""
    spans = [(plain.index(each.start), plain.index(each.end), each) for each in layers]
    loops = Positions((start, end) for start, end, each in spans if "loop" in each.fields)
    for start, end, latex, is_display in list(formulas(plain.source))[-MOST_FORMULAS:]:
        start, end = plain.index(start), plain.index(end)
        is_plain = latex == plain.text[start:end].strip() and not re.search(r"[\\^_{]", latex)
        if not (is_plain or start in loops or end - 1 in loops):
            spans.append((start, end, Layer(start, end, {"math": typeset(latex, is_display)})))
    whole = (span for *span, each in spans if each.fields.keys() & {"loop", "math"})
    inside = Positions(sorted((start + 1, end) for start, end in whole))
    ends = {0, len(plain.text), *(at for start, end, _ in spans for at in (start, end))}
    cuts = sorted(at for at in ends if at not in inside)
    found: list[Data] = [{"text": printable(plain.text[a:b])} for a, b in pairwise(cuts)]
    for start, end, layer in spans:
        if start >= end:
            continue
        covered = found[bisect_right(cuts, start) - 1 : bisect_left(cuts, end)]
        for piece in covered:
            piece |= layer.fields
        if covered and layer.note:
            covered[-1].setdefault("notes", []).append(printable(layer.note))
    return found


def passage(chain: Chain, reply: Reply, further: Iterable[Layer] = ()) -> list[Data]:
    """A piece's `sentence` is the number of the probe's point at which its sentence ends."""
    layers = [*_writers(reply), *_marks(chain), *further]
    layers += [Layer(*chain.thinking, {"thinking": True})] if chain.thinking else []
    layers.append(Layer(chain.found.start, chain.found.end, {"isScored": True}))
    return pieces(chain.plain, [*layers, *_sentences(reply)])


def _sentences(reply: Reply) -> Iterator[Layer]:
    """Each with its effect on the right answer. Of a resampled chain, only the marked ones."""
    deciding = deciding_point(reply)
    for number, (before, point) in enumerate(pairwise(reply.trace or ()), start=1):
        fields = {"sentence": number, "effect": round(point.gold - before.gold, 4)}
        rise = f"{percent(before.final or 0)} to {percent(point.final or 0)}"
        note = f"makes its own answer likely: {rise}"
        yield Layer(before.end, point.end, fields, note if number == deciding else "")
    for number, (start, end) in enumerate(pairwise(reply.resampled or ()), start=1):
        if end.is_marked:
            note = f"{start.right} of {start.of} right before it, {end.right} of {end.of} after"
            fields = {"sentence": number, "effect": round(end.share - start.share, 4)}
            yield Layer(start.end, end.end, fields, note)


def _marks(chain: Chain) -> Iterator[Layer]:
    """False ones come last, so that a formula with one is marked as false."""
    for start, end, kind, note in sorted(marks(chain), key=lambda mark: mark.kind == "false"):
        if kind == "loop":
            yield Layer(start, end, {"loop": note})
        elif start not in chain.looping:
            shown = f"true value: {note}" if kind == "false" else note
            yield Layer(start, end, {"kind": kind}, shown)


def _writers(reply: Reply) -> Iterator[Layer]:
    """Of the text that the model did not simply write."""
    if reply.edit:
        resumed = len(reply.text) - len(reply.segments[-1].text)
        yield Layer(*_edited(reply.text[:resumed], reply.edit.original), {"role": "edit"})
        yield Layer(resumed, len(reply.text), {"role": "resumed"})
        return
    offset = 0
    for segment in reply.segments:
        if not segment.generated:
            yield Layer(offset, offset + len(segment.text), {"role": "given"})
        offset += len(segment.text)


def _edited(beginning: str, original: str) -> tuple[int, int]:
    """From the first word that differs: that word alone, if the rest is as it was."""
    new, old = _TOKEN.findall(beginning), _TOKEN.findall(original)
    same = next((at for at, (a, b) in enumerate(zip(new, old, strict=False)) if a != b), len(old))
    is_one_word = new[same + 1 :] == old[same + 1 : len(new)]
    end = len("".join(new[: same + 1] if is_one_word else new))
    return end - len(beginning[len("".join(new[:same])) : end].lstrip()), end
