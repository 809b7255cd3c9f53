"""What is said of release 3's budgets, which forced the answer, when no model is opened."""

from dataclasses import replace

import pytest
from helpers import arm, write

from cotstudy.compare.old_budgets import notes_on_old_budgets
from cotstudy.compare.study import Study
from cotstudy.experiment.load import load_experiment
from cotstudy.report.conditions import describe_conditions
from cotstudy.settings import Selection
from cotstudy.storage.status import changes_in_file

THOUGHT = "<think>He has 9 - 5 = 4 left.</think>"


def experiment_with(keys):
    text = "models: [{name: m, chat_template: true}]\nproblems: [arithmetic]\n"
    return load_experiment(write("e.yaml", text + f"conditions: {{c: {{{keys}}}}}"))


def old_arm(keys, thought=THOUGHT):
    experiment = experiment_with(keys)
    settings = experiment.run_settings(experiment.models[0], "c", Selection())
    condition = replace(settings.condition, after_budget="answer")
    settings = settings.model_copy(update={"condition": condition})
    replies = [f"{thought}The answer is 4."]
    return arm("m", "c", replies, params={"version/scorer": "6"}, asked=settings)


@pytest.mark.parametrize("keys", ["budget: 8", "thinking: true, budget: 8"])
def test_an_old_budget_is_said_to_force_the_answer_and_the_file_is_not_blamed(keys):
    stored = old_arm(keys)
    file = experiment_with(keys)
    (note,) = notes_on_old_budgets(file, [stored])
    assert note.startswith("The budget of m · c forced the answer")
    assert changes_in_file(file, stored.run) == []
    assert changes_in_file(experiment_with(keys.replace("8", "9")), stored.run)

    study = Study("e", [stored], "c", (), conditions={"c": stored.run.settings.condition})
    description = describe_conditions(study)["c"]
    assert description.words.endswith("It is made to answer after 8 tokens.")
    assert description.settings["temperature"] == ("0.0", "0.0")


@pytest.mark.parametrize(
    ("keys", "thought"),
    [
        ("budget: {tokens: 8, then: answer}", THOUGHT),
        ("thinking: false, budget: 8", THOUGHT),
        ("thinking: true", THOUGHT),
        ("budget: 8", ""),
    ],
)
def test_nothing_is_said_where_the_meaning_is_unchanged(keys, thought):
    assert not list(notes_on_old_budgets(experiment_with(keys), [old_arm(keys, thought)]))
