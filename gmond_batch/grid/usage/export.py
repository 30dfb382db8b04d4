"""The records of a stretch of time, in a format of the reader's choice. No state is touched."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import BinaryIO, Callable, NamedTuple, Optional

from gmond_batch import files
from gmond_batch.backends.runs import Horizon
from gmond_batch.backends.slurm.accounting import Accounting
from gmond_batch.errors import Error
from gmond_batch.grid.usage import log, markup
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.identity import Identities
from gmond_batch.grid.usage.ledger import NAME, Ledger
from gmond_batch.grid.usage.record import Record, make
from gmond_batch.grid.usage.windows import Progress, batches, unseen, windows
from gmond_batch.text import printable

#: The records in each file of a folder: as many as APEL's own client puts in a message.
FILE_RECORDS = 1000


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


def finished(
    config: ProbeConfig, accounting: Accounting, since: int, until: int, progress: Progress = unseen
) -> Iterator[Record]:
    """The records of the runs that ended from `since` up to, but not at, `until`."""
    if hidden := accounting.why_hidden():
        log.warning("%s", hidden)
    try:
        horizon = accounting.horizon()
    except Error as error:
        accounting.check_cluster()
        log.warning("the latest jobs may be missing or lack usage: %s", error)
        horizon = Horizon(int(accounting.runner.now()))
    if not horizon.current:
        log.warning("Slurm's database lags: the latest jobs may be missing or lack usage")
    with _identities(config) as identities:
        for window in windows(accounting, since, min(until - 1, horizon.time), progress):
            for batch in batches(window.runs):
                measured = accounting.measured(batch)
                if len(measured) < len(batch):
                    raise Error("sacct listed jobs, but then gave no usage for them; try again")
                for run in measured:
                    if run.job in horizon.completing:
                        log.warning("job %s is left out: it is still completing", run.job)
                done = [run for run in measured if run.job not in horizon.completing]
                yield from (make(run, config, identities.of(run)) for run in done)


def write(found: Iterable[Record], form: Format, context: Context, output: BinaryIO) -> None:
    # A run that fails at once then prints nothing.
    rest = iter(form.select(found))
    first = list(islice(rest, 1))
    output.write(form.opening.encode())
    for record in chain(first, rest):
        output.write(form.write(record, context).encode())
    output.write(form.closing.encode())


def save(found: Iterable[Record], form: Format, context: Context, path: Path) -> None:
    """Write one file, or many into a folder. Each appears whole or not at all."""
    if path.is_dir():
        rest = iter(form.select(found))
        while part := list(islice(rest, FILE_RECORDS)):
            run = part[0].run
            save(part, form, context, path / f"{run.end}-{run.key}.{form.extension}")
    elif path.exists() and not path.is_file():
        with open(path, "wb") as device:
            write(found, form, context, device)
    else:
        with files.drafted(path.resolve()) as draft, open(draft, "wb") as file:
            write(found, form, context, file)


@contextlib.contextmanager
def _identities(config: ProbeConfig) -> Iterator[Identities]:
    """The meter deletes certinfo files, but its ledger remembers what they said."""
    path = config.working_folder / NAME
    if config.path and path.exists():
        with contextlib.closing(Ledger.open(path)) as ledger:
            yield Identities(config, ledger.credential)
    else:
        yield Identities(config)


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
        "CpuDuration": (usage.user_ms + usage.system_ms) // 1000,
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


def _one_for_each_end(found: Iterable[Record]) -> Iterator[Record]:
    """APEL keeps the last record of a job and end, so an empty run would replace the one before."""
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
    "apel": Format("apel", _apel, "APEL-individual-job-message: v0.3\n", select=_one_for_each_end),
    "gratia": Format("xml", _gratia, *markup.ENVELOPE),
}
