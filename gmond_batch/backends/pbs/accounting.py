"""The accounting log of Torque and OpenPBS: a file for each day, and a line for each event.

A line is `MM/DD/YYYY hh:mm:ss;TYPE;ID;text`. The text is `key=value` pairs, and the account and the
job's name in it may hold anything, even more pairs. They stand between the group and the queue,
so what comes before and after them is read by its position.
"""

from __future__ import annotations

import calendar
import re
import socket
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Optional

from gmond_batch.backends.base import Backend
from gmond_batch.backends.parsing.records import UNREADABLE, whole_records
from gmond_batch.backends.parsing.values import or_none
from gmond_batch.backends.pbs.history import (
    DELETED,
    FAILED_DEPENDENCY,
    Dialect,
    with_end,
    with_figures,
)
from gmond_batch.backends.pbs.values import epoch, integer, job_id, owner
from gmond_batch.errors import CommandError
from gmond_batch.model import JobEnd
from gmond_batch.model.history import HistoryQuery, Missing, MissingKind, Run
from gmond_batch.runner import Runner
from gmond_batch.system import words
from gmond_batch.system.durations import DAY, HOUR

#: How many days' files are searched for one job.
SEARCHED_DAYS = 90

_LINE = re.compile(r"(\d\d)/(\d\d)/(\d{4}) (\d\d):(\d\d):(\d\d);([QSERDA]);([^;]*);(.*)", re.A)
#: Greedy, so that the last " queue=" counts.
_FIELDS = re.compile(r"user=(\S+) group=\S+ (.*) (queue=\S+ ctime=\d+ qtime=\d+ etime=.*)", re.A)
_QUOTED_ACCOUNT = re.compile(r'account="(.*)" (?=project=|accounting_id=|jobname=)')
_PAIR = re.compile(r'([\w.]+)=("[^"]*"|\S*)', re.A)
#: These follow the job's resources, whose values a user chooses. All other keys precede them.
_AFTER_RESOURCES = ("end", "Exit_status", "resources_used.", "total_execution_slots")
#: Every time zone is a multiple of this from UTC.
_ZONE_STEP = 15 * 60


class _Event(NamedTuple):
    #: The server's local time, read as if it were UTC.
    stamp: int
    kind: str
    job: str
    text: str


class Log(NamedTuple):
    """The folder of a log that can be read."""

    runner: Runner
    folder: str
    #: The files' names, oldest first.
    days: Sequence[str]

    def runs(self, query: HistoryQuery, dialect: Dialect, missing: list[Missing]) -> Iterator[Run]:
        """Yield the ended runs of a job, or all that ended since the query's period began."""
        reader = _Reader(dialect)
        lines = self._of_job(query.job, missing) if query.job else self._since(query, missing)
        yield from reader.runs(lines)
        if reader.damaged:
            cause = f"The accounting log has {words.count(reader.damaged, 'damaged record')}."
            missing.append(Missing(MissingKind.UNREADABLE, cause))

    def _since(self, query: HistoryQuery, missing: list[Missing]) -> Iterator[str]:
        # A day more covers any time zone, and most jobs that were submitted before the period.
        first = time.strftime("%Y%m%d", time.gmtime(max((query.since or 0) - DAY, 0)))
        for day in self.days:
            if day >= first:
                yield from self._lines(day, None, missing)

    def begins_after(self, query: HistoryQuery) -> Optional[Missing]:
        """Say that the files of the period's first days are gone, if they are."""
        oldest = self.days[0]
        if query.since is None or time.strftime("%Y%m%d", time.localtime(query.since)) >= oldest:
            return None
        with self.runner.stream(f"accounting {oldest}", f"{self.folder}/{oldest}") as reply:
            # A log that has the server's very first job lacks nothing.
            if re.match(rb"(?:.*;L;.*\n)*[^;\n]*;Q;0(?:\[\d*\])?[.;]", next(iter(reply), b"")):
                return None
        date = f"{oldest[:4]}-{oldest[4:6]}-{oldest[6:]}"
        return Missing(MissingKind.PURGED, f"The accounting log begins on {date}.")

    def _of_job(self, number: str, missing: list[Missing]) -> list[str]:
        """Search from the newest file back to the one in which the job was submitted."""
        found: list[str] = []
        for day in reversed(self.days[-SEARCHED_DAYS:]):
            lines = list(self._lines(day, number, missing))
            found[:0] = lines
            if any(line[19:22] == ";Q;" for line in lines):
                break
        if not found and len(self.days) > SEARCHED_DAYS:
            cause = f"Only the last {SEARCHED_DAYS} days of the accounting log were searched."
            missing.append(Missing(MissingKind.PURGED, cause, "`jobs --since` reads older ones."))
        return found

    def _lines(self, day: str, number: Optional[str], missing: list[Missing]) -> Iterator[str]:
        path = f"{self.folder}/{day}"
        pick = partial(_lines_of_job, number) if number else None
        try:
            with self.runner.stream(f"accounting {day}", path, pick) as reply:
                for piece in whole_records(reply, b"\n", path):
                    # What follows the last line break is still being written.
                    *lines, _ = (
                        (pick(piece) if pick else piece).decode(errors="replace").split("\n")
                    )
                    yield from lines
        except CommandError as error:
            missing.append(Missing(MissingKind.UNREADABLE, words.sentence(str(error))))


