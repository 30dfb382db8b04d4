"""What the nodes' readings in the archive say of a run: its cards, and the nodes it had alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Optional

from gmond_batch.answers.job.record import JobRecord
from gmond_batch.backends import Backend
from gmond_batch.model.archive import CardUse
from gmond_batch.model.history import Resource
from gmond_batch.readings.archive.lookup import lookup
from gmond_batch.system import durations, hostlist, words


class Card(NamedTuple):
    #: `None` if the scheduler does not name all of the run's hosts.
    host: Optional[str]
    use: CardUse
    #: Whether it was never used, and was seen for long enough to say so.
    unused: bool


class Course(NamedTuple):
    """The use of one resource over the run, in equal steps from its start."""

    resource: Resource
    #: Shares of the run's cards, or of its nodes' CPUs or memory. `None` is a step not seen.
    shares: tuple[Optional[float], ...]
    #: What a share of 1 stands for, in cards, CPUs or bytes.
    whole: Optional[float]


class Watched(NamedTuple):
    cards: tuple[Card, ...]
    step_seconds: float
    courses: tuple[Course, ...]
    #: The nodes that it had alone, and on which nothing was ever seen to work.
    idle_hosts: tuple[str, ...]
    #: How much of the run was seen, and what did nothing, as sentences.
    findings: tuple[str, ...]


def with_archive(
    backend: Backend, records: Sequence[JobRecord], gpus_only: bool = False
) -> tuple[list[JobRecord], list[str]]:
    """Add the archive's record of each job's last run. Return the jobs, and notes on failures."""
    runs = [record.last for record in records if record.last.gpus or not gpus_only]
    if not any(run.started for run in runs):
        return list(records), []
    archived = lookup(backend, runs)
    notes = [words.sentence(archived.error)] if archived.error else []
    return [record._replace(archived=archived.of(record.last)) for record in records], notes


def watched(record: JobRecord) -> Optional[Watched]:
    use, wall = record.archived, record.last.wall_seconds or 0
    if use is None:
        return None
    hosts = dict(enumerate(sorted(record.last.hosts)))
    if len(hosts) < (record.last.node_count or 0):
        hosts = {}
    cards = [
        Card(hosts.get(card.node), card, bool(use._replace(cards=(card,)).unused_cards(wall)))
        for card in use.cards
    ]
    courses = [Course(Resource.GPUS, use.timeline.gpus, use.gpus)]
    findings, idle_hosts = [], []
    if cards and record.gpu_coverage is not None:
        findings.append(f"The readings cover {record.gpu_coverage:.0%} of its GPU time.")
    elif use.gpus:
        findings.append("The readings could not tell which cards were its own.")
    if nodes := use.nodes:
        courses.append(Course(Resource.CPUS, use.timeline.cpus, nodes.cpus))
        courses.append(Course(Resource.MEMORY, use.timeline.memory, nodes.memory))
        seen = durations.span(nodes.seen_seconds)
        peak = f", and up to {words.size(nodes.memory_peak)} in use" if nodes.memory_peak else ""
        findings.append(
            f"In the {seen} for which it was seen alone on its nodes, they had "
            f"{nodes.cpus_busy:.1f} of {words.count(nodes.cpus, 'CPU')} busy on average{peak}."
        )
        idle_hosts = [hosts[position] for position in nodes.idle_nodes if position in hosts]
    if idle_hosts:
        findings.append(f"In that time, no reading showed any work on {hostlist.fold(idle_hosts)}.")
    drawn = [course for course in courses if any(share is not None for share in course.shares)]
    step = use.timeline.step_seconds
    return Watched(tuple(cards), step, tuple(drawn), tuple(idle_hosts), tuple(findings))
