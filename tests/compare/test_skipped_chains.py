"""A condition that was asked for a chain and wrote none is not tested as "the chain"."""

import pytest
from helpers import PENCILS_CHAIN, arm, write

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.reasoning import differs_only_by_chain
from cotstudy.compare.study import Study
from cotstudy.experiment.load import load_experiment

EXPERIMENT = """
models: [m]
problems: [arithmetic]
conditions:
  standard: {exemplars: wei2022, style: answer}
  cot: {exemplars: wei2022}
control: standard
"""


def compared(cot_text):
    conditions = load_experiment(write("e.yaml", EXPERIMENT)).conditions
    arms = [arm("m", "standard", ["The answer is 9."] * 8), arm("m", "cot", [cot_text] * 8)]
    return compare_study(Study("e", arms, "standard", ("cot",), conditions=conditions))


@pytest.mark.parametrize(
    "text", ["4", "The answer is 4.", "The answer is 4. That is since he gave away five of nine."]
)
def test_answers_without_a_chain_get_a_warning(text):
    comparison = compared(text)
    (warning,) = comparison.warnings
    assert warning.startswith(
        "A chain was asked for, but the replies answer without one, in m · cot (8 of 8)."
    )
    assert not differs_only_by_chain(comparison, comparison.arms[1])


@pytest.mark.parametrize(
    "text",
    [
        PENCILS_CHAIN,
        "So he has 9. " * 20,
        "萨姆一开始有九支铅笔，后来他把其中的五支送给了朋友，所以还剩下四支。The answer is 4.",
    ],
    ids=["chain", "loop", "no spaces"],
)
def test_what_may_be_a_chain_gets_none(text):
    comparison = compared(text)
    assert comparison.warnings == []
    assert differs_only_by_chain(comparison, comparison.arms[1])
