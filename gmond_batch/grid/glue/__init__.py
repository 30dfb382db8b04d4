"""A BDII plugin in place of info-dynamic-pbs: a Snapshot, seen as GLUE 1 and GLUE 2 attributes."""

from __future__ import annotations

import time
from collections.abc import Sequence

from gmond_batch import backends
from gmond_batch.errors import ReplyError
from gmond_batch.grid.glue import accelerators, attributes, probe, static
from gmond_batch.grid.glue.config import Config
from gmond_batch.grid.glue.deadline import Deadline
from gmond_batch.grid.glue.log import Warn
from gmond_batch.grid.glue.output import Update, as_ldif
from gmond_batch.model import Snapshot

__all__ = ["report"]

#: The parts of a poll that only refine the free CPUs, so that a run can do without them.
_DISPENSABLE = {"node settings"}


def report(config: Config, warn: Warn) -> str:
    """The plugin's whole output. Raises `errors.Error`, and never returns a part for the whole."""
    began = time.time()
    deadline = Deadline(config.read_timeout, config.settings)
    entries = static.find(config.ldif_dir, config.kinds, warn)
    interface_off = probe.says_off(config.probe, deadline, warn)
    snapshot = _poll(config, deadline, warn)
    gpus = None
    if config.glue_2_1 and any(entry.kind is not static.Kind.CE for entry in entries):
        gpus = accelerators.count(snapshot, config, deadline, warn)
    view = attributes.View(snapshot, began, interface_off, gpus)
    updates = [Update(entry, view.values(entry)) for entry in entries]
    _warn_of_gaps(updates, snapshot, config, warn)
    return as_ldif(updates)


def _poll(config: Config, deadline: Deadline, warn: Warn) -> Snapshot:
    if config.is_live:
        backend = backends.create(config.backend, deadline.runner(), config.settings)
    else:
        backend = backends.connect(config.settings)[config.backend]
    snapshot = backend.poll(backends.Scope(jobs=False, limits=True, extras=False))
    failures = dict(snapshot.errors)
    for part in _DISPENSABLE & failures.keys():
        warn(f"{part}: {failures.pop(part)}")
    # The other parts of this scope bear on the limits, and none may pass for "no limit".
    if failures:
        raise ReplyError("; ".join(dict.fromkeys(failures.values())))
    # We asked for no jobs, so whatever hides them hides queues too.
    if snapshot.jobs_error:
        raise ReplyError(snapshot.jobs_error)
    for warning in snapshot.warnings:
        warn(warning)
    if snapshot.skipped:
        warn(f"{snapshot.skipped} of the scheduler's records cannot be read and are left out")
    return snapshot


def _warn_of_gaps(
    updates: Sequence[Update], snapshot: Snapshot, config: Config, warn: Warn
) -> None:
    queues = {queue.name: queue for queue in snapshot.queues}
    for name in sorted({update.entry.queue for update in updates if update.entry.queue}):
        if name not in queues:
            warn(f"the {config.backend} server has no queue {name}; it is published as draining")
        elif queues[name].limits is None:
            warn(f"the limits of queue {name} are not known; the static values stand")
    if not snapshot.version:
        warn(f"the {config.backend} server gives no version; the static value stands")
    dropped = {
        name
        for entry, values in updates
        for name in values
        # Without GLUE 2.1 the accelerator attributes are there for form's sake.
        if name.lower() not in entry.attributes and (config.glue_2_1 or "Accelerator" not in name)
    }
    if dropped:
        warn(f"a BDII drops what a static entry lacks: {', '.join(sorted(dropped))}")
