"""The meter's memory: every record's bytes, what became of it, and the checkpoint.

docs/gratia.rst describes the format. Every later release must open every earlier version.
"""

from __future__ import annotations

import calendar
import contextlib
import math
import re
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.slurm.history.accounting import FinishedRun
from gmond_batch.grid.usage.certinfo import Credential
from gmond_batch.grid.usage.database import Database, LedgerError
from gmond_batch.grid.usage.record import Fate

NAME = "slurm-ledger.sqlite"
FORMAT = 1
_APPLICATION = int.from_bytes(b"gbul", "big")
_PAGE = 1000
_TIME = "%Y-%m-%dT%H:%M:%S"
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE meter (
    floor INTEGER NOT NULL, checkpoint INTEGER NOT NULL, swept INTEGER NOT NULL,
    dictionary BLOB NOT NULL);
CREATE TABLE records (
    id INTEGER PRIMARY KEY, cluster TEXT NOT NULL, run TEXT NOT NULL, ended INTEGER NOT NULL,
    job TEXT NOT NULL, requeued INTEGER NOT NULL, fate TEXT NOT NULL, body BLOB NOT NULL,
    UNIQUE (cluster, run, ended));
CREATE INDEX records_by_end ON records (ended);
CREATE INDEX records_by_fate ON records (fate);
CREATE TABLE credentials (
    cluster TEXT NOT NULL, job TEXT NOT NULL, user TEXT NOT NULL, ended INTEGER NOT NULL,
    dn TEXT NOT NULL, fqan TEXT NOT NULL, vo TEXT NOT NULL, file TEXT NOT NULL,
    PRIMARY KEY (cluster, job, user));
