"""The records of `qacct -j`. Grid Engine refuses a line break in a job's name or account."""

from __future__ import annotations

import calendar
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Optional

from gmond_batch.backends import past
from gmond_batch.backends.gridengine import config
from gmond_batch.backends.gridengine.history.cell import Cell
from gmond_batch.backends.parsing.records import UNREADABLE, whole_records
from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.errors import ReplyError
from gmond_batch.model import JobEnd
from gmond_batch.model.history import KilledBy, Missing, MissingKind, Run
from gmond_batch.system import words

Values = Mapping[str, str]

_RULE = b"=" * 62 + b"\n"
_KEYS = (
    *("qname", "hostname", "owner", "project", "jobname", "jobnumber", "taskid", "account"),
    *("qsub_time", "start_time", "end_time", "granted_pe", "slots", "failed", "deleted_by"),
    *("exit_status", "ru_wallclock", "cpu", "maxvmem", "maxrss", "category"),
)
_FIELD = re.compile(rf"(?m)^({'|'.join(_KEYS)}) +(.*)")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_CLOCK = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)"
#: As Sun's descendants, Univa and the Open Cluster Scheduler write a time.
_TIMES = (
    re.compile(rf"\w{{3}} (?P<month>\w{{3}}) +(?P<day>\d\d?) {_CLOCK} (?P<year>\d{{4}})", re.A),
    re.compile(rf"(?P<month>\d\d)/(?P<day>\d\d)/(?P<year>\d{{4}}) {_CLOCK}", re.A),
    re.compile(rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d) {_CLOCK}", re.A),
)
#: The values of `failed`: see sge_status(5).
_MIGRATED, _RESCHEDULED, _AT_LIMIT, _SIGNALLED = 24, 25, 37, 100
_NODE_LOST = (19, 21, 22)
_FAILURES = {
    8: "the site's prolog failed",
    10: "its parallel environment could not be started",
    26: "its input or output file could not be opened",
    27: "its shell was not found",
    28: "its working folder could not be entered",
}
#: The kernel kills at a limit of CPU time by its own count: qacct had 2.92 s for a limit of 3.
_NEARLY = 0.95
_SHELL_SIGNAL, _SIGKILL = 128, 9
#: The signals that warn of s_rt, of s_cpu and s_vmem, and with `qsub -notify` of SIGKILL.
_SIGUSR1, _SIGXCPU, _SIGUSR2 = 10, 24, 12


def runs(pieces: Iterable[bytes], cell: Cell, missing: list[Missing]) -> Iterator[Run]:
    """Yield a run for each record, and one for all records of a parallel job's tasks."""
    parallel: defaultdict[tuple[str, Optional[str]], list[Run]] = defaultdict(list)
    read = damaged = 0
    for values in _records(pieces):
        try:
            run = _run(values, cell)
        except UNREADABLE:
            damaged += 1
            continue
        read += 1
        if values.get("granted_pe", "NONE") == "NONE":
            yield run
        else:
            parallel[run.id, run.task].append(run)
    for parts in parallel.values():
        yield from _whole_runs(parts)
    if damaged > read:
        raise ReplyError("qacct's output is garbled: most records cannot be read")
    if damaged:
        cause = f"The accounting file has {words.count(damaged, 'damaged record')}."
        missing.append(Missing(MissingKind.UNREADABLE, cause))


def _records(pieces: Iterable[bytes]) -> Iterator[Values]:
    for piece in whole_records(pieces, _RULE, "qacct"):
        for block in piece.split(_RULE):
            # With a filter, a table of totals follows the records.
            if block.startswith(b"qname"):
                pairs = _FIELD.findall(block.decode(errors="replace"))
                yield {key: value.rstrip() for key, value in reversed(pairs)}


def _run(values: Values, cell: Cell) -> Run:
    started, ended = _time(values["start_time"]), _time(values["end_time"])
    account, project = values.get("account", "sge"), values.get("project", "NONE")
    run = Run(
        id=str(natural(values["jobnumber"])),
        user=values["owner"],
        task=values["taskid"] if values["taskid"].isdecimal() else None,
        name=values["jobname"],
        account=account_of(account, None if project == "NONE" else project),
        queue=values["qname"],
        hosts=(values["hostname"],) if values["hostname"] != "UNKNOWN" else (),
        submitted=_time(values["qsub_time"]),
        started=started,
        ended=ended,
        cpus=natural(values["slots"]),
    )
    requests = None
    if "category" in values:  # Older releases do not print it.
        lists = re.findall(r"(?:^| )-l (\S+)", values["category"].partition("-soft")[0])
        requests = dict(part.partition("=")[::2] for text in lists for part in text.split(","))
    environment = values.get("granted_pe", "NONE")
    run = cell.with_request(run, requests, None if environment == "NONE" else environment)
    if started is not None:
        wall = round(_seconds(values["ru_wallclock"])) or max((ended or started) - started, 0)
        sizes = {name: or_none(_size, values.get(name)) for name in ("maxvmem", "maxrss")}
        run = cell.with_use(
            run._replace(wall_seconds=wall), "qacct", _seconds(values["cpu"]), sizes
        )
    return _with_end(run, values, requests or {}, cell)


def account_of(account: Optional[str], project: Optional[str]) -> Optional[str]:
    """Return a job's -A, or else its project. "sge" is the account of a job that names none."""
    return project if account in (None, "sge") else account


