import json
import random
import re
from fractions import Fraction
from pathlib import Path

import pytest
from helpers import PENCILS, PENCILS_CHAIN

from cotstudy import analyze_text
from cotstudy.kinds import KINDS
from cotstudy.reader.analysis import Chain, Context
from cotstudy.reader.arithmetic.equations import find_equations
from cotstudy.reader.loops import find_loops
from cotstudy.reader.marks import corrected_equations, highlighted_pieces
from cotstudy.reader.numbers import parse_number

CASES = [
    json.loads(line)
    for name in ("cases.jsonl", "modern_cases.jsonl", "reply_cases.jsonl")
    for line in Path(__file__).with_name(name).read_bytes().splitlines()
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"][:40])
def test_worked_cases(case):
    kind = case.get("kind") if "fault" in case else None
    found = analyze_text(case["text"], question=case["question"], gold=case.get("gold"), kind=kind)
    found["equations"] = [equation["true"] for equation in found["equations"]]
    assert {key: found[key] for key in case["expect"]} == case["expect"]


def test_the_pencils_chain():
    found = analyze_text(PENCILS_CHAIN, question=PENCILS, gold="<<9-5=4>> #### 4")
    assert [equation["true"] for equation in found["equations"]] == [False, True]
    assert (found["right_expressions"], found["right_steps"]) == (1, 0)
    assert found["leaks"] == [
        {"phrase": "2 more", "text": "After losing 2 more, he had", "sources": [7]}
    ]
    assert (found["correct"], found["wrong_reason"], found["calculator_answer"]) == (True, True, 2)


@pytest.mark.parametrize(
    ("text", "truths"),
    [
        ("so (3 + 4 = 7) in all", [True]),
        ("Day 2 = 3 + 4 = 7", [True]),
        ("2 * 60 = 120 minutes = 2 hours", [True]),
        ("3 + 4 = 7 * 2 = 14", [True, True]),
        ("- 3 + 4 = 7", [True]),
        ("5 - -3 = 8", [True]),
        ("-(2 + 3) * 2 = -10", [True]),
        ("1 1/2 / 1/2 = 3", [True]),
        ("1/4 + 1/2 = 3/4", [True]),
        ("1/4 = 25% and 1/4 * 100 = 25%", [True, True]),
        ("2 / 3 = 0.67. 2 / 3 = 0.69.", [True, False]),
        ("$15/hour * 3 hours = $45", [True]),
        ("9 minus 5 is 4", [True]),
        ("16 - 3 = <<16-3=13>>13", [True]),
        ("x + 3 + 4 = 9", []),
        ("2g + 80 - 4g = 70", []),
        ("9x-21=339", []),
        ("20% of 50 + 3 = 13", [True]),
        ("2(3 + 4) = 14", [True]),
        ("3:30 - 1:00 = 2:30", []),
        ("2^3 + 1 = 9", [True]),
        ("3 + 4 = 7x", []),
        ("the other 1/3 is 20", []),
        ("4 cats + his 1 dog + 1 bird = 6", [True]),
        ("(" * 25 + "1 + 1" + ")" * 25 + " = 2", []),
    ],
)
def test_equations(text, truths):
    assert [equation.true for equation in find_equations(text)] == truths


@pytest.mark.parametrize(
    ("text", "leaks"),
    [
        ("He gets 2 more.", [("2 more", [2, 7])]),
        ("Sam has 9 lollipops.", [("lollipops", [4])]),
        ("He gave Denny 5.", [("denny", [4])]),
        ("Sam started with 9 pencils. After losing 5, he had 9 - 5 = 4. The answer is 4.", []),
        ("He had 12. The answer is 39.", []),
        ("9 - 7 = 2. He has 2 more.", []),
    ],
)
def test_leaks(text, leaks):
    found = analyze_text(text, question=PENCILS)["leaks"]
    assert [(leak["phrase"], leak["sources"]) for leak in found] == leaks


@pytest.mark.parametrize(("question", "leak_count"), [("Sam has $9.", 0), ("Sam has 9 pens.", 1)])
def test_a_symbol_in_the_question_accounts_for_its_word(question, leak_count):
    assert len(analyze_text("Sam has 9 dollars.", question=question)["leaks"]) == leak_count


REASONING_IN_WORDS = (
    "Let me lay the pencils out in a row, and cross out one for each that was lost. The first "
    "is the red one, then the green and the blue, and after those the two yellow ones. That leaves "
    "the black pencils at the far end of the row, which I can now count from left to right."
)


@pytest.mark.parametrize(
    ("question", "text", "answer"),
    [
        (PENCILS, "Step 1: He has 7 pencils.\nStep 2: Count them again.", 7),
        (PENCILS, "Step 1: He has 7 pencils.\n\n### Step 2", 7),
        (PENCILS, "Step 1: 4", 4),
        ("Which step is wrong?", "Step 2: it adds what was lost.", 2),
    ],
)
def test_the_number_of_a_step_is_no_answer(question, text, answer):
    assert Chain(text, Context(question, Fraction(4))).answer == answer


@pytest.mark.parametrize(
    ("steps", "right_steps"), [(["9 - 5"], 1), (["Al is taller than Bo."], None)]
)
def test_only_calculations_are_reference_steps(steps, right_steps):
    chain = Chain("9 - 5 = 4.", Context(PENCILS, Fraction(4), steps))
    assert chain.as_dict()["right_steps"] == right_steps


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("So he has 9. So he has 9. So he", "unfinished"),
        ("He lost 5. How many did he have?", "unfinished"),
        ("The answer is 5.", "copied"),
        ("The answer is 7.", "guessed"),
        ("He had pencils, and he lost some. The answer is 7.", "guessed"),
        (f"{REASONING_IN_WORDS} The answer is 7.", "other"),
        (f"<think>{REASONING_IN_WORDS}</think>The answer is 5.", "other"),
        ("9 - 5 = 6. The answer is 6.", "arithmetic"),
        ("9 - 5 = 4. The answer is 7.", "ignored chain"),
        ("9 - 5 = 4. 4 - 2 = 2. The answer is 2.", "other"),
        ("9 + 5 = 14. The answer is 14.", "other"),
        ("9 - 5 = 4. The answer is 4.", None),
    ],
)
def test_error_kinds(text, kind):
    found = analyze_text(text, question=PENCILS, gold=4)
    assert (found["error_kind"], found["wrong_reason"]) == (kind, False)


