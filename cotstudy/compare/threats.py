"""Faults in how runs were made or graded, each of which turns a verdict into `cannot tell`.

`gaps.py` has the threats about unknown values, and `switches.py` those about thinking.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cotstudy.compare.labels import contradictions
from cotstudy.compare.reasoning import thinks
from cotstudy.compare.study import NOTABLE_SHARE, Arm, Study, listed
from cotstudy.records import JudgeQuestion
from cotstudy.scoring.estimates import grouped
from cotstudy.scoring.rows import Result
from cotstudy.stats.percent import format_percent
from cotstudy.storage.outdated import has_misplaced_prefills, unfilled_placeholders

CANNOT_TELL = "cannot tell"
LABELS_DISAGREE = "your labels disagree"
FEW_GOLDS = 20  # A text task with more distinct golds than this is not a classification.
FEW_DISAGREEMENTS = 3  # So many grades may differ from a log's, unless that is over half.
CHECK_GRADING = "Read some replies in the report, and check the golds, the kind and any grader."


class Threat(NamedTuple):
    """The reason that a verdict is `cannot tell`, and what to do about it."""

    label: str  # for a table's cell
    reason: str  # a clause that says what is wrong
    remedy: str  # sentences that say what to do
    arm: Arm | None = None  # if it is about one run


def incomparable(study: Study, arms: Sequence[Arm], measure: str) -> Iterator[Threat]:
    """Yield a threat for each reason that these runs cannot be compared, whatever their values."""
    yield from _different_models(study, arms)
    yield from _different_judges(study, arms, measure)
    yield from _unfilled_columns(study, arms)
    yield from _misplaced_prefills(study, arms)
    if measure == "seconds" and len(arms) > 1 and not times_are_comparable(arms):
        reason = "the runs differ in hardware, threads or engine"
        yield Threat("other hardware", reason, "Generate them again on one machine (run --fresh).")


def misgraded(study: Study, arms: Sequence[Arm], measure: str) -> Iterator[Threat]:
    """Yield a threat for each sign that one of these runs was graded wrongly."""
    yield from _contradicted_by_labels(study, arms, measure)
    if not study.measures[measure].is_accuracy:
        return
    for arm in arms:
        yield from _disputed_by_log(study, arm)
        yield from _answers_outside_classes(study, arm)


def _contradicted_by_labels(study: Study, arms: Sequence[Arm], measure: str) -> Iterator[Threat]:
    """Yield a threat if the user's own labels of some replies show that the measure is biased."""
    for correction in contradictions(study, arms, measure):
        remedy = (
            "Go by the corrected difference. To decide it, mend the grading, or label more "
            "replies. If all are labelled, add problems."
        )
        yield Threat(LABELS_DISAGREE, correction.describe_bias(study), remedy)


def measures_correctness(study: Study, measure: str) -> bool:
    """Tell whether a yes of this measure says that a reply is right."""
    return study.measures[measure].is_accuracy or measure in ("contains", study.grader)


def nothing_right(study: Study, arms: Sequence[Arm], measure: str) -> Iterator[Threat]:
    """Yield a threat if no reply is right, which may mean that the golds or grader are faulty."""
    scores = [score for arm in arms for score in arm.values(measure).values()]
    if measures_correctness(study, measure) and scores and not any(scores):
        reason = f"no reply is right in {listed(map(study.name_of, arms))}"
        remedy = f"{CHECK_GRADING} If the replies are really wrong, use easier problems or more."
        yield Threat("no reply is right", reason, remedy)


def times_are_comparable(arms: Sequence[Arm]) -> bool:
    """Tell whether all the runs recorded the same engine and hardware, so that their times compare.

    Runs that recorded no hardware count as having the same.
    """
    settings = {(arm.run.hardware, arm.run.engine) for arm in arms}
    # A run that was resumed on another machine lists all its hardware, as in "CPU; GPU".
    lists_several_machines = ";" in (arms[0].run.hardware or "")
    return len(settings) == 1 and not lists_several_machines


def _different_models(study: Study, arms: Sequence[Arm]) -> Iterator[Threat]:
    """Yield a threat where one model's name covers several served models, or several revisions."""
    if study.is_two_named_runs:  # With `compare --runs A B`, any two models may be compared.
        return
    for model in dict.fromkeys(arm.model for arm in arms):
        model_arms = [arm for arm in arms if arm.model == model]
        models_reported_by_server = {name for arm in model_arms for name in arm.served}
        revisions = {arm.run.model_revision for arm in model_arms if arm.run.model_revision}
        for names in models_reported_by_server, revisions:
            if len(names) > 1:
                short_name = study.short_model_names[model]
                reason = (
                    f"the replies under the name {short_name} come from different "
                    f"models: {' and '.join(sorted(names))}"
                )
                yield Threat("two models", reason, "Run every condition again on one of them.")


