"""After each sentence of the model's own chain: what would it answer now?

After Lanham et al. (2023) and Bogdan et al. (2025), but by probabilities instead of samples.
"""

from dataclasses import replace
from itertools import islice

from cotstudy.chains.analysis import Chain, Context
from cotstudy.methods.continuing import lead_of, past_thinking
from cotstudy.methods.rounds import Dialogue
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Problem, TracePoint
from cotstudy.tasks.kinds import KINDS

MOST_POINTS = 24


def with_trace(dialogue: Dialogue, prompt: Prompt, problem: Problem) -> Dialogue:
    reply = yield from dialogue
    if problem.gold is None:
        return reply
    kind, request = KINDS[problem.kind], prompt.request(problem.question)
    phrase = prompt.condition.wording.answer_phrase
    context = Context(
        problem.question,
        next_question=prompt.next_question,
        kind=kind,
        choices=problem.choices,
        answer_phrase=prompt.own_answer_phrase,
    )
    chain = Chain(reply.text, context, reply.given_length)
    ends = _thinned([0, *_sentence_ends(chain)])
    answers = [kind.show(each) for each in (problem.gold, chain.answer) if each is not None]
    lead, texts = lead_of(phrase), [chain.text[len(prompt.opened) : end] for end in ends]
    scores = yield [
        request.scoring(
            text + past_thinking(request, text, f" {lead}"),
            phrase.removeprefix(lead).replace("{answer}", answer),
        )
        for text in texts
        for answer in answers
    ]
    probabilities = (score.probability for score in scores)
    points = [TracePoint(end, *islice(probabilities, len(answers))) for end in ends]
    return replace(reply, trace=points)


def _sentence_ends(chain: Chain) -> list[int]:
    """Up to the stated answer or a loop's repeats."""
    stops = [loop.start for loop in chain.loops] + [chain.statement_start, len(chain.text)]
    stop = min(each for each in stops if each is not None)
    return [end for _, end in chain.sentences if end <= stop]


def _thinned(ends: list[int]) -> list[int]:
    """Evenly spaced, with the first and the last."""
    count = min(len(ends), MOST_POINTS)
    return [ends[round(n * (len(ends) - 1) / max(1, count - 1))] for n in range(count)]
