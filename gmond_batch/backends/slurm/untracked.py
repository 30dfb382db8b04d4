"""Jobs' GPUs where AccountingStorageTRES lacks gres/gpu, as it does by default.

squeue then shows only what a job's options asked for. That misses the GPUs that come with
`--exclusive`, `--ntasks-per-gpu` or `--gpus-per-socket`. The nodes' bookings tell most of those,
and scontrol is asked about a few single jobs.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Optional

from gmond_batch.backends.slurm import nodes, scontrol, tres
from gmond_batch.errors import Error
from gmond_batch.model import EndedJob, Job, JobState
from gmond_batch.runner import Runner

#: How many jobs may be asked about in one go.
_BURST = 8
#: What the name of such a reply begins with.
REPLY = "gpus of "

#: Slurm 20.11 prints `NtasksPerTRES:2`.
_FIELD = re.compile(rb"(?<!\S)(JOB_GRES|NumTasks|NtasksPerTRES)[=:]([^\s=]*)")

_Key = tuple[Optional[str], Optional[int], Optional[int]]


class _Unclaimed(dict[str, float]):
    """The booked GPUs of each node that no job is known to hold."""

    def take(self, hosts: Sequence[str], gpus: float) -> None:
        for host in hosts:
            self[host] = self.get(host, 0) - gpus / len(hosts)

    def on_all(self, hosts: Sequence[str]) -> bool:
        return all(self.get(host, 0) >= 1 for host in hosts)


class UntrackedGpus:
    def __init__(self, runner: Runner, every: float) -> None:
        """On average, one job is asked about in `every` seconds."""
        self._runner = runner
        self._every = every
        self._allowance = 0.0
        self._allowed_at = float("-inf")
        self._answers: dict[_Key, Optional[int]] = {}

    def count(
        self, jobs: Sequence[Job], ended: Sequence[EndedJob], cluster: nodes.Cluster
    ) -> list[Job]:
        """The jobs with their true GPUs, or with `None` where that cannot be told yet.

        `ended` are those that may have ended after the nodes were listed.
        """
        now = self._runner.elapsed()
        self._allowance = min(self._allowance + (now - self._allowed_at) / self._every, _BURST)
        self._allowed_at = now
        if self._answers:
            listed = set(map(_key, jobs))
            self._answers = {key: gpus for key, gpus in self._answers.items() if key in listed}
        changed = {job.host for job in ended if job.host}
        true = self._running(jobs, changed, cluster) | self._pending(jobs, cluster)
        counted = list(jobs)
        for index, gpus in true.items():
            counted[index] = jobs[index]._replace(gpus=gpus)
        return counted

    def _running(
        self, jobs: Sequence[Job], changed: set[str], cluster: nodes.Cluster
    ) -> dict[int, Optional[int]]:
        booked = cluster.whole_gpus
        hosts = {index: list(job.hosts) for index, job in enumerate(jobs) if job.hosts}
        hosts = {i: names for i, names in hosts.items() if not booked.keys().isdisjoint(names)}
        sharers = Counter(name for names in hosts.values() for name in names)
        cpus_used = {node.name: node.cpus_used for node in cluster.nodes}
        true: dict[int, Optional[int]] = {}
        unclaimed = _Unclaimed(booked)
        for index, names in hosts.items():
            job = jobs[index]
            is_alone = all(sharers[name] == 1 and name not in changed for name in names)
            # The CPUs agree only if the lists of nodes and of jobs saw the same thing.
            has_all_cpus = job.cpus == sum(cpus_used.get(name, 0) for name in names)
            on_its_nodes = sum(booked.get(name, 0) for name in names)
            if is_alone and has_all_cpus:
                true[index] = on_its_nodes
                unclaimed.update(dict.fromkeys(names, 0))
                continue
            if (
                has_all_cpus
                and job.state is JobState.RUNNING
                and 0 < (job.gpus or 0) < on_its_nodes
            ):
                self._ask(job)  # It may be exclusive, beside a job that is suspended.
            if (answer := self._answers.get(_key(job))) is not None:
                true[index] = answer
            unclaimed.take(names, answer or job.gpus or 0)
        # A job need not have as many on each of its nodes, but that evens out over all nodes.
        if sum(unclaimed.values()) < 0.5:
            return true
        suspects = {
            index: names
            for index, names in hosts.items()
            if index not in true and not jobs[index].gpus and changed.isdisjoint(names)
        }
        for index, names in suspects.items():
            if unclaimed.on_all(names) and (answer := self._ask(jobs[index])) is not None:
                true[index] = answer
                unclaimed.take(names, answer)
        left = {i: names for i, names in suspects.items() if i not in true}
        return true | _by_elimination(left, unclaimed)

    def _pending(self, jobs: Sequence[Job], cluster: nodes.Cluster) -> dict[int, Optional[int]]:
        """Find the GPUs of pending jobs that show none, in partitions where all nodes have some."""
        with_gpus = cluster.whole_gpus.keys()
        gpu_queues = {q.name for q in cluster.queues if q.nodes and with_gpus >= set(q.nodes)}
        suspects = {
            index: job
            for index, job in enumerate(jobs)
            if job.gpus == 0 and job.state is JobState.PENDING and gpu_queues.issuperset(job.queues)
        }
        true = {index: self._ask(job, spare=_BURST // 2) for index, job in suspects.items()}
        # Whoever has one such job may have more, so those not yet asked about are unknown.
        users = {job.user for job in jobs if job.gpus == 0 and self._answers.get(_key(job))}
        return {
            index: true[index]
            for index, job in suspects.items()
            if true[index] or (job.user in users and _key(job) not in self._answers)
        }

    def _ask(self, job: Job, spare: int = 0) -> Optional[int]:
        """Ask scontrol for a job's GPUs, if the allowance of questions permits.

        `spare` is how much of the allowance must be left for running jobs.
        """
        if self._allowance >= 1 + spare and _key(job) not in self._answers:
            self._allowance -= 1
            what = ("--details", "show", "job", str(job.serial))
            try:
                output = self._runner.run(scontrol.command(f"{REPLY}{job.serial}", *what))
                self._answers[_key(job)] = _gpus(job, output)
            except (Error, ValueError):
                # It may have just left the list. Whatever the cause, one wait in a poll is enough.
                self._allowance = 0
        return self._answers.get(_key(job))


def _by_elimination(
    suspects: Mapping[int, Sequence[str]], unclaimed: _Unclaimed
) -> dict[int, Optional[int]]:
    """The only suspect on its nodes holds what is unclaimed there. Of several, it is not known."""
    possible = {index: hosts for index, hosts in suspects.items() if unclaimed.on_all(hosts)}
    rivals = Counter(host for hosts in possible.values() for host in hosts)
    found: dict[int, Optional[int]] = {}
    for index, hosts in possible.items():
        is_alone = all(rivals[host] == 1 for host in hosts)
        found[index] = round(sum(unclaimed[host] for host in hosts)) if is_alone else None
    return found


def _key(job: Job) -> _Key:
    return job.serial, job.submitted, job.started


def redact(output: bytes) -> bytes:
    """Keep only the fields that are read, since the others tell a job's command line."""
    return b" ".join(map(b"=".join, _FIELD.findall(output))) + b"\n"


def _gpus(job: Job, output: bytes) -> Optional[int]:
    """Read a job's GPUs from scontrol's record of it.

    A job's name can imitate a field, so one that has several values is not known.
    """
    values = defaultdict(set)
    # The record of an array's pending tasks comes with those of the tasks that have started.
    for key, value in _FIELD.findall(output):
        values[key.decode()].add(value.decode(errors="replace"))
    if job.state is not JobState.PENDING:
        return tres.gres_gpus(*values["JOB_GRES"]) if len(values["JOB_GRES"]) == 1 else None
    if len(values["NumTasks"]) == len(values["NtasksPerTRES"]) == 1:
        tasks, each = tres.count(*values["NumTasks"]), tres.count(*values["NtasksPerTRES"])
        return math.ceil(tasks / each) if each else None
    return None
