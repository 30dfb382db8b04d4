"""Asking Torque through its own commands."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from gmond_batch.backends.pbs import blocks, server
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.torque.bridge import JOB_ATTRIBUTES, NODE_ATTRIBUTES
from gmond_batch.backends.xmlstream import elements
from gmond_batch.commands import Command, Runner

#: PBS_QSTAT_EXECONLY and its like hide jobs.
_ENVIRONMENT = {"PBS_QSTAT_*": None}
_JOB_TAGS = frozenset({"Job_Id", *JOB_ATTRIBUTES})
_PRIVATE = re.compile(rb"<(Variable_List|submit_args|job_arguments)>.*?(</\1>|\Z)", re.DOTALL)


class Clients:
    def __init__(self, runner: Runner, host: str) -> None:
        self._runner = runner
        self._host = host
        self._at_host = [f"@{host}"] if host else []

    def nodes(self) -> Iterator[Record]:
        argv = ["pbsnodes", "-x", *(["-s", self._host] if self._host else [])]
        return server.node_records(self._runner, Command("nodes", argv), node_records)

    def queues(self) -> Iterator[Record]:
        command = Command("queues", ["qstat", "-Q", "-f", "-1", *self._at_host], _ENVIRONMENT)
        with self._runner.start(command) as reply:
            yield from blocks.records(reply, "Queue: ", "qstat")

    def jobs(self) -> Iterator[Record]:
        command = Command("jobs", ["qstat", "-t", "-x", *self._at_host], _ENVIRONMENT)
        with self._runner.start(command) as reply:
            yield from job_records(reply)

    def server(self) -> Record:
        argv = ["qstat", "-B", "-f", *([self._host] if self._host else [])]
        return server.ask(self._runner, Command("server", argv, _ENVIRONMENT))


def node_records(pieces: Iterable[bytes]) -> Iterator[Record]:
    for node in elements(pieces, "Data", "Node", "pbsnodes"):
        values = {child.tag: child.text or "" for child in node.iterchildren(*NODE_ATTRIBUTES)}
        yield Record(node.findtext("name") or "", values)


def job_records(pieces: Iterable[bytes]) -> Iterator[Record]:
    # Before Torque 6, no jobs is no output.
    for job in elements(pieces, "Data", "Job", "qstat", may_be_empty=True):
        values = {}
        for child in job:
            tag = child.tag
            if tag == "Resource_List":
                for resource in child:
                    values[f"Resource_List.{resource.tag}"] = resource.text or ""
            elif tag in _JOB_TAGS:
                values[tag] = child.text or ""
        yield Record(values.pop("Job_Id", ""), values)


def redact(reply: bytes) -> bytes:
    """A job list without environments and command lines. It need not be well-formed or whole."""
    if reply.lstrip()[:1] not in (b"<", b""):
        return b"(withheld: this was not XML)\n"
    return _PRIVATE.sub(rb"<\1>\2", reply)
