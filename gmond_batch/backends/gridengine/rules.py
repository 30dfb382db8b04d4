"""Read the rules for starting jobs: the queues' settings, parallel environments and limits."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.gridengine import quotas
from gmond_batch.backends.gridengine.config import ACCESS_LISTS, blocks, listed_names, seconds
from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.errors import ReplyError
from gmond_batch.model import Job, Queue, Snapshot
from gmond_batch.runner import Command, NotRecorded, Runner

Block = Mapping[str, str]

#: The limits that a queue sets on each of its jobs' slots.
QUEUE_LIMITS = tuple(
    f"{side}_{kind}"
    for kind in ("rt", "cpu", "fsize", "data", "stack", "core", "rss", "vmem")
    for side in "sh"
)
_QUEUE_KEYS = ("qtype", "pe_list", "complex_values", *QUEUE_LIMITS, *ACCESS_LISTS)
_USER_NAME = re.compile(r"[\w.-]+")


class Rules(NamedTuple):
    #: The settings of each queue, by its name. A queue whose settings differ by host has them by
    #: `queue@host` instead.
    queues: Mapping[str, Block]
    environments: Mapping[str, Block]
    quota_rules: Sequence[quotas.Rule]
    #: `maxujobs` and `max_aj_instances`. 0 is no limit.
    most_per_user: int
    most_per_array: int
    #: The entries of the access lists that the queues and the quotas name.
    members: Mapping[str, frozenset[str]]

    def has_member(self, access_list: str, user: str) -> Optional[bool]:
        """An entry can also be a Unix `@group` or a pattern, whose members we do not know."""
        entries = self.members.get(access_list)
        if entries is None:
            return None
        if user in entries:
            return True
        return False if all(map(_USER_NAME.fullmatch, entries)) else None

    def of_instance(self, queue: str, host: str) -> Optional[Block]:
        return self.queues.get(queue) or self.queues.get(f"{queue}@{host}")


def read(runner: Runner, qconf: Callable[..., Command], queues: Sequence[Queue]) -> Rules:
    """Ask qconf. `qconf(name, *arguments)` makes its command."""
    settings = _queues(runner.run(qconf("queue-settings", "-sq", "*")))
    uneven = [name for name, block in settings.items() if any("[" in v for v in block.values())]
    settings = {name: block for name, block in settings.items() if name not in uneven}
    if with_hosts := [f"{q.name}@*" for q in queues if q.name in uneven and q.nodes]:
        settings |= _queues(runner.run(qconf("instance-settings", "-sq", ",".join(with_hosts))))
    # Each of these two fails in a cell that has none.
    names = runner.attempt(qconf("environment-names", "-spl")).stdout.decode(errors="replace")
    quota_rules = quotas.rules(runner.attempt(qconf("quota-rules", "-srqs")).stdout)
    environments = {}
    if arguments := [word for name in names.split() for word in ("-sp", name)]:
        listed = blocks(runner.run(qconf("environments", *arguments)), "pe_name")
        environments = {block["pe_name"]: block for block in listed}
    limits = next(blocks(runner.run(qconf("job-limits", "-ssconf", "-sconf")), "#"), {})
    return Rules(
        settings,
        environments,
        quota_rules,
        most_per_user=or_none(natural, limits.get("maxujobs")) or 0,
        most_per_array=or_none(natural, limits.get("max_aj_instances")) or 0,
        members=_read_members(runner, qconf, settings, quota_rules),
    )


def _read_members(
    runner: Runner,
    qconf: Callable[..., Command],
    queues: Mapping[str, Block],
    quota_rules: Sequence[quotas.Rule],
) -> dict[str, frozenset[str]]:
    texts = {block[key] for block in queues.values() for key in ("user_lists", "xuser_lists")}
    names = {name for text in texts for name in listed_names(text)}
    for rule in quota_rules:
        names.update(re.findall(r"@([^,}]+)", rule.filters.get("users", "")))
    output = b""
    if names:
        with contextlib.suppress(NotRecorded):
            output = runner.attempt(qconf("access-lists", "-su", ",".join(sorted(names)))).stdout
    # The last list of a reply that is cut short would lack members.
    whole = blocks(output, "name") if output.endswith(b"\n") and output[-2:] != b"\\\n" else ()
    return {
        block["name"]: frozenset(listed_names(block["entries"]))
        for block in whole
        if block.keys() >= {"name", "entries"}
    }


def with_queue_time_limits(snapshot: Snapshot, rules: Rules) -> Snapshot:
    """Give its queue's `h_rt` to each running job that has asked for no time limit."""

    def limited(job: Job) -> Job:
        host = next(iter(job.hosts), None)
        if host is None or job.time_limit is not None:
            return job
        settings = rules.of_instance(job.queues[0], host) or {}
        return job._replace(time_limit=or_none(seconds, settings.get("h_rt")))

    return replace(snapshot, jobs=[limited(job) for job in snapshot.jobs or ()])


def _queues(output: bytes) -> dict[str, Block]:
    found: dict[str, Block] = {}
    for block in blocks(output, "qname"):
        if not output.endswith(b"\n") or not block.keys() >= {"qname", *_QUEUE_KEYS}:
            raise ReplyError("qconf's output is garbled or cut short: a queue lacks its settings")
        name = f"{block['qname']}@{block['hostname']}" if "hostname" in block else block["qname"]
        found[name] = {key: block[key] for key in _QUEUE_KEYS}
    return found
