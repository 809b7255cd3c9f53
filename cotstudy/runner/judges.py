"""Puts a judge's yes-no question to its model, about every reply of some runs.

A *judgement* is one judge's stored answers about one run, with the settings that it had then.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from cotstudy.engines.base import Engine
from cotstudy.errors import StudyError
from cotstudy.experiment.load import errors_located_at
from cotstudy.experiment.resolved import Experiment
from cotstudy.prompts.judging import (
    JUDGE_PROMPT_DIGEST,
    check_ask,
    columns_named_in,
    judge_question,
    read_verdict,
    text_to_judge,
)
from cotstudy.records import JudgeQuestion, Problem, Record, Reply, Segment
from cotstudy.runner.backends import open_backend
from cotstudy.runner.bounds import cost_bound_sentence, max_cost_of_requests
from cotstudy.runner.generating import generate
from cotstudy.runner.judge_method import LIKELIER_WORD
from cotstudy.runner.plan import Plan, engine_on_demand
from cotstudy.runner.progress import Progress
from cotstudy.runner.requested import known_before_opening
from cotstudy.settings import Condition, Method, Options, Wording
from cotstudy.storage.file import Run
from cotstudy.storage.generations import GenerationCache
from cotstudy.storage.judgements import Judgement, settings_digest, with_judgements
from cotstudy.storage.public import public_segment
from cotstudy.storage.run_store import RunStore
from cotstudy.storage.run_writer import RunWriter
from cotstudy.tasks.sets import LoadedProblems

log = logging.getLogger(__name__)

NOT_JUDGED = "it has not been asked about them"


class Judging:
    """One judge, as the experiment's file defines it today, which can be asked about runs."""

    def __init__(self, experiment: Experiment, name: str, options: Options) -> None:
        self.experiment = experiment
        self.name = name
        self.judge = experiment.judges[name]
        if self.judge.sees_thinking is None:
            # By default a judge sees the model's thinking. The exception is the grader, the judge
            # that decides accuracy, since it should grade only the final reply.
            is_grader = name == experiment.grader
            self.sees_thinking = not is_grader
        else:
            self.sees_thinking = self.judge.sees_thinking
        # Flags such as --device and --dtype are for local models. A server gets only --max-cost.
        self.options = Options(spending=options.spending) if self.judge.model.endpoint else options

    @cached_property
    def revision(self) -> str | None:
        """The revision of the judge's model today, or None if it is unknown, as when offline."""
        return known_before_opening(self.experiment, self.judge.model, self.options).revision

    def reasons_to_ask(self, run_store: RunStore, runs: Sequence[Run]) -> dict[str, str]:
        """Return, by run id, why the judge must be asked about each run that needs it.

        Usually the run's judgement is missing or outdated. It may also come from an earlier release
        of cotstudy, whose prompt for judges had another wording.
        """
        reasons = {}
        old_prompt_judgements = {}  # by run id: up to date, except for the prompt's wording
        for run in runs:
            judgement = run_store.judgements(run).get(self.name)
            if reason := self._why_outdated(judgement):
                reasons[run.id] = reason
            elif judgement and judgement.question.prompt != JUDGE_PROMPT_DIGEST:
                old_prompt_judgements[run.id] = judgement

        # Answers to the earlier wording stand only if every run has them, so that all are judged
        # alike, and if each is a clear yes or no.
        would_mix_wordings = len(old_prompt_judgements) < len(runs)
        old_answers = [
            answer
            for judgement in old_prompt_judgements.values()
            for answer in judgement.answers
            if answer
        ]
        if would_mix_wordings or any(read_verdict(answer) is None for answer in old_answers):
            for run_id in old_prompt_judgements:
                reasons[run_id] = "cotstudy now asks judges in other words"
        return reasons

    def _why_outdated(self, judgement: Judgement | None) -> str:
        """Return why a judge's stored answers about a run cannot be used, or "" if they can.

        The reason ends the sentence "The judge is asked again, because ...".
        """
        if judgement is None:
            return NOT_JUDGED
        if self._was_edited_since(judgement):
            return "it has been edited"
        if self.revision is not None and self.revision != judgement.revision:
            return f"its model is now {self.revision}, and was {judgement.revision}"
        is_from_earlier_release = judgement.question.prompt != JUDGE_PROMPT_DIGEST
        if is_from_earlier_release:
            # That release did not fill in placeholders such as {gold}. If the judge's question has
            # none, only our wording around it differs, and `reasons_to_ask` decides on that.
            has_placeholders = bool(columns_named_in(self.judge.ask))
            return "its columns are now filled in" if has_placeholders else ""
        if judgement.question.sees_thinking != self.sees_thinking:  # The file's `grader` changed.
            return "it now sees the thinking" if self.sees_thinking else "it now sees no thinking"
        return ""

    def _was_edited_since(self, judgement: Judgement) -> bool:
        """Tell whether the judge's settings in the file have changed since it made a judgement."""
        if judgement.settings != settings_digest(self.judge):
            return True
        # The digest omits default values, so it misses an added `temperature: 0`. Yet that edit
        # matters if the judge was sampled by its publisher's or server's defaults before.
        was_sampled_by_default = bool(judgement.sampled_by)
        return was_sampled_by_default and self.judge.decoding.sets_temperature

    def questions(self, record: Record) -> list[Problem]:
        """Write the judge's question about each reply of a run, problem by problem.

        Each question is a yes-or-no `Problem`, so that the judge can be run like any other model.
        """
        return [
            judge_question(problem, text_to_judge(reply, self.sees_thinking), self.judge.ask)
            for problem, samples in zip(record.problems, record.replies, strict=True)
            for reply in samples
        ]

    def check_columns(self, problems: Sequence[Problem]) -> None:
        """Refuse problems that lack a column which the judge's `ask` names."""
        with errors_located_at(self.experiment.path, f"judges.{self.name}.ask"):
            check_ask(self.judge.ask, problems)

    def check_import(self, run: Run, record: Record) -> None:
        """Refuse an imported run that has no texts, or lacks a column in the judge's question."""
        if not any(reply.text for samples in record.replies for reply in samples):
            raise StudyError(
                f"The import {run.name} has no texts for the judge “{self.name}” to read. "
                "Import it again with --text, or remove the judge."
            )
        try:
            self.check_columns(record.problems)
        except StudyError as error:
            raise StudyError(f"{error} This is in the import {run.name}.") from error

    def imports_to_judge(self, run_store: RunStore) -> list[Run]:
        """Return the imported runs that still count, and about which the judge must be asked."""
        imports = [run for run in run_store.runs() if run.kind == "imported" and not run.stale]
        reasons = self.reasons_to_ask(run_store, imports)
        return [run for run in imports if run.id in reasons]

    @cached_property
    def plan(self) -> Plan:
        """A checked plan for the judge's model, whose weights are not loaded yet.

        The plan holds one empty question. `Plan.with_problems` gives it the real ones. A model
        that can score texts answers with the likelier of yes and no, and any other writes a reply.
        """
        judge = self.judge
        backend = open_backend(self.experiment, judge.model, self.options)
        condition = Condition(  # This is a plain, zero-shot prompt.
            self.name,
            exemplars=(),
            exemplar_source="",
            style="answer",  # This only formats exemplars, so any style would do.
            decoding=judge.decoding,
            method=Method(),  # The default method calls the model once.
            wording=Wording(thinking=judge.thinking),
        )
        empty_question = judge_question(Problem(""), reply_text="", ask=judge.ask)
        can_score = "scoring" in backend.abilities
        plan = Plan(
            self.experiment,
            judge.model,
            backend,
            condition,
            LoadedProblems([empty_question]),
            method_override=LIKELIER_WORD if can_score else None,
        )
        plan.check()
        return plan

    def judge_runs(
        self, runs: Sequence[Run], run_writer: RunWriter, generation_cache: GenerationCache
    ) -> None:
        """Ask the judge about each run whose answers are missing or outdated, and store them."""
        reasons = self.reasons_to_ask(run_writer, runs)
        due_runs = [run for run in runs if run.id in reasons]
        if not due_runs:
            return
        questions = {run.id: self.questions(run_writer.read(run).record) for run in due_runs}
        rejudged_runs = [run for run in due_runs if reasons[run.id] != NOT_JUDGED]
        if rejudged_runs:
            repeated_questions = [
                question for run in rejudged_runs for question in questions[run.id]
            ]
            reason = reasons[rejudged_runs[0].id]
            self._warn_of_paying_again(
                self.plan.with_problems(repeated_questions), reason, generation_cache
            )
        with engine_on_demand(self.plan.backend, self.judge.model.title) as get_engine:
            for run in due_runs:
                judgement = self._ask(questions[run.id], run.name, generation_cache, get_engine)
                run_writer.save_judgements(run, run_writer.judgements(run) | {self.name: judgement})

    def ask_judge_about_plans(
        self, plans: Sequence[Plan], generation_cache: GenerationCache
    ) -> list[Record]:
        """Return each finished plan's problems and replies, with the judge's answers about them.

        This is for replies that are not stored as a run yet. The answers stay in the cache, where
        `judge_runs` finds them later, so they are paid for once.
        """
        records = []
        with engine_on_demand(self.plan.backend, self.judge.model.title) as get_engine:
            for plan in plans:
                record = plan.record()
                questions = self.questions(record)
                judgement = self._ask(questions, plan.name, generation_cache, get_engine)
                records.append(with_judgements(record, {self.name: judgement}))
        return records

    def _warn_of_paying_again(
        self, plan: Plan, reason: str, generation_cache: GenerationCache
    ) -> None:
        """Say why replies that were judged before are paid for again, before any is sent."""
        if not plan.model.endpoint:
            return
        requests = plan.replay_cache(generation_cache).pending
        if not requests:
            return
        cost = cost_bound_sentence(max_cost_of_requests(plan.model.price, requests))
        log.warning(
            f"The judge “{self.name}” is asked about {len(requests):,} replies again, because "
            f"{reason}.{cost} Ctrl-C stops it."
        )

    def _ask(
        self,
        questions: list[Problem],
        run_name: str,
        generation_cache: GenerationCache,
        get_engine: Callable[[], Engine],
    ) -> Judgement:
        """Put the questions about one run to the judge, unless its answers are cached.

        A question that is too long for the judge's context gets None as its answer.
        """
        title = f"{run_name}, judge {self.name}"
        short_questions = questions_within_context(self.plan, questions)
        plan = self.plan.with_problems(short_questions)
        plan.driver = plan.replay_cache(generation_cache)
        if plan.driver.pending:
            plan.backend.prepare(list(plan.driver.pending))
            generate([plan], get_engine(), generation_cache, Progress(title, [plan]))
        answers = {
            question: _as_one_segment(reply)
            for question, (reply,) in zip(short_questions, plan.record().replies, strict=True)
        }
        reused_count = plan.reply_count - plan.driver.generated_count
        log.info(f"{title}: {plan.driver.generated_count} generated, {reused_count} reused.")
        if too_long_count := len(questions) - len(short_questions):
            log.warning(
                f"{title}: {too_long_count} of {len(questions)} replies do not fit in its context."
            )
        return self._make_judgement([answers.get(question) for question in questions])

    def _make_judgement(self, answers: list[Segment | None]) -> Judgement:
        """Bundle a judge's answers with the settings and revision that show if they are outdated.

        `answers` has one item for each reply of a run. The item is None if that reply was too long
        for the judge.
        """
        question = JudgeQuestion(
            ask=self.judge.ask,
            model=self.judge.model.title,
            labels=self.judge.labels,
            prompt=JUDGE_PROMPT_DIGEST,
            sees_thinking=self.sees_thinking,
        )
        return Judgement(
            question=question,
            settings=settings_digest(self.judge),
            revision=str(self.plan.backend.params()["model_revision"]),
            answers=answers,
            sampled_by=self.plan.condition.sampled_by,
        )


