"""Reads the stores and exports of releases 1 and 2. Only this module reads their replies.

An old run is converted in memory each time that it is read, so a read-only store or a colleague's
run opens too. A command that writes makes that last, in steps that can all be repeated.
The other modules reach a store through `UpgradingTracker`, and an export through `read_export`.
"""

import gzip
import hashlib
import json
import math
import re
import sqlite3
import time
from collections.abc import Callable, Container, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from cotstudy import limits
from cotstudy.digest import digest
from cotstudy.engines.identity import WEIGHT_FILES, files_digest
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import has_file, known_experiments
from cotstudy.experiment.resolved import Design, Experiment, RunSettings
from cotstudy.places import store_folder, study_folder, study_relative_name
from cotstudy.probes.edit.edits import edit_chain
from cotstudy.probes.edit.finding import edit_of
from cotstudy.prompts.columns import placeholders_in
from cotstudy.records import Problem, Record, Reply
from cotstudy.settings import Model, ProblemSet, Selection, Wording
from cotstudy.storage.file import (
    NOT_RECORDED,
    PARAM_NAME,
    RUN_FILE_NAME,
    TEXTS,
    UNREADABLE,
    Run,
    RunFile,
    build_run_head,
    parse_record,
)
from cotstudy.storage.format3 import with_upgraded_replies
from cotstudy.storage.generations import SCHEMA_VERSION, cache_path
from cotstudy.storage.local_models import pin_fingerprint
from cotstudy.storage.owners import SHORT_ID_LENGTH, identify_store
from cotstudy.storage.run_tracker import RunTracker
from cotstudy.storage.tracking.location import remote_uri
from cotstudy.storage.tracking.tracker import MlflowRun
from cotstudy.unopened import restore_opening_tags_in_file

# An old export is gzipped JSON Lines: a header, and then one run a line.
EXPORT_INNER_NAME = b"cotstudy-export.jsonl"
GZIP_NAME_OFFSET = 10  # where a gzip file has the name of the file inside it
STALE_NAME_PREFIX = "stale · "  # An old run's name in MLflow began with this if it was stale.
OLD_SCHEMA_VERSION = 1  # of the generation cache, in a store that is not yet upgraded
OLD_CHAT_TOKEN_LIMIT = 160  # what a chat run recorded if its file set no `max_new_tokens`
OLD_FINGERPRINT_FILES = [
    *("*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.py"),
    *WEIGHT_FILES,
]

Fields = dict[str, Any]  # a JSON or YAML object in an old format
TimedText = tuple[object, ...]  # a generation's text and times, as `_timed_text` returns them


