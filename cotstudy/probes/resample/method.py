"""The method `resample`. It bisects the chain where the share of right answers changes most.

A *position* is a number of the chain's sentences that are kept. A *batch* is `samples`
continuations from one position, and a *point* holds the counts of all batches there.
"""

from dataclasses import replace
from itertools import pairwise
from math import comb, sqrt
from typing import Annotated

from pydantic import Field

from cotstudy import limits
from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Pass, Passes
from cotstudy.probes.resample.finding import ResampledPoint, sentence_marks
from cotstudy.probes.trace.method import evenly_spaced

FIRST_POSITION_COUNT = 5  # The first batches go to so many evenly spaced positions.
BATCHES_FOR_A_TEST = 4  # A sentence is tested with so many batches at each of its ends.
MOST_BATCHES = 32  # for one chain
LEAST_CHANGE = 1 / 8  # A smaller change in the share of right answers is not worth more batches.
FALSE_MARK_RATE = 0.05  # At most this share of the chains in which no sentence matters get a mark.
USUAL_TEMPERATURE = 0.7
MOST_EXAMPLES = 3
MOST_EXAMPLES_OF_ONE_GRADE = MOST_EXAMPLES - 1  # This leaves room for both right and wrong ones.
EXAMPLE_LENGTH = 600  # characters

Points = dict[int, ResampledPoint]  # by position


