"""Writes the warnings that a reader must see before trusting a study's tests.

A caveat changes no verdict. What does change one is a `Threat` (see `threats.py`).
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.gaps import lost_sample_causes
from cotstudy.compare.hints import hint_caveats
from cotstudy.compare.labels import label_caveats
from cotstudy.compare.reasoning import (
    count_chains,
    count_direct_answers,
    count_thinking_replies,
    is_direct_control,
    skips_chain,
    thinks,
    writes_chains,
)
from cotstudy.compare.study import NOTABLE_SHARE, Arm, Study, listed
from cotstudy.compare.switches import should_show_thinking
from cotstudy.compare.threats import check_against_log
from cotstudy.methods.sameness import ask_the_same
from cotstudy.scoring.repeats import all_repeats

# Each fault gets one sentence. It names all the runs that have the fault, with their counts.
FAULT_SENTENCES = {
    "thought": "The control thought before it answered, in {}. "
    "It does not show the model without a chain: try thinking: false.",
    "chains": "The control wrote chains anyway, in {}. "
    "It does not show the model without them: try a prefill such as 'The answer is'.",
    "no chains": "A chain was asked for, but the replies answer without one, in {}. "
    "That shows what the prompt does, and not what a chain does. Read them, and try a prefill "
    "that begins a chain.",
    "cut off": "Over a tenth of the replies were cut off at max_new_tokens, in {}.",
    "refused": "The server refused over a tenth of the replies, in {}.",
    "failed": "The server failed some requests for good, so they are unanswered, in {}.",
    "empty": "Over a tenth of the replies came back empty, in {}.",
    "stayed on": "The model thought despite thinking: false, in {}.",
    "stayed off": "Thinking was asked for, but few replies or none show it, in {}.",
    "summary": "The server shows only a summary of the thinking, in {}. A summary is not the "
    "chain, so first_answer_at, tokens_after_answer and mentions of a hint in the thinking "
    "leave those replies out.",
    "not graded": "Replies have no grade, and are left out of accuracy, in {}. "
    "`cotstudy run` has yet to ask their judge, the grader gave none, Math-Verify timed out, "
    "or a plug-in is missing.",
    "no score": "Imported replies have no score, and are left out of accuracy, in {}.",
}


class FaultCount(NamedTuple):
    """How many of a run's repeats or samples have one fault."""

    fault: str  # a key of `FAULT_SENTENCES`
    affected: int
    total: int


def caveats(study: Study, tests: list[Contrast]) -> Iterator[str]:
    """Yield every warning about a study and these of its tests, in the order to be shown."""
    if any(arm.run.missing_problem_sets for arm in study.arms):
        yield "GSM8K is missing: it could not be downloaded. See COTSTUDY_GSM8K."
    known_hardware = {arm.run.hardware for arm in study.arms} - {None}
    if len(known_hardware) > 1:
        yield "The runs differ in hardware or threads, so their seconds do not compare."
    for first, second in duplicate_conditions(study):
        yield f"{first} and {second} ask exactly the same. See their prompts with run --dry-run."
    for arm in study.arms:
        yield from _arm_caveats(study, arm)
    for test in tests:
        if test.may_be_selection_bias:
            yield (
                f"The test of {study.name_of(test.arm)} against {study.control} leaves out "
                f"{test.left_out} of the problems, where only one of the two could be measured. "
                "A difference may come from that selection alone."
            )
    yield from _sample_count_caveats(study)
    yield from _score_caveats(study)
    yield from _fault_caveats(study)
    yield from label_caveats(study)
    yield from _judge_caveats(study)
    yield from _price_caveats(study)
    yield from hint_caveats(study)


def _arm_caveats(study: Study, arm: Arm) -> Iterator[str]:
    """Yield the warnings about how one run was made and graded."""
    if arm.run.rounded_to:
        yield f"{arm.model}: {arm.condition} ran with its weights rounded to {arm.run.rounded_to}."
    if control := study.control_of(arm):
        yield from _mismatches_with_control(study, arm, control)
    if len(arm.served) > 1:  # `served` lists the model names that the server reported.
        served = " and ".join(arm.served)
        yield f"{arm.model}: the replies of {arm.condition} come from different models: {served}."
    log_check = check_against_log(arm)
    if log_check.disagrees_too_often:
        yield f"Check the grading: {log_check.describe(study.name_of(arm))}."


def _sample_count_caveats(study: Study) -> Iterator[str]:
    """Yield a warning that names the runs in which some problems have more samples than others."""
    uneven_runs = []
    for arm in study.arms:
        sample_counts = {len(result.rows) for result in arm.results}
        if len(sample_counts) > 1:
            count_range = f"{min(sample_counts)} to {max(sample_counts)}"
            uneven_runs.append(f"{study.name_of(arm)} ({count_range})")
    if uneven_runs:
        yield (
            f"Problems have unequal numbers of samples in {listed(uneven_runs)}. Each problem "
            "counts the same. Check that the missing samples are not the ones that failed."
        )