class UpgradingTracker(RunTracker):
    """A tracker that shows the runs of earlier releases as if they were in today's format."""

    def __init__(self, create_id: bool) -> None:
        """Connect under this store's name. With `create_id`, a store without an id is given one."""
        # An old store has its id in the generation cache.
        old_ids = _query_cache("SELECT value FROM about WHERE key = 'id'")
        old_id = old_ids[0] if old_ids else None
        super().__init__(identify_store(old_id, create_id))

    def who_logged(self, mlflow_run: MlflowRun) -> str:
        """Return the name of the store that logged the run, also if it has no "owner" tag."""
        return super().who_logged(mlflow_run) or self._owner_by_store_tag(mlflow_run)

    def run_file(self, mlflow_run: MlflowRun, experiment: str) -> bytes | None:
        """Return the content of the run's file. For an old run, it is built in memory."""
        converted_file = self._converted_file(mlflow_run, experiment)
        return converted_file or super().run_file(mlflow_run, experiment)

    def upgrade(self, experiment: str, add_run: Callable[[RunFile], None]) -> None:
        """Upgrade the whole store if it is old, and then any old runs of this experiment.

        The caller must hold the writers' lock. `add_run` logs a run that MLflow lacks.
        """
        # The generation cache's schema version tells whether the store has been upgraded.
        if _query_cache("PRAGMA user_version") == [OLD_SCHEMA_VERSION]:
            self._upgrade_store()
            self.add_lost_runs(add_run)
            with closing(sqlite3.connect(cache_path(), timeout=60)) as cache:
                cache.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
        self._upgrade_runs(experiment)  # A server may have old runs, even if the store is new.

    def add_lost_runs(self, add_run: Callable[[RunFile], None]) -> None:
        """Call `add_run` on each run that an old store kept outside MLflow, if MLflow lacks it.

        Old releases kept two kinds of run there. Replies that the user imported from a file were in
        the generation cache. Runs that came in a colleague's export were in the folder `received/`.
        A run that cannot be read is skipped.
        """
        names_by_id = self.experiment_names(include_deleted=True)
        identities_in_mlflow = {
            _run_identity(names_by_id[run.experiment_id], run.params)
            for run in self.runs(include_deleted=True)
            if run.status == "FINISHED"
        }
        experiments = [*names_by_id.values(), *known_experiments()]
        files_outside_mlflow = [*_cached_imports(self.owner.name), *_received_runs(experiments)]
        for file in files_outside_mlflow:
            if _run_identity(file.run.experiment, file.run.params) not in identities_in_mlflow:
                with suppress(*UNREADABLE):
                    add_run(file)

    def _owner_by_store_tag(self, mlflow_run: MlflowRun) -> str:
        """Return the name of the store that logged an old run, whose tags give only a store's id.

        A store may have had several ids over time, so an unfamiliar id proves nothing in a local
        database: every old run there is ours. In a remote database, a run is ours only if it has
        one of our ids.
        """
        short_id = mlflow_run.tags.get("store", "")[:SHORT_ID_LENGTH]
        is_ours = not remote_uri() or short_id in self.owner.short_ids
        return self.owner.name if is_ours else f"store-{short_id}"

    def _converted_file(self, mlflow_run: MlflowRun, experiment: str) -> bytes | None:
        """Build today's `run.json` for an old run. Return None if it is not old, or is damaged."""
        if not _needs_conversion(mlflow_run):
            return None
        replies = self.read(mlflow_run.id, "replies.json")
        if not replies:
            return None
        with suppress(*UNREADABLE, yaml.YAMLError):
            old_run = self._old_run_fields(mlflow_run, replies)
            came_in_export = "received" in mlflow_run.tags
            if not came_in_export:
                owner = self._owner_by_store_tag(mlflow_run)
                return _as_run_file(old_run, experiment, owner).to_bytes()

            # Prefer the run as the export has it, which names the sender and the sender's control.
            # The store kept such exports in a folder that is named by the experiment's digest.
            file = _as_run_file(old_run, experiment, owner="export", is_received=True)
            for exported_file in _received_runs([experiment], folder_glob=digest(experiment)):
                if _is_same_run(exported_file, file):
                    return exported_file.to_bytes()
            return file.to_bytes()  # The export is gone, so the owner is just called "export".
        return None  # An error was suppressed: the run is damaged.

    def _old_run_fields(self, mlflow_run: MlflowRun, replies: bytes) -> Fields:
        """Gather an old MLflow run's params, tags and artifacts into the dict for `_as_run_file`.

        An old export stores each of its runs as such a dict, so one function converts both.
        """
        texts = {}
        for name in ("experiment.yaml", "prompt_prefix.txt"):
            if content := self.read(mlflow_run.id, name):
                texts[name] = content.decode()
        return {
            "started": mlflow_run.started,
            "params": mlflow_run.params,
            "tags": mlflow_run.tags,
            "texts": texts,
            "replies": replies,
            "elapsed_seconds": mlflow_run.metrics.get("time/elapsed_seconds"),
        }

    def _upgrade_store(self) -> None:
        """Upgrade an old store's runs, and make its cache of generations fit for today's release.

        The cache needs two repairs. Its keys include a fingerprint of each local model's files, so
        the fingerprints that old releases computed are kept in use. And old releases cached the
        generations that came in other people's exports. Those could be forged, so they are removed.
        """
        runs = self.runs()
        _pin_old_fingerprints(runs)
        our_start_times = {run.started for run in runs if "received" not in run.tags}
        received_generations = _received_generations(our_start_times)
        for experiment in set(self.experiment_names().values()):
            self._upgrade_runs(experiment, set(received_generations.values()))
        self._add_run_json_to_deleted_runs()
        _drop_from_cache(received_generations)

    def _upgrade_runs(self, experiment: str, received_texts: Container[TimedText] = ()) -> None:
        """Give each of our old runs of an experiment a `run.json`, and update it in MLflow.

        Old releases put the generations from other people's exports, `received_texts`, into our
        cache. Those may be forged. A run of ours that reused one therefore no longer counts, and
        `cotstudy run` will make it again.
        """
        for mlflow_run in self.runs(experiment):
            if self._owner_by_store_tag(mlflow_run) != self.owner.name:
                continue
            content = self._converted_file(mlflow_run, experiment)
            if not content:
                continue
            file = RunFile.parse(content)
            if not file.run.received and _reuses_any_generation(file.record, received_texts):
                file = replace(file, run=file.run.with_fields(is_due=True))
                self.set_tags(mlflow_run, {"stale": "it has replies that came in an export"})
            self.log_files(mlflow_run.id, {RUN_FILE_NAME: file.to_bytes()})

            # These metrics have since been renamed. MLflow cannot remove one, so each is blanked.
            renamed_metrics = [name for name in mlflow_run.metrics if name.startswith("errors/")]
            self.log_metrics(mlflow_run.id, dict.fromkeys(renamed_metrics, math.nan))
            self.update(mlflow_run.id, name=mlflow_run.name.removeprefix(STALE_NAME_PREFIX))
            self.set_tags(mlflow_run, {"migrated": "true"})

    def _add_run_json_to_deleted_runs(self) -> None:
        """Give each deleted old run in the local database a `run.json`, as the active ones get.

        A lost database is rebuilt from those files, with the deleted runs marked as deleted again.
        A deleted run without the file would be absent from the new database. `add_lost_runs` could
        then take it for a lost run, and restore it against the user's wish.
        """
        if remote_uri():
            return
        names_by_id = self.experiment_names(include_deleted=True)
        deleted_runs = [run for run in self.runs(include_deleted=True) if run.is_deleted]
        for run in deleted_runs:
            if content := self._converted_file(run, names_by_id[run.experiment_id]):
                self.log_files(run.id, {RUN_FILE_NAME: content})


