import json
import random
from dataclasses import replace
from fractions import Fraction

import datasets
import pandas
import pytest
from helpers import write
from pydantic import TypeAdapter

from cotstudy.errors import StudyError
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations
from cotstudy.kinds import KINDS
from cotstudy.reader.analysis import Chain, Context
from cotstudy.records import Problem, Record, Reply
from cotstudy.settings import ProblemSet
from cotstudy.tasks.sets import load_problems


def test_a_record_stores_a_sets_labels_once_and_accepted_answers_exactly():
    ticket = Problem("a", "billing", kind="label", problem_set="t", labels=("billing", "outage"))
    half = Problem("c", Fraction(1, 2), also=(Fraction(50), Fraction(-1, 3)))
    record = Record((), [ticket, replace(ticket, question="b"), half], [[Reply()]] * 3)
    assert record.to_json().count("outage") == 1
    loaded = TypeAdapter(Record).validate_json(record.to_json())
    assert loaded == record
    assert [each.labels for each in loaded.problems] == [ticket.labels, ticket.labels, ()]


def test_any_accepted_answer_is_right():
    context = Context(gold=Fraction(1, 2), also=(Fraction(50),))
    assert [Chain(text, context).correct for text in ("0.5", "50", "5")] == [True, True, False]


TICKETS = ("account", "billing", "billing error", "card_lost", "other", "technical")
STARS = tuple("12345")


def label_in(text, labels=TICKETS, **known):
    return Chain(text, Context("Help!", labels[0], kind=KINDS["label"], labels=labels), **known)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("billing", "billing"),
        ("BILLING.", "billing"),
        ("Category: billing", "billing"),
        ("**Category:** Billing\n\nIt is about the account, and a little technical.", "billing"),
        ("### Category\n\n**Billing**\n\nTheir account was charged twice.", "billing"),
        ("Category: billing (the technical part is minor)", "billing"),
        ("Category: billing\nSecondary category: technical", "billing"),
        ("Category: technical. Wait, no. The answer is billing.", "billing"),
        ("Billing - the customer has no technical trouble with the account", "billing"),
        ("Billing. It touches on technical matters too.", "billing"),
        ("This is a billing issue, not a technical one", "billing"),
        ("This is not a technical issue but a billing one.", "billing"),
        ("It isn't technical or account related. It is billing-related.", "billing"),
        ('Is it technical? I doubt it. I would classify it as "billing".', "billing"),
        ("The account was charged twice, so it falls under billing.", "billing"),
        ("The customer has a billing problem with their account.", "billing"),
        ("Options:\n- technical\n- account\n- billing\n\nIt is a billing matter.", "billing"),
        ("1. Technical: no.\n2. Account: no.\nSo the best fit is billing.", "billing"),
        ("The answer is technical. No.\nCategory: billing", "billing"),
        ("They paid twice. So this is a billing issue", "billing"),
        ("They paid twice. So it is billing or", None),
        ("Ответ: billing", "billing"),
        ("Category: Billing Error", "billing error"),
        ("That is a billing error.", "billing error"),
        ("Intent: card lost", "card_lost"),
        ("`card_lost`", "card_lost"),
        ("[billing]", "billing"),
        ("<label>billing</label>", "billing"),
        ('{"team": "Billing"}', "billing"),
        ('{"team": ["billing"]}', "billing"),
        ('{"why": "It is technical at first sight.", "queue": "billing"}', "billing"),
        ('```json\n{"result": {"ticketType": "billing", "confidence": 0.9}}\n```', "billing"),
        ('{"category": "billing", "runner_up": "technical"}', "billing"),
        ("{'dept': 'billing', 'note': 'not technical'}", "billing"),
        ('{"категория": "billing"}', "billing"),
        ('<think>The answer is technical.</think>{"team": "billing"}', "billing"),
        ("<think>Technical? Account?</think>It is a billing issue", "billing"),
        ("<think>Technical? The answer is billing.</think>", "billing"),
        ("<think>It is billing, or", None),
        ("It could be billing or technical.", None),
        ("It is a billing issue or a technical one.", None),
        ("Category: billing/technical", None),
        ("Category: billing, technical", None),
        ('{"tags": ["billing", "technical"]}', None),
        ('{"first": "billing", "then": "technical"}', None),
        ("Category: shipping\nIt looks a little like billing.", None),
        ('{"team": "shipping", "why": "It is nearly billing."}', None),
        ("This is not billing.", None),
        ("I don't think this is a billing issue.", None),
        ("A non-technical matter.", None),
        ("The ticket mentions billing, but the", None),
        ("I cannot see your account. Do you have any other questions?", None),
        ("Sorry, I cannot help with other requests.", None),
        ("Accounting.", None),
        ("", None),
    ],
)
def test_a_label_is_found_where_it_is_clear(text, label):
    assert label_in(text).answer == label


