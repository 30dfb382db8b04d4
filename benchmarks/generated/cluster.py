"""A made-up cluster of any size, and the files of its recording."""

import json
from collections import defaultdict
from typing import NamedTuple, Optional

CLOCK = 1_800_000_000
SERVER = "head.example.org"
CPUS = 32
QUEUES = ("short", "medium", "long", "grid", "test")


class Planned(NamedTuple):
    number: int
    state: str
    user: str
    queue: str
    cpus: int
    submitted: int
    #: Its node and its first slot there, if it runs.
    node: Optional[str]
    slot: int


def plan(jobs, nodes):
    """Up to two jobs in five run, on up to nine nodes in ten. One in seven of the rest is held."""
    node = slot = 0
    for number in range(jobs):
        cpus = (1, 1, 2, 4, 1, 8, 1)[number % 7]
        if slot + cpus > CPUS:
            node, slot = node + 1, 0
        runs = number < jobs * 0.4 and node < nodes * 0.9
        yield Planned(
            number=number,
            state="R" if runs else "H" if number % 7 == 3 else "Q",
            user=f"user{number // 11 % 300:03}",
            queue=QUEUES[number // 11 % len(QUEUES)],
            cpus=cpus,
            submitted=CLOCK - 100 - jobs + number,
            node=node_name(node) if runs else None,
            slot=slot,
        )
        slot += cpus * runs


def node_name(index):
    return f"node{index:05}"


def hosts(planned, count):
    """Each node's name, its jobs, and its state if it is out."""
    running = defaultdict(list)
    for job in planned:
        running[job.node].append(job)
    for index in range(count):
        name = node_name(index)
        yield name, running[name], {48: "offline", 49: "down"}.get(index % 50)


def write(path, head, records, tail=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="ascii") as file:
        file.write(head)
        file.writelines(records)
        file.write(tail)


def finish(folder, backend, notes=None):
    """Write the manifest, which names each file of the folder as a reply."""
    names = [path.name for path in folder.iterdir() if path.name != "recording.json"]
    replies = {name: {"file": name, "notes": (notes or {}).get(name, {})} for name in names}
    manifest = {"format": 1, "backend": backend, "clock": CLOCK, "replies": replies}
    (folder / "recording.json").write_text(json.dumps(manifest, indent=1))
    return folder
