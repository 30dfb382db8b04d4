"""The archive's SQLite file. Each write is one transaction, so a kill or a full disk undoes it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sqlite3
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Optional, Union

from gmond_batch.errors import Error, failing_to
from gmond_batch.model import Job
from gmond_batch.model.history import Run
from gmond_batch.readings.archive.record import FORMAT
from gmond_batch.readings.bookings import unique_id
from gmond_batch.system.durations import DAY

KEPT_SECONDS = 400 * DAY
#: The scheduler's history may put a start this many seconds from where its list of jobs had it.
START_SLACK = 30
#: "gmba", in SQLite's header.
_APPLICATION = 0x676D6261
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE runs (
    backend TEXT NOT NULL, id TEXT NOT NULL, started INTEGER NOT NULL,
    last_seen INTEGER NOT NULL, record BLOB NOT NULL, UNIQUE (backend, id, started));
CREATE INDEX runs_by_start ON runs (started);
CREATE TABLE hiding (backend TEXT PRIMARY KEY);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_NEAREST = """SELECT started, record FROM runs WHERE backend = :backend AND id = :id
AND started BETWEEN :started - :slack AND :started + :slack
ORDER BY abs(started - :started) LIMIT 1"""
_SAVE = """INSERT INTO runs VALUES (?, ?, ?, ?, ?) ON CONFLICT (backend, id, started)
DO UPDATE SET last_seen = excluded.last_seen, record = excluded.record"""
#: At most this many old runs go in one write, so that it stays quick, and a wrong clock costs few.
_EXPIRE = """DELETE FROM runs WHERE rowid IN
(SELECT rowid FROM runs WHERE started < :before AND last_seen < :before LIMIT :most)"""
_PRIVATE, _PUBLIC = 0o600, 0o644
_LOCK_SECONDS = 3
_NUMERIC = re.compile(r"[0-9][0-9_.+]{0,40}")


class RunKey(NamedTuple):
    id: str
    started: int

    @classmethod
    def of(cls, job_id: str, task: Optional[str], started: int) -> RunKey:
        """Make a run's key. An id with more than numbers, such as a host's name, is hashed."""
        whole = f"{job_id}_{task}" if task else job_id
        if not _NUMERIC.fullmatch(whole):
            whole = hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:20]
        return cls(whole, started)


def key_of(run: Union[Job, Run]) -> RunKey:
    return RunKey.of(unique_id(run), run.task, run.started or 0)


class Stored(NamedTuple):
    """A run's record, and the start under which it was stored."""

    started: int
    packed: bytes


def find(path: Path, backend: str, keys: Iterable[RunKey]) -> dict[RunKey, Stored]:
    """Look runs up without writing anything. Raises `Error`."""
    with _connected(path, "read", "ro") as connection:
        if _is_new(connection, path):
            return {}
        return _find(connection, backend, keys, START_SLACK)


def damage(path: Path) -> Optional[str]:
    """Check the whole file, and describe any damage. A missing or unreadable file has none."""
    try:
        with _connected(path, "read", "ro") as connection:
            if not _is_new(connection, path):
                _check(connection)
    except _Damaged as found:
        return str(found)
    except Error:
        pass
    return None


