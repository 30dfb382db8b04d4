"""Why a Torque job waits."""

from __future__ import annotations

from collections.abc import Iterator

from gmond_batch.backends.pbs import run_limits
from gmond_batch.backends.pbs import why as details
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.values import epoch
from gmond_batch.backends.pbs.why import Case
from gmond_batch.backends.torque import slots
from gmond_batch.backends.why.findings import Finding
from gmond_batch.model import Cause, Job, JobState, Snapshot
from gmond_batch.model.explanation import Details
from gmond_batch.system import words


def explain(
    job: Job, record: Record, server: Record, snapshot: Snapshot, *, has_maui: bool
) -> Details:
    case = Case.of(job, record, server, snapshot, epoch(record.attributes.get("Execution_Time")))
    findings = [
        *_array_limit(case),
        *details.common(case, run_limits.resources("gpus", slots.WORD)),
    ]
    found = details.conclude(case, findings)
    if has_maui and (found.cause or case.job.cause) is Cause.CAPACITY:
        # Maui needs no scheduling = True, and tells Torque nothing of its own limits.
        note = (
            f"Maui knows more: checkjob {case.shell_name} has its own limits, and "
            f"showstart {case.shell_name} its forecast."
        )
        return found._replace(notes=(note,))
    return found


def _array_limit(case: Case) -> Iterator[Finding]:
    job = case.job
    if case.attributes.get("job_state") != "H" or job.cause is not Cause.POLICY:
        return
    # The server releases as many elements as the limit allows, and does not print the limit.
    released = [
        other
        for other in case.snapshot.jobs or ()
        if other.id == job.id and other.cause in (None, Cause.CAPACITY)
    ]
    running = sum(other.state is JobState.RUNNING for other in released)
    text = (
        f"Its array lets {words.count(len(released), 'element')} go at a time (qsub -t with %), "
        f"and {running} of those run."
    )
    advice = f"Wait, or raise the limit: qalter -t %N '{job.id}[]'"
    yield Finding(Cause.POLICY, "its array has a limit on running elements", (text,), advice)
