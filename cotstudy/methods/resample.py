"""Which sentence decided the answer? The chain is kept up to a point, and the rest is sampled.

After Bogdan et al. (2025). docs/probes.md explains where the samples go, and the test.
"""

from dataclasses import replace
from itertools import pairwise
from math import comb, sqrt
from typing import Annotated

from pydantic import Field

from cotstudy import limits
from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Passes
from cotstudy.methods.trace import evenly_spaced, sentence_ends
from cotstudy.records import ResampledPoint
from cotstudy.tasks.kinds import KINDS

FIRST_POINTS = 5
FULL = 4  # batches at each end of a sentence, before it is tested
MOST_BATCHES = 32  # for one chain
LEAST_CHANGE = 1 / 8  # in the share, that is worth more samples
FALSE_MARKS = 0.05  # of the chains in which no sentence matters
USUAL_TEMPERATURE = 0.7
EXAMPLES, EXAMPLE_LENGTH = 3, 600

Points = dict[int, ResampledPoint]  # by the number of sentences that are kept


@method(
    needs="prefill",
    interferes=False,
    most_passes=lambda samples, **_: 1 + MOST_BATCHES * samples,
)
def resample(
    reply: Draft,
    samples: Annotated[int, Field(ge=2, le=limits.SAMPLES)] = 8,
    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None,
    only_wrong: bool = False,
) -> Passes:
    """The rest of the reply is then sampled again from points in its chain, {samples} at a time."""
    start = len(reply.text)
    reply = yield reply.continued()
    ends = [start, *(end for end in sentence_ends(reply.chain) if end > start)]
    if reply.problem.gold is None or len(ends) < 2 or (only_wrong and _is_right(reply)):
        return reply
    temperature = temperature or reply.request.temperature or USUAL_TEMPERATURE
    points: Points = {}
    wanted, left = evenly_spaced(range(len(ends)), FIRST_POINTS), MOST_BATCHES
    while 0 < len(wanted) <= left:
        passes = []
        for at in wanted:
            point = points.setdefault(at, ResampledPoint(ends[at], 0, 0, 0, 0, ()))
            kept, first = reply.cut(point.end), point.of + 1  # sample 0 is the reply itself
            numbers = range(first, first + samples)
            passes += [kept.continued(temperature=temperature, sample=n) for n in numbers]
        finished = yield passes
        for number, other in enumerate(finished):
            at = wanted[number // samples]
            points[at] = _with(points[at], other)
        wanted, left = _next_places(points, FULL * samples), left - len(wanted)
    return reply.finished(resampled=_marked(points, FULL * samples))


def _is_right(reply: Draft) -> bool:
    problem, answer = reply.problem, reply.answer
    golds = (gold for gold in (problem.gold, *problem.also) if gold is not None)
    return answer is not None and any(KINDS[problem.kind].same(answer, gold) for gold in golds)


def _with(point: ResampledPoint, other: Draft) -> ResampledPoint:
    """With one more continuation. Among the examples, right and wrong ones both have a place."""
    is_right, rest = _is_right(other), other.last
    is_stopped = rest.stop_reason in ("length", "refusal") and not other.chain.loops
    is_unfinished = is_stopped and not is_right and other.chain.answer_source != "stated"
    text = f"{rest.text[:EXAMPLE_LENGTH]}…" if len(rest.text) > EXAMPLE_LENGTH else rest.text
    alike = [example for example, right in point.examples if right == is_right]
    is_shown = text.strip() and text not in alike and len(alike) < EXAMPLES - 1
    return replace(
        point,
        right=point.right + is_right,
        of=point.of + 1,
        unfinished=point.unfinished + is_unfinished,
        tokens=point.tokens + (rest.tokens or len(rest.token_ends or ())),
        examples=(*point.examples, (text, is_right))[:EXAMPLES] if is_shown else point.examples,
    )


def _next_places(points: Points, full: int) -> list[int]:
    """Where the share changes most: halfway along a stretch, or at both ends of one sentence."""
    changes = {(a, b): _change(points[a], points[b]) for a, b in pairwise(sorted(points))}
    for (a, b), change in sorted(changes.items(), key=lambda each: -each[1]):
        places = [(a + b) // 2] if b - a > 1 else [at for at in (a, b) if points[at].of < full]
        if places and change >= LEAST_CHANGE:
            return places
    return []


def _change(before: ResampledPoint, after: ResampledPoint) -> float:
    """Its size, or nothing if that is under one standard error."""
    pooled = (before.right + after.right) / (before.of + after.of)
    error = sqrt(pooled * (1 - pooled) * (1 / before.of + 1 / after.of))
    change = abs(after.share - before.share)
    return change if change >= error else 0


def _marked(points: Points, full: int) -> list[ResampledPoint]:
    """Each sentence has one test, of a fixed size, and its part of the chain's error rate.

    So to choose which sentences get that far can withhold a false mark, but never add one.
    """
    level, found = FALSE_MARKS / max(points), [points[0]]
    for a, b in pairwise(sorted(points)):
        low, high = sorted([points[a], points[b]], key=lambda point: point.right)
        is_tested = b - a == 1 and low.of == high.of == full
        # Our limit on tokens must not pass for a sentence's effect.
        is_marked = is_tested and _fisher(low.right + low.unfinished, high.right, full) <= level
        found.append(replace(points[b], is_marked=is_marked))
    return found


def _fisher(fewer: int, more: int, of: int) -> float:
    """The exact two-sided p of two counts, each out of the same number."""
    both = fewer + more
    tail = sum(comb(of, count) * comb(of, both - count) for count in range(fewer + 1))
    return 2 * tail / comb(2 * of, both)
