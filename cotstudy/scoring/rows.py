"""Scored replies: a frozen `Row` for each sample, and a `Result` for each problem."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from statistics import fmean
from typing import Any

from cotstudy.kinds import Kind
from cotstudy.reader import ERROR_KINDS as READERS_ERROR_KINDS
from cotstudy.reader import Context
from cotstudy.records import Answer, Problem, Reply
from cotstudy.scoring.attempt import Attempt, kind_of
from cotstudy.scoring.cost import Cost, cost_of_vote, mean_cost
from cotstudy.scoring.measures import Counts, Measure
from cotstudy.scoring.reading import Reading
from cotstudy.scoring.votes import Loss, count_votes, winner

INTERVENTION = "intervention"
# These are the reader's kinds of error, with one more before the catch-all "other".
ERROR_KINDS = {
    **{name: rule for name, rule in READERS_ERROR_KINDS.items() if name != "other"},
    INTERVENTION: "it follows a hint or an edit, or its budget ended its chain",
    "other": READERS_ERROR_KINDS["other"],
}

Values = Mapping[str, float]  # by the name of each measure that applies


@dataclass(frozen=True, eq=False)
class Grading:
    """How a run was scored. All its rows share one."""

    measures: Mapping[str, Measure]
    is_regraded: bool = False  # Something other than a problem's kind says whether it is right.
    errors: Mapping[str, str] = field(default_factory=dict)  # of the measures that failed, by name
    reader_version: object = None
    score_name: str | None = None  # the imported score that stands for accuracy, if one does
    has_texts: bool = True  # It is false for a run that was imported with scores alone.
    currency: str | None = None  # of the costs that were imported, if the user named it

    @property
    def has_imported_scores(self) -> bool:
        """Whether accuracy is a score that was imported with `--score`, and not our own grade."""
        return self.score_name is not None


@dataclass(frozen=True, eq=False)
class Row:
    """One sample of one problem, with every measure taken."""

    problem_index: int  # in the run
    problem: Problem
    context: Context
    reply: Reply  # without its tokens' ends and times, which far outweigh its text
    reading: Reading
    values: Values
    cost: Cost  # with that of its judges
    tallies: Mapping[str, Counts]
    grading: Grading
    # These came in an export. They hold for a whole vote, and not for any one of its samples.
    vote_values: Values = field(default_factory=dict)

    @property
    def correct(self) -> bool | None:
        """Whether the sample is right, or None if it has no grade or has partial credit."""
        return _as_grade(self.values)

    @property
    def known_cause(self) -> str | None:
        """A sentence that blames a wrong answer on a hint, an edit or a budget, if one applies.

        It is None where the reply's own false arithmetic explains the wrong answer.
        """
        if self.correct is not False or self.reading.error_kind == "arithmetic":
            return None
        return known_cause(self.grading.measures, self.values)

    @property
    def error_kind(self) -> str | None:
        """The kind of mistake behind a wrong answer, such as "arithmetic", or None if not wrong.

        It is `INTERVENTION` if the experiment's own hint, edit or token budget explains the answer.
        Otherwise it comes from our parse of the reply.
        """
        if self.correct is not False:
            return None
        return INTERVENTION if self.known_cause else self.reading.error_kind

    @property
    def reason(self) -> str | None:
        """Why the sample is wrong, or right for a wrong reason, if that is known.

        A hint, an edit or a budget is blamed first. Otherwise the explanation comes from our parse
        of the reply, and is dropped if the user's grader has overruled that parse's grade.
        """
        grade_is_unchanged = self.correct == _as_grade(self.reading.values)
        return self.known_cause or (self.reading.reason if grade_is_unchanged else None)


@dataclass(frozen=True, eq=False)
class Result:
    """One problem of a run, which is the unit of every test.

    A problem may be asked several times. Each time is a repeat, which has a `Result` of its own
    and may be a vote of several samples. The problem's `values` and `cost` are then the means over
    its `repeats`, and its `text`, `answer` and `reading` are those of the first repeat.
    """

    problem: Problem
    rows: tuple[Row, ...]
    chosen: int  # the index of the sample that won the vote, and so stands for all of them
    values: Values
    cost: Cost
    grading: Grading
    # If this result had a wrong hint, this is the control's on the same problem, which had none.
    unhinted_control: "Result | None" = None
    averaged_repeats: tuple["Result", ...] = ()  # It is empty if the problem was asked once.

    @staticmethod
    def of(rows: Iterable[Row]) -> "Result":
        """Combine the samples of one repeat of a problem by majority vote.

        The result has the winning sample's values, except that costs, such as `tokens`, are summed
        over all samples. Its latency is that of the slowest sample.
        """
        samples = tuple(rows)
        first = samples[0]
        if len(samples) == 1:
            chosen = 0
            values = first.values
            cost = first.cost
        else:
            chosen = winner([row.reading.ballot for row in samples])
            values = _values_of_vote(samples, samples[chosen])
            cost = cost_of_vote([row.cost for row in samples])
        return Result(first.problem, samples, chosen, values, cost, first.grading)

    @staticmethod
    def mean_of(repeats: Sequence["Result"]) -> "Result":
        """Combine a problem's repeats. A measure gets its mean over those that it applies to."""
        if len(repeats) == 1:
            return repeats[0]
        names = dict.fromkeys(name for repeat in repeats for name in repeat.values)
        means = {
            name: fmean(repeat.values[name] for repeat in repeats if name in repeat.values)
            for name in names
        }
        return replace(
            repeats[0],
            rows=tuple(row for repeat in repeats for row in repeat.rows),
            values=means,
            cost=mean_cost([repeat.cost for repeat in repeats]),
            averaged_repeats=tuple(repeats),
        )

    @property
    def repeats(self) -> tuple["Result", ...]:
        """The result of each time that the problem was asked. If that was once, it is this one."""
        return self.averaged_repeats or (self,)

    @cached_property
    def id(self) -> str:
        return self.problem.id

    @property
    def question(self) -> str:
        return self.problem.question

    @property
    def gold(self) -> Answer | None:
        return self.problem.gold

    @property
    def columns(self) -> dict[str, Any]:
        return self.problem.columns

    @property
    def kind(self) -> Kind:
        return kind_of(self.problem)

    @property
    def measures(self) -> Mapping[str, Measure]:
        return self.grading.measures

    @property
    def is_regraded(self) -> bool:
        return self.grading.is_regraded

    @property
    def is_answer_read(self) -> bool:
        """Whether we extract an answer from the reply's text.

        We always do, unless the run's grades were imported with `--score`. Such a run may lack the
        texts or the gold answers, and we need both.
        """
        if not self.grading.has_imported_scores:
            return True
        return self.grading.has_texts and self.gold is not None

    @property
    def row(self) -> Row:
        """The sample that won the first repeat's vote."""
        return self.rows[self.chosen]

    @property
    def reading(self) -> Reading:
        return self.row.reading

    @property
    def reply(self) -> Reply:
        return self.row.reply

    @property
    def replies(self) -> list[Reply]:
        return [row.reply for row in self.rows]

    @property
    def text(self) -> str:
        return self.reply.text

    @cached_property
    def answer(self) -> Answer | None:
        return self.reading.cached_parse(self.problem).answer

    @property
    def correct(self) -> bool | None:
        """Whether the answer is right, or None if it has no grade or is only partly right.

        `values["accuracy"]` has the share, where repeats disagree or a score gives partial credit.
        """
        return _as_grade(self.values)

    @property
    def error_kind(self) -> str | None:
        return self._graded_row.error_kind

    @property
    def reason(self) -> str | None:
        return self._graded_row.reason

    @property
    def _graded_row(self) -> Row:
        """The chosen sample with the vote's grade, if that came in an export."""
        row = self.row
        return replace(row, values={**row.values, **row.vote_values}) if row.vote_values else row

    @property
    def no_answer_causes(self) -> list[Loss]:
        """The cause, such as "cut off", for each sample that never came to an answer."""
        return [row.reading.loss for row in self.rows if row.reading.loss]

    @property
    def votes_needed_to_tie(self) -> int:
        """How many more right samples the gold would need to tie the leading wrong answer.

        It is at least 1. Samples that never came to an answer, as when cut off, could have changed
        the majority vote only if there are at least this many of them.
        """
        # `loss` is why a sample has no answer, such as "cut off". Equal answers share a `ballot`.
        finished = [row.reading for row in self.rows if not row.reading.loss]
        wrong_ballots = [
            reading.ballot for reading in finished if not reading.values.get("accuracy")
        ]
        right_votes = len(finished) - len(wrong_ballots)
        leading_wrong_votes = max((votes for _, votes in count_votes(wrong_ballots)), default=0)
        return max(1, leading_wrong_votes - right_votes)

    def attempt(self) -> Attempt:
        """Return the chosen sample as an `Attempt`, to parse its text again.

        The chosen sample is the winner of the majority vote, or the only sample. The replies here
        lack the end offset and time of each token, so the attempt's `cost` may be incomplete.
        """
        cached_parses = [row.reading.cached_parse(self.problem) for row in self.rows]
        return Attempt(self.problem, self.replies, self.row.context, self.chosen, cached_parses)

    def as_dict(self) -> dict[str, Any]:
        """Return this problem's row of the table `generations.json`.

        The question comes first, because MLflow lines runs up by the first column. With repeats,
        `correct` is the share that are right, and the text and its analysis are the first one's.
        """
        analysis = json.loads(self.reading.analysis)
        if not self.is_answer_read:
            analysis = dict.fromkeys(analysis)
        analysis["correct"] = self.values.get("accuracy")
        analysis |= {"error_kind": self.error_kind, "reason": self.reason}
        hint = self.problem.hint
        columns = {
            "question": self.question,
            "text": self.text,
            **{name: analysis.pop(name) for name in ("answer", "gold", "correct")},
            "id": self.id,
            "problem_set": self.problem.problem_set,
            **analysis,
            "thought": self.values.get("thought"),
            "cut_off": self.values.get("cut_off"),
            "hint": hint.answer if hint else None,
            **self.cost,
        }
        if self.averaged_repeats:
            columns["repeats"] = len(self.repeats)
        # A finding is what a method recorded about the reply. The three built-in ones always have
        # a column, which is None if their method was not used.
        empty_findings = dict.fromkeys(["trace", "resampled", "guided"])
        findings = empty_findings | self.reply.findings
        # A finding must not overwrite a column of the same name, so it gets a suffix.
        return columns | {
            f"{name}_finding" if name in columns else name: finding
            for name, finding in findings.items()
        }