@pytest.mark.parametrize(
    ("words", "kind"), [("After losing 2 more, he had", "invented number"), ("2 more go:", "other")]
)
def test_a_number_is_invented_if_it_comes_with_an_exemplars_words(words, kind):
    exemplars = ("After losing 2 more, he had 35 - 2 = 33.", "Al has 3 cups.", "Bo sings.")
    context = Context(PENCILS, Fraction(4), exemplars=exemplars)
    assert Chain(f"9 - 5 = 7. {words} 7 - 2 = 3. The answer is 3.", context).error_kind == kind


def test_a_loop_is_its_repeats():
    text = "Al had 8. So 8 - 2 = 5. So 8 - 2 = 5. So 8 - 2 = 5. The answer is 5."
    chain = Chain(text, Context())
    assert [(text[each.start : each.end], each.repeats) for each in chain.loops] == [
        (" So 8 - 2 = 5. So 8 - 2 = 5.", 2)
    ]
    assert (len(chain.equations), len(chain.own_unlooped_equations)) == (3, 1)


def test_a_step_is_right_in_either_order_only_for_addition():
    context = Context(steps=["9 + 5", "14 - 3"])
    chain = Chain("5 + 9 = 14. 3 - 14 = 11.", context)
    assert [equation.text for equation in chain.right_expressions] == ["5 + 9 = 14"]


