"""Defines how a local judge answers: by the probabilities of yes and no, after any thinking.

Like any method, it works on a `Draft`, which is the reply so far, and yields its calls of the
model.
"""

from dataclasses import replace

from cotstudy.methods.declare import MethodDefinition
from cotstudy.methods.draft import Draft, Passes
from cotstudy.records import Generation, Segment

GLANCE_TOKENS = 8  # These are enough to see whether the model begins to think.
SPELLINGS = {"Yes": ("Yes", "yes"), "No": ("No", "no")}


def likelier_word(start: Draft) -> Passes:
    """Let a judge model finish any thinking, then answer with the likelier of yes and no.

    `start` is the empty reply. Yielding `draft.continued()` calls the model, and gives back the
    draft with the generated text added.
    """
    # A few tokens show whether the model begins to think.
    draft = yield start.continued(tokens=min(GLANCE_TOKENS, start.request.max_new_tokens))
    if draft.thinking_block:  # The model thinks, so it is asked again with the full limit.
        draft = yield start.continued()
    thinking = draft.thinking_block
    if not thinking:
        # This is " " if a word needs a space after this prompt, and otherwise "".
        leading_space = start.prompt.with_leading_space("Yes").removesuffix("Yes")
        return (yield from _append_likelier_word(start, leading_space))
    if not thinking.is_closed:
        return draft  # It never finished thinking, so it has no verdict.
    thinking_only = draft.cut(thinking.end).add("\n\n")
    return (yield from _append_likelier_word(thinking_only, leading_space=""))


def _append_likelier_word(draft: Draft, leading_space: str) -> Passes:
    """Return a judge's reply so far, with "Yes" or "No" added, whichever the model finds likelier.

    Yielding a list of `draft.scored(text)` calls the model, and gives back the probability that
    each text comes next. The added text looks like "Yes (probability 0.8, against 0.1)".
    """
    probabilities = {}
    scores: list[Generation] = []
    for word, spellings in SPELLINGS.items():
        word_scores = yield [draft.scored(leading_space + spelling) for spelling in spellings]
        probabilities[word] = sum(score.probability for score in word_scores)
        scores += word_scores
    winner, loser = sorted(probabilities, key=lambda word: probabilities[word], reverse=True)
    text = f"{winner} (probability {probabilities[winner]:.2g}, against {probabilities[loser]:.2g})"
    seconds = sum(score.prompt_seconds + sum(score.token_seconds) for score in scores)
    # The verdict has no tokens of its own, and is charged the time that the scoring took.
    verdict = Segment(text, generated=True, stop_reason="stop", token_ends=[], token_seconds=[])
    return draft.add(replace(verdict, prompt_seconds=seconds))


LIKELIER_WORD = MethodDefinition(
    likelier_word, needs=["scoring"], rereads=False, adds=lambda _: "\n\nYes"
)
