"""Writing usage records in a format of the reader's choice, to a stream, a file or a folder."""

from __future__ import annotations

import contextlib
import json
import os
import stat
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import BinaryIO, Callable, NamedTuple, Optional

from gmond_batch.errors import Error, failing_to
from gmond_batch.grid.usage import EVERY_TIME, log, markup
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.record import Record
from gmond_batch.system import files
from gmond_batch.system.text import printable

#: The records in each file of a folder: as many as APEL's own client puts in a message.
FILE_RECORDS = 1000
#: The server passes CpuDuration as a 32-bit number.
_APEL_CPU_SECONDS = 2**31 - 1


class Context(NamedTuple):
    config: ProbeConfig
    now: int
    #: A benchmark's name, and the score of one CPU.
    service_level: Optional[tuple[str, str]] = None


class Format(NamedTuple):
    extension: str
    write: Callable[[Record, Context], str]
    opening: str = ""
    closing: str = ""
    select: Callable[[Iterable[Record]], Iterable[Record]] = iter
    #: Why a record would spoil a file for all the others in it, if it would.
    hazard: Callable[[Record], Optional[str]] = lambda record: None


def write(found: Iterable[Record], form: Format, context: Context, output: BinaryIO) -> None:
    _write(_without_hazards(form.select(found), form), form, context, output)


def save(found: Iterable[Record], form: Format, context: Context, path: str) -> None:
    """Write one file, or many into a folder. If reading the records fails, none appears."""
    if not (path.endswith("/") or os.path.isdir(path)):
        with output_file(Path(path)) as file:
            write(found, form, context, file)
        return
    # A sender may pick up each file of the folder at once, so they wait elsewhere for the last.
    with failing_to("write", path), tempfile.TemporaryDirectory() as waiting:
        for part in _parts(form.select(found), form):
            run = part[0].run
            with open(Path(waiting, f"{run.end}-{run.key}.{form.extension}"), "wb") as file:
                _write(part, form, context, file)
        files.make_folder(Path(path))
        for draft in sorted(Path(waiting).iterdir()):
            files.replace(Path(path, draft.name), draft.read_bytes())


@contextlib.contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all, or else a stream of the caller's own."""
    with failing_to("write", path):
        target = files.resolve(path)
        # /dev/stdout leads through /proc to a file that the shell has opened, perhaps with `>>`.
        is_open = any(place.is_relative_to("/proc") for place in files.way_to(path))
        if not is_open and (path.is_file() or not path.exists()):
            with files.writing(target) as file:
                yield file
            return
        if os.geteuid() == 0 and not _is_roots_own(path):
            raise Error(f"cannot write {path}: it is no regular file, and may be another user's")
        with open(path, "ab") as device:
            yield device


def _is_roots_own(path: Path) -> bool:
    """Whether no other user can have put it there. A terminal in /dev may be any user's."""
    if not files.other_writer(path.parent):
        return True
    return path.lstat().st_uid == 0 and bool(path.parent.stat().st_mode & stat.S_ISVTX)


def _write(records: Iterable[Record], form: Format, context: Context, output: BinaryIO) -> None:
    # A run that fails at once then prints nothing.
    rest = iter(records)
    first = list(islice(rest, 1))
    output.write(form.opening.encode())
    for record in chain(first, rest):
        output.write(form.write(record, context).encode())
    output.write(form.closing.encode())


def _without_hazards(records: Iterable[Record], form: Format) -> Iterator[Record]:
    """Yield the records that can share a file, and then fail if there were others."""
    left_out = []
    for record in records:
        if hazard := form.hazard(record):
            left_out.append(f"job {record.run.job} is left out: {hazard}")
        else:
            yield record
    if left_out:
        causes = "; ".join(left_out)
        raise Error(f"the export is not complete: {causes}; -o FOLDER/ gives each its own file")


def _parts(records: Iterable[Record], form: Format) -> Iterator[list[Record]]:
    """The records of each file in a folder."""
    part: list[Record] = []
    for record in records:
        if hazard := form.hazard(record):
            message = "job %s gets a file of its own: %s"
            log.warning(message, record.run.job, hazard, extra=EVERY_TIME)
            yield [record]
            continue
        part.append(record)
        if len(part) == FILE_RECORDS:
            yield part
            part = []
    if part:
        yield part


def _record_id(record: Record) -> str:
    return f"slurm:{record.run.cluster}:{record.run.key}"


def _gratia(record: Record, context: Context) -> str:
    return markup.gratia(record, context.config, _record_id(record), context.now) + "\n"


