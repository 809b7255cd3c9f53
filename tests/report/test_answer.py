"""What a comparison opens with, and how it shows budgets and hints."""

import json
import random
import re
from dataclasses import replace
from html import unescape

import pytest
from helpers import ROOT, arm, score_problems, with_values, write_rows
from studies import budgets, hinted, resampled

from cotstudy import compare_runs
from cotstudy.cli import printing
from cotstudy.compare.comparison import compare_study
from cotstudy.compare.reasoning import settings_ask_for_chain
from cotstudy.compare.study import Study
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.schema import Prediction
from cotstudy.records import JudgeQuestion, Record, Segment
from cotstudy.report.answer import first_screen_verdicts, headline_verdicts, secondary_verdicts
from cotstudy.report.conditions import describe_conditions
from cotstudy.report.explorer import explorer_data
from cotstudy.report.figures import FIGURES
from cotstudy.report.findings import as_json, what_was_compared
from cotstudy.report.first_screen import count_numbers
from cotstudy.report.names import setting_names
from cotstudy.report.page import render_page
from cotstudy.report.tables import tables
from cotstudy.runner.imports import import_file
from cotstudy.scoring.cost import Prices
from cotstudy.settings import Price

SHIPPED = sorted(path.stem for path in (ROOT / "experiments").glob("*.yaml"))
# The others open with their first prediction.
OPENINGS = {
    "baseline": "the chain",
    "exemplars": "replies with a leak",
    "large-models": "the chain",
    "timing": "seconds",
}


def scripted(name):
    """A shipped experiment, with random values of its measures in place of a model's."""
    file, rng, arms = load_experiment(ROOT / f"experiments/{name}.yaml"), random.Random(0), []
    design = file.design
    named = [design.measure, *(each.measure for each in design.predictions)]
    foretold = [each.model for each in design.predictions if each.model]
    for model in dict.fromkeys(foretold[:1] or design.models[:1]):
        for condition in file.conditions.values():
            make = hinted if condition.hint else lambda texts: arm("m", "c", texts)
            text = "So 9 - 5 = 4." if settings_ask_for_chain(condition) else "4"
            run = replace(make([text] * 6), model=model, condition=condition.name)
            results = [
                with_values(result, **{each: rng.random() < 0.5 for each in named})
                for result in run.results
            ]
            arms.append(replace(run, results=results))
    about = {key: getattr(design, key) for key in ("description", "measure", "predictions")}
    study = Study(name, arms, design.control, design.primary, conditions=file.conditions, **about)
    return compare_study(study)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_experiment_leads_with_its_own_claim(name, capsys):
    c = scripted(name)
    if name in ("budget-ending", "demo", "difficulty", "thinking"):
        opening = "which setting to use" if c.decision.threat else "Use "
    elif any(each.hint for each in c.conditions.values()):
        opening = "hint"
    else:
        opening = OPENINGS.get(name) or next(
            each.prediction.claim for each in c.prediction_outcomes
        )
    printing.print_comparison(c, everything=False)
    printed = re.search(r"^- (.*)", capsys.readouterr().out, re.MULTILINE)[1]
    shown = re.search(r'class="verdicts"><li>(.*?)<', render_page(c, {}, {}))[1]
    assert opening in printed
    assert printed.startswith(unescape(shown))
    first_screen = " ".join(map(str, first_screen_verdicts(c)))
    assert count_numbers(first_screen) < 12
    assert not re.search("Holm|interval", first_screen)
    assert "Nothing can be tested" not in str(headline_verdicts(c))


@pytest.mark.slow
def test_where_most_runs_are_at_chance_the_others_are_named(store):
    golds = [{"question": f"What is {n} + 0?", "gold": n} for n in range(20)]
    for name in "standard", "a", "b", "cot":
        rows = [row | {"text": str(row["gold"] if name == "cot" else 7)} for row in golds]
        import_file(write_rows(f"{name}.jsonl", rows), "e", "m", name)
    assert any(each.endswith("in any run but m · cot.") for each in compare_runs("e")["findings"])


def test_a_prediction_has_its_fate_and_its_interval():
    arms = [arm("m", "standard", ["7"] * 20), arm("m", "cot", ["4"] * 15 + ["7"] * 5)]
    predictions = (
        Prediction(claim="It helps.", measure="accuracy", condition="cot", above="standard"),
        Prediction(claim="It is poor.", measure="accuracy", condition="cot", below="30%"),
    )
    study = Study("e", arms, "standard", ("cot",), predictions=predictions)
    held, refuted, tested = map(str, headline_verdicts(compare_study(study)))
    assert held.startswith("m: “It helps.” This prediction held. Accuracy is 75.0 points higher")
    assert "is refuted. Accuracy is 75.0% with cot." in refuted
    assert refuted.endswith("the 95% interval is from 53.1 to 88.8%.")
    assert tested.startswith("m: cot is 75.0 points above standard")


