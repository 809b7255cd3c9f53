"""Runs `resample` on scripted chains: `python -m tools.resample_checks`.

Prints the table of docs/probes.md, and fails if noise is marked in over 5% of the chains.

The probe *marks* a sentence if the model's accuracy differs before and after it. It should mark
only the *deciding* sentence, at which a scripted model's accuracy truly changes.
"""

import sys
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import Any, NamedTuple

from cotstudy.methods.draft import Draft
from cotstudy.probes.resample.finding import ResampledPoint, resampled_points
from cotstudy.probes.resample.method import FALSE_MARK_RATE, resample
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Problem, Segment
from cotstudy.settings import Condition, Decoding, Method, Wording


class Scenario(NamedTuple):
    """A scripted model: how often its continuations are right, before one sentence and after it."""

    sentences: int
    accuracy_before: float
    accuracy_after: float

    @property
    def has_deciding_sentence(self) -> bool:
        return self.accuracy_before != self.accuracy_after


@dataclass
class Counts:
    """What the probe did, summed over a scenario's chains."""

    true_marks: int = 0
    false_marks: int = 0  # chains in which some other sentence is marked
    continuations: int = 0


CHAINS = 500  # for each scenario
SENTENCE = " Step {} follows."  # No two are alike, or the chain would end at a loop.
SCENARIOS = [
    Scenario(4, 0.1, 0.1),
    Scenario(4, 0.5, 0.5),
    Scenario(4, 0.3, 0),
    Scenario(4, 0.6, 0),
    Scenario(4, 0.9, 0.3),
    Scenario(100, 0.1, 0.1),
    Scenario(100, 0.5, 0.5),
    Scenario(100, 0.3, 0),
    Scenario(100, 0.6, 0),
]
PROMPT = Prompt(Condition("c", (), "", "chain", Decoding(), Method(name="resample"), Wording()))
EMPTY_DRAFT = Draft.begin(PROMPT, Problem("What is 2 + 2?", Fraction(4)))


def finished_reply(text: str) -> Draft:
    return EMPTY_DRAFT.add(Segment(text, generated=True, stop_reason="stop"))


RIGHT_REPLY = finished_reply(" The answer is 4.")
WRONG_REPLY = finished_reply(" The answer is 5.")


def run_probe(
    chain: Draft, scenario: Scenario, deciding_end: int, rng: Random
) -> list[ResampledPoint]:
    """Run the `resample` probe on a chain of thought, with a scripted model for a real one.

    The probe cuts the chain at several points, and has the model continue from each. The scripted
    model answers rightly at random. Its accuracy changes once the cut text has at least
    `deciding_end` characters.
    """

    def continuation(prefix: Draft) -> Draft:
        is_before = len(prefix.text) < deciding_end
        accuracy = scenario.accuracy_before if is_before else scenario.accuracy_after
        return RIGHT_REPLY if rng.random() < accuracy else WRONG_REPLY

    # The probe is a generator that yields requests, and is sent their replies.
    probe: Any = resample(EMPTY_DRAFT)
    next(probe)  # Its first request is for the chain itself.
    try:
        requests = probe.send(chain)
        while True:
            requests = probe.send([continuation(prefix=request.draft) for request in requests])
    except StopIteration as finished:
        return resampled_points(finished.value)


def count_marks(scenario: Scenario, rng: Random) -> Counts:
    """Count how often the `resample` probe finds the sentence that decides a chain's answer.

    The probe marks a sentence if the model's accuracy differs before and after it. Here one chain
    is probed `CHAINS` times with a scripted model, whose accuracy changes at a random sentence. A
    mark on that sentence is true, and a mark on any other is false.
    """
    sentences = [SENTENCE.format(number) for number in range(scenario.sentences)]
    chain = finished_reply("".join(sentences) + WRONG_REPLY.text)
    counts = Counts()
    for _ in range(CHAINS):
        leading_text = "".join(sentences[: rng.randint(1, scenario.sentences)])
        deciding_end = len(leading_text)
        points = run_probe(chain, scenario, deciding_end, rng)
        marked_ends = {point.end for point in points if point.is_marked}
        # In some scenarios the accuracy never changes, so that every mark is false.
        true_ends = {deciding_end} if scenario.has_deciding_sentence else set()
        counts.true_marks += bool(marked_ends & true_ends)
        counts.false_marks += bool(marked_ends - true_ends)
        counts.continuations += sum(point.sample_count for point in points)
    return counts


def table_row(scenario: Scenario, counts: Counts) -> str:
    """Write a Markdown row on how well the `resample` probe did in one simulated scenario.

    The row gives the scenario's sentence count and accuracies. Then come the share of chains in
    which the probe marked the sentence that decides the answer, the share in which it marked
    another, and the mean number of continuations that it sampled.
    """
    cells = [
        str(scenario.sentences),
        f"{scenario.accuracy_before:.0%}, {scenario.accuracy_after:.0%}",
        f"{counts.true_marks / CHAINS:.0%}" if scenario.has_deciding_sentence else "none matters",
        f"{counts.false_marks / CHAINS:.1%}",
        f"{counts.continuations / CHAINS:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Simulate the `resample` probe in each scenario, and print a table of how well it did.

    Exit with an error if, in any scenario, it marks a sentence that does not decide the answer in
    more than FALSE_MARK_RATE of the chains.
    """
    rng = Random(0)
    worst_false_rate = 0.0
    print(
        "| Sentences | Accuracy before and after the deciding sentence "
        "| Deciding sentence is marked | Another sentence is marked | Continuations |"
    )
    print("|---|---|---|---|---|")
    for scenario in SCENARIOS:
        counts = count_marks(scenario, rng)
        worst_false_rate = max(worst_false_rate, counts.false_marks / CHAINS)
        print(table_row(scenario, counts), flush=True)
    if worst_false_rate > FALSE_MARK_RATE:
        sys.exit(f"Noise was marked in {worst_false_rate:.1%} of one scenario's chains.")


if __name__ == "__main__":
    main()