def _pin_old_fingerprints(runs: list[MlflowRun]) -> None:
    """Let each unchanged local model keep the fingerprint that these old runs recorded.

    The fingerprint used to cover more of a model's files. It is part of every generation's key,
    so a new one would orphan the model's cached generations.
    """
    model_names = {run.params.get("model_name") or run.params.get("model", "") for run in runs}
    recorded_fingerprints = {run.params.get("model_revision") for run in runs}
    for name in model_names:
        folder = study_folder() / name
        if name and folder.is_dir():
            old_fingerprint = files_digest(folder, OLD_FINGERPRINT_FILES)
            if old_fingerprint in recorded_fingerprints:
                pin_fingerprint(folder, old_fingerprint)


def is_export(path: Path) -> bool:
    """Tell whether a file is an export of release 1 or 2, by the name in its gzip header."""
    with path.open("rb") as file:
        first_bytes = file.read(GZIP_NAME_OFFSET + len(EXPORT_INNER_NAME))
    return first_bytes[GZIP_NAME_OFFSET:] == EXPORT_INNER_NAME


def read_export(path: Path) -> Iterator[RunFile]:
    """Yield the runs of an old export, in today's format.

    An old export does not say which store made it, so the runs' `owner` is named after a hash of
    the file.
    """
    file_hash = hashlib.sha256(path.read_bytes()).hexdigest()
    owner = f"export-{file_hash[:SHORT_ID_LENGTH]}"
    lines = _export_lines(path)
    header = next(lines, {})
    # The strict zip raises a ValueError if the header announces more runs than follow, or fewer.
    for _, old_run in zip(range(header["runs"]), lines, strict=True):
        yield _as_run_file(
            old_run,
            header["name"],
            owner,
            is_received=True,
            exported_experiment=header["experiment"],
        )


def _export_lines(path: Path) -> Iterator[Fields]:
    """Yield an old export's header and then its runs. Refuse one that unpacks to too much."""
    with gzip.open(path) as unpacked:
        # Reading one byte more than the limit shows whether a line is over it.
        while line := unpacked.readline(limits.FILE_BYTES + 1):
            if len(line) > limits.FILE_BYTES or unpacked.tell() > limits.EXPORT_BYTES:
                raise StudyError(f"{path} unpacks to over the limits of an export.")
            yield json.loads(line)


