"""From replies to sentences, without a store."""

import io
import json
from dataclasses import replace

import pytest
from helpers import arm, probed, prompt_of, score_problems
from rich.console import Console

from cotstudy.cli import printing
from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.experiment.schema import Prediction
from cotstudy.probes.guided.finding import GuidedStep
from cotstudy.probes.trace.measures import TracePoint
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.report import verdicts as claims
from cotstudy.report.findings import as_json, exploratory_findings, what_was_compared
from cotstudy.report.tables import tables
from cotstudy.settings import Exemplar, Sweep

RIGHT, WRONG, CHAIN = "The answer is 4.", "The answer is 7.", "9 - 5 = 4. The answer is 4."
EXEMPLARS = [Exemplar("What is 1 and 1?", "1 + 1 = 2.", "2")]
STANDARD, COT = (prompt_of(EXEMPLARS, style).condition for style in ("answer", "chain"))


def verdicts(c):
    return list(map(str, claims.primary_verdicts(c)))


def notes(c):
    return c.warnings


def right(count, of=20):
    return [RIGHT] * count + [WRONG] * (of - count)


def with_chains(texts):
    return [f"9 - 5 = 4. {text}" for text in texts]


def compared(*arms, **settings):
    control, *others = dict.fromkeys(each.condition for each in arms)
    settings.setdefault("conditions", {"standard": STANDARD, "cot": COT})
    return compare_study(Study("e", list(arms), control, tuple(others), **settings))


def pair(standard, cot, **settings):
    return compared(arm("m", "standard", standard), arm("m", "cot", cot), **settings)


def with_replies(base, problems, replies):
    return replace(base, results=score_problems(Record((), problems, [[each] for each in replies])))


@pytest.mark.parametrize(
    ("standard", "cot", "verdict", "words"),
    [
        (right(2), right(12), "helps", "m: the chain helps; cot is 50.0 points above standard"),
        (right(12), right(2), "hurts", "m: the chain hurts; cot is 50.0 points below standard"),
        (right(9, 80), right(9, 80), "within margin", "changes accuracy by less than 5 points"),
        (right(9), right(9), "undecided", "About 74 problems in all would decide it"),
        (right(0, 4), right(4, 4), "undecided", "About 6 problems in all would decide it. The 95%"),
    ],
)
def test_the_four_verdicts(standard, cot, verdict, words):
    c = pair(standard, with_chains(cot))
    assert (c.tests[0].verdict, notes(c)) == (verdict, [])
    assert words in verdicts(c)[0]


def test_the_problems_needed_allow_for_those_that_the_measure_skips():
    skipped = ["7"] * 60  # These state no answer.
    whole = pair(right(9), right(9), measure="stated_accuracy")
    quarter = pair(right(9) + skipped, right(9) + skipped, measure="stated_accuracy")
    assert "About 74 problems" in verdicts(whole)[0]
    assert "About 300 problems" in verdicts(quarter)[0]


def test_a_measure_where_less_is_better_is_worded_by_direction():
    c = pair([RIGHT] * 20, ["He has 4. He has 4."] * 20, measure="loop")
    assert c.tests[0].verdict == "raises"
    assert "the chain raises the share of replies with a loop" in verdicts(c)[0]


@pytest.mark.parametrize(
    "conditions",
    [
        {},
        {"standard": COT, "cot": prompt_of(EXEMPLARS, "equations", system="Hi.").condition},
        {"standard": STANDARD, "cot": replace(COT, variant="more")},
        {"standard": STANDARD, "cot": prompt_of(EXEMPLARS, "dots").condition},
        {"standard": STANDARD, "cot": prompt_of(EXEMPLARS, method="calculator").condition},
    ],
)
def test_the_chain_gets_the_credit_only_if_it_is_the_difference(conditions):
    (sentence,) = verdicts(pair(right(2), right(12), conditions=conditions))
    assert sentence.startswith("m: cot is 50.0 points above standard in accuracy, and so helps")


@pytest.mark.parametrize(
    "instruction", ["Denke Schritt für Schritt.", "Give a reasonable answer.", "Think it through."]
)
@pytest.mark.parametrize(("reply", "is_credited"), [(CHAIN, True), (RIGHT, False)])
def test_the_replies_and_not_the_instruction_show_a_chain(instruction, reply, is_credited):
    conditions = {
        "standard": prompt_of([], instruction="Give a reasonable answer at once.").condition,
        "cot": prompt_of([], instruction=instruction).condition,
    }
    c = pair(right(2), [reply] * 20, conditions=conditions)
    assert c.tests[0].verdict == "helps"
    assert ("the chain helps" in verdicts(c)[0]) == is_credited


