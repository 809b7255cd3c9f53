"""An experiment's runs, and which of them are current.

This store's list is a file in `mlruns/lists/`, out of reach of the UI. It has the head of each
run's file, so that choosing among runs reads none. Whatever it lacks is read from MLflow.
"""

import getpass
import logging
import re
import uuid
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.experiment.locate import experiment_name, has_file, is_same_experiment, locate
from cotstudy.experiment.resolved import Design, Experiment
from cotstudy.places import in_study, replacing, store_folder, study_folder
from cotstudy.plugins import use_plugins
from cotstudy.runs import migration
from cotstudy.runs.file import NAME, UNREADABLE, Run, RunFile, digest_of
from cotstudy.runs.judgements import JUDGEMENTS, JUDGES_FILE, Judgements, with_judgements
from cotstudy.tracking.location import remote_uri
from cotstudy.tracking.tracker import Logged, Tracker

log = logging.getLogger(__name__)

OURS = ""  # in place of an owner's name
REPLACED = "a later run replaced it"


class Damaged(StudyError):
    pass


class SavedList(BaseModel):
    file: str = ""  # the experiment's, to tell it from another with the same stem
    designs: dict[str, Design] = {}  # by owner, as at the last `run` or in the last export
    runs: dict[str, Run] = {}  # by id

    @staticmethod
    def path(experiment: str) -> Path:
        return store_folder() / "lists" / f"{digest(experiment)}.json"

    @classmethod
    def load(cls, experiment: str) -> "SavedList":
        try:
            return cls.model_validate_json(cls.path(experiment).read_bytes())
        except (OSError, *UNREADABLE):  # lost, so the newest of each run counts
            return cls()

    def save(self, experiment: str) -> None:
        self.model_fields_set.update(SavedList.model_fields)
        with replacing(self.path(experiment)) as draft:
            draft.write_text(self.model_dump_json(exclude_unset=True), "utf-8")


class Ledger:
    def __init__(self, tracker: Tracker, experiment: str) -> None:
        self.tracker, self.experiment = tracker, experiment
        self.saved = SavedList.load(experiment)
        self.owner = owner_name(store_id())
        self.logged = {each.id: each for each in tracker.runs(experiment)}
        for logged in self.logged.values():
            if self.keeps(logged) and logged.id not in self.saved.runs:
                self.saved.runs |= {run.id: run for run in self._adopted(logged)}

    def keeps(self, logged: Logged) -> bool:
        """Whether this store logged it. Only then may we change it."""
        listed = self.saved.runs.get(logged.id)
        return self._is_us(listed.keeper if listed else self._keeper(logged))

    def _keeper(self, logged: Logged) -> str:
        return logged.tags.get("owner") or migration.owner_of(logged, self.owner)

    def _is_us(self, owner: str) -> bool:
        """A local store is ours under any login name. On a server, a copy of it is not."""
        is_this_store = owner.rpartition("-")[2] == self.owner.rpartition("-")[2]
        return owner == self.owner or (is_this_store and not remote_uri())

    def _whose(self, run: Run) -> str:
        return OURS if self._is_us(run.owner) and not run.received else run.owner

    def owners(self) -> list[str]:
        """All who have runs here, ourselves first."""
        return sorted({*map(self._whose, self.kept()), *map(self._keeper, self.others())})

    def runs(self, owner: str = OURS) -> list[Run]:
        """One owner's, oldest first. Of those that ask the same, only the newest is current."""
        runs = [run for run in self.kept() if self._whose(run) == owner]
        theirs = [each for each in self.others() if self._keeper(each) == owner]
        runs += [run for logged in theirs for run in self._adopted(logged)]
        runs.sort(key=lambda run: run.started)
        newest = {run.slot: run.id for run in runs if not run.stale}
        return [
            run if run.stale or newest[run.slot] == run.id else run.changed(stale=REPLACED)
            for run in runs
        ]

    def design(self, owner: str, runs: list[Run]) -> Design | None:
        in_runs = (run.design for run in reversed(runs) if run.design and not run.stale)
        return self.saved.designs.get(owner) or next(in_runs, None)

    def content(self, run: Run) -> bytes:
        logged = self.logged[run.id]
        if digest_of(content := self._fetch(logged)) != run.digest:
            raise _damaged(logged, "is cut short or altered")
        return content

    def read(self, run: Run) -> RunFile:
        file = RunFile.parse(self.content(run))
        return RunFile(run, with_judgements(file.record, self.judgements(run)), file.texts)

    def judgements(self, run: Run) -> Judgements:
        """Empty if their file is damaged: `run` then asks the judges again."""
        judged = self.saved.runs.get(run.id, run).judged
        content = self.tracker.read(run.id, JUDGES_FILE) if judged else None
        is_whole = content and digest_of(content) == judged
        return JUDGEMENTS.validate_json(content) if content and is_whole else {}

    def is_whole(self, run: Run) -> bool:
        with suppress(Damaged):
            return bool(self.content(run))
        return False

    def kept(self) -> list[Run]:
        """The list's entries, without those that are deleted or unfinished in MLflow."""
        finished = [each for each in self.logged.values() if each.status == "FINISHED"]
        listed = (each for each in finished if each.id in self.saved.runs and self.keeps(each))
        return [self.saved.runs[each.id] for each in listed]

    def others(self) -> list[Logged]:
        """What others made, on a shared server. What they received is for them."""
        others = (each for each in self.logged.values() if not self.keeps(each))
        return [each for each in others if each.is_finished_run and "received" not in each.tags]

    def _adopted(self, logged: Logged) -> list[Run]:
        """A run that is not on the list is current, unless its tag says otherwise."""
        if not logged.is_finished_run:
            return []
        try:
            run = RunFile.parse(content := self._fetch(logged)).run
        except (Damaged, *UNREADABLE):
            log.warning(f"{_damaged(logged, 'is missing or cut short')} It is left out.")
            return []
        marks = {key: logged.tags.get(key, "") for key in ("stale", "judged")}
        marks["keeper"] = self._keeper(logged)
        return [run.changed(id=logged.id, digest=digest_of(content), **marks)]

    def _fetch(self, logged: Logged) -> bytes:
        converted = migration.converted(self.tracker, logged, self.experiment, self.owner)
        if (content := converted or self.tracker.read(logged.id, NAME)) is None:
            raise _damaged(logged, "is missing")
        return content