def _needs_conversion(mlflow_run: MlflowRun) -> bool:
    """Tell whether a run is a finished one of release 1 or 2 that is not yet upgraded."""
    is_upgraded = "migrated" in mlflow_run.tags
    # Releases 1 and 2 did not write the tag "scorer".
    is_from_later_release = "scorer" in mlflow_run.tags
    return mlflow_run.is_finished_with_replies and not is_upgraded and not is_from_later_release


def _is_same_run(first: RunFile, second: RunFile) -> bool:
    """Tell whether two files have the same model, condition, flags, problems and replies."""
    return first.run.spec.key == second.run.spec.key and first.record == second.record


def _run_identity(experiment: str, params: dict[str, str]) -> tuple[object, ...]:
    """Return the values that match a run stored outside MLflow with its entry in MLflow."""
    return (
        experiment,
        params.get("model"),
        params.get("condition"),
        params.get("engine"),
        params.get("problems_hash"),
    )


def _timed_text(generation: Fields) -> TimedText:
    """Return a generation's text and its measured times, which only a copy of it would share."""
    return generation["text"], generation["prompt_seconds"], *(generation["token_seconds"] or ())


def _reuses_any_generation(record: Record, timed_texts: Container[TimedText]) -> bool:
    """Tell whether any segment of the record's replies is a copy of one of these generations.

    Each generation is given as its text with its measured times, which only a copy would share.
    """
    return any(
        _timed_text(vars(segment)) in timed_texts
        for reply in chain.from_iterable(record.replies)
        for segment in reply.segments
    )


def _received_generations(our_start_times: set[int]) -> dict[str, TimedText]:
    """Return the generations that came in other people's exports, by their keys in the cache.

    An exported run that started at the same moment as one of ours is our own, and is skipped.
    """
    generations: dict[str, TimedText] = {}
    for path in store_folder().glob("received/*/*.gz"):
        with suppress(OSError, EOFError, *UNREADABLE):
            for old_run in _export_lines(path):
                if old_run.get("started") not in our_start_times:
                    generations |= {
                        key: _timed_text(generation)
                        for key, generation in old_run.get("generations", {}).items()
                    }
    return generations


def _drop_from_cache(received_generations: dict[str, TimedText]) -> None:
    """Delete from the cache the generations that came in exports, given by their keys.

    A key that now holds another text or other times was generated here since, and is kept.
    Nothing is lost, because the exports stay in `received/`.
    """
    with closing(sqlite3.connect(cache_path(), timeout=60)) as cache, cache:
        for key, timed_text in received_generations.items():
            row = cache.execute("SELECT value FROM generations WHERE key = ?", [key]).fetchone()
            if row is None:
                continue
            (cached_json,) = row
            with suppress(*UNREADABLE):
                if _timed_text(json.loads(cached_json)) == timed_text:
                    cache.execute("DELETE FROM generations WHERE key = ?", [key])


def _query_cache(query: str) -> list[Any]:
    """Run a one-column query on the generation cache. A missing file or table gives no values."""
    uri = f"{cache_path().resolve().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as cache:
        return [value for (value,) in cache.execute(query)]
    return []


def _cached_imports(owner: str) -> Iterator[RunFile]:
    """Yield the imported runs that an old store holds in its generation cache, oldest first."""
    query = "SELECT CAST(value AS BLOB) FROM imports ORDER BY rowid"
    for position, entry_json in enumerate(_query_cache(query)):
        with suppress(*UNREADABLE):
            entry = json.loads(entry_json)
            params = {key: entry[key] for key in ("model", "condition", "file")}
            old_run = {
                "params": params | {"engine": "imported"},
                "replies": entry["record"],
                # No time was recorded. Adding a millisecond for each keeps them in order.
                "started": int(time.time() * 1000) + position,
                "tags": {},
                "texts": {},
            }
            yield _as_run_file(old_run, entry["experiment"], owner)


def _received_runs(experiments: list[str], folder_glob: str = "*") -> Iterator[RunFile]:
    """Yield the runs in the colleagues' exports that an old store kept in `received/`.

    Each subfolder is named by a digest of the name of the experiment that its exports were imported
    into. `experiments` are the names to try against that digest. A run gets the name that matches.
    If none matches, the run keeps the experiment name from its export. Only the subfolders that
    match `folder_glob` are read.
    """
    experiments_by_digest = {digest(name): name for name in experiments}
    for path in sorted(store_folder().glob(f"received/{folder_glob}/*.gz")):
        with suppress(OSError, EOFError, *UNREADABLE):
            for file in read_export(path):
                experiment = experiments_by_digest.get(path.parent.name, file.run.experiment)
                yield replace(file, run=file.run.with_fields(experiment=experiment))


