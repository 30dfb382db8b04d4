"""The limits of associations and QOSs, and the use that the controller counts against them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.records import Memo, whole_records
from gmond_batch.backends.parsing.values import or_none
from gmond_batch.backends.slurm import scontrol, table, tres
from gmond_batch.errors import Error
from gmond_batch.runner import Command, NotRecorded, Runner

#: Limits by Slurm's keys, such as GrpTRES or MaxJobsPU. `figures` reads one.
Record = Mapping[str, str]

#: After this many filtered queries, one for the whole list costs the controller less.
_MOST_QUERIES = 8
#: Slurm's hierarchies are a few levels deep.
_DEEPEST = 20
#: A frozen slurmdbd keeps sacctmgr for a long time.
_PATIENCE = 10

_PAIR = re.compile(r"(?<![^\s{])(\w+)=([^\s{}]*)")
_ASSOCIATION = re.compile(r"ClusterName=\S* Account=(.*?) UserName=([^\s(]*)\S* Partition=(\S*) ")
#: An entry that has neither a limit nor any use. These are most of each line.
_BLANK = re.compile(r",[^\s,=]+=N\(0\)")
_FIGURES = re.compile(r"(\d{1,20}|N)(?:\((\d{1,20}(?:\.\d+)?)\))?", re.ASCII)


class Qos(NamedTuple):
    name: str
    own: Record
    #: The limits and the use of each account, and of each user by uid.
    accounts: Mapping[str, Record]
    users: Mapping[str, Record]


class QosOptions(NamedTuple):
    """What only sacctmgr tells of a QOS."""

    flags: frozenset[str] = frozenset()
    limit_factor: Optional[float] = None
    usage_factor: float = 1


class Association(NamedTuple):
    account: str
    #: Empty for an account's own limits.
    user: str
    partition: str
    record: Record


class Accounting:
    """Slurm's associations and QOS. Each query is made once, when it is first needed."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._queries = 0
        self._asked: set[tuple[str, ...]] = set()
        self._association_lines: dict[tuple[str, str, str], str] = {}
        self._qos_lines: dict[str, str] = {}
        self._parsed = Memo(_pairs)
        self._parsed_qos = Memo(_qos)
        #: Why a query failed. What it would have told is then unknown.
        self.error: Optional[Error] = None

    @classmethod
    def whole(cls, runner: Runner) -> Accounting:
        """Read every association and QOS at once, for a poll."""
        accounting = cls(runner)
        accounting._queries = _MOST_QUERIES
        accounting._load_associations("", "")
        accounting.qos("")
        if accounting.error:
            raise accounting.error
        return accounting

    def associations(self, account: str, user: str, partition: str = "") -> list[Association]:
        """The user's own association, then its account's, then each parent's, as far as shown."""
        self._load_associations(account, user)
        own = self._association(account, user, partition) or self._association(account, user, "")
        chain = [own] if own else []
        for _ in range(_DEEPEST):
            self._load_associations(account, user)
            parent = self._association(account, "", "")
            if parent is None:
                break
            chain.append(parent)
            account = re.sub(r"\(\d+\)$", "", parent.record.get("ParentAccount", ""))
            if not account:
                break
        return chain

    def qos(self, name: str) -> Optional[Qos]:
        for line in self._lines("qos details", "flags=qos", f"qos={name}"):
            if line.startswith("QOS="):
                self._qos_lines[line[len("QOS=") :].partition("(")[0]] = line
        return self._parsed_qos[self._qos_lines[name]] if name in self._qos_lines else None

    @cached_property
    def options(self) -> Mapping[str, QosOptions]:
        """Each QOS's options by its name. It is empty if the database cannot be asked."""
        argv = ["sacctmgr", "--noheader", "--parsable2", "show", "qos"]
        argv.append("format=Name,Flags,LimitFactor,UsageFactor")
        try:
            reply = self._runner.run(
                Command("qos options", argv, table.ENVIRONMENT, timeout=_PATIENCE)
            )
        except Error:
            return {}
        rows = (line.split("|") for line in reply.decode(errors="replace").splitlines())
        return {row[0]: _options(*row[1:]) for row in rows if len(row) == 4}

    def _association(self, account: str, user: str, partition: str) -> Optional[Association]:
        line = self._association_lines.get((account, user, partition))
        return None if line is None else Association(account, user, partition, self._parsed[line])

    def _load_associations(self, account: str, user: str) -> None:
        """Read the associations of an account and a user, but not those of its parents."""
        filters = (f"accounts={account}", f"users={user}")
        for line in self._lines("associations", "flags=assoc", *filters):
            if head := _ASSOCIATION.match(line):
                self._association_lines[head[1], head[2], head[3]] = line

    def _lines(self, name: str, kind: str, *filters: str) -> Iterator[str]:
        """The reply to a query, or nothing if it was asked before."""
        if (kind,) in self._asked or (kind, *filters) in self._asked:
            return
        if self._queries >= _MOST_QUERIES:
            filters = ()
        self._queries += 1
        self._asked.add((kind, *filters))
        lines = []
        try:
            command = scontrol.command(name, "show", "assoc_mgr", kind, *filters)
            with self._runner.start(command) as reply:
                for piece in whole_records(reply, b"\n", reply.program):
                    # The last item is empty, or a line that was cut short.
                    lines += _BLANK.sub("", piece.decode(errors="replace")).split("\n")[:-1]
        except NotRecorded:
            return
        except Error as error:
            self.error = error
            self._asked.add((kind,))
            return
        yield from lines


def figures(record: Record, key: str) -> Mapping[str, tuple[Optional[int], float]]:
    """The limit and the use under a key, by TRES. A count of jobs or a time has an empty name."""
    return _figures(record.get(key, ""), "TRES" in key)


@lru_cache(maxsize=1024)
def _figures(text: str, is_tres: bool) -> Mapping[str, tuple[Optional[int], float]]:
    entries = tres.amounts(text) if is_tres else {"": text}
    found = {}
    for resource, entry in entries.items():
        # A limit is followed by what is used of it, as in `14(12)`. `N` is no limit.
        if match := _FIGURES.fullmatch(entry):
            found[resource] = (None if match[1] == "N" else int(match[1]), float(match[2] or 0))
    return found


def _options(flags: str, limit_factor: str, usage_factor: str) -> QosOptions:
    usage = or_none(float, usage_factor)
    limit = or_none(float, limit_factor)
    return QosOptions(
        frozenset(flags.split(",")),
        limit if limit and 0 < limit < 1e9 else None,
        1 if usage is None else usage,
    )


def _qos(line: str) -> Qos:
    own, _, rest = line.partition(" Account Limits")
    accounts, _, users = rest.partition(" User Limits")
    name = line[len("QOS=") :].partition("(")[0]
    return Qos(name, _pairs(own), _holders(accounts), _holders(users))


def _pairs(text: str) -> dict[str, str]:
    # A comment comes last, and may imitate a key.
    return dict(_PAIR.findall(text.partition(" Comment=")[0]))


def _holders(text: str) -> dict[str, Record]:
    """Parse the limits of each user or account.

    Users are keyed by uid, and from Slurm 23.02 as `name(uid)`.
    """
    entries = re.findall(r"(?<!\S)(?:[^\s(]+\((\d+)\)|([^\s{}]+))=\{([^{}]*)\}", text)
    return {uid or name: _pairs(limits) for uid, name, limits in entries}
