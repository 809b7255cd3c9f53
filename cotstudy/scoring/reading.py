"""What is kept of a problem's chains: plain and small, and all that a comparison needs."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cotstudy.chains.analysis import Chain
from cotstudy.scoring.cost import Cost, cost_of
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.original import original_counts
from cotstudy.scoring.votes import Loss, loss, vote, votes_short

if TYPE_CHECKING:
    from cotstudy.scoring.attempt import Attempt

CHAIN_WORDS = 30  # an answer in a full sentence or two has fewer


@dataclass(frozen=True)
class Reading:
    values: dict[str, float]  # of the measures that apply
    answer: str | None
    blind_accuracy: float | None  # of picking a number or an option from the question
    error_kind: str | None
    has_chain: bool
    equations: dict[str, tuple[int, int]]  # by operation: the true ones, and all
    leaks: dict[str, tuple[int, ...]]  # each phrase's source exemplars
    original: dict[str, int]  # its part of the 2022 experiment's counts
    chosen: int
    right_by_votes: list[bool]  # when the first sample votes, the first two, and so on
    losses: list[Loss]  # one for each sample that never came to an answer
    votes_short: int  # how many of those must be right for the problem to be
    cost: Cost
    analysis: str  # as `analyze` gives it. Only a table of rows needs it, so it stays JSON.

    @property
    def correct(self) -> bool:
        return bool(self.values["accuracy"])


def read(attempt: "Attempt") -> Reading:
    chain, samples = attempt.chain, attempt.samples
    measured = {name: measure.of(attempt) for name, measure in MEASURES.items()}
    values = {name: float(value) for name, value in measured.items() if value is not None}
    written = Counter(each.operation for each in chain.distinct_equations)
    true = Counter(each.operation for each in chain.distinct_equations if each.true)
    losses = list(map(loss, attempt.replies, samples))
    finished = [sample for sample, lost in zip(samples, losses, strict=True) if not lost]
    return Reading(
        values=values,
        answer=None if chain.answer is None else attempt.kind.show(chain.answer),
        blind_accuracy=attempt.kind.chance(attempt.problem),
        error_kind=chain.error_kind,
        has_chain=bool(values["thought"]) or _works_before_answering(chain),
        equations={name: (true[name], count) for name, count in written.items()},
        leaks={leak.phrase: leak.sources for leak in chain.leaks},
        original=original_counts(attempt.problem, chain, values),
        chosen=attempt.chosen,
        right_by_votes=[bool(samples[vote(samples[: n + 1])].correct) for n in range(len(samples))],
        losses=[each for each in losses if each],
        votes_short=votes_short(finished),
        cost=cost_of(attempt.replies, samples),
        analysis=json.dumps(chain.as_dict()),
    )


def _works_before_answering(chain: Chain) -> bool:
    """An equation or much text. Loops and rambling are no chain."""
    end = len(chain.text) if chain.statement_start is None else chain.statement_start
    if any(equation.start < end for equation in chain.equations):
        return True
    before = [chain.text[a:b] for a, b in chain.sentences if a < end and b - 1 not in chain.looping]
    has_conclusion = chain.answer_source in ("stated", "concluded")
    return has_conclusion and len(" ".join(before).split()) >= CHAIN_WORDS
