"""A run's file, `run.json`: all that was asked and answered. docs/storage.md has its format.

The file has a *head* (`Run`), which says what the run is, and a *record* of problems and replies.
"""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, model_validator

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Design, RunSettings
from cotstudy.records import Problem, Record
from cotstudy.storage.amounts import check_in_range, check_record
from cotstudy.storage.format3 import with_upgraded_replies
from cotstudy.storage.public import public_experiment_yaml, public_params, public_record
from cotstudy.storage.spec import UNKNOWN, RunKey, RunSpec

RUN_FILE_NAME = "run.json"
VERSION = 4
NOT_RECORDED = "one that was not recorded"  # in place of a model's revision
# Any of these may come from parsing a file that is damaged or altered.
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
RECORD = TypeAdapter(Record)
PARAM_WORD = r"[A-Za-z0-9_]{1,100}"
PARAM_NAME = rf"^{PARAM_WORD}(/{PARAM_WORD})?$"  # such as "dtype" or "version/scorer"
INTEGER_OR_FRACTION = r"-?\d+(/\d+)?"  # such as "12" or "-3/4"
# These fields of a `Run` are stored in the experiment's run index, and not in the run's file.
INDEX_ONLY_FIELDS = ("id", "digest", "keeper", "stale", "judged", "metrics")

Params = dict[Annotated[str, Field(pattern=PARAM_NAME)], str]
Texts = dict[Literal["experiment.yaml", "prompt_prefix.txt"], str]
TEXTS = TypeAdapter[Texts](Texts)


class RunParams(BaseModel, frozen=True, protected_namespaces=()):
    """Those of a run's MLflow params that a comparison reads, as typed fields."""

    model: Annotated[str, Field(min_length=1)]
    condition: Annotated[str, Field(min_length=1)]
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
    # These two are for --until-decided: how many problems the run asks unless it stops early, and
    # the share of the error rate (alpha) that a test may use at the point where it ended.
    planned: Annotated[int, Field(ge=1)] | None = None
    alpha_share: Annotated[float, Field(ge=1e-6, le=1)] = 1
    missing_problem_sets: str | None = None


