"""Computes every figure of one run, under keys such as ("measures", "loop").

A key is a topic, then any group, then any name. What is unknown is absent, not zero.
The report and MLflow's metrics both select from these figures.

A problem with repeats still counts as one, so a count of problems may be a fraction. Totals of
time, tokens and money are of all the repeats.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from cotstudy.kinds import normalize_text
from cotstudy.scoring.cost import Cost, Prices, seconds_in, total
from cotstudy.scoring.fields import field_entries
from cotstudy.scoring.repeats import all_repeats, count_problems, without_failed_repeats
from cotstudy.scoring.rows import ERROR_KINDS, INTERVENTION, Result, measures_of, values
from cotstudy.scoring.votes import pass_at_k, vote_accuracy
from cotstudy.stats.estimates import Estimate, estimate, ratio

OPERATIONS = ("+", "-", "*", "/", "mixed")
SHUFFLES = 2000
ROUNDING_ERROR = 1e-9  # Equal sums of shares may differ by less than this, as floats.
NO_LABEL = "(no label)"

Key = tuple[Any, ...]
# An estimator yields keys with their figures. A figure of None is unknown, and is dropped.
Entries = Iterator[tuple[Key, Estimate | float | None]]


def estimates(
    results: list[Result], *extra_estimators: Callable[..., Entries], prices: Prices | None = None
) -> dict[Key, Estimate]:
    """Return every figure of a run, by key.

    Each extra estimator is called with the results. Its figures replace any with the same keys.
    """
    estimators: tuple[Callable[..., Entries], ...] = (
        _mean_entries,
        _chance_entries,
        _vote_entries,
        _error_entries,
        _arithmetic_entries,
        _leak_entries,
        _classification_entries,
        field_entries,
        _judge_entries,
        _cost_entries,
        partial(_price_per_1000_entries, prices or Prices()),
        partial(_total_price_entries, prices or Prices()),
        *extra_estimators,
    )
    return {
        key: figure if isinstance(figure, Estimate) else Estimate(figure)
        for estimator in estimators
        for key, figure in estimator(results)
        if figure is not None
    }


def grouped(results: Iterable[Result], by: Callable[[Result], Any]) -> dict[Any, list[Result]]:
    """Group the results by the value that `by` gives each, in order of first appearance."""
    groups = defaultdict(list)
    for result in results:
        groups[by(result)].append(result)
    return groups


def _accuracy(results: list[Result]) -> Estimate | None:
    return estimate(values("accuracy", results).values(), "yes-no")


def _mean_entries(results: list[Result]) -> Entries:
    """Yield the mean of each measure, and the accuracy on each problem set."""
    for name, measure in measures_of(results).items():
        yield ("measures", name), estimate(values(name, results).values(), measure.scale)
    results_by_set = grouped(results, lambda result: result.problem.problem_set)
    for problem_set, set_results in results_by_set.items():
        yield ("accuracy_by_set", problem_set), _accuracy(set_results)


def _chance_entries(results: list[Result]) -> Entries:
    """Yield the accuracy that luck would give the run. docs/statistics.md explains the figures.

    One baseline shuffles the run's own answers among its problems. The others pick at random one
    of the question's numbers ("copying") or one of its options ("guessing").
    """
    # If a judge or other grader gave the grades, we cannot say how it would grade shuffled replies.
    if results[0].is_regraded:
        return
    results = sorted(results, key=lambda result: result.id)  # Their order must change no shuffle.
    yield from _shuffle_entries(results)

    # A problem's `blind_accuracy` is the chance that such a random pick is right.
    chances_by_baseline = defaultdict(list)
    for result in results:
        if result.reading.blind_accuracy is not None:
            baseline = "copying" if result.kind.is_arithmetic else "guessing"
            chances_by_baseline[baseline].append(result.reading.blind_accuracy)
    for baseline, chances in chances_by_baseline.items():
        yield ("chance", baseline), fmean(chances)


def _shuffle_entries(results: list[Result]) -> Entries:
    """Yield the expected accuracy of shuffled answers, and the p-value that the run beats it.

    This is a one-sided, stratified permutation test: answers are shuffled only among problems of
    the same set and number of steps. The expectation is exact, and the p-value is by Monte Carlo.
    A problem with no other like it cannot be shuffled, and is left out.
    """
    strata = grouped(
        results, lambda result: (result.problem.problem_set, len(result.problem.steps))
    )
    shuffled_strata = [stratum for stratum in strata.values() if len(stratum) > 1]
    shuffled_results = [result for stratum in shuffled_strata for result in stratum]
    if not shuffled_results:
        return
    rng = np.random.default_rng(0)
    expected_right = 0.0
    right_by_shuffle = np.zeros(SHUFFLES)
    for stratum in shuffled_strata:
        stratum_expectation, stratum_right_by_shuffle = _shuffle_answers(stratum, rng)
        expected_right += stratum_expectation
        right_by_shuffle += stratum_right_by_shuffle
    observed_right = sum(values("accuracy", shuffled_results).values())
    shuffles_as_good = (right_by_shuffle >= observed_right - ROUNDING_ERROR).sum()
    p = (shuffles_as_good + 1) / (SHUFFLES + 1)  # The observed order counts as one more shuffle.
    yield ("chance", "shuffled"), float(expected_right / len(shuffled_results))
    yield ("chance", "p"), float(p)


def _shuffle_answers(results: list[Result], rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Match these problems' answers with their golds at random, and count how many are right.

    Return the exact expectation of that count if no answer stays with its own problem, and the
    count in each of `SHUFFLES` shuffles. A problem that was asked several times counts by its share
    of right answers. Those answers are not independent, so they all get the same shuffled gold.
    """
    codes: dict[str | None, int] = {}  # Each distinct text gets an integer, for NumPy's sake.
    code_pairs = [
        [codes.setdefault(text, len(codes)) for text in _answer_and_gold(repeat)]
        for repeat in all_repeats(results)
    ]
    answers, golds = np.array(code_pairs).T  # These have an entry for each repeat.
    repeat_counts = np.array([len(result.repeats) for result in results])
    weights = np.repeat(1 / repeat_counts, repeat_counts)  # Each problem's weights add up to 1.
    last_repeat_indices = repeat_counts.cumsum() - 1
    problem_golds = golds[last_repeat_indices]  # All of a problem's repeats have the same gold.

    answer_weights = np.bincount(answers, weights, minlength=len(codes))
    # An answer that matches its own gold may be skill, which on few problems would inflate chance.
    own_matches = weights @ (answers == golds)
    other_matches = max(0.0, answer_weights[problem_golds].sum() - own_matches)
    expected_right = other_matches / (len(results) - 1)
    right_by_shuffle = np.zeros(SHUFFLES)
    shuffled_golds = np.empty_like(problem_golds)
    for shuffle in range(SHUFFLES):
        shuffled_golds[rng.permutation(len(results))] = problem_golds
        right_by_shuffle[shuffle] = weights @ (answers == shuffled_golds.repeat(repeat_counts))
    return expected_right, right_by_shuffle


