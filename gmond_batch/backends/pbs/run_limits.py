"""The limits on running jobs that stop a job from starting, with what is used of each."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.parsing.records import Memo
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
_NAMED_GROUP = re.compile(r"for group (\S+)|group (\S+)'s limit")

#: The amount of one resource that running jobs hold, by queue and user. `None` is all.
_Use = defaultdict[tuple[Optional[str], Optional[str]], float]


class Resource(NamedTuple):
    #: The amount that one task holds, if the list of jobs tells.
    held: Callable[[Job], Optional[float]]
    parse: Callable[[str], int]
    spell: Callable[[float], str]


class Reached(NamedTuple):
    sentence: str
    #: Whether the job alone asks for more than is allowed.
    for_good: bool = False


def resources(gpu_resource: str, word: int) -> dict[str, Resource]:
    """Return the resources that we can count, by name. A limit that names none counts jobs."""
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


class Owner(NamedTuple):
    """The facts that decide which limits apply to a job, besides its user and its queue."""

    #: OpenPBS shows a job's group only to managers, but its comment may name the group.
    group: Optional[str]
    project: Optional[str]
    #: The scheduler's comment, if it blames a limit.
    blame: str

    @classmethod
    def of(cls, job: Mapping[str, str]) -> Owner:
        comment = job.get("comment", "")
        if "limit" not in comment:
            return cls(job.get("egroup"), job.get("project"), "")
        named = _NAMED_GROUP.search(comment)
        group = job.get("egroup") or (named and (named[1] or named[2]))
        return cls(group, job.get("project"), comment.lower())


class _Rule(NamedTuple):
    """The entries of one attribute for one kind of owner."""

    key: str
    kind: str
    #: `None` for the server's.
    queue: Optional[str]
    #: The amounts by the owner's name.
    entries: Mapping[str, str]

    @property
    def resource(self) -> str:
        return self.key.partition(".")[2]


class RunLimits:
    """The limits of a server and its queues. `known` has the resources that we can count."""

    def __init__(
        self, server: Mapping[str, str], snapshot: Snapshot, known: Mapping[str, Resource]
    ) -> None:
        self._snapshot = snapshot
        self._known = known
        self._use = Memo(self._count_use)
        common = list(_rules(server, None))
        # A reservation's queue is not listed, and no limit applies to its jobs.
        self._rules = {q.name: [*_rules(q.attributes, q.name), *common] for q in snapshot.queues}

    def apply_in(self, queue: str) -> bool:
        return bool(self._rules.get(queue))

    def reached(self, job: Job, owner: Owner) -> Iterator[Reached]:
        for rule in self._rules.get(job.queues[0], ()):
            name = {"u": job.user, "g": owner.group, "p": owner.project}.get(rule.kind)
            is_blamed = _is_blamed(rule, owner.blame)
            allowed = _allowance(rule, name, is_blamed)
            if allowed and (found := self._judge(job, rule, name, allowed, is_blamed)):
                yield found

    def _judge(
        self, job: Job, rule: _Rule, name: Optional[str], value: str, is_blamed: bool
    ) -> Optional[Reached]:
        setter = f"Queue {rule.queue}" if rule.queue else "The server"
        limits = f"{setter} limits {_whom(rule.kind, name)} to"
        resource = self._known.get(rule.resource)
        allowed = resource and or_none(resource.parse, value)
        asked = resource and resource.held(job)
        if resource is None or allowed is None or asked is None:
            text = f"{limits} {value} of {rule.resource or 'its jobs'} ({rule.key})."
            return Reached(text) if is_blamed else None
        limits = f"{limits} {resource.spell(allowed)} ({rule.key})"
        request = "this job would be one more"
        if rule.resource:
            request = f"this job asks for {resource.spell(asked)}"
        if asked > allowed:
            return Reached(f"{limits}, and {request}.", for_good=True)
        # The list of jobs tells no groups or projects, and may lack other users' jobs.
        if rule.kind in "gp" or (rule.kind == "o" and self._snapshot.jobs_failure):
            text = f"{limits}; {request}, and what the others use is not known."
            return Reached(text) if is_blamed else None
        used = self._use[rule.resource][rule.queue, name]
        if not asked or used + asked <= allowed:
            return None
        return Reached(f"{limits}; in use: {resource.spell(used)}, and {request}.")

    def _count_use(self, resource: str) -> _Use:
        use: _Use = defaultdict(float)
        for job in self._snapshot.jobs or ():
            if job.state is JobState.RUNNING:
                held = (self._known[resource].held(job) or 0) * job.tasks
                for key in product((job.queues[0], None), (job.user, None)):
                    use[key] += held
        return use


def _rules(settings: Mapping[str, str], queue: Optional[str]) -> Iterator[_Rule]:
    for key, text in settings.items():
        attribute = key.partition(".")[0]
        if attribute in _OLDER:
            kind, name = _OLDER[attribute]
            # Torque's schedulers take 0 as no limit.
            if text != "0":
                yield _Rule(key, kind, queue, {name: text})
        elif attribute in ("max_run", "max_run_res"):
            found = _ENTRY.findall(text)
            for kind in dict.fromkeys(kind for kind, _, _ in found):
                yield _Rule(key, kind, queue, {n: value for k, n, value in found if k == kind})


def _allowance(rule: _Rule, name: Optional[str], is_blamed: bool) -> Optional[str]:
    """Return the amount that a rule allows an owner, if it is known.

    An entry that names the owner overrides the generic one, so for an unknown owner neither is
    sure.
    """
    if name in rule.entries:
        return rule.entries[name or ""]
    if name is None and not is_blamed and rule.entries.keys() - {"PBS_GENERIC", "PBS_ALL"}:
        return None
    return rule.entries.get("PBS_GENERIC") or rule.entries.get("PBS_ALL")


def _whom(kind: str, name: Optional[str]) -> str:
    if kind not in _KINDS:
        return "all users together"
    return f"{_KINDS[kind]} {name}" if name else f"a {_KINDS[kind]}"


def _is_blamed(rule: _Rule, comment: str) -> bool:
    """Whether the scheduler's comment blames this rule."""
    said = set(re.findall(r"[\w-]+", comment.replace("per-", "")))
    kind = next((letter for letter, word in _KINDS.items() if word in said), "o")
    return (
        "limit" in said
        and kind == rule.kind
        and ("queue" in said) == (rule.queue is not None)
        and (rule.resource.lower() in said if rule.resource else "resource" not in said)
    )
