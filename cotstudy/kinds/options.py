"""Finds the options that are written in a question, which may have other lettered lists too.

A *label* is the "(A)", "b)" or "1." before an item of a list.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_LABEL = re.compile(
    r"""
    (?: (?P<indent>^[ \t•*-]{0,12}) | (?<!\S) )     # at the start of a line, or after a space
    (?P<label>
        \(? (?P<letter>[A-Za-z]) (?P<punctuation>[).:])  # "(A)", "b)", "C." or "D:"
    ) [ ]
    """,
    re.VERBOSE | re.MULTILINE,
)
# In "Find (a) its speed and (b) its mass", the labels number the parts of a task.
_ASKS_FOR_PARTS = re.compile(r"\b(?:find|calculate|compute|determine|give) \Z", re.IGNORECASE)
_NUMBER_LABEL = re.compile(
    r"""
    ^[ \t•*-]{0,12} \(? (?P<on_own_line>[0-9]{1,2}) [).:] [ ]  # "1." or "(1)" begins a line
    | (?<!\S) \(? (?P<inline>[0-9]{1,2}) \) [ ]                # "(1)" or "1)" within a line
    """,
    re.VERBOSE | re.MULTILINE,
)
# Without such words, a numbered list in a question is more likely one of steps or of facts.
_ASKS_TO_CHOOSE = re.compile(r"\b(?:options?|choices?|choose|select|pick|which)\b", re.IGNORECASE)


@dataclass(frozen=True)
class _Label:
    """The "(B)" before an item of a list."""

    letter: str
    punctuation: str  # the ")", "." or ":" after the letter
    start: int  # the offset of the label
    item_start: int  # the offset of the text after it
    begins_line: bool


@dataclass(frozen=True)
class _LetteredList:
    """Labels whose letters run from A, in the order in which they are written."""

    labels: list[_Label]

    @property
    def has_own_lines(self) -> bool:
        return all(label.begins_line for label in self.labels)

    @property
    def has_option_capitals(self) -> bool:
        """Whether the labels are capital letters, which suggests that the list is one of options.

        A list of just "A:" and "B:" does not count, since those are more likely two speakers.
        """
        first = self.labels[0]
        may_be_two_speakers = first.punctuation == ":" and len(self.labels) == 2
        return first.letter.isupper() and not may_be_two_speakers

    def is_continued_by(self, label: _Label) -> bool:
        """Tell whether a label, such as "(B)" after "(A)", begins the next item of this list.

        It must have the next letter. Within a line it must also have the same punctuation, so that
        the "B." in "(A) Vitamin B. (B) Iron" is not taken for a label.
        """
        last = self.labels[-1]
        is_next_letter = ord(label.letter) == ord(last.letter) + 1
        return is_next_letter and (label.begins_line or label.punctuation == last.punctuation)

    def items(self, text: str) -> list[str]:
        """Return what follows each label, up to the next label or the end of its line."""
        ends = [label.start for label in self.labels[1:]] + [len(text)]
        items = (text[label.item_start : end] for label, end in zip(self.labels, ends, strict=True))
        return [item.partition("\n")[0].strip() for item in items]


def options_in(question: str) -> list[str]:
    """Return the texts of a question's options: "(A) red (B) blue" gives ["red", "blue"].

    A question may have several lettered lists. Options usually come last, so the last list is
    taken, unless it lists subquestions or only refers back, as "Answer (A) or (B)" does. Return []
    if there are no options.
    """
    option_list = None
    for candidate in _lists_in(question):
        if _lists_subquestions(candidate, question):
            continue
        if option_list is None or not _should_keep_earlier_list(candidate, option_list):
            option_list = candidate
    return option_list.items(question) if option_list else []


def numbered_options_in(question: str) -> list[str]:
    """Return the texts of a question's numbered options: "(1) red (2) blue" gives both colours.

    Options usually come last, so the last list that counts up from 1 is taken. Return [] if there
    is none.
    """
    lists: list[list[re.Match[str]]] = []
    for label in _NUMBER_LABEL.finditer(question):
        number = int(label["on_own_line"] or label["inline"])
        if number == 1:
            lists.append([label])
        elif lists and number == len(lists[-1]) + 1:
            lists[-1].append(label)
    labels = next((labels for labels in reversed(lists) if len(labels) > 1), None)
    if labels is None:
        return []
    ends = [label.start() for label in labels[1:]] + [len(question)]
    items = [question[label.end() : end] for label, end in zip(labels, ends, strict=True)]
    return [item.partition("\n")[0].strip() for item in items]


def names_numbered_option(question: str, gold: str) -> bool:
    """Tell whether a gold, such as "2", is the number of a question's option.

    The question must list numbered options, and ask to choose among them.
    """
    gold_number = re.fullmatch(r"\(?([0-9]{1,2})(?:[).]|\.0)?", gold)
    if not gold_number or not _ASKS_TO_CHOOSE.search(question):
        return False
    return 1 <= int(gold_number[1]) <= len(numbered_options_in(question))


def labelled_items(cell: str) -> list[str]:
    """Return the items of the first lettered list, for a cell that holds nothing but options."""
    lists = _lists_in(cell)
    return lists[0].items(cell) if lists else []


def _lists_in(text: str) -> list[_LetteredList]:
    """Return the lettered lists in a text, such as "(A) red (B) blue", except nested ones."""
    labels = [
        _Label(
            letter=match["letter"],
            punctuation=match["punctuation"],
            start=match.start("label"),
            item_start=match.end(),
            begins_line=match["indent"] is not None,
        )
        for match in _LABEL.finditer(text)
    ]
    return _group_into_lists(_without_nested_labels(labels, text))


def _without_nested_labels(labels: list[_Label], text: str) -> list[_Label]:
    """Drop the labels, such as "(a)", that lie inside an item of another lettered list.

    In a list with one item on each line, an item takes up its whole line. So in the item
    "A. (a) 2 m, (b) 4 s", the labels "(a)" and "(b)" are dropped.
    """
    vertical_lists = _group_into_lists(label for label in labels if label.begins_line)
    # A list's last line is exempt, since further options may follow on it, as in "C. red D. blue".
    whole_line_labels = {label for vertical in vertical_lists for label in vertical.labels[:-1]}
    outer_labels = []
    item_end = 0  # the character offset at which the latest whole-line item ends
    for label in labels:
        if label.start >= item_end:
            outer_labels.append(label)
        if label in whole_line_labels:
            item_end = text.index("\n", label.start)
    return outer_labels


def _group_into_lists(labels: Iterable[_Label]) -> list[_LetteredList]:
    """Group labels such as "(A)" and "(B)" into lettered lists, and return those of two or more.

    Each "A" or "a" starts a new list. Any other label joins the most recent list that has its
    letter next, or is dropped if there is none.
    """
    lists: list[_LetteredList] = []
    for label in labels:
        if label.letter in "Aa":
            lists.append(_LetteredList([label]))
            continue
        for candidate in reversed(lists):
            if candidate.is_continued_by(label):
                candidate.labels.append(label)
                break
    return [candidate for candidate in lists if len(candidate.labels) > 1]


def _lists_subquestions(candidate: _LetteredList, question: str) -> bool:
    """Tell whether a list numbers the parts of a task: "Find (a) its speed and (b) its mass"."""
    if candidate.has_option_capitals:
        return False
    start = candidate.labels[0].start
    # Look for a verb such as "find" just before the list. Each such verb fits in 20 characters.
    return _ASKS_FOR_PARTS.search(question, max(0, start - 20), start) is not None


def _should_keep_earlier_list(later: _LetteredList, earlier: _LetteredList) -> bool:
    """Tell whether the earlier of two lettered lists in a question is more likely its options.

    Options usually come last, so the later list wins unless it looks less like options. For
    example, "Answer (A) or (B)" only refers back to the real list.
    """
    is_later_longer = len(later.labels) > len(earlier.labels)
    if later.has_option_capitals and not earlier.has_option_capitals:
        return False
    if earlier.has_option_capitals and not later.has_option_capitals:
        # Small letters beat capitals only with more items, each on its own line.
        return not (later.has_own_lines and is_later_longer)

    # The letter case is the same. The later list wins if it has one item on each line. Otherwise
    # the longer list wins. At equal length, the earlier list wins only if it has one item on each
    # line.
    if later.has_own_lines:
        return False
    if earlier.has_own_lines:
        return not is_later_longer
    return len(earlier.labels) > len(later.labels)


def lettered(choices: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pair each choice with its letter, from A on."""
    return zip(LETTERS, choices, strict=False)


def option_letters(options: Sequence[str]) -> str:
    """Return the letters that an answer may be: "ABC" for three options, and all for none."""
    return LETTERS[: len(options)] or LETTERS
