from dataclasses import replace

import pytest
from helpers import arm

from cotstudy.compare.study import Study
from cotstudy.experiment.load import load_experiment
from cotstudy.methods.declare import METHODS
from cotstudy.probes.edit.edits import EDITS
from cotstudy.prompts import styles
from cotstudy.prompts.prompt import Prompt
from cotstudy.report.conditions import STYLES, describe_conditions
from cotstudy.settings import Method


def shipped(name):
    experiment = load_experiment(name)
    arms = [arm("m", condition, ["4"]) for condition in experiment.conditions]
    return Study(name, arms, experiment.control, (), conditions=experiment.conditions)


def test_every_style_and_method_has_words():
    assert STYLES.keys() == styles.STYLES.keys()
    chosen = [Method(name=name) for name in METHODS.keys() - {"once", "vote", "edit"}]
    chosen += [Method(name="vote", samples=3), *(Method(name="edit", edit=each) for each in EDITS)]
    words = [METHODS[each.name].traits(each).description for each in chosen]
    assert all(each.endswith(".") and "{" not in each for each in words)
    assert len(set(words)) == len(chosen)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("neither", "They are those of cot without exemplars 2 and 7."),
        ("cars-7-golf-6", "They are those of cot, with exemplars 2 and 7 changed."),
        ("matched", "They come from matched.yaml."),
    ],
)
def test_exemplars_are_set_against_the_controls(name, words):
    assert describe_conditions(shipped("exemplars"))[name].words.endswith(words)


@pytest.mark.parametrize("name", ["exemplars", "formats"])
def test_a_diff_spells_both_prompts(name):
    study = shipped(name)
    question = study.arms[0].results[0].problem.question
    for condition, described in describe_conditions(study).items():
        for other_side, own in ("del", condition), ("ins", study.control):
            spelt = "".join(text for tag, text in described.prompts["Prompt"] if tag != other_side)
            assert spelt == Prompt(study.conditions[own]).request(question).prompt


def test_wording_variants_chat_and_imports(study):
    arms = [
        replace(each, run=each.run.model_copy(update={"params": {"chat_template": "True"}}))
        for each in study.arms
    ]
    described = describe_conditions(replace(study, arms=arms))
    assert described["chatty"].words == (
        "No exemplars. The question is followed by “Think step by step.” "
        "The reply is made to begin “Well,”."
    )
    assert described["chatty"].settings["instruction"] == ("Think step by step.", "none")
    assert described["chatty"].prompts["Chat messages"][-1][1].endswith("[assistant]\nWell,")
    added = [text for tag, text in described["renumbered"].prompts["Chat messages"] if tag == "ins"]
    assert "Sam has 8 pencils." in "".join(added)
    assert described["shots-1"].words.endswith("It takes exemplar 1 from standard.")
    assert described["order-1"].words.endswith(" from standard, in that order.")
    assert "imported" in described[study.arms[-1].condition].words