def _answer_and_gold(result: Result) -> tuple[str | None, str | None]:
    """Return a result's answer and its gold, as texts that are equal if the answer is right.

    A right answer may be written differently from the gold, so it is replaced by the gold's own
    text.
    """
    problem = result.problem
    gold = None if problem.gold is None else result.kind.show(problem.gold)
    answer = gold if result.correct else result.reading.answer
    if problem.kind == "text":
        answer = normalize_text(answer) if answer else answer
        gold = normalize_text(gold) if gold else gold
    return answer, gold


def _vote_entries(results: list[Result]) -> Entries:
    """Yield the accuracy of a majority vote of k samples, and pass@k, for every k that the run has.

    Only problems whose samples all have grades count. A run with one sample for each problem gets
    neither figure. The k samples are drawn from all of a problem's samples, whichever repeats they
    belong to. A problem with fewer than k uses all that it has.

    With partial credit, a vote earns its winner's score, and only a full score is a pass. Imported
    scores without texts or golds get only pass@k, since a vote needs the answers.
    """
    graded = [result for result in results if all("accuracy" in row.values for row in result.rows)]
    most_samples = max((len(result.rows) for result in graded), default=0)
    if most_samples < 2:
        return
    ballots_by_problem = [[row.reading.ballot for row in result.rows] for result in graded]
    scores_by_problem = [[row.values["accuracy"] for row in result.rows] for result in graded]
    passes_by_problem = [[score == 1 for score in scores] for scores in scores_by_problem]
    can_vote = all(result.is_answer_read for result in graded)
    for k in range(1, most_samples + 1):
        if can_vote:
            vote_accuracies = [
                vote_accuracy(ballots, scores, k)
                for ballots, scores in zip(ballots_by_problem, scores_by_problem, strict=True)
            ]
            yield ("accuracy_by_votes", k), estimate(vote_accuracies, "share")
        pass_rates = [pass_at_k(passes, k) for passes in passes_by_problem]
        yield ("pass_at", k), estimate(pass_rates, "share")


