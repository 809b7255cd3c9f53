"""Implements `--until-decided`, which asks one model's conditions a block of problems at a time.

A condition's *size* is the number of problems that it has been asked, in a fixed random order. A
*block* is a plan for the next few problems of one condition. Where a condition stops depends only
on that order and the replies. A command that is repeated goes through the same blocks again, from
what is stored, and so ends as an unbroken one would.
"""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from cotstudy.compare.joins import join_to_controls
from cotstudy.compare.pull import read_arm
from cotstudy.compare.stopping import InterimEvidence
from cotstudy.compare.study import Arm, Study, listed
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.runner.judges import Judging
from cotstudy.runner.plan import Plan
from cotstudy.runner.problem_order import order_key, slice_of_random_order
from cotstudy.runner.requested import RequestedRuns
from cotstudy.scoring.rows import Result
from cotstudy.scoring.score import score_problems
from cotstudy.settings import Model, Selection
from cotstudy.stats.stopping import alpha_share, next_sizes
from cotstudy.storage.file import Run
from cotstudy.storage.generations import GenerationCache

log = logging.getLogger(__name__)


def with_control(experiment: Experiment, selection: Selection) -> Selection:
    """Return the selection with the control added, since every test compares against it.

    Raise an error if no condition other than the control is selected.
    """
    tested_conditions = set(selection.conditions or experiment.conditions) - {experiment.control}
    if not tested_conditions:
        raise StudyError("--until-decided needs a condition to test against the control.")
    # An empty selection means every condition, so it has the control already.
    conditions = (experiment.control, *selection.conditions) if selection.conditions else ()
    return replace(selection, conditions=conditions)


def start_early_stopping(
    requested: RequestedRuns, model: Model, runs: dict[str, Run], generation_cache: GenerationCache
) -> "EarlyStopping":
    """Return the `EarlyStopping` that decides when one model has been asked enough problems.

    It starts from `runs`, the model's up-to-date stored runs by condition. If the experiment
    compares a judge's verdicts, that judge is first asked about any of these runs whose verdicts
    are missing or outdated.
    """
    experiment = requested.experiment
    tested_measure = experiment.measure
    if tested_measure == "accuracy" and experiment.grader:
        tested_measure = experiment.grader  # The grader decides which answers count as right.
    judging = None
    if tested_measure in experiment.judges:
        judging = Judging(experiment, tested_measure, requested.options)
        judging.judge_runs(list(runs.values()), requested.run_writer, generation_cache)
    return EarlyStopping(requested, model, runs, judging)


