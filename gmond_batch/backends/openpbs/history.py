"""OpenPBS's past: its job history, and the accounting log."""

from __future__ import annotations

import re
import time
from functools import partial
from typing import Optional

from gmond_batch.backends.base import Backend
from gmond_batch.backends.openpbs import listing, times
from gmond_batch.backends.openpbs.nodes import WORD
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.parsing.values import duration, natural, or_none
from gmond_batch.backends.past import clock_time, short_size
from gmond_batch.backends.pbs import accounting, history, server
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.history import Dialect, Outcome, Values
from gmond_batch.backends.pbs.values import integer, job_id, job_state, owner, size
from gmond_batch.errors import CommandError
from gmond_batch.model import JobEnd, JobState
from gmond_batch.model.history import (
    History,
    HistoryQuery,
    KilledBy,
    Missing,
    MissingKind,
    Resource,
    Run,
)
from gmond_batch.runner import Command, Runner
from gmond_batch.system.durations import MINUTE, WEEK

#: The clients print and read times in their own zone, without naming it.
_ENVIRONMENT = {"TZ": "UTC"}
_ATTRIBUTES = (
    *("Job_Name", "Account_Name", "queue", "job_state", "substate", "comment", "depend"),
    *("ctime", "etime", "stime", "obittime", "history_timestamp", "mtime", "run_count"),
    *("Exit_status", "exec_host", "Output_Path"),
    *(f"Resource_List.{name}" for name in ("ncpus", "mem", "nodect", "walltime", "cput", "select")),
    *(f"resources_used.{name}" for name in ("cput", "mem", "walltime")),
)
#: Finished, and a subjob that has finished while its array has not.
_FINISHED = ("F", "X")
_MOVED = "M"
_SUBSTATE_ENDS = {"91": JobEnd.CANCELLED, "92": JobEnd.COMPLETED, "93": JobEnd.FAILED}
#: With more changed jobs than this, qstat is asked for all.
_MOST_IDS = 5000

_NOT_KEPT = Missing(
    MissingKind.NOT_KEPT,
    "The server keeps no history of jobs.",
    'qmgr -c "set server job_history_enable = True" starts one.',
)
_RERUN = Outcome(JobEnd.CANCELLED)
_NODE_LOST = Outcome(JobEnd.FAILED, KilledBy.NODE)
_BY_HOOK = Outcome(JobEnd.FAILED, detail="a hook of the site ended it")
_TOO_MANY_CPUS = Outcome(JobEnd.FAILED, KilledBy.LIMIT, "it used more CPUs than it asked for")
_OUTCOMES = {
    **history.COMMON_OUTCOMES,
    -10: Outcome(JobEnd.FAILED, detail="its user or group is not valid on its node"),
    -11: _RERUN,
    **dict.fromkeys([-14, -20], _NODE_LOST),
    **dict.fromkeys([-16, -17, -18, -19], _BY_HOOK),
    **dict.fromkeys([-24, -25], _TOO_MANY_CPUS),
    -26: Outcome(JobEnd.FAILED, KilledBy.LIMIT, "it used more virtual memory than its vmem"),
    -27: history.OUT_OF_MEMORY,
    -28: history.OUT_OF_CPU_TIME,
    -29: history.OUT_OF_TIME,
}


def dialect(gpu_resource: str) -> Dialect:
    with_request = partial(_with_request, gpu_resource)
    return Dialect(_OUTCOMES, WORD, 2 * MINUTE, with_request, quotes_account=True)


def read(backend: Backend, query: HistoryQuery) -> History:
    runner, host = backend.runner, backend.settings.server
    gpu_resource = backend.settings.gpu_resource or "ngpus"
    about = server.ask(
        runner, Command("server", ["qstat", "-B", "-f", "-w", *filter(None, [host])])
    )
    has_history = about.attributes.get("job_history_enable") == "True"
    records = _list(backend, query, listing.Format(gpu_resource, only=_ATTRIBUTES), has_history)
    listed = Tally("qstat").parse(partial(_run, dialect(gpu_resource), has_history), records)
    missing: list[Missing] = []
    kept_for = or_none(duration, about.attributes.get("job_history_duration")) or 2 * WEEK
    is_kept = has_history and query.since is not None and query.since >= runner.now() - kept_for
    if log := accounting.find(backend, [_home(runner)]):
        missing += filter(None, [None if is_kept else log.begins_after(query)])
        logged = log.runs(query, dialect(gpu_resource), missing)
        return History(history.joined(listed, logged, query), missing)
    if not (query.job and listed):
        missing += filter(None, [history.hidden(about, runner.user, query)])
        if not has_history:
            missing.append(_NOT_KEPT)
        elif not is_kept:
            missing.append(history.forgotten(kept_for, "job_history_duration"))
    if query.job:
        starts = (record.attributes.get("run_count") for record in records)
        missing += filter(None, [history.earlier_runs_lost(starts)])
    return History(history.joined(listed, (), query), missing)


