"""Asking Torque through its own commands."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from gmond_batch.backends.pbs import blocks, server
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.torque.bridge import JOB_ATTRIBUTES, NODE_ATTRIBUTES
from gmond_batch.backends.xmlstream import elements
from gmond_batch.commands import Command, Reply, Runner

#: PBS_QSTAT_EXECONLY and its like hide jobs.
_ENVIRONMENT = {"PBS_QSTAT_*": None}
_PRIVATE = re.compile(rb"<(Variable_List|submit_args|job_arguments)>.*?(</\1>|\Z)", re.DOTALL)


class Clients:
    """`running` ends the commands whose replies are not read to their end."""

    def __init__(self, runner: Runner, host: str, running: ExitStack) -> None:
        self._runner = runner
        self._running = running
        self._host = [host] if host else []
        self._at_host = [f"@{host}"] if host else []

    def nodes(self) -> Iterator[Record]:
        reply = self._start("nodes", "pbsnodes", "-x", *(self._host and ["-s", *self._host]))
        return server.node_list(reply, node_records(reply))

    def queues(self) -> Iterator[Record]:
        reply = self._start("queues", "qstat", "-Q", "-f", "-1", *self._at_host)
        return blocks.records(reply, "Queue: ", "qstat")

    def jobs(self) -> Iterator[Record]:
        return job_records(self._start("jobs", "qstat", "-t", "-x", *self._at_host))

    def server(self) -> Record:
        command = Command("server", ["qstat", "-B", "-f", *self._host], _ENVIRONMENT)
        return server.ask(self._runner, command)

    def _start(self, name: str, *argv: str) -> Reply:
        return self._running.enter_context(self._runner.start(Command(name, argv, _ENVIRONMENT)))


def node_records(pieces: Iterable[bytes]) -> Iterator[Record]:
    for node in elements(pieces, "Data", "Node", "pbsnodes"):
        values = {child.tag: child.text or "" for child in node.iterchildren(*NODE_ATTRIBUTES)}
        yield Record(node.findtext("name") or "", values)


def job_records(pieces: Iterable[bytes]) -> Iterator[Record]:
    # Before Torque 6, no jobs is no output.
    for job in elements(pieces, "Data", "Job", "qstat", may_be_empty=True):
        values = {}
        for child in job.iterchildren("Job_Id", *JOB_ATTRIBUTES):
            tag = child.tag
            if tag in ("Resource_List", "req_information"):
                for resource in child:
                    values[f"{tag}.{resource.tag}"] = resource.text or ""
            else:
                values[tag] = child.text or ""
        yield Record(values.pop("Job_Id", ""), values)


def redact(reply: bytes) -> bytes:
    """A job list without environments and command lines. It need not be well-formed or whole."""
    if reply.lstrip()[:1] not in (b"<", b""):
        return b"(withheld: this was not XML)\n"
    return _PRIVATE.sub(rb"<\1>\2", reply)