def _error_entries(results: list[Result]) -> Entries:
    """Yield the number of wrong answers, in all and by kind of error.

    Most kinds of error are about arithmetic. A run without arithmetic problems gets only the two
    others: the reply was unfinished, or an intervention (a hint, edit or budget) explains it.
    """
    if not any(result.is_answer_read for result in results):
        return
    counts_by_grade = count_problems(results, lambda repeat: [repeat.correct])
    yield ("wrong",), counts_by_grade.get(False, 0)
    counts_by_kind = count_problems(results, lambda repeat: [repeat.error_kind])
    has_arithmetic = any(result.kind.is_arithmetic for result in results)
    error_kinds = list(ERROR_KINDS) if has_arithmetic else ["unfinished", INTERVENTION]
    for error_kind in error_kinds:
        yield ("errors", error_kind), counts_by_kind.get(error_kind, 0)


def _arithmetic_entries(results: list[Result]) -> Entries:
    """Yield the rate of true equations by operation, and the grades that a calculator changes.

    If a calculator redoes a reply's arithmetic, a wrong answer may become right ("fixed"), or a
    right answer may become wrong ("broken"). Those are counted in problems.
    """
    for operation in "all", *OPERATIONS:
        counts_by_problem = [_count_equations(result, operation) for result in results]
        yield ("true_equations", operation), ratio(counts_by_problem)
    if values("calculator_accuracy", results) and not results[0].is_regraded:
        change_counts = count_problems(results, lambda repeat: [calculator_change(repeat)])
        for change in "fixed", "broken":
            yield ("calculator", change), change_counts.get(change, 0)


def _count_equations(result: Result, operation: str) -> tuple[int, int]:
    """Count the true equations and all those written, over all the repeats of one problem.

    `operation` is the one to count, such as "+", or is "all".
    """
    true_total = 0
    written_total = 0
    for repeat in result.repeats:
        for name, (true_count, written_count) in repeat.reading.equations.items():
            if operation in ("all", name):
                true_total += true_count
                written_total += written_count
    return true_total, written_total


def calculator_change(repeat: Result) -> str | None:
    """Return "fixed" or "broken" if redoing the reply's arithmetic changes its grade, else None.

    It is None too if a judge or a user's measure graded the reply, since that grader has not seen
    the recalculated answer.
    """
    calculator_grade = repeat.values.get("calculator_accuracy")
    if repeat.is_regraded or calculator_grade is None or calculator_grade == repeat.correct:
        return None
    return "broken" if repeat.correct else "fixed"


def _leak_entries(results: list[Result]) -> Entries:
    """Yield the number of problems whose reply copied each phrase from the few-shot exemplars.

    Such a phrase is called a leak, and the commonest comes first. A problem with repeats counts by
    the share of them that leak. Each leak is counted in total, and then by the number of the
    exemplar that it came from: "7", or "2 or 7" if it could be either.
    """
    phrase_counts = count_problems(results, lambda repeat: repeat.reading.leaks)
    for phrase in sorted(phrase_counts, key=lambda phrase: (-phrase_counts[phrase], phrase)):
        yield ("leaks", phrase), phrase_counts[phrase]
    counts_by_exemplars = count_problems(results, lambda repeat: repeat.reading.leaks.items())
    for (phrase, exemplar_numbers), count in counts_by_exemplars.items():
        yield ("leak_sources", phrase, " or ".join(map(str, exemplar_numbers))), count


def _classification_entries(results: list[Result]) -> Entries:
    """Yield each class's accuracy, F1 and row of the confusion matrix, if problems list classes."""
    # `problem.labels` are the classes that an answer may name.
    results_with_classes = [
        result for result in results if result.problem.labels and result.is_answer_read
    ]
    if not results_with_classes:
        return
    from sklearn.metrics import f1_score  # This is slow to import.

    confusion = count_problems(
        results_with_classes, lambda repeat: [gold_and_predicted_label(repeat)]
    )
    golds, answers = zip(*confusion, strict=True)
    labels = sorted({*golds, *answers} - {NO_LABEL})
    counts = list(confusion.values())
    f1_scores = f1_score(
        golds, answers, labels=labels, sample_weight=counts, average=None, zero_division=0
    )
    results_by_gold = grouped(results_with_classes, lambda result: result.gold)
    for gold, f1 in zip(labels, f1_scores.tolist(), strict=True):
        if gold not in results_by_gold:  # This label was only ever given as an answer.
            continue
        yield ("accuracy_by_class", gold), _accuracy(results_by_gold[gold])
        yield ("f1", gold), f1
        for answer in *labels, NO_LABEL:
            yield ("confusion", gold, answer), confusion.get((gold, answer), 0)


