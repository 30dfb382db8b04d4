"""Queues, and the limits that they set or inherit from their server."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Callable, Optional

from gmond_batch.backends.parsing.values import duration, natural
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.pbs.values import integer, size
from gmond_batch.errors import LimitError
from gmond_batch.limits import QUEUES
from gmond_batch.model import Limits, Queue
from gmond_batch.system.text import printable

_Values = dict[str, int]


def listed(records: Iterable[Record]) -> list[Record]:
    found = list(islice(records, QUEUES + 1))
    if len(found) > QUEUES:
        raise LimitError(f"the server has more than {QUEUES:,} queues")
    return found


def queue(record: Record, limits: Optional[Limits] = None) -> Queue:
    attributes = record.attributes
    return Queue(
        name=record.name,
        # A switch that was never set is off, and is not printed.
        enabled=attributes.get("enabled") == "True",
        started=attributes.get("started") == "True",
        routing=attributes.get("queue_type", "").lower().startswith("r"),
        limits=limits,
        attributes=attributes,
    )


class LimitReader:
    """Reads limits. A queue overrides its server value by value.

    `cpus` is the resource that counts a job's CPUs, and `word` the bytes in a word. With
    `grid_rules`, they are read as Torque's grid sites have always published them: a default size
    stands in for a missing maximum, and a queue inherits the server's stand-ins too.
    """

    def __init__(self, server: Record, cpus: str, word: int, *, grid_rules: bool = False) -> None:
        #: A line about each limit that could not be read.
        self.complaints: list[str] = []
        self._cpus = cpus
        self._grid_rules = grid_rules
        self._parsers: dict[str, Callable[[str], int]] = {
            "max_queuable": natural,
            "max_running": natural,
            "Priority": integer,
        }
        for kind in ("resources_max", "resources_default"):
            self._parsers[f"{kind}.{cpus}"] = natural
            for resource in ("walltime", "cput", "pcput"):
                self._parsers[f"{kind}.{resource}"] = _time
            for resource in ("mem", "vmem"):
                self._parsers[f"{kind}.{resource}"] = lambda text: size(text, word)
        given = self._read("server", server)
        self._server_is_readable = not self.complaints
        self._inherited = self._with_fallbacks(given) if grid_rules else given
        self._inherited.pop("Priority", None)

    def known(self, record: Record) -> Optional[Limits]:
        """Read a queue's limits. An unreadable value gives `None`, and never "no limit"."""
        earlier = len(self.complaints)
        found = self.of(record)
        return found if self._server_is_readable and len(self.complaints) == earlier else None

    def of(self, record: Record) -> Limits:
        values = self._with_fallbacks(self._inherited | self._read("queue", record))
        return Limits(
            max_wall_time=values.get("resources_max.walltime"),
            default_wall_time=values.get("resources_default.walltime"),
            max_cpu_time=values.get("resources_max.cput"),
            default_cpu_time=values.get("resources_default.cput"),
            max_cpus=values.get(f"resources_max.{self._cpus}"),
            max_memory=values.get("resources_max.mem"),
            max_virtual_memory=values.get("resources_max.vmem"),
            max_jobs=values.get("max_queuable"),
            max_running=values.get("max_running"),
            priority=values.get("Priority"),
        )

    def _read(self, kind: str, record: Record) -> _Values:
        values = {}
        for key, text in record.attributes.items():
            try:
                if key in self._parsers:
                    values[key] = self._parsers[key](text)
            except ValueError as error:
                self.complaints.append(printable(f"{key} of {kind} {record.name}: {error}"))
        return values

    def _with_fallbacks(self, given: Mapping[str, int]) -> _Values:
        values = dict(given)
        for kind in ("resources_max", "resources_default"):
            # The limit on one process also binds a job of one process.
            if times := [values[key] for key in (f"{kind}.cput", f"{kind}.pcput") if key in values]:
                values[f"{kind}.cput"] = min(times)
        for resource in ("cput", "walltime"):
            default, most = f"resources_default.{resource}", f"resources_max.{resource}"
            if most in values:
                values[default] = min(values.get(default, values[most]), values[most])
        for resource in (self._cpus, "mem", "vmem") if self._grid_rules else ():
            if (default := f"resources_default.{resource}") in values:
                values.setdefault(f"resources_max.{resource}", values[default])
        return values


def _time(text: str) -> int:
    return 0 if text == "-" else duration(text)
