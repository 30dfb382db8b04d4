"""Torque's past: the jobs that qstat still lists, and the accounting log."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Optional

from gmond_batch.backends.base import Backend
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.parsing.xmlstream import elements
from gmond_batch.backends.past import clock_time, short_size
from gmond_batch.backends.pbs import accounting, blocks, history, server
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.history import Dialect, Outcome, Values
from gmond_batch.backends.pbs.values import epoch, integer, job_id, job_state, owner, size
from gmond_batch.backends.torque import clients, ended, slots
from gmond_batch.model import JobEnd, JobState
from gmond_batch.model.history import History, HistoryQuery, Missing, Resource, Run
from gmond_batch.runner import Command

#: PBS_QSTAT_EXECONLY and its like hide jobs.
_ENVIRONMENT = {"PBS_QSTAT_*": None}
_USUAL_HOMES = ("/var/spool/torque", "/var/lib/torque", "/var/torque", "/var/spool/pbs")
_ATTRIBUTES = (
    *("Job_Name", "Job_Owner", "Account_Name", "queue", "job_state", "comment", "Output_Path"),
    *("ctime", "etime", "start_time", "comp_time", "mtime", "start_count", "exit_status"),
    *("exec_host", "exec_gpus"),
)
#: Those with a "p" are for each process.
_MEMORY_REQUESTS = ("mem", "pmem", "vmem", "pvmem")


def read(backend: Backend, query: HistoryQuery) -> History:
    runner, host = backend.runner, backend.settings.server
    at_host = f"@{host}" if host else ""

    def qstat(name: str, job: str) -> Command:
        argv = ["qstat", "-t", "-x", *filter(None, [job + at_host])]
        return Command(name, argv, _ENVIRONMENT, redact=clients.redact)

    about = server.ask(runner, Command("server", ["qstat", "-B", "-f", *filter(None, [host])]))
    if query.job:
        records = history.one_job(runner, qstat, query.job, _records)
        records = [record for record in records if job_id(record.name)[0] == query.job]
    else:
        with runner.start(qstat("history", "")) as reply:
            records = list(_records(reply))
    listed = Tally("qstat").parse(_run, records)
    named_homes = filter(None, map(runner.variable, ("PBS_SERVER_HOME", "PBS_HOME")))
    log = accounting.find(backend, [*named_homes, *_USUAL_HOMES])
    missing: list[Missing] = []
    if log:
        missing += filter(None, [log.begins_after(query)])
        return History(history.joined(listed, log.runs(query, DIALECT, missing), query), missing)
    if not (query.job and listed):
        missing += filter(None, [history.hidden(about, runner.user, query)])
        kept_for = _kept_for(backend, about, at_host, any(run.ended for run in listed))
        if query.since is None or query.since < runner.now() - kept_for:
            missing.append(history.forgotten(kept_for, "keep_completed"))
    if query.job:
        starts = (record.attributes.get("start_count") for record in records)
        missing += filter(None, [history.earlier_runs_lost(starts)])
    return History(history.joined(listed, (), query), missing)


def directive(resource: Resource, wanted: Run) -> Optional[str]:
    nodes, names = wanted.node_count or 1, dict(wanted.request_names)
    if resource is Resource.TIME and wanted.time_limit:
        return f"-l walltime={clock_time(wanted.time_limit)}"
    if resource is Resource.TASKS:
        return f"-t {wanted.indices}"
    memory = ""
    name = names.get("memory", "mem")
    if wanted.memory_asked:
        processes = (wanted.cpus or 1) if name.startswith("p") else 1
        memory = f"{name}={short_size(wanted.memory_asked / processes).lower()}b"
    if resource is Resource.MEMORY:
        return f"-l {memory}" if memory else None
    if not wanted.cpus or nodes > 1:
        return None
    gpus = f":gpus={wanted.gpus:g}" if wanted.gpus else ""
    # With fewer processes, a limit for each one must grow.
    each = f",{memory}" if name.startswith("p") else ""
    return f"-l nodes=1:ppn={wanted.cpus}{gpus}{each}"


def _kept_for(backend: Backend, about: Record, at_host: str, lists_ended: bool) -> int:
    command = Command("queues", ["qstat", "-Q", "-f", "-1", *filter(None, [at_host])], _ENVIRONMENT)
    with backend.runner.start(command) as reply:
        queues = list(blocks.records(reply, "Queue: ", "qstat"))
    return ended.kept_for(queues, about, lists_ended=lists_ended)


def _records(pieces: Iterable[bytes]) -> Iterator[Record]:
    for job in elements(pieces, "Data", "Job", "qstat", may_be_empty=True):
        values = {child.tag: child.text or "" for child in job.iterchildren(*_ATTRIBUTES)}
        for group in job.iterchildren("Resource_List", "resources_used"):
            values.update({f"{group.tag}.{member.tag}": member.text or "" for member in group})
        yield Record(job.findtext("Job_Id") or "", values)


def _run(record: Record) -> Optional[Run]:
    values, get = record.attributes, record.attributes.get
    number, task = job_id(record.name)
    if task == "":  # The entry for a whole array only repeats its elements.
        return None
    state = None
    if values["job_state"] != "C":
        state = job_state(values["job_state"], placed="exec_host" in values)
    if state is JobState.PENDING:
        # A job that was requeued keeps the hosts and the start of its earlier run.
        values = {**values, "exec_host": "", "exec_gpus": "", "start_time": ""}
    run = Run(
        id=number,
        user=owner(values["Job_Owner"]),
        task=task,
        name=get("Job_Name"),
        account=get("Account_Name"),
        queue=values["queue"],
        submitted=epoch(get("ctime")),
        eligible=epoch(get("etime")),
        started=epoch(values.get("start_time")),
        # A job that never ran has no comp_time.
        ended=None if state else epoch(get("comp_time") or values["mtime"]),
        output=get("Output_Path"),
        state=state,
    )
    run = history.with_figures(run, values, DIALECT)
    if state:
        return run
    run = history.with_end(run, values, DIALECT, or_none(integer, get("exit_status")), None)
    if run.started is None and "result of dependency" in get("comment", ""):
        return run._replace(detail=history.FAILED_DEPENDENCY, reason=values["comment"])
    return run


def _with_request(run: Run, values: Values) -> Run:
    def asked(name: str) -> str:
        return values.get(f"Resource_List.{name}", "")

    request = slots.request(asked("nodes")) if asked("nodes") else slots.Request(0, 0, 0)
    cpus = request.slots + natural(asked("procs") or "0") or natural(asked("ncpus") or "1")
    gpus = request.gpus or natural(asked("gpus") or "0") or slots.generic_gpus(asked("gres"))
    hosts: tuple[str, ...] = ()
    if values.get("exec_host"):
        hosts, cpus = slots.placement(values["exec_host"])
    if values.get("exec_gpus"):
        gpus = slots.placement(values["exec_gpus"]).slots
    # A Cray's exec_host may name only the login node that runs the script.
    cpus = max(cpus, natural(asked("mppwidth") or "0"))
    run = run._replace(hosts=hosts, node_count=len(hosts) or request.nodes or None)
    run = run._replace(cpus=cpus, gpus=gpus)
    for name in _MEMORY_REQUESTS:
        if amount := or_none(partial(size, word=slots.WORD), asked(name)):
            amount *= cpus if name.startswith("p") else 1
            return run._replace(memory_asked=amount, request_names=(("memory", name),))
    return run


DIALECT = Dialect(
    outcomes={
        **history.COMMON_OUTCOMES,
        -8: Outcome(JobEnd.FAILED, detail="its command could not be executed"),
        -9: Outcome(JobEnd.FAILED, detail="its output file could not be opened"),
        -10: history.OUT_OF_MEMORY,
        -11: history.OUT_OF_TIME,
        -12: history.OUT_OF_CPU_TIME,
    },
    word=slots.WORD,
    sampled_every=45,
    with_request=_with_request,
    quotes_account=False,
)