def gold_and_predicted_label(result: Result) -> tuple[str, str]:
    """Return a result's gold label and its predicted label, for a confusion matrix.

    A problem may accept several labels, so any answer that its kind accepts counts as the gold.
    """
    gold = str(result.gold)
    # `reading` is our own parse of the reply, whose grade no judge has overruled.
    if result.reading.values.get("accuracy"):
        return gold, gold
    return gold, result.reading.answer or NO_LABEL


def _judge_entries(results: list[Result]) -> Entries:
    """Yield how many problems each judge left ungraded."""
    judge_names = [name for name, measure in results[0].measures.items() if measure.judge]
    missing_counts = count_problems(results, lambda repeat: judge_names - repeat.values.keys())
    for name in judge_names:
        yield ("judges", name, "missing"), missing_counts.get(name, 0)


def _cost_entries(results: list[Result]) -> Entries:
    """Yield the run's latency, its totals of time and tokens, and the shares that loops took."""
    repeats = all_repeats(results)
    run_cost = total([repeat.cost for repeat in repeats])
    run_cost.pop("money", None)  # `_total_price_entries` gives this.
    if "latency_seconds" in run_cost:
        del run_cost["latency_seconds"]  # Requests overlap, so the sum of their waits is no use.
        yield from _latency_entries(results)
    for key, amount in run_cost.items():
        # "loop_seconds" becomes "time/loop_seconds", and "loop_tokens" becomes "tokens/loop".
        part, _, unit = key.rpartition("_")
        metric = f"time/{key}" if unit == "seconds" else f"tokens/{part}"
        yield ("cost", metric), amount
    yield from _waste_entries(repeats, run_cost)


def _latency_entries(results: list[Result]) -> Entries:
    """Yield the median and the 95th percentile of the wait for a server's reply.

    Repeats that failed are left out, since a failed request has no recorded time.
    """
    answered = all_repeats(without_failed_repeats(results))
    if latencies := [repeat.cost["latency_seconds"] for repeat in answered]:
        yield ("cost", "latency/median_seconds"), float(np.percentile(latencies, 50))
        yield ("cost", "latency/p95_seconds"), float(np.percentile(latencies, 95))


def _waste_entries(repeats: list[Result], run_cost: Cost) -> Entries:
    """Yield a run's total time, and how much went to loops and to replies that were cut off.

    `run_cost` is the sum of the repeats' costs. It lacks the seconds or tokens if they are unknown.
    """
    if "loop_seconds" in run_cost:
        total_seconds = seconds_in(run_cost)
        cut_off_costs = [repeat.cost for repeat in repeats if repeat.values.get("cut_off")]
        yield ("cost", "time/total_seconds"), total_seconds
        yield ("cost", "time/loop_share"), run_cost["loop_seconds"] / (total_seconds or 1)
        yield ("cost", "time/cut_off_seconds"), sum(map(seconds_in, cut_off_costs))
    if "loop_tokens" in run_cost:
        generated_tokens = run_cost["loop_tokens"] + run_cost["useful_tokens"]
        yield ("cost", "tokens/loop_share"), run_cost["loop_tokens"] / (generated_tokens or 1)


def _price_per_1000_entries(prices: Prices, results: list[Result]) -> Entries:
    """Yield the model's price for 1,000 problems, and separately the judges' price for as many.

    The two prices are separate because only the study pays for judging, and real use would not. A
    price is given only if it is known for every problem. The model's price leaves out repeats that
    failed.
    """
    answered = without_failed_repeats(results)
    amounts_by_metric = {"price/per_1000": [prices.money(result.cost) for result in answered]}
    if any(name in prices.judges for name in results[0].measures):
        judges_amounts = [prices.judges_money(result.replies) for result in results]
        amounts_by_metric["price/judges_per_1000"] = judges_amounts
    for metric, amounts in amounts_by_metric.items():
        per_1000 = [1000 * amount for amount in amounts if amount is not None]
        is_complete = len(per_1000) == len(amounts)
        if is_complete and (mean := estimate(per_1000, "number")):
            # Without a numerator and denominator, the JSON output shows it as a plain number.
            yield ("cost", metric), replace(mean, count=0, denominator=0)


def _total_price_entries(prices: Prices, results: list[Result]) -> Entries:
    """Yield what the model's replies cost in all, over every repeat, if each one's cost is known.

    Repeats that failed are left out, and so are the judges.
    """
    repeats = all_repeats(without_failed_repeats(results))
    amounts = [prices.money(repeat.cost) for repeat in repeats]
    if amounts and None not in amounts:
        yield ("cost", "price/total"), sum(amount for amount in amounts if amount)
