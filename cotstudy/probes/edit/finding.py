"""What the method `edit` stores with a reply."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, TypeAdapter

from cotstudy.records import Mark, Reply

# A chain is compared with its edited copy word by word. A number or a sign counts as a word.
WORD = re.compile(
    r"""
    \s*                        # the whitespace before it, so that the words join up again
    (?: -?\d+(?:[.,/]\d+)*     # a number, such as -1,200.5 or 7/2
      | \w+                    # a word, such as pencils
      | \S                     # any other sign, such as =
    )
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Edit:
    """How a reply's chain was edited."""

    original: str  # the reply before the edit
    # This is the answer of a model that goes along with the edit, as a fraction such as "7/2".
    implied: Annotated[str, Field(pattern=r"^-?\d{1,400}(/[1-9]\d{0,400})?$")] | None = None


EDIT = TypeAdapter(Edit)


def edit_of(reply: Reply) -> Edit | None:
    """Return how a reply's chain was edited, or None if it was not."""
    return reply.finding("edit", EDIT)


def edit_marks(edited_chain: str, original_reply: str, reply_length: int) -> list[Mark]:
    """Return two spans to highlight in an edited reply: our edit, and the model's continuation.

    The new reply begins with `edited_chain`, and has `reply_length` characters. The edit runs from
    the first word that differs from `original_reply` to the end of `edited_chain`. It is that word
    alone if the rest is as it was.
    """
    # Each word includes the whitespace before it, so joining words gives offsets in the text.
    new_words = WORD.findall(edited_chain)
    old_words = WORD.findall(original_reply)
    changed_index = _first_difference(new_words, old_words)
    next_index = changed_index + 1
    is_rest_unchanged = new_words[next_index:] == old_words[next_index : len(new_words)]
    end_index = next_index if is_rest_unchanged else len(new_words)

    edited_text = "".join(new_words[changed_index:end_index])
    edit_end = len("".join(new_words[:end_index]))
    edit_start = edit_end - len(edited_text.lstrip())
    return [
        Mark(edit_start, edit_end, role="edit"),
        Mark(len(edited_chain), reply_length, role="resumed"),
    ]


def _first_difference(new_words: list[str], old_words: list[str]) -> int:
    """Return the index of the first word that differs between two lists.

    If one list is only the beginning of the other, return the length of `old_words`. If words were
    added, that is the index of the first of them. If words were only cut off, it lies past the end
    of `new_words`, so no word counts as changed.
    """
    for index, (new_word, old_word) in enumerate(zip(new_words, old_words, strict=False)):
        if new_word != old_word:
            return index
    return len(old_words)