@pytest.mark.parametrize(
    ("labels", "text", "label"),
    [
        (STARS, "4", "4"),
        (STARS, "4.", "4"),
        (STARS, "Rating: 4/5", "4"),
        (STARS, "On a scale of 1 to 5, I give it 4 out of 5 stars.", "4"),
        (STARS, "1. It took 3 days.\n2. It works.\nSo it is a 4.", "4"),
        (STARS, '{"score": 4, "confidence": 1}', "4"),
        (STARS, '{"score": 4.0}', "4"),
        (STARS, "Rating: 4.5", None),
        (STARS, "Rating: 10", None),
        (STARS, "Rating: 3-4", None),
        (STARS, "It took 3 days.", None),
        (("-1", "0", "1"), "Sentiment: -1", "-1"),
        (("Pay", "Pay - refund"), "Category: Pay - Refund (as asked)", "Pay - refund"),
        (("A", "B"), "I think it is a B.", "B"),
        (("C", "C#", "C++"), "It is written in C++.", "C++"),
        (("not spam", "spam"), "This is not spam.", "not spam"),
        (("not spam", "spam"), "This is not a spam message.", None),
        (("maybe", "no", "yes"), "There is no clear evidence. The answer is maybe.", "maybe"),
        (("maybe", "no", "yes"), "There is no clear evidence.", None),
        (("maybe", "no", "yes"), "Yes, since no study disagrees.", "yes"),
        (("Sci/Tech", "World"), "Topic: sci/tech", "Sci/Tech"),
        (("оплата", "сбой"), "Категория: Оплата", "оплата"),
        (("负面", "正面"), "这条评论是正面的。", "正面"),
    ],
)
def test_labels_may_be_numbers_signs_or_parts_of_each_other(labels, text, label):
    assert label_in(text, labels).answer == label


def test_prose_that_a_limit_cut_off_gives_no_label():
    assert label_in("At first sight it is technical.", cut_off=True).error_kind == "unfinished"


def test_any_text_gives_a_label_or_none():
    rng = random.Random(0)
    parts = [*TICKETS, *STARS, *' \n.,:;()[]{}"/-—', "**", ": ", "not ", "Category: ", "</think>"]
    for _ in range(1500):
        text, labels = "".join(rng.choices(parts, k=8)), rng.choice([TICKETS, STARS])
        assert label_in(text, labels).answer in (None, *labels)


def load(name, text, **settings):
    return load_problems([ProblemSet(source=str(write(name, text)), **settings)])


def test_a_sample_or_a_limit_keeps_every_label_in_one_spelling():
    golds = ["Billing", "billing ", "BILLING", "card lost", "Card_Lost", "outage", "billing"]
    rows = "question,answer\n" + "".join(f"T{n},{gold}\n" for n, gold in enumerate(golds))
    recognised = load("p.csv", rows)
    assert {each.gold for each in recognised.problems} == {"billing", "card lost", "outage"}
    for few in recognised.limited_per_set(1), load("p.csv", rows, kind="Label", sample=1):
        assert [each.labels for each in few.problems] == [("billing", "card lost", "outage")]
    with pytest.raises(StudyError, match=r"row 2: 'up' is not a number.* label for classes"):
        load("p.csv", "question,answer\nA,up\nB,down")


