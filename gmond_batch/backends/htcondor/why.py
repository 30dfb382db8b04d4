"""Why a job waits: its hold, its factory, a limit, its group's quota or its requirements."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Optional

from gmond_batch.backends.htcondor import analysis, jobs, tables
from gmond_batch.model import Cause, Job
from gmond_batch.model.explanation import Details
from gmond_batch.runner import Command, NotRecorded, Runner
from gmond_batch.system import words
from gmond_batch.system.text import excerpt

#: A limit as a job names it: "solver", or "solver:2" to take two of its seats.
_LIMIT = re.compile(r"([a-z_][\w.]*)(?::([\d.]+))?", re.ASCII)
_PLAIN_REQUEST = re.compile(r"TARGET\.(Cpus|Memory|GPUs) >= Request\1", re.IGNORECASE)
#: Each limit costs a command, and a job can name any number of them.
_MOST_LIMITS = 10
#: The negotiator's words for a job that no slot takes.
_NO_MATCH = "no match found"
_MAY_NEVER_MATCH = (
    "Wait only if a busy machine could meet this. If none could, it will never start: change its "
    "requests or requirements."
)

_LIMITS_IN_USE = tables.status_command(
    "limits in use",
    ["-constraint", "ConcurrencyLimits =!= undefined"],
    {"limits": tables.one_line("ConcurrencyLimits")},
)
_GROUPS = tables.status_command(
    "groups",
    ["-any", "-constraint", 'MyType == "Accounting" && IsAccountingGroup'],
    {
        "name": "Name",
        "quota": "EffectiveQuota",
        "used": "WeightedResourcesUsed",
        "surplus": "SurplusPolicy",
    },
)


def details(runner: Runner, job: Job) -> Details:
    if job.reason == jobs.PAUSED:
        return _paused(runner, job)
    if (job.reason or "").startswith(f"{jobs.NOT_MADE} (max_idle = 0"):
        advice = (
            f"Remove it, and submit it with a larger max_idle: condor_rm {_address(job, job.id)}"
        )
        return Details(meaning="its factory may make no job", advice=(advice,))
    if job.cause is Cause.POLICY and (job.reason or "").startswith(jobs.NOT_MADE):
        return Details(
            meaning="its factory makes jobs only as earlier ones leave the queue",
            advice=(f"Wait. To see why the earlier ones do: gmond-batch why {job.serial}",),
        )
    if job.reason == jobs.BAD_STATUS:
        return Details(advice=(f"Remove it: condor_rm {_address(job)}",))
    if job.reason == jobs.DEFERRED:
        return _deferred(runner, job)
    if job.cause in (Cause.HELD, Cause.BROKEN):
        return _held(job)
    return _limited(runner, job) or _over_quota(runner, job) or _unmatched(runner, job)


def _address(job: Job, name: str = "") -> str:
    """The job as HTCondor's commands take it."""
    return f"-name {job.queues[0]} {name or f'{job.id}.{job.task}'}"


def _ask(runner: Runner, job: Job, about: str, *options: str) -> bytes:
    argv = ["condor_q", "-allusers", "-name", job.queues[0], f"{job.id}.{job.task}", *options]
    return runner.run(Command(f"{about} {job.serial}", argv))


def _paused(runner: Runner, job: Job) -> Details:
    cause = tables.one_line('JobMaterializePauseReason ?: ""')
    argv = ["condor_q", "-allusers", "-factory", "-name", job.queues[0], job.id, "-af", cause]
    try:
        said = excerpt(runner.run(Command(f"pause {job.serial}", argv)), 500)
    except NotRecorded:
        said = ""
    return Details(
        meaning="its factory makes no jobs",
        blockers=(f"HTCondor says: {said}.",) if said else (),
        advice=(f"To let it go on: condor_release {_address(job, job.id)}",),
    )


def _held(job: Job) -> Details:
    release = f"condor_release {_address(job)}"
    if job.cause is Cause.HELD:
        return Details(meaning="it is on hold", advice=(f"To release it: {release}",))
    return Details(
        meaning="HTCondor put it on hold after a fault",
        advice=(f"Mend the cause, then: {release}", f"Or remove it: condor_rm {_address(job)}"),
    )


def _deferred(runner: Runner, job: Job) -> Details:
    reply = _ask(runner, job, "deferral", "-af", "real(DeferralTime)")
    return Details(
        meaning="its deferral_time lies ahead",
        start=tables.whole_number(reply.decode(errors="replace")),
        outlook="That is the earliest, and it needs room then.",
        advice=(f"Wait, or change the time: condor_qedit {_address(job)} DeferralTime EPOCH",),
    )