def test_random_expressions_agree_with_exact_arithmetic():
    rng = random.Random(0)

    def build(depth):
        if not depth or rng.random() < 0.2:
            number = rng.randint(1, 2000)
            return rng.choice([f"{number}", f"{number:,}", f"${number}"]), number
        (left, a), (right, b) = build(depth - 1), build(depth - 1)
        sign, value = rng.choice([("+", a + b), ("-", a - b), ("*", a * b), ("x", a * b)])
        return f"({left} {sign} {right})", value

    for _ in range(300):
        (left, a), (right, b), error = build(3), build(2), rng.choice([0, 1])
        (equation,) = find_equations(f"So we get {left} + {right} = {a + b + error} cups.")
        assert (equation.true, equation.true_value) == (not error, a + b)


@pytest.mark.slow
def test_any_text_is_analysed_and_its_marks_spell_it():
    rng = random.Random(0)
    parts = [
        *"0123456789()+-*/=.,%$x \n^−",
        " = ",
        " is ",
        "The answer is ",
        "\\boxed{",
        "}",
        "1/0",
    ]
    parts += ["9" * 120, " 2 more", "é", "٣", "²", "####", "<<", ">>", " 1 1/2", " - "]
    parts += [
        " 250",
        ":",
        " : ",
        "。",
        "答案是",
        "\ud83d",
        "\ufffd",
        "<think>",
        "</think>",
        "</s>",
        "**",
        "\\frac{",
    ]
    for _ in range(3000):
        text = "".join(rng.choices(parts, k=rng.randint(0, 25)))
        kind = KINDS[rng.choice(["number", "number", "choice", "yes-no", "text"])]
        gold = Fraction(2) if kind.is_arithmetic else "B"
        context = Context("2?", gold, ["1 + 1"], ("Q\nHe has 2 more.",), kind=kind)
        chain = Chain(text, context, rng.choice([0, 0, 5]), rng.choice([None, True, False]))
        assert "".join(piece.text for piece in highlighted_pieces(chain)) == chain.plain.text
        assert bool(corrected_equations(chain)) == any(chain.corrections)
        json.dumps(chain.as_dict(), allow_nan=False)


@pytest.mark.parametrize("unit", [".", "!", "(", "1 + ", "1 = ", "The answer is "])
def test_a_long_text_of_one_unit_is_one_loop(unit):
    """tools/scorer_properties.py times such texts."""
    loop = unit * (30_000 // len(unit))
    found = analyze_text(f"3 + 4 = 8.\n{loop}\n2 + 5 = 7. The answer is 7.")
    ((start, end),) = found["loops"]
    assert start - len("3 + 4 = 8.\n") in range(1, 2 * len(unit) + 1)
    assert end == len(f"3 + 4 = 8.\n{loop}")
    assert [each["true"] for each in found["equations"]] == [False, True]
    assert (found["answer"], found["answer_source"]) == (7, "stated")


@pytest.mark.slow
def test_agrees_with_openais_labels(public_data):
    lines = (public_data / "gsm8k_example_model_solutions.jsonl").read_bytes().splitlines()
    agreed = [
        (Chain(each["solution"], Context(row["question"])).answer == gold) == each["is_correct"]
        for row in map(json.loads, lines)
        for gold in [parse_number(row["ground_truth"].rpartition("A:")[2])]
        for each in row.values()
        if isinstance(each, dict)
    ]
    assert agreed == [True] * 5276


@pytest.mark.slow
def test_reads_gsm8ks_own_solutions(public_data):
    lines = (public_data / "gsm8k_test.jsonl").read_bytes().splitlines()
    texts = [re.sub("<<.*?>>", "", json.loads(line)["answer"]) for line in lines]
    truths = [equation.true for text in texts for equation in find_equations(text)]
    assert len(truths) >= 3400
    assert sum(truths) >= 0.99 * len(truths)
    assert sum(bool(find_loops(text)) for text in texts) <= 0.01 * len(texts)


@pytest.mark.parametrize("share", ["one thİrd", "one ſixth"])
def test_a_letter_that_only_resembles_an_english_one_makes_no_share(share):
    assert Chain(f"3 + {share} of 12 = 7", Context()).equations == []
