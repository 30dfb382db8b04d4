"""What a pending job asks for, from squeue's fields. Each amount is the least that it can get."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.values import duration, or_none
from gmond_batch.backends.slurm import tres
from gmond_batch.backends.why.request import CPU, GPU, MEMORY, Chunk, Request, amounts
from gmond_batch.limits import MIB
from gmond_batch.system import hostlist

#: A job's fields, by squeue's names for them. One that is unset or unknown is empty or missing.
Row = Mapping[str, str]

#: Two resources that Slurm does not name: whole cores, and the shards that one card has left.
CORE, CARD_SHARDS = "core", "shard/card"

UNSET = ("", "(null)", "N/A", "*")


class Ask(NamedTuple):
    reason: str
    user: str
    #: The user's number. A poll does not ask for it.
    uid: str
    account: str
    qos: str
    partitions: tuple[str, ...]
    #: Its time limit, or `None` if it has none, and its --time-min in minutes.
    minutes: Optional[int]
    time_min: Optional[int]
    #: The upper end of its --nodes, which a poll does not see.
    upper_nodes: Optional[int]
    #: In bytes, if its memory is known to go by its CPUs, which a poll does not see either.
    memory_per_cpu: int
    #: Its TRES as it was submitted, with memory in MiB.
    typed: Mapping[str, int]
    request: Request
    #: Whether Slurm books it all the CPUs of its nodes, and all their memory.
    whole_nodes: bool
    whole_memory: bool
    constraint: str
    excluded: tuple[str, ...]
    #: The nodes that it names, if it may use no others.
    only: tuple[str, ...]

    @property
    def least_minutes(self) -> Optional[int]:
        """The least to which Slurm may cut its time limit."""
        return self.time_min or self.minutes


def clean(row: Row) -> dict[str, str]:
    return {field: "" if value in UNSET else value for field, value in row.items()}


def parse(row: Row, *, books_memory: bool, shards_on_one_card: bool) -> Ask:
    """Read what a pending job asks for from its row of squeue.

    The two flags are the site's settings. Raises `ValueError` for a field that is garbled.
    """
    typed = {
        name: tres.size(text, bare=MIB) // MIB if name == "mem" else tres.size(text)
        for name, text in tres.amounts(row.get("tres-alloc", "")).items()
        if text
    }
    partitions = tuple(filter(None, row["Partition"].split(",")))
    # squeue's NumNodes is an estimate, which can be too high.
    nodes = max(typed.get("node", 1), 1)
    tasks = _number(row, "NumTasks")
    total, each_node, each_task = _generic_resources(row, typed, nodes, tasks)
    if shards_on_one_card and each_node["shard"]:
        each_node[CARD_SHARDS] = each_node["shard"]

    total[CPU], each_node[CPU] = typed.get("cpu", 1), 1
    # Slurm raises these to suit the MaxMemPerCPU of whichever partition it has last tried.
    if len(partitions) == 1:
        each_node[CPU] = _number(row, "MinCpus") or 1
        # With -n4 --ntasks-per-node=3 each node must offer 3 CPUs, but 24.11 books 1 on the last.
        full_nodes = nodes if tasks <= nodes else 1
        total[CPU] = max(total[CPU], _number(row, "NumCPUs"), each_node[CPU] * full_nodes)
        if tasks * _number(row, "cpus-per-task") <= total[CPU]:  # Not so with --overcommit.
            each_task[CPU] = _number(row, "cpus-per-task")
    if threads := _number(row, "Threads"):
        total[CORE] = math.ceil(typed.get("cpu", 1) / threads)

    least_memory = tres.size(row["MinMemory"], bare=MIB) if row.get("MinMemory") else None
    if least_memory:
        # MinMemory is for each node, CPU or GPU, and squeue does not say which.
        total[MEMORY] = typed.get("mem", 0) * MIB
        each_node[MEMORY] = min(least_memory, total[MEMORY])
        if total[MEMORY] == least_memory * typed.get("cpu", 0) and typed.get("cpu") == total[CPU]:
            each_task[MEMORY] = least_memory * each_task[CPU]
    else:
        typed.pop("mem", None)  # For --mem=0 that is the size of some node.

    whole_nodes = row.get("Exclusive") in ("NODE", "TOPO")
    named = tuple(hostlist.expand(row.get("ReqNodes", "")))
    most_nodes = _most_nodes(row, nodes, tasks)
    has_chunks = tasks > 1 and any(each_task.values())
    return Ask(
        reason=row.get("Reason", ""),
        user=row.get("UserName", ""),
        uid=row.get("UserID", ""),
        account=row.get("Account", ""),
        qos=row.get("QOS", ""),
        partitions=partitions,
        minutes=_minutes(row.get("TimeLimit", "")),
        time_min=_minutes(row.get("MinTime", "")),
        upper_nodes=_number(row, "MostNodes") or None,
        memory_per_cpu=tres.size(row.get("MemoryPerCPU", "0"), bare=MIB),
        typed=typed,
        request=Request(
            total=amounts(total),
            each_node=amounts(each_node),
            chunks=(Chunk(tasks, amounts(each_task)),) if has_chunks else (),
            least_nodes=nodes,
            most_nodes=most_nodes,
            # From 24.11 a job may name more nodes than it takes.
            named=named if len(named) <= nodes else (),
            exclusive=whole_nodes or (books_memory and least_memory == 0),
        ),
        whole_nodes=whole_nodes,
        whole_memory=books_memory and least_memory == 0,
        constraint=row.get("Feature", ""),
        excluded=tuple(hostlist.expand(row.get("ExcNodes", ""))),
        only=named if most_nodes and len(named) >= most_nodes else (),
    )


def _generic_resources(
    row: Row, typed: Mapping[str, int], nodes: int, tasks: int
) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """The GRES that a job needs in all, on each node, and for each task."""
    per_job, per_node, per_task, per_socket = (
        Counter(dict(gres_amounts(row.get(f"tres-per-{unit}", ""))))
        for unit in ("job", "node", "task", "socket")
    )
    each_node = per_node | per_task | per_socket
    total = per_job | Counter({name: amount * nodes for name, amount in each_node.items()})
    total |= Counter({name: amount * tasks for name, amount in per_task.items()})
    for name, amount in typed.items():
        if name.partition(":")[0] == f"gres/{GPU}":
            total |= Counter({name.removeprefix("gres/").lower(): amount})
    # A type says more than its plain name, so its shortage is the one to report.
    return Counter(dict(sorted(total.items(), reverse=True))), each_node, per_task


def gres_amounts(gres: str) -> Iterator[tuple[str, int]]:
    """Each GRES of a list by its name, and again as `name:type` if it has a type."""
    found: Counter[str] = Counter()
    for entry in tres.gres_entries(gres):
        if entry.name != "cpu" and "/" not in entry.name:
            if entry.type:
                found[f"{entry.name}:{entry.type}".lower()] += entry.amount
            found[entry.name.lower()] += entry.amount
    yield from found.items()


def _most_nodes(row: Row, nodes: int, tasks: int) -> Optional[int]:
    if stated := _number(row, "MostNodes"):
        return max(stated, nodes)
    # Each node runs a task, but a job that asks for --gpus gets as many tasks as it needs nodes.
    if tasks and "tres-per-job" in row and not row["tres-per-job"]:
        return max(tasks, nodes)
    return None


def _number(row: Row, field: str) -> int:
    return or_none(tres.count, row.get(field)) or 0


def _minutes(text: str) -> Optional[int]:
    return (math.ceil(duration(text) / 60) or None) if text[:1].isdigit() else None


def license_choices(text: str) -> tuple[tuple[str, int], ...]:
    """The seats of `a:2|b`, of which one licence is enough. Any other form gives nothing."""
    found = re.findall(r"([^|:]+)(?::(\d{1,10}))?", text) if "|" in text else ()
    return tuple((name, int(seats or 1)) for name, seats in found)


def simple_constraint(text: str) -> Optional[tuple[frozenset[str], bool]]:
    """The features of `a&b` or of `a|b`, and whether one is enough. Other forms give `None`."""
    if re.fullmatch(r"\[[\w.:|-]+\]", text):  # The nodes must also agree on which they have.
        text = text[1:-1]
    if not re.fullmatch(r"[\w.:-]+(?:(?:[&,][\w.:-]+)*|(?:\|[\w.:-]+)*)", text):
        return None
    return frozenset(re.split("[&,|]", text)), "|" in text
