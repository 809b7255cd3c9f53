"""Words, for each model, which condition is the cheapest that scores about as well as the best.

`compare/cheapest.py` makes that choice, and returns it as a `Cheapest`.
"""

from collections.abc import Iterator

from cotstudy.compare.cheapest import Cheapest
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.costs import is_significantly_cheaper, time_ratio
from cotstudy.compare.study import Arm, listed
from cotstudy.report.names import setting_names
from cotstudy.report.verdicts import Verdict
from cotstudy.report.wording import format_margin, higher_or_lower, interval_in_words, whole_percent

FRACTIONS = {"half": 1 / 2, "a third": 1 / 3, "a quarter": 1 / 4, "a fifth": 1 / 5}


def cheapest_verdicts(comparison: Comparison) -> list[Verdict]:
    """Name each model's cheapest condition that scores about as well as its best one.

    A model gets no verdict if no condition could be named, as when its costs are unknown.
    """
    verdicts = []
    for choice in comparison.cheapest:
        if choice.arm and choice.rival:
            names = setting_names(comparison, list(choice.costs))
            claim = _cheapest_claim(comparison, choice, choice.arm, choice.rival, names)
            model = comparison.short_model_names[choice.model]
            evidence = " ".join(_evidence_sentences(comparison, choice, names))
            verdicts.append(Verdict(f"For {model} alone, {claim}.", evidence))
    return verdicts


def _cheapest_claim(
    comparison: Comparison, choice: Cheapest, arm: Arm, rival: Arm, names: dict[Arm, str]
) -> str:
    """Say that `arm` scores about as well as the best, and what it saves against `rival`.

    An example is "low effort is within 5 points of high effort, at a third of the tokens". If `arm`
    scores highest and there is no saving to state, `rival` is `arm` itself.
    """
    margin = format_margin(comparison)
    if arm is not rival:
        saving = _describe_relative_cost(choice, arm, rival)
        return f"{names[arm]} is within {margin} of {names[rival]}, at {saving}"
    are_all_others_costlier = len(choice.costlier) == len(choice.costs) - 1
    if are_all_others_costlier:
        return f"{names[arm]} scores highest, and costs least"
    return f"{names[arm]} scores highest, and nothing cheaper is shown to be within {margin}"


def _describe_relative_cost(choice: Cheapest, arm: Arm, rival: Arm) -> str:
    """Word an arm's cost as a share of a costlier arm's, such as "a third of the tokens".

    Prices are compared if they are known. Otherwise times are, if `arm` is significantly faster
    than `rival`. Otherwise tokens are.
    """
    ratio = choice.costs[arm].value / choice.costs[rival].value
    noun = "price" if choice.unit == "money" else "tokens"
    ratio_of_times = time_ratio(arm, rival)
    if (
        choice.unit == "tokens"
        and ratio_of_times
        and is_significantly_cheaper(arm, rival, "seconds")
    ):
        ratio = ratio_of_times
        noun = "time"
    for words, fraction in FRACTIONS.items():  # such as "a third" and 1 / 3
        # The words may understate the saving a little more than they may overstate it.
        if 0.9 < ratio / fraction < 1.05:
            return f"{words} of the {noun}"
    return f"{whole_percent(ratio)} of the {noun}"


def _evidence_sentences(
    comparison: Comparison, choice: Cheapest, names: dict[Arm, str]
) -> Iterator[str]:
    """Yield how far the chosen run is from the best, and which cheaper runs might also do.

    If a flaw in the runs kept a cheaper one from being chosen, a last sentence says so.
    """
    if difference := choice.difference:  # the chosen run's score minus the highest
        yield (
            f"Against the highest, {names[choice.best]}, its score is "
            f"{higher_or_lower(difference.value)} (95% interval: {interval_in_words(difference)})."
        )
    if choice.undecided:
        yield (
            f"More problems could show {listed(names[arm] for arm in choice.undecided)} "
            f"to be within {format_margin(comparison)} too, at a lower cost."
        )
    if choice.threat:
        yield f"That is in doubt, because {choice.threat.reason}. {choice.threat.remedy}"
