"""Several samples of one problem: which of them wins, and which were never finished."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from cotstudy.chains.analysis import Chain
from cotstudy.records import Answer, Reply

Loss = Literal["cut off", "refused", "empty"]


def tally(samples: Sequence[Chain]) -> Counter[Answer]:
    """Each answer's votes, in the order first given. Equal answers count as the first of them."""
    votes: Counter[Answer] = Counter()
    for answer, count in Counter(each.answer for each in samples).items():
        if answer is not None:
            same = samples[0].context.kind.same
            votes[next((earlier for earlier in votes if same(answer, earlier)), answer)] += count
    return votes


def vote(samples: Sequence[Chain]) -> int:
    """The first sample with the most frequent answer. A tie goes to the answer given first."""
    winners = tally(samples).most_common(1)
    return [sample.answer for sample in samples].index(winners[0][0]) if winners else 0


def votes_short(samples: Sequence[Chain]) -> int:
    """How many more right samples could make the gold answer win, if it won a tie."""
    rival = max(tally([each for each in samples if not each.correct]).values(), default=0)
    return max(1, rival - sum(bool(each.correct) for each in samples))


def loss(reply: Reply, chain: Chain) -> Loss | None:
    """Why a sample never came to an answer, unless the model's own loop is why."""
    is_cut_off = chain.cut_off or chain.parts.never_closed
    if chain.answer_source == "stated" and not (is_cut_off and chain.error_kind == "unfinished"):
        return None  # it has answered, and was not stopped while taking that back
    if any(segment.stop_reason == "refusal" for segment in reply.segments):
        return "refused"
    if is_cut_off:
        # Long thinking may repeat a sentence and move on. That is not what used up its tokens.
        end = len(chain.text.rstrip())
        return None if any(loop.end >= end for loop in chain.loops) else "cut off"
    written = chain.text[max(reply.given_length, chain.thinking[1] if chain.thinking else 0) :]
    return None if written.strip() else "empty"
