"""What a compute element leaves behind about the grid user who submitted a job."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import sqlite3
import weakref
from pathlib import Path
from typing import NamedTuple, Optional

from lxml import etree

from gmond_batch.errors import Error, LimitError
from gmond_batch.grid.usage import log
from gmond_batch.grid.usage.config import parse_xml
from gmond_batch.text import decode, read_text

#: A file may be named for any of these, whatever ran the job. The first wins.
_MANAGERS = ("slurm", "batch", "pbs", "condor", "sge", "lsf")
_NAME = re.compile(rf"gratia_certinfo_({'|'.join(_MANAGERS)})_(\d+)(?:\.0\.0)?", re.ASCII)
_LOGGED_JOB = re.compile(rb'"lrmsID=(\d+)"')
_LOGGED = re.compile(r'"(userDN|userFQAN)=([^"]*)"')


class Credential(NamedTuple):
    dn: str = ""
    fqan: str = ""
    vo: str = ""
    #: The file that told it, which is deleted once the ledger has it.
    file: str = ""


class Files:
    """The certinfo files that a folder held when this was made."""

    def __init__(self, folder: Path) -> None:
        try:
            names = os.listdir(folder)
        except FileNotFoundError:
            names = []
        except OSError as error:
            raise Error(f"cannot read {folder}: {error.strerror}") from None
        found = sorted(filter(None, map(_NAME.fullmatch, names)), key=_rank, reverse=True)
        self._folder = folder.absolute()
        self._names = {match[2]: match[0] for match in found}

    def get(self, job: str) -> Optional[Credential]:
        """A file that cannot be opened is an error: a record is never sent a second time."""
        if job not in self._names or not (path := self._folder / self._names[job]).exists():
            return None
        try:
            root = parse_xml(read_text(path))
        except (etree.XMLSyntaxError, LimitError) as error:
            log.warning("%s is ignored: %s", path, getattr(error, "msg", error))
            return None
        dn, fqan, vo = ((root.findtext(f".//{t}") or "").strip() for t in ("DN", "FQAN", "VO"))
        return Credential(_standard(dn), fqan, vo, str(path))

    def expire(self, before: int) -> None:
        """Delete those of jobs that never ran."""
        for name in self._names.values():
            with contextlib.suppress(OSError):
                if (self._folder / name).stat().st_mtime < before:
                    (self._folder / name).unlink()


class Logs:
    """The logs that match a pattern, with a line for each job. The newest log wins."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._unread = sorted(filter(os.path.isfile, glob.glob(pattern)), key=os.path.getmtime)
        # Without a name, a database spills into a temporary file: logs can be larger than memory.
        self._index = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._index.close)
        self._index.execute("CREATE TABLE lines (job TEXT PRIMARY KEY, line BLOB) WITHOUT ROWID")

    def get(self, job: str) -> Optional[Credential]:
        if not self._pattern:
            return None
        query = "SELECT line FROM lines WHERE job = ?"
        try:
            while not (row := self._index.execute(query, [job]).fetchone()):
                if not self._unread:
                    return None
                self._read(self._unread.pop())
        except (OSError, sqlite3.Error) as error:
            raise Error(f"cannot read the logs {self._pattern}: {error}") from None
        # Of several FQANs the first is the primary one.
        facts = dict(reversed(_LOGGED.findall(decode(row[0]))))
        return Credential(_standard(facts.get("userDN", "")), facts.get("userFQAN", ""))

    def _read(self, path: str) -> None:
        with open(path, "rb") as file, self._index:
            matches = map(_LOGGED_JOB.search, iter(lambda: file.readline(1 << 16), b""))
            rows = ((match[1].decode(), match.string) for match in matches if match)
            self._index.executemany("INSERT OR IGNORE INTO lines VALUES (?, ?)", rows)


def _rank(match: re.Match[str]) -> tuple[int, str]:
    return _MANAGERS.index(match[1]), match[0]


def _standard(dn: str) -> str:
    """A DN as Gratia spells it."""
    return dn and "/" + dn.replace(", ", "/").replace("/UID=", "/USERID=").removeprefix("/")
