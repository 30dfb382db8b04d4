"""What is left of the budgets and limits that apply to a user's jobs taken together."""

from __future__ import annotations

import pwd
from collections.abc import Iterator
from typing import Optional

from gmond_batch.backends.slurm import scontrol, table
from gmond_batch.backends.slurm.why import in_force
from gmond_batch.backends.slurm.why.accounting import Accounting
from gmond_batch.backends.slurm.why.in_force import Holder, Limit
from gmond_batch.errors import CommandError
from gmond_batch.limits import MIB
from gmond_batch.model.history import Allowance
from gmond_batch.runner import Command, Runner

_PATIENCE = 10
_NOUNS = {"cpu": "CPU", "node": "node", "gres/gpu": "GPU", "billing": "billing unit"}


def read(runner: Runner, user: str) -> list[Allowance]:
    accounting = Accounting(runner)
    found: dict[tuple[str, str], Allowance] = {}
    for holder in _holders(runner, user):
        for limit in in_force.all_limits(holder, accounting):
            if allowance := _allowance(limit):
                found.setdefault((allowance.holder, allowance.setting), allowance)
    if accounting.error:
        raise accounting.error
    return sorted(found.values(), key=lambda each: (not each.is_budget, each.holder, each.setting))


def _holders(runner: Runner, user: str) -> Iterator[Holder]:
    """Yield each combination of account, QOS and partition's QOS that the user's jobs can have."""
    argv = ["sacctmgr", "--noheader", "--parsable2", "show", "associations", f"users={user}"]
    argv.append("format=User,Account,Partition,QOS")
    reply = runner.run(Command("own associations", argv, table.ENVIRONMENT, timeout=_PATIENCE))
    try:
        partitions = scontrol.partitions(runner)
    except CommandError:  # PrivateData hides them.
        partitions = {}
    # One partition stands for all that have its QOS.
    by_qos = {record.get("QoS", "").replace("N/A", ""): name for name, record in partitions.items()}
    uid = _uid(user)
    for line in reply.decode(errors="replace").splitlines():
        name, account, partition, allowed = [*line.split("|"), "", "", ""][:4]
        if name != user:
            continue
        for qos in allowed.split(","):
            for partition_qos, other in (by_qos or {"": ""}).items():
                yield Holder(user, uid, account, qos, partition or other, partition_qos)


def _uid(user: str) -> str:
    try:
        return str(pwd.getpwnam(user).pw_uid)
    except KeyError:
        return user


def _allowance(limit: Limit) -> Optional[Allowance]:
    """Return `None` for a limit on each single job, of which nothing is used up."""
    if limit.key.endswith(("PJ", "PN")):
        return None
    noun = _NOUNS.get(limit.resource, limit.resource.removeprefix("gres/"))
    unit, scale = f"{noun}s", 1.0
    if limit.key == "GrpWall":
        unit, scale = "hours", 1 / 60
    elif "Mins" in limit.key:
        is_running = "RunMins" in limit.key
        unit, scale = f"{noun.replace('mem', 'MiB')} hours{' booked' * is_running}", 1 / 60
    elif limit.resource == "mem":
        unit, scale = "bytes", MIB
    elif not limit.resource:
        unit = "waiting or running jobs" if "Submit" in limit.key else "running jobs"
    return Allowance(
        holder=limit.holder.removeprefix("its ").partition(",")[0],
        setting=f"{limit.key} {limit.resource}".strip(),
        unit=unit,
        limit=round(limit.allowed * scale, 2),
        used=round(limit.used * scale, 2),
        is_budget=limit.key in ("GrpTRESMins", "GrpWall"),
    )
