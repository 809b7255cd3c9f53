import json

import pytest
from helpers import cli, import_texts, tiny_experiment, write

from cotstudy import StudyError, compare_runs, run_experiment
from cotstudy.compare.pair import pull_pair

pytestmark = pytest.mark.usefixtures("store")
RIGHT, WRONG, FIXABLE = "The answer is 4.", "The answer is 7.", "9 - 5 = 6. The answer is 6."


@pytest.mark.slow
def test_pairs_by_problem_and_says_when_they_differ():
    import_texts("e", "cot", [FIXABLE] * 15 + [RIGHT] * 5, first=2)
    import_texts("e", "standard", [RIGHT] * 17 + [WRONG] * 3)
    result = compare_runs("e")
    primary, calculator = (test["paired"] for test in result["tests"])
    assert (primary["problems"], primary["only_control"], primary["only_condition"]) == (18, 15, 3)
    assert (calculator["only_control"], result["runs"][1]["calculator"]["fixed"]) == (0, 15)
    assert "use the 18 that they share" in result["notes"][0]
    assert "cot is 66.7 points below standard" in result["findings"][0]
    assert json.loads(cli("compare", "e", "--json").out) == json.loads(json.dumps(result))
    assert "Holm p = 0.0075" in result["findings"][0]


@pytest.mark.slow
def test_claims_follow_the_adjusted_test():
    import_texts("e", "standard", [WRONG] * 20)
    for condition in "ab":
        import_texts("e", condition, [RIGHT] * 6 + [WRONG] * 14)
    result = compare_runs("e")
    assert result["tests"][0]["paired"]["p"] < 0.05 < result["tests"][0]["holm_p"]
    assert "not after Holm's adjustment for making 2 tests" in result["findings"][0]
    assert "The verdicts allow for making 2 tests" in cli("compare", "e").out
    assert "problems in all would decide it" in result["findings"][0]


@pytest.mark.slow
def test_measures_and_predictions():
    write(
        "experiments/e.yaml",
        "extends: baseline\nmeasure: loop\npredictions:\n"
        "  - {measure: loop, condition: cot, above: standard}\n"
        "  - {measure: loop, condition: cot, below: 20%}\n"
        "  - {measure: loop, condition: cot, above: 0.5}\n"
        "  - {measure: true_equations, condition: cot, above: 0.5}\n",
    )
    import_texts("e", "standard", [RIGHT] * 20)
    import_texts("e", "cot", ["He has 4. He has 4."] * 12 + [RIGHT] * 8)
    result = compare_runs("e")
    verdicts = [each["verdict"] for each in result["predictions"]]
    assert verdicts == ["held", "refuted", "undecided", "undecided"]
    assert [test["measure"] for test in result["tests"] if test["primary"]] == ["loop"]


def test_nothing_to_compare():
    with pytest.raises(StudyError, match="cotstudy run baseline --limit 3"):
        compare_runs("baseline", limit=3)
    with pytest.raises(StudyError, match="Did you mean 'baseline'"):
        compare_runs("basline")


@pytest.mark.slow
def test_any_two_runs_by_name_or_id():
    first = import_texts("e", "cot", [WRONG] * 20, model="org/small")
    import_texts("e", "cot", [RIGHT] * 20, model="org/large")
    again = import_texts("other", "cot", [RIGHT] * 20, model="org/small")
    printed = cli("compare", "--runs", "e/small/cot", "Large · cot").out
    assert "large · cot is 100.0 points above small · cot in accuracy" in printed
    sides = compare_runs(runs=(first[:8], again))["runs"]
    assert [side["condition"] for side in sides] == ["cot (e)", "cot (other)"]
    assert pull_pair("small/cot", "org/large/cot", "e").arms[0].run.id == first
    for names, message in [
        (("small/cot", "large/cot"), f"is 2 runs.*{again[:8]} .other/small · cot"),
        (("larg/cot", first), "Did you mean 'large/cot'"),
        (("", first), "No finished run"),
        (("e/small/cot", first), "the same run"),
    ]:
        with pytest.raises(StudyError, match=message):
            pull_pair(*names)


@pytest.mark.slow
def test_two_runs_of_one_condition_are_named_by_what_differs(tiny_model):
    tiny_experiment(tiny_model)
    engines = "fast", "reference"
    ids = [run_experiment("tiny", conditions=["cot"], engine=each)[0] for each in engines]
    assert [arm.condition for arm in pull_pair(*ids).arms] == ["cot (fast)", "cot (reference)"]


@pytest.mark.slow
def test_one_screen_with_the_verdict_first():
    write("experiments/e.yaml", "extends: baseline\nmodels: [m]\n")
    import_texts("e", "standard", [WRONG] * 20)
    import_texts("e", "cot", [f"9 - 5 = 4. {RIGHT}"] * 20)
    short, full = (cli("compare", "e", *flags).out for flags in ([], ["--all"]))
    assert "m: the chain helps" in short.splitlines()[3]
    assert len(short.splitlines()) < 20
    assert ("Wrong answers by kind" in short, "Wrong answers by kind" in full) == (False, True)


@pytest.mark.slow
def test_a_report_ends_on_the_verdict_and_its_path():
    import_texts("e", "standard", [WRONG] * 20)
    import_texts("e", "cot", [RIGHT] * 20)
    *_, verdict, path = cli("report", "e").out.splitlines()
    assert ("and so helps" in verdict, path) == (True, "Wrote reports/e/report.html")
