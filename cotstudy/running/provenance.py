"""What a run logs so that it can be repeated."""

import json
import platform
import shutil
import subprocess
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.digest import digest
from cotstudy.experiment.resolved import model_hash
from cotstudy.records import Problem
from cotstudy.running.plan import Plan
from cotstudy.settings import GENERATED_SOURCES

LIBRARIES = ("cotstudy", "torch", "transformers", "datasets", "mlflow")


def problems_hash(problems: list[Problem]) -> str:
    return digest(sorted(map(_identity, problems)))


def _identity(problem: Problem) -> list[Any]:
    """Defaults stay out, so that a plain number problem keeps its hash."""
    is_plain = problem.kind == "number" and not problem.paired_by
    further = [] if is_plain else [problem.kind, problem.question]
    return [problem.id, str(problem.gold), problem.steps, problem.problem_set, *further]


def run_params(plan: Plan) -> dict[str, object]:
    experiment, condition, loaded = plan.experiment, plan.condition, plan.loaded
    sampled = [
        each for each in experiment.problems if each.sample or each.source in GENERATED_SOURCES
    ]
    return {
        "model": plan.model.title,
        "condition": condition.name,
        "model_name": plan.model.name if plan.model.label else None,
        "chat_template": plan.model.chat_template,
        "exemplars": condition.exemplar_source,
        "exemplars_hash": digest(plan.prompt.turns),
        "style": condition.style,
        "method": " ".join(filter(None, [condition.method.name, condition.method.edit])),
        "samples": condition.method.samples,
        **condition.decoding.model_dump(),
        "stop": list(plan.prompt.stop),
        **condition.wording.model_dump(exclude_defaults=True),
        "trigger": condition.method.trigger if condition.method.name == "two-pass" else None,
        "variant": condition.variant,
        "problem_seeds": ", ".join(f"{each.title}: {each.seed}" for each in sampled) or None,
        "missing_problem_sets": ", ".join(loaded.missing) or None,
        "limit": loaded.limit,
    }


def software_params() -> dict[str, object]:
    versions = {f"version/{name}": version(name) for name in LIBRARIES}
    python = {"version/python": platform.python_version(), "version/scorer": SCORER_VERSION}
    return {"commit": _commit()} | python | versions


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip()


def run_tags(plan: Plan) -> dict[str, str]:
    experiment, loaded = plan.experiment, plan.loaded
    spec, model = experiment.spec_hash(plan.condition), model_hash(plan.model)
    identity = [plan.model.title, plan.condition.name, spec, model, plan.source]
    if not plan.first_request("").special_tokens:  # which release 1 added to such a chat template
        identity.append("no special tokens")
    tags = {
        "kind": "generated",
        "spec": spec,
        "model_spec": model,
        "identity": digest([*identity, problems_hash(loaded.problems)]),
        "largest_set": str(max(Counter(each.problem_set for each in loaded.problems).values())),
    }
    if experiment.predictions:  # as they stood when the run began
        tags["predictions"] = json.dumps(experiment.as_dict()["predictions"])[:7000]
    return tags


def run_description(plan: Plan) -> str:
    asked, missing = plan.condition, " GSM8K is missing." if plan.loaded.missing else ""
    return (
        f"{len(plan.loaded.problems)} problems, asked after {len(asked.exemplars)} exemplars in "
        f"`{asked.style}` style, by the method `{asked.method.name}`.{missing}"
    )