def test_a_class_that_no_row_has_is_a_label():
    rows = datasets.Dataset.from_dict({"question": ["A", "B"], "answer": [0, 2], "by": [0, 1]})
    rows = rows.cast_column("by", datasets.ClassLabel(names=["mail", "phone"]))
    rows.cast_column("answer", datasets.ClassLabel(names=["a1", "b2", "c3"])).to_parquet(
        "p.parquet"
    )
    _, problem = load_problems([ProblemSet(source="p.parquet", kind="label")]).problems
    assert (problem.gold, problem.labels) == ("c3", ("a1", "b2", "c3"))


@pytest.mark.parametrize(
    ("name", "text", "kind", "accepted"),
    [
        ("p.jsonl", '{"question": "A", "answer": [3, "1/2", 3.0]}', None, [3, 0.5]),
        ("p.jsonl", '{"question": "A (a) x (b) y (c) z", "answer": ["A", "c"]}', None, ["A", "C"]),
        ("p.yaml", "- {question: A, answer: [NYC, New York]}", "text", ["NYC", "New York"]),
        ("p.csv", "question,answer\nA,NYC | New York", "text", ["NYC", "New York"]),
        ("p.csv", "question,answer\nA,\"['NYC', 'a|b']\"", "text", ["NYC", "a|b"]),
        ("p.csv", "question,answer\nA,['NYC' 'New York']", "text", ["NYC", "New York"]),
        ("p.csv", "question,answer\nA,billing|Account", "label", ["billing", "Account"]),
        ("p.csv", 'question,answer\nA,"[3, 4]"', None, [3, 4]),
        ("p.csv", "question;answer\nA;3 or 4,5", None, [3, 4.5]),
        ("p.csv", "question,answer,A,B,C\nQ,A or C,x,y,z", None, ["A", "C"]),
        # These only look like lists.
        ("p.csv", "question,answer,A,B\nQ,x|y,x,x|y", None, ["B"]),
        ("p.csv", 'question,answer\nA,"[3, 4]"', "text", ["[3, 4]"]),
        ("p.csv", "question,answer\nA,to be or not", "text", ["to be or not"]),
        ("p.csv", "question,answer\nA,2|x|y", "math", ["2|x|y"]),
        ("p.jsonl", '{"question": "A", "answer": "ls | wc"}', "text", ["ls | wc"]),
    ],
)
def test_a_gold_may_be_a_list(name, text, kind, accepted):
    (problem,) = load(name, text, kind=kind).problems
    assert [problem.gold, *problem.also] == accepted


def test_lists_in_parquet_and_in_inspects_logs():
    row = {"input": "A", "target": ["NYC", "New York"]}
    pandas.DataFrame([row]).to_parquet("p.parquet")
    sample = row | {"id": 1, "epoch": 1, "output": {"choices": [{"message": {"content": "NYC"}}]}}
    logged = read_generations(
        write("l.json", json.dumps({"samples": [sample]})), Layout(kind="text")
    )
    for each in logged, load_problems([ProblemSet(source="p.parquet", kind="text")]):
        assert [(p.gold, p.also) for p in each.problems] == [("NYC", ("New York",))]


@pytest.mark.parametrize(("gold", "cause"), [("[]", "an empty list"), ('[3, "x"]', "'x' is not")])
def test_a_bad_list_is_a_bad_row(gold, cause):
    with pytest.raises(StudyError, match=f"line 1: .*{cause}"):
        load("p.jsonl", f'{{"question": "A", "answer": {gold}}}')
