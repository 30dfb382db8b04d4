"""What a compute element leaves behind about the grid user who submitted a job."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import sqlite3
import weakref
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Optional

from lxml import etree

from gmond_batch import limits
from gmond_batch.errors import Error, LimitError, failing_to
from gmond_batch.grid.usage import log, trust
from gmond_batch.grid.usage.config import parse_xml
from gmond_batch.system import files
from gmond_batch.system.text import decode

#: A file may be named for any of these, whatever ran the job. The first wins.
_MANAGERS = ("slurm", "batch", "pbs", "condor", "sge", "lsf")
_NAME = re.compile(rf"gratia_certinfo_({'|'.join(_MANAGERS)})_(\d+)(?:\.0\.0)?", re.ASCII)
#: A real certinfo file has some hundred bytes.
_MOST_BYTES = limits.MIB
_LOGGED_JOB = re.compile(rb'"lrmsID=(\d+)"')
_LOGGED = re.compile(r'"(userDN|userFQAN)=([^"]*)"')


class Credential(NamedTuple):
    dn: str = ""
    fqan: str = ""
    vo: str = ""
    #: The file that told it, which is deleted once the job is reported.
    file: str = ""


class Files:
    """The certinfo files that a folder held when this was made. Any user may be able to add one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._owners = trust.owners(folder)
        #: For each job the names of its files, the best first.
        self._names: dict[str, list[str]] = {}
        with failing_to("read", folder), contextlib.suppress(FileNotFoundError):
            with files.open_folder(folder) as opened:
                matches = filter(None, map(_NAME.fullmatch, opened.names()))
            for match in sorted(matches, key=_rank):
                self._names.setdefault(match[2], []).append(match[0])

    def get(self, job: str, user: str = "") -> Optional[Credential]:
        """What root, the folder's owner or the job's own `user` has written about a job.

        It is an error if such a file cannot be opened, since a record is never sent a second time.
        """
        for name in self._names.get(job, ()):
            path = self._folder / name
            try:
                with failing_to("read", path), contextlib.suppress(FileNotFoundError):
                    return _parse(self._read(name, user), path)
            except (_Untrusted, etree.XMLSyntaxError, LimitError) as error:
                log.warning("%s is ignored: %s", path, getattr(error, "msg", error))
        return None

    def expire(self, before: int) -> None:
        """Delete the files that are older than that time, whose jobs never ran."""
        with contextlib.suppress(OSError), files.open_folder(self._folder) as folder:
            for name in chain.from_iterable(self._names.values()):
                with contextlib.suppress(OSError):
                    if folder.status(name).st_mtime < before:
                        folder.remove(name)

    def _read(self, name: str, user: str) -> bytes:
        with files.open_folder(self._folder) as folder:
            self._check(folder.status(name), user)
            data, status = folder.read(name, _MOST_BYTES)
        # Another file may have taken its place between the two looks.
        self._check(status, user)
        return data

    def _check(self, status: os.stat_result, user: str) -> None:
        trusted = self._owners
        if status.st_uid not in trusted and trust.user_name(status.st_uid) == user:
            trusted = {status.st_uid}
        if objection := trust.objection(status, trusted):
            raise _Untrusted(objection)
        if status.st_nlink > 1:
            raise _Untrusted("it is a hard link")


class _Untrusted(Exception):
    """Somebody other than those we trust may have chosen what a file says."""


def delete(folder: Path, file: str) -> None:
    """Delete a certinfo file of this folder. Any other file that a ledger names is left alone."""
    path = Path(file)
    if path.parent == folder.absolute() and _NAME.fullmatch(path.name):
        with contextlib.suppress(FileNotFoundError), files.open_folder(folder) as opened:
            opened.remove(path.name)


def _parse(data: bytes, path: Path) -> Credential:
    # As a rule these declare no encoding, and a DN in them may be Latin-1.
    root = parse_xml(data if b"encoding=" in data[:100] else decode(data))
    dn, fqan, vo = ((root.findtext(f".//{tag}") or "").strip() for tag in ("DN", "FQAN", "VO"))
    return Credential(_standard(dn), fqan, vo, str(path))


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
        if objection := trust.objection_to(Path(path), trust.owners(Path(path).parent)):
            log.warning("%s is ignored: %s", path, objection)
            return
        with open(files.open_regular(Path(path)), "rb") as file, self._index:
            matches = map(_LOGGED_JOB.search, iter(lambda: file.readline(1 << 16), b""))
            rows = ((match[1].decode(), match.string) for match in matches if match)
            self._index.executemany("INSERT OR IGNORE INTO lines VALUES (?, ?)", rows)


def _rank(match: re.Match[str]) -> tuple[int, str]:
    return _MANAGERS.index(match[1]), match[0]


def _standard(dn: str) -> str:
    """A DN as Gratia spells it."""
    if not dn:
        return ""
    return "/" + dn.replace(", ", "/").replace("/UID=", "/USERID=").removeprefix("/")
