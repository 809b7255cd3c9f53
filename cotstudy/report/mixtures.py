"""Words the verdicts on two ways to spend more only on the problems that need it.

A *setting* is a model with a condition. A *mixture* gives each group of `--by` its own setting. A
*cascade* is a run of the method `escalate`, which asks cheaply and thinks only when in doubt. Each
is set against a *fixed setting*, which spends as much without looking at the problems.
"""

from collections import defaultdict

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.mixtures import Cascade, FixedSetting, Mixture
from cotstudy.compare.recommendation import Decision
from cotstudy.compare.study import Arm, listed
from cotstudy.report.names import setting_names
from cotstudy.report.recommendation import format_cost_with_unit
from cotstudy.report.verdicts import Verdict
from cotstudy.report.wording import (
    counted,
    format_margin,
    format_points,
    format_value,
    higher_or_lower,
    interval_in_words,
    measure_name,
    whole_percent,
)


def mixture_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return a list of at most one verdict, on which run to use for each group of `--by`."""
    decision = comparison.decision
    mixture = comparison.mixture
    if decision is None or mixture is None:
        return []
    names = setting_names(comparison, decision.arms)
    how_chosen = (
        f"The settings were chosen on {counted(mixture.problems_chosen_on, 'problem')}, "
        f"and measured on the other {mixture.problems_measured_on:,}."
    )
    chosen_arms = set(mixture.arm_by_group.values())
    if len(chosen_arms) == 1:
        claim = (
            f"Choosing by {comparison.by} gains nothing here: every group gets the same setting."
        )
        (arm,) = chosen_arms
        evidence = (
            f"On half of the problems, that setting is {names[arm]}. On the other half, "
            f"{_score_and_cost(comparison, decision, mixture)}."
        )
        return [Verdict(claim, evidence, how_chosen)]

    settings = _settings_for_groups(comparison, mixture, names)
    evidence_sentences = [
        f"With this mixture, {_score_and_cost(comparison, decision, mixture)}.",
        _against_fixed_setting(mixture.fixed, names),
        _risk_of_mixture(comparison, mixture),
        how_chosen,
    ]
    if mixture.fixed.gain.low > 0:
        claim = f"By {comparison.by}, use {settings}."
    else:  # To say "use" would set a second recommendation against the first, without evidence.
        claim = f"Choosing by {comparison.by} is not shown to beat a fixed setting of equal cost."
        evidence_sentences.insert(0, f"If you do choose by {comparison.by}, use {settings}.")
    return [Verdict(claim, " ".join(evidence_sentences), _gain_interval(mixture.fixed))]


def cascade_verdicts(comparison: Comparison) -> list[Verdict]:
    """Say of each run that thinks only when in doubt whether it beats spending as much blindly."""
    decision = comparison.decision
    if decision is None:
        return []
    names = setting_names(comparison, decision.arms)
    verdicts = []
    for cascade in comparison.cascades:
        gain = cascade.fixed.gain
        if gain.low > 0:
            outcome = "beats"
        elif gain.high < 0:
            outcome = "loses to"
        else:
            outcome = "is not shown to beat"
        subject = f"Thinking only when in doubt ({names[cascade.arm]})"
        claim = f"{subject} {outcome} a fixed setting of equal cost."
        evidence = (
            f"With it, {_score_and_cost(comparison, decision, cascade)}. "
            f"{_against_fixed_setting(cascade.fixed, names)}"
        )
        verdicts.append(Verdict(claim, evidence, _gain_interval(cascade.fixed)))
    return verdicts


def _settings_for_groups(comparison: Comparison, mixture: Mixture, names: dict[Arm, str]) -> str:
    """Say which groups get which setting, as in "low effort for 8 and 16; high effort for 32"."""
    groups_by_arm = defaultdict(list)
    any_arm = next(iter(names))
    for group in comparison.groups(any_arm):  # This gives the groups in the order of the tables.
        if arm := mixture.arm_by_group.get(group):
            groups_by_arm[arm].append(f"“{group}”")
    return "; ".join(f"{names[arm]} for {listed(groups)}" for arm, groups in groups_by_arm.items())


def _score_and_cost(comparison: Comparison, decision: Decision, policy: Mixture | Cascade) -> str:
    """Return a clause such as "accuracy is 91.0%, at $3.20 for 1,000 problems"."""
    cost = format_cost_with_unit(decision, policy.cost)
    return f"{measure_name(comparison)} is {format_value(policy.score)}%, at {cost}"


def _against_fixed_setting(fixed: FixedSetting, names: dict[Arm, str]) -> str:
    """Say how much is gained by choosing a setting for each problem or group of problems.

    `fixed` is the baseline: the best that the same cost buys without looking at the problems. It is
    one setting, or a cheaper and a costlier one that share the problems at random.
    """
    gain = higher_or_lower(fixed.gain.value)
    relation = f"{gain} as" if gain == "the same" else f"{gain} than"
    if len(fixed.shares) == 1:
        (arm,) = fixed.shares
        return f"That is {relation} the best single setting for the cost, {names[arm]}."
    cheaper_arm, costlier_arm = fixed.shares
    return (
        f"That is {relation} spending as much blindly: {names[costlier_arm]} on a random "
        f"{whole_percent(fixed.shares[costlier_arm])} of the problems, "
        f"and {names[cheaper_arm]} on the rest."
    )


def _risk_of_mixture(comparison: Comparison, mixture: Mixture) -> str:
    """Say how far a setting for each group may fall below the best single setting for all."""
    if not mixture.worst_loss:
        return "Even allowing for luck, no single setting is better."
    points = format_points(mixture.worst_loss)
    loss = f"Allowing for luck, a single setting could be up to {points} better"
    if mixture.is_shown_within_margin:
        return f"{loss}."
    return (
        f"{loss}, so this is not yet shown to be within your margin of {format_margin(comparison)}."
    )


def _gain_interval(fixed: FixedSetting) -> str:
    """Give the interval of a mixture's or a cascade's gain over the fixed setting."""
    return f"Against the fixed setting, the 95% interval is {interval_in_words(fixed.gain)}."