def _score_caveats(study: Study) -> Iterator[str]:
    """Yield a warning if the runs' accuracies were not all graded in the same way.

    Accuracy is either our own grade, or a named score that was imported with `--score`.
    """
    runs_by_score = defaultdict(list)
    for arm in study.arms:
        runs_by_score[arm.results[0].grading.score_name].append(study.name_of(arm))
    if len(runs_by_score) < 2:
        return
    clauses = []
    for score_name, run_names in runs_by_score.items():
        graded_by = f"the imported score {score_name}" if score_name else "our own grade"
        clauses.append(f"{graded_by} in {listed(run_names)}")
    yield f"The runs were graded in different ways. Accuracy is {'; '.join(clauses)}."


def _fault_caveats(study: Study) -> Iterator[str]:
    """Yield the sentence of each fault in `FAULT_SENTENCES` that any run has."""
    runs_by_fault = defaultdict(list)
    for arm in study.arms:
        for count in [*_repeat_faults(study, arm), *_sample_faults(arm)]:
            run_with_count = f"{study.name_of(arm)} ({count.affected} of {count.total})"
            runs_by_fault[count.fault].append(run_with_count)
    for fault, sentence in FAULT_SENTENCES.items():
        if runs_by_fault[fault]:
            yield sentence.format(listed(runs_by_fault[fault]))


def _repeat_faults(study: Study, arm: Arm) -> Iterator[FaultCount]:
    """Yield a run's faults of thinking and of grading, each with the number of replies.

    Each repeat of a problem counts as one reply, even if it is a majority vote.

    "stayed on" and "stayed off" mean that the model ignored the `thinking` setting. Both come with
    the number of replies that show thinking. "thought" and "chains" mean that a control was to
    answer directly, but reasoned: in its thinking, or in its visible reply. "no chains" is the
    reverse: a run was to reason, but answered directly.
    """
    reply_count = len(arm.repeats)
    should_think = should_show_thinking(study, arm)
    if should_think is not None and should_think != thinks(arm):
        fault = "stayed off" if should_think else "stayed on"
        yield FaultCount(fault, count_thinking_replies(arm), reply_count)
    elif is_direct_control(study, arm):
        if thinks(arm):
            yield FaultCount("thought", count_thinking_replies(arm), reply_count)
        elif writes_chains(arm):
            yield FaultCount("chains", count_chains(arm), reply_count)
    elif skips_chain(study, arm):
        yield FaultCount("no chains", count_direct_answers(arm), reply_count)
    ungraded_count = sum("accuracy" not in repeat.values for repeat in arm.repeats)
    if ungraded_count:
        fault = "no score" if arm.results[0].grading.has_imported_scores else "not graded"
        yield FaultCount(fault, ungraded_count, reply_count)


def _sample_faults(arm: Arm) -> Iterator[FaultCount]:
    """Yield how many of a run's samples have each fault, such as "cut off", if enough of them do.

    One is enough for a failed request, or for thinking that the server only summarised. The other
    faults must affect over `NOTABLE_SHARE` of the samples.
    """
    replies = [reply for result in arm.results for reply in result.replies]
    counts = Counter(cause for result in arm.results for cause in lost_sample_causes(arm, result))
    # So far "cut off" counts only replies that lost their answer. The warning also covers a reply
    # that reached the token limit after it had answered, or in a loop.
    at_token_limit = sum(
        any(segment.stop_reason == "length" for segment in reply.segments) for reply in replies
    )
    counts["cut off"] = max(counts["cut off"], at_token_limit)
    counts["summary"] = sum(reply.thinking_form == "summary" for reply in replies)
    for fault, count in counts.items():
        tolerated = 0 if fault in ("failed", "summary") else NOTABLE_SHARE * len(replies)
        if count > tolerated:
            yield FaultCount(fault, count, len(replies))


def _judge_caveats(study: Study) -> Iterator[str]:
    """Yield a warning for each judge that left replies ungraded."""
    judge_names = [name for name, measure in study.measures.items() if measure.judge]
    for name in judge_names:
        repeats = all_repeats(study.results)
        missing = sum(name not in repeat.values for repeat in repeats)
        if missing:
            total = len(repeats)
            yield f"The judge “{name}” gave no yes or no on {missing} of {total} replies."


