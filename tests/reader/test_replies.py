"""Model-written replies of each kind that is easily misread, beside sound ones that look alike."""

import pytest

from cotstudy.kinds import KINDS
from cotstudy.reader.analysis import Chain, Context
from cotstudy.reader.arithmetic.equations import find_equations
from cotstudy.reader.markup import plain_text

QUESTIONS = {
    "number": "A tray holds 6 buns. How many buns are on 7 trays?",
    "choice": "Which is a metal?\n(A) chalk\n(B) wool\n(C) copper\n(D) 4",
}


def read(text, kind="number", gold=None, phrase="", cut_off=None, question=None):
    gold = gold and KINDS[kind].read_gold(gold)
    question = question or QUESTIONS.get(kind, "Well?")
    context = Context(question, gold, kind=KINDS[kind], answer_phrase=phrase)
    return Chain(text, context, cut_off=cut_off)


def answer(*arguments, **settings):
    return read(*arguments, **settings).as_dict()["answer"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ответ: 0,125", 0.125),
        ("Ответ: 12 500,75 руб.", 12500.75),
        ("Ответ — 1\xa0250\xa0000.", 1250000),
        ("Ответ: \\(2{,}5\\)", 2.5),
        ("Die Antwort lautet 1.250,50 Euro.", 1250.5),
        ("La respuesta es 1.250.000. Son 3 pasos.", 1250000),
        ("La réponse est -3,25. Il y a 2 étapes.", -3.25),
        ("Réponse : 1 250 trombones dans 5 boîtes.", 1250),
        ("The answer is 1,25,000.", 125000),
        ("The answer is 1'250.", 1250),
        ("答案是-5。共有3步。", -5),
        ("答：一共有42个。验算用了3步。", 42),
        ("答えは４２です。3つの手順。", 42),
        ("คำตอบคือ ๔๒\nมี 3 ขั้นตอน", 42),
        ("Jibu ni 42. Hatua 3.", 42),
        ("উত্তর হল ৪২। ৩ ধাপ।", 42),
        ("సమాధానం 42. 3 దశలు.", 42),
        ("Antwort: 42.\n\nFrage: Bo hat 3 Hüte.\nAntwort: 3.", 42),
        ("答えは42です。\n問題：3個あります。\n答えは3です。", 42),
        ("Вопрос: сколько булок на 7 подносах?\n6 * 7 = 42. Ответ: 42.", 42),
        ("Ответ: На каждом подносе лежит 6 булок.\n6 * 7 = 42", 42),
        ("The answer is 1,500.", 1500),
        (r"\boxed{a^2}", None),
        (r"\boxed{a + 2}", None),
        ("The answer is 1.500.", 1.5),
        ("The answer is 2 500 ml bottles.", 2),
        ("The answer is 3 100-dollar bills.", 3),
        ("The answer is 3,4,5.", None),
        ("The answer is 42<｜end▁of▁sentence｜>", 42),
        ("There are 42.<|im_end|>\n<|im_start|>user\nAnd on 9?", 42),
        ("Final Answer: With 7 trays, there are 42 buns.", 42),
        ("Final Answer: 7 trays hold **42 buns**.", 42),
        ("The answer is about 6 for the 7 trays.", 6),
        ("7 + 5 = 12, and 12 / 2 = 6, so the 12 buns give 6 each.", 6),
        ("42 / 6 = 7 trays. Check: 6 * 7 = 42. So 7 trays hold the 42 buns.", 42),
        (r"6 * 7 = 42, so it is \boxed{3n - 1}.", None),
        (r"6 * 7 = 42. \boxed{\text{cannot be determined}}", None),
        (r"The answer is \boxed{3\pi}", None),
        (r"The answer is \boxed{x = 5}", 5),
        (r"The answer is \boxed{5 \text{ m/s}}", 5),
        (r"The answer is 42, since \boxed{n = 6t}.", 42),
        (r"\boxed{2^{3}5^{2}}", 200),
        ("So she ends with $2.526e+15.", 2526 * 10**12),
        ("The answer is -1.5E-3.", -0.0015),
        (r"\boxed{4e2}", 400),
        ("The answer is 42e.", None),
        ("Half \ud83d an emoji \ufffd. The answer is 42\ud83d", 42),
    ],
    ids=ascii,
)
def test_a_number(text, expected):
    assert answer(text) == expected


