"""What Gratia's meter leaves in its working folder: a checkpoint, and a spool of unsent records."""

from __future__ import annotations

import calendar
import errno
import os
import re
import shutil
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Optional

from lxml import etree

from gmond_batch import limits
from gmond_batch.backends.slurm.history.accounting import FinishedRun
from gmond_batch.errors import Error, failing_to
from gmond_batch.grid.usage import trust
from gmond_batch.grid.usage.config import ProbeConfig, parse_xml
from gmond_batch.grid.usage.ledger import Entry
from gmond_batch.grid.usage.record import Fate
from gmond_batch.system import files
from gmond_batch.system.text import decode

#: A smaller number is a date such as 20261224, or has lost a digit. Only 0 means "every job".
_EARLIEST = 1_000_000_000
_DECLARATION = re.compile(rb"\A(\xef\xbb\xbf)?\s*(<\?xml[^>]*\?>)?\s*")


class Checkpoint:
    """Gratia's meter's file: every job that ended before the time in it has been delivered."""

    def __init__(self, config: ProbeConfig) -> None:
        self.path = config.working_folder / "checkpoint"

    def read(self) -> Optional[int]:
        if not os.path.lexists(self.path):
            return None
        with failing_to("read", self.path):
            target = files.resolve(self.path)
        if objection := trust.objection_to(target, trust.owners(target.parent)):
            raise Error(f"cannot use {self.path}: {objection}")
        text = decode(files.read(target)).strip()
        match = re.fullmatch(r"(\d{1,11})(\.\d*)?", text, re.ASCII)
        if not match:
            raise self.unusable("holds no time")
        if 0 < int(match[1]) < _EARLIEST:
            raise self.unusable(f"holds {text[:20]}, which as an epoch second lies before 2001")
        return int(match[1])

    def write(self, moment: int) -> None:
        files.replace(self.path, b"%d\n" % (moment if moment >= _EARLIEST else 0))

    def unusable(self, fault: str) -> Error:
        return Error(
            f"{self.path} {fault}; write into it the epoch second from which jobs are unreported, "
            "as `date +%s -d 2026-03-01` prints it"
        )


def spools(config: ProbeConfig) -> list[Path]:
    return config.subfolders(config.working_folder / "gratiafiles")


def foreign_spools(config: ProbeConfig) -> set[Path]:
    """The folders of Slurm probes with other names, if they hold records."""
    folders = (config.working_folder / "gratiafiles").glob("subdir.slurm_*")
    return {folder for folder in folders if any(spooled(folder))} - set(spools(config))


def spooled(spool: Path) -> Iterator[Path]:
    for pattern in ("outbox/r.*", "staged/outbox/r.*", "staged/store/tz.*"):
        yield from sorted(spool.glob(pattern))


def move(name: str, source: files.Folder, target: files.Folder) -> None:
    """Move a spooled file, also to another file system."""
    try:
        source.move(name, target, name)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with open(source.open(name), "rb") as file, target.writing(name, files.PRIVATE) as copy:
            shutil.copyfileobj(file, copy)
        source.remove(name)


def entries(path: Path) -> Iterator[Entry]:
    """The records of a spooled file or archive. Raises `ValueError` after those that are whole."""
    fault = None
    for data in _contents(path):
        try:
            if entry := _entry(data):
                yield entry
        except (ValueError, etree.XMLSyntaxError) as error:
            fault = getattr(error, "msg", str(error))
    if fault:
        raise ValueError(fault)


def _contents(path: Path) -> Iterator[bytes]:
    with open(files.open_regular(path), "rb") as file:
        if not path.name.startswith("tz."):
            yield file.read(limits.RECORD_BYTES)
            return
        try:
            # Nothing is unpacked, so the members' names do not matter.
            with tarfile.open(fileobj=file, mode="r:*") as archive:
                for member in archive:
                    if member.isfile() and (content := archive.extractfile(member)):
                        yield content.read(limits.RECORD_BYTES)
        except (tarfile.TarError, EOFError, OSError) as error:
            raise ValueError(str(error).partition("\n")[0]) from None


def _entry(data: bytes) -> Optional[Entry]:
    body = _DECLARATION.sub(b"", data, count=1).rstrip()
    # Gratia's meter makes a file before it knows whether it has anything to put in.
    if not body:
        return None
    root = parse_xml(body.decode())
    if etree.QName(root).localname == "ProbeDetails":
        return None
    key, job, end = (
        root.findtext(f".//{{*}}{tag}", "").strip()
        for tag in ("GlobalJobId", "LocalJobId", "EndTime")
    )
    if not (key and job and end):
        raise ValueError("it is not the record of a job")
    ended = calendar.timegm(time.strptime(end, "%Y-%m-%dT%H:%M:%SZ"))
    return Entry(FinishedRun("", key, job, ended, ended), Fate.PENDING, body)
