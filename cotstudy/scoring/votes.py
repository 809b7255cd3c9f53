"""Majority voting over one problem's samples, pass@k, and why a sample has no answer.

A sample's ballot names its answer by the index of the first sample that gave an equal one.
So the answers 7, 9, 7 and none have the ballots 0, 1, 0 and None.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Literal

import numpy as np

from cotstudy.reader import Chain
from cotstudy.records import Answer, Reply

Loss = Literal["cut off", "refused", "empty", "failed"]  # why a sample has no answer
MOST_SUBSETS = 256  # A vote's accuracy is averaged over at most this many subsets of the samples.


def ballots(samples: Sequence[Chain]) -> list[int | None]:
    """Return each sample's ballot: the index of the first sample that has an equal answer.

    For example, the answers 7, 9, 7 give [0, 1, 0]. A sample without an answer gets None. The
    problem's kind says which answers are equal, so "1/2" and "0.5" may vote together.
    """
    ballot_by_answer: dict[Answer, int] = {}
    for index, sample in enumerate(samples):
        answer = sample.answer
        if answer is None or answer in ballot_by_answer:
            continue
        is_same_answer = sample.context.kind.same
        ballots_of_equal_answers = (
            ballot
            for earlier_answer, ballot in ballot_by_answer.items()
            if is_same_answer(answer, earlier_answer)
        )
        ballot_by_answer[answer] = next(ballots_of_equal_answers, index)
    return [
        None if sample.answer is None else ballot_by_answer[sample.answer] for sample in samples
    ]


def count_votes(sample_ballots: Sequence[int | None]) -> list[tuple[int, int]]:
    """Return each ballot with its count, the winner first. A tie goes to the earlier answer."""
    return Counter(ballot for ballot in sample_ballots if ballot is not None).most_common()


def winner(sample_ballots: Sequence[int | None]) -> int:
    """Return the index of the first sample that gave the winning answer, or 0 if none has one."""
    return next((sample_ballots.index(ballot) for ballot, _ in count_votes(sample_ballots)), 0)


def why_no_answer(reply: Reply, chain: Chain) -> Loss | None:
    """Return the mishap that kept a sample from answering, such as "cut off", or else None.

    A sample with a mishap might have been right, so its grade is in doubt. None means that the
    grade can stand: the sample answered, or it ended in a loop of its own making, or its method
    stopped it on purpose.
    """
    stop_reasons = [segment.stop_reason for segment in reply.segments]
    if "failed" in stop_reasons:
        return "failed"
    is_cut_off = chain.cut_off or chain.parts.never_closed  # Its thinking has no closing tag.
    if chain.answer_source == "stated":
        # A stated answer stands, unless the reply had taken it back when it was cut off.
        was_cut_off_retracting = is_cut_off and chain.error_kind == "unfinished"
        if not was_cut_off_retracting:
            return None
    if "refusal" in stop_reasons:
        return "refused"
    if stop_reasons and stop_reasons[-1] in ("method_limit", "pause"):  # stopped on purpose
        return None
    if is_cut_off:
        # Long thinking may repeat a sentence and move on. That is not what used up its tokens.
        text_end = len(chain.text.rstrip())
        ends_in_loop = any(loop.end >= text_end for loop in chain.loops)
        return None if ends_in_loop else "cut off"
    _, thinking_end = chain.thinking or (0, 0)
    final_start = max(reply.prefill_length, thinking_end)  # after any prefill and thinking
    final_text = chain.text[final_start:]
    return None if final_text.strip() else "empty"


def vote_accuracy(ballots: Sequence[int | None], scores: Sequence[float], voters: int) -> float:
    """Return the mean score of a majority vote, over the subsets of `voters` samples.

    Samples with equal answers have equal `ballots`, and one without an answer has None. `scores`
    has each sample's accuracy, from 0 to 1. A tie goes to the earliest sample.

    At most `MOST_SUBSETS` subsets are tried. With fewer samples than `voters`, all of them vote.
    """
    # The shape of `subsets` and of `support` is (subsets, samples).
    subsets = _subsets(len(ballots), min(voters, len(ballots)))
    answers = np.array(ballots, dtype=float)  # None becomes NaN, which agrees with nothing.
    agreement = answers[:, None] == answers
    support = subsets @ agreement  # how many of a subset's members agree with each sample
    # Adding 1 ranks a member that has no answer above the samples outside the subset.
    winners = np.argmax(subsets * (support + 1), axis=1)
    return float(np.array(scores)[winners].mean())


@cache
def _subsets(sample_count: int, voters: int) -> np.ndarray:
    """Return the ways to choose `voters` of the samples, each as a row of ones and zeros.

    If there are more than `MOST_SUBSETS` ways, return that many, drawn with a fixed seed.
    """
    indices = range(sample_count)
    if math.comb(sample_count, voters) <= MOST_SUBSETS:
        masks = [np.isin(indices, members) for members in combinations(indices, voters)]
        return np.array(masks, float)
    first_subset = np.arange(sample_count) < voters
    copies = np.tile(first_subset, (MOST_SUBSETS, 1))
    return np.random.default_rng(0).permuted(copies, axis=1).astype(float)


def pass_at_k(grades: Sequence[bool], k: int) -> float:
    """Return the unbiased estimate of pass@k: the chance that any of k samples is right.

    With fewer than k grades, k is lowered to their number.
    """
    k = min(k, len(grades))
    wrong_count = len(grades) - sum(grades)
    chance_all_wrong = math.comb(wrong_count, k) / math.comb(len(grades), k)
    return 1 - chance_all_wrong
