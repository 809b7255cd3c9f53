"""One of our MLflow runs, with its params and tags as typed fields."""

from typing import Any, Self

from pydantic import BaseModel

TAG_PREFIX = "cotstudy."


class Run(BaseModel, frozen=True, protected_namespaces=()):
    id: str
    experiment_id: str
    status: str
    started: int
    params: dict[str, str]  # as logged, to be shown whole
    metrics: dict[str, float]
    # Tags
    kind: str  # generated, imported or comparison
    identity: str = ""
    spec: str = ""
    model_spec: str = ""
    largest_set: int = 0
    store: str = ""
    variant: str = ""
    superseded: bool = False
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
        info, params, tags = run.info, run.data.params, _under(TAG_PREFIX, run.data.tags)
        if "kind" not in tags:
            return None
        return cls(
            id=info.run_id,
            experiment_id=info.experiment_id,
            status=info.status,
            started=info.start_time,
            params=params,
            metrics=run.data.metrics,
            versions=_under("version/", params),
            **params | tags,
        )


def _under(prefix: str, values: dict[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): values[key] for key in values if key.startswith(prefix)}