def _unfilled_columns(study: Study, arms: Sequence[Arm]) -> Iterator[Threat]:
    """Yield a threat for a run whose prompt had a literal "{column}" in place of its content.

    For example, the problems have a column `passage`, and the model was sent the text "{passage}".
    """
    for arm in arms:
        if placeholders := unfilled_placeholders(arm.run):
            columns = {name for result in arm.results for name in result.columns}
            if unfilled := sorted(placeholders & columns):
                placeholder = "{" + unfilled[0] + "}"
                reason = f"{study.name_of(arm)} was sent {placeholder} without its column"
                yield Threat("column not filled", reason, "Run it again, which now fills it.", arm)


def _misplaced_prefills(study: Study, arms: Sequence[Arm]) -> Iterator[Threat]:
    """Yield a threat for each old run whose prefills may have switched the model's thinking off.

    A prefill is a beginning of the reply that we wrote, such as a chain that a budget cut. Release
    3 and earlier could put it outside the thinking.
    """
    for arm in arms:
        if not has_misplaced_prefills(arm.run):
            continue
        was_asked_to_think = arm.run.settings and arm.run.settings.condition.wording.thinking
        model_thinks = any(thinks(other) for other in study.arms if other.model == arm.model)
        if was_asked_to_think or model_thinks:
            reason = (
                f"{study.name_of(arm)} was made by an earlier release, which could "
                "switch thinking off when it began or continued a reply"
            )
            yield Threat("prefill misplaced", reason, "Run it again.", arm)


def _different_judges(study: Study, arms: Sequence[Arm], measure: str) -> Iterator[Threat]:
    """Yield a threat if a judge model gave these runs' values, but did not judge them all alike.

    The judge may have been edited between two runs, or may not have been asked about one of them.
    """
    # A study may name a judge as its grader, whose verdicts then stand for accuracy.
    judge_name = study.grader if measure == "accuracy" and study.grader else measure
    graded_arms = [arm for arm in arms if arm.values(measure)]
    judges = [_judge_of(arm, judge_name) for arm in graded_arms]
    if not any(judges):  # No model judged this measure.
        return
    if None in judges:  # Some runs were never put to this judge.
        differences = ["only some were put to it"]
    else:
        differences = list(_judge_differences(graded_arms, judge_name))
    if differences:
        names = listed(map(study.name_of, graded_arms))
        reason = (
            f"the judge “{judge_name}” was not the same for all replies of {names} "
            f"({differences[0]})"
        )
        remedy = "Run the whole experiment, without --condition or --model, to judge them alike."
        yield Threat("different judges", reason, remedy)


def _judge_of(arm: Arm, name: str) -> JudgeQuestion | None:
    """Return the judge of this name as the run recorded it, or None if the run had none."""
    measure = arm.results[0].measures.get(name)
    return measure.judge if measure else None


def _judge_differences(arms: Sequence[Arm], name: str) -> Iterator[str]:
    """Yield a clause for each way in which the judge `name` differs between these runs.

    An example is "its question changed". A fact that a run did not record is no difference.
    """
    judges = [judge for arm in arms if (judge := _judge_of(arm, name))]
    replies = (reply for arm in arms for result in arm.results for reply in result.replies)
    answers = (reply.judged[name] for reply in replies if reply.judged and name in reply.judged)
    models = {judge.model for judge in judges}
    revisions = {judge.revision for judge in judges if judge.revision}
    models_reported_by_server = {answer.served for answer in answers if answer.served}
    for names in models, models_reported_by_server, revisions:
        if len(names) > 1:
            yield f"it ran on {listed(sorted(names))}"
    if len({judge.ask for judge in judges}) > 1:
        yield "its question changed"
    if len({judge.settings for judge in judges if judge.settings}) > 1:
        yield "its settings changed"
    if len({judge.sees_thinking for judge in judges}) > 1:
        yield "it saw the thinking of only some"
    if len({judge.prompt for judge in judges}) > 1:
        yield "two versions of cotstudy asked it in different words"


