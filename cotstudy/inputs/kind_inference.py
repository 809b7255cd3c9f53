"""Decides which kind of answer a file has, where the user has named none."""

import re
from collections import Counter

from cotstudy.inputs.bad_rows import TOLERATED_SHARE
from cotstudy.inputs.choices import choice_columns, holds_choices, options_in
from cotstudy.inputs.gold_cells import is_prose
from cotstudy.inputs.layout import Layout
from cotstudy.kinds import KINDS
from cotstudy.kinds.options import names_numbered_option
from cotstudy.reader import parse_number
from cotstudy.table_row import InputRow

MAX_INFERRED_LABELS = 20  # A file with more distinct golds is not taken to be a classification.
# Without a grader, such a gold needs its kind named, and the error will say so.
MATH_OR_JSON = re.compile(r"\\boxed|\A\[?\s*\{")


def infer_kind(rows: list[InputRow], questions: list[str], golds: list[str], layout: Layout) -> str:
    """Return a file's kind of answer, such as "number". It is inferred unless the user named it.

    `questions` and `golds` come from the rows that have a gold answer.

    Almost any gold would parse as `math` or `text`, so `math` is never inferred. `text` is inferred
    only if the golds fit no other kind. In addition, most golds must be sentences, or a grader such
    as a judge model must be there to read them.
    """
    # Options numbered 1, 2, 3 have their own kind, even if the user named the kind "choice".
    may_be_choice = (layout.kind or "choice").lower() == "choice"
    has_choice_columns = layout.choices or choice_columns(rows[0])
    if may_be_choice and not has_choice_columns and _has_numbered_options(questions, golds):
        return "numbered-choice"
    if layout.kind:
        return KINDS.canonical_name(layout.kind)
    if layout.choices:
        return "choice"
    kind_name = _kind_of_short_golds(rows, questions[0] if questions else "", golds)
    return "text" if _are_free_text(golds, kind_name, layout) else kind_name


def _has_numbered_options(questions: list[str], golds: list[str]) -> bool:
    """Tell whether nearly every gold is the number of an option that its question lists."""
    match_count = sum(map(names_numbered_option, questions, golds))
    return match_count > (1 - TOLERATED_SHARE) * len(golds)


def _kind_of_short_golds(rows: list[InputRow], first_question: str, golds: list[str]) -> str:
    """Infer the kind of answer from the golds: `yes-no`, `choice`, `label` or else `number`.

    The caller checks afterwards whether the golds are free text instead.
    """
    distinct_golds = {gold.lower().replace("_", " ") for gold in golds}
    if distinct_golds in ({"y", "n"}, {"t", "f"}):  # These would otherwise pass for choices.
        return "yes-no"
    # The majority decides, so that an error names the odd row and not all the others.
    kind_counts = Counter(map(_apparent_kind, golds))
    commonest_kind = max(kind_counts, key=lambda name: kind_counts[name], default="number")
    if commonest_kind != "number":
        return commonest_kind
    if _is_multiple_choice(rows, first_question, golds):
        return "choice"
    are_words = all(re.fullmatch(r"[^\W\d][\w /&|-]*", gold) for gold in distinct_golds)
    are_repeated = 1 < len(distinct_golds) <= min(MAX_INFERRED_LABELS, len(golds) / 2)
    # A few words that recur, such as positive and negative, are the labels of a classification.
    return "label" if are_words and are_repeated else "number"


def _are_free_text(golds: list[str], kind_name: str, layout: Layout) -> bool:
    """Tell whether the gold answers are free text, and not of the kind `kind_name`.

    Two things must hold. More than `TOLERATED_SHARE` of the golds must fail to parse as that kind.
    And either most golds must be sentences, or the experiment must have a grader, such as a judge
    model, to read them.
    """
    if kind_name not in ("number", "yes-no"):  # Choices and labels may be any text.
        return False
    kind = KINDS[kind_name]
    # A gold that looks like a list, such as "4|5", is split before it is parsed.
    single_golds = [gold for gold in golds if is_prose(gold) or not kind.LIST.fullmatch(gold)]
    unfit_golds = [gold for gold in single_golds if kind.read_gold(gold) is None]
    if len(unfit_golds) <= TOLERATED_SHARE * len(golds):
        return False
    if layout.needs.has_grader:
        return True
    sentence_count = sum(is_prose(gold) and not MATH_OR_JSON.search(gold) for gold in unfit_golds)
    return sentence_count > len(golds) / 2


def _apparent_kind(gold: str) -> str:
    """Return "choice" for a letter, "yes-no" for a yes or a no, and "number" for anything else."""
    for kind_name in "choice", "yes-no":
        if KINDS[kind_name].read_gold(gold):
            return kind_name
    return "number"


def _is_multiple_choice(rows: list[InputRow], first_question: str, golds: list[str]) -> bool:
    """Tell whether a file is multiple choice although its golds are not letters.

    Usually such a file has columns that hold the choices. Otherwise its first question must list
    options, as in "(A) red (B) blue", and its first gold must be one of them, such as "red". In
    that case the golds must not all be numbers.
    """
    if columns := choice_columns(rows[0]):
        cells = (str(row.cells.get(name)) for row in rows for name in columns)
        may_be_operands = set(columns) <= {"a", "b", "c"}  # as in a table of sums a + b
        if may_be_operands and all(parse_number(cell) is not None for cell in cells):
            return False
        return any(holds_choices(row, columns) for row in rows)
    options = options_in(first_question)
    if not (golds and options and KINDS["choice"].read_gold(golds[0], options)):
        return False
    return any(parse_number(gold.replace(",", "")) is None for gold in golds)
