"""The limits on running jobs that stop a job from starting, with what is used of each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.pbs.values import size
from gmond_batch.model import Job, JobState, Snapshot
from gmond_batch.system import words

#: `[u:ann=5]`: for all together, or for a user, a group or a project.
_ENTRY = re.compile(r'\[ *([ougp]) *: *"?([^=\]"]+?)"? *= *([^\]\s]+) *\]')
#: The older attributes, each with the entry that means the same.
_OLDER = {
    "max_running": ("o", "PBS_ALL"),
    "max_user_run": ("u", "PBS_GENERIC"),
    "max_user_res": ("u", "PBS_GENERIC"),
    "max_group_run": ("g", "PBS_GENERIC"),
    "max_group_res": ("g", "PBS_GENERIC"),
}
_KINDS = {"u": "user", "g": "group", "p": "project"}


class Resource(NamedTuple):
    #: What one task holds of it, if the list of jobs tells.
    held: Callable[[Job], Optional[float]]
    parse: Callable[[str], int]
    spell: Callable[[float], str]


class Reached(NamedTuple):
    sentence: str
    #: Whether the job alone asks for more than is allowed.
    for_good: bool = False


def resources(gpu_resource: str, word: int) -> dict[str, Resource]:
    """Those that we can count, by name. A limit that names none counts jobs."""
    return {
        "": Resource(lambda _: 1, natural, lambda n: words.count(n, "running job")),
        "ncpus": Resource(lambda job: job.cpus, natural, lambda n: words.count(n, "CPU")),
        gpu_resource: Resource(lambda job: job.gpus, natural, lambda n: words.count(n, "GPU")),
        "mem": Resource(
            lambda job: job.memory,
            lambda text: size(text, word),
            lambda n: f"{words.size(n)} of memory",
        ),
    }


class Judge:
    """`record` is the job's attributes."""

    def __init__(
        self, job: Job, record: Mapping[str, str], snapshot: Snapshot, known: Mapping[str, Resource]
    ) -> None:
        self._job = job
        self._snapshot = snapshot
        self._known = known
        self._comment = record.get("comment", "").lower()
        self._names = {"u": job.user, "g": record.get("egroup"), "p": record.get("project")}

    def reached(self, settings: Mapping[str, str], queue: Optional[str]) -> Iterator[Reached]:
        """Those among a queue's settings, or with `queue` as `None` among the server's."""
        for key, text in settings.items():
            attribute, _, resource = key.partition(".")
            if attribute in _OLDER:
                entries = {_OLDER[attribute]: text}
            elif attribute in ("max_run", "max_run_res"):
                entries = {(kind, name): value for kind, name, value in _ENTRY.findall(text)}
            else:
                continue
            for kind in "ougp":
                # An entry that names someone overrides the generic one.
                names = (self._names.get(kind), "PBS_GENERIC", "PBS_ALL")
                value = next((entries[kind, n] for n in names if n and (kind, n) in entries), None)
                if value and (found := self._judge(key, kind, resource, value, queue)):
                    yield found

    def _judge(
        self, key: str, kind: str, name: str, value: str, queue: Optional[str]
    ) -> Optional[Reached]:
        whom = "all users together"
        if kind in _KINDS:
            whom = (
                f"{_KINDS[kind]} {self._names[kind]}" if self._names[kind] else f"a {_KINDS[kind]}"
            )
        setter = f"Queue {queue}" if queue else "The server"
        rule = f"{setter} limits {whom} to"
        resource = self._known.get(name)
        allowed = resource and or_none(resource.parse, value)
        asked = resource and resource.held(self._job)
        if resource is None or allowed is None or asked is None:
            text = f"{rule} {value} of {name or 'its jobs'} ({key})."
            return Reached(text) if self._is_named(kind, name, queue) else None
        rule = f"{rule} {resource.spell(allowed)} ({key})"
        request = (
            f"this job asks for {resource.spell(asked)}" if name else "this job would be one more"
        )
        if asked > allowed:
            # A limit of no jobs at all is how a queue is paused.
            return Reached(f"{rule}, and {request}.", for_good=bool(name))
        used = self._used(resource, kind, queue)
        if used is None:
            text = f"{rule}; {request}, and what the others use is not known."
            return Reached(text) if self._is_named(kind, name, queue) else None
        if not asked or used + asked <= allowed:
            return None
        return Reached(f"{rule}; in use: {resource.spell(used)}, and {request}.")

    def _used(self, resource: Resource, kind: str, queue: Optional[str]) -> Optional[float]:
        """The list of jobs tells no groups or projects, and may lack other users' jobs."""
        if kind in "gp" or (kind == "o" and self._snapshot.jobs_error):
            return None
        return sum(
            (resource.held(other) or 0) * other.tasks
            for other in self._snapshot.jobs or ()
            if other.state is JobState.RUNNING
            and (queue is None or queue in other.queues)
            and (kind == "o" or other.user == self._job.user)
        )

    def _is_named(self, kind: str, resource: str, queue: Optional[str]) -> bool:
        """Whether the scheduler's comment blames such a limit."""
        said = set(re.findall(r"[\w-]+", self._comment.replace("per-", "")))
        blamed = next((letter for letter, word in _KINDS.items() if word in said), "o")
        return (
            "limit" in said
            and blamed == kind
            and ("queue" in said) == (queue is not None)
            and (resource.lower() in said if resource else "resource" not in said)
        )
