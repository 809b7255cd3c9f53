"""The method `calculator`, which pauses the model at each `=` and writes the true result."""

import re
from dataclasses import replace

from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Passes, without_text
from cotstudy.reader import calculate, find_equations


@method(needs=["prefill", "numbers"], most_passes=None)  # The limit on tokens bounds its passes.
def calculator(reply: Draft) -> Passes:
    """A calculator writes the result after each equals sign."""  # noqa: D401
    # The model is paused at each "=". We write the result, and it goes on from there.
    prefill_end = len(reply.text)
    tokens_left = reply.request.max_new_tokens
    has_just_calculated = False
    while tokens_left > 0:
        before_pass = reply
        reply = yield reply.continued(tokens=tokens_left, pause="=", cuts_off=True)
        tokens_left -= len(reply.last.token_ends or ())
        is_paused = reply.last.stop_reason == "pause"
        new_text = f"{reply.last.text}=" if is_paused else reply.last.text  # A pause omits its "=".
        if has_just_calculated and _alters_result(before_pass.text[prefill_end:], new_text):
            # The model extended our result, as from "= 4" to "= 45". Discard what it wrote, but
            # keep the cost. Then end the sentence with ".", so that it cannot do so again.
            discarded_pass = replace(without_text(reply.last), stop_reason="pause")
            reply = before_pass.add(discarded_pass, ".")
            continue
        if not is_paused:
            return reply
        result = calculate(reply.text[prefill_end:])
        reply = reply.add(f"= {result}" if result else "=")
        # Count the result as one token a character, which is the most that it can take.
        tokens_left -= len(result or "")
        has_just_calculated = bool(result)
    return _as_cut_off(reply)


def _as_cut_off(reply: Draft) -> Draft:
    """Return the reply with the stop reason "length", after the calculator ran out of tokens.

    The reply must end with a segment that the model generated, such as "9 - 5 ", and then text that
    the calculator added, such as "= 4". The stop reason goes on the model's segment.
    """
    *earlier_segments, models_segment, added_text = reply.segments
    cut_off_segment = replace(models_segment, stop_reason="length")
    return replace(reply, segments=(*earlier_segments, cut_off_segment, added_text))


def _alters_result(text: str, continuation: str) -> bool:
    """Tell whether the model's continuation changes the last equation in a text.

    For example, the continuation "5" turns "9 - 5 = 4" into "9 - 5 = 45". `text` must have an
    equation, which counts as changed if it is no longer found once the two are joined.
    """
    last_equation = find_equations(text)[-1]
    # The model may be paused at a new "=", as in "9 - 5 = 4 + 1 =". An equation is found only if it
    # has a result, so we complete that as "4 + 1 = 0", to see whether "9 - 5 = 4" survives it.
    continued_text = re.sub("=$", "= 0", text + continuation)
    return last_equation not in find_equations(continued_text)
