"""Asking Torque through its own commands."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import lru_cache

from gmond_batch.backends.parsing.xmlstream import END, elements, markup
from gmond_batch.backends.pbs import blocks, server
from gmond_batch.backends.pbs.blocks import Record
from gmond_batch.backends.torque.bridge import JOB_ATTRIBUTES, NODE_ATTRIBUTES
from gmond_batch.runner import Command, Reply, Runner

#: PBS_QSTAT_EXECONLY and its like hide jobs.
_ENVIRONMENT = {"PBS_QSTAT_*": None}
_PRIVATE = re.compile(rb"<(Variable_List|submit_args|job_arguments)>.*?(</\1>|\Z)", re.DOTALL)
#: The attributes of a job that hold others.
_GROUPS = ("Resource_List", "req_information", "resources_used")
_PLAIN = "|".join(name for name in ("Job_Id", *JOB_ATTRIBUTES) if name not in _GROUPS)
_ATTRIBUTE = re.compile(f"<({_PLAIN})>([^{END}]*)")
_MEMBER = re.compile(f"<([^>/]{{1,200}})>([^{END}]*)")


class Clients:
    """Asks through qstat and pbsnodes. `running` ends each command that is not read to its end."""

    def __init__(self, runner: Runner, host: str, running: ExitStack) -> None:
        self._runner = runner
        self._running = running
        self._host = [host] if host else []
        self._at_host = [f"@{host}"] if host else []
        self._option_s = ["-s", host] if host else []

    def nodes(self) -> Iterator[Record]:
        reply = self._start("nodes", "pbsnodes", "-x", *self._option_s)
        return server.node_list(reply, node_records(reply))

    def queues(self) -> Iterator[Record]:
        reply = self._start("queues", "qstat", "-Q", "-f", "-1", *self._at_host)
        return blocks.records(reply, "Queue: ", "qstat")

    def jobs(self, *, with_usage: bool = True) -> Iterator[Record]:
        reply = self._start("jobs", "qstat", "-t", "-x", *self._at_host)
        return job_records(reply, with_usage=with_usage)

    def job(self, job_id: str) -> Iterator[Record]:
        """One job. A recording answers with its whole list, so the caller must pick."""
        return job_records(self._start("jobs", "qstat", "-x", "".join([job_id, *self._at_host])))

    def server(self) -> Record:
        command = Command("server", ["qstat", "-B", "-f", *self._host], _ENVIRONMENT)
        return server.ask(self._runner, command)

    def _start(self, name: str, *argv: str) -> Reply:
        return self._running.enter_context(self._runner.start(Command(name, argv, _ENVIRONMENT)))


def node_records(pieces: Iterable[bytes]) -> Iterator[Record]:
    for node in elements(pieces, "Data", "Node", "pbsnodes"):
        values = {child.tag: child.text or "" for child in node.iterchildren(*NODE_ATTRIBUTES)}
        yield Record(node.findtext("name") or "", values)


def job_records(pieces: Iterable[bytes], *, with_usage: bool = True) -> Iterator[Record]:
    """Each job. Without `with_usage`, its `resources_used` is left out."""
    groups = [
        (name, f"<{name}>", f"{END}{name}>")
        for name in _GROUPS
        if with_usage or name != "resources_used"
    ]
    # Before Torque 6, no jobs is no output.
    for job in markup(pieces, "Data", "Job", "qstat", may_be_empty=True):
        values: dict[str, str] = {}
        for group, opening, closing in groups:
            if opening in job:
                before, _, rest = job.partition(opening)
                inside, _, after = rest.partition(closing)
                values.update(_members(group, inside))
                # A resource can have the name of an attribute, such as "depend".
                job = before + after
        values.update(_ATTRIBUTE.findall(job))
        if "&" in job:
            values = {name: html.unescape(text) for name, text in values.items()}
        yield Record(values.pop("Job_Id", ""), values)


# Alike jobs, such as an array's, come in a row. A larger cache would only cost memory.
@lru_cache(maxsize=256)
def _members(group: str, inside: str) -> list[tuple[str, str]]:
    """List a group's resources, each under a name such as "Resource_List.mem"."""
    return _MEMBER.findall(inside.replace("<", f"<{group}."))


def redact(reply: bytes) -> bytes:
    """A job list without environments and command lines. It need not be well-formed or whole."""
    if reply.lstrip()[:1] not in (b"<", b""):
        return b"(withheld: this was not XML)\n"
    return _PRIVATE.sub(rb"<\1>\2", reply)