CREATE INDEX credentials_by_file ON credentials (file);
"""


class Marks(NamedTuple):
    #: No run that ended before this is ever read: it was reported, and may be forgotten.
    floor: int
    #: The ledger has had every run that ended before this.
    checkpoint: int
    #: When the last days were last searched for very late rows.
    swept: int


class Entry(NamedTuple):
    run: FinishedRun
    fate: Fate
    body: bytes
    credential: Optional[Credential] = None


class Stored(NamedTuple):
    id: int
    run: FinishedRun
    body: bytes


class Earlier(NamedTuple):
    end: int
    requeued: bool
    fate: str


class Ledger:
    def __init__(self, database: Database) -> None:
        self.path = database.path
        self.save = database.save
        self.close = database.close
        #: A block that locks the file once for many questions.
        self.reading = database.transaction
        self._database = database
        self._ask, self._change = database.ask, database.change
        rows = self._ask("SELECT floor, checkpoint, swept, dictionary FROM meter")
        if [tuple(map(type, row)) for row in rows] != [(int, int, int, bytes)]:
            raise database.damaged("it has no checkpoint")
        self._dictionary: bytes = rows[0][3]

    @classmethod
    def open(cls, path: Path) -> Ledger:
        """An existing ledger, once it is found to be whole and of a known format."""
        database = Database(path)
        try:
            if database.ask("PRAGMA application_id") != [(_APPLICATION,)]:
                raise database.damaged("it is not a ledger")
            if (found := database.ask("PRAGMA user_version")[0][0]) != FORMAT:
                raise LedgerError(f"{path} has format {found}; this release reads format {FORMAT}")
            database.prepare()
            return cls(database)
        except LedgerError:
            database.close()
            raise

    @classmethod
    def blank(cls, path: Path, floor: int, specimen: bytes) -> Ledger:
        """A new ledger, in memory until `save`. Records like `specimen` will take little room."""
        database = Database(path, exists=False)
        for statement in _SCHEMA.split(";"):
            database.ask(statement)
        database.change("INSERT INTO meter VALUES (?, ?, 0, ?)", [(floor, floor, specimen)])
        return cls(database)

    @property
    def marks(self) -> Marks:
        return Marks(*self._ask("SELECT floor, checkpoint, swept FROM meter")[0])

    @property
    def made(self) -> Optional[int]:
        """When this ledger was made, by its host's clock. The specimen record is dated then."""
        match = re.search(rb'createTime="([0-9:T-]+)Z"', self._dictionary)
        return calendar.timegm(time.strptime(match[1].decode(), _TIME)) if match else None

    def mark(self, **marks: int) -> None:
        changed = self.marks._replace(**marks)
        self._change("UPDATE meter SET floor = ?, checkpoint = ?, swept = ?", [changed])

    def earlier(self, run: FinishedRun) -> list[Earlier]:
        """The records under this run's key, oldest first."""
        query = """SELECT ended, requeued, fate FROM records
            WHERE cluster = ? AND run = ? AND job = ? ORDER BY ended"""
        return [Earlier(*row) for row in self._ask(query, run.cluster, run.key, run.job)]

    def inherited(self, since: int) -> set[tuple[str, int]]:
        """The job and end of the records from Gratia's meter's spool, which have no cluster."""
        query = "SELECT job, ended FROM records WHERE cluster = '' AND +ended >= ?"
        return set(self._ask(query, since))

    def covers(self, run: FinishedRun) -> bool:
        """Whether we have made a record ourselves of what Gratia's meter has spooled."""
        query = "SELECT 1 FROM records WHERE ended = ? AND job = ? AND cluster != ''"
        return bool(self._ask(query, run.end, run.job))

    def credential(self, run: FinishedRun) -> Optional[Credential]:
        query = "SELECT dn, fqan, vo FROM credentials WHERE cluster = ? AND job = ? AND user = ?"
        rows = self._ask(query, run.cluster, run.job, run.user)
        return Credential(*rows[0]) if rows else None

    def add(self, entries: Sequence[Entry], *, replacing: Fate = Fate.QUARANTINED) -> None:
        """Store records durably, all or none. One that is there stays, unless of that fate."""
        rows = [
            (run.cluster, run.key, run.end, run.job, run.requeued, fate.value, self._packed(body))
            for run, fate, body, _ in entries
        ]
        credentials = [
            (run.cluster, run.job, run.user, run.end, *credential)
            for run, _, _, credential in entries
            if credential
        ]
        with self._database.transaction() as change:
            change.executemany(
                "DELETE FROM records WHERE cluster = ? AND run = ? AND ended = ? AND fate = ?",
                [(*row[:3], replacing.value) for row in rows],
            )
            change.executemany("INSERT OR IGNORE INTO records VALUES (NULL, ?,?,?,?,?,?,?)", rows)
            change.executemany("REPLACE INTO credentials VALUES (?,?,?,?,?,?,?,?)", credentials)

    def spent_files(self, before: float = math.inf) -> list[str]:
        """The certinfo files that are stored but not deleted, of jobs that ended before then."""
        query = "SELECT file FROM credentials WHERE file > '' AND ended < ?"
        return [file for (file,) in self._ask(query, before)]

    def oldest_end(self, fates: Collection[Fate]) -> Optional[int]:
        """The earliest end among the records with these fates that we have made ourselves."""
        query = "SELECT min(+ended) FROM records WHERE fate = ? AND cluster != ''"
        ends = [self._ask(query, fate.value)[0][0] for fate in fates]
        return min((end for end in ends if end is not None), default=None)

    def owes_inherited(self) -> bool:
        """Whether a record from Gratia's meter's spool still waits."""
        query = "SELECT 1 FROM records WHERE fate = ? AND +cluster = '' LIMIT 1"
        return bool(self._ask(query, Fate.PENDING.value))

    def forget_files(self, files: Iterable[str]) -> None:
        self._change("UPDATE credentials SET file = '' WHERE file = ?", [(f,) for f in files])

    def count(self, fates: Collection[Fate]) -> int:
        query = "SELECT count(*) FROM records WHERE fate = ?"
        return sum(self._ask(query, fate.value)[0][0] for fate in fates)

    def stored(self, fates: Collection[Fate], complain: Callable[[str], None]) -> Iterator[Stored]:
        """The records with these fates, in the order in which they came. Fates may change."""
        query = f"""SELECT id, cluster, run, job, ended, body FROM records
            {"NOT INDEXED" if len(fates) > 1 else ""}
            WHERE fate IN ({",".join("?" * len(fates))}) AND id > ? ORDER BY id LIMIT {_PAGE}"""
        last = 0
        while rows := self._ask(query, *(fate.value for fate in fates), last):
            for last, cluster, key, job, end, body in rows:
                if unpacked := self._unpacked(body):
                    yield Stored(last, FinishedRun(cluster, key, job, end, end), unpacked)
                else:
                    complain(str(self._database.damaged(f"the record of job {job} cannot be read")))

    def settle(self, records: Iterable[Stored], fate: Fate) -> None:
        rows = [(fate.value, record.id) for record in records]
        self._change("UPDATE records SET fate = ?1 WHERE id = ?2 AND fate != ?1", rows)

    def rewrite(self, entries: Iterable[Entry]) -> None:
        """Give quarantined records another fate and other bytes."""
        rows = [(f.value, self._packed(body), r.cluster, r.key, r.end) for r, f, body, _ in entries]
        self._change(
            "UPDATE records SET fate = ?, body = ? WHERE cluster = ? AND run = ? AND ended = ?",
            rows,
        )

    def prune(self, before: int, owed: Collection[Fate]) -> None:
        """Forget what ended before then and is not owed. The floor rises past what is forgotten."""
        query = f"""SELECT id, ended FROM records INDEXED BY records_by_end
            WHERE ended >= ? AND ended < ? AND fate NOT IN ({",".join("?" * len(owed))})
            ORDER BY ended LIMIT {_PAGE}"""
        end = 0
        # In small steps, whose journal fits on a disk that is nearly full.
        while rows := self._ask(query, end, before, *(fate.value for fate in owed)):
            end = rows[-1][1]
            with self._database.transaction() as change:
                change.execute("UPDATE meter SET floor = max(floor, ?)", [end + 1])
                change.executemany("DELETE FROM records WHERE id = ?", [row[:1] for row in rows])
        self._change("DELETE FROM credentials WHERE ended < ? AND file = ''", [(before,)])

    def _packed(self, body: bytes) -> bytes:
        packer = zlib.compressobj(wbits=13, memLevel=5, zdict=self._dictionary)
        return packer.compress(body) + packer.flush()

    def _unpacked(self, packed: bytes) -> Optional[bytes]:
        """Decompress a record, or return `None` if it is damaged.

        zlib's checksum finds the damage that sqlite cannot see.
        """
        with contextlib.suppress(zlib.error, TypeError):
            unpacker = zlib.decompressobj(zdict=self._dictionary)
            body = unpacker.decompress(packed)
            if unpacker.eof:
                return body
        return None
