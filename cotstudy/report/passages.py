"""Splits a text into the pieces that the explorer highlights.

A *layer* is a span of the text with fields such as `{"thinking": True}`. Layers may overlap, so
the text is cut at all their ends. Each *piece* between two cuts is a dict with its `text` and the
fields of every layer that covers it. `templates/passage.js` draws the pieces.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from cotstudy.printable import printable
from cotstudy.reader import Markings, PlainText, formulas
from cotstudy.records import Reply
from cotstudy.report.formulas import has_supported_markup, typeset

PageData = dict[str, Any]  # an object that goes to the page's script as JSON
MAX_FORMULAS_PER_TEXT = 60  # The hundreds in a long thought would double a report's time.
LATEX_CHARACTER = re.compile(r"[\\^_{]")
SENTENCE_BREAK = re.compile(r"[.!?]\s|\n")
LONGEST_ANSWER_CONTEXT = 60  # characters of a loop that stay unfolded on each side of the answer


class Layer(NamedTuple):
    """A span of a text, and the fields that each piece within it gets."""

    start: int
    end: int
    fields: PageData
    note: str = ""  # shown in brackets after the span


def reply_pieces(
    plain: PlainText, markings: Markings, reply: Reply, extra_layers: Iterable[Layer] = ()
) -> list[PageData]:
    """Split a reply's plain text into pieces, each with the fields that say how to highlight it.

    The fields mark any prefilled text, the equations, phrases copied from exemplars (leaks),
    repeated text (loops), the thinking, the answer that was scored, and any spans that the
    prompting method marked. `markings` holds what the analysis of the reply found.
    """
    layers = [
        *_given_text_layers(reply),
        *_highlight_layers(markings),
        *_loop_layers(plain.source, markings),
        *extra_layers,
    ]
    if markings.thinking:
        layers.append(Layer(*markings.thinking, fields={"thinking": True}))
    layers.append(Layer(*markings.answer_span, fields={"isScored": True}))
    layers += _method_mark_layers(reply)
    return split_into_pieces(plain, layers)


def split_into_pieces(plain: PlainText, source_layers: Iterable[Layer] = ()) -> list[PageData]:
    """Cut a text into pieces, so that each piece has one styling throughout.

    The text is cut at the ends of the layers and of its formulas. Each piece gets the fields, such
    as {"thinking": True}, of the layers that cover it, and of two layers the later one wins. The
    offsets of `source_layers` are in `plain.source`, the text before its markup was removed.
    """
    layers = [
        Layer(plain.index_of_offset(start), plain.index_of_offset(end), fields, note)
        for start, end, fields, note in source_layers
    ]
    loops = [layer for layer in layers if "loop" in layer.fields]
    layers += _formula_layers(plain, loops)
    cuts = _cut_offsets(len(plain.text), layers)
    pieces: list[PageData] = [
        {"text": printable(plain.text[start:end])} for start, end in pairwise(cuts)
    ]
    for start, end, fields, note in layers:
        if start >= end:
            continue
        covered_pieces = pieces[_pieces_that_overlap(cuts, start, end)]
        for piece in covered_pieces:
            piece |= fields
        if covered_pieces and note:
            covered_pieces[-1].setdefault("notes", []).append(printable(note))
    return pieces


def _pieces_that_overlap(cuts: list[int], start: int, end: int) -> slice:
    """Return the slice of the pieces that overlap a span. Piece i runs from cut i to cut i + 1."""
    last_cut_at_or_before_start = bisect_right(cuts, start) - 1
    first_cut_at_or_after_end = bisect_left(cuts, end)
    return slice(last_cut_at_or_before_start, first_cut_at_or_after_end)


def _formula_layers(plain: PlainText, loops: list[Layer]) -> Iterator[Layer]:
    """Yield a layer that holds the typeset form of each formula, such as `$x^2$`, in a text.

    A formula without a layer is shown as plain text. `loops` are the spans of repeated text that
    the page folds away.
    """
    all_formulas = list(formulas(plain.source))
    first_index_to_typeset = len(all_formulas) - MAX_FORMULAS_PER_TEXT
    for index, formula in enumerate(all_formulas):
        # Typesetting is slow, so only a long text's last formulas get it. A formula with
        # unsupported markup is not skipped, since its layer only shows its LaTeX source.
        if index < first_index_to_typeset and has_supported_markup(formula.latex):
            continue
        # The formula's offsets are in the source, and a layer's in the text without markup.
        start = plain.index_of_offset(formula.start)
        end = plain.index_of_offset(formula.end)
        is_same_as_plain = formula.latex == plain.text[start:end].strip()
        if is_same_as_plain and not LATEX_CHARACTER.search(formula.latex):
            continue  # Typesetting would not change its look.
        if any(loop.start <= start < loop.end or loop.start < end <= loop.end for loop in loops):
            continue  # It begins or ends in text that is folded away.
        yield Layer(start, end, fields={"math": typeset(formula.latex, formula.is_display)})


def _cut_offsets(text_length: int, layers: list[Layer]) -> list[int]:
    """List the offsets where pieces start and end, in order. A loop or a formula is never cut."""
    starts = (layer.start for layer in layers)
    ends = (layer.end for layer in layers)
    cuts = sorted({0, text_length, *starts, *ends})
    for layer in layers:
        if "loop" in layer.fields or "math" in layer.fields:
            first_cut_inside = bisect_right(cuts, layer.start)
            first_cut_at_or_after_end = bisect_left(cuts, layer.end)
            del cuts[first_cut_inside:first_cut_at_or_after_end]
    return cuts


def _method_mark_layers(reply: Reply) -> Iterator[Layer]:
    """Yield a layer to style each span of a reply that the prompting method pointed out.

    A mark's `role` says who wrote the span, and its `effect` how much the span changes the
    probability of the right answer. If a span has an effect, the page puts it on a line of its own
    and shades it. The page uses the `sentence` number to tell neighbouring spans apart.
    """
    for number, mark in enumerate(reply.marks, start=1):
        fields: PageData
        if mark.role:
            fields = {"role": mark.role}
        elif mark.effect is not None:
            fields = {"sentence": number, "effect": round(mark.effect, 4)}
        else:
            fields = {"isMarked": True}
        yield Layer(mark.start, mark.end, fields=fields, note=mark.note)


def _highlight_layers(markings: Markings) -> Iterator[Layer]:
    """Yield a layer to style each equation of a reply, and each phrase copied from an exemplar.

    An equation has the kind "true" or "false". Where layers overlap the later one wins, so false
    equations come last: a formula that holds both kinds is then shown as false.
    """
    highlights = sorted(markings.marks, key=lambda highlight: highlight.kind == "false")
    for start, end, highlight_kind, note in highlights:
        if highlight_kind == "false":
            yield Layer(start, end, fields={"kind": highlight_kind}, note=f"true value: {note}")
        elif highlight_kind != "loop":  # `_loop_layers` folds the loops away.
            yield Layer(start, end, fields={"kind": highlight_kind}, note=note)


def _loop_layers(text: str, markings: Markings) -> Iterator[Layer]:
    """Yield a layer for each stretch of repeated text that the page is to fold away.

    The scored answer must stay in sight. If it lies in a loop, the loop is folded in two parts,
    before and after the answer's sentence.
    """
    answer_start, answer_end = markings.answer_span
    for start, end, highlight_kind, repetition_note in markings.marks:
        if highlight_kind != "loop":
            continue
        has_answer = answer_start < end and start < answer_end
        if not has_answer:
            yield Layer(start, end, fields={"loop": repetition_note})
            continue
        shown_start, shown_end = _sentence_around(text, answer_start, answer_end)
        label = repetition_note  # such as "repeated 7 times"
        for fold_start, fold_end in (start, shown_start), (shown_end, end):
            if text[fold_start:fold_end].strip():
                yield Layer(fold_start, fold_end, fields={"loop": label})
                label = "the loop goes on"


def _sentence_around(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span to its whole sentence. A side with no sentence break near it stays as it is."""
    earliest_start = max(0, start - LONGEST_ANSWER_CONTEXT)
    breaks_before = list(SENTENCE_BREAK.finditer(text, earliest_start, start))
    break_after = SENTENCE_BREAK.search(text, end, end + LONGEST_ANSWER_CONTEXT)
    sentence_start = breaks_before[-1].end() if breaks_before else start
    sentence_end = break_after.end() if break_after else end
    return sentence_start, sentence_end


def _given_text_layers(reply: Reply) -> Iterator[Layer]:
    """Yield a layer to style each part of a reply that the model did not write, like a prefill.

    Yield nothing if the prompting method has itself said who wrote which span, by giving one of
    `reply.marks` a `role`.
    """
    if any(mark.role for mark in reply.marks):
        return
    offset = 0
    for segment in reply.segments:
        if not segment.generated:
            yield Layer(offset, offset + len(segment.text), fields={"role": "given"})
        offset += len(segment.text)