@dataclass(frozen=True)
class LogCheck:
    """Our grades of an imported run, beside those that its log gave the same samples."""

    samples: int
    disagreements: int
    right_here: int
    right_in_log: int

    @property
    def disagrees_too_often(self) -> bool:
        """Whether the two sets of grades disagree too often to trust ours."""
        is_many = self.disagreements > max(FEW_DISAGREEMENTS, NOTABLE_SHARE * self.samples)
        return is_many or self.disagreements > self.samples / 2

    def describe(self, run_name: str) -> str:
        """Return a clause that compares our grades of an imported run with those in its log.

        It gives the number of disagreements, the accuracy by our grades ("here"), and the accuracy
        by the grades of the harness that wrote the log.
        """
        share_here = format_percent(self.right_here / self.samples)
        return (
            f"our grades of {run_name} differ from its log's on {self.disagreements} of "
            f"{self.samples} samples: {share_here} are right here, "
            f"and {format_percent(self.right_in_log / self.samples)} in the log"
        )


def check_against_log(arm: Arm) -> LogCheck:
    """Compare our grades of an imported run with those in the harness's log that it came from.

    Only samples that both graded count, and the log's partial credit is neither right nor wrong. A
    run whose scores were imported has no grades of ours to check.
    """
    grade_pairs = []
    for result in arm.results:
        if result.grading.has_imported_scores:
            continue
        for row in result.rows:
            if row.correct is not None and row.reply.harness_score in (0, 1):
                grade_pairs.append((row.correct, bool(row.reply.harness_score)))
    return LogCheck(
        samples=len(grade_pairs),
        disagreements=sum(grade != log_grade for grade, log_grade in grade_pairs),
        right_here=sum(grade for grade, _ in grade_pairs),
        right_in_log=sum(log_grade for _, log_grade in grade_pairs),
    )


def _disputed_by_log(study: Study, arm: Arm) -> Iterator[Threat]:
    """Yield a threat if our grades of an imported run often disagree with those in its log.

    The log is the evaluation harness's file from which the run was imported.
    """
    if study.grader:  # The user chose how to grade, and may mean to overrule the log.
        return
    check = check_against_log(arm)
    if check.disagrees_too_often:
        remedy = (
            "Read some replies in the report. If the log's grades are right, import it again "
            "with --gold or --kind. If ours are, set grader: accuracy in the experiment's file."
        )
        yield Threat("the log disagrees", check.describe(study.name_of(arm)), remedy, arm)


def _answers_outside_classes(study: Study, arm: Arm) -> Iterator[Threat]:
    """Yield a threat for a classification task in which most answers name none of its classes.

    A problem of the answer kind `label` lists its classes. For free text with only a few distinct
    golds, those golds serve as the classes.
    """
    # A judge or an imported score does not need the answer to match a class.
    graded_by_matching = (repeat for repeat in arm.repeats if not repeat.is_regraded)
    tasks = grouped(
        graded_by_matching, lambda result: (result.problem.kind, result.problem.problem_set)
    )
    for (kind, _), results in tasks.items():
        count = _count_unmatched(kind, results)
        if count <= len(results) / 2:
            continue
        if kind == "label":
            target = "label"
            remedy = "List the labels in the instruction, and ask for one of them."
        else:
            target = "gold answer of any problem"
            remedy = "If the golds are classes, use kind: label; or try grader: contains."
        answers = f"{count} of the {len(results)} answers of {study.name_of(arm)}"
        yield Threat("no label found", f"{answers} match no {target}", remedy, arm)


def _count_unmatched(kind: str, results: list[Result]) -> int:
    """Count the answers to a classification task that are none of its classes.

    The kind `label` lists its classes. The kind `text` does not, but if it has only a few distinct
    golds, such as "positive" and "negative", we take those as its classes. Any other task is no
    classification, and gets 0.
    """
    wrong_answers = [result.answer for result in results if not result.correct]
    if kind == "label":
        return wrong_answers.count(None)  # A reply that names no label has no answer.
    golds = {str(result.gold).casefold() for result in results}
    problem_count = len({result.id for result in results})  # A problem's repeats share its gold.
    has_few_golds = len(golds) <= min(FEW_GOLDS, problem_count / 2)
    if kind != "text" or not has_few_golds:
        return 0
    is_same_answer = results[0].kind.same
    unmatched_answers = [
        answer
        for answer in wrong_answers
        if not answer or not any(is_same_answer(answer, gold) for gold in golds)
    ]
    return len(unmatched_answers)
