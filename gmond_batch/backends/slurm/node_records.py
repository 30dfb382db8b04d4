"""`scontrol show node`, which costs less than sinfo and also tells what is kept for the system.

Nothing in it is escaped. A node's features, kernel, partitions, reason and comment are free texts
that can imitate fields and whole records. So each time is printed with a mark that nobody can
guess, and a reply that could be read in two ways is not used.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Optional

from gmond_batch import limits
from gmond_batch.backends.parsing.records import UNREADABLE
from gmond_batch.backends.parsing.values import range_size
from gmond_batch.backends.slurm import nodes, scontrol, table
from gmond_batch.backends.slurm.nodes import Kept, Listed
from gmond_batch.errors import Error, LimitError, ReplyError
from gmond_batch.runner import Command, Result
from gmond_batch.system import hostlist

_NUMBER = r"(\d{1,20})"
#: Each of these runs of fields stands between two free texts.
_CPUS = re.compile(
    rf"(\S+) (?:\S+ ){{0,3}}?CoresPerSocket={_NUMBER} +CPUAlloc={_NUMBER} "
    rf"(?:CPUEfctv={_NUMBER} )?CPUTot={_NUMBER} ",
    re.ASCII,
)
_GRES = re.compile(
    r" Gres=(\S*) (?:GresDrain=\S* )?(?:GresUsed=(\S*) )?"
    r"(?:NodeAddr=(\S*) )?(?:NodeHostName=(\S*))?"
)
_MEMORY = re.compile(
    rf" RealMemory={_NUMBER} AllocMem={_NUMBER} FreeMem=\S+ Sockets={_NUMBER} Boards=\d+ "
    rf"(?:CoreSpecCount={_NUMBER} )?(?:CPUSpecList=(\S+) )?(?:MemSpecLimit={_NUMBER})? ?"
    r"(?:\w+=\S* +){0,4}?State=(\S+) ",
    re.ASCII,
)
_FEATURES = re.compile(r" AvailableFeatures=(\S*) ActiveFeatures=")
_RESUMES = re.compile(r" ResumeAfterTime=\d")
#: What may follow a reason.
_AFTER_REASON = re.compile(r" (?:Comment|Extra|Instance(?:Id|Type)|ReservationName|TLSCert\w*)=")
#: What stands for a line break in a reason.
_NEW_LINE = " " * 8


class _Record(NamedTuple):
    #: The text up to its first marked time, and the rest. A node that never ran may have no time.
    head: str
    tail: str


def command() -> Command:
    mark = table.draw_separator()
    what = ("--details", "--future", "show", "node")
    return scontrol.command("hosts", *what, time_format=f"%s{mark}", notes={"mark": mark})


class Listing:
    """One reply to `command`."""

    def __init__(self, result: Result) -> None:
        mark = result.reply.notes.get("mark")
        if not mark or not isinstance(mark, str):
            raise ReplyError("the recording lacks the mark of scontrol's times")
        self._mark = mark
        self._text = scontrol.whole_text(result.checked())
        if self._text.count("\nNodeName=") > limits.RECORDS:
            raise LimitError(f"scontrol listed more than {limits.RECORDS:,} records")
        #: The names of all nodes that `cluster` has met, even those that count nowhere.
        self.names: set[str] = set()

    def cluster(self, partitions: Mapping[str, scontrol.Record]) -> Optional[nodes.Cluster]:
        """The nodes and queues, or `None` if there is any doubt of them."""
        try:
            return self._cluster(partitions)
        except (Error, *UNREADABLE):
            return None

    def kept(self) -> dict[str, Kept]:
        """What each node keeps for the system, as far as a doubted reply tells."""
        found: dict[str, Kept] = {}
        for record in self._records():
            try:
                node = self._node(record)
            except UNREADABLE:
                continue
            if record.tail or node.name not in found:
                found[node.name] = node.kept
        if not found and self._text.startswith("NodeName="):
            raise ReplyError("scontrol's output is garbled: no node can be read")
        return found

    def _records(self) -> Iterator[_Record]:
        for text in f"\n{self._text[:-1]}".split("\nNodeName=")[1:]:
            head, mark, rest = text.partition(self._mark)
            yield _Record(head, mark + rest)

    def _cluster(self, partitions: Mapping[str, scontrol.Record]) -> nodes.Cluster:
        members = {name: hosts_of(partition) for name, partition in partitions.items()}
        homes = defaultdict(list)
        for partition, hosts in members.items():
            for host in hosts:
                homes[host].append(partition)
        listed: dict[str, Listed] = {}
        previous = ""
        for record in self._records():
            node = self._node(record)
            if node.name in self.names:
                raise ValueError("a node is listed twice")
            if node.gres_used is None:
                raise ValueError("a record lacks GresUsed")
            if record.head.count(" Gres=") > 1 or record.head.count(" RealMemory=") > 1:
                raise ValueError("a field is listed twice")
            if not record.tail and (" Comment=" in previous or " Extra=" in previous):
                raise ValueError("a record may be part of a comment")
            previous = record.tail or record.head
            self.names.add(node.name)
            if nodes.checked(node) and _is_in(homes.get(node.name), record.head):
                listed[node.name] = node
        if not listed:
            raise ValueError("no node is listed")
        queues = [
            nodes.queue(name, partitions[name]["State"], tuple(h for h in hosts if h in listed))
            for name, hosts in members.items()
        ]
        return nodes.cluster(listed, queues)

    def _node(self, record: _Record) -> Listed:
        head = record.head
        cpus = _CPUS.match(head)
        gres = _GRES.search(head)
        # The features and the kernel come first, so the last of these is the real one.
        memory = _MEMORY.match(head, max(head.rfind(" RealMemory="), 0))
        if not (cpus and gres and memory):
            raise ValueError("a record lacks some of its fields")
        name, cores, used, effective, total = cpus.groups()
        configured, booked, address, host = gres.groups()
        megabytes, allocated, sockets, kept_cores, kept_list, kept_memory, state = memory.groups()
        threads = max(int(total) // (int(sockets) * int(cores) or 1), 1)
        # Before 22.05 there is no CPUEfctv.
        if effective:
            kept_cpus = int(total) - int(effective)
        elif kept_cores:
            kept_cpus = int(kept_cores) * threads
        else:
            kept_cpus = range_size(kept_list) if kept_list else 0
        reason, since, by = self._reason(record)
        features = _FEATURES.search(head)
        return Listed(
            name=name,
            state=state,
            cpus=int(total),
            cpus_used=int(used),
            megabytes=int(megabytes),
            megabytes_used=int(allocated),
            gres=configured,
            gres_used="" if configured in ("", "(null)") else booked,
            kept=Kept(max(kept_cpus, 0), int(kept_memory or 0)),
            reason=reason,
            since=since,
            by=by,
            addresses=(host or "", address or ""),
            features=features[1] if features else None,
            threads=threads,
            resumes=bool(reason and _RESUMES.search(record.tail)),
        )

    def _reason(self, record: _Record) -> tuple[str, Optional[int], str]:
        """Read the text, time and author of `Reason=first line [user@time]        second line`."""
        text = record.head + record.tail
        last_fields, found, reason = text.partition(" CfgTRES=")[2].partition(" Reason=")
        if not found or _AFTER_REASON.search(last_fields):
            return "", None, ""
        first_line, stamped, rest = reason.partition(f"{self._mark}]")
        if not stamped:
            return _AFTER_REASON.split(reason)[0].replace(_NEW_LINE, "\n").rstrip(), None, ""
        first_line, _, stamp = first_line.rpartition(" [")
        by, _, since = stamp.rpartition("@")
        more = _AFTER_REASON.split(rest)[0].rstrip() if rest.startswith(_NEW_LINE) else ""
        return first_line + more.replace(_NEW_LINE, "\n"), int(since[:20]), by


def hosts_of(partition: scontrol.Record) -> list[str]:
    """All the nodes that are configured for a partition, hidden ones too."""
    hosts = partition.get("Nodes", "")
    return [] if hosts == "(null)" else list(dict.fromkeys(hostlist.expand(hosts)))


def _is_in(partitions: Optional[list[str]], head: str) -> bool:
    """Whether a node is in any partition. Its record must name just those that list it."""
    _, found, rest = head.partition(" Partitions=")
    named = rest.partition("  BootTime=")[0] if found else ""
    expected = ",".join(partitions or ())
    if named != expected and sorted(named.split(",")) != sorted(expected.split(",")):
        raise ValueError("a node and the partitions disagree")
    return bool(partitions)
