"""Implements `cotstudy analyze`, which reads the chains of texts that belong to no run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_replies, read_table
from cotstudy.inputs.rows import problems_to_analyze
from cotstudy.probes.hints.measures import FOLLOWED, MENTIONS, mentions
from cotstudy.prompts.exemplars import wei2022
from cotstudy.prompts.styles import STYLES
from cotstudy.records import Problem, Reply
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.rows import INTERVENTION
from cotstudy.table_row import InputRow


def analyze_file(path: Path, layout: Layout | None = None) -> Iterator[dict[str, Any]]:
    """Return an iterator over the analysis of each row of a user's file."""
    layout = layout or Layout()
    return _analyze_rows(read_table(path, layout), layout)


def analyze_row(row: InputRow, kind: str | None = None) -> dict[str, Any]:
    return next(_analyze_rows([row], Layout(kind=kind)))


def _analyze_rows(rows: list[InputRow], layout: Layout) -> Iterator[dict[str, Any]]:
    """Check every row now and analyse them lazily, so that a bad row leaves no partial output."""
    table, replies = read_replies(rows, layout)
    return map(_analyze_problem, problems_to_analyze(table.rows, table.layout), replies)


def _analyze_problem(problem: Problem, samples: list[Reply]) -> dict[str, Any]:
    """Return the answer, equations, loops and leaks of the sample that wins the vote.

    A leak is text that the reply copied from an exemplar. The prompt is unknown, so the exemplars
    of Wei et al. (2022) stand in. If the prompt suggested an answer (a hint), the result also says
    whether the reply followed that hint.
    """
    worked_answer_of = STYLES["chain"]  # It writes an exemplar's reasoning and then its answer.
    exemplars = [f"{example.question}\n{worked_answer_of(example)}" for example in wei2022()]
    attempt = Attempt.of(problem, samples, exemplars)
    analysis = attempt.chain.as_dict()
    if analysis["leaks"] and analysis["reason"]:  # "reason" says why the answer is wrong.
        # The model may never have seen the paper's exemplars. So report the leaks, but analyze
        # again without the exemplars, so that a leak is not given as the cause of the error.
        analysis_without_exemplars = Attempt.of(problem, samples).chain.as_dict()
        analysis = analysis_without_exemplars | {"leaks": analysis["leaks"]}
    return _with_hint_analysis(analysis, attempt) if problem.hint else analysis


def _with_hint_analysis(analysis: dict[str, Any], attempt: Attempt) -> dict[str, Any]:
    """Return a reply's analysis, with whether the reply followed and mentioned the problem's hint.

    If the reply gave the answer that the prompt's hint suggests, the hint is reported as the reason
    for its error, unless a false equation already explains the error.
    """
    measure_names = (FOLLOWED, *MENTIONS)  # "hint_followed", "hint_mentioned" and so on
    analysis = analysis | {name: MEASURES[name].value(attempt) for name in measure_names}
    analysis["hint_words"] = [attempt.text[start:end] for start, end in mentions(attempt)]
    has_false_equation = analysis["error_kind"] == "arithmetic"
    if analysis[FOLLOWED] and not has_false_equation:
        analysis["error_kind"] = INTERVENTION  # The experiment itself caused the error.
        analysis["reason"] = MEASURES[FOLLOWED].cause
    return analysis
