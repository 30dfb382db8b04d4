"""One job that qmaster still has: `qstat -j` for its use, and its owner's list for its state."""

from __future__ import annotations

import html
import re
from collections.abc import Mapping
from typing import Optional

from gmond_batch.backends import past
from gmond_batch.backends.gridengine import config, jobs
from gmond_batch.backends.gridengine.history.cell import Cell
from gmond_batch.backends.gridengine.history.qacct import account_of
from gmond_batch.backends.parsing.records import Tally
from gmond_batch.backends.parsing.values import or_none
from gmond_batch.model import JobState
from gmond_batch.model.history import Run

#: All that is read or recorded of `qstat -j`, whose other elements hold the job's environment.
_ELEMENTS = (
    *("JB_job_number", "JB_owner", "JB_account", "JB_project", "JB_submission_time", "JB_pe"),
    *("JB_cwd", "JB_stdout_path_list", "JB_hard_resource_list", "JB_ja_tasks"),
)
_ELEMENT = re.compile(rf"<({'|'.join(_ELEMENTS)})>(.*?)</\1>", re.DOTALL)
_REQUEST = re.compile(r"<CE_name>([^<]*)<.*?<CE_stringval>([^<]*)<", re.DOTALL)
_USAGE = re.compile(r"<UA_name>([^<]*)</UA_name>\s*<UA_value>([^<]*)<")


def runs(cell: Cell, number: str) -> list[Run]:
    """Return the job's running and pending tasks, or nothing if qmaster has no such job."""
    command = cell.command("qstat", "job in full", "-j", number, "-xml")._replace(redact=redact)
    about = dict(_ELEMENT.findall(cell.runner.attempt(command).stdout.decode(errors="replace")))
    if about.get("JB_job_number") != number or "JB_owner" not in about:
        return []
    arguments = ("-u", html.unescape(about["JB_owner"]), "-s", "prs", "-r", "-xml")
    with cell.runner.start(cell.command("qstat", "owner's jobs", *arguments)) as reply:
        listed = jobs.parse(reply, [], [], cell.gpu, Tally("qstat"), brief=True, in_full=number)
    usage = _usage_by_task(about.get("JB_ja_tasks", ""))
    now = cell.runner.now()
    return [
        _completed(past.run_of_listed(job, now), about, usage.get(job.task or "1", {}), cell)
        for job in listed
        if job.id == number
    ]


def redact(reply: bytes) -> bytes:
    kept = (match[0] for match in _ELEMENT.finditer(reply.decode(errors="replace")))
    return "".join(f"{element}\n" for element in kept).encode()


def _usage_by_task(tasks: str) -> dict[str, dict[str, str]]:
    _, *parts = re.split(r"<JAT_task_number>(\d+)<", tasks)
    # A parallel task's figures follow those of its job, which are the ones that count.
    return {
        task: dict(reversed(_USAGE.findall(text))) for task, text in zip(parts[::2], parts[1::2])
    }


def _completed(run: Run, about: Mapping[str, str], usage: Mapping[str, str], cell: Cell) -> Run:
    def text(name: str) -> Optional[str]:
        return html.unescape(about.get(name, "")) or None

    requests = dict(_REQUEST.findall(about.get("JB_hard_resource_list", "")))
    # Newer releases count in milliseconds or microseconds.
    submitted = or_none(int, about.get("JB_submission_time", "")[:10])
    run = run._replace(
        account=account_of(text("JB_account"), text("JB_project")),
        submitted=submitted or run.submitted,
    )
    # The Open Cluster Scheduler keeps the requests elsewhere, and the list of jobs has them too.
    run = cell.with_request(run, requests or None, text("JB_pe"))
    if run.state is JobState.PENDING:
        return run
    sizes = {name: or_none(config.number, usage.get(name)) for name in ("maxvmem", "maxrss")}
    run = cell.with_use(run, "qstat -j", or_none(config.number, usage.get("cpu")), sizes)
    return run._replace(output=_output(run, about))


def _output(run: Run, about: Mapping[str, str]) -> Optional[str]:
    named = re.search(r"<PN_path>([^<]*)<", about.get("JB_stdout_path_list", ""))
    path = f"{run.name}.o{run.id}" + (f".{run.task}" if run.task else "")
    if named:
        path = html.unescape(named[1])
        variables = {"JOB_ID": run.id, "TASK_ID": run.task, "JOB_NAME": run.name, "USER": run.user}
        for name, value in variables.items():
            path = path.replace(f"${name}", value or "undefined")
    if path.startswith(("/", "$HOME")):
        return path
    return f"{html.unescape(about.get('JB_cwd', f'~{run.user}'))}/{path}"