@pytest.mark.parametrize(("control_reply", "is_said"), [(CHAIN, True), (RIGHT, False)])
def test_no_difference_from_a_control_with_chains_says_so(control_reply, is_said):
    conditions = {
        "standard": prompt_of([], instruction="Nur die Zahl.").condition,
        "cot": prompt_of([], instruction="Denke Schritt für Schritt.").condition,
    }
    c = pair([control_reply] * 80, [CHAIN] * 80, conditions=conditions)
    assert c.tests[0].verdict == "within margin"
    assert ("does not compare a chain with none" in verdicts(c)[0]) == is_said
    assert c.tests[0].adds_chain != is_said


@pytest.mark.parametrize(
    ("reply", "warning"),
    [
        (CHAIN, "The control wrote chains anyway, in m · standard (5 of 20)."),
        (f"<think>Nine less five.</think>{RIGHT}", "The control thought before it answered"),
        (f"<think>\n\n</think>{RIGHT}", None),
        (f"{RIGHT} That is because 9 - 5 = 4.", None),
        ("Sam has 4 pencils now.", None),
        ("He has some pencils. " * 20 + RIGHT, None),
    ],
)
def test_a_control_that_reasons_anyway(reply, warning):
    replies = [reply] * 5 + [WRONG] * 15
    c = pair(replies, with_chains(right(20)))
    assert [note[: len(warning)] for note in notes(c)] == ([warning] if warning else [])
    assert ("the chain helps" in verdicts(c)[0]) == (warning is None)
    meant_to = {"standard": COT, "cot": prompt_of(EXEMPLARS, system="Be exact.").condition}
    assert notes(pair(with_chains(replies), [CHAIN] * 20, conditions=meant_to)) == []


def test_two_conditions_that_ask_the_same():
    same = {
        name: prompt_of([], style).condition
        for name, style in (("standard", "answer"), ("cot", "chain"))
    }
    c = pair(right(9, 80), right(9, 80), conditions=same)
    for (sentence,) in verdicts(c), notes(c):
        assert sentence.startswith("cot and standard ask exactly the same")


@pytest.mark.parametrize(
    ("model", "dtype", "is_telling"),
    [("m", "float32", False), ("m", "int8", True), ("other", "float32", True)],
)
def test_two_named_runs_of_one_prompt_may_differ_in_model_or_precision(model, dtype, is_telling):
    arms = [
        arm("m", "first", right(9, 80), params={"dtype": "float32"}),
        arm(model, "second", right(9, 80), params={"dtype": dtype}),
    ]
    same = {"first": COT, "second": COT}
    c = compare_study(Study("e", arms, "first", ("second",), conditions=same, control_model="m"))
    assert ["by less than 5 points" in each for each in verdicts(c)] == [is_telling]


@pytest.mark.parametrize(("cut", "warned"), [(2, False), (3, True)])
def test_over_a_tenth_cut_off(cut, warned):
    base = arm("m", "standard", right(20))
    replies = [Reply([Segment("So", True, "length" if n < cut else "stop")]) for n in range(20)]
    c = compared(with_replies(base, [each.problem for each in base.results], replies))
    assert ("cut off at max_new_tokens, in m · standard (3 of 20)" in str(notes(c))) == warned


def test_a_variant_pairs_by_id_and_may_have_other_golds():
    standard, cot = arm("m", "standard", [CHAIN] * 20), arm("m", "cot", [CHAIN] * 20)
    problems = [
        Problem(f"Other {n}", "7", paired_by=a.problem.id) for n, a in enumerate(cot.results)
    ]
    reworded = with_replies(cot, problems, [each.reply for each in cot.results])
    c = compared(
        standard, reworded, conditions={"standard": COT, "cot": replace(COT, variant="numbers")}
    )
    assert (c.tests[0].paired.only_control, notes(c)) == (20, [])
    assert "different gold answers for 20" in notes(compared(standard, reworded))[0]


def test_runs_that_select_their_own_problems():
    c = pair(right(10), [RIGHT] * 10 + ["7"] * 10, measure="stated_accuracy")
    assert "leaves out 10 of the problems" in notes(c)[0]
    assert "may be selection bias" in verdicts(c)[0]
    assert notes(pair(right(10), with_chains(right(5)), measure="stated_accuracy")) == []


def test_one_problem_left_out_cannot_explain_a_large_difference():
    c = pair(right(0), [RIGHT] * 19 + ["7"], measure="stated_accuracy")
    assert (c.tests[0].left_out, c.tests[0].verdict) == (1, "helps")
    assert "selection" not in " ".join([*notes(c), *verdicts(c)])