def find(backend: Backend, homes: Iterable[str]) -> Optional[Log]:
    """Return the first log in these server folders that the caller can read."""
    runner, named = backend.runner, backend.settings.server.partition(":")[0].partition(".")[0]
    if named not in ("", "localhost", socket.gethostname().partition(".")[0]):
        return None  # A log on this host would be another server's.
    for home in homes:
        folder = f"{home}/server_priv/accounting"
        try:
            with runner.stream("accounting", folder) as reply:
                names = b"".join(reply).decode(errors="replace").split("\n")
        except CommandError:
            continue
        if days := sorted(name for name in names if re.fullmatch("[0-9]{8}", name)):
            return Log(runner, folder, days)
    return None


def _lines_of_job(number: str, text: bytes) -> bytes:
    if f";{number}".encode() not in text:
        return b""
    return b"".join(re.findall(rb"(?m)^.{19};\w;%s[.\[;].*\n" % number.encode(), text))


class _Reader:
    """Follows each job from event to event."""

    def __init__(self, dialect: Dialect) -> None:
        self.damaged = 0
        self._dialect = dialect
        #: The last Q or S record of each job that has not ended.
        self._latest: dict[str, _Event] = {}
        #: The D or A record of each job that has no E record yet.
        self._deletions: dict[str, _Event] = {}
        #: The server's distance from UTC, as the last record with both kinds of time showed it.
        self._zone: Optional[int] = None

    def runs(self, lines: Iterable[str]) -> Iterator[Run]:
        for match in filter(None, map(_LINE.fullmatch, lines)):
            try:
                month, day, year, hour, minute, second = map(int, match.groups()[:6])
                stamp = calendar.timegm((year, month, day, hour, minute, second))
                if run := self._take(_Event(stamp, *match.groups()[6:])):
                    yield run
            except UNREADABLE:
                self.damaged += 1
        for deletion in self._deletions.values():
            try:
                if run := self._never_started(deletion):
                    yield run
            except UNREADABLE:
                self.damaged += 1

    def _take(self, event: _Event) -> Optional[Run]:
        # Reservations have records too.
        if not event.job[:1].isdigit():
            return None
        if event.kind in "QS":
            self._latest[event.job] = event
        elif event.kind in "DA":
            self._deletions.setdefault(event.job, event)
        elif job_id(event.job)[1] != "":  # An array's own E record only repeats a subjob's request.
            return self._ended(event)
        return None

    def _ended(self, event: _Event) -> Optional[Run]:
        started = self._latest.pop(event.job, None)
        if event.kind == "R" and " end=" not in event.text:
            # Torque's R record is empty.
            if started is None or started.kind != "S":
                return None
            self._latest[event.job] = started._replace(kind="R")
            values = self._values(started)
            self._note_zone(started, values["start"])
            run = self._run(event, values, self._moment(event))
            return run._replace(end=JobEnd.CANCELLED, requeued=True, reason="rerun")
        values = self._values(event)
        self._note_zone(event, values["end"])
        run, status = self._run(event, values, int(values["end"])), integer(values["Exit_status"])
        if event.kind == "R":
            self._latest[event.job] = event
            return with_end(run, values, self._dialect, status, None)._replace(requeued=True)
        deletion = self._deletions.pop(event.job, None) or self._deletions.get(_array_of(event.job))
        run = with_end(run, values, self._dialect, status, _requestor(deletion))
        if status == DELETED and run.end is JobEnd.CANCELLED and not deletion and started:
            detail = "a signal ended it, and nobody deleted it"
            return run._replace(end=JobEnd.FAILED, detail=detail)
        return run

    def _never_started(self, deletion: _Event) -> Optional[Run]:
        number, task = job_id(deletion.job)
        before = self._latest.get(deletion.job)
        if task == "" or (before and before.kind == "S"):
            return None
        before = before or self._latest.get(_array_of(deletion.job))
        values = {}
        if before and before.text.startswith("user="):
            values = {**self._values(before), "start": "", "exec_host": ""}
            self._note_zone(before, values["qtime"] if before.kind == "Q" else "")
        elif before:
            # Torque names only the queue until a job starts.
            values = {"queue": before.text.partition("=")[2], "ctime": str(self._moment(before))}
        run = self._run(deletion, values, self._moment(deletion))
        if "user" not in values:
            run = Run(number, "", task, queue=run.queue, submitted=run.submitted, ended=run.ended)
        run = with_end(run, values, self._dialect, None, _requestor(deletion))
        if deletion.kind == "A":
            detail = FAILED_DEPENDENCY if "dependency" in deletion.text else None
            return run._replace(detail=detail, reason=deletion.text or "aborted by the server")
        return run

    def _run(self, event: _Event, values: dict[str, str], ended: int) -> Run:
        number, task = job_id(event.job)
        run = Run(
            id=number,
            user=values.get("user", ""),
            task=task,
            name=values.get("jobname"),
            account=values.get("account"),
            queue=values.get("queue"),
            submitted=epoch(values.get("ctime")),
            eligible=epoch(values.get("etime")) or None,
            started=epoch(values.get("start")) or None,
            ended=ended,
        )
        return with_figures(run, values, self._dialect)

    def _values(self, event: _Event) -> dict[str, str]:
        match = _FIELDS.fullmatch(event.text)
        if not match:
            raise ValueError("a record lacks its user or its queue")
        user, names, rest = match.groups()
        values: dict[str, str] = {}
        for key, value in _PAIR.findall(rest):
            if key not in values or (event.kind in "ER" and key.startswith(_AFTER_RESOURCES)):
                values[key] = value
        if event.kind in "QS":
            values = {key: v for key, v in values.items() if not key.startswith(_AFTER_RESOURCES)}
        before_name, _, name = f" {names}".rpartition(" jobname=")
        if not before_name.startswith(" account="):
            name = f" {names}".partition(" jobname=")[2]
        elif not self._dialect.quotes_account:
            values["account"] = before_name.removeprefix(" account=")
        elif quoted := _QUOTED_ACCOUNT.match(names):
            values["account"] = quoted[1]
        return {**values, "user": user, "jobname": name}

    def _note_zone(self, event: _Event, seconds: str) -> None:
        moment = or_none(integer, seconds)
        if moment and abs(event.stamp - moment) < 15 * HOUR:
            self._zone = round((event.stamp - moment) / _ZONE_STEP) * _ZONE_STEP

    def _moment(self, event: _Event) -> int:
        zone = time.localtime(event.stamp).tm_gmtoff if self._zone is None else self._zone
        return event.stamp - zone


def _array_of(job: str) -> str:
    return re.sub(r"\[\d+\]", "[]", job)


def _requestor(deletion: Optional[_Event]) -> Optional[str]:
    if deletion is None or not deletion.text.startswith("requestor="):
        return None
    return owner(deletion.text.removeprefix("requestor=").partition(" ")[0])
