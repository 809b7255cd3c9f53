"""Whose runs are whose.

A run's *owner* is the store (the `mlruns/` folder) that made it. Its name is the user's login and
the start of the store's id, such as `ana-3f9a1c`. A copy of a store begins with the original's id,
so each store records where it is. One that finds itself to be a copy takes a new id, and with it
loses the right to change the original's runs on a shared server.
"""

import getpass
import logging
import re
import socket
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from cotstudy.digest import digest
from cotstudy.places import atomic_write, store_folder
from cotstudy.storage.file import Run
from cotstudy.storage.tracking.location import configured_uri, is_store_writable, remote_uri

log = logging.getLogger(__name__)

OURS = ""  # It stands for this store, in place of an owner's name.
SHORT_ID_LENGTH = 6


@dataclass(frozen=True)
class Owner:
    """This store, as the owner of runs."""

    login: str
    short_ids: tuple[str, ...]  # Its present id comes first, then any whose runs it inherited.
    accepts_any_login: bool

    @property
    def name(self) -> str:
        """The name that our new runs bear, such as `ana-3f9a1c`."""
        return f"{self.login}-{self.short_ids[0]}"

    def is_our_name(self, name: str) -> bool:
        """Tell whether an owner's name, such as `ana-3f9a1c`, stands for this store."""
        login, _, short_id = name.rpartition("-")
        return short_id in self.short_ids and (self.accepts_any_login or login == self.login)

    def owner_of(self, run: Run) -> str:
        """Return OURS if this store made the run, and otherwise the name of the store that did.

        A run that came in an export is never ours, whatever name it bears.
        """
        return OURS if self.is_our_name(run.owner) and not run.received else run.owner


@dataclass(frozen=True)
class StoreLocation:
    """Where the folder of a store is. The one in `home.json` is the store's *home*."""

    store_id: str
    host: str
    path: str
    device: int
    inode: int  # A folder keeps it when it is renamed or moved on its disk. A copy gets another.

    @classmethod
    def here(cls, store_id: str) -> "StoreLocation":
        """Return where the study's store is now."""
        folder = store_folder().resolve()
        status = folder.stat()
        return cls(store_id, socket.gethostname(), str(folder), status.st_dev, status.st_ino)

    def is_copy_of(self, recorded: "StoreLocation") -> bool:
        """Tell whether this folder is a copy of the store that was at `recorded`.

        This folder is a copy if the original store is still at `recorded`. If the original is gone,
        this folder is the same store in two cases: it has the original's inode, or it is on the
        same host and either at the same path or on another disk. In every other case it is a copy.
        So a store that was moved to another host normally counts as a copy.
        """
        if self._has_same_id_as_store_at(Path(recorded.path)):  # The original is still there.
            return True
        if self.inode == recorded.inode:  # A folder that is only renamed keeps its inode.
            return False
        if self.host != recorded.host:
            return True  # The original may well be in use there.
        is_restored_in_place = self.path == recorded.path
        is_moved_to_another_disk = self.device != recorded.device
        return not (is_restored_in_place or is_moved_to_another_disk)

    def _has_same_id_as_store_at(self, folder: Path) -> bool:
        """Tell whether `folder` is another folder than ours, with a store of the same id."""
        with suppress(OSError):
            ids = _read_ids(folder)
            has_our_id = bool(ids) and ids[0] == self.store_id
            return has_our_id and not folder.samefile(self.path)
        return False


HOME = TypeAdapter(StoreLocation)


def identify_store(fallback_id: str | None, create: bool) -> Owner:
    """Return the identity under which this store (the `mlruns/` folder) owns its runs.

    The identity is the user's login and the store's id. A store without an `id` file takes
    `fallback_id`, which an old release kept elsewhere, or else a random id. The id and the store's
    location are saved if the store is writable. But a random id is saved only with `create`, so
    that a command which only reads starts no store.
    """
    folder = store_folder()
    if create:
        folder.mkdir(exist_ok=True)
    should_record = create or bool(fallback_id) or bool(_read_ids(folder))
    if should_record and is_store_writable():
        with FileLock(folder / "id.lock"):
            ids = _current_ids(fallback_id)
            _write_ids_and_home(ids)
    else:
        ids = _current_ids(fallback_id)
    # A copied store has a new id, followed by the original's. A local database was copied with it,
    # so runs under the original's id are ours too. On a shared server they stay the original's.
    own_ids = ids[:1] if remote_uri() else ids
    # If MLFLOW_TRACKING_URI is set, even to the local database, other users may log there too.
    may_be_shared = bool(configured_uri())
    return Owner(
        login=_login(),
        short_ids=tuple(store_id[:SHORT_ID_LENGTH] for store_id in own_ids),
        accepts_any_login=not may_be_shared,  # The id alone then tells which runs are ours.
    )


def _current_ids(fallback_id: str | None) -> list[str]:
    """Return the store's id, followed by the ids of the stores that it was copied from.

    A store with no id gets `fallback_id`, or a random one. If the store's folder turns out to be a
    new copy, it gets a new id, so that the copy and the original do not change each other's runs on
    a shared MLflow. Nothing is saved here.
    """
    ids = _read_ids(store_folder())
    if not ids:
        return [fallback_id or uuid.uuid4().hex]
    store_id = ids[0]
    home = _recorded_home()  # where the store was at the last command
    here = StoreLocation.here(store_id)
    if home is None or home.store_id != store_id:  # Where the store was before is not known.
        return ids
    if not here.is_copy_of(home):
        return ids
    if remote_uri() and is_store_writable():
        log.warning(
            f"This store is a copy of {home.path} on {home.host}, so it is a new owner "
            "in MLflow, and leaves that store's runs as they are. If it takes that store's place, "
            f"delete the first line of {store_folder() / 'id'}."
        )
    # The id is not random, because a read-only copy must arrive at the same one each time.
    new_id = digest(vars(here), 32)  # as long as a UUID
    return [new_id, *ids]


def _read_ids(folder: Path) -> list[str]:
    """Return the ids in a store's `id` file, its present one first, or none without that file."""
    path = folder / "id"
    return path.read_text("utf-8", "replace").split() if path.exists() else []


def _recorded_home() -> StoreLocation | None:
    """Return where the store was at the last command, or None if that record is lost."""
    with suppress(OSError, ValueError):
        return HOME.validate_json((store_folder() / "home.json").read_bytes())
    return None


def _write_ids_and_home(ids: list[str]) -> None:
    """Save the store's ids in its `id` file, and its location in `home.json`, if they changed.

    `ids` has the store's own id first, and then those of the stores that it was copied from. A copy
    notices that it needs a new id because `home.json` names another location. So the new id is
    saved first: if only the location were saved before a crash, the copy would keep the old id.
    """
    if ids != _read_ids(store_folder()):
        with atomic_write(store_folder() / "id") as temporary_path:
            temporary_path.write_text("\n".join(ids), "utf-8")
    here = StoreLocation.here(ids[0])
    if here != _recorded_home():
        with atomic_write(store_folder() / "home.json") as temporary_path:
            temporary_path.write_bytes(HOME.dump_json(here))


def _login() -> str:
    """Return the user's login name, cleaned and shortened for use in an owner's name."""
    with suppress(OSError, KeyError):  # A container's user may have no name.
        return re.sub(r"[^\w.-]", "_", getpass.getuser())[:40]
    return "user"
