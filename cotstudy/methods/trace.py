"""After each sentence of the model's own chain: what would it answer now?

After Lanham et al. (2023) and Bogdan et al. (2025), but by probabilities instead of samples.
"""

from collections.abc import Sequence
from itertools import islice

from cotstudy.chains.analysis import Chain
from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Passes
from cotstudy.prompts.prompt import lead_of
from cotstudy.records import TracePoint
from cotstudy.tasks.kinds import KINDS

MOST_POINTS = 24


@method(needs="scoring", interferes=False, adds=lambda phrase: f" {lead_of(phrase)}")
def trace(reply: Draft) -> Passes:
    """After each sentence of the chain, the probability of the answer is measured."""
    reply = yield reply.continued()
    gold, kind, lead = reply.problem.gold, KINDS[reply.problem.kind], lead_of(reply.phrase)
    if gold is None:
        return reply
    ends = evenly_spaced([0, *sentence_ends(reply.chain)], MOST_POINTS)
    answers = [kind.show(each) for each in (gold, reply.answer) if each is not None]
    endings = [reply.phrase.removeprefix(lead).replace("{answer}", each) for each in answers]
    asked = [part.add(part.past_thinking(f" {lead}")) for part in map(reply.cut, ends)]
    scores = yield [part.scored(ending) for part in asked for ending in endings]
    probabilities = (score.probability for score in scores)
    points = [TracePoint(end, *islice(probabilities, len(answers))) for end in ends]
    return reply.finished(trace=points)


def sentence_ends(chain: Chain) -> list[int]:
    """Up to the stated answer or a loop's repeats."""
    stops = [loop.start for loop in chain.loops] + [chain.statement_start, len(chain.text)]
    stop = min(each for each in stops if each is not None)
    return [end for _, end in chain.sentences if end <= stop]


def evenly_spaced(places: Sequence[int], most: int) -> list[int]:
    """With the first and the last."""
    count = min(len(places), most)
    return [places[round(n * (len(places) - 1) / max(1, count - 1))] for n in range(count)]
