"""Multiple choice in which the question numbers its options."""

import random
from collections import Counter

import pytest
from helpers import score_problems, write_rows

from cotstudy import analyze_text
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations
from cotstudy.kinds import KINDS
from cotstudy.kinds.options import numbered_options_in

OPTIONS = ["An oak", "A fern, 2 m tall", "A moss"]
QUESTION = (
    "Facts:\n1. It is damp.\n2. It is dark.\nSelect one:\n1. An oak\n2. A fern, 2 m tall\n3. A moss"
)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("3", "3"),
        ("It has no roots. <ANSWER>3</ANSWER>", "3"),
        ("<ANSWER>3</ANSWER> It grows 2 cm a year.", "3"),
        ("The answer is (3).", "3"),
        ("The answer is option 3, as it is 1 cm tall.", "3"),
        ("Answer: 3. A moss", "3"),
        ("The answer is a moss.", "3"),
        ("The answer is a fern, 2 m tall.", "2"),
        ("The answer is not 1 but 3.", "3"),
        ("So I would pick **3**.", "3"),
        ("The answer is 1 or 3.", None),
        ("The answer is 7.", None),
        ("The answer is 2.5.", None),
        ("The answer is -3.", None),
    ],
)
def test_the_option_that_a_reply_chooses(reply, answer):
    analysis = analyze_text(reply, question=QUESTION, gold=3)
    assert (analysis["answer"], analysis["correct"]) == (answer, answer == "3")


@pytest.mark.parametrize(
    ("question", "gold", "named_kind", "kind"),
    [
        (QUESTION, "3", None, "numbered-choice"),
        (QUESTION, "3", "choice", "numbered-choice"),
        ("Which is green? (1) moss (2) chalk", 1.0, None, "numbered-choice"),
        (QUESTION, "3", "number", "number"),
        (QUESTION, "12", None, "number"),
        ("1. Take 4.\n2. Halve it.\nWhat is left?", "2", None, "number"),
        (f"{QUESTION}\n(A) 1 only (B) 2 only", "B", None, "choice"),
    ],
)
def test_when_numbers_are_choices(question, gold, named_kind, kind):
    path = write_rows("t.jsonl", [{"question": question, "gold": gold, "text": "1"}])
    (problem,) = read_generations(path, Layout(kind=named_kind)).problems
    assert (problem.kind, problem.question) == (kind, question)


def test_any_numbered_list_is_found_again():
    rng = random.Random(0)
    for _ in range(200):
        options = rng.choices(OPTIONS, k=rng.randint(2, 12))
        label = rng.choice(["\n{}. ", "\n{}) ", "\n - ({}) ", " ({}) ", "\n{}: "])
        listing = "".join(label.format(n) + option for n, option in enumerate(options, start=1))
        assert numbered_options_in(f"{QUESTION}\nOr:{listing}\nReply with a number.") == options


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "right_by_size"), [("plain", {8: 158, 32: 31}), ("thinking_on", {8: 197, 32: 182})]
)
def test_lineage_gives_its_published_counts(column, right_by_size, public_data):
    record = read_generations(public_data / "lineage_claude_3.7.jsonl", Layout(text=column))
    results = score_problems(record)
    assert Counter(result.columns["size"] for result in results if result.correct) == right_by_size
    assert {KINDS[problem.kind].chance(problem) for problem in record.problems} == {1 / 5}
