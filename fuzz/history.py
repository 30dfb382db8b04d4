"""The histories of Grid Engine, HTCondor, Torque and OpenPBS, through to the answer of `job`.

A backend imports its history on demand. It is imported here, so that the fuzzer instruments it.
"""

import dataclasses

from fuzz.targets import FIXTURES, INPUT, Target
from gmond_batch import backends
from gmond_batch.answers.job.report import from_runs
from gmond_batch.backends.gridengine import history as _gridengine  # noqa: F401
from gmond_batch.backends.htcondor import history as _htcondor  # noqa: F401
from gmond_batch.backends.openpbs import history as _openpbs  # noqa: F401
from gmond_batch.backends.torque import history as _torque  # noqa: F401
from gmond_batch.model.history import HistoryQuery
from gmond_batch.runner import recording
from gmond_batch.runner.recording import Recorded, Recording
from gmond_batch.settings import Settings
from gmond_batch.views import job, job_data


def history(recorded):
    """Describe each job of a period, with one reply replaced. The first byte says which."""
    names = sorted(name for name, reply in recorded.replies.items() if reply.file)

    def run(data):
        name = names[data[0] % len(names)] if data else names[0]
        INPUT.write_bytes(data[1:])
        reply = dataclasses.replace(recorded.replies[name], file=INPUT)
        runner = dataclasses.replace(recorded, replies={**recorded.replies, name: reply})
        backend = backends.create(recorded.backend, runner, Settings())
        since = int(recorded.clock) - 3600
        for query in HistoryQuery(since, polled=True), HistoryQuery(job="2"):
            runs = list(backend.history(query).runs)
            for number in {run.id for run in runs}:
                answer = from_runs(backend, number, runs)
                job.as_text(answer, 80)
                job_data.report_object(answer)

    files = [recorded.replies[name].file for name in names]
    return Target(run, [bytes([i]) + file.read_bytes() for i, file in enumerate(files)])


def pbs(backend, folder, **files):
    replies = {name: Recorded(FIXTURES / folder / file) for name, file in files.items()}
    days = INPUT.with_name("days")
    days.write_text("20261230\n")
    replies["accounting"] = Recorded(days)
    replies["accounting 20261230"] = Recorded(FIXTURES / folder / "accounting/20261230")
    return history(Recording(backend, int((FIXTURES / folder / "now.txt").read_text()), replies))


def recorded(folder):
    return history(recording.load(FIXTURES / folder / recording.MANIFEST))


TARGETS = {
    "torque-history": lambda: pbs(
        "torque", "torque-6.1.3-history", server="qstat-Bf.txt", history="qstat-t-x.xml"
    ),
    "openpbs-history": lambda: pbs(
        "openpbs", "openpbs-23.06.06-history", server="qstat-Bf-w.txt", history="qstat-x-f-t-w.txt"
    ),
    "gridengine-history": lambda: recorded("gridengine-8.1.9-history"),
    "htcondor-history": lambda: recorded("htcondor-23.9.6-history"),
}
