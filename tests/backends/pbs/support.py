"""What the tests of Torque, Maui, pbs_python and OpenPBS share."""

import dataclasses

from gmond_batch import backends
from gmond_batch.backends import Scope
from gmond_batch.runner import recording
from gmond_batch.runner.recording import DEMO, Recorded
from tests.support import FIXTURES, settings, stand_in

TORQUES = ["2.5.13", "4.2.10", "6.1.3"]
MAUI = FIXTURES / "maui-3.3.2"
#: The captures whose recording is the demo's. Their other files are among the fixtures.
_DEMOS = {"torque-6.1.3/busy": DEMO / "torque", "openpbs-23.06.06": DEMO / "openpbs"}


def recording_of(fixture):
    return _DEMOS.get(fixture, FIXTURES / fixture)


class Cluster:
    """A recorded cluster whose replies a test may replace: by a path, bytes or a `Recorded`."""

    def __init__(self, fixture, scratch):
        self.folder = FIXTURES / fixture
        self.recording = recording.load(recording_of(fixture) / "recording.json")
        self.scratch = scratch

    def reply(self, name):
        return self.recording.replies[name].file.read_bytes()

    def edited(self, name, old, new):
        assert old in self.reply(name)
        return self.reply(name).replace(old, new)

    def backend(self, params=None, user="ganglia", **replies):
        changed = {n.replace("_", "-"): self._recorded(n, r) for n, r in replies.items()}
        kept = {n: r for n, r in {**self.recording.replies, **changed}.items() if r is not None}
        runner = dataclasses.replace(self.recording, replies=kept, user=user)
        chosen = settings(**{**self.recording.params, **(params or {})})
        return backends.create(self.recording.backend, runner, chosen)

    def poll(self, scope=None, **changes):
        return self.backend(**changes).poll(scope or Scope())

    def _recorded(self, name, reply):
        if isinstance(reply, bytes):
            (self.scratch / name).write_bytes(reply)
            earlier = self.recording.replies.get(name, Recorded())
            return Recorded(self.scratch / name, notes=earlier.notes)
        return reply if reply is None or isinstance(reply, Recorded) else Recorded(reply)


def install(folder, programs):
    """Stand-ins that log their arguments. `programs` maps names to {shell pattern: script}."""
    log = folder / "calls"
    for program, answers in programs.items():
        cases = "".join(f"{pattern}) {script};;\n" for pattern, script in answers.items())
        stand_in(folder, program, f'echo {program} "$@" >>{log}\ncase "$*" in\n{cases}esac')
    return lambda: log.read_text().splitlines()


def torque_programs(folder, queues="qstat-Q-f-1.txt"):
    return {
        "qstat": {
            "-B*": f"cat {folder}/qstat-B-f.txt",
            "-Q*": f"cat {folder}/{queues}",
            "-t*": f'[ -n "$PBS_QSTAT_EXECONLY" ] || cat {folder}/qstat-t-x.xml',
        },
        "pbsnodes": {"-x*": f"cat {folder}/pbsnodes-x.xml"},
    }


def maui_site(folder, state):
    programs = torque_programs(MAUI / state, queues="qstat-Q-f.txt")
    programs["diagnose"] = {"*": f"cat {MAUI}/{state}/diagnose-r.txt"}
    programs["showres"] = {"*": f"cat {MAUI}/{state}/showres-n.txt"}
    return install(folder, programs)


def why(backend, job_id):
    """The answer about a job, and all its text."""
    answer = backend.explain(job_id)
    return answer, " ".join([*answer.blockers, *answer.advice, *answer.notes])


def by_id(snapshot):
    return {job.id + (f"[{job.task}]" if job.task else ""): job for job in snapshot.jobs}


def fields(record, expected):
    return {name: getattr(record, name) for name in expected}
