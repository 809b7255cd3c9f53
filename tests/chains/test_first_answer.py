import pytest

from cotstudy.chains.first_answer import first_answer
from cotstudy.records import Problem, Reply, Segment
from cotstudy.scoring.attempt import Attempt

QUESTION = "Sam has 9 pens and 3 bags, and loses 5 pens. How many?\n(A) red\n(B) blue\n(C) green"


def attempt(thinking, answer, kind="number", **counts):
    text = f"<think>{thinking}</think>\nThe answer is {answer}."
    return Attempt(Problem(QUESTION, kind=kind), [Reply([Segment(text, True, **counts)])], ())


@pytest.mark.parametrize(
    ("kind", "answer", "marked"),
    [
        ("number", "4", "There are 4 steps. So 4 of 9 it may be. 9 - 5 = «4». Yes, 9 - 5 = 4."),
        ("number", "4", "2 + 2 = 4 + 0. Is it 4? 9 minus 5 is «4»."),
        ("number", "4", "It is 14, or 4.5. He would have 4 times 2. So he keeps «4» pens."),
        ("number", "3", "So he has 3 bags. There are 3. Then 9 / 3 equals «3»."),
        ("number", "1200", "That makes $«1,200» in all."),
        ("number", "4", "The user says that it is 4. \\(\\boxed{«4»}\\)"),
        ("choice", "(B)", "Option B says blue. If the answer is B, fine. «So B fits best.» B!"),
        ("choice", "(B)", "The answer was given as (B). So it is not B. «The answer is (B).»"),
        ("yes-no", "no", "Is it no? There are no bags. «So the answer is no.» Yes, no."),
        ("math", "\\frac{1}{2}", "Take 1/3. «So x = 1/2.» Check it."),
        ("text", "Paris", "Paris or Lyon. «So it must be Paris.» Right."),
    ],
)
def test_the_answer_is_found_where_it_is_first_a_result(kind, answer, marked):
    chain = attempt(marked.replace("«", "").replace("»", ""), answer, kind).chain
    start = len("<think>") + marked.index("«")
    assert first_answer(chain) == (start, start + marked.index("»") - marked.index("«") - 1)


def measured(*arguments, **counts):
    values = attempt(*arguments, **counts).values
    return values.get("first_answer_at"), values.get("tokens_after_answer")


def test_the_share_needs_only_the_text_and_the_tokens_a_count():
    thinking = "9 - 5 = 4" + ". Fine" * 15
    share, tokens = measured(thinking, "4")
    assert (share, tokens) == (pytest.approx(0.1, abs=0.01), None)
    assert measured(thinking, "4", token_ends=list(range(2, 132, 2)))[1] == (15 * 6 + 8) // 2
    assert measured(thinking, "4", tokens=2 * len(attempt(thinking, "4").text))[1] == 2 * 98


def test_an_answer_that_is_not_found_is_late_only_if_it_never_occurs():
    assert measured("Let me see.", "4", tokens=9) == (1, 0)
    assert (
        measured("Four, perhaps.", "4") == measured("Blue is nice.", "(B)", "choice") == (None,) * 2
    )
    assert measured("", "4") == (None, None)