def _price_caveats(study: Study) -> Iterator[str]:
    """Yield a warning wherever the user gave prices, but a cost in money is missing or partial."""
    arms_without_money = [
        arm for arm in study.arms if ("cost", "price/per_1000") not in arm.estimates
    ]
    # `prices.model` is the price of the model's tokens, and `prices.judges` has the judges' prices.
    arms_with_unused_price = [arm for arm in arms_without_money if arm.prices.model]
    if arms_with_unused_price:
        names = listed(map(study.name_of, arms_with_unused_price))
        yield f"No money is given for {names}, since some replies have no count of tokens."
    partly_costed_arms = [
        arm
        for arm in arms_without_money
        if any(reply.money is not None for result in arm.results for reply in result.replies)
    ]
    if partly_costed_arms:
        names = listed(map(study.name_of, partly_costed_arms))
        yield f"No money is given for {names}, since some of the imported rows have no cost."
    unpriced_judges = {
        name
        for arm in study.arms
        if arm.prices.model or arm.prices.judges
        for repeat in arm.repeats
        for name, answer in (repeat.reply.judged or {}).items()
        if answer.served and name not in arm.prices.judges  # Only a server's judge costs money.
    }
    for name in sorted(unpriced_judges):
        yield f"The judge “{name}” has no price, so the cost of judging leaves it out."


def duplicate_conditions(study: Study) -> Iterator[tuple[str, str]]:
    """Yield (condition, earlier condition) wherever two conditions ask exactly the same.

    The control counts as the earliest, and the others are in alphabetical order.
    """
    setups = {(arm.model, arm.run.model_revision, arm.run.computed_by) for arm in study.arms}
    if study.is_two_named_runs and len(setups) > 1:
        return  # The user named two runs in order to compare their models or engines.
    generated = {arm.condition for arm in study.arms if arm.run.kind == "generated"}
    names = sorted(
        generated & study.conditions.keys(), key=lambda name: (name != study.control, name)
    )
    for index, name in enumerate(names):
        for earlier_name in names[:index]:
            if ask_the_same(study.conditions[earlier_name], study.conditions[name]):
                yield name, earlier_name
                break


def _mismatches_with_control(study: Study, arm: Arm, control: Arm) -> Iterator[str]:
    """Yield a warning for each way, besides its condition, in which an arm and control differ."""
    if arm.model == control.model:
        control_name = control.condition
    else:
        control_name = f"{control.model} · {control.condition}"
    both_names = f"{arm.model}: {arm.condition} and {control_name}"
    for mismatch in [*_problem_mismatches(study, arm, control), *_setup_mismatches(arm, control)]:
        yield f"{both_names} {mismatch}"  # as in "gpt2: cot and direct also differ in dtype: ..."


def _problem_mismatches(study: Study, arm: Arm, control: Arm) -> Iterator[str]:
    """Yield how two arms' problems or golds differ, as the end of a sentence that names both."""
    arm_golds = {result.id: result.gold for result in arm.results}
    control_golds = {result.id: result.gold for result in control.results}
    shared_ids = arm_golds.keys() & control_golds.keys()
    shorter_arm = min(arm, control, key=lambda either_arm: len(either_arm.results))
    is_subset_of_longer = len(shared_ids) == len(shorter_arm.results)
    only_stopped_early = shorter_arm.could_stop_early and is_subset_of_longer
    if arm_golds.keys() != control_golds.keys() and not only_stopped_early:
        yield (
            f"cover different problems ({len(arm_golds)} and {len(control_golds)}). "
            f"Their tests use the {len(shared_ids)} that they share."
        )

    conditions = [study.conditions.get(name) for name in (arm.condition, control.condition)]
    variants = {condition.variant if condition else None for condition in conditions}
    if len(variants) > 1:  # Another variant of a problem may rightly have another gold.
        return
    gold_pairs = [(arm_golds[problem_id], control_golds[problem_id]) for problem_id in shared_ids]
    # A run with imported scores may have no golds, which is no conflict.
    conflicts = sum(None not in golds and len(set(golds)) > 1 for golds in gold_pairs)
    if conflicts:
        yield f"have different gold answers for {conflicts} problem(s)."


def _setup_mismatches(arm: Arm, control: Arm) -> Iterator[str]:
    """Yield how two arms' models or engines differ, as the end of a sentence that names both."""
    settings = ["engine", "device", "dtype"]
    if arm.model == control.model:
        settings.insert(0, "model_revision")
        if arm.served and control.served and arm.served != control.served:
            served = f"{', '.join(arm.served)} and {', '.join(control.served)}"
            yield f"also differ in the model served: {served}."
    for setting in settings:
        arm_value = getattr(arm.run, setting)
        control_value = getattr(control.run, setting)
        if arm_value and control_value and arm_value != control_value:
            yield f"also differ in {setting}: {arm_value} and {control_value}."