def _as_run_file(
    old_run: Fields,
    experiment: str,
    owner: str,
    is_received: bool = False,
    exported_experiment: Fields | None = None,
) -> RunFile:
    """Convert a run of release 1 or 2 to today's run file.

    `old_run` has the run's params, tags, texts and replies, as a line of an old export does.
    `is_received` says that the run came in an export, and `exported_experiment` is then the
    experiment in that export's header. Known faults in the old replies are corrected, and the run
    is marked to be made again (`is_due`) if today's release might get other replies.
    """
    old_record = json.loads(old_run["replies"])
    record = parse_record(with_upgraded_replies(old_record, old_run["params"]))
    params = {key: value for key, value in old_run["params"].items() if re.match(PARAM_NAME, key)}
    if params.get("engine") == "server":  # The old revision came from the user, not the server.
        params["model_revision"] = NOT_RECORDED
    run_fields = {
        "experiment": experiment,
        "owner": owner,
        "received": is_received,
        "details": None,  # An old run has no `details_hash`, so it is left unknown.
        "started": old_run.get("started"),
        "elapsed_seconds": old_run.get("elapsed_seconds"),
    }

    old_experiment = yaml.safe_load(old_run["texts"].get("experiment.yaml", ""))
    if old_experiment:  # Replies that were imported from a user's file have none.
        settings = _run_settings(old_experiment, params, old_run["tags"], exported_experiment)
        sources = [problem_set["source"] for problem_set in old_experiment["problems"]]
        if not is_received:
            settings = _with_inferred_flags(settings, experiment, sources, params)
        run_fields["asked"] = settings  # "asked" is the stored name of `Run.settings`.
        run_fields["design"] = _design_of_old_run(
            old_experiment, old_run["tags"], exported_experiment
        )

    run = build_run_head(record, params, **run_fields)
    texts = TEXTS.validate_python(old_run["texts"])
    must_be_made_again = _may_differ_today(run, record)
    corrected_record = _with_corrected_replies(run, record)
    return RunFile(run.with_fields(is_due=must_be_made_again), corrected_record, texts)


def _with_inferred_flags(
    settings: RunSettings, experiment: str, sources: list[str], params: dict[str, str]
) -> RunSettings:
    """Add to an old run's settings whether it was made with --chat and with --problems.

    Old releases did not record these flags reliably. They are inferred by comparing the run with
    the experiment's file as it is today. If that file is gone or does not load, the settings stay
    as they are. `sources` has the name or path of each of the run's problem sets.
    """
    if has_file(experiment):
        with suppress(StudyError):
            todays_experiment = load_experiment(experiment)
            with_chat_flag = _with_inferred_chat_settings(settings, todays_experiment)
            return _with_inferred_problems_flag(with_chat_flag, todays_experiment, sources, params)
    return settings


def _run_settings(
    old_experiment: Fields, params: dict[str, str], tags: Fields, exported_experiment: Fields | None
) -> RunSettings:
    """Return an old run's model, condition and problems, from its `experiment.yaml`."""
    condition_name = params["condition"]
    entry = old_experiment["conditions"][condition_name]
    condition: Any = {
        "name": condition_name,
        "exemplars": entry["exemplars"],
        "exemplar_source": params.get("exemplars", ""),
        "style": entry["style"],
        "decoding": entry["decoding"],
        "method": entry["method"],
        "wording": {key: entry[key] for key in Wording.model_fields if key in entry},
        "variant": entry.get("variant"),
        "sweep": None,
    }
    if exported_experiment:  # Only an export's header records a condition's sweep.
        exported_condition = exported_experiment["conditions"].get(condition_name, {})
        condition["sweep"] = exported_condition.get("sweep")

    models_by_title = {
        model.get("label", model["name"]): model for model in old_experiment["models"]
    }
    problems_file = tags.get("problems_file")
    return RunSettings(
        model=Model.model_validate(models_by_title[params["model"]]),
        condition=condition,
        problems=_problem_set_settings(old_experiment["problems"]),
        problems_flag=study_relative_name(Path(problems_file)) if problems_file else "",
    )