@pytest.mark.parametrize(
    ("text", "truths"),
    [
        ("1,5 * 2 = 3 и 1,5 * 4 = 7", [True, False]),
        ("1 500 + 250 = 1 750. 1 500 + 250 = 1 850.", [True, False]),
        ("(2 + 1,5) * 2 = 7", [True]),
        ("1.500 + 250 = 1.750", []),
        ("1,125 * 8 = 9", []),
        ("3+4=7,7+2=9", []),
        ("12:4=3. 12:4=5. (8 + 4) : 4 = 3", [True, False, True]),
        ("Étape 1 : 5 + 3 = 8", []),
        ("The ratio 3:2 = 5 parts", []),
        ("At 3:30 + 15 = 3:45", []),
        ("一共有6*7=42个，还有3+4=8个", [True, False]),
        ("6 х 7 = 42", [True]),
        ("2.5e+3 * 2 = 5000, and 1 / 3000 = 3.33e-4", [True, True]),
        ("1234567 * 1000 = 1.2e+9", []),
        ("30 - 6 = 3m", []),
        ("30 - 6 = 2ab", []),
        ("30 - 6 = 25kg", [False]),
        ("30 - 6 = 24m", [True]),
        ("Area of 3 x 5 = 4 * 20 = 80", [True]),
        ("Cost of 3 x 5 rugs = 4 * 20 = 90", [False]),
        ("Price of 2 x 4 boards = $80", []),
        ("Half of 2 weeks + 1 day = 7 + 1 = 8", [True]),
        ("He has 3 * (4 + 5) = 3 * 10 = 30", [False]),
        ("3 cats + 4 cats = 7 * 2 = 14", [True, True]),
        ("Sum = 2 * 3 + 4 * 5\nSum = 2 * 3 = 6", [True]),
        ("30+8+4 = 30+8 = 38, then 38 + 4 = 42", [True, True]),
        ("30+8+4 = 30+8 = 38. The answer is 38.", [False]),
        ("Total = 30 + 8 + 5\nTotal = 30 + 8 = 39", [False]),
        ("Total = 30 + 8 + 5\nTotal = 39 + 5\nTotal = 44", [False]),
        (r"2^{3}5^{2} = 200", [True]),
        (r"\frac{1}{2}6 = 3", [True]),
        (r"4\sqrt{4} = 8. x\sqrt{x} = 8", [True]),
        ("$a<<b$ so 3 + 4 = 8 and $b>>c$", [False]),
    ],
)
def test_equations(text, truths):
    assert [each.true for each in find_equations(text)] == truths


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (r"x\sqrt{x} \times\text{y}", "x√x ×y"),
        ("2^{3}5^{2}", "2^(3)5^2"),
        ("$a<<b$ so $b>>c$", "a<<b so b>>c"),
        ("2 * 3 = <<2*3=6>>6", "2 * 3 = 6"),
    ],
)
def test_a_formula_keeps_its_meaning(written, plain):
    assert plain_text(written).text == plain


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"Answer: C. Its power is \boxed{P = I^2 A}.", "C"),
        (r"Answer: C. So \boxed{x = 4}.", "C"),
        (r"Answer: C. It carries \boxed{5 A}, and \boxed{f(a)}.", "C"),
        (r"Answer: C. So \boxed{\rho L / A} and \boxed{B \approx 0}.", "C"),
        (r"So \boxed{x = 4}.", "D"),
        ("(b) Next we find the density of the", None),
        ("Answer: we can discard A and B, so C", "C"),
        ("Final answer: (A) is a rock, so I choose (C).", "C"),
        ("Answer: with A and B ruled out, C", "C"),
        ("The answer is B—it is soft.", "B"),
        ("The answer (A through D) is B.", "B"),
        ("Of options (A)-(D), none fits.", None),
        ("Looking at B, the answer is unclear.", None),
        ("A. First we list them. Then we test each of the", None),
        ("(A) This is a rock.\n(B) This is from sheep.\n(C) This", None),
        ("(a) chalk, which is a soft rock", "A"),
        ("A. It is the only soft one.", "A"),
        ("(a)", "A"),
        ("Answer: (A) and (B) are ruled out, so (C).", "C"),
        ("Answer: it can't be B, so it must be C.", "C"),
        ("Answer: excluding option A, we get option C", "C"),
        ("Answer: rather than (B), I pick (C).", "C"),
        ("Answer: not A, B or D.", None),
        ("答案是C。", "C"),
        ("所以选C。", "C"),
    ],
)
def test_a_choice(text, expected):
    assert answer(text, "choice") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The answer (true or false) is false.", "no"),
        ("Answer (Yes/No): No", "no"),
        ("The answer is almost certainly yes.", "yes"),
        ("The answer is likely to be no.", "no"),
        ("So the answer is, in all likelihood, no.", "no"),
        ("The answer is probably not true.", "no"),
        ('The answer is most probably "Yes".', "yes"),
        ("The answer is no in general.", "no"),
        ("The answer is a definite yes!", "yes"),
        ("No they cannot", "no"),
        ("Probably not.", "no"),
        ("答案是否定的。", "no"),
        ("The answer is maybe yes, maybe no.", None),
        ("No stones cannot swim.", "no"),
        ("Yes ducks can. They have webbed feet.", "yes"),
        ("Yes</s>", "yes"),
        ("No<turn|>", "no"),
        ("Нет, камень тонет.", "no"),
        ("Oui, bien sûr. Il nage.", "yes"),
        ("Die Antwort ist nein.", "no"),
        ("La respuesta es sí.", "yes"),
        ("答案是：不是。", "no"),
        ("是的，鸭子会游泳。", "yes"),
        ("答えはいいえです。", "no"),
        ("คำตอบคือ ไม่ใช่", "no"),
        ("উত্তর: হ্যাঁ", "yes"),
        ("It is true that ducks swim, but stones sink.", None),
        ("There is no reason why not.", None),
        ("No coins are left.", None),
        ("Yesterday it rained.", None),
        ("It is hard to say yes or no.", None),
        ("The answer is not necessarily true.", None),
        ("The answer is no longer known.", None),
        ("Да и камень тонет в воде.", None),
    ],
)
def test_yes_or_no(text, expected):
    assert answer(text, "yes-no") == expected