def directive(resource: Resource, wanted: Run) -> Optional[str]:
    if resource is Resource.TIME and wanted.time_limit:
        return f"-l walltime={clock_time(wanted.time_limit)}"
    if resource is Resource.TASKS:
        # An array is one range of two subjobs or more.
        return f"-J {wanted.indices}" if re.fullmatch(r"\d+-\d+", wanted.indices or "") else None
    names = dict(wanted.request_names)
    select = names.get("select", "")
    if not select or "+" in select:  # Chunks of several kinds are for the owner to share out.
        return None
    parts = select.split(":")
    count = int(parts.pop(0)) if parts[0].isdecimal() else 1
    chunk = dict(part.partition("=")[::2] for part in parts)
    if wanted.cpus and wanted.cpus % count == 0:
        chunk["ncpus"] = str(wanted.cpus // count)
    elif resource is Resource.CPUS:
        return None
    if names["gpus"] in chunk and wanted.gpus is not None and wanted.gpus % count == 0:
        chunk[names["gpus"]] = f"{wanted.gpus // count:g}"
    elif resource is Resource.GPUS:
        return None
    if wanted.memory_asked:
        chunk["mem"] = f"{short_size(wanted.memory_asked / count).lower()}b"
    return f"-l select={count}:" + ":".join(f"{name}={value}" for name, value in chunk.items())


def _list(
    backend: Backend, query: HistoryQuery, form: listing.Format, has_history: bool
) -> list[Record]:
    runner = backend.runner
    at_host = f"@{backend.settings.server}" if backend.settings.server else ""
    options = ["-x", "-f", "-t", "-w"] if has_history else ["-f", "-t", "-w"]

    def qstat(name: str, *ids: str) -> Command:
        operands = filter(None, [job + at_host for job in ids or [""]])
        return Command(name, ["qstat", *options, *operands], _ENVIRONMENT, redact=form.redact)

    if query.job:
        records = history.one_job(runner, qstat, query.job, form.records)
        return [record for record in records if job_id(record.name)[0] == query.job]
    ids = _changed_since(runner, query.since, at_host) if has_history and query.since else None
    if ids == []:
        return []
    with runner.start(qstat("history", *ids or ())) as reply:
        return list(form.records(history.tolerating_unknown_ids(reply)))


def _changed_since(runner: Runner, since: int, at_host: str) -> Optional[list[str]]:
    """List the ids of the jobs that are unfinished, or have changed since then.

    This spares the server listing the two weeks that it keeps. `None` means that all jobs must be
    listed.
    """
    stamp = time.strftime("%Y%m%d%H%M.%S", time.gmtime(max(since - MINUTE, 0)))
    where = ["-q", at_host] if at_host else []
    selections = {"changed jobs": ["-x", f"-tm.gt.{stamp}"], "unfinished jobs": []}
    ids: dict[str, None] = {}
    try:
        for name, options in selections.items():
            reply = runner.run(Command(name, ["qselect", *options, *where], _ENVIRONMENT))
            ids.update(dict.fromkeys(re.findall(r"(?m)^\d+(?:\[\])?", reply.decode("latin-1"))))
    except CommandError:
        return None
    return list(ids) if len(ids) <= _MOST_IDS else None


def _home(runner: Runner) -> str:
    if home := runner.variable("PBS_HOME"):
        return home
    try:
        with runner.open("pbs.conf", runner.variable("PBS_CONF_FILE") or "/etc/pbs.conf") as reply:
            named = re.findall(r"(?m)^PBS_HOME=(\S+)", b"".join(reply).decode(errors="replace"))
    except CommandError:
        named = []
    return named[-1] if named else "/var/spool/pbs"


def _run(rules: Dialect, has_history: bool, record: Record) -> Optional[Run]:
    values, get = record.attributes, record.attributes.get
    number, task = job_id(record.name)
    letter = values["job_state"]
    if task == "" or letter == _MOVED:
        return None
    state = None
    if letter not in _FINISHED:
        # U is a job that is suspended while its workstation is in use.
        state = job_state("S" if letter == "U" else letter, placed="exec_host" in values)
    # A subjob that never ran shows its array's start and status.
    has_run = "exec_host" in values and state is not JobState.PENDING
    ended = get("obittime") or get("history_timestamp") or get("mtime")
    run = Run(
        id=number,
        user=owner(values["Job_Owner"]),
        task=task,
        name=get("Job_Name"),
        account=get("Account_Name"),
        queue=values["queue"],
        submitted=or_none(times.epoch, get("ctime")),
        eligible=or_none(times.epoch, get("etime")),
        started=or_none(times.epoch, get("stime")) if has_run else None,
        ended=None if state else times.epoch(ended or ""),
        output=get("Output_Path"),
        state=state,
    )
    run = history.with_figures(run, values if has_run else {**values, "exec_host": ""}, rules)
    if state:
        return run
    if not has_run and not has_history:
        # Of a finished subjob, a server without a history keeps only how it ended.
        return run._replace(end=_SUBSTATE_ENDS.get(get("substate", "")))
    deleter = re.search(r" and terminated by (\S+)$", get("comment", ""))
    status = or_none(integer, get("Exit_status")) if has_run else None
    run = history.with_end(run, values, rules, status, owner(deleter[1]) if deleter else None)
    if not has_run and "depend" in values and get("substate") == "92":
        return run._replace(detail=history.FAILED_DEPENDENCY)
    return run


def _with_request(gpu_resource: str, run: Run, values: Values) -> Run:
    def asked(name: str) -> Optional[str]:
        return values.get(f"Resource_List.{name}")

    places = filter(None, values.get("exec_host", "").split("+"))
    hosts = tuple(dict.fromkeys(place.partition("/")[0] for place in places))
    return run._replace(
        hosts=hosts,
        node_count=len(hosts) or or_none(natural, asked("nodect")),
        cpus=natural(asked("ncpus") or "1"),
        gpus=or_none(natural, asked(gpu_resource) or "0"),
        memory_asked=or_none(partial(size, word=WORD), asked("mem")),
        request_names=(("select", asked("select") or ""), ("gpus", gpu_resource)),
    )