def _damaged(logged: Logged, fault: str) -> Damaged:
    return Damaged(f"Run {logged.id[:8]} ({logged.name}) is damaged: its {NAME} {fault}.")


def store_id(create: bool = False) -> str:
    """Tells this store's runs from other people's. A copy of the store has the same."""
    path = store_folder() / "id"
    if path.exists() and (found := path.read_text(errors="replace").strip()):
        return found
    found = migration.old_store_id() or uuid.uuid4().hex
    if create:
        with replacing(path) as draft:
            draft.write_text(found)
    return found


def owner_name(store: str) -> str:
    """What others see on our runs."""
    user = "user"
    with suppress(OSError, KeyError):  # a container's user may have no name
        user = re.sub(r"[^\w.-]", "_", getpass.getuser())[:40]
    return f"{user}-{store[:6]}"


def name_in_store(name_or_path: str, tracker: Tracker | None) -> str:
    """An experiment is called by its file's stem, or by its path if another file has that stem."""
    if not has_file(name_or_path):
        return tracker.own_name(name_or_path) if tracker else name_or_path
    path, stem = locate(name_or_path), experiment_name(name_or_path)
    longer, holder = in_study(path.with_suffix(""))[-200:], SavedList.load(stem).file
    other = study_folder() / holder
    is_taken = other.is_file() and not is_same_experiment(path, other)
    is_logged = tracker and longer in tracker.experiment_names().values()
    return longer if is_taken or is_logged or SavedList.path(longer).exists() else stem


def as_last_run(experiment: str) -> str:
    """Its file's path, if that is outside `experiments/`; otherwise its name."""
    path = study_folder() / SavedList.load(experiment).file
    return str(path) if path.is_file() and not has_file(experiment) else experiment


def todays_file(name_or_path: str, experiment: str) -> tuple[Experiment | None, str]:
    """With its plug-ins loaded; or why it cannot be used. Stored runs need neither."""
    name = name_or_path if has_file(name_or_path) else as_last_run(experiment)
    try:
        if has_file(name):
            return load_experiment(name), ""
        fault = ""
    except StudyError as error:
        fault = str(error)
    use_plugins([])
    return None, fault