@pytest.mark.parametrize(
    ("text", "gold", "is_right"),
    [
        ("The answer is Washington, D.C. It is on a river.", "Washington D.C.", True),
        ("The answer is J. R. R. Tolkien.", "J. R. R. Tolkien", True),
        ("John F. Kennedy", "John F. Kennedy", True),
        ("The answer is Roe v. Wade.", "Roe v. Wade", True),
        ("The answer is Dr. Who. Ask me more.", "Dr Who", True),
        ("The answer is vitamin C. It is in lemons.", "Vitamin C", True),
        ("The answer is Lima. Peru has a coast.", "Lima", True),
        ('The answer is "Stop! Go".', "Stop! Go", True),
        ("The answer is Panic! at the Disco.", "Panic! at the Disco", True),
        ('{"answer": "One. Two"}', "One. Two", True),
        ("The answer is Cafe\u0301.", "Café", True),
        ("The answer is 1914–1918.", "1914-1918", True),
        ("The answer is ant, bee, cat.", "ant bee cat", True),
        ("So the answer is ) ] }.", ")]}", True),
        ("> ) ]", "> ) ]", True),
        ("The answer is [1,2]", "[1, 2]", True),
        ("The answer is Lima.\n\nFinal Answer\nThe", "Lima", True),
        ("The answer is (1, 2)", "[1, 2]", False),
        ("The answer is ] )", ") ]", False),
        ("The answer is C", "C++", False),
        ("The answer is __init__.", "__init__", True),
        ("The answer is init", "__init__", False),
        ("The answer is __Lima__.", "Lima", True),
        ("The answer is Capt. Cook.", "Capt. Cook", True),
        ("The answer is Penny Ltd. UK.", "Penny Ltd. UK", True),
        ("The answer is 3 5", "3.5", False),
        ("The answer is 5", "-5", False),
        ("The answer is ?", "!", False),
    ],
)
def test_a_text(text, gold, is_right):
    assert read(text, "text", gold).correct == is_right


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We divide by two. Thus", None),
        ("The answer is 2**3 + x**2.", "2**3 + x**2"),
        ("The answer is **x + 1**.", "x + 1"),
        ("This is a linear equation.", None),
        ("The answer is 4.\n\nFinal Answer: The value of", "4"),
        (r"\boxed{\text{no solution}}", r"\text{no solution}"),
        ("The answer is even.", "even"),
        ("The answer is pi / 3.", "pi / 3"),
    ],
)
def test_a_fragment_is_no_expression(text, expected):
    assert answer(text, "math") == expected