def _with_end(run: Run, values: Values, requests: Values, cell: Cell) -> Run:
    code, _, said = (part.strip() for part in values["failed"].partition(":"))
    failed, status = natural(code), natural(values["exit_status"].split()[0])
    reason = f"failed {failed}" + (f" ({said})" if said else "") + f", exit_status {status}"
    run = run._replace(reason=reason)
    if failed in (_MIGRATED, _RESCHEDULED):
        return run._replace(end=JobEnd.CANCELLED, requeued=True)
    if failed in _NODE_LOST:
        return run._replace(end=JobEnd.FAILED, killed_by=KilledBy.NODE)
    deleter = values.get("deleted_by", "NONE").partition("@")[0]
    signal = status - _SHELL_SIGNAL
    is_soft = signal in (_SIGUSR1, _SIGXCPU)
    may_be_limit = failed == _AT_LIMIT or is_soft or signal in (_SIGKILL, _SIGUSR2)
    if may_be_limit and (at_limit := _at_limit(run, requests, "s" if is_soft else "h")):
        return at_limit
    if failed == _AT_LIMIT:
        limits = cell.queue_limits(values["qname"], values["hostname"])
        detail = "its queue's h_rt, h_cpu or h_vmem"
        unknown = run._replace(end=JobEnd.FAILED, killed_by=KilledBy.LIMIT, detail=detail)
        return _at_limit(run, limits, "h") or unknown
    if deleter != "NONE" and (failed or status):
        killed_by = past.canceller(run.user, deleter)
        return run._replace(end=JobEnd.CANCELLED, killed_by=killed_by, cancelled_by=deleter)
    if failed == _SIGNALLED and signal > 0:
        may_be_qdel = signal == _SIGKILL and "deleted_by" not in values
        detail = "qdel does that too, and the accounting does not tell" if may_be_qdel else ""
        return run._replace(end=JobEnd.FAILED, signal=signal, detail=detail or None)
    if failed:
        exit_code = status if run.started is not None else None
        detail = _FAILURES.get(failed, said)
        return run._replace(end=JobEnd.FAILED, exit_code=exit_code, detail=detail or None)
    return run._replace(end=JobEnd.FAILED if status else JobEnd.COMPLETED, exit_code=status)


def _at_limit(run: Run, limits: Values, kind: str) -> Optional[Run]:
    """Return the run as ended by a hard or soft limit, if it reached one.

    The accounting does not name the limit, but shows which one was reached. `kind` is h or s.
    """
    slots = run.cpus or 1
    time_limit = or_none(config.seconds, limits.get(f"{kind}_rt"))
    cpu_limit = or_none(config.seconds, limits.get(f"{kind}_cpu"))
    memory = or_none(config.number, limits.get(f"{kind}_vmem"))
    if memory and (run.memory_peak or 0) >= memory * slots:
        asked = round(memory * slots)
        return run._replace(end=JobEnd.FAILED, killed_by=KilledBy.MEMORY, memory_asked=asked)
    if time_limit and (run.wall_seconds or 0) >= time_limit:
        return run._replace(end=JobEnd.TIMEOUT, killed_by=KilledBy.TIME, time_limit=time_limit)
    if cpu_limit and (run.cpu_seconds or 0) >= _NEARLY * cpu_limit * slots:
        detail = f"it used up its CPU time ({kind}_cpu)"
        return run._replace(end=JobEnd.TIMEOUT, killed_by=KilledBy.LIMIT, detail=detail)
    return None


def _whole_runs(parts: Sequence[Run]) -> list[Run]:
    """Add the use of each task that qrsh started to the run during which it began."""
    whole: list[Run] = []
    # The record of the job's script is the last to be written.
    newest_first = parts[::-1]
    for part in sorted(newest_first, key=lambda run: (run.started or 0, -(run.ended or 0))):
        main = whole[-1] if whole else None
        if not (main and main.ended and part.ended and part.ended <= main.ended):
            whole.append(part)
            continue
        hosts = tuple(dict.fromkeys([*main.hosts, *part.hosts]))
        cpu_seconds = (
            None if main.cpu_seconds is None else main.cpu_seconds + (part.cpu_seconds or 0)
        )
        whole[-1] = main._replace(
            hosts=hosts,
            node_count=len(hosts),
            cpu_seconds=cpu_seconds,
            memory_peak=(main.memory_peak or 0) + (part.memory_peak or 0) or None,
            measurement=main.measurement._replace(partial=False),
        )
    return whole


def _time(text: str) -> Optional[int]:
    """Parse a time of qacct's into epoch seconds.

    qacct runs with TZ=UTC. A time that is not known is "-/-", or the start of 1970.
    """
    if text == "-/-":
        return None
    for pattern in _TIMES:
        if match := pattern.match(text):
            month = match["month"]
            number = int(month) if month.isdigit() else _MONTHS.index(month) + 1
            rest = (int(match[name]) for name in ("day", "hour", "minute", "second"))
            return calendar.timegm((int(match["year"]), number, *rest)) or None
    raise ValueError(f"{text[:40]!r} is not a time")


def _seconds(text: str) -> float:
    return config.number(text.removesuffix("s"))


def _size(text: str) -> float:
    return config.number(text.removesuffix("B"))