@method(
    needs="prefill",
    interferes=False,
    most_passes=lambda samples, **_: 1 + MOST_BATCHES * samples,
)
def resample(
    start: Draft,
    samples: Annotated[int, Field(ge=2, le=limits.SAMPLES)] = 8,
    temperature: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None,
    only_wrong: bool = False,
) -> Passes:
    """The rest of the reply is then sampled again from points in its chain, {samples} at a time."""  # noqa: D401
    # The aim is to find the sentences of the chain of thought that decide whether it ends right.
    # Each `yield` hands model calls to the runner, and gets back the continued replies.
    reply = yield start.continued()
    prefill_end = len(start.text)
    sentence_ends = [end for end in reply.sentence_ends if end > prefill_end]
    if reply.problem.gold is None or not sentence_ends or (only_wrong and reply.chain.correct):
        return reply
    # Position n keeps the chain's first n sentences, so the text is cut at `offsets[n]`.
    offsets = [prefill_end, *sentence_ends]
    # Greedy continuations would all be alike, so a temperature of 0 is passed over.
    temperature = temperature or reply.request.temperature or USUAL_TEMPERATURE
    test_size = BATCHES_FOR_A_TEST * samples  # the continuations that a significance test needs

    # Start at evenly spaced positions, and then bisect where the share of right answers changes.
    # In each round, every chosen position gets one batch of `samples` continuations.
    points: Points = {}  # for each position, the counts of its right and of all its continuations
    batches_left = MOST_BATCHES
    positions = evenly_spaced(range(len(offsets)), FIRST_POSITION_COUNT)
    while positions and len(positions) <= batches_left:
        calls = []
        for position in positions:
            point = points.setdefault(position, _empty_point(offsets[position]))
            calls += _next_batch(reply, point, samples, temperature)
        continuations = yield calls
        for index, continuation in enumerate(continuations):
            position = positions[index // samples]  # Each position has `samples` calls in a row.
            points[position] = _with_continuation(points[position], continuation)
        batches_left -= len(positions)
        positions = _next_positions(points, test_size)

    tested_points = _with_significance(points, test_size)
    for mark in sentence_marks(tested_points):
        reply = reply.marked(mark.start, mark.end, mark.note, mark.effect)
    return reply.finished(resampled=tested_points)


def _empty_point(offset: int) -> ResampledPoint:
    return ResampledPoint(end=offset, right=0, of=0, unfinished=0, tokens=0, examples=())


def _next_batch(
    reply: Draft, point: ResampledPoint, samples: int, temperature: float
) -> list[Pass]:
    """Return `samples` model calls that each continue a reply from the same cut in its text.

    `point` has the offset of the cut, and counts the continuations that were sampled there before.
    The calls are a `measurement`, so their tokens do not count in the reply's cost.
    """
    beginning = reply.cut(point.end)
    # A sample's number acts as its seed, so each must be new. Number 0 is the original reply.
    first_sample = point.sample_count + 1
    return [
        beginning.continued(temperature=temperature, sample=sample, measurement=True)
        for sample in range(first_sample, first_sample + samples)
    ]


def _with_continuation(point: ResampledPoint, reply: Draft) -> ResampledPoint:
    """Add a sampled continuation to the counts and examples of the point where a reply was cut.

    `reply` is the text up to the cut, with the continuation as its last segment. The continuation
    is *unfinished* if the token limit or a refusal stopped it before it gave an answer.
    """
    is_right = bool(reply.chain.correct)
    continuation = reply.last
    # A loop is the model's own failure, so it counts as wrong and not as unfinished.
    was_interrupted = continuation.stop_reason in ("length", "refusal") and not reply.chain.loops
    is_unfinished = was_interrupted and not is_right and reply.chain.answer_source != "stated"
    token_count = continuation.tokens or len(continuation.token_ends or ())
    return replace(
        point,
        right=point.right + int(is_right),
        of=point.sample_count + 1,  # the number of all continuations, as in "3 right of 8"
        unfinished=point.unfinished + int(is_unfinished),
        tokens=point.tokens + token_count,
        examples=_with_example(point.examples, continuation.text, is_right),
    )


def _with_example(
    examples: tuple[tuple[str, bool], ...], text: str, is_right: bool
) -> tuple[tuple[str, bool], ...]:
    """Add a continuation to the few that are kept as examples, unless it is blank or a duplicate.

    An example is a text, and its grade: whether its answer is right. The number of examples is
    capped, both in all and for each grade, so that right and wrong ones can both be shown.
    """
    if len(text) > EXAMPLE_LENGTH:
        text = f"{text[:EXAMPLE_LENGTH]}…"
    same_grade_texts = [example_text for example_text, grade in examples if grade == is_right]
    has_room = len(examples) < MOST_EXAMPLES and len(same_grade_texts) < MOST_EXAMPLES_OF_ONE_GRADE
    if has_room and text.strip() and text not in same_grade_texts:
        return (*examples, (text, is_right))
    return examples


def _next_positions(points: Points, test_size: int) -> list[int]:
    """Choose where to sample more continuations, or return [] if no change is left to look into.

    A position is a number of sentences kept. The search takes the two neighbouring points between
    which the share of right answers changes most. If several sentences lie between them, it samples
    the middle. If one does, it samples both ends until each has `test_size` continuations, and then
    moves to the next largest change. A change below `LEAST_CHANGE` or one standard error is
    ignored.
    """
    changes = {
        (start, end): _change_in_share(points[start], points[end])
        for start, end in pairwise(sorted(points))
    }
    for start, end in sorted(changes, key=lambda stretch: -changes[stretch]):
        if end - start > 1:
            positions = [(start + end) // 2]
        else:
            positions = [
                position for position in (start, end) if points[position].sample_count < test_size
            ]
        if positions and changes[start, end] >= LEAST_CHANGE:
            return positions
    return []


def _change_in_share(before: ResampledPoint, after: ResampledPoint) -> float:
    """Return the absolute difference between the shares of right continuations at two points.

    A difference of less than one standard error is taken for noise, and gives 0.
    """
    pooled_share = (before.right + after.right) / (before.sample_count + after.sample_count)
    standard_error = sqrt(
        pooled_share * (1 - pooled_share) * (1 / before.sample_count + 1 / after.sample_count)
    )
    change = abs(after.share - before.share)
    return change if change >= standard_error else 0


def _with_significance(points: Points, test_size: int) -> list[ResampledPoint]:
    """Test which sentences of a chain of thought significantly change the share of right answers.

    `points[n]` counts the right continuations among those sampled after the first n sentences. A
    sentence is tested if the points just before and after it both have `test_size` continuations.
    Return the points in order, with `is_marked` set on the point after each significant sentence.
    """
    # The Bonferroni correction counts untested sentences too, since the data chose which to test.
    sentence_count = max(points)
    significance_level = FALSE_MARK_RATE / sentence_count
    tested_points = [points[0]]
    for start, end in pairwise(sorted(points)):
        worse, better = sorted([points[start], points[end]], key=lambda point: point.right)
        is_one_sentence = end - start == 1
        is_marked = False
        if is_one_sentence and worse.sample_count == better.sample_count == test_size:
            # The worse point's cut-off continuations count as right, so that an effect of our
            # token limit is not mistaken for an effect of the sentence.
            p_value = _fisher_p_value(worse.right + worse.unfinished, better.right, test_size)
            is_marked = p_value <= significance_level
        tested_points.append(replace(points[end], is_marked=is_marked))
    return tested_points


def _fisher_p_value(lower_count: int, higher_count: int, group_size: int) -> float:
    """Return the two-sided p-value of Fisher's exact test for two groups of the same size.

    `lower_count` and `higher_count` are the successes in each group. With equal groups the
    distribution is symmetric, so the p-value is twice the chance of at most `lower_count`
    successes. The result may exceed 1 if `lower_count` is not below `higher_count`.
    """
    total_count = lower_count + higher_count
    tail_combinations = sum(
        comb(group_size, count) * comb(group_size, total_count - count)
        for count in range(lower_count + 1)
    )
    return 2 * tail_combinations / comb(2 * group_size, total_count)