class Run(RunParams, frozen=True):
    """A run's metadata, the head of its file: who made it, when, and with what settings."""

    experiment: Annotated[str, Field(pattern=r"\S", max_length=240)]
    owner: Annotated[str, Field(pattern=r"^[\w.-]{1,60}$")]  # the store that made it
    received: bool = False  # it came in an export
    started: Annotated[int, Field(ge=1)]  # in milliseconds since 1970
    params: Annotated[Params, Field(max_length=90)]
    largest_set: int = 0  # the number of problems in its largest problem set
    details: str | None = None  # as `details_hash`, if it is known
    asked: RunSettings | None = None  # an import has none
    design: Design | None = None  # the experiment's control, measure and so on, as they were then
    elapsed_seconds: Annotated[float, Field(allow_inf_nan=False)] | None = None
    is_due: bool = False  # it counts for now, but `run` is to make it again
    # The rest are the INDEX_ONLY_FIELDS.
    id: str = ""  # of its MLflow run
    digest: str = ""  # of its file
    keeper: str = ""  # the store that logged it in MLflow
    stale: str = ""  # why it no longer counts, or "" if it does
    judged: str = ""  # the digest of its judges' answers
    metrics: frozenset[str] = frozenset()  # those that we logged, as users log their own

    @model_validator(mode="before")
    @classmethod
    def _with_fields_from_params(cls, raw_fields: Any) -> Any:
        """Hide the credentials in a run's raw fields, and copy its params into typed fields."""
        fields = _with_credentials_hidden(raw_fields)
        params = fields["params"]
        return fields | {key: params[key] for key in RunParams.model_fields if key in params}

    # The fields above are stored keys, so they keep their names. These four read more plainly.
    @property
    def settings(self) -> RunSettings | None:
        """The model, condition and problems that the run was made with. An import has none."""
        return self.asked

    @property
    def problem_count(self) -> int:
        """The number of problems that were asked."""
        return self.problems

    @property
    def was_run_until_decided(self) -> bool:
        """Whether it was made with `--until-decided`, and so may lack some planned problems."""
        return self.planned is not None

    @property
    def logged_by(self) -> str:
        """The name of the store that logged it in MLflow. For a received run, the importing one."""
        return self.keeper

    @property
    def kind(self) -> str:
        """Whether the replies were "generated" by cotstudy, or "imported" from a user's file."""
        return "imported" if self.engine == "imported" else "generated"

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the software that made the run, from its params.

        For example, the param `version/scorer` with the value "1" gives {"scorer": "1"}.
        """
        return {
            key.removeprefix("version/"): value
            for key, value in self.params.items()
            if key.startswith("version/")
        }

    @property
    def name(self) -> str:
        """The name that MLflow and our messages show for the run."""
        sender = self.owner if self.received else ""
        return run_name(self.model, self.condition, self.limit, sender)

    @property
    def computed_by(self) -> tuple[str | None, ...]:
        """The engine, device and precision that computed the run, as one value to compare."""
        return self.engine, self.device, self.dtype, self.rounded_to

    @property
    def spec(self) -> RunSpec:
        """The run's settings, in the form used to check whether the run is still up to date.

        A setting that the run did not record is UNKNOWN.
        """
        key = RunKey(
            model=self.model,
            condition=self.condition,
            limit=self.limit,
            missing_problem_sets=self.missing_problem_sets,
            engine=self.engine,
            device=self.device,
            dtype=self.dtype,
            rounded_to=self.rounded_to,
        )
        settings = self.settings
        if settings is None:  # Replies that were imported from a user's file have no settings.
            return RunSpec(key)
        return RunSpec(
            replace(key, chat_flag=settings.chat_flag, problems_flag=settings.problems_flag),
            chat_template=settings.model.chat_template,
            may_stop_early=self.was_run_until_decided,
            condition=settings.condition,
            model=settings.model,
            model_revision=UNKNOWN if self.model_revision == NOT_RECORDED else self.model_revision,
            problem_sets=UNKNOWN if settings.problems is None else settings.problems,
            problems_hash=self.problems_hash,
            # `details` is a hash of further fields of the problems, such as their columns.
            # `planned` is how many problems a run asks unless --until-decided stops it early.
            details_hash=self.details or UNKNOWN,
            planned=self.planned or UNKNOWN,
        )

    def matches_limit_flag(self, limit: int) -> bool:
        """Tell whether the run has exactly the problems that `--limit` with this value selects.

        `--limit 50` takes the first 50 problems of each problem set. It matches a run that was made
        with `--limit 50`, and a run without the flag if none of its sets has more than 50.
        """
        if self.limit:
            return self.limit == limit
        # `planned` is set only under --until-decided. Such a run may have stopped part-way through
        # its sets, so the total that it planned to ask is used as a bound on their sizes.
        largest_set_size = self.planned or self.largest_set
        return largest_set_size <= limit

    def with_fields(self, **fields: Any) -> "Run":
        """Return a copy with these fields replaced. Their values are not validated."""
        return self.model_copy(update=fields)


def _with_credentials_hidden(run_fields: dict[str, Any]) -> dict[str, Any]:
    """Return the raw fields of a `Run`, with every API key replaced by its fingerprint.

    A key can be in the params, in the settings, and in a condition's name: a sweep over
    `request.api_key` names its conditions "cot-KEY".
    """
    params = public_params(run_fields["params"])
    raw_settings = run_fields.get("asked")  # "asked" is the stored name of `Run.settings`.
    if not raw_settings:  # Replies that were imported from a user's file have no settings.
        return run_fields | {"params": params}

    # The validators of `RunSettings` hide the keys in its model and its condition.
    public_settings = RunSettings.model_validate(raw_settings)
    public_fields: dict[str, Any] = {"params": params, "asked": public_settings}
    condition = public_settings.condition
    if condition.sweep:
        public_fields["params"] = params | {"condition": condition.name}
        if run_fields.get("design"):
            design = Design.model_validate(run_fields["design"])
            public_fields["design"] = design.with_public_names([condition])
    return run_fields | public_fields


def run_name(model: str, condition: str, limit: int | None = None, sender: str = "") -> str:
    """Return a run's name for people to read, such as "gpt2 · cot · limit 20 · from ana-3f9a1c"."""
    short_model_name = model.split("/")[-1]
    parts = [short_model_name, condition]
    if limit:
        parts.append(f"limit {limit}")
    if sender:
        parts.append(f"from {sender}")
    return " · ".join(parts)