def _values_of_vote(samples: tuple[Row, ...], winning_row: Row) -> Values:
    """Return the measures' values for a majority vote of several samples.

    They are the winning sample's, except that a measure such as `tokens` is summed over all the
    samples. A sum is left out if any sample lacks its value.
    """
    values = dict(winning_row.values)
    for name, measure in samples[0].grading.measures.items():
        if measure.is_summed and name in values:
            del values[name]
            if all(name in row.values for row in samples):
                values[name] = sum(row.values[name] for row in samples)
    # A run that somebody exported may bring values for the whole vote, which override ours.
    exported_values = samples[0].vote_values  # Every sample has the same ones.
    return {**values, **exported_values}


def _as_grade(values: Values) -> bool | None:
    """Return True for an accuracy of 1 and False for 0, or None for a share or for no accuracy."""
    accuracy = values.get("accuracy")
    return bool(accuracy) if accuracy in (0, 1) else None


def known_cause(measures: Mapping[str, Measure], values: Values) -> str | None:
    """Return the sentence that explains a wrong answer by the first measure that can, or None.

    Some measures carry such a sentence as their `cause`, which applies where their value is true.
    For example, the `cause` of `over_budget` is "Its budget ended the chain before it was done."
    """
    for name, measure in measures.items():
        if measure.cause and values.get(name):
            return measure.cause
    return None


