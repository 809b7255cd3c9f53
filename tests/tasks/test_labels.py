from dataclasses import replace
from fractions import Fraction

from pydantic import TypeAdapter

from cotstudy.chains.analysis import Chain, Context
from cotstudy.records import Problem, Record, Reply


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
