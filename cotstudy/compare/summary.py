"""One run's figures, with their intervals."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.compare.inside import Guided, TraceCurve, guided_estimates, trace_curves
from cotstudy.compare.study import Arm
from cotstudy.runs.file import Run
from cotstudy.scoring.attempt import Attempt, values
from cotstudy.scoring.chance import Chance, chance
from cotstudy.scoring.measures import MEASURES
from cotstudy.scoring.metrics import by_problem_set, by_votes, calculator_changes
from cotstudy.stats.estimates import Estimate, estimate, proportion, ratio

OPERATIONS = ("+", "-", "*", "/", "mixed")


@dataclass(frozen=True)
class LeakCount:
    phrase: str
    chains: int
    sources: dict[str, int]  # such as "7", or "2 or 7" for a tie


@dataclass(frozen=True)
class Summary:
    model: str
    condition: str
    run: Run
    accuracy: Estimate
    chance: Chance
    accuracy_by_set: dict[str, Estimate]
    accuracy_by_votes: dict[int, Estimate]
    measures: dict[str, Estimate]
    calculator: dict[str, int]
    true_equations: dict[str, Estimate]  # "all", and by operation
    errors: dict[str, int]
    leaks: list[LeakCount]
    cost: dict[str, float]
    time_over_control: float | None
    trace: dict[str, TraceCurve]  # of "right" and of "wrong" replies
    guided: dict[str, Guided]  # "all", by operation, and by size, such as "2-digit"


def summarise(arm: Arm, control: Arm | None) -> Summary:
    attempts = arm.attempts
    measured = {name: values(name, attempts) for name in MEASURES}
    measures = {
        name: estimate(each.values(), MEASURES[name].scale)
        for name, each in measured.items()
        if each
    }
    kinds = Counter(attempt.reading.error_kind for attempt in attempts)
    rates = {name: _true_equations(attempts, name) for name in ("all", *OPERATIONS)}
    by_set = {name: values("accuracy", each) for name, each in by_problem_set(attempts).items()}
    return Summary(
        model=arm.model,
        condition=arm.condition,
        run=arm.run,
        accuracy=measures["accuracy"],
        chance=chance(attempts),
        accuracy_by_set={name: proportion(right.values()) for name, right in by_set.items()},
        accuracy_by_votes={size: proportion(right) for size, right in by_votes(attempts).items()},
        measures=measures,
        calculator=calculator_changes(attempts),
        true_equations={name: rate for name, rate in rates.items() if rate},
        errors={kind: kinds[kind] for kind in ERROR_KINDS},
        leaks=_leaks(attempts),
        cost=arm.cost,
        time_over_control=_time_ratio(arm, control) if control else None,
        trace=trace_curves(attempts),
        guided=guided_estimates(attempts),
    )


def _true_equations(attempts: list[Attempt], operation: str) -> Estimate | None:
    pairs = []
    for attempt in attempts:
        own = [
            pair for name, pair in attempt.reading.equations.items() if operation in ("all", name)
        ]
        pairs.append((sum(true for true, _ in own), sum(written for _, written in own)))
    return ratio(pairs)


def _leaks(attempts: list[Attempt]) -> list[LeakCount]:
    sources: dict[str, Counter[str]] = defaultdict(Counter)
    for attempt in attempts:
        for phrase, exemplars in attempt.reading.leaks.items():
            sources[phrase][" or ".join(map(str, exemplars))] += 1
    counts = [LeakCount(p, each.total(), dict(each.most_common())) for p, each in sources.items()]
    return sorted(counts, key=lambda count: (-count.chains, count.phrase))


def _time_ratio(arm: Arm, control: Arm) -> float | None:
    """Only for the same problems, on one machine, with one engine."""
    settings = {(run.hardware, run.engine, run.problems_hash) for run in (arm.run, control.run)}
    if len(settings) > 1 or ";" in (arm.run.hardware or ""):
        return None
    own, other = (each.cost.get("time/total_seconds") for each in (arm, control))
    return own / other if own and other else None