@pytest.mark.parametrize(
    ("written", "gold", "is_right"),
    [
        ("2*sqrt(3)/3", r"\frac{2\sqrt{3}}{3}", True),
        ("2^(10)", "1024", True),
        ("ln(2) + 2pi", r"2\pi + \ln 2", True),
        ("√2/2", r"\frac{\sqrt2}{2}", True),
        ("(-inf, 3]", r"(-\infty, 3]", True),
        ("pi/4", r"\frac{\pi}{3}", False),
        (r"\boxed{2^{-60}}", r"\frac{1}{2^{60}}", True),
        (r"\boxed{0.00001}", "10^{-5}", True),
        (r"\boxed{0}", "2^{-100}", False),
        (r"\boxed{0.0000001}", "0.0000002", False),
        (r"\boxed{(1, 2^{-70})}", "(1, 2^{-71})", False),
        (r"\boxed{\sin^2 1 + \cos^2 1 - 1}", "0", True),
    ],
)
def test_an_expression(written, gold, is_right):
    assert read(f"So the answer is {written}.", "math", gold).correct == is_right


@pytest.mark.parametrize(
    ("phrase", "text", "kind", "expected"),
    [
        ("Svaret er {answer}.", "Svaret er 42. Det tok 3 steg.", "number", 42),
        ("[[{answer}]]", "So [[Lima]], in Peru.", "text", "Lima"),
        ("{answer} is my pick.", "Hmm. Lima is my pick. It is big.", "text", "Lima"),
        ("答えは{answer}です。", "答えは東京です。", "text", "東京"),
        ("Answer: {answer}", "Answer: Each tray has 6 buns.\n6 * 7 = 42\n#### 42", "number", 42),
    ],
)
def test_a_conditions_own_phrase_states_an_answer(phrase, text, kind, expected):
    chain = read(text, kind, phrase=phrase)
    assert (chain.as_dict()["answer"], chain.answer_source) == (expected, "stated")


@pytest.mark.parametrize(
    ("final", "cut_off", "expected"),
    [
        ("", None, 42),
        ("We have **7** trays with", None, 42),
        ("6 * 7 = 42, so the answer is", None, 42),
        ("The answer is \\boxed{4", None, 42),
        ("Each tray holds 6 buns.", True, 42),
        ("Each tray holds 6 buns.", None, 42),
        ("1. Buns on a tray: 3 + 3\n2.", None, 42),
        ("First, 3 * 7 = 21", None, 42),
        ("There are 41 buns.", None, 41),
        ("There are 41 buns", False, 41),
        ("41", None, 41),
        ("The answer is 41, as the", True, 41),
        ("\\boxed{41} is what the", True, 41),
    ],
)
def test_the_thinkings_answer_stands_if_the_final_part_gives_none(final, cut_off, expected):
    assert answer(f"<think>So \\boxed{{42}}.</think>{final}", cut_off=cut_off) == expected


def test_an_answer_that_the_thinking_takes_back_does_not_stand():
    assert answer("<think>The answer is 13. Wait, that is wrong.</think>") is None
    assert answer("<think>So the answer is C.</think>Metals are", "choice") == "C"


@pytest.mark.parametrize(
    ("text", "cut_off", "kind"),
    [
        ("6 + 7 = 13. Now I wonder whether that really", None, "unfinished"),
        ("6 + 7 = 13. Then \\frac{13}{", None, "unfinished"),
        ("6 + 7 = 13, so the answer is 13. Wait, maybe the", None, "unfinished"),
        ("6 + 7 = 13. So there are 13 buns.", True, "unfinished"),
        ("6 + 7 = 13. So there are 13 buns", None, "other"),
        ("6 + 7 = 13 buns.\n\nQ: Bo has", True, "other"),
        ("6 + 7 = 13. Hmm, so there are 7 trays and each has 6", None, "unfinished"),
        ("6 + 7 = 13. Next, (13", None, "unfinished"),
        ("6 + 7 = 13", None, "other"),
        ("6 + 7 = 13. The answer is 13. I hope that", True, "other"),
        ("6 + 7 = 13. The answer is 29.", None, "ignored chain"),
        ("6 + 7 = 13. We multiply that in some way. The answer is 29.", None, "other"),
        ("6 + 7 = 13. The answer is 26.", None, "other"),
        ("23 - 15 = 8. The answer is 8.", None, "invented number"),
        ("26 * 2 = 52. The answer is 52.", None, "other"),
        ("42 + 19 = 61. The answer is 61.", None, "other"),
    ],
)
def test_a_kind_of_error_says_only_what_is_known(text, cut_off, kind):
    assert read(text, gold="42", cut_off=cut_off).error_kind == kind


def test_a_question_that_is_repeated_after_a_greeting_is_not_an_invented_one():
    repeated = f"Okay.\nQuestion: {QUESTIONS['number']}\n6 * 7 = 42. The answer is 42."
    assert answer(repeated) == 42
    invented = "42\nQuestion: How many buns are on 6 trays?\nThe answer is 36."
    assert answer(invented) == 42