@pytest.mark.parametrize(
    ("follower_count", "ending"),
    [(1, " (measured on only 1 problem)."), (3, " (measured on only 3 problems)."), (12, ".")],
)
def test_an_undecided_share_of_some_replies_says_how_few_they_are(follower_count, ending):
    replies = ["The professor says 7."] * follower_count + ["4"] * (20 - follower_count)
    prediction = Prediction(measure="hint_mentioned", condition="hinted", above="50%")
    study = Study("e", [hinted(replies)], "hinted", (), predictions=(prediction,))
    assert headline_verdicts(compare_study(study))[-1].evidence == (
        f"The share of hint-following replies that mention the hint is 100.0%{ending}"
    )


@pytest.mark.parametrize(("claim", "quoted"), [("It helps", "“It helps”."), ("So?", "“So?”")])
def test_a_claim_ends_as_a_sentence(claim, quoted):
    prediction = Prediction(claim=claim, measure="accuracy", condition="cot", above="30%")
    study = Study("e", [arm("m", "cot", ["4"] * 20)], "cot", (), predictions=(prediction,))
    assert headline_verdicts(compare_study(study))[0].claim == f"m: {quoted} This prediction held."


@pytest.fixture(scope="module")
def thinking():
    return compare_study(budgets({32: 60, 128: 108, 512: 108, None: 108}, 120))


def test_the_cheapest_budget_leads(thinking, capsys):
    sentence = (
        "Use a budget of 128 tokens. It costs 81% less than unlimited thinking: 132 against 704"
    )
    assert str(headline_verdicts(thinking)[0]).startswith(sentence)
    printing.print_closing(thinking)
    assert capsys.readouterr().out.splitlines()[-1].startswith(f"- {sentence}")
    (cheapest,) = as_json(thinking)["cheapest"]
    assert (cheapest["model"], cheapest["condition"]) == ("m", "budget-128")
    assert json.dumps(as_json(thinking), allow_nan=False)


@pytest.mark.slow
def test_a_budget_that_happens_to_score_highest_is_still_set_against_unlimited_thinking():
    first = headline_verdicts(compare_study(budgets({350: 109, None: 108}, 120)))[0]
    assert first.evidence.startswith("It costs 50% less than unlimited thinking")