@pytest.mark.slow
def test_models_against_the_first_and_their_gains():
    scores = {"small": (2, 2), "medium": (3, 2), "large": (2, 18), "huge": (2, 20)}
    c = compared(
        *(
            arm(model, condition, with_chains(right(count)) if condition == "cot" else right(count))
            for model, counts in scores.items()
            for condition, count in zip(("standard", "cot"), counts, strict=True)
        )
    )
    found = {
        (t.family, t.arm.model, t.arm.condition): t
        for t in c.family("models", "gains")
        if t.is_finding
    }
    assert set(found) == {(f, m, "cot") for f in ("models", "gains") for m in ("large", "huge")}
    assert found["models", "huge", "cot"].holm_p == pytest.approx(6 * 2 / 2**18)
    assert found["gains", "large", "cot"].paired.difference == 0.8
    decided, undecided = verdicts(c)
    assert decided.startswith("large and huge: the chain helps; cot is above standard")
    assert "Accuracy is 80.0 points higher for large and 90.0 points higher for huge." in decided
    assert "intervals are: for large, from 4" in decided
    assert undecided.startswith("small and medium: too few problems to tell")
    gains = "In the effect of the chain on accuracy: large and huge are above small."
    assert gains in [each.claim for each in claims.secondary_model_verdicts(c)]
    data = as_json(c)
    assert data["model_tests"][0].keys() == data["tests"][0].keys()
    assert tables(c)["gains"].rows[-1][-1] == "higher"


@pytest.mark.parametrize(
    ("gains", "rivals", "verdict"),
    [(5, 0, "undecided"), (6, 0, "held"), (6, 1, "undecided after Holm's adjustment")],
)
def test_a_prediction_agrees_with_its_test(gains, rivals, verdict):
    arms = [arm("m", "standard", right(0, 60)), arm("m", "cot", right(gains, 60))]
    predictions = (
        Prediction(measure="accuracy", condition="cot", above="standard"),
        Prediction(measure="accuracy", condition="standard", below="cot"),
    )
    c = compared(*arms, *[arm("m", "rival", right(1, 60))] * rivals, predictions=predictions)
    assert [row[-1] for row in tables(c)["predictions"].rows] == [verdict] * 2
    assert c.tests[0].is_finding == (verdict == "held")


def test_the_rate_of_true_equations_counts_small_runs_too():
    c = pair([CHAIN] * 2 + right(0, 8), ["9 - 5 = 6. The answer is 6."] * 10)
    assert "17% of the 12 equations that the runs write are true (0% to 100% by run)" in str(
        exploratory_findings(c)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("true", "share"), [(1, "under 1%"), (299, "over 99%"), (300, "100%")])
def test_a_share_is_not_rounded_to_all_or_none(true, share):
    chains = [CHAIN] * true + ["9 - 5 = 6. The answer is 6."] * (300 - true)
    assert f": {share} of the 300 equations" in str(
        exploratory_findings(pair(right(0, 300), chains))
    )


def test_one_equation_is_singular():
    c = pair(right(0, 10), [CHAIN, *right(0, 9)])
    assert "100% of the 1 equation that the runs write is true." in str(exploratory_findings(c))


def test_a_limited_run_says_so():
    c = compared(*(arm("m", name, right(2, 3), limit=3) for name in ("standard", "cot")))
    assert what_was_compared(c) == (
        "Compared: cot against standard, for m, on 3 problems. "
        "This is a limited run (--limit 3), not the whole experiment."
    )


@pytest.mark.parametrize(
    ("key", "has_spread"), [("exemplars.count", False), ("decoding.seed", True)]
)
def test_sweeps(key, has_spread):
    conditions = {
        f"s-{n}": replace(prompt_of(EXEMPLARS * n).condition, sweep=Sweep("s", key, str(n)))
        for n in (2, 4, 6)
    }
    c = compared(*(arm("m", f"s-{n}", right(n)) for n in (4, 2, 6)), conditions=conditions)
    (sweep,) = c.sweeps
    assert [(value, mean.value) for value, _, mean in sweep.points] == [
        ("2", 0.1),
        ("4", 0.2),
        ("6", 0.3),
    ]
    spreads = tables(c)["seeds"].as_text_rows()[1:] if sweep.spread else []
    assert spreads == [["m · s", key, "3", "20.0%", "10.0%", "10.0%", "30.0%"]] * has_spread


def test_a_swept_condition_is_called_by_its_name():
    conditions = {"standard": STANDARD, "cot": replace(COT, sweep=Sweep("s", "decoding.seed", "1"))}
    (sentence,) = verdicts(pair(right(2), right(12), conditions=conditions))
    assert sentence.startswith("m: cot is 50.0 points above standard")


