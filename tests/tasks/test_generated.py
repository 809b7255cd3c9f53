import re
from collections import Counter

import pytest
from helpers import ROOT, write

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.prompts.exemplars import read_exemplars, wei2022
from cotstudy.reader.arithmetic.equations import find_equations
from cotstudy.settings import ProblemSet
from cotstudy.tasks.sets import load_problems, with_variant
from cotstudy.tasks.sources.arithmetic import PRONOUNS
from cotstudy.tasks.sources.symbolic import NAMES

VARIANTS = {
    "arithmetic": ["more", "distractor", "names", "numbers"],
    "coin-flip": ["distractor", "names"],
    "last-letters": ["names"],
}


def load(source, limit=None, **settings):
    return load_problems([ProblemSet(source=str(source), **settings)]).limited_per_set(limit)


def solve(question):
    """Any generated problem, from its words alone."""
    if "coin show" in question:
        return "no" if question.count("turns the coin") % 2 else "yes"
    if "last letter" in question:
        return "".join(re.findall(r"\w\b", question.split('"')[1]))
    count = int(re.search(r"\d+", question)[0])
    for verb, number in re.findall(r"\b(?:[Ss]?[Hh]e) (\w+)\D+(\d+)", question):
        if verb in ("swaps", "trades"):
            count *= int(number)
        else:
            count += int(number) * (-1 if verb in ("loses", "gives", "sells", "drops") else 1)
        assert count >= 0
    return count


def test_the_default_arithmetic_is_that_of_release_1():
    problems = load("arithmetic", steps=[1, 2, 3, 20], per_step=500, seed=7).problems
    assert digest([[p.question, str(p.gold), p.steps] for p in problems]) == "1dcbd7911a888724"


@pytest.mark.parametrize("variant", [None, *VARIANTS["arithmetic"]])
@pytest.mark.parametrize(
    ("operations", "largest"), [("+-", 20), ("*+-", 99), ("-", 20), ("*", 5), ("-*", 10**6)]
)
def test_arithmetic_is_sound(operations, largest, variant):
    loaded = load(
        "arithmetic", operations=[*operations], largest=largest, steps=[1, 6], per_step=40
    )
    problems = (with_variant(loaded, variant) if variant else loaded).problems
    assert {step.split()[1] for problem in problems for step in problem.steps} == set(operations)
    for problem in problems:
        assert solve(problem.question) == problem.gold
        assert max(map(int, re.findall(r"\d+", problem.question))) <= largest
        plain = problem.question.replace(" more", "")
        assert not re.search(r"\b1 \w+s\b|\b([2-9]|\d\d) \w+[^s\W]\b", plain)
        equations = find_equations(problem.solution)
        assert [(e.text.split(" = ")[0], e.true) for e in equations] == [
            (step, True) for step in problem.steps
        ]
        assert problem.solution.endswith(f"= {problem.gold}.")


def test_a_limit_is_a_spread_subset_of_any_larger_one():
    few, more = (load("arithmetic", limit).problems for limit in (6, 50))
    assert few == more[:6]
    assert Counter(len(problem.steps) for problem in few) == {1: 2, 2: 2, 3: 2}


@pytest.mark.parametrize("source", VARIANTS)
def test_variants_are_right_paired_and_repeatable(source):
    loaded = load(source)
    assert len({problem.question for problem in loaded.problems}) == 300
    for name in VARIANTS[source]:
        changed = with_variant(loaded, name).problems
        few = with_variant(load(source, 5), name.upper()).problems
        assert set(few) < set(changed)
        for old, new in zip(loaded.problems, changed, strict=True):
            assert (new.id, new.problem_set, new.kind) == (old.id, old.problem_set, old.kind)
            assert (solve(old.question), solve(new.question)) == (old.gold, new.gold)
            assert (new.question != old.question) == (name != "more" or "+" in "".join(old.steps))
            if source != "last-letters":
                assert (new.gold != old.gold) == (name == "numbers")


def test_no_answer_is_a_good_guess():
    coins = load("coin-flip", steps=[1, 2, 4], per_step=50).problems
    assert set(Counter((len(p.steps), p.gold) for p in coins).values()) == {25}
    assert set(Counter(name[-1] for name in set(NAMES)).values()) == {8}
    losses = Counter(p.gold for p in load("arithmetic", operations=["-"], steps=[3]).problems)
    assert max(losses.values()) < 25


def test_the_order_of_heights_follows_from_the_clues_alone():
    problems = load("heights", steps=[1, 4, 20], per_step=100).problems
    for problem in problems:
        question = problem.question
        next_taller = dict(re.findall(r"(\w+) is shorter than (\w+)", question))
        for taller, shorter in re.findall(r"(\w+) is taller than (\w+)", question):
            next_taller[shorter] = taller
        friend = re.search(r"are taller than (\w+)\?", question)[1]
        taller_count = 0
        while friend := next_taller.get(friend):
            taller_count += 1
        assert taller_count == problem.gold
        assert question.startswith(f"{len(next_taller) + 1} friends")
    golds = Counter(problem.gold for problem in problems if len(problem.steps) == 4)
    assert len(golds) == 5 and max(golds.values()) < 35


def test_more_steps_than_the_exemplars_are_a_set_of_their_own():
    both = load("coin-flip", 3, steps=[2, 4]).problems
    assert Counter((p.problem_set, len(p.steps)) for p in both) == {
        ("coin-flip", 2): 3,
        ("coin-flip-longer", 4): 3,
    }
    assert load("last-letters", 1, steps=[4], name="four").problems[0].problem_set == "four"


@pytest.mark.parametrize(
    ("source", "settings", "found"),
    [
        ("last-letters", {"steps": [1], "per_step": 105}, 104),
        ("coin-flip", {"steps": [1], "per_step": 300}, 208),
        ("arithmetic", {"steps": [9], "operations": ["-"], "largest": 5}, 0),
    ],
)
def test_too_few_distinct_problems(source, settings, found):
    with pytest.raises(StudyError, match=f"only {found} different problems"):
        load(source, **settings)


@pytest.mark.parametrize("source", ["coin-flip", "last-letters"])
def test_exemplars_are_right_and_share_no_name_with_problems(source):
    exemplars = read_exemplars(ROOT / f"experiments/exemplars/{source}.yaml")
    assert [solve(each.question) for each in exemplars] == [each.answer for each in exemplars]
    words = re.findall(r"\w+", " ".join(each.question for each in (*exemplars, *wei2022())))
    assert not set(words) & {*NAMES, *PRONOUNS}


def test_a_column_is_a_variant():
    path = write("p.csv", "question,answer,Polite\nSum?,4,The sum please?\nRest?,1,\n")
    loaded = load(path, 1)
    (changed,) = with_variant(loaded, "polite").problems
    assert (changed.question, changed.gold) == ("The sum please?", 4)
    assert changed.id == loaded.problems[0].id
    with pytest.raises(StudyError, match="row 3: the polite is empty"):
        with_variant(load(path), "polite")
    with pytest.raises(StudyError, match=r"no variant 'more'.* question, answer, polite"):
        with_variant(loaded, "more")
    with pytest.raises(StudyError, match=r"no variant 'numbers'.* distractor, names"):
        with_variant(load("coin-flip"), "numbers")


def test_a_worked_gold_is_the_solution():
    path = write("p.csv", 'question,answer\nSum?,"It is 2 + 2 = <<2+2=4>>4.\n#### 4"\nRest?,1')
    assert [problem.solution for problem in load(path).problems] == ["It is 2 + 2 = 4.", ""]
