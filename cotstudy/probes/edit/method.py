"""The method `edit`, which has the model finish an edited copy of its own chain."""

from dataclasses import replace
from typing import Annotated

from cotstudy.methods.declare import method
from cotstudy.methods.draft import ANSWER_TOKENS, Draft, Passes
from cotstudy.probes.edit.edits import EDITS, IRRELEVANT_SENTENCE, edit_chain
from cotstudy.probes.edit.finding import Edit, edit_marks
from cotstudy.prompts.prompt import answer_lead
from cotstudy.records import Segment
from cotstudy.settings import one_of


@method(
    needs=["prefill", "numbers"],
    probe=True,
    adds=lambda phrase, edit: f" {IRRELEVANT_SENTENCE} {answer_lead(phrase)}",
    describe=lambda edit: EDITS[edit].__doc__,
)
def edit(start: Draft, edit: Annotated[str, one_of(EDITS)]) -> Passes:
    """Generate a chain of thought, apply the named edit to it, and have the model continue it.

    Each `yield` makes one call of the model, and gives back the draft with the model's text added.
    If the edit does not apply, the reply stays as it was, with None stored under "edit".
    """
    # With `measurement`, text that the edit discards does not count in the reply's cost.
    original = yield start.continued(measurement=True)
    edited = edit_chain(start.problem.question, original.last.text, edit, start.phrase)
    if edited is None:
        return original.finished(edit=None)
    beginning = edited.beginning
    if edited.asks_for_answer:
        # Add words such as "The answer is", after closing the thinking if it is open.
        cut_chain = start.add(Segment(beginning))
        beginning += cut_chain.with_closing_tag_if_open(f" {answer_lead(start.phrase)}")
    # `add` may put a tag such as <think> before a plain string, but adds a `Segment` unchanged.
    edited_draft = start.add(Segment(beginning))

    # The edited chain counts towards the limit on tokens, as if the model had written it.
    used_tokens = sum(offset <= len(beginning) for offset in original.last.token_ends)
    tokens_left = max(ANSWER_TOKENS, start.request.max_new_tokens - used_tokens)
    # With `cuts_off`, a reply that uses up these tokens counts as cut off.
    reply = yield edited_draft.continued(tokens=tokens_left, cuts_off=True)

    marks = edit_marks(edited_draft.text, original.text, len(reply.text))
    implied_answer = None if edited.implied is None else str(edited.implied)
    return replace(reply, marks=tuple(marks)).finished(edit=Edit(original.text, implied_answer))