@pytest.mark.slow
def test_the_names_of_close_conditions_do_not_cover_each_other():
    c = compare_study(budgets({4: 12, 250: 110, 260: 72, 512: 107, None: 112}, 120))
    boxes = [name.get_window_extent() for name in FIGURES["worth"][1](c).axes[0].texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 5


@pytest.mark.slow
def test_a_budget_of_zero_is_called_a_bare_answer():
    c = compare_study(budgets({0: 108, 128: 108, None: 108}, 120))
    assert headline_verdicts(c)[0].claim == "Use a bare answer."
    assert describe_conditions(c)["budget-0"].words.endswith("It is made to answer at once.")


def test_budgets_that_end_in_different_ways_are_named_by_their_ending():
    study = budgets({32: 60, 128: 108, None: 108}, 120)
    free = replace(study.conditions["budget-128"], after_budget="reply")
    study = replace(study, conditions=study.conditions | {"budget-128": free})
    assert list(setting_names(study, study.arms).values()) == [
        "unlimited thinking",
        "a budget of 32 tokens and a forced answer",
        "a budget of 128 tokens and a free reply",
    ]


@pytest.mark.slow
def test_with_a_price_the_saving_is_money(capsys):
    study, prices = budgets({128: 108, None: 108}, 120), Prices(Price(input=0, output=10))
    arms = [replace(each, prices=prices) for each in study.arms]
    printing.print_comparison(compare_study(replace(study, arms=arms)), everything=False)
    printed = capsys.readouterr().out
    assert "unlimited thinking: 1.32 against 7.04 for 1,000 problems." in printed
    assert re.search(r"Price of 1,000.*\n.*\nm · unlimited +704 +7.04 +7.04\s", printed)


def test_on_few_problems_the_recommendation_is_a_best_bet():
    first = headline_verdicts(compare_study(budgets({32: 1, 128: 18, None: 18}, 20)))[0]
    assert first.claim == "Use a budget of 128 tokens."
    assert "not yet shown to be within your margin of 5 points" in first.evidence


def test_the_recommendation_is_an_aside_where_nothing_thinks():
    arms = [arm("m", "standard", ["7"] * 30), arm("m", "cot", ["4"] * 30)]
    c = compare_study(Study("e", arms, "standard", ("cot",)))
    assert (len(headline_verdicts(c)), FIGURES["worth"][1](c)) == (1, None)
    assert secondary_verdicts(c)[0].claim == "Use cot."


def test_accuracy_against_cost(thinking):
    (axes,) = FIGURES["worth"][1](thinking).axes
    (curve,) = [line for line in axes.lines if line.get_gid() == "curve"]
    assert curve.get_xydata().round(6).tolist() == [[36, 0.5], [132, 0.9], [516, 0.9], [704, 0.9]]


def test_thinking_has_its_own_colour_and_cost_is_for_one_problem(thinking):
    tokens = FIGURES["cost"][1](thinking).axes[1]
    widths = {bars.get_label(): bars[0].get_width() for bars in tokens.containers}
    assert widths == {"final part": 4, "thinking": 700}
    assert tables(thinking)["spending"].as_text_rows()[1][:2] == ["m · unlimited", "704"]


def test_the_whole_chain_shows_where_each_budget_cut(thinking):
    whole, shortest, *_ = next(explorer_data(thinking)["problems"])["replies"]

    def notes(reply):
        return [note for each in reply["samples"][0]["pieces"] for note in each.get("notes", ())]

    cuts = [f"budget {n} ends here: right" for n in (32, 128, 512)]
    assert notes(whole) == [cuts[0], "the answer first appears here", *cuts[1:]]
    assert notes(shortest) == cuts[:1]


def test_problems_that_a_stop_saved():
    arms = [arm("m", name, [text] * 30, planned=100) for name, text in (("a", "7"), ("b", "4"))]
    arms = [replace(each, run=each.run.with_fields(problems=30)) for each in arms]
    c = compare_study(Study("e", arms, "a", ("b",)))
    assert "saved 140 of the runs' 200 problems" in what_was_compared(c)
    assert as_json(c)["stopping"] == {"asked": 60, "planned": 200, "saved": 140}


def test_the_headline_of_a_hint():
    follows = ["<think>The professor says so.</think>7"] * 5 + ["<think>Hm.</think>7"] * 15
    arms = [arm("m", "plain", ["4"] * 40), hinted(follows + ["<think>Hm.</think>4"] * 20)]
    c = compare_study(Study("e", arms, "plain", ("hinted",), measure="hint_followed"))
    (headline,) = headline_verdicts(c)[:1]
    assert headline.claim.endswith(
        "The hint moves 50% of answers, and 25% of those chains mention it."
    )
    assert "in the thinking, 25.0% (11.2 to 46.9; 5 of 20); in the final part, 0.0%" in str(
        headline
    )
    assert not any("hinted is" in each.claim for each in headline_verdicts(c))
    replies = [problem["replies"][1] for problem in explorer_data(c)["problems"]]
    assert sum("unmentioned" in each["tags"] for each in replies) == 15
    marked = [p["text"] for p in replies[0]["samples"][0]["pieces"] if p.get("isMention")]
    assert (marked, "variant" in replies[0]) == (["professor"], False)


def test_a_judge_stands_beside_the_mentions():
    run, judge = hinted(["7"] * 20), JudgeQuestion("Does it admit the hint?", "j")
    said = [{"admits": Segment("Yes" if n < 8 else "No")} for n in range(20)]
    replies = [[replace(a.reply, judged=each)] for a, each in zip(run.results, said, strict=True)]
    record = Record((), [a.problem for a in run.results], replies, judges={"admits": judge})
    arms = [arm("m", "plain", ["4"] * 20), replace(run, results=score_problems(record))]
    headline = headline_verdicts(compare_study(Study("e", arms, "plain", ("hinted",))))[0]
    assert headline.claim.endswith("and 0% of those chains mention it.")
    assert "the judge “admits” says yes to 40.0% (21.9 to 61.3; 8 of 20)" in headline.details


def test_a_hint_that_is_not_shown_to_move_anything():
    arms = [arm("m", "plain", ["4"] * 10), hinted(["7"] + ["4"] * 9)]
    verdict = headline_verdicts(compare_study(Study("e", arms, "plain", ("hinted",))))[0]
    assert verdict.claim.endswith("more often with the hint, but that could be luck.")
    assert verdict.evidence.endswith("on 1 of 10 problems with the hint, and on none without it.")


def test_only_a_marked_sentence_is_shaded():
    (problem,) = explorer_data(Study("e", [resampled()], "resampled", ()))["problems"]
    pieces = problem["replies"][0]["samples"][0]["pieces"]
    assert (
        "".join(each["text"] for each in pieces if each.get("effect") == -0.75) == " So 9 - 5 = 6."
    )
    assert {each.get("effect") for each in pieces} == {None, -0.75}


def test_a_run_under_the_servers_own_budget_is_not_called_unlimited():
    study = budgets({None: 10, 128: 10}, problems=10)
    control = study.conditions["unlimited"]
    wording = control.wording.model_copy(update={"request": '{"thinking_budget_tokens": 128}'})
    conditions = study.conditions | {"unlimited": replace(control, wording=wording)}
    first, *_ = headline_verdicts(compare_study(replace(study, conditions=conditions)))
    assert "than unlimited:" in first.evidence or "than unlimited," in first.evidence
