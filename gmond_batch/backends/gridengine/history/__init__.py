"""Grid Engine's past: qacct for the runs that have ended, and qstat for one job that has not."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import Optional

from gmond_batch.backends import past
from gmond_batch.backends.base import Backend
from gmond_batch.backends.gridengine.config import Consumable
from gmond_batch.backends.gridengine.history import qacct, unfinished
from gmond_batch.backends.gridengine.history.cell import Cell, CommandMaker
from gmond_batch.errors import CommandError
from gmond_batch.model.history import History, HistoryQuery, Missing, MissingKind, Resource, Run
from gmond_batch.runner import NotRecorded

_NO_RECORD = Missing(
    MissingKind.NOT_YET_WRITTEN,
    "Grid Engine writes a job's record some seconds after its end (flush_time), and none for a "
    "job that was deleted while it waited.",
)
_NOT_KEPT = Missing(
    MissingKind.NOT_KEPT,
    "Grid Engine keeps no accounting here.",
    "accounting=true in reporting_params (qconf -mconf) starts it.",
)


def read(
    backend: Backend, command: CommandMaker, gpu: Optional[Consumable], query: HistoryQuery
) -> History:
    cell = Cell(backend.runner, command, gpu)
    missing: list[Missing] = []
    if query.job:
        going_on = unfinished.runs(cell, query.job)
    else:
        going_on = past.running_now(backend, query, missing)
    if not cell.keeps_accounting():
        missing.append(_NOT_KEPT)

    def runs() -> Iterator[Run]:
        starts = {(run.id, run.task): run.started for run in going_on if run.started}
        found, is_array = bool(going_on), any(run.task or run.indices for run in going_on)
        for run in _ended(cell, query, missing):
            # The tasks of a parallel job are recorded as they end, while the job goes on.
            is_task = (run.started or 0) >= starts.get((run.id, run.task), float("inf"))
            if not is_task and past.matches(query, run):
                found, is_array = True, run.task is not None
                yield run
        yield from (run for run in going_on if past.matches(query, run))
        if query.job and (is_array or not found) and not missing:
            missing.append(_NO_RECORD)

    return History(runs(), missing)


def _ended(cell: Cell, query: HistoryQuery, missing: list[Missing]) -> Iterator[Run]:
    arguments = ["-j", query.job] if query.job else ["-j"]
    if query.since and not query.job:
        arguments += ["-E", "-b", time.strftime("%Y%m%d%H%M.%S", time.gmtime(query.since))]
    if query.owner:
        arguments += ["-o", query.owner]
    with cell.runner.start(cell.command("qacct", "history", *arguments)) as reply:
        try:
            yield from qacct.runs(reply, cell, missing)
        except CommandError as error:
            said = reply.ending.stderr
            if isinstance(error, NotRecorded) or b"not found" in said:
                return
            if b"No such file" in said and cell.is_master_here():
                return  # No job has ended yet.
            if not re.search(rb"No such file|Permission denied|unable to open", said):
                raise
            cause = f"The accounting file cannot be read here: {error}."
            remedy = "Ask on the master host, or share the cell's common/accounting."
            missing.append(Missing(MissingKind.UNREADABLE, cause, remedy))


def directive(resource: Resource, wanted: Run) -> Optional[str]:
    names, slots = dict(wanted.request_names), wanted.cpus or 1
    if resource is Resource.TIME and wanted.time_limit:
        return f"-l {names.get('time', 'h_rt')}={past.clock_time(wanted.time_limit)}"
    if resource is Resource.TASKS:
        # qsub takes one range.
        return f"-t {wanted.indices}" if re.fullmatch(r"[\d-]+", wanted.indices or "") else None
    memory = None
    if wanted.memory_asked:
        memory = (
            f"-l {names.get('memory', 'h_vmem')}={past.short_size(wanted.memory_asked / slots)}"
        )
    if resource is Resource.MEMORY:
        return memory
    # Memory and some consumables count for each slot, so they change with the slots.
    gpus = None
    if wanted.gpus and "gpus" in names:
        gpus = f"-l {names['gpus']}={wanted.gpus:g}"
    elif wanted.gpus and wanted.gpus % slots == 0 and "gpus per slot" in names:
        gpus = f"-l {names['gpus per slot']}={wanted.gpus // slots:g}"
    if resource is Resource.GPUS:
        return gpus
    if "pe" not in names or (wanted.gpus and not gpus):
        return None
    return " ".join(filter(None, [f"-pe {names['pe']} {slots}", memory, gpus]))
