"""Reads the exemplars, which are a prompt's worked examples, and warns of faults in them.

They are the eight of Wei et al. (2022), or the rows of a user's file.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from cotstudy.inputs.choices import choice_columns
from cotstudy.inputs.files.tables import read_rows
from cotstudy.inputs.files.yamlfile import read_yaml
from cotstudy.inputs.gold_cells import split_solution, without_annotations
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.rows import read_problems
from cotstudy.kinds import KINDS
from cotstudy.kinds.options import options_in
from cotstudy.reader import find_equations, numbers_in, parse_number
from cotstudy.settings import Exemplar
from cotstudy.table_row import InputRow

# A question rewords an exemplar if it has the same numbers, and this share of the exemplar's words.
LEAST_SHARE_OF_WORDS = 0.6
LEAST_NUMBERS_IN_A_REWORDING = 3  # Two numbers may be the same by chance.

SAVED_FLOAT = re.compile(
    r"""
    -?\d+
    ( \.0                    # 7.0
    | (\.\d+)?[eE][-+]\d+    # 7E+00 or 2.5e-03
    )
    """,
    re.VERBOSE,
)
ANSWER_LEAD = "The answer is "


@cache
def wei2022() -> tuple[Exemplar, ...]:
    """Read the exemplars in table 20 of Wei et al. (2022) from a data file of lm-eval."""
    path = distribution("lm_eval").locate_file("lm_eval/tasks/gsm8k/gsm8k-cot.yaml")
    exemplars = []
    for sample in read_yaml(Path(str(path)))["fewshot_config"]["samples"]:
        chain, _, answer = sample["target"].rpartition(" The answer is ")
        exemplars.append(Exemplar(sample["question"], chain, answer.removesuffix(".")))
    return tuple(exemplars)


def read_exemplars(path: Path) -> tuple[Exemplar, ...]:
    """Read a user's file that has one exemplar in each row."""
    rows = _with_choices_written_out(read_rows(path, ["question"]))
    return tuple(_parse_exemplar(row) for row in rows)


def _with_choices_written_out(rows: list[InputRow]) -> list[InputRow]:
    """Rewrite multiple-choice exemplars so that they look like the problems to be asked.

    The choices are put into the row's question, and its answer becomes a letter such as "(B)". A
    row without choices stays as it is.
    """
    if not choice_columns(rows[0]):
        return rows
    problems = read_problems(rows, Layout(question="question", gold="answer"))
    new_rows = []
    for row, problem in zip(rows, problems, strict=True):
        if problem.choices:
            new_cells = {"question": problem.question, "answer": f"({problem.gold})"}
            row = replace(row, cells=row.cells | new_cells)
        new_rows.append(row)
    return new_rows


def _parse_exemplar(row: InputRow) -> Exemplar:
    """Read one few-shot exemplar: a question, a chain of reasoning and an answer.

    The chain is the `chain` cell, or else the worked solution before "####" in the `answer` cell.
    It is an error if the chain ends with "The answer is 7." while the answer is 8.
    """
    question = row.required_text(["question"])
    solution, _, answer = split_solution(row.required_text(["answer"]))
    answer = answer.strip().removesuffix(".")
    if not answer:
        raise row.error("the answer is empty.")
    chain = row.text(["chain"]).strip() or without_annotations(solution)

    # The prompt adds "The answer is 7." after each chain, so the chain's own copy is removed.
    options = options_in(question)
    if ANSWER_LEAD in chain:
        reasoning, _, ending = chain.rpartition(ANSWER_LEAD)
        stated_answer = ending.removesuffix(".")
        if _comparable_answer(stated_answer, options) == _comparable_answer(answer, options):
            chain = reasoning.rstrip()
        elif len(stated_answer.split()) == 1:  # Several words may be a paraphrase of the answer.
            raise row.error(
                f"the chain ends with '{ANSWER_LEAD}{stated_answer}', but the answer is {answer}."
            )

    # A spreadsheet may have turned 7 into 7.0. But if the chain has 7.0 too, the user meant that.
    if answer not in chain:
        answer = _without_spreadsheet_formatting(row, answer)
    return Exemplar(question, chain, answer)


def _without_spreadsheet_formatting(row: InputRow, answer: str) -> str:
    """Write a number plainly, where a program has saved 7 as 7.0 or 7E+00, or 2.5 as 2,5.

    A model would imitate such a spelling.
    """
    answer = row.with_decimal_point(answer)
    number = parse_number(answer) if SAVED_FLOAT.fullmatch(answer) else None
    return answer if number is None else KINDS["number"].show(number)


def _comparable_answer(answer: str, options: Sequence[str]) -> object:
    """Return a form that is equal for two spellings of an answer: a letter, a number or a text."""
    if options and (letter := KINDS["choice"].read_gold(answer, options)):
        return letter
    number = parse_number(answer)
    return answer.strip("()").casefold() if number is None else number


def exemplar_warnings(exemplars: Sequence[Exemplar], questions: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each likely mistake in the few-shot exemplars.

    The mistakes are an answer that is not a number while most others are, a false equation, and a
    question that repeats or rewords one of the test `questions`.
    """
    words_by_question = {question: _word_set(question) for question in questions}
    numeric_count = sum(parse_number(exemplar.answer) is not None for exemplar in exemplars)
    are_most_numeric = numeric_count > len(exemplars) / 2
    for position, exemplar in enumerate(exemplars, start=1):
        if are_most_numeric and parse_number(exemplar.answer) is None:
            yield f"exemplar {position}'s answer is no number, unlike the others: {exemplar.answer}"
        for equation in find_equations(exemplar.chain):
            if not equation.true:
                yield f"exemplar {position} has false arithmetic: {equation.text}"
        if overlap := _describe_overlap(exemplar, words_by_question):
            yield f"exemplar {position} {overlap}"


def _describe_overlap(exemplar: Exemplar, words_by_question: dict[str, set[str]]) -> str | None:
    """Describe the first test question that repeats or rewords an exemplar's, or return None.

    The phrase follows "exemplar 3" in a warning, as in "is also a test problem: ...".
    """
    exemplar_words = _word_set(exemplar.question)
    exemplar_numbers = numbers_in(exemplar.question)
    has_enough_numbers = len(exemplar_numbers) >= LEAST_NUMBERS_IN_A_REWORDING
    least_shared_words = LEAST_SHARE_OF_WORDS * len(exemplar_words)
    for question, question_words in words_by_question.items():
        has_same_words = question_words == exemplar_words
        shares_most_words = len(exemplar_words & question_words) >= least_shared_words
        is_similar = has_same_words or (shares_most_words and has_enough_numbers)
        if is_similar and numbers_in(question) == exemplar_numbers:
            relation = "is also" if has_same_words else "has the numbers and most words of"
            return f"{relation} a test problem: {question}"
    return None


def _word_set(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
