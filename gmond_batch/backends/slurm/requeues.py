"""Runs that ended lately, and whose jobs went back into the queue.

squeue forgets such a run. It only counts the job's restarts, and gives the job the moment of the
requeue as its time of submission. sacct is asked how the run ended, once for each new requeue.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.base import Backend
from gmond_batch.backends.slurm import table
from gmond_batch.backends.slurm.history.ends import ROW_END_STATES
from gmond_batch.backends.slurm.jobs import Requeue
from gmond_batch.model import EndedJob, JobEnd, Node, NodeState
from gmond_batch.runner import Command

#: The rates look back this many seconds.
_RECENT = 300
#: A job is requeued once its nodes have cleaned up, at most so many seconds after its run ended.
_CLEANUP = 600
#: The rest of the poll must not wait longer than this many seconds for slurmdbd.
_TIMEOUT = 10
#: How many seconds may lie between a node's going down and the requeue of its jobs.
_AT_ONCE = 2

_REQUEUED = {word: s.end for word, s in ROW_END_STATES.items() if s.may_requeue and s.end}
_FIELDS = "JobIDRaw,State,ExitCode,Submit,Start,End,NodeList"
_ROW = re.compile(r"(?m)^(\d+)\|([A-Z_]+)\|(\d+):\d+\|(\d+)\|(\d+)\|(\d+)\|(.*)$", re.ASCII)


class _Booked(NamedTuple):
    """A run as sacct lists it."""

    serial: str
    state: str
    exit_code: int
    submitted: int
    started: int
    ended: int
    hosts: str


class LostRuns(NamedTuple):
    runs: list[EndedJob]
    #: How many recent requeues nothing explains.
    unexplained: int


class RequeuedRuns:
    def __init__(self, backend: Backend) -> None:
        self._runner = backend.runner
        self._books = backend.part("requeued runs", self._read, 0)
        self._known: dict[Requeue, list[EndedJob]] = {}

    def find(
        self, requeues: Sequence[Requeue], nodes: Sequence[Node], *, has_accounting: bool
    ) -> LostRuns:
        since = int(self._runner.now()) - _RECENT
        recent = [requeue for requeue in requeues if requeue.at > since]
        self._known = {each: self._known[each] for each in recent if each in self._known}
        new = [requeue for requeue in recent if requeue not in self._known]
        if new and has_accounting:
            self._learn(new, self._books.get(since - _CLEANUP) or ())
        else:
            self._books.error = None
        crashes = [n.out_since for n in nodes if n.state is NodeState.DOWN and n.out_since]
        runs, unexplained = [], 0
        for requeue in recent:
            if requeue in self._known:
                runs += self._known[requeue]
            elif any(abs(requeue.at - crash) <= _AT_ONCE for crash in crashes):
                runs.append(_lost_with_its_node(requeue))
            else:
                unexplained += 1
        return LostRuns(runs, unexplained)

    def _learn(self, requeues: Sequence[Requeue], booked: Sequence[_Booked]) -> None:
        by_serial: dict[str, list[_Booked]] = {}
        for run in booked:
            by_serial.setdefault(run.serial, []).append(run)
        for requeue in requeues:
            runs = [run for run in by_serial.get(requeue.serial, ()) if run.submitted < requeue.at]
            if runs:
                lost = [run for run in runs if run.state in _REQUEUED]
                self._known[requeue] = [_ended(requeue, run) for run in lost]

    def _read(self, since: int) -> list[_Booked]:
        argv = [
            *("sacct", "--allusers", "--local", "--allocations", "--duplicates", "--noheader"),
            *("--parsable2", "--state=NF,PR,RQ", f"--starttime=uts{since}", "--endtime=now"),
            f"--format={_FIELDS}",
        ]
        command = Command("requeued runs", argv, table.POLL_ENVIRONMENT, timeout=_TIMEOUT)
        text = self._runner.run(command).decode(errors="replace")
        return [
            _Booked(serial, state, int(code), int(submitted), int(started), int(ended), hosts)
            for serial, state, code, submitted, started, ended, hosts in _ROW.findall(text)
        ]


def _ended(requeue: Requeue, run: _Booked) -> EndedJob:
    # With RequeueExit, a script that fails is requeued.
    end = JobEnd.FAILED if run.state == "REQUEUED" and run.exit_code else _REQUEUED[run.state]
    host: Optional[str] = None if re.search(r"[\[, ]", run.hosts) else run.hosts
    return _lost_with_its_node(requeue)._replace(
        end=end,
        ended=run.ended,
        submitted=run.submitted,
        started=run.started,
        host=host,
        reason=run.state,
    )


def _lost_with_its_node(requeue: Requeue) -> EndedJob:
    return EndedJob(
        id=requeue.id,
        end=JobEnd.FAILED,
        user=requeue.user,
        ended=requeue.at,
        task=requeue.task,
        reason="NODE_FAIL",
        requeued=True,
    )
