"""One of our MLflow runs, with its params and tags as typed fields."""

from typing import Any, Self

from pydantic import BaseModel, ValidationError

from cotstudy.digest import digest

TAG_PREFIX = "cotstudy."
DESCRIPTION = "mlflow.note.content"
STALE = "stale · "  # before a stale run's name in the UI
# Tags that say what to do with a run. A param of the same name must not.
OUR_MARKS = {"superseded", "replacing", "wrote", "stale", "problems_file", "compared"}


class Run(BaseModel, frozen=True, protected_namespaces=()):
    id: str
    experiment_id: str
    status: str
    started: int
    params: dict[str, str]  # as logged, to be shown whole
    metrics: dict[str, float]
    tags: dict[str, str] = {}  # ours, without their prefix
    # What the UI lets a user edit
    name: str = ""
    description: str = ""
    user_tags: dict[str, str] = {}
    # Tags
    kind: str  # generated, imported or comparison
    identity: str = ""
    spec: str = ""
    model_spec: str = ""
    largest_set: int = 0
    store: str = ""
    variant: str = ""
    superseded: bool = False
    replacing: str = ""  # the id of a run that is on its way to the deleted ones
    wrote: str = ""  # the fingerprint of the name and description that we gave it
    stale: str = ""  # why
    problems_file: str = ""  # given with --problems
    compared: str = ""  # the first characters of the ids of a comparison's runs
    # Params
    model: str = ""
    condition: str = ""
    engine: str | None = None
    device: str | None = None
    dtype: str | None = None
    weights: str | None = None
    rounded_to: str | None = None
    model_revision: str | None = None
    model_parameters: int | None = None
    hardware: str | None = None
    commit: str | None = None
    problems: int = 0
    problems_hash: str | None = None
    limit: int | None = None
    missing_problem_sets: str | None = None
    versions: dict[str, str] = {}

    @classmethod
    def of(cls, run: Any) -> Self | None:
        """None for a run that cotstudy did not make."""
        info, params, tags = run.info, run.data.params, run.data.tags
        if f"{TAG_PREFIX}kind" not in tags:
            return None
        about = {
            "id": info.run_id,
            "experiment_id": info.experiment_id,
            "status": info.status,
            "started": info.start_time,
            "params": params,
            "metrics": run.data.metrics,
            "tags": _under(TAG_PREFIX, tags),
            "versions": _under("version/", params),
            "name": info.run_name.removeprefix(STALE),
            "description": tags.get(DESCRIPTION, ""),
            "user_tags": {k: tags[k] for k in tags if not k.startswith((TAG_PREFIX, "mlflow."))},
        }
        fields = {key: params[key] for key in params.keys() - OUR_MARKS} | about["tags"] | about
        try:
            return cls(**fields)
        except ValidationError as error:  # a tag that was edited counts as missing
            edited = {fault["loc"][0] for fault in error.errors()}
            return cls(**{key: fields[key] for key in fields.keys() - edited})


def fingerprint(*texts: str) -> str:
    """Kept beside what we write, to tell our lines from those that a user adds or edits."""
    return " ".join(digest(line, 6) for line in "\n".join(texts).splitlines() if line.strip())


def not_ours(text: str, wrote: str) -> str:
    """The lines of a text that are not in a fingerprint."""
    ours = wrote.split()
    return "\n".join(line for line in text.splitlines() if fingerprint(line) not in ours).strip()


def _under(prefix: str, values: dict[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): values[key] for key in values if key.startswith(prefix)}