class Store:
    """Writes one scheduler's runs to the file. Every method may raise `Error`."""

    def __init__(self, path: Path, backend: str) -> None:
        self._path, self._backend = path, backend
        #: How the file looked when it was last checked or written, and the damage found then.
        self._checked: Optional[tuple[int, int, int]] = None
        self._damage: Optional[str] = None

    def load(self, keys: Iterable[RunKey]) -> dict[RunKey, Stored]:
        with self._opened() as connection:
            return _find(connection, self._backend, keys, 0)

    def save(self, runs: Iterable[tuple[RunKey, int, bytes]], now: float) -> None:
        """Write runs, each with when it was last seen and its record, and drop the oldest."""
        rows = [(self._backend, *key, last_seen, packed) for key, last_seen, packed in runs]
        with self._opened() as connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.executemany(_SAVE, rows)
            connection.execute(_EXPIRE, {"before": now - KEPT_SECONDS, "most": len(rows) + 100})
            connection.execute("COMMIT")

    def set_hidden(self, is_hidden: bool) -> bool:
        """Set the file's mode, and return whether it is public: no scheduler in it hides jobs."""
        if is_hidden:
            # This comes first, so that a damaged file is closed to others too.
            self._create()
            self._set_mode(_PRIVATE)
        with self._opened() as connection:
            hiding = {name for (name,) in connection.execute("SELECT backend FROM hiding")}
            if is_hidden and self._backend not in hiding:
                connection.execute("INSERT INTO hiding VALUES (?)", [self._backend])
            elif not is_hidden and self._backend in hiding:
                connection.execute("DELETE FROM hiding WHERE backend = ?", [self._backend])
        is_public = not is_hidden and hiding <= {self._backend}
        self._set_mode(_PUBLIC if is_public else _PRIVATE)
        return is_public

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """Connect for writing. A file that has changed is checked first, so damage never grows."""
        self._create()
        is_unchanged = self._fingerprint() == self._checked
        if is_unchanged and self._damage:
            raise Error(self._damage)
        try:
            with _connected(self._path, "write", "rw") as connection:
                if _is_new(connection, self._path):
                    connection.executescript(_TABLES)
                elif not is_unchanged:
                    _check(connection)
                yield connection
        except _Damaged as found:
            self._checked, self._damage = self._fingerprint(), str(found)
            raise
        self._checked, self._damage = self._fingerprint(), None

    def _create(self) -> None:
        """Create the file if it is missing. It is private until nothing is known to be hidden."""
        with failing_to("write", self._path), contextlib.suppress(FileExistsError):
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _PRIVATE))

    def _set_mode(self, mode: int) -> None:
        with failing_to("set the mode of", self._path):
            if stat.S_IMODE(_status(self._path).st_mode) != mode:
                self._path.chmod(mode)

    def _fingerprint(self) -> tuple[int, int, int]:
        with failing_to("write", self._path):
            found = _status(self._path)
        return found.st_ino, found.st_size, found.st_mtime_ns


class _Damaged(Error):
    """The file is no archive that this release can add to."""


@contextlib.contextmanager
def _connected(path: Path, action: str, mode: str) -> Iterator[sqlite3.Connection]:
    with failing_to(action, path):
        is_private = stat.S_IMODE(_status(path).st_mode) == _PRIVATE
    if not os.access(path, os.R_OK if mode == "ro" else os.R_OK | os.W_OK, effective_ids=True):
        why = "; it is private where jobs are hidden" if is_private and mode == "ro" else ""
        raise Error(f"cannot {action} {path}: Permission denied{why}")
    try:
        uri = f"{path.absolute().as_uri()}?mode={mode}"
        connection = sqlite3.connect(uri, _LOCK_SECONDS, isolation_level=None, uri=True)
        with contextlib.closing(connection):
            yield connection
    except sqlite3.OperationalError as error:
        raise Error(f"cannot {action} {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise _Damaged(
            f"{path} is damaged ({error}) and is left as it is; restore it, or move it away"
        ) from None


def _status(path: Path) -> os.stat_result:
    found = path.stat()
    if not stat.S_ISREG(found.st_mode):
        raise OSError("it is not a regular file")
    return found


def _is_new(connection: sqlite3.Connection, path: Path) -> bool:
    """Whether the file is still empty. Raises for one that is not an archive of our format."""
    application = connection.execute("PRAGMA application_id").fetchone()[0]
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if (application, version) == (_APPLICATION, FORMAT):
        return False
    if application == _APPLICATION:
        raise _Damaged(f"{path} has format {version}, and this release reads format {FORMAT}")
    # SQLite takes a file of one byte for an empty database.
    if path.stat().st_size:
        raise _Damaged(f"{path} is not an archive of gmond-batch, and is left as it is")
    return True


def _check(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise sqlite3.DatabaseError("it fails SQLite's quick_check")


def _find(
    connection: sqlite3.Connection, backend: str, keys: Iterable[RunKey], slack: int
) -> dict[RunKey, Stored]:
    """Look up each run with a query of its own, so that a long list never locks the writer out."""
    found = {}
    for key in keys:
        asked = {"backend": backend, "id": key.id, "started": key.started, "slack": slack}
        for started, packed in connection.execute(_NEAREST, asked).fetchall():
            if not isinstance(started, int) or not isinstance(packed, bytes):
                raise sqlite3.DatabaseError("a row has the wrong types")
            found[key] = Stored(started, packed)
    return found
