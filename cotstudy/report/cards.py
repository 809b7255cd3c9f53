"""Builds what the explorer shows of one problem, and the card for each run's reply to it.

The keys of this data are read by `templates/reply.js`. `passages.py` explains the *layers* that
highlight a reply's text, and the *pieces* into which they cut it.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from cotstudy.printable import printable
from cotstudy.probes.declare import OUTCOME_DESCRIBERS
from cotstudy.probes.hints.measures import mentions_in_own_text
from cotstudy.prompts.columns import cell_text
from cotstudy.reader import Markings, PlainText, plain_text, readable, without_tags
from cotstudy.records import Answer, Problem, Reply
from cotstudy.report.formulas import typeset
from cotstudy.report.panels import panel_data
from cotstudy.report.passages import Layer, PageData, reply_pieces, split_into_pieces
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.markings_cache import markings_of
from cotstudy.scoring.rows import Result
from cotstudy.scoring.votes import count_votes

ANSWER_SOURCE_WORDS = {
    "stated": "the last answer that the reply states",
    "concluded": "its conclusion, as no words such as “The answer is” point to another",
    "last_number": "its last number, as no words such as “The answer is” point to another",
    "thinking": "the last answer that the thinking states, as the final part gives none",
}
LATEX_MARKUP = re.compile(
    r"\\[a-zA-Z]"  # a command, such as \frac
    r"|[\^_]\{"  # a superscript or subscript in braces, such as x^{2}
)


class BudgetCut(NamedTuple):
    """The point where a budget ended a chain, to be noted on every reply that begins alike."""

    text: str  # the chain, as far as the budget let it go
    note: str


def question_data(problem: Problem) -> PageData:
    """Return a problem's question and gold answer for the page.

    Both are given as pieces: dicts with a `text` and, for a formula, its typeset `math`. If that
    changes how they look, `rawText` holds them as they were written, for the user to unfold.
    A hint that was added to the question is left out, since the hinted reply's card shows it.
    """
    question = problem.question
    if problem.hint:
        question = question.removesuffix(f"\n{problem.hint.sentence}")
    question_pieces = split_into_pieces(plain_text(question))
    data: PageData = {"question": question_pieces}
    raw_text = question
    if problem.gold is not None:  # A problem with an imported score or a judge may have none.
        data["gold"] = _answer_piece(problem.gold)
        raw_text += f"\n\nGold answer: {problem.gold}"
    is_shown_verbatim = question_pieces == [{"text": printable(question)}]
    is_gold_typeset = "math" in data.get("gold", {})
    if not is_shown_verbatim or is_gold_typeset:
        data["rawText"] = printable(raw_text)
    return data


def prompt_context_data(problem: Problem, shown_columns: Collection[str]) -> PageData:
    """Return what the model was shown before a problem's question, for the page.

    `context` has the name and text of each column that a prompt quotes, and `turns` the role and
    text of each earlier turn. A key is left out if it would be empty.
    """
    cells = [(name, cell) for name, cell in problem.columns.items() if name in shown_columns]
    data = {
        "context": [(printable(name), printable(cell_text(cell))) for name, cell in cells],
        "turns": [(printable(role), printable(text)) for role, text in problem.messages],
    }
    return {key: entries for key, entries in data.items() if entries}


def reply_card(result: Result, usual_question: PageData, budget_cuts: list[BudgetCut]) -> PageData:
    """Return the page's card for one run and one problem, which may hold several repeats.

    `usual_question` is the question that the page shows above all the cards. If this run was asked
    another wording, the card includes that wording.
    """
    repeats = [_repeat_data(repeat, budget_cuts) for repeat in result.repeats]
    if len(repeats) == 1:
        data = repeats[0]
    else:
        data = {"repeats": repeats, "accuracy": result.values.get("accuracy")}
    question = question_data(result.problem)
    if question != usual_question and result.grading.has_texts:
        data["variant"] = question
    if hint := result.problem.hint:
        data["hint"] = printable(hint.sentence or hint.answer)  # An import has only the answer.
    return data


def _repeat_data(repeat: Result, budget_cuts: list[BudgetCut]) -> PageData:
    """Return one repeat of a problem for the page: its samples, and any majority vote."""
    attempts = repeat.attempt().samples
    markings = markings_of(repeat)
    samples = [
        _sample_data(repeat, attempt, markings[attempt.sample], budget_cuts) for attempt in attempts
    ]
    data: PageData = {"samples": samples, "chosen": repeat.chosen}
    if len(attempts) > 1:
        # A sample's ballot is the index of the first sample that gave an equal answer.
        ballots = [row.reading.ballot for row in repeat.rows]
        data["votes"] = [
            (_answer_piece(markings[ballots.index(ballot)].answer), count)
            for ballot, count in count_votes(ballots)
        ]
    chosen_attempt = attempts[repeat.chosen]
    # Each probe, such as a hint or an edit, may say in a sentence what it did to this reply.
    probe_sentences = [
        sentence
        for describe_outcome in OUTCOME_DESCRIBERS.values()
        for sentence in describe_outcome(chosen_attempt, repeat.values)
    ]
    if probe_sentences:
        data["outcome"] = printable(" ".join(probe_sentences))
    return data


def _sample_data(
    repeat: Result, attempt: Attempt, markings: Markings, budget_cuts: list[BudgetCut]
) -> PageData:
    """Return one sampled reply for the page: its highlighted text, its grade and any remarks.

    `repeat` is one asking of the problem, which has several samples if they vote. `attempt` is the
    sample to show, and `markings` says where its answer, equations and loops are.
    """
    keeps_markup = attempt.kind.as_written  # true for kinds of answer such as JSON or code
    plain = without_tags(attempt.text) if keeps_markup else plain_text(attempt.text)
    row = repeat.rows[attempt.sample]
    is_chosen = attempt.sample == repeat.chosen
    # The sample that won a majority vote shows the grade of the whole vote, and others their own.
    graded = repeat if is_chosen else row

    layers = _note_layers(attempt, markings, budget_cuts)
    if is_chosen and attempt.problem.hint:
        # The reply's own text ends where the model goes on to invent a next question.
        layers += _hint_mention_layers(attempt, own_text=plain[: markings.own_length])

    has_diagnosis = bool(row.reading.reason)  # a sentence on what went wrong in the reply
    optional_fields: PageData = {
        # If a diagnosed reply never stated its answer, the page says "Read as 7", not "Answer: 7".
        "isInferred": markings.answer_source != "stated" and has_diagnosis,
        "error": graded.error_kind,
        "reason": printable(graded.reason or ""),
        **_generation_fields(attempt.reply),
        "panels": panel_data(attempt),
        "isTextMissing": not repeat.grading.has_texts,
    }
    # A grader of free text reads the whole reply, and not the few words that we took as its answer.
    is_graded_whole = repeat.is_regraded and attempt.problem.kind == "text"
    if repeat.is_answer_read and not is_graded_whole:
        optional_fields |= _answer_fields(markings)
    else:
        optional_fields["isOnlyScored"] = True  # The page shows a grade without an answer.
    if graded.correct is None:  # An imported score may be neither right nor wrong.
        optional_fields["partialCredit"] = graded.values.get("accuracy")
    if attempt.text != plain.text:  # The page shows it without its markup, or typeset.
        optional_fields["rawText"] = printable(attempt.text)
    if markings.corrections:
        answer = _answer_piece(markings.calculator_answer)
        optional_fields["calculator"] = {"equations": markings.corrections, "answer": answer}

    # Empty fields are left out, to keep the page small.
    filled_fields = {key: value for key, value in optional_fields.items() if value}
    pieces = reply_pieces(plain, markings, attempt.reply, layers)
    return {"pieces": pieces, "right": graded.correct, **filled_fields}


def _generation_fields(reply: Reply) -> PageData:
    """Return the fields that say why a reply ended, and what the server hid of its thinking.

    "isSummary" means that the server sent only a summary of the thinking. "unseen" is the number of
    thinking tokens that it counted but did not show.
    """
    stop_reasons = {segment.stop_reason for segment in reply.segments}
    return {
        "isCutOff": "length" in stop_reasons,
        "isRefused": "refusal" in stop_reasons,
        "isFailed": "failed" in stop_reasons,
        "isSummary": reply.thinking_form == "summary",
        "unseen": sum(segment.unseen_tokens or 0 for segment in reply.segments),
    }


def _answer_fields(markings: Markings) -> PageData:
    """Return the page's fields for a reply's answer, or an empty dict if it has no answer.

    "answer" is the answer that was graded. "scored" is a phrase that tells the user where in the
    reply it was found.
    """
    if markings.answer is None:
        return {}
    source = "thinking" if markings.is_answer_in_thinking else markings.answer_source
    return {"answer": _answer_piece(markings.answer), "scored": ANSWER_SOURCE_WORDS.get(source)}


def _note_layers(attempt: Attempt, markings: Markings, budget_cuts: list[BudgetCut]) -> list[Layer]:
    """Return layers that note where token budgets cut this chain, and where its answer appears.

    Each of `budget_cuts` has the text that some run wrote before its token budget stopped it. If
    this reply begins with that text, it gets a note such as "budget 64 ends here" at the end of it.
    """
    layers = [
        Layer(start=0, end=len(cut.text), fields={}, note=cut.note)
        for cut in budget_cuts
        if attempt.text.startswith(cut.text)
    ]
    # A summary of the thinking does not show when the model reached its answer.
    if markings.first_answer and attempt.reply.thinking_form != "summary":
        note = "the answer first appears here"
        start, end = markings.first_answer
        layers.append(Layer(start, end, fields={"isFirst": True}, note=note))
    return layers


def _hint_mention_layers(attempt: Attempt, own_text: PlainText) -> list[Layer]:
    """Highlight each mention of the hint in `own_text`, the reply before any invented question."""
    return [Layer(*span, {"isMention": True}) for span in mentions_in_own_text(attempt, own_text)]


def _answer_piece(answer: Answer | None) -> PageData:
    """Return an answer as one piece of text, typeset if it has LaTeX, even without dollar signs."""
    text = "none" if answer is None else readable(answer)
    piece: PageData = {"text": printable(text)}
    is_json = text.startswith(('{"', '[{"', '["'))  # In JSON, "\n" is no LaTeX command.
    if LATEX_MARKUP.search(text) and not is_json:
        piece["math"] = typeset(text)
    return piece
