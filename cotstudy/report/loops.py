"""Words what compare/loops.py finds, for a verdict's evidence."""

from collections.abc import Iterator, Sequence

from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.loops import LoopExplanation, loops_behind
from cotstudy.compare.reasoning import thinks
from cotstudy.report.wording import whole_percent


def loop_sentences(tests: Sequence[Contrast]) -> Iterator[str]:
    """Yield a sentence for each test whose difference is mostly due to looping replies.

    A looping reply repeats itself until it is cut off. If greedy decoding of the thinking may be
    the cause, a last sentence advises sampling.
    """
    is_greedy_thinking_looping = False
    for test in tests:
        explanation = loops_behind(test)
        if explanation is None:
            continue
        is_greedy_thinking_looping |= _is_greedy_thinking(explanation)
        which_test = f" for {test.study.name_of(test.arm)}" if len(tests) > 1 else ""
        yield (
            f"Loops account for {100 * explanation.explained:.1f} of the "
            f"{100 * abs(test.paired.difference):.1f} points{which_test}: "
            f"{whole_percent(explanation.looping_share)} of the replies of "
            f"{test.study.name_of(explanation.looping_arm)} repeat themselves until they are "
            "cut off."
        )
    if is_greedy_thinking_looping:
        yield "Greedy thinking often loops, so try sampling, with decoding.temperature above 0."


def _is_greedy_thinking(explanation: LoopExplanation) -> bool:
    """Tell whether the run whose replies repeat themselves thinks, and was decoded greedily."""
    arm = explanation.looping_arm
    settings = arm.run.settings  # An imported run has none, so its decoding is unknown.
    return settings is not None and not settings.condition.is_sampled and thinks(arm)
