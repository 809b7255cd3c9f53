"""A worst-case sensitivity analysis for values that are unknown or unsure, which we call gaps.

A reply that was cut off is one example: it is graded wrong, but might have come out right.
A verdict stands only if it is the same with every gap filled in against it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from cotstudy.compare.study import NOTABLE_SHARE, Arm, Study
from cotstudy.compare.threats import Threat
from cotstudy.scoring.rows import Result

FAR_MORE_GUESSES = 0.2  # This is the difference between two runs' shares of guessed answers.
OVERRUN = 2  # A reply that was cut off might have taken this many times the largest value seen.


class GapWording(NamedTuple):
    """The parts of the `Threat` that describes one cause of gaps."""

    label: str  # for a table's cell
    clause: str  # with a place for the run's name
    remedy: str


CAUSES = {
    "cut off": GapWording(
        "replies cut off",
        "{} was cut off before an answer",
        "Raise the limit on tokens (max_new_tokens) or set a budget, and generate them again.",
    ),
    "truncated": GapWording(
        "replies cut off",
        "{} was cut off at the token limit",
        "Raise the limit on tokens (max_new_tokens), and generate them again.",
    ),
    "refused": GapWording(
        "replies refused",
        "the server refused {}",
        "Reword the prompt, or leave those problems out.",
    ),
    "failed": GapWording(
        "requests failed",
        "the server failed to answer {}",
        "Check the server and run again, or leave those problems out.",
    ),
    "empty": GapWording(
        "replies empty",
        "{} got an empty reply",
        "Check the server and the stop strings, and generate them again (run --fresh).",
    ),
    "not graded": GapWording(
        "replies not graded",
        "{} got no grade",
        "See those replies in the report. A judge may need more tokens or a plainer question, "
        "and Math-Verify gives up on an answer that takes too long to compare.",
    ),
    "guessed": GapWording(
        "answers guessed",
        "we may have guessed the wrong answer for {}",
        "Those replies contain the gold but state no answer that we recognise. "
        "Set answer_phrase to the words that they use, or make a judge the grader.",
    ),
}
CAUSE_OF_STOP = {"failed": "failed", "refusal": "refused", "length": "truncated"}


def lost_sample_causes(arm: Arm, result: Result) -> list[str]:
    """Return the cause, such as "cut off", for each of a problem's samples that gave no answer.

    A server's empty reply may be a lost request. A local model's empty reply is really what the
    model wrote, so it is not listed.
    """
    is_local = arm.run.kind == "generated" and arm.run.engine != "server"
    return [cause for cause in result.no_answer_causes if not (is_local and cause == "empty")]


@dataclass(frozen=True, eq=False)
class Gaps:
    """What is unknown about one measure, in the runs that one verdict rests on."""

    study: Study
    arms: Sequence[Arm]
    measure: str
    threshold: float = 0  # A prediction may name one, which an unknown amount might exceed.

    @property
    def is_amount(self) -> bool:
        """Whether the measure is an unbounded amount, such as tokens, and not a score."""
        return self.study.measures[self.measure].scale == "number"

    def filled_values(self, arm: Arm, is_favoured: bool) -> dict[str, float]:
        """Return an arm's values by problem id, with the unknown and unsure ones filled in.

        This serves to check whether a verdict holds in the worst case. If `is_favoured`, a doubtful
        value becomes the highest plausible one. Otherwise a missing value becomes the lowest, and
        an unsure one stays, since it can only be too low. Each repeat of a problem is filled in by
        itself, and the problem gets their mean.
        """
        causes = self._causes(arm, is_favoured)
        values = {}
        for result in arm.results:
            repeat_values = []
            for repeat in result.repeats:
                if repeat in causes:
                    repeat_values.append(self._fill_value(causes[repeat], is_favoured))
                elif self.measure in repeat.values:
                    repeat_values.append(repeat.values[self.measure])
            if repeat_values:
                values[result.id] = fmean(repeat_values)
        return values

    def threat(self, favoured: Sequence[Arm], is_decided: bool) -> Threat | None:
        """Return the threat that unknown values could change a verdict, or None if they are few.

        The caller fills in the gaps (the repeats whose value is unknown or unsure) to help the
        `favoured` arms, and checks whether the verdict does change. The threat describes the arm
        with the most gaps.

        If the verdict `is_decided`, one gap is enough. For "undecided", over `NOTABLE_SHARE` of the
        repeats must be gaps.
        """
        cause_counts = {
            arm: Counter(self._causes(arm, is_favoured=arm in favoured).values())
            for arm in self.arms
        }
        worst_arm = max(self.arms, key=lambda arm: cause_counts[arm].total())
        gap_count = cause_counts[worst_arm].total()
        repeat_count = len(worst_arm.repeats)
        tolerated = 0 if is_decided else NOTABLE_SHARE * repeat_count
        if gap_count <= tolerated:
            return None

        [(main_cause, main_count)] = cause_counts[worst_arm].most_common(1)
        wording = CAUSES[main_cause]
        reason = wording.clause.format(self.study.name_of(worst_arm))
        noun = "repeats" if worst_arm.has_repeats else "problems"
        reason += f" on {main_count} of {repeat_count} {noun}"
        if gap_count > main_count:
            reason += f" ({gap_count - main_count} more are in doubt for other reasons)"
        reason += f", and {self._consequence(main_cause)}"
        return Threat(wording.label, reason, wording.remedy, worst_arm)

    def _consequence(self, cause: str) -> str:
        """Return the end of a threat's reason: how values unknown for this cause could matter.

        The cause is a key of `CAUSES`, such as "cut off". In the text, "whole replies" are the
        replies as they would have been if they had finished.
        """
        measure = self.study.measures[self.measure]
        # `measure.label` is a plural noun, such as "tokens" or "loops".
        if self.is_amount:  # The measure is unbounded, such as tokens.
            return f"the {measure.label} that whole replies would take could change the verdict"
        if cause == "not graded":
            return "counting those one way or the other changes the verdict"
        if measure.better == "higher":
            return "counting those as right changes the verdict"
        return f"counting those among the {measure.label} changes the verdict"

    def _causes(self, arm: Arm, is_favoured: bool) -> dict[Result, str]:
        """Return the cause, such as "cut off", for each repeat whose value is unknown or unsure.

        The caller fills these in at their highest if the arm is favoured, and else at their lowest.
        A value that is present can only be too low, so it is listed only if the arm is favoured.
        """
        find_cause = self._cause_in_amount if self.is_amount else self._cause_in_score
        causes = {}
        for repeat in arm.repeats:
            is_missing = self.measure not in repeat.values
            if (is_missing or is_favoured) and (cause := find_cause(arm, repeat)):
                causes[repeat] = cause
        return causes

    def _cause_in_score(self, arm: Arm, result: Result) -> str | None:
        """Return why one repeat's score, such as its accuracy, is missing or may be too low.

        The cause is a key of `CAUSES`, or None if the score is sure. "guessed" means that the reply
        stated no answer, and that we may have picked the wrong one out of its text.
        """
        measure = self.study.measures[self.measure]
        value = result.values.get(self.measure)
        lost_causes = lost_sample_causes(arm, result)  # one for each sample that gave no answer
        if value is None:
            if not (measure.judge or self.measure == "accuracy"):
                return None  # The measure does not apply to this problem.
            return "failed" if "failed" in lost_causes else "not graded"
        if value >= 1 or not measure.needs_finished_reply:
            return None  # No other ending of the reply could have raised it.
        # A lone sample without an answer might have been right. In a majority vote, there must be
        # enough such samples to change the winner.
        if len(lost_causes) >= result.votes_needed_to_tie:
            return lost_causes[0]
        is_doubtful_grade = measure.is_accuracy and _may_be_misread(result)
        if is_doubtful_grade and arm in self._arms_with_doubtful_guesses:
            return "guessed"
        return None

    def _cause_in_amount(self, arm: Arm, result: Result) -> str | None:
        """Return why one repeat's amount, such as its tokens, is unknown or only a lower bound.

        The cause is a key of `CAUSES`, or None if the amount is sure. A reply that reached the
        token limit might have gone on, so its count is only a lower bound, even if it was in a
        loop.
        """
        measure = self.study.measures[self.measure]
        if self.measure not in result.values and measure.applies_to_some_replies:
            return None  # The measure does not apply to this problem.
        stop_reasons = {
            segment.stop_reason for reply in result.replies for segment in reply.segments
        }
        causes = [cause for reason, cause in CAUSE_OF_STOP.items() if reason in stop_reasons]
        # For an amount, a cut-off reply has its own wording in `CAUSES`, under "truncated".
        causes += [
            "truncated" if cause == "cut off" else cause
            for cause in lost_sample_causes(arm, result)
        ]
        return causes[0] if causes else None

    def _fill_value(self, cause: str, is_favoured: bool) -> float:
        """Return the number that stands in for an unknown value.

        It is the highest plausible value if the arm `is_favoured`, and otherwise the lowest. A
        score lies from 0 to 1. An amount, such as tokens, takes the range seen, except that a reply
        cut off at the token limit might have gone on to `OVERRUN` times the highest.
        """
        if not self.is_amount:
            return 1.0 if is_favoured else 0.0
        least, most = self._range_seen
        if not is_favoured:
            return least
        return OVERRUN * most if cause == "truncated" else most

    @cached_property
    def _range_seen(self) -> tuple[float, float]:
        """The lowest and highest values in any arm, as bounds for an amount such as tokens.

        The range also covers zero, and `threshold`: the number that the amount is tested against,
        if the user predicted something like "under 200 tokens".
        """
        values = [0, self.threshold]
        for arm in self.arms:
            values += [repeat.values.get(self.measure, 0) for repeat in arm.repeats]
        return min(values), max(values)

    @cached_property
    def _arms_with_doubtful_guesses(self) -> list[Arm]:
        """The arms that may score too low because we misread their answers.

        When a reply states no answer, we guess one from its text. An arm is listed if two things
        hold. It needed far more guesses than the arm with the fewest (or than zero, if it is tested
        alone). And its wrongly guessed replies often do contain the gold answer.
        """
        guess_shares = {arm: fmean(map(_is_graded_on_a_guess, arm.repeats)) for arm in self.arms}
        baseline = min(guess_shares.values()) if len(guess_shares) > 1 else 0
        return [
            arm
            for arm in self.arms
            if guess_shares[arm] - baseline > FAR_MORE_GUESSES and _guesses_miss_the_gold(arm)
        ]


def _guesses_miss_the_gold(arm: Arm) -> bool:
    """Tell whether we often picked a wrong answer out of replies that do contain the gold.

    We guess the answer of a reply that states none. Up to `NOTABLE_SHARE` of the wrongly guessed
    replies may contain the gold by accident, as a stray number. A gold that is also a number in the
    question is no evidence, because a reply restates the question's numbers.
    """
    wrong_guesses = [
        repeat
        for repeat in arm.repeats
        if _is_graded_on_a_guess(repeat) and not repeat.correct and not _is_gold_in_question(repeat)
    ]
    return sum(map(_may_be_misread, wrong_guesses)) > NOTABLE_SHARE * len(wrong_guesses)


def _is_gold_in_question(result: Result) -> bool:
    """Tell whether a numeric problem's right answer is one of the numbers in its question."""
    # `blind_accuracy` is the chance that a random pick among the question's numbers is right.
    return result.kind.is_arithmetic and bool(result.reading.blind_accuracy)


def _may_be_misread(result: Result) -> bool:
    """Tell whether we guessed a reply's answer, and the reply contains the gold somewhere."""
    return _is_graded_on_a_guess(result) and bool(result.values.get("contains"))


def _is_graded_on_a_guess(result: Result) -> bool:
    """Tell whether a finished reply states no answer, so that its grade rests on our guess at one.

    A reply that loops or runs to the limit has no answer that we could have read better, and one
    that a judge or a user's grader regraded does not depend on our guess.
    """
    values = result.values
    is_unfinished = values.get("loop") or values.get("cut_off")
    return bool(values.get("answer_guessed")) and not is_unfinished and not result.is_regraded
