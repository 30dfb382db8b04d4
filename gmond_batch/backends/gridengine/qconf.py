"""Asking qconf: every ten minutes, and as soon as another reply contradicts what it said."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.base import Backend
from gmond_batch.backends.gridengine import config, limits, rules
from gmond_batch.backends.gridengine.config import GLOBAL, Consumable, HostLimits
from gmond_batch.backends.gridengine.hosts import ExecHost
from gmond_batch.backends.parts import RETRY
from gmond_batch.errors import ReplyError
from gmond_batch.model import Queue
from gmond_batch.runner import Command, NotRecorded

#: The readings that a poll needs fail under this one name, since they do so together as a rule.
PART = "qconf"
_EVERY = 600
#: qconf stops at a host whose name does not resolve, so each of them costs another run.
_MOST_RUNS = 20

_Surprises = set[tuple[str, str, float]]


class Complexes(NamedTuple):
    #: `None` if the cell has no such consumable.
    gpu: Optional[Consumable]
    by_name: Mapping[str, config.Complex]


class Configuration:
    """Caches what qconf says. `command(name, *arguments)` makes a command of qconf."""

    def __init__(self, backend: Backend, command: Callable[..., Command]) -> None:
        self._runner = backend.runner
        self._gpu_resource = backend.settings.gpu_resource or "gpu"
        self._command = command
        self._queue_gpus = backend.part(PART, self._read_queue_gpus, _EVERY, keep=True)
        self._hosts = backend.part(PART, self._read_hosts, _EVERY, keep=True)
        self._complexes = backend.part(PART, self._read_complexes, _EVERY, keep=True)
        self._limits = backend.part("queue limits", self._read_limits, _EVERY)
        self._rules = backend.part(
            "queue rules", partial(rules.read, self._runner, command), _EVERY
        )
        #: The queue instances that there were when the rules were last read.
        self._rules_cover: set[tuple[str, str]] = set()
        #: The consumable that the hosts were last read for, and the queues.
        self._hosts_gpu: Optional[Consumable] = None
        self._queues_gpu: Optional[Consumable] = None
        #: The disagreements that asking qconf again did not remove, such as a reservation's.
        self._explained: _Surprises = set()
        #: The hosts that qconf would not show at the last reading.
        self._refused: list[str] = []

    def complexes(self) -> Optional[Complexes]:
        return self._complexes.get()

    def hosts(
        self, found: Sequence[ExecHost], gpu: Optional[Consumable], shared_left: Optional[float]
    ) -> Mapping[str, HostLimits]:
        """The limits of the hosts that qconf shows, and of `global`."""
        surprises = _surprises(found, shared_left, self._hosts.value or {})
        changed = gpu != self._hosts_gpu or not surprises <= self._explained
        known = self._hosts.get(found, gpu, max_age=0 if changed else None) or {}
        if changed:
            self._hosts_gpu, self._explained = gpu, _surprises(found, shared_left, known)
        if not self._hosts.error:
            return known
        outdated = {name for name, _, _ in surprises}
        return {name: each for name, each in known.items() if name not in outdated}

    def warnings(self) -> tuple[str, ...]:
        if not self._refused:
            return ()
        first, *others = self._refused
        more = f" and {len(others)} more" if others else ""
        return (
            f"qconf -se refuses {first}{more}, as it does a host whose name no longer resolves; "
            "qhost's figures stand in",
        )

    def queue_gpus(self, gpu: Optional[Consumable], *, fresh: bool = False) -> config.Amounts:
        """The GPUs of each queue instance that has an amount of its own."""
        changed = fresh or gpu != self._queues_gpu
        self._queues_gpu = gpu
        return self._queue_gpus.get(gpu, max_age=0 if changed else None) or {}

    def job_rules(self, queues: Sequence[Queue]) -> Optional[rules.Rules]:
        instances = {(queue.name, host) for queue in queues for host in queue.nodes or ()}
        is_new, self._rules_cover = not instances <= self._rules_cover, instances
        return self._rules.get(queues, max_age=RETRY if is_new else None)

    def with_limits(self, queues: Sequence[Queue]) -> list[Queue]:
        """Add their limits to the queues. Those stay `None` if they cannot be read."""
        is_new = any(queue.name not in (self._limits.value or {}) for queue in queues)
        known = self._limits.get(queues, max_age=0 if is_new else None) or {}
        return [limits.copied(known.get(queue.name), queue) for queue in queues]

    def _read_complexes(self) -> Complexes:
        listed = self._runner.run(self._command("complexes", "-sc"))
        return Complexes(
            config.consumable(listed, self._gpu_resource), config.all_complexes(listed)
        )

    def _read_hosts(
        self, found: Sequence[ExecHost], gpu: Optional[Consumable]
    ) -> dict[str, HostLimits]:
        # A host whose name is gone reports no load either, so those come last.
        wanted = [host.name for host in found if host.reports_load]
        wanted += [GLOBAL, *(host.name for host in found if not host.reports_load)]
        known: dict[str, HostLimits] = {}
        for run in range(1, _MOST_RUNS + 1):
            name = "host-config" if run == 1 else f"host-config-{run}"
            arguments = [word for host in wanted for word in ("-se", host)]
            try:
                result = self._runner.attempt(self._command(name, *arguments))
            except NotRecorded:
                break
            said = set(re.findall(r"[\w.-]+", result.stderr.decode(errors="replace")))
            refused = {host for host in wanted if host in said and host != GLOBAL}
            known |= config.host_limits(result.stdout if refused else result.checked(), gpu)
            wanted = [host for host in wanted if host not in known and host not in refused]
            # An older recording does not have `global`.
            if not refused and (lacking := set(wanted) - {GLOBAL}):
                raise ReplyError(f"qconf's output is cut short: it lacks the host {min(lacking)}")
            if not refused or not wanted:
                break
        self._refused = [host.name for host in found if known and host.name not in known]
        # A host that is gone may still hold jobs, and then qhost does not tell its GPUs.
        earlier = self._hosts.value or {}
        return known | {name: earlier[name] for name in self._refused if name in earlier}

    def _read_queue_gpus(self, gpu: Optional[Consumable]) -> config.Amounts:
        if gpu is None:
            return {}
        names = config.queues_that_set(self._show_queues("gpu-queues", "*"), gpu)
        if not names:
            return {}
        instances = self._show_queues("gpu-instances", ",".join(f"{name}@*" for name in names))
        return config.instance_amounts(instances, gpu)

    def _read_limits(self, queues: Sequence[Queue]) -> dict[str, Queue]:
        return {queue.name: queue for queue in limits.read(self._show_queues, queues)}

    def _show_queues(self, name: str, pattern: str) -> bytes:
        return self._runner.run(self._command(name, "-sq", pattern))


def _surprises(
    found: Sequence[ExecHost], shared_left: Optional[float], known: Mapping[str, HostLimits]
) -> _Surprises:
    """Where qhost disagrees with what qconf last said, as after a change to a host."""
    surprises = set()
    if shared_left is not None:
        shared = (known[GLOBAL].gpus or 0) if GLOBAL in known else 0
        if shared_left > shared or (shared_left < shared and not any(host.used for host in found)):
            surprises.add((GLOBAL, "gpus", shared_left))
    for host in found:
        given, used = known.get(host.name), host.used
        if given is None:
            surprises.add((host.name, "new", 0.0))
            continue
        gpus = given.gpus or 0
        for name, left in host.left.items():
            if name == "slots":
                if left + used != given.slots:
                    surprises.add((host.name, name, left + used))
            elif left > gpus or (left < gpus and not used):
                surprises.add((host.name, name, left))
        if given.slots is not None and "slots" not in host.left:
            surprises.add((host.name, "unlimited", 0.0))
    return surprises