def check_judges(
    experiment: Experiment,
    problems: Sequence[Problem],
    run_store: RunStore | None,
    options: Options,
) -> None:
    """Raise a `StudyError`, before anything is paid for, if a judge lacks what it is to be shown.

    Each judge is checked against the experiment's `problems`, and against the imported runs that it
    has yet to judge. `run_store` is None if nothing is stored yet.
    """
    for name in experiment.judges:
        judging = Judging(experiment, name, options)
        if problems:
            judging.check_columns(problems)
        if run_store:
            for run in judging.imports_to_judge(run_store):
                judging.check_import(run, run_store.read(run).record)


def questions_within_context(plan: Plan, questions: list[Problem]) -> list[Problem]:
    """Leave out the questions that are too long for the judge's context."""
    short_questions = []
    for question in questions:
        with suppress(StudyError):
            plan.with_problems([question]).check()  # This raises an error if it is too long.
            short_questions.append(question)
    return short_questions


def _as_one_segment(reply: Reply) -> Segment:
    """Join the segments of a reply into one, which has all their text, token ends and times.

    The other fields, such as the stop reason and the token counts, are those of the last segment.
    """
    token_ends: list[int] = []  # character offsets into the joined text
    offset = 0
    for segment in reply.segments:
        token_ends += [offset + end for end in segment.token_ends or ()]
        offset += len(segment.text)
    last_segment = public_segment(reply.segments[-1])  # This hides any API key in its fields.
    return replace(
        last_segment,
        text=reply.text,
        thinking_block=reply.recorded_thinking,
        token_ends=token_ends,
        token_seconds=[time for segment in reply.segments for time in segment.token_seconds or ()],
        prompt_seconds=sum(segment.prompt_seconds or 0 for segment in reply.segments),
    )