@dataclass(frozen=True)
class RunFile:
    """A run's metadata, its replies and the texts that MLflow shows, all without credentials."""

    run: Run
    record: Record
    texts: Texts

    def __post_init__(self) -> None:
        """Hide the credentials in the texts and the record. `Run` hides its own."""
        texts = self.texts.copy()
        if "experiment.yaml" in texts:
            texts["experiment.yaml"] = public_experiment_yaml(texts["experiment.yaml"])
        object.__setattr__(self, "texts", texts)  # The dataclass is frozen.
        object.__setattr__(self, "record", public_record(self.record))

    def check_numbers(self) -> None:
        """Raise a ValueError if a number in the file is impossible, such as a negative count."""
        run = self.run
        problem_counts = run.limit, run.planned, run.largest_set
        check_in_range("size", [*problem_counts, run.model_parameters])
        check_in_range("time", [run.started, run.elapsed_seconds])
        if run.problem_count != len(self.record.problems):  # The head is `run`, the metadata.
            raise ValueError("the head miscounts the problems")
        if run.planned is not None and run.planned < run.problem_count:
            raise ValueError("more problems were asked than were planned")
        check_record(self.record)

    def to_bytes(self) -> bytes:
        """Return the content of `run.json`."""
        # The file never changes, so it omits what only the run index tracks, such as `stale`.
        # It also omits the fields of `RunParams`, which are copies of entries in `params`.
        omitted_fields = {*INDEX_ONLY_FIELDS, *RunParams.model_fields}
        run_fields = self.run.model_dump(mode="json", exclude=omitted_fields, exclude_unset=True)
        record = RECORD.dump_python(self.record, mode="json", exclude_none=True)
        fields = {"version": VERSION, "run": run_fields, "texts": self.texts} | record
        return json.dumps(fields, separators=(",", ":")).encode()

    @staticmethod
    def parse(content: bytes) -> "RunFile":
        """Read a `run.json` of this or an earlier format, and refuse one of a later format.

        A damaged file raises one of the exception types in `UNREADABLE`.
        """
        fields = json.loads(content)
        if fields["version"] > VERSION:
            raise StudyError("This run was made by a newer cotstudy. Upgrade to read it.")
        if fields["version"] < VERSION:
            fields = with_upgraded_replies(fields, fields["run"]["params"])
        texts = TEXTS.validate_python(fields["texts"])
        return RunFile(Run.model_validate(fields["run"]), parse_record(fields), texts)


def parse_record(fields: dict[str, Any]) -> Record:
    """Build a record from a run file's JSON. Raise a ValueError if it is incomplete or unsafe."""
    problems = fields["problems"]
    samples_by_problem = fields["replies"]
    if not problems or len(problems) != len(samples_by_problem) or not all(samples_by_problem):
        raise ValueError("a problem has no reply")
    # A numeric gold answer is parsed as a fraction, which for "1e999999999" would never finish.
    numeric_golds = [
        problem.get("gold") for problem in problems if problem.get("kind", "number") == "number"
    ]
    for gold in numeric_golds:
        if gold is not None and not re.fullmatch(INTEGER_OR_FRACTION, gold):
            raise ValueError("an exponent could take for ever to expand")
    return RECORD.validate_python(fields)


def build_run_head(record: Record, params: dict[str, str], **other_fields: Any) -> Run:
    """Build a `Run`: the metadata that is stored beside a record's problems and replies.

    The counts and hashes of the problems are computed here. `other_fields` are further fields of
    `Run`, such as `owner`, and override the computed ones.
    """
    problems = record.problems
    problem_params = {"problems": str(len(problems)), "problems_hash": problems_hash(problems)}
    set_sizes = Counter(problem.problem_set for problem in problems)
    computed_fields = {
        "params": params | problem_params,
        "largest_set": max(set_sizes.values()),
        # This hashes some fields that `problems_hash` leaves out, such as the problems' columns.
        "details": details_hash(problems),
    }
    return Run.model_validate(computed_fields | other_fields)


def problems_hash(problems: list[Problem]) -> str:
    """Return a hash that is equal for runs of the same problems, in whatever order."""
    return digest(sorted(_hashed_fields(problem) for problem in problems))


def details_hash(problems: list[Problem]) -> str:
    """Return a hash of four fields of the problems that `problems_hash` leaves out.

    They are the further accepted answers (`also`), the possible answers in the problem's set
    (`labels`), the columns and the earlier turns of a chat. They have their own hash so that runs
    which differ only in them can still be compared.

    Neither hash takes `solution`, `hint`, `original` or `choices` directly, though the question's
    text includes its choices and any hint that we planted.
    """
    details = [(str(problem.also), problem.labels, problem.columns) for problem in problems]
    earlier_turns = [problem.messages for problem in problems]
    # Problems without earlier turns keep the hash that stored runs have for them.
    return digest([details, earlier_turns] if any(earlier_turns) else details)


def _hashed_fields(problem: Problem) -> list[Any]:
    """Return the fields of a problem that go into `problems_hash`.

    A plain problem with a numeric answer is hashed without its kind and question, as earlier
    releases hashed it, so that the hashes in stored runs stay valid.
    """
    fields = [problem.id, str(problem.gold), problem.steps, problem.problem_set]
    # `paired_by` is set on a problem that is not plain, such as a reworded copy of another.
    if problem.kind == "number" and not problem.paired_by:
        return fields
    return [*fields, problem.kind, problem.question]


def digest_of(content: bytes) -> str:
    """Return the checksum by which the run index detects a damaged or altered file."""
    return hashlib.sha256(content).hexdigest()[:32]
