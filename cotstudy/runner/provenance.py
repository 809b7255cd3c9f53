"""Collects the params that a run logs so that it can be repeated: settings, versions, hardware."""

import platform
import shutil
import subprocess
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cotstudy.digest import digest
from cotstudy.experiment.written import flat_settings
from cotstudy.reader import SCORER_VERSION
from cotstudy.records import Record
from cotstudy.runner.plan import Plan
from cotstudy.storage.file import Run, build_run_head, problems_hash
from cotstudy.storage.public import public_params
from cotstudy.storage.run_writer import RunWriter
from cotstudy.tasks.sets import is_generated

LIBRARIES = ("cotstudy", "torch", "transformers", "datasets", "mlflow")


def new_run(
    run_writer: RunWriter, params: Mapping[str, object], record: Record, **run_fields: Any
) -> Run:
    """Build a new run's metadata. `record` has the run's problems and replies.

    The versions of the software, and the hardware that made the replies, are added to `params`.
    Nothing is stored.
    """
    hardware_names = {
        segment.hardware
        for samples in record.replies
        for reply in samples
        for segment in reply.segments
        if segment.hardware
    }
    hardware = "; ".join(sorted(hardware_names))
    all_params = _as_strings({**_software_versions(), **params, "hardware": hardware or None})
    return build_run_head(
        record,
        all_params,
        experiment=run_writer.experiment,
        owner=run_writer.owner,
        started=int(time.time() * 1000),  # in milliseconds, as in MLflow
        **run_fields,
    )


def run_params(plan: Plan) -> dict[str, str]:
    """Return the MLflow params that are known before a run begins, with credentials hidden.

    A param whose value is None is left out.
    """
    loaded = plan.loaded
    seeds = [
        f"{problem_set.title}: {problem_set.seed}"
        for problem_set in plan.experiment.problems
        if problem_set.sample or is_generated(problem_set)
    ]
    params = {
        "model": plan.model.title,
        "condition": plan.condition.name,
        # If the file gives the model a `label`, that is its title, and the name needs a param too.
        "model_name": plan.model.name if plan.model.label else None,
        "chat_template": plan.model.chat_template,
        **flat_settings(plan.condition),
        # The entries below override the condition's settings with the values that are really used.
        **_method_params(plan),
        "repeats": plan.repeats,
        "exemplars_hash": digest(plan.prompt.exemplar_turns),
        "max_new_tokens": plan.first_request().max_new_tokens,
        "stop": list(plan.prompt.stop),
        "problem_seeds": ", ".join(seeds) or None,
        "missing_problem_sets": ", ".join(loaded.missing_set_titles) or None,
        "limit": loaded.limit,
        "problems": len(loaded.problems),
        "problems_hash": problems_hash(loaded.problems),
        "engine": plan.model_identity.get("engine"),
        "device": plan.model_identity.get("device"),
        "dtype": plan.model_identity.get("dtype"),  # the precision of the computation
        "rounded_to": plan.model_identity.get("rounded_to"),  # the precision of the weights
    }
    return public_params(_as_strings(params))


def _method_params(plan: Plan) -> dict[str, object]:
    """Return the MLflow params for the method, its options, and how many samples vote.

    An option that has the method's own name becomes part of the title: the method `edit` with
    `edit: cut-short` is logged as `method: edit cut-short`.
    """
    name = plan.method.name
    options = plan.method.options(plan.condition.method)
    title = name
    if name in options:
        title += f" {options.pop(name)}"
    # All the options get the prefix "method/" if any of them could overwrite another MLflow param.
    # A plug-in's options may have any name, and "temperature" is also the name of a decoding param.
    may_clash_with_other_params = plan.condition.plugin or "temperature" in options
    prefix = "method/" if may_clash_with_other_params else ""
    params = {prefix + key: value for key, value in options.items()}
    return params | {"method": title, "samples": plan.samples_per_repeat}


def _as_strings(params: Mapping[str, object]) -> dict[str, str]:
    """Convert the values to strings, as MLflow stores them, and drop those that are None."""
    return {key: str(value) for key, value in params.items() if value is not None}


def _software_versions() -> dict[str, object]:
    return {
        "commit": _git_commit(),
        "version/python": platform.python_version(),
        "version/scorer": SCORER_VERSION,  # the version of our code that reads and grades replies
        **{f"version/{name}": version(name) for name in LIBRARIES},
    }


def _git_commit() -> str | None:
    """Return the commit of cotstudy's own checkout, or None if it is not run from one."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip()
