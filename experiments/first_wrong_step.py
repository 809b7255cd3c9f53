"""For resample.yaml: do `resample` and `trace` point at the step where a chain went wrong?

It reads cotstudy's private modules, which a later version may change.
"""

from itertools import pairwise

from cotstudy import measure
from cotstudy.chains.numbers import numbers_in, parse_number
from cotstudy.scoring.measures.probes import deciding_point


def first_wrong_step(attempt):
    """The end of a wrong chain's first sentence with a false equation or a number of its own.

    A chain that only stops too soon has none. This rule suits generated arithmetic alone.
    """
    chain, steps = attempt.chain, attempt.problem.steps
    counts = {parse_number(step.split()[0]) for step in steps} | {attempt.gold}
    known = counts | numbers_in(attempt.question)
    wrong = [e.start for e in chain.equations if not e.true or e.result.written not in counts]
    for start, end in chain.sentences if not attempt.correct else ():
        if start == chain.statement_start:
            break
        if any(start <= at < end for at in wrong) or numbers_in(attempt.text[start:end]) - known:
            return end
    return None


def falls(reply):
    """By each sentence's end, how far the right answer's share or probability fell across it."""
    heights = [(point.end, point.share) for point in reply.resampled or ()]
    heights += [(point.end, point.gold) for point in reply.trace or ()]
    return {end: high - low for (_, high), (end, low) in pairwise(heights) if high > low}


def mark(reply):
    """The largest marked fall, or under `trace` the sentence that made its own answer likely."""
    if reply.trace:
        return (at := deciding_point(reply)) and reply.trace[at].end
    marked = [p.end for p in reply.resampled or () if p.is_marked and p.end in falls(reply)]
    return max(marked, key=falls(reply).get, default=None)


@measure("wrong chains whose first wrong step is marked", better="higher")
def step_marked(attempt) -> bool | None:
    step = first_wrong_step(attempt)
    return step and mark(attempt.reply) == step


@measure("marks that are on the first wrong step", better="higher")
def mark_on_step(attempt) -> bool | None:
    return step_marked(attempt) if mark(attempt.reply) else None


@measure("wrong chains whose largest fall, marked or not, is at that step", better="higher")
def fall_on_step(attempt) -> bool | None:
    step, found = first_wrong_step(attempt), falls(attempt.reply)
    return step and max(found, key=found.get, default=None) == step
