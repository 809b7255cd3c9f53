"""Fits our reading of a reply to a run whose grades were imported with `--score`.

Such a run may have no golds, and even no texts. The reader would then find each reply empty,
unanswered and wrong. These functions remove what it cannot know, so that none of it is counted.
"""

from collections.abc import Collection
from dataclasses import replace

from cotstudy.records import Problem, Record, Reply, Scale
from cotstudy.scoring.reading import Reading
from cotstudy.scoring.votes import Loss

# A file's counts of tokens and its stop reasons give these measures, without any text.
MEASURES_WITHOUT_TEXT = ("tokens", "seconds", "cut_off", "thought")
# These measures need a text, but do not look for an answer in it.
MEASURES_WITHOUT_GOLD = (*MEASURES_WITHOUT_TEXT, "empty", "refused", "loop", "true_equations")
# These measures say how far our own grade can be trusted, which an imported score replaces.
GRADING_DOUBTS = ("answer_guessed", "no_answer")


def has_only_scores(record: Record) -> bool:
    """Tell whether a run was imported with scores, and without the text of any reply."""
    replies = (reply for samples in record.replies for reply in samples)
    return record.score_name is not None and not any(reply.text for reply in replies)


def scale_of_scores(record: Record) -> Scale:
    """Return "yes-no" if every imported score is 0 or 1, and "share" if any is in between."""
    scores = {reply.score for samples in record.replies for reply in samples}
    return "yes-no" if scores <= {0, 1, None} else "share"


def with_score_as_accuracy(
    values: dict[str, float], reply: Reply, scale: Scale | None
) -> dict[str, float]:
    """Return a reply's values with the score that the user imported for it as its "accuracy".

    Our own grade is always dropped, so a reply without an imported score has no accuracy.
    """
    other_values = {name: value for name, value in values.items() if name != "accuracy"}
    if reply.score is None:
        return other_values
    return {"accuracy": bool(reply.score) if scale == "yes-no" else reply.score, **other_values}


def counts_thinking(record: Record) -> bool:
    """Tell whether any reply has a count of thinking tokens that are not in its text."""
    replies = (reply for samples in record.replies for reply in samples)
    return any(segment.unseen_tokens for reply in replies for segment in reply.segments)


def reading_with_text(reading: Reading, problem: Problem) -> Reading:
    """Trim our parse of a reply that was imported with both its text and a grade (`--score`).

    Without a gold answer, everything about the reply's answer is removed. With one, we remove only
    the measures that cast doubt on our own grade, such as `answer_guessed`, since the imported
    grade replaces ours.
    """
    if problem.gold is None:
        return _reading_without_answer(reading, MEASURES_WITHOUT_GOLD)
    values = {name: value for name, value in reading.values.items() if name not in GRADING_DOUBTS}
    return replace(reading, values=values, loss=_mishap_unless_empty(reading))


def reading_without_text(reading: Reading, is_thinking_counted: bool) -> Reading:
    """Trim our parse of a reply whose grade was imported with `--score`, but without its text.

    The parse was of an empty text, so we keep only what follows from the imported token counts and
    stop reason. `is_thinking_counted` says whether the import had counts of thinking tokens.
    Without those, we cannot tell whether the model thought.
    """
    unknown_costs = {"loop_tokens"}
    known_measures = set(MEASURES_WITHOUT_TEXT)
    if not is_thinking_counted:
        unknown_costs.add("thinking_tokens")
        known_measures.remove("thought")
    cost = {key: amount for key, amount in reading.cost.items() if key not in unknown_costs}
    return _reading_without_answer(replace(reading, cost=cost), known_measures)


def _mishap_unless_empty(reading: Reading) -> Loss | None:
    """Return the mishap, such as "cut off", that puts an imported score in doubt, or None.

    An empty text is no such mishap, since an agent may do its task and say nothing.
    """
    return None if reading.loss == "empty" else reading.loss


def _reading_without_answer(reading: Reading, measures_to_keep: Collection[str]) -> Reading:
    """Return our parse of a reply without its answer or any explanation of a wrong answer.

    This is for a reply whose grade was imported, and which lacks a text or a gold answer. Of its
    measures' values, only those named in `measures_to_keep` remain.
    """
    values = {name: value for name, value in reading.values.items() if name in measures_to_keep}
    return replace(
        reading,
        values=values,
        answer=None,
        bare_answer=None,
        blind_accuracy=None,
        error_kind=None,
        reason=None,
        loss=_mishap_unless_empty(reading),  # Being cut off, for example, still counts.
    )
