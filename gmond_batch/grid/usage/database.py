"""The ledger's sqlite file, with failures that name it."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gmond_batch.errors import Error, failing_to
from gmond_batch.grid.usage import trust
from gmond_batch.system import files

#: What sqlite adds to a database's name for the files that it keeps beside it.
_COMPANIONS = ("-journal", "-wal", "-shm")


class LedgerError(Error):
    """The ledger cannot be read or written."""


class Database:
    def __init__(self, path: Path, *, exists: bool = True) -> None:
        """A database that does not exist yet is in memory until `save`."""
        self.path = path
        uri = f"{_vetted(path).absolute().as_uri()}?mode=rw" if exists else ":memory:"
        with self._explained():
            self._connection = sqlite3.connect(uri, uri=True, timeout=120)

    def close(self) -> None:
        self._connection.close()

    def save(self) -> None:
        """Write the file whole or not at all, so that an empty one can only be damage."""
        with self._explained(), files.drafted(self.path, files.PRIVATE) as draft:
            # The journal of a ledger that was moved away would be played into this one.
            with files.open_folder(self.path.parent) as folder:
                for suffix in _COMPANIONS:
                    folder.remove(self.path.name + suffix)
            with contextlib.closing(sqlite3.connect(draft)) as copy:
                copy.execute("PRAGMA journal_mode = OFF")
                self._connection.backup(copy)

    def prepare(self) -> None:
        """Make sure that the file is whole, and that changes will be durable."""
        if (verdict := self.ask("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise self.damaged(verdict.splitlines()[-1])
        # A journal that keeps its room lets deliveries be noted on a disk that has filled since.
        self.ask("PRAGMA journal_mode = PERSIST")
        self.ask("PRAGMA journal_size_limit = 4000000")
        self.ask("PRAGMA synchronous = FULL")

    def ask(self, query: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._explanation(error) from None

    def change(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self.transaction() as change:
            change.executemany(statement, rows)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        self.ask("BEGIN")
        with self._explained(), self._connection:
            yield self._connection

    def damaged(self, cause: str) -> LedgerError:
        return LedgerError(
            f"{self.path} is damaged ({cause}) and was left as it is; restore it, or move it away "
            "to go on from the checkpoint file, which has passed no undelivered job. Jobs that "
            "ended after the time in that file and were delivered are then sent a second time"
        )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._explanation(error) from None

    def _explanation(self, error: sqlite3.Error) -> LedgerError:
        cause = str(error)
        if type(error) is sqlite3.DatabaseError or cause.startswith(("no such", "Could not dec")):
            return self.damaged(cause)
        return LedgerError(f"cannot use {self.path}: {cause}")


def _vetted(path: Path) -> Path:
    """The ledger's own file. sqlite opens it by name, and would follow any link."""
    with failing_to("use", path, LedgerError):
        target = files.resolve(path)
        trusted = trust.owners(target.parent)
        with files.open_folder(target.parent) as folder:
            for name in filter(folder.has, [target.name + end for end in ("", *_COMPANIONS)]):
                status = folder.status(name)
                objection = trust.objection(status, trusted)
                if not objection and status.st_nlink > 1:
                    objection = "it is a hard link"
                if objection:
                    raise LedgerError(f"cannot use {target.with_name(name)}: {objection}")
    return target
