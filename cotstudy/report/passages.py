"""A reply as the explorer shows it: marked pieces, cut where the writer or the sentence changes."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from cotstudy.chains.analysis import Chain
from cotstudy.chains.marks import Piece, marked
from cotstudy.printable import printable
from cotstudy.records import Reply

_TOKEN = re.compile(r"\s*(?:-?\d+(?:[.,/]\d+)*|\w+|\S)")


def passage(chain: Chain, reply: Reply) -> list[dict[str, Any]]:
    """A piece's `sentence` is the number of the trace's point at which its sentence ends."""
    index = chain.plain.index
    roles = {index(offset): role for offset, role in _roles(reply)}
    starts, points = sorted(roles), [index(point.end) for point in reply.trace or ()]
    cuts, pieces, start = sorted({*starts, *points}), [], 0
    for piece in marked(chain):
        end = start + len(piece.text)
        inside = [cut for cut in cuts if start < cut < end and piece.kind != "loop"]
        for first, last in pairwise([start, *inside, end]):
            part = replace(
                piece, text=chain.plain.text[first:last], note=piece.note * (last == end)
            )
            role, sentence = (
                roles[starts[bisect_right(starts, first) - 1]],
                bisect_right(points, first),
            )
            pieces.append(as_data(part, role=role, sentence=sentence * (sentence < len(points))))
        start = end
    return pieces


def as_data(piece: Piece, **further: Any) -> dict[str, Any]:
    """Without what is empty, which keeps the page small."""
    fields = vars(piece) | further | {"text": printable(piece.text)}
    return {
        key: value for key, value in fields.items() if value and (key, value) != ("kind", "plain")
    }


def _roles(reply: Reply) -> Iterator[tuple[int, str]]:
    """Who wrote the text from each offset on: "" is the model."""
    yield 0, ""
    if reply.edit:
        resumed = len(reply.text) - len(reply.segments[-1].text)
        start, end = _edited(reply.text[:resumed], reply.edit.original)
        yield from [(start, "edit"), (end, ""), (resumed, "resumed")]
        return
    offset = 0
    for segment in reply.segments:
        yield offset, "" if segment.generated else "given"
        offset += len(segment.text)


def _edited(beginning: str, original: str) -> tuple[int, int]:
    """From the first word that differs: that word alone, if the rest is as it was."""
    new, old = _TOKEN.findall(beginning), _TOKEN.findall(original)
    same = next((at for at, (a, b) in enumerate(zip(new, old, strict=False)) if a != b), len(old))
    is_one_word = new[same + 1 :] == old[same + 1 : len(new)]
    end = len("".join(new[: same + 1] if is_one_word else new))
    return end - len(beginning[len("".join(new[:same])) : end].lstrip()), end
