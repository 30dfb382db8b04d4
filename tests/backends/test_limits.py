"""A command that prints valid records without end is refused, by every backend."""

import dataclasses
import itertools
import re

import pytest

from gmond_batch import backends, limits
from gmond_batch.backends.parsing import xmlstream
from gmond_batch.errors import LimitError
from gmond_batch.runner import Reply, recording
from tests.support import settings

#: The first job in each backend's reply.
FIRST_JOB = {
    "slurm": rb"\A.*?\n",
    "gridengine": rb"<job_list .*?</job_list>",
    "torque": rb"<Job>.*?</Job>",
    "openpbs": rb"Job Id: .*?\n\n",
}


class Endless(recording.Recording):
    def start(self, command):
        if command.name != "jobs":
            return super().start(command)
        recorded = self.replies["jobs"]
        data = recorded.file.read_bytes()
        job = re.search(FIRST_JOB[self.backend], data, re.DOTALL)
        pieces = itertools.chain([data[: job.start()]], itertools.repeat(job[0] * 100))
        return Reply("the command", (piece for piece in pieces), recorded.notes)


@pytest.mark.parametrize("backend", FIRST_JOB)
@pytest.mark.parametrize(
    ("limit", "lowered", "message"),
    [
        ("RECORDS", 1000, "more than 1,000 records"),
        ("STREAM_BYTES", limits.MIB, "more than 1 MiB"),
        ("PARSED_BYTES", limits.MIB, "over 1 MiB of memory"),
    ],
)
def test_endless_jobs(monkeypatch, backend, limit, lowered, message):
    monkeypatch.setattr(limits, limit, lowered)
    demo = recording.find(recording.DEMO)[backend]
    runner = Endless(
        **{field.name: getattr(demo, field.name) for field in dataclasses.fields(demo)}
    )
    with pytest.raises(LimitError, match=message):
        backends.create(backend, runner, settings()).poll(backends.Scope())


def test_elements_are_let_go_wherever_they_stand():
    pieces = [b"<a>", *[b"<b><c/></b>" * 10] * 100, b"</a>"]
    found = xmlstream.elements(pieces, "a", "c", "test")
    assert max(len(element.getroottree().getroot()) for element in found) <= 11
