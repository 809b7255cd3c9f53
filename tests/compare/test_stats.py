import numpy as np
import pytest

from cotstudy.compare.contrasts import contrasts
from cotstudy.compare.study import Arm, Study
from cotstudy.records import Problem, Reply, Segment
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.chance import chance
from cotstudy.scoring.metrics import cost_metrics
from cotstudy.stats.estimates import proportion, ratio
from cotstudy.stats.paired import holm, paired


def discordant(only_control, only_condition, size=500):
    control = [1] * only_control + [0] * (size - only_control)
    condition = [0] * (size - only_condition) + [1] * only_condition
    return paired(dict(enumerate(control)), dict(reversed(list(enumerate(condition)))))


def attempt(text, gold=1, question="?"):
    return Attempt(Problem(question, gold), [Reply([Segment(text, True)])], ())


def test_mcnemar():
    result = discordant(15, 3)
    assert (round(result.p, 4), result.difference) == (0.0075, -0.024)
    assert result.low < result.difference < result.high < 0
    nothing = discordant(0, 0)
    assert (nothing.p, nothing.low < 0 < nothing.high) == (1, True)


def test_wilson_and_holm():
    estimate = proportion([1] * 16 + [0] * 484)
    assert (estimate.low, estimate.high) == pytest.approx((0.0198, 0.0513), abs=1e-4)
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])


def test_a_rate_resamples_whole_problems():
    clustered = ratio([(10, 10)] * 5 + [(0, 10)] * 5)
    assert (clustered.value, clustered.high - clustered.low > 0.5) == (0.5, True)


def test_shares_get_a_paired_test():
    control = dict.fromkeys(range(20), 0.25)
    assert paired(control, dict.fromkeys(range(20), 0.5)).p < 0.001
    assert paired(control, {n: 0.25 + (-1) ** n / 10 for n in range(20)}).p > 0.9


@pytest.mark.parametrize(("rates", "least", "most"), [((0.3, 0.3), 0, 0.05), ((0.2, 0.7), 0.9, 1)])
def test_how_often_a_difference_is_claimed(rates, least, most, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # statsmodels' Holm calls it every time
    rng, trials = np.random.default_rng(0), 300
    replies = [[attempt(text, question=f"q{n}") for text in "01"] for n in range(60)]
    claims = 0
    for _ in range(trials):
        arms = [
            Arm(model, name, None, [pair[int(rng.random() < rate)] for pair in replies])
            for model in "abc"
            for name, rate in zip(("standard", "cot"), rates, strict=True)
        ]
        claims += any(each.is_finding for each in contrasts(Study("", arms, "standard", ("cot",))))
    assert least <= claims / trials <= most


def test_chance():
    constant = chance([attempt("1", gold, f"1 or 7? {'x' * gold}") for gold in (1, 2, 3, 4)])
    assert (constant.shuffled, constant.p, constant.copying) == (0.25, 1, 0.125)
    assert chance([attempt(str(gold), gold, "x" * gold) for gold in range(10)]).p < 0.001


def test_the_time_split():
    segment = Segment("He has 3. He has 3.", True, "length", [2, 9, 12, 19], [1, 2, 4, 8], 16)
    metrics = cost_metrics([Attempt(Problem("?", 3), [Reply([segment])], ())])
    seconds = [metrics[f"time/{part}_seconds"] for part in ("prompt", "useful", "loop", "total")]
    assert (seconds, metrics["tokens/loop_share"]) == ([16, 3, 12, 31], 0.5)
