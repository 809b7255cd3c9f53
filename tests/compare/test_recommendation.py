"""The one setting that is recommended, what it risks, and the step that would settle it."""

import json
import re
from dataclasses import replace

import pytest
from helpers import prompt_of, write
from scripted_runs import reply, right, run, wrong

from cotstudy.cli import printing
from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.experiment.load import load_experiment
from cotstudy.report.answer import first_screen_verdicts, headline_verdicts, secondary_verdicts
from cotstudy.report.figures import FIGURES
from cotstudy.report.findings import as_json
from cotstudy.report.first_screen import count_numbers
from cotstudy.report.recommendation import recommendation_verdicts
from cotstudy.report.wording import format_money
from cotstudy.scoring.cost import Prices
from cotstudy.settings import Method, Price, Sweep


def setting(model, condition, tokens, misses=(), price=None, currency="USD", size=100, **fields):
    """Return a run that is wrong on the problems in `misses`. `price` is for its output."""

    def reply_to(number):
        return (wrong if number in misses else right)(number, tokens=tokens)

    prices = Prices(Price(input=0, output=price, currency=currency) if price else None)
    return replace(run(condition, reply_to, size=size, **fields), model=model, prices=prices)


def compared(*arms, **settings):
    control, *others = dict.fromkeys(arm.condition for arm in arms)
    return compare_study(Study("e", list(arms), control, tuple(others), **settings))


def advice(comparison):
    (verdict,) = recommendation_verdicts(comparison)
    return f"{verdict.claim} {verdict.evidence}"


def efforts(*names):
    plain = prompt_of([], chat=True).condition
    return {
        name: replace(plain, name=name, wording=plain.wording.model_copy(update={"thinking": name}))
        for name in names
    }


@pytest.fixture(scope="module")
def two_models():
    arms = [
        setting("pro", "high", 2000, price=10, size=200),
        setting("pro", "medium", 600, [1], price=10, size=200),
        setting("pro", "low", 200, range(20), price=10, size=200),
        setting("mini", "high", 2000, [2], price=2, size=200),
        setting("mini", "medium", 595, [3], price=2, size=200),
        setting("mini", "low", 200, range(50), price=2, size=200),
    ]
    for result in (result for arm in arms for result in arm.results):
        result.values["thought"] = True
    return compared(*arms, conditions=efforts("high", "medium", "low"))


def test_one_recommendation_covers_all_models(two_models, capsys):
    (verdict,) = first_screen_verdicts(two_models)
    assert str(verdict) == (
        "Use mini at medium effort. It costs 94% less than pro at high effort: $1.19 against "
        "$20.00 for 1,000 problems. Its accuracy is 0.5 points lower on these problems. "
        "Allowing for luck, another setting could be up to 3.4 points better, "
        "which is within your margin."
    )
    printing.print_comparison(two_models, everything=False)
    printed = capsys.readouterr().out
    assert re.search(r"^- (.*)", printed, re.MULTILINE)[1] == str(verdict)
    assert "Holm" not in printed


def test_the_json_has_the_recommendation_and_each_models_cheapest(two_models):
    data = json.loads(json.dumps(as_json(two_models), allow_nan=False))
    expected = {
        "model": "mini",
        "condition": "medium",
        "against": {"model": "pro", "condition": "high"},
        "saving": pytest.approx(1 - 1.19 / 20),
        "difference": -0.005,
        "worst_loss": pytest.approx(0.034, abs=0.0005),
        "shown": True,
    }
    assert {key: data["recommendation"][key] for key in expected} == expected
    assert [entry["condition"] for entry in data["cheapest"]] == ["medium", "medium"]


