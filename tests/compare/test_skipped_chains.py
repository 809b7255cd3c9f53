"""A condition that was asked for a chain and wrote none is not tested as "the chain"."""

import pytest
import yaml
from helpers import PENCILS_CHAIN, ROOT, arm, arm_of, write

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.reasoning import count_direct_answers, differs_only_by_chain
from cotstudy.compare.study import Study
from cotstudy.experiment.load import load_experiment
from cotstudy.records import Problem, Record, Reply, Segment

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
        "He gives five of his nine away, which leaves four, so the answer is 4.",
        "So he has 9. " * 20,
        "萨姆一开始有九支铅笔，后来他把其中的五支送给了朋友，所以还剩下四支。The answer is 4.",
    ],
    ids=["chain", "one sentence", "loop", "no spaces"],
)
def test_what_may_be_a_chain_gets_none(text):
    comparison = compared(text)
    assert comparison.warnings == []
    assert differs_only_by_chain(comparison, comparison.arms[1])


@pytest.mark.parametrize("task", ["coin-flip", "last-letters"])
def test_the_short_prose_chains_of_the_shipped_exemplars_get_none(task):
    conditions = load_experiment(ROOT / f"experiments/{task}.yaml").conditions
    exemplars = yaml.safe_load((ROOT / f"experiments/exemplars/{task}.yaml").read_text())
    kind = {"coin-flip": "yes-no", "last-letters": "text"}[task]
    problems = [
        Problem(exemplar["question"], exemplar["answer"], (), task, kind=kind)
        for exemplar in exemplars
    ]

    def arm_replying(condition, template):
        texts = [template.format(**exemplar) for exemplar in exemplars]
        replies = [[Reply([Segment(text, True, "stop")])] for text in texts]
        return arm_of("m", condition, Record((), problems, replies))

    standard = arm_replying("standard", "The answer is {answer}.")
    cot = arm_replying("cot", "{chain} The answer is {answer}.")
    study = Study("e", [standard, cot], "standard", ("cot",), conditions=conditions)
    assert count_direct_answers(standard) == len(exemplars)
    assert count_direct_answers(cot) == 0
    assert differs_only_by_chain(study, cot)
