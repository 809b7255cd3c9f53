"""Dialogue once, and zero-shot in two passes (Kojima et al. 2022)."""

from dataclasses import replace

from cotstudy.methods.rounds import Dialogue
from cotstudy.records import Reply, Request, Segment

THINK = " Let's think step by step."
CONCLUDE = "\nTherefore, the answer (arabic numerals) is"
ANSWER_TOKENS = 16


def once(request: Request) -> Dialogue:
    return Reply([Segment.of((yield request))])


def two_pass(request: Request) -> Dialogue:
    prompt = request.prompt + THINK
    chain = yield replace(request, prompt=prompt)
    prompt += chain.text + CONCLUDE
    answer = yield replace(request, prompt=prompt, max_new_tokens=ANSWER_TOKENS, stop=("\n",))
    return Reply([Segment(THINK), Segment.of(chain), Segment(CONCLUDE), Segment.of(answer)])