def test_one_figure_has_all_models_with_their_curves_and_the_frontier(two_models):
    (axes,) = FIGURES["worth"].draw(two_models).axes
    lines = [(line.get_gid(), line.get_xdata()) for line in axes.lines if line.get_gid()]
    assert [(kind, [round(x, 2) for x in xs]) for kind, xs in lines] == [
        ("curve", [0.4, 1.19, 4]),
        ("curve", [2, 6, 20]),
        ("frontier", [0.4, 1.19, 20, 20]),
    ]
    names = [" ".join(label.get_text().split()) for label in axes.texts if label.get_visible()]
    assert (names[0], len(names)) == ("mini at medium effort", 6)
    boxes = [label.get_window_extent() for label in axes.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 6
    assert "in USD" in axes.get_xlabel()


def test_more_candidates_make_the_worst_loss_larger():
    arms = [setting("m", "long", 900), setting("m", "short", 100)]
    poor = [setting("m", f"poor-{number}", 500, range(40)) for number in range(2)]
    few = compared(*arms).decision.recommendation
    many = compared(*arms, *poor).decision.recommendation
    # With no miss in 100 problems, the bound is the exact binomial one at 5% over the candidates.
    assert few.worst_loss == pytest.approx(1 - 0.025 ** (1 / 100))
    assert many.worst_loss == pytest.approx(1 - 0.0125 ** (1 / 100))


def test_the_best_is_recommended_where_nothing_cheaper_will_do():
    comparison = compared(setting("m", "short", 100, range(40)), setting("m", "long", 900))
    assert advice(comparison) == (
        "Use long. It costs 9.0 times as much as short: 900 against 100 tokens a problem. "
        "Its accuracy is 40.0 points higher on these problems. "
        "Even allowing for luck, no other setting is better."
    )
    assert as_json(comparison)["recommendation"]["worst_loss"] == 0


def test_no_accuracy_is_given_up_for_a_saving_that_is_not_shown():
    noisy = run("b", lambda n: (right if n else wrong)(n, tokens=49 + 100 * (n % 2)), size=100)
    assert advice(compared(setting("m", "a", 100), noisy)).startswith(
        "Use a. It costs 1% more than b, though that may be luck"
    )


@pytest.mark.parametrize(
    ("problems", "fields", "step"),
    [
        (
            "{source: arithmetic, steps: [1, 2], per_step: 10}",
            {},
            "copy `problems` from parent.yaml into child.yaml, set `per_step: 135` there, and run",
        ),
        (
            "{source: gsm8k, sample: 20}",
            {},
            "set `sample: 270` (if gsm8k has that many) there",
        ),
        ("mine.csv", {}, "add about 250 problems to mine.csv"),
        ("gsm8k", {"limit": 20}, "run again with --limit 270"),
        (
            "{source: gsm8k, sample: 50}",
            {"limit": 20},
            "there, and run again without --limit",
        ),
        ("gsm8k", {"engine": "imported"}, "import each setting again with about 270 problems"),
    ],
)
def test_too_few_problems_give_a_best_bet_and_the_step_that_settles_it(problems, fields, step):
    write("mine.csv", "question,answer\nOne?,1\n")
    write(
        "parent.yaml",
        f"models: [m]\nproblems: [{problems}]\nconditions: {{a: {{exemplars: none}}}}",
    )
    file = load_experiment(write("child.yaml", "extends: parent.yaml"))
    fields = {"engine": "server", "size": 20, "price": 10} | fields
    arms = [setting("m", "long", 900, **fields), setting("m", "short", 100, **fields)]
    for result in (result for arm in arms for result in arm.results):
        object.__setattr__(result.problem, "problem_set", file.problems[0].title)
    comparison = compared(*arms, file=file)
    text = advice(comparison)
    assert text.startswith("Use short. It costs 89% less than long")
    assert "up to 16.8 points better. So it is only the best bet, not yet shown" in text
    assert step in text
    assert text.endswith("which costs about $2.50.")  # 250 more problems, at a cent for both runs
    assert count_numbers(text) <= 11
    assert as_json(comparison)["recommendation"]["shown"] is False
    assert not any("would decide" in verdict.evidence for verdict in headline_verdicts(comparison))


@pytest.mark.parametrize(("method", "has_estimate"), [("two-pass", True), ("resample", False)])
def test_no_cost_is_promised_for_a_method_whose_calls_are_not_all_counted(method, has_estimate):
    arms = [setting("m", "long", 900, size=20), setting("m", "short", 100, size=20)]
    condition = replace(prompt_of([]).condition, method=Method(name=method))
    text = advice(compared(*arms, conditions={"short": condition}))
    assert "To settle it" in text
    assert ("which takes about" in text) == has_estimate


def cut_off(number):
    return reply("First we", "length", tokens=900) if number < 20 else right(number, tokens=900)


@pytest.mark.parametrize(
    ("arms", "label"),
    [
        (lambda: [run("long", cut_off, 100), setting("m", "b", 9, range(20))], "replies cut off"),
        (lambda: [setting("m", name, 9, range(100)) for name in "abc"], "no reply is right"),
        (lambda: [setting("m", name, 9, range(98)) for name in "ab"], "at chance"),
        (
            lambda: [setting("m", "a", 9, price=1), setting("n", "a", 9, price=2, currency="EUR")],
            "different currencies",
        ),
    ],
)
def test_cannot_tell_recommends_nothing(arms, label):
    comparison = compared(*arms())
    assert comparison.decision.threat.label == label
    assert as_json(comparison)["recommendation"] is None
    assert advice(comparison).startswith("Cannot tell which setting to use. That is because")


def test_cannot_tell_is_said_once_for_all_conditions_and_models():
    arms = [setting(model, name, 9, range(9), size=9) for model in "mn" for name in "abc"]
    comparison = compared(*arms)
    (verdict,) = headline_verdicts(comparison)
    assert verdict.claim == "m and n: cannot tell whether b and c differ from a in accuracy."
    assert verdict.evidence.count("no reply") == 1
    assert "cheapest" not in str(secondary_verdicts(comparison))


def test_a_rivals_few_cut_off_replies_count_in_the_worst_loss():
    def long_run(reply_to_first):
        return run("long", lambda n: right(n, tokens=900) if n else reply_to_first, size=200)

    short = setting("m", "short", 100, [0], size=200)
    finished = compared(long_run(wrong(0, tokens=900)), short).decision.recommendation
    unfinished = compared(long_run(cut_off(0)), short).decision.recommendation
    assert finished.worst_loss < unfinished.worst_loss < 0.05


def test_variants_and_seeds_are_not_alternatives():
    plain = prompt_of([]).condition
    arms = setting("m", "a", 900), setting("m", "b", 100)
    for other in (
        replace(plain, variant="v"),
        replace(plain, sweep=Sweep("s", "decoding.seed", "1")),
    ):
        assert compared(*arms, conditions={"a": plain, "b": other}).decision is None
    assert compared(*arms, measure="tokens").decision is None


def test_without_costs_the_highest_score_is_recommended():
    comparison = compared(setting("m", "a", None, range(30)), setting("n", "a", None))
    assert headline_verdicts(comparison)[0].claim == "Use n."
    assert as_json(comparison)["recommendation"]["saving"] is None


@pytest.mark.parametrize(("tokens", "is_reversed"), [(900, True), (300, False)])
def test_a_lower_price_for_a_token_can_cost_more(tokens, is_reversed):
    comparison = compared(
        setting("pro", "a", 100, price=10), setting("flash", "a", tokens, price=2)
    )
    sentence = (
        "flash has a lower price for a token than pro, and yet costs more. Its tokens are 78% "
        "cheaper, but here it used 8.3 times as many, and so cost 80% more than the other."
    )
    assert [str(verdict) for verdict in first_screen_verdicts(comparison)[1:]] == [
        sentence
    ] * is_reversed


def test_tokens_that_were_billed_past_a_stop_string_count_in_a_reversal():
    flash = run("a", lambda number: right(number, tokens=100, billed_tokens=900), size=100)
    flash = replace(flash, model="flash", prices=Prices(Price(input=0, output=2, currency="USD")))
    comparison = compared(setting("pro", "a", 100, price=10), flash)
    assert "Its tokens are 78% cheaper" in str(first_screen_verdicts(comparison)[-1])


@pytest.mark.parametrize(
    ("amount", "currency", "text"),
    [
        (20, "usd", "$20.00"),
        (0.0042, "EUR", "€0.0042"),
        (1234.5, "CHF", "1,234 CHF"),
        (3, "¥", "¥3.00"),
    ],
)
def test_money_has_its_currency(amount, currency, text):
    assert format_money(amount, currency) == text