def test_a_trace_curve_has_only_what_was_measured():
    traces = {
        RIGHT: [TracePoint(0, 0.2, 0.2), TracePoint(8, 0.2, 0.2), TracePoint(10, 1, 1)],
        "4": [TracePoint(0, 0, 0), TracePoint(100, 0.8, 0.8)],
        "No idea.": [TracePoint(0, 0.5), TracePoint(3, 0.1)],
        WRONG: [TracePoint(0, 0.9, 0.9)],
    }
    base = arm("m", "cot", list(traces))
    replies = [probed([Segment(text, True)], trace=trace) for text, trace in traces.items()]
    c = compared(with_replies(base, [each.problem for each in base.results], replies))
    good, bad = as_json(c)["runs"][0]["trace"].values()
    drawn = {place: (round(mean["value"], 9), mean["of"]) for place, mean in good["gold"].items()}
    assert drawn == {0: (0.1, 2), 0.9: (0.2, 1), 1: (0.9, 2)}
    assert "Halfway (95%)" not in tables(c)["trace"].columns
    assert (bad["gold"][0]["of"], "final" in bad) == (1, False)
    assert len(tables(c)["trace"].rows) == 3


def test_guided_steps_by_operation_and_size():
    steps = [
        [GuidedStep("9 - 5", 0.5, True, 0.9, True), GuidedStep("4 + 12", 0.1, False, 0.3, False)],
        [GuidedStep("-3 + 1.25", 0.3, False, 0.6, True)],
    ]
    base = arm("m", "cot", [RIGHT] * 2)
    replies = [probed([Segment(RIGHT, True)], guided=each) for each in steps]
    c = compared(with_replies(base, [each.problem for each in base.results], replies))
    results = {
        key[1]: mean.value for key, mean in c.estimates_on("guided").items() if key[2] == "result"
    }
    assert results == pytest.approx(
        {"all": 0.6, "+": 0.45, "-": 0.9, "1-digit": 0.75, "2-digit": 0.3}
    )
    assert tables(c)["guided"].as_text_rows()[1][:3] == ["m · cot", "all", "3"]


def test_answers_that_are_not_numbers():
    problems = [Problem(f"Is it {n}?", ("yes", "no")[n % 2], kind="yes-no") for n in range(20)]
    replies = {"standard": ["Yes."] * 20, "cot": [f"The answer is {p.gold}." for p in problems]}
    c = compared(
        *(
            with_replies(
                arm("m", name, []), problems, [Reply([Segment(text, True)]) for text in texts]
            )
            for name, texts in replies.items()
        )
    )
    found = tables(c)
    assert [test.verdict for test in c.tests] == ["helps"]
    assert not {"calculator", "chains"} & found.keys()
    assert found["accuracy"].columns[-2:] == ["p, above chance", "Picking an option"]
    assert json.dumps(as_json(c), allow_nan=False)


def test_when_only_the_models_differ_they_get_the_verdict():
    c = compared(arm("small", "cot", right(2)), arm("large", "cot", right(18)))
    (sentence,) = verdicts(c)
    assert sentence.startswith("large is 80.0 points above small in accuracy")
    assert (claims.secondary_model_verdicts(c), tables(c)["verdicts"].rows[-1][-1]) == (
        [],
        "higher",
    )


def test_conditions_with_one_verdict_share_a_sentence():
    conditions = {"standard": STANDARD, "a": COT, "b": prompt_of(EXEMPLARS, system="Hi.").condition}
    conditions["c"] = replace(COT, variant="more")
    c = compared(*(arm("m", name, right(2)) for name in conditions), conditions=conditions)
    (sentence,) = verdicts(c)
    assert sentence.startswith(
        "m: too few problems to tell whether a, b and c differ from standard"
    )


def test_each_undecided_test_has_its_own_number_of_problems():
    replies = {"standard": right(20, 40), "a": right(24, 40), "b": [WRONG] * 9 + right(19, 31)}
    c = compared(*(arm("m", name, each) for name, each in replies.items()))
    few, many = (test.problems_needed for test in c.tests if test.primary)
    assert few < 200 < 2000 < many
    assert (
        f"About {few} problems in all would decide it for a and {many:,} for b." in verdicts(c)[0]
    )


def test_why_nothing_can_be_tested():
    assert "only the control, standard, has" in verdicts(compared(arm("m", "standard", [RIGHT])))[0]
    assert "applies to none" in verdicts(pair([RIGHT], [RIGHT], measure="follows_chain"))[0]


def test_every_table_fits_a_narrow_terminal_whole(monkeypatch):
    screen = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=60)
    monkeypatch.setattr(printing, "out", screen)
    for table in tables(pair(right(2), [CHAIN] * 20)).values():
        with screen.capture() as shown:
            printing.print_table(table)
        header, *rows = table.as_text_rows()
        whole = [*" ".join(header).split(), *(cell for row in rows for cell in row)]
        assert [each for each in whole if each not in shown.get()] == []
        assert max(map(len, shown.get().splitlines())) <= 60