def _ogf(record: Record, context: Context) -> str:
    return markup.ogf(record, _record_id(record), context.now) + "\n"


def _apel(record: Record, context: Context) -> str:
    run, usage, who = record.run, record.usage, record.identity
    benchmark, score = context.service_level or (None, None)
    fields = {
        "Site": context.config.site,
        "SubmitHost": context.config.probe.partition(":")[2],
        "MachineName": run.cluster,
        "Queue": run.queue,
        "LocalJobId": run.job,
        "LocalUserId": run.user,
        "GlobalUserName": who.dn,
        "FQAN": who.vo if who.vo.startswith("/") else None,
        "VO": None if who.vo.startswith("/") else who.vo,
        "WallDuration": usage.wall_ms // 1000,
        "CpuDuration": _cpu_seconds(record),
        "Processors": usage.cpus,
        "NodeCount": run.nodes,
        "StartTime": run.start,
        "EndTime": run.end,
        "InfrastructureType": "local" if record.grid.lower() == "local" else "grid",
        "MemoryReal": (run.rss or 0) // 1024 or None,
        "ServiceLevelType": benchmark,
        "ServiceLevel": score,
    }
    # Nothing can be escaped: a line break would begin a field, and "%%" anywhere ends the record.
    known = {key: printable(str(value)) for key, value in fields.items() if value not in (None, "")}
    return "".join(f"{key}: {text.replace('%%', '%_')}\n" for key, text in known.items()) + "%%\n"


def _cpu_seconds(record: Record) -> int:
    return (record.usage.user_ms + record.usage.system_ms) // 1000


def _apel_hazard(record: Record) -> Optional[str]:
    if (seconds := _cpu_seconds(record)) > _APEL_CPU_SECONDS:
        return (
            f"an APEL server rejects the whole message for its CpuDuration of {seconds}, "
            f"which is above {_APEL_CPU_SECONDS}"
        )
    return None


def _for_apel(found: Iterable[Record]) -> Iterator[Record]:
    without_vo = Counter[str]()
    for record in _one_for_each_end(found):
        if not record.identity.vo:
            without_vo[record.run.user] += 1
        yield record
    if without_vo:
        users = [user for user, _ in without_vo.most_common(5)]
        if len(without_vo) > len(users):
            users.append(f"and {len(without_vo) - len(users):,} more")
        log.warning(
            "records without a VO, which APEL files under None: %d (of %s); give -f a ProbeConfig "
            "whose UserVOMapFile names their users, or that sets MapUnknownToGroup",
            sum(without_vo.values()),
            ", ".join(users),
        )


def _one_for_each_end(found: Iterable[Record]) -> Iterator[Record]:
    """Yield only the first record of each job and end.

    APEL keeps the last record of a job and end, so an empty run would replace the one before.
    """
    for _, alike in groupby(found, lambda record: record.run.end):
        jobs = set()
        for record in alike:
            if record.run.job not in jobs:
                jobs.add(record.run.job)
                yield record


def _json(record: Record, context: Context) -> str:
    run, usage, who = record.run, record.usage, record.identity
    fields = {
        "format": 1,
        "site": context.config.site or None,
        "cluster": run.cluster,
        "run": run.key,
        "job": run.job,
        "label": run.label,
        "name": run.name,
        "user": run.user,
        "account": run.account,
        "queue": run.queue or None,
        "vo": who.reportable_vo or None,
        "fqan": who.vo if who.vo.startswith("/") else None,
        "dn": who.dn or None,
        "state": run.state,
        "status": run.status,
        "start": run.start,
        "end": run.end,
        "wall_seconds": usage.wall_ms / 1000,
        "user_seconds": usage.user_ms / 1000,
        "system_seconds": usage.system_ms / 1000,
        "cpus": usage.cpus,
        "nodes": run.nodes,
        "gpus": run.gpus,
        "rss_bytes": run.rss,
    }
    return json.dumps(fields) + "\n"


FORMATS = {
    "json": Format("jsonl", _json),
    "ogf": Format(
        "xml",
        _ogf,
        f'{markup.DECLARATION}\n<UsageRecords xmlns="{markup.OGF}">\n',
        "</UsageRecords>\n",
    ),
    "apel": Format(
        "apel", _apel, "APEL-individual-job-message: v0.3\n", select=_for_apel, hazard=_apel_hazard
    ),
    "gratia": Format("xml", _gratia, *markup.ENVELOPE),
}
