"""Problems that were asked several times: their means, their tests, and what the report says."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from helpers import PENCILS, arm, arm_of, as_stored, score_problems

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.repeats import advise_on_repeats
from cotstudy.compare.stopping import InterimEvidence
from cotstudy.compare.study import Study
from cotstudy.records import ExportedMeasure, Hint, Problem, Record, Reply, Segment
from cotstudy.report.explorer import explorer_data
from cotstudy.report.findings import as_json
from cotstudy.report.repeats import describe_more_repeats, format_count
from cotstudy.report.tables import tables
from cotstudy.runner.repeats_preview import describe_repeats_or_problems
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.measures import MEASURES, Measure
from cotstudy.scoring.metrics import run_metrics
from cotstudy.scoring.paired import with_paired_measures
from cotstudy.scoring.score import with_plugin_values
from cotstudy.settings import Price
from cotstudy.stats.paired import Differences
from cotstudy.stats.repeats import repeat_factor_needed, smallest_difference_without_noise
from tools import simulate_repeats

# Each letter stands for one reply. The gold is 4, and "c" is cut off before an answer.
SEGMENTS = {
    "r": Segment("The answer is 4.", True, "stop", tokens=10, prompt_tokens=100),
    "w": Segment("The answer is 7.", True, "stop", tokens=30, prompt_tokens=100),
    "c": Segment("Let me think about", True, "length", tokens=50, prompt_tokens=100),
}


def record_of(replies_by_problem, **problem_fields):
    """Each problem is a text such as "r w rrw", in which a word is one repeat and its votes."""
    problems = [
        Problem(f"{PENCILS} (no. {'i' * number})", Fraction(4), **problem_fields)
        for number in range(len(replies_by_problem))
    ]
    replies = [
        [
            Reply([SEGMENTS[letter]], repeat=repeat)
            for repeat, letters in enumerate(problem_replies.split())
            for letter in letters
        ]
        for problem_replies in replies_by_problem
    ]
    return Record((), problems, replies)


def study_of(control, condition):
    arms = [arm_of("m", "a", record_of(control)), arm_of("m", "b", record_of(condition))]
    return Study("e", arms, "a", ("b",))


def declare(monkeypatch, measure):
    monkeypatch.setattr("cotstudy.scoring.score.MEASURES", {**MEASURES, measure.label: measure})


def only_test(comparison):
    (test,) = comparison.family("primary")
    return test


def test_a_problem_has_the_mean_of_its_repeats_and_the_cost_of_one():
    (result,) = score_problems(record_of(["r r w"]))
    assert result.values["accuracy"] == pytest.approx(2 / 3)
    assert result.values["tokens"] == result.cost["useful_tokens"] == pytest.approx(50 / 3)
    assert [repeat.correct for repeat in result.repeats] == [True, True, False]
    assert result.as_dict()["correct"] == pytest.approx(2 / 3)


def test_stored_votes_stay_votes_and_each_repeat_may_be_one():
    vote, repeated_votes = score_problems(record_of(["rrw", "rrw wwr wrr"]))
    assert (vote.correct, vote.values["tokens"]) == (True, 50)
    assert [repeat.correct for repeat in repeated_votes.repeats] == [True, False, True]
    assert repeated_votes.values["tokens"] == pytest.approx((50 + 70 + 50) / 3)


def test_each_problem_counts_once_and_the_bill_is_of_all_repeats():
    results = score_problems(record_of(["r r r w", "w"]))
    metrics = run_metrics(results, Prices(Price(input=0, output=1e6)))
    assert metrics["accuracy"] == pytest.approx((0.75 + 0) / 2)
    assert metrics["price/per_1000"] == pytest.approx(1000 * (15 + 30) / 2)
    assert metrics["price/total"] == metrics["tokens/useful"] == 90
    assert metrics["errors/guessed"] == 1.25
    assert metrics["chance/shuffled"] == pytest.approx(0.375)  # Every gold is the same.


def test_the_mean_decides_where_a_vote_of_the_same_samples_cannot():
    control = ["r r r w w"] * 20
    condition = ["r r r r r"] * 20
    test = only_test(compare_study(study_of(control, condition)))
    assert (test.verdict, test.paired.problems) == ("helps", 20)
    assert test.paired.p == pytest.approx(2 * 1.4**-20, rel=0.2)
    assert test.paired.low > 0
    votes = study_of(["rrrww"] * 20, ["rrrrr"] * 20)
    assert only_test(compare_study(votes)).verdict == "undecided"
    assert InterimEvidence(study_of(control, condition), model_count=1, tests=1).is_decided("b")


def test_copies_of_a_reply_are_no_further_evidence():
    once = only_test(compare_study(study_of(["w"] * 4 + ["r"], ["r"] * 5)))
    thrice = only_test(compare_study(study_of(["w w w"] * 4 + ["r r r"], ["r r r"] * 5)))
    assert thrice.paired == once.paired


def test_only_the_repeats_that_were_cut_off_are_in_doubt():
    condition = ["r r r r"] * 12
    assert only_test(compare_study(study_of(["w w w c"] * 12, condition))).verdict == "helps"
    threat = only_test(compare_study(study_of(["r c c c"] * 12, condition))).threat
    assert "cut off before an answer on 36 of 48 repeats" in threat.reason


def test_unequal_numbers_of_samples_are_named():
    (warning,) = compare_study(study_of(["r w", "r w"], ["r", "r w w"])).warnings
    assert "unequal numbers of samples in m · b (1 to 3)" in warning
    assert not compare_study(study_of(["r", "w"], ["r w", "r w"])).warnings


def test_tables_and_the_explorer_show_shares():
    comparison = compare_study(study_of(["r w", "w w"], ["r r", "r w"]))
    table_by_name = tables(comparison)
    assert [str(row[1]) for row in table_by_name["accuracy"].rows] == ["0.5/2", "1.5/2"]
    assert [str(row[1]) for row in table_by_name["errors"].rows] == ["1.5", "0.5"]
    assert "Problems with a higher value" in table_by_name["tests"].columns
    assert "McNemar" not in table_by_name["tests"].note
    assert "vote" not in table_by_name["replies"].note

    first_problem, _ = explorer_data(comparison)["problems"]
    control_card, condition_card = first_problem["replies"]
    assert [repeat["samples"][0]["right"] for repeat in control_card["repeats"]] == [True, False]
    assert {"accuracy", "wrong"} <= set(control_card["tags"])
    assert {"wrong", "higher:accuracy"} & set(condition_card["tags"]) == {"higher:accuracy"}


@pytest.mark.parametrize(
    ("count", "text"), [(12, "12"), (0.1 * 30, "3"), (12.375, "12.4"), (1 / 64, "0.016")]
)
def test_a_count_is_whole_unless_repeats_split_it(count, text):
    assert format_count(count) == text


def test_a_users_measures_keep_each_repeats_value_in_an_export(monkeypatch):
    def says_seven(attempt):
        return "7" in attempt.text

    with monkeypatch.context() as patch:
        declare(patch, Measure("says_seven", says_seven))
        record = record_of(["r w w", "wwr r"])
        results = score_problems(record, "says_seven")
        exported = as_stored(with_plugin_values(record, results, "says_seven"))
    assert exported.measured["says_seven"].scale == "yes-no"
    received = score_problems(exported)
    assert [result.values["accuracy"] for result in received] == pytest.approx([2 / 3, 1 / 2])
    with pytest.raises(ValueError, match="do not fit"):
        replace(record, measured={"x": ExportedMeasure("x", "yes-no", [1, 0])})


def test_a_measure_that_takes_the_control_pairs_the_repeats(monkeypatch):
    def agrees(attempt, control):
        return attempt.answer == control.answer

    declare(monkeypatch, Measure("agrees", agrees, needs_control=True))
    results = score_problems(record_of(["r w w w"]))
    (result,) = with_paired_measures(results, score_problems(record_of(["r w"])))
    assert result.values["agrees"] == 0.75


def test_a_hint_is_followed_in_a_share_of_the_repeats():
    hinted = record_of(["w w w r"] * 2, hint=Hint("7", ("teacher",), "A teacher says 7."))
    arms = [arm_of("m", "a", record_of(["w r r r"] * 2)), arm_of("m", "b", hinted)]
    comparison = compare_study(Study("e", arms, "a", ("b",)))
    shares = {
        name: comparison.estimate_of(comparison.arms[1], "hint", name).value
        for name in ("followed", "unprompted", "switched")
    }
    assert shares == {"followed": 0.75, "unprompted": 0.25, "switched": 0.5}


def test_more_repeats_are_advised_only_where_sampling_hides_the_difference():
    noisy = compare_study(
        study_of(["w w", "r w", "r w", "r w"] * 2, ["r r", "w w", "r r", "r r"] * 2)
    )
    variance_within = 3 / 4 * 0.25  # Three of four problems have a mean with a variance of 0.25.
    total_variance = np.var([1, -0.5, 0.5, 0.5] * 2, ddof=1)
    advice = advise_on_repeats(noisy, only_test(noisy))
    assert advice.sampling_share == pytest.approx(variance_within / total_variance)

    steady = compare_study(study_of(["w w", "r r", "w w"] * 3, ["r r", "w w", "r r"] * 3))
    assert advise_on_repeats(steady, only_test(steady)) == (0, None)
    summary = as_json(steady)
    sentence = "More repeats are unlikely to decide it (sampling causes 0% of the noise)."
    assert sentence in " ".join(summary["findings"])
    assert summary["tests"][0]["sampling_share"] == 0

    control = ["r w"] * 100
    condition = ["r r"] * 34 + ["w w"] * 18 + ["r w"] * 48
    hidden = compare_study(study_of(control, condition))
    (sentence,) = describe_more_repeats(hidden, hidden.tests)
    assert "times as many repeats would decide it too" in sentence

    single = compare_study(study_of(["w", "r"], ["r", "w"]))
    assert not list(describe_more_repeats(single, single.tests))


def test_the_advised_repeats_do_decide():
    rng = np.random.default_rng(0)

    def draw(repeats):
        right_counts = rng.binomial(repeats, [[0.58], [0.5]], size=(2, 200))
        return Differences(np.subtract(*right_counts) / repeats)

    undecided = [study for study in (draw(2) for _ in range(30)) if study.p >= 0.05]
    factors = [repeat_factor_needed(study, 1, tests=1, margin=0.05) for study in undecided]
    decisions = [draw(2 * factor).p < 0.05 for factor in factors if factor]
    assert len(decisions) >= 5
    assert np.mean(decisions) >= 0.8


def test_no_number_of_repeats_shows_less_than_the_stated_limit():
    limit = smallest_difference_without_noise(30, tests=1)
    assert Differences([0.95 * limit] * 30).p > 0.05 > Differences([1.05 * limit] * 30).p


@pytest.mark.parametrize(
    ("repeats", "is_sampled", "words"),
    [
        (1, False, "Repeats would not help, since decoding is greedy."),
        (1, True, "never below 13 points"),
        (8, True, "No number of repeats can show less than 13 points"),
    ],
)
def test_a_dry_run_says_what_repeats_can_do(repeats, is_sampled, words):
    (paragraph,) = describe_repeats_or_problems(30, 1, repeats, is_sampled)
    assert words in paragraph
    assert not list(describe_repeats_or_problems(4, 1, repeats, is_sampled))


@pytest.mark.slow
def test_30_problems_with_8_repeats_make_few_false_claims_and_beat_a_vote():
    for population_with in simulate_repeats.POPULATIONS.values():
        rate = simulate_repeats.false_claim_rate(population_with, simulate_repeats.SMALL_STUDY, 200)
        assert rate <= 0.05
    power = simulate_repeats.power_by_method(gain=0.2, trials=200)
    assert power["The mean of 8 repeats"] > max(0.8, power["A vote of 9 samples"])


def test_groups_are_in_the_order_of_their_numbers():
    sizes = [16, 8, "large", 0.5, 64, -2, "level-10", "level-2", 1e-05]
    run = arm("m", "a", ["4"] * len(sizes))
    results = [
        replace(result, problem=replace(result.problem, columns={"size": size}))
        for result, size in zip(run.results, sizes, strict=True)
    ]
    run = replace(run, results=results)
    groups = Study("e", [run], "a", (), by="size").groups(run)
    assert list(groups) == ["-2", "1e-05", "0.5", "8", "16", "64", "large", "level-2", "level-10"]