class EarlyStopping:
    """One model's results so far, which decide how many more problems each condition is asked."""

    def __init__(
        self, requested: RequestedRuns, model: Model, runs: dict[str, Run], judging: Judging | None
    ) -> None:
        """Start from the results of `runs`, which are the up-to-date runs by condition.

        `judging` is the judge whose verdicts are tested, or None if the tests need no judge.
        """
        self.requested = requested
        self.experiment = requested.experiment
        self.model = model
        self.runs = runs
        self.judging = judging
        self.total_problems = len(requested.loaded.problems)
        self.results: dict[str, list[Result]] = {name: [] for name in requested.selected.conditions}
        for name, run in runs.items():
            scored_run = read_arm(requested.run_writer, run, self.experiment.design)
            self._add_results(name, scored_run.results)

    def _add_results(self, condition: str, results: list[Result]) -> None:
        """Append results in the order of asking, so that any first n are the first n asked."""
        self.results[condition] += sorted(results, key=lambda result: order_key(result.problem))

    def needs_no_more_problems(self) -> bool:
        """Tell whether the stored runs leave nothing to ask."""
        sizes = {name: len(results) for name, results in self.results.items()}
        return not self._next_sizes(sizes)

    def ask_in_blocks(
        self,
        plans: list[Plan],
        generation_cache: GenerationCache,
        generate: Callable[[list[Plan]], None],
    ) -> list[Plan]:
        """Generate and score problems block by block, until the tests let every condition stop.

        Return the plans to store as runs, each limited to the problems that its condition was
        asked.
        """
        title = self.model.title
        plans_by_name = {plan.condition.name: plan for plan in plans}
        generated_counts = Counter[str]()  # newly generated replies, by condition
        sizes = dict.fromkeys(self.results, 0) | self._minimum_sizes()  # in problems, by condition
        while new_sizes := self._next_sizes(sizes):
            last_problem = f"problem {max(new_sizes.values())} of {self.total_problems}"
            log.info(f"{title}: asking {listed(new_sizes)}, up to {last_problem}.")
            blocks = self._next_blocks(plans_by_name, new_sizes, generation_cache)
            generate(blocks)
            self._score_blocks(blocks, generation_cache)
            for block in blocks:
                generated_counts[block.condition.name] += block.driver.generated_count
            sizes |= new_sizes

        planned_count = self.total_problems * len(sizes)
        skipped_count = planned_count - sum(sizes.values())
        log.info(
            f"{title}: stopping early skipped {skipped_count:,} of the {planned_count:,} "
            "problems that its conditions would have asked."
        )
        return self._plans_to_store(plans_by_name, sizes, generated_counts, generation_cache)

    def _next_blocks(
        self,
        plans_by_name: dict[str, Plan],
        wanted_sizes: dict[str, int],
        generation_cache: GenerationCache,
    ) -> list[Plan]:
        """Return plans for the problems that each condition lacks to reach its wanted size.

        A condition that has 32 results and is to have 64 gets a plan for the next 32 problems. A
        condition that already has enough results, from a stored run, gets no plan.
        """
        blocks = []
        for name, wanted_size in wanted_sizes.items():
            size = len(self.results[name])
            if size < wanted_size:
                plan = plans_by_name[name]
                blocks.append(_plan_for_slice(plan, size, wanted_size, generation_cache))
        return blocks

    def _score_blocks(self, blocks: list[Plan], generation_cache: GenerationCache) -> None:
        """Score finished plans' replies, with the judge if any, and add them to `self.results`."""
        if self.judging:
            records = self.judging.ask_judge_about_plans(blocks, generation_cache)
        else:
            records = [block.record() for block in blocks]
        for block, record in zip(blocks, records, strict=True):
            self._add_results(block.condition.name, score_problems(record, self.experiment.grader))

    def _plans_to_store(
        self,
        plans_by_name: dict[str, Plan],
        sizes: dict[str, int],
        generated_counts: Counter[str],
        generation_cache: GenerationCache,
    ) -> list[Plan]:
        """Return a plan for each condition, limited to the problems it was asked before it stopped.

        `sizes` has that number of problems by condition. A condition is left out if its stored run
        already has that number.

        The replies were generated block by block, so these plans find them all in the cache.
        `generated_counts` restores how many were new, for the log's "N generated, M reused".
        """
        stored_sizes = {name: run.problem_count for name, run in self.runs.items()}
        final_plans = [
            _plan_for_slice(plan, 0, sizes[name], generation_cache)
            for name, plan in plans_by_name.items()
            if sizes[name] != stored_sizes.get(name)
        ]
        for plan in final_plans:
            plan.driver.generated_count = generated_counts[plan.condition.name]
        return final_plans

    def _minimum_sizes(self) -> dict[str, int]:
        """Return, by condition, the number of problems below which early stopping may not go.

        A stored run that was made without `--until-decided` keeps all its problems.
        """
        sizes = {}
        leaves_out_conditions = bool(self.requested.selection.conditions)  # by `--condition`
        for name, run in self.runs.items():
            # The conditions that are left out may still need all of the control's problems.
            is_needed_whole = leaves_out_conditions and name == self.experiment.control
            if is_needed_whole or not run.was_run_until_decided:
                sizes[name] = run.problem_count
        return sizes

    def _next_sizes(self, sizes: dict[str, int]) -> dict[str, int]:
        """Test the results so far, and return the next size of each condition that must go on.

        `sizes` has the number of problems that each condition has been asked so far. Each of the
        experiment's `primary` conditions is tested against the control.
        """
        experiment = self.experiment
        study = Study(
            experiment.name,
            [self._arm_at_size(name, size) for name, size in sizes.items() if size],
            experiment.control,
            experiment.primary,
            measure=experiment.measure,
            grader=experiment.grader,
            margin=experiment.margin,
            conditions=experiment.conditions,
        )
        # The correction for multiple tests counts every model, even those that have not run yet.
        # `--model` may name more models than the file lists.
        model_count = max(len(experiment.models), len(self.requested.selected.models))
        tests_per_model = max(1, len(experiment.primary))  # one for each primary condition
        test_count = model_count * tests_per_model
        evidence = InterimEvidence(join_to_controls(study), model_count, tests=test_count)
        return next_sizes(sizes, self.total_problems, evidence)

    def _arm_at_size(self, condition: str, size: int) -> Arm:
        """Return a condition's results on its first `size` problems, as an `Arm` to be tested."""
        title = self.model.title
        # This is alpha spending: a run that may stop early is tested at several sizes, so each test
        # gets only a fraction of the error rate. A run of fixed size gets the whole of it.
        has_fixed_size = condition in self.runs and not self.runs[condition].was_run_until_decided
        error_rate_share = 1 if has_fixed_size else alpha_share(size, self.total_problems)
        engine = "server" if self.model.endpoint else self.requested.options.engine
        # No run is stored yet, so this stand-in has only the fields that a comparison reads.
        run = Run.model_construct(
            model=title, condition=condition, engine=engine, alpha_share=error_rate_share, params={}
        )
        prices = self.experiment.design.prices_of(title)
        return Arm(title, condition, run, self.results[condition][:size], prices=prices)


def early_stop_params(stopped_at: int, total: int) -> dict[str, str]:
    """Return the MLflow params of a run that stopped after `stopped_at` of `total` problems.

    Such a run was tested for significance several times as it grew, so those tests had to divide
    the 5% error rate among them. `alpha_share` is the fraction of that rate that is left for the
    run's last test. It is stored so that `compare` tests the run at the same level.
    """
    return {"planned": str(total), "alpha_share": str(alpha_share(stopped_at, total))}


def _plan_for_slice(plan: Plan, start: int, end: int, generation_cache: GenerationCache) -> Plan:
    """Return a copy of the plan for a slice of its problems, with its cached replies loaded.

    The slice is `start:end` of the fixed random order in which `--until-decided` asks them.
    """
    block = replace(plan, loaded=slice_of_random_order(plan.loaded, start, end))
    block.driver = block.replay_cache(generation_cache)
    return block