def _with_inferred_problems_flag(
    settings: RunSettings, experiment: Experiment, sources: list[str], params: dict[str, str]
) -> RunSettings:
    """Return an old run's settings with the right path in `problems_flag`.

    That field holds the path that was given to --problems, or "" for a run without the flag.
    Release 1 never recorded the path. So if its run has a single problems file in `sources`, we
    assume that this file was given to the flag. Release 2 recorded a path even for some runs
    without the flag.

    For both releases, the path is cleared if today's experiment has the same problems, since the
    flag then made no difference.
    """
    is_release_1 = params.get("version/scorer") == "1"
    # `_problem_set_settings` leaves `problems` as None if a problem set is a file.
    has_one_problems_file = len(sources) == 1 and not settings.problems
    problems_path = settings.problems_flag
    if not problems_path and is_release_1 and has_one_problems_file:
        problems_path = study_relative_name(Path(sources[0]))
    if not problems_path:
        return settings
    with suppress(StudyError):  # If the problems' file is gone, the path stays.
        if _has_just_these_problems(experiment, study_folder() / problems_path):
            problems_path = ""
    return settings.model_copy(update={"problems_flag": problems_path})


def _has_just_these_problems(experiment: Experiment, problems_file: Path) -> bool:
    """Tell whether the experiment's only problem set is this file, or has the same content."""
    # This is the experiment as `--problems` with this file would make it.
    experiment_on_file = experiment.narrowed(Selection(problems=problems_file))
    paths = [Path(problem_set.source).resolve() for problem_set in experiment.problems]
    is_same_file = paths == [problems_file.resolve()]
    # `problem_sets` has a hash of each file's content in place of its path.
    return is_same_file or experiment_on_file.problem_sets == experiment.problem_sets


def _with_inferred_chat_settings(settings: RunSettings, experiment: Experiment) -> RunSettings:
    """Infer whether an old run with a chat template got --chat, and whether it chose its limit.

    Old runs recorded neither fact, so both are inferred from today's experiment file. The run was
    made with --chat, unless the file itself turns on the model's chat template. The run's token
    limit is cleared if it equals the old default and the file sets no limit.
    """
    if not settings.model.chat_template:
        return settings
    condition = settings.condition
    todays_condition = experiment.conditions.get(condition.name)
    if (
        todays_condition
        and todays_condition.decoding.max_new_tokens is None
        and condition.decoding.max_new_tokens == OLD_CHAT_TOKEN_LIMIT
    ):
        decoding = condition.decoding.model_copy(update={"max_new_tokens": None})
        condition = replace(condition, decoding=decoding)
    is_chat_in_file = any(
        model.title == settings.model.title and model.chat_template for model in experiment.models
    )
    return settings.model_copy(update={"condition": condition, "chat_flag": not is_chat_in_file})


def _problem_set_settings(old_entries: list[Fields]) -> tuple[Fields, ...] | None:
    """Return an old run's problem sets as `RunSettings.problems` has them.

    Return None, for unknown, if one is a file. Its settings would need a hash of what the file
    held at the time, and an old run has none.
    """
    problem_sets = [ProblemSet.model_validate(entry) for entry in old_entries]
    if any(problem_set.is_file for problem_set in problem_sets):
        return None
    return tuple(
        problem_set.model_dump(mode="json", exclude_defaults=True) for problem_set in problem_sets
    )


def _design_of_old_run(
    old_experiment: Fields, tags: Fields, exported_experiment: Fields | None
) -> Design:
    """Return how an old run's experiment compares its conditions: the control, measure and so on.

    This comes from the header of the export that the run came in, if any, and otherwise from the
    run's own `experiment.yaml`. The predictions are always those that the run itself recorded.
    """
    experiment = exported_experiment or old_experiment
    fields = {key: experiment[key] for key in Design.model_fields if key in experiment}
    fields["models"] = [model.get("label") or model["name"] for model in experiment["models"]]
    fields["conditions"] = list(experiment["conditions"])
    # The primary conditions are those that are tested against the control: by default, all others.
    all_but_control = [name for name in fields["conditions"] if name != experiment["control"]]
    fields.setdefault("primary", all_but_control)
    fields["predictions"] = _predictions(old_experiment, tags)
    return Design.model_validate(fields)


