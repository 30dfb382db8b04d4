"""A scheduler whose history and poll are given, for the situations that take hours to make."""

from gmond_batch.backends import Backend
from gmond_batch.backends.slurm.directives import directive
from gmond_batch.model import JobEnd, Snapshot
from gmond_batch.model.history import History, Measurement, Run
from gmond_batch.runner.recording import Recording
from tests.support import settings

NOW = 1_800_000_000
HOUR, GIB = 3600, 1 << 30


def run(**changes):
    """A run of two hours that used what it asked for."""
    wall = changes.get("wall_seconds", 2 * HOUR)
    usual = Run(
        *("7", "ann"),
        name="train",
        queue="batch",
        hosts=("n1",),
        submitted=NOW - 10 * HOUR,
        started=NOW - HOUR - wall,
        ended=NOW - HOUR,
        wall_seconds=wall,
        end=JobEnd.COMPLETED,
        exit_code=0,
        time_limit=3 * HOUR,
        node_count=1,
        cpus=8,
        memory_asked=16 * GIB,
        cpu_seconds=7.5 * wall,
        memory_peak=12 * GIB,
        measurement=Measurement(memory_sampled_every=30),
    )
    return usual._replace(**changes)


class MadeUp(Backend):
    title = "Slurm"

    def __init__(self, *runs, listed=(), missing=()):
        super().__init__(Recording("slurm", NOW, {}, "ann"), settings(replay="/"))
        self._runs, self._listed, self._missing = runs, listed, list(missing)
        self.polls = 0

    def history(self, query):
        return History(self._runs, self._missing)

    def poll(self, scope):
        self.polls += 1
        return Snapshot(NOW, jobs=list(self._listed))

    def directive(self, resource, wanted):
        return directive(resource, wanted)

    def programs(self):
        return ()

    def detect(self):
        return None