def _limited(runner: Runner, job: Job) -> Optional[Details]:
    """The negotiator names the limit on only one of several alike jobs, so all are checked."""
    blockers = tuple(_full_limits(runner, job))
    if not blockers and job.cause is not Cause.POLICY:
        return None
    return Details(
        cause=Cause.POLICY,
        reason=None if job.cause is Cause.POLICY else "concurrency limit reached",
        meaning="the pool lets only so many such jobs run at once",
        blockers=blockers,
        advice=(
            "Wait for other jobs that use this limit to end. If it alone is over it, ask for less.",
        ),
    )


def _full_limits(runner: Runner, job: Job) -> Iterator[str]:
    reply = _ask(runner, job, "limits", "-af", 'ConcurrencyLimits ?: ""')
    wanted = _seats(reply.decode(errors="replace"))
    if not wanted:
        return
    # The negotiator too counts them on the slots.
    used: Counter[str] = Counter()
    with runner.start(_LIMITS_IN_USE) as slots:
        for slot in tables.status_rows(slots):
            used.update(_seats(slot.get("limits", "")))
    for name, seats in list(wanted.items())[:_MOST_LIMITS]:
        most = _size_of_limit(runner, name)
        if most is not None and used[name] + seats > most:
            yield (
                f"The concurrency limit {name} allows {words.figure(most)}, and running jobs hold "
                f"{words.figure(used[name])}. This job asks for {words.figure(seats)}."
            )


def _seats(limits: str) -> dict[str, float]:
    return {name: tables.number(seats) or 1 for name, seats in _LIMIT.findall(limits.lower())}


def _size_of_limit(runner: Runner, name: str) -> Optional[float]:
    """The negotiator's own setting for a limit, else that for its set, else the default."""
    default = "CONCURRENCY_LIMIT_DEFAULT"
    settings = [f"{name}_LIMIT", f"{default}_{name.partition('.')[0]}", default]
    # It prints "Not defined" for a setting that it lacks, and then fails.
    reply = runner.attempt(
        Command(f"limit {name}", ["condor_config_val", "-negotiator", *settings])
    )
    sizes = map(tables.number, reply.stdout.decode(errors="replace").splitlines())
    return next((size for size in sizes if size is not None), None)


def _over_quota(runner: Runner, job: Job) -> Optional[Details]:
    """The negotiator gives no reason for a job that its group's quota stops."""
    if not job.account:
        return None
    try:
        with runner.start(_GROUPS) as reply:
            groups = {ad.get("name", "").lower(): ad for ad in tables.status_rows(reply)}
    except NotRecorded:
        return None
    group = groups.get(job.account.lower(), {})
    quota, used = tables.number(group.get("quota")), tables.number(group.get("used"))
    if group.get("surplus") != "no" or quota is None or used is None or used + job.cpus <= quota:
        return None
    return Details(
        cause=Cause.POLICY,
        reason="group quota",
        meaning="its accounting group may use no more",
        blockers=(
            f"The group {job.account} has a quota of {words.count(quota, 'CPU')} and takes no "
            f"surplus. It uses {words.figure(used)}, and this job asks for {job.cpus}.",
        ),
        advice=("Wait for other jobs of the group to end, or ask for a larger quota.",),
    )


def _unmatched(runner: Runner, job: Job) -> Details:
    found = analysis.parse(_ask(runner, job, "analysis", "-better-analyze"))
    place = "HTCondor takes users by their priority, which condor_userprio shows."
    if not found.machines:
        return Details(place=place)
    slots = words.count(found.machines, "slot")
    if found.impossible:
        return Details(
            reason=_NO_MATCH,
            meaning="no machine in the pool meets its requirements",
            blockers=tuple(
                "Its requirements are always false."
                if c == "false"
                else f"None of the {slots} has {c}."
                for c in found.impossible
            ),
            room=(),
            place="",
            outlook="Not before a machine joins that meets them.",
            advice=(f"Change its requirements: condor_qedit {_address(job)} Requirements EXPR",),
        )
    # What is free of CPUs, memory and any GPU is told from the Snapshot, with figures.
    blockers = [
        f"None of the {slots} now has {_in_words(condition)}."
        for condition in found.short
        if not _PLAIN_REQUEST.fullmatch(condition)
    ]
    if found.rejected == found.machines and not found.short:
        blockers.append(
            f"Each of its requirements is met somewhere, but none of the {slots} meets them all "
            "now."
        )
    elif found.refusing and found.rejected + found.refusing == found.machines:
        blockers.append(
            f"Of the {slots}, {found.refusing} would suit it, but their own rules refuse it."
        )
    return Details(
        reason=_NO_MATCH if found.rejected + found.refusing == found.machines else None,
        blockers=tuple(blockers),
        place=place,
        advice=(_MAY_NEVER_MATCH,) if blockers and found.rejected == found.machines else (),
        notes=(f"For each requirement: condor_q -better-analyze {_address(job)}",),
    )


def _in_words(condition: str) -> str:
    """The condition on cards is written by condor_submit, so its user would not know it."""
    if "countMatches(MY.RequireGPUs" in condition:
        return "enough free GPUs that meet its require_gpus"
    return condition