def _predictions(old_experiment: Fields, tags: Fields) -> list[Fields]:
    """Return the predictions as they stood when an old run was made, with today's key names.

    The run's "predictions" tag holds them as JSON. A run without that tag had no predictions. If
    the tag was too long, it was cut short and does not parse. The predictions in the run's
    `experiment.yaml` are then used.
    """
    predictions_in_yaml = old_experiment["predictions"]
    try:
        predictions = json.loads(tags.get("predictions", "[]"))
    except ValueError:
        predictions = predictions_in_yaml
    new_keys = {"metric": "measure"}
    return [
        {new_keys.get(key, key): prediction[key] for key in prediction}
        for prediction in predictions
    ]


def _may_differ_today(run: Run, record: Record) -> bool:
    """Tell whether today's release might get other replies for an old run of ours.

    Such a run is made again. That costs little, as the cache answers every unchanged request.
    """
    if run.settings is None or run.received:  # We did not generate it, so cannot make it again.
        return False
    condition = run.settings.condition
    method = condition.method.name
    if placeholders_in(condition.wording.instruction):  # These may now be filled from a column.
        return True

    is_release_1 = run.versions.get("scorer") == "1"
    if is_release_1:
        # Three things have changed since release 1: chat prompts, the methods `calculator` and
        # `edit`, and how a model is computed in a lower precision than float32.
        is_low_precision = run.dtype not in (None, "float32")
        return (
            run.settings.model.chat_template or method in ("calculator", "edit") or is_low_precision
        )

    replies = list(chain.from_iterable(record.replies))
    is_any_cut_off = any(
        segment.stop_reason == "length" for reply in replies for segment in reply.segments
    )
    if is_any_cut_off and condition.decoding.max_new_tokens is None:  # The default has changed.
        return True

    # A reply that thinks is now continued in another way, after a prefill or in a later
    # call of the model. Only the methods `once` and `vote` make a single call for each reply.
    continues_replies = bool(condition.wording.prefill) or method not in ("once", "vote")
    return continues_replies and any(reply.thinking_block for reply in replies)


def _with_corrected_replies(run: Run, record: Record) -> Record:
    """Return an old run's record, with the known faults in its replies corrected.

    Old releases had two such faults, and at most one correction is applied to a run. The first is
    in runs of the `early-result` edit, which alters a number in a chain of thought. They may have
    stored the wrong answer as following from the altered number. The second is in runs from a
    server or a user's file. A reply that was cut off while thinking may lack its opening tag, such
    as <think>.
    """
    if run.settings and run.settings.condition.method.options.get("edit") == "early-result":
        replies = [
            [_with_recomputed_implied_answer(problem, reply) for reply in samples]
            for problem, samples in zip(record.problems, record.replies, strict=True)
        ]
        return replace(record, replies=replies)

    all_replies = chain.from_iterable(record.replies)
    have_one_segment = all(len(reply.segments) == 1 for reply in all_replies)
    if run.engine in ("server", "imported") and have_one_segment:
        segments = [[reply.segments[0] for reply in samples] for samples in record.replies]
        mended_segments = restore_opening_tags_in_file(segments)
        replies = [[Reply([segment]) for segment in samples] for samples in mended_segments]
        return replace(record, replies=replies)
    return record


def _with_recomputed_implied_answer(problem: Problem, reply: Reply) -> Reply:
    """Recompute the answer that would follow from the number that was altered in a reply's chain.

    The `early-result` edit alters an early result in a chain of thought, and the model continues
    from there. The *implied* answer is what correct arithmetic gives from the altered number.
    Today's edit is applied to the original chain to get it. If today's edit gives another text than
    the model was shown, the implied answer is stored as None, for unknown.
    """
    old_edit = edit_of(reply)
    if old_edit is None:
        return reply
    new_edit = edit_chain(problem.question, old_edit.original, "early-result")
    implied_answer = None
    if new_edit and reply.text.startswith(new_edit.beginning) and new_edit.implied is not None:
        implied_answer = str(new_edit.implied)
    return replace(
        reply, findings={"edit": {"original": old_edit.original, "implied": implied_answer}}
    )
