"""HTCondor's replies: those of a poll, and those that `why` asks for."""

import dataclasses

from fuzz.targets import INPUT, Target, poll
from gmond_batch import backends
from gmond_batch.answers.why import about_pending
from gmond_batch.runner import recording
from gmond_batch.settings import Settings

DEMO = recording.DEMO / "htcondor"


def why():
    """Explain every pending job, with one reply replaced. The first byte says which."""
    recorded = recording.load(DEMO / recording.MANIFEST)
    names = sorted(recorded.replies)

    def run(data):
        name = names[data[0] % len(names)] if data else names[0]
        INPUT.write_bytes(data[1:])
        reply = dataclasses.replace(recorded.replies[name], file=INPUT)
        runner = dataclasses.replace(recorded, replies={**recorded.replies, name: reply})
        about_pending(backends.create("htcondor", runner, Settings()))

    files = [recorded.replies[name].file for name in names]
    return Target(run, [bytes([i]) + file.read_bytes() for i, file in enumerate(files)])


TARGETS = {"htcondor": lambda: poll(DEMO), "htcondor-why": why}
