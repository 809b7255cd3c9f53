from fractions import Fraction

from cotstudy.records import Problem, Reply, Segment
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.chance import chance
from cotstudy.scoring.metrics import cost_metrics


def attempt(text, gold=1, question="?"):
    return Attempt(Problem(question, Fraction(gold)), [Reply([Segment(text, True)])], ())


def test_chance():
    constant = chance([attempt("1", gold, f"1 or 7? {'x' * gold}") for gold in (1, 2, 3, 4)])
    assert (constant.shuffled, constant.p, constant.copying) == (0.25, 1, 0.125)
    assert chance([attempt(str(gold), gold, "x" * gold) for gold in range(10)]).p < 0.001


def test_the_time_split():
    segment = Segment("He has 3. He has 3.", True, "length", [2, 9, 12, 19], [1, 2, 4, 8], 16)
    metrics = cost_metrics([Attempt(Problem("?", 3), [Reply([segment])], ())])
    seconds = [metrics[f"time/{part}_seconds"] for part in ("prompt", "useful", "loop", "total")]
    assert (seconds, metrics["tokens/loop_share"]) == ([16, 3, 12, 31], 0.5)
