import json

import pytest
from helpers import cli, import_texts, write

from cotstudy import StudyError, compare_runs
from cotstudy.report.tables import Table

pytestmark = pytest.mark.usefixtures("store")
RIGHT, WRONG, FIXABLE = "The answer is 4.", "The answer is 7.", "9 - 5 = 6. The answer is 6."


def test_pairs_by_problem_and_says_when_they_differ():
    cot = import_texts("e", "cot", [FIXABLE] * 15 + [RIGHT] * 5, first=2)
    standard = import_texts("e", "standard", [RIGHT] * 17 + [WRONG] * 3)
    result = compare_runs("e")
    primary, calculator = (test["paired"] for test in result["tests"])
    assert (primary["problems"], primary["only_control"], primary["only_condition"]) == (18, 15, 3)
    assert (calculator["only_control"], result["runs"][1]["calculator"]["fixed"]) == (0, 15)
    assert "use the 18 that they share" in result["notes"][0]
    assert "cot is 66.7 points below standard" in result["findings"][0]
    assert json.loads(cli("compare", "e", "--json").out) == json.loads(json.dumps(result))
    assert "Holm p = 0.0075" in cli("compare", "--runs", standard, cot[:10]).out


def test_claims_follow_the_adjusted_test():
    import_texts("e", "standard", [WRONG] * 20)
    for condition in "ab":
        import_texts("e", condition, [RIGHT] * 6 + [WRONG] * 14)
    result = compare_runs("e")
    assert result["tests"][0]["paired"]["p"] < 0.05 < result["tests"][0]["holm_p"]
    assert "not after Holm's adjustment for 2 tests" in result["findings"][0]
    assert "could well have been missed" in result["findings"][0]


def test_measures_and_predictions():
    write(
        "experiments/e.yaml",
        "extends: baseline\nmeasure: loop\npredictions:\n"
        "  - {metric: loop, condition: cot, above: standard}\n"
        "  - {metric: loop, condition: cot, below: 20%}\n"
        "  - {metric: loop, condition: cot, above: 0.5}\n"
        "  - {metric: true_equations, condition: cot, above: 0.5}\n",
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


def test_text_stays_text_in_a_spreadsheet_and_in_markdown():
    table = Table("", "", ["=A1"], [["-2+3"], ["-1.5"], ["1/12"], ["a|<b>"]])
    assert table.as_csv().splitlines() == ["'=A1", "'-2+3", "-1.5", "1 of 12", "a|<b>"]
    assert r"| a\|\<b\> |" in table.as_markdown()
