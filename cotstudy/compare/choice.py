"""Chooses among a condition's current runs, which differ in the flags that they were made with."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from cotstudy.experiment.resolved import Design
from cotstudy.places import study_folder, study_relative_name
from cotstudy.settings import Selection
from cotstudy.storage.file import Run
from cotstudy.storage.spec import UNKNOWN, RunKey, RunSpec
from cotstudy.storage.status import status_against

ArmKey = tuple[str, str]  # a model and a condition
SIGNIFICANT_BITS = {"float32": 24, "float16": 11, "bfloat16": 8, "int8": 7}


class RunPrecision(NamedTuple):
    """The precision in which a local run was computed."""

    dtype: str | None  # of the arithmetic
    rounded_to: str | None  # the dtype to which the weights were rounded, if they were


def runs_matching_flags(runs: list[Run], selection: Selection) -> list[Run]:
    """Return the runs that were made with the selection's flags, and all the imports."""
    # UNKNOWN matches any value, so most flags rule out no run if they are not given. But without
    # --problems, we rule out the runs that were made with it.
    key = RunKey(
        # Without --chat, we rule out the runs that were made with --chat. With it, we accept any
        # run that used the chat template, whether the flag or the experiment's file asked for it.
        chat_flag=UNKNOWN if selection.chat else False,
        problems_flag=_problems_path(runs, selection),
        limit=selection.limit or UNKNOWN,
        engine=selection.engine or UNKNOWN,
        device=selection.device or UNKNOWN,
        dtype=selection.dtype or UNKNOWN,
    )
    spec = RunSpec(key, chat_template=True if selection.chat else UNKNOWN)
    # An import has no settings, so no flag can rule it out.
    return [run for run in runs if run.settings is None or _has_flags_of(run, spec)]


def _has_flags_of(run: Run, spec: RunSpec) -> bool:
    """Tell whether a run was made with the command-line flags in a spec that names no model."""
    return status_against(run, spec).has_names_and_flags


def _problems_path(runs: list[Run], selection: Selection) -> str:
    """Return the path of the `--problems` file as the runs recorded it, or "" without that flag.

    If no run has today's path, the file may have moved. The path is then the last recorded one that
    has the same file name and no longer exists.
    """
    if not selection.problems:
        return ""
    todays_path = study_relative_name(selection.problems)
    recorded_paths = [run.settings.problems_flag for run in runs if run.settings]
    former_paths = [
        path
        for path in recorded_paths
        if Path(path).name == selection.problems.name and not (study_folder() / path).exists()
    ]
    if former_paths and todays_path not in recorded_paths:
        return former_paths[-1]
    return todays_path


def choose_runs(runs: list[Run], design: Design | None) -> dict[ArmKey, Run]:
    """Choose one run for each model and condition, among those that are not stale.

    The run on the most problems wins. Ties go to the finest numerical precision (such as float32
    over bfloat16) that all of the model's conditions have, then to the engine that the experiment's
    file names, and then to the later run. If the conditions share no precision, each takes its own
    finest.
    """
    current_runs: dict[ArmKey, list[Run]] = defaultdict(list)
    for run in runs:
        if not run.stale:
            current_runs[run.model, run.condition].append(run)
    largest_runs = {key: _on_most_problems(rivals) for key, rivals in current_runs.items()}

    def preference(run: Run) -> tuple[bool, int]:
        is_on_files_engine = design is not None and run.engine == design.engine
        return is_on_files_engine, run.started

    chosen_runs = {}
    for (model, condition), rivals in largest_runs.items():
        precisions = _common_precisions(model, largest_runs) or _precisions(rivals)
        finest = max(precisions, key=_precision_rank, default=None)
        # A run without a dtype, such as a server's, has no precision that could rule it out.
        finalists = [run for run in rivals if not run.dtype or _precision(run) == finest]
        chosen_runs[model, condition] = max(finalists, key=preference)
    return chosen_runs


def _on_most_problems(runs: list[Run]) -> list[Run]:
    """Return the runs on the most problems. One that stopped early counts all that it planned."""
    most = max(run.planned or run.problems for run in runs)
    return [run for run in runs if (run.planned or run.problems) == most]


def _common_precisions(model: str, runs_by_arm: dict[ArmKey, list[Run]]) -> set[RunPrecision]:
    """Return the precisions, such as bfloat16, in which all of a model's conditions were run.

    Conditions in different precisions would differ by more than their prompts. A condition with no
    known precision, as on a server, is ignored.
    """
    precisions_by_condition = [
        _precisions(runs) for (run_model, _), runs in runs_by_arm.items() if run_model == model
    ]
    known_precisions = [precisions for precisions in precisions_by_condition if precisions]
    return set.intersection(*known_precisions) if known_precisions else set()


def _precisions(runs: list[Run]) -> set[RunPrecision]:
    """Return the known precisions. An import or a server's run has none."""
    return {_precision(run) for run in runs if run.dtype}


def _precision(run: Run) -> RunPrecision:
    return RunPrecision(run.dtype, run.rounded_to)


def _precision_rank(precision: RunPrecision) -> tuple[int, int, int]:
    """Return a sort key that is higher for a finer precision, by its significant bits.

    The coarser of the arithmetic and the weights decides. Weights that were not rounded count as
    float32, and an unknown dtype ranks lowest.
    """
    arithmetic_bits = SIGNIFICANT_BITS.get(precision.dtype or "", 0)
    weight_bits = SIGNIFICANT_BITS.get(precision.rounded_to or "float32", 0)
    return min(arithmetic_bits, weight_bits), weight_bits, arithmetic_bits
