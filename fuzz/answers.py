"""What `why` and `status` add: job ids, Slurm's replies about one job, and host ranges."""

import dataclasses
import tempfile
from pathlib import Path

from fuzz.targets import Target
from gmond_batch import backends
from gmond_batch.backends.why import ids
from gmond_batch.runner import recording
from gmond_batch.settings import Settings
from gmond_batch.system import hostlist
from gmond_batch.views import why as answers
from gmond_batch.views.terminal import hosts

#: Each reply, with a job of the demo whose answer reads it.
_READERS = [
    *(("job details", job) for job in ("123", "126", "127", "135", "140", "141", "156")),
    ("line", "124"),
    ("priorities", "122"),
    ("job shape", "134"),
    ("associations", "130"),
    ("qos options", "130"),
    ("qos details", "127"),
    ("qos details", "139"),
    ("reservation details", "140"),
    ("reservation details", "141"),
]
_QOS_OPTIONS = b"normal|||1.000000\nsmall|OverPartQOS|0.500000|1.000000\n"
_scratch = tempfile.TemporaryDirectory()


def why():
    """An answer with one of its replies replaced. The first byte says which."""
    demo = recording.load(recording.DEMO / "slurm" / recording.MANIFEST)
    file = Path(_scratch.name, "reply")

    def run(data):
        name, job = _READERS[data[0] % len(_READERS) if data else 0]
        file.write_bytes(data[1:])
        reply = dataclasses.replace(demo.replies.get(name, recording.Recorded()), file=file)
        runner = dataclasses.replace(demo, replies={**demo.replies, name: reply})
        backend = backends.create("slurm", runner, Settings())
        text = answers.as_text(backend.explain(job), 80)
        assert all(line.isprintable() for line in text.split("\n"))

    def seed(name):
        return demo.replies[name].file.read_bytes() if name in demo.replies else _QOS_OPTIONS

    return Target(run, [bytes([i]) + seed(name) for i, (name, _) in enumerate(_READERS)])


def job_id():
    def run(data):
        text, _, indices = data.decode(errors="replace").partition("|")
        wanted = ids.parse(text)
        assert wanted.number.isdigit() and ids.tasks_before(wanted.task, indices) >= 0

    return Target(run, [b"123_4|1,3-9:2", b"123[4].server", b"a#12.0#17", b"1+1", b"1_[5-9%2]"])


def host_ranges():
    def run(data):
        names = {"".join("an-019"[byte % 6] for byte in word) for word in data[:400].split()}
        assert sorted(hostlist.expand(hosts.fold(names))) == sorted(names)

    return Target(run, [b"abdd abde abee a ae"])


TARGETS = {"why": why, "job-id": job_id, "host-ranges": host_ranges}
