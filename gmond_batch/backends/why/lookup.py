"""Find the jobs that a question is about in a Snapshot, and explain them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Optional

from gmond_batch.backends.why import ids, settled
from gmond_batch.backends.why.waiting import Hearing
from gmond_batch.backends.why.witness import Witness
from gmond_batch.model import Job, JobState, Snapshot
from gmond_batch.model.explanation import Explanation
from gmond_batch.model.jobs import server_in
from gmond_batch.model.privacy import Privacy
from gmond_batch.system import words

NOTHING_HIDDEN = Privacy()


def explain_listed(
    witness: Witness,
    snapshot: Snapshot,
    job_id: str,
    asker: str,
    privacy: Privacy = NOTHING_HIDDEN,
) -> Optional[Explanation]:
    """Explain a job that waits or runs. For any other, return `None`."""
    name = job_id.strip()
    records = ids.find_listed(ids.parse(job_id), snapshot.jobs or ())
    if privacy.jobs:
        records = [job for job in records if job.user == asker]
    if not records:
        return None
    # Where each queue counts its jobs by itself, one number can be several jobs.
    namesakes: defaultdict[str, list[Job]] = defaultdict(list)
    for job in sorted(records, key=lambda job: job.user != asker):
        namesakes[server_in(job.serial)].append(job)
    first, *others = namesakes
    answer = _explain_records(Hearing(witness, snapshot, privacy), name, namesakes[first])
    answer = answer or settled.started(name, namesakes[first], snapshot.taken)
    if others:
        names = words.listed([f"{queue}#{name}" for queue in others])
        note = f"This is the job {name} of {first}. To ask for another of that id: {names}."
        answer = answer._replace(notes=(*answer.notes, note))
    return answer


def _explain_records(hearing: Hearing, name: str, records: Sequence[Job]) -> Optional[Explanation]:
    """Of an array, explain the tasks that most need a person, and count the rest."""
    groups = hearing.groups([job for job in records if job.state is JobState.PENDING])
    if not groups:
        return None
    answer = hearing.answer(name, *groups[0])
    rest = [job for job in records if job.state is not JobState.PENDING]
    rest += [job for _, jobs in groups[1:] for job in jobs]
    notes = (f"Of its other tasks, {settled.census(rest)}.",) if rest else ()
    return answer._replace(notes=(*notes, *answer.notes))


def explain_pending(
    witness: Witness, snapshot: Snapshot, owners: Collection[str] = (), queues: Collection[str] = ()
) -> list[Explanation]:
    """Give one answer for each group of alike pending jobs: these users', or else everyone's."""
    pending = [
        job
        for job in snapshot.jobs or ()
        if job.state is JobState.PENDING and (not owners or job.user in owners)
        if not queues or any(queue in queues for queue in job.queues)
    ]
    hearing = Hearing(witness, snapshot, NOTHING_HIDDEN)
    groups = hearing.groups(pending)
    return [hearing.answer(hearing.name(jobs), verdict, jobs) for verdict, jobs in groups]