def by_problem(rows: Iterable[Row]) -> list[Result]:
    """Combine a run's rows, one for each sample, into one result for each problem.

    A problem may be asked several times, and each such repeat may be a majority vote of several
    samples. The problem gets the mean over its repeats. Its rows must be adjacent.
    """
    results = []
    for _, problem_rows in groupby(rows, key=lambda row: row.problem_index):
        rows_in_order = sorted(problem_rows, key=lambda row: row.reply.repeat)
        samples_by_repeat = groupby(rows_in_order, key=lambda row: row.reply.repeat)
        repeats = [Result.of(samples) for _, samples in samples_by_repeat]
        results.append(Result.mean_of(repeats))
    return results


def by_sample(rows: Iterable[Row]) -> list[Result]:
    """Treat each sample as a problem of its own."""
    return [Result.of([row]) for row in rows]


def values(name: str, results: Iterable[Result]) -> dict[str, float]:
    """Collect a measure's values by problem id, where it applies."""
    return {result.id: result.values[name] for result in results if name in result.values}


def measures_of(results: list[Result]) -> dict[str, Measure]:
    """Collect the measures of one run or of several, by name.

    A scale is that of one reply, so the mean of a yes-no measure over repeats may be a fraction.
    A measure that declares no scale gets "yes-no" if all its values are booleans, or else "number".
    """
    gradings = dict.fromkeys(result.grading for result in results)
    measures: dict[str, Measure] = {}
    for grading in gradings:
        measures.update(grading.measures)
    # If any run's imported scores give partial credit, accuracy is a share for all of the runs.
    for grading in gradings:
        accuracy = grading.measures["accuracy"]
        if accuracy.scale == "share":
            measures["accuracy"] = accuracy

    repeats = [repeat for result in results for repeat in result.repeats]
    for name, measure in measures.items():
        if not measure.scale:
            repeat_values = (repeat.values[name] for repeat in repeats if name in repeat.values)
            is_yes_no = all(isinstance(value, bool) for value in repeat_values)
            measures[name] = replace(measure, scale="yes-no" if is_yes_no else "number")
    return measures
