"""The live calculator: stop at `=`, write the true result, continue."""

import re
from dataclasses import replace

from cotstudy.chains.arithmetic.equations import find_equations, read_equations
from cotstudy.chains.arithmetic.expressions import evaluate
from cotstudy.chains.numbers import readable
from cotstudy.methods.continuing import continued
from cotstudy.methods.rounds import Dialogue
from cotstudy.records import Reply, Request, Segment


def with_calculator(request: Request) -> Dialogue:
    reply, left = Reply(), request.max_new_tokens
    just_completed = False
    while left > 0:
        before = reply.text
        generation = yield replace(continued(request, before), max_new_tokens=left, pause="=")
        left -= len(generation.token_ends)
        segment, is_paused = Segment.of(generation), generation.stop_reason == "pause"
        written = f"{generation.text}=" if is_paused else generation.text
        if just_completed and _alters_result(before, written):
            # Its tokens are paid for, but its text would make the calculator's equation false.
            dropped = replace(segment, text="", token_ends=[0] * len(generation.token_ends))
            reply.segments.extend([replace(dropped, stop_reason="pause"), Segment(".")])
            continue
        reply.segments.append(segment)
        if not is_paused:
            return reply
        result = _result(reply.text)
        reply.segments.append(Segment(f"= {result}" if result else "="))
        left -= len(result or "")  # a token a character at most, so the context cannot overflow
        just_completed = bool(result)
    # Out of tokens. The last segment is ours, and the one before it the model's.
    reply.segments[-2] = replace(reply.segments[-2], stop_reason="length")
    return reply


def _result(text: str) -> str | None:
    """The value of the expression that the text ends with, if that makes a true equation."""
    equations = read_equations(f"{text}= 0")
    if not equations or equations[-1].result_start != len(text) + 2:
        return None
    value = evaluate(equations[-1].sides[-1])
    if value is None:
        return None
    written = readable(value)
    completed = read_equations(f"{text}= {written}")
    return written if completed and completed[-1].true else None


def _alters_result(before: str, continuation: str) -> bool:
    """As in `9 - 5 = 4` going on with `5`, `.5` or `+ 2 =`."""
    completed = find_equations(before)[-1]
    return completed not in find_equations(re.sub("=$", "= 0", before + continuation))
