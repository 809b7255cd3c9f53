"""What a run logs so that it can be repeated."""

import platform
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

from cotstudy.chains.analysis import SCORER_VERSION
from cotstudy.digest import digest
from cotstudy.records import Problem
from cotstudy.running.plan import Plan

LIBRARIES = ("cotstudy", "torch", "transformers", "datasets", "mlflow")


def problems_hash(problems: list[Problem]) -> str:
    return digest(sorted([p.id, str(p.gold), p.steps, p.problem_set] for p in problems))


def run_params(plan: Plan) -> dict[str, object]:
    experiment, condition, loaded = plan.experiment, plan.condition, plan.loaded
    sampled = [each for each in experiment.problems if each.sample or each.source == "arithmetic"]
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
