"""A node whose cards do what a test says, and a collector that keeps its archive."""

import contextlib

from gmond_batch.backends import Scope
from gmond_batch.model.history import Run
from gmond_batch.readings.archive.lookup import lookup
from gmond_batch.readings.finder import Finder
from tests.readings.support import NOW, Scheduler, host, job, metric, serving, xml

POLL, DUMP = 30, 300


class Site:
    """`loads` has each card's percent: a number, or a function of the time."""

    def __init__(self, server, folder, nodes, jobs, located=None, **params):
        self.path = folder / "archive.sqlite"
        params = {"archive": self.path, "state_dir": folder / "state", **params}
        self.scheduler = Scheduler(nodes, jobs, located, gmetad=server.address, **params)
        self.loads, self.more, self.is_silent = [0] * 4, "", False
        self.seconds, self._server = 0, server
        self.restart_node()
        self.restart_collector()

    def restart_node(self):
        self._busy, self._idle, self._watched = [0] * 4, [0] * 4, 0

    def restart_collector(self):
        self.finder = Finder(self.scheduler, clock=lambda: self.seconds)
        self.finder.saves = True

    def run(self, seconds):
        """Let the time pass, with a sample and a poll at the end of each 30 s."""
        for _ in range(seconds // POLL):
            self.seconds += POLL
            self._server.reply = xml(host("n1", self._sample(), self.more))
            self.scheduler.seconds = self.seconds
            snapshot = self.finder.poll(Scope())
        return snapshot

    def start(self, number, gpus, **more):
        return job(number, gpus, started=NOW + self.seconds, **more)

    def use(self, of):
        found = lookup(self.scheduler, [of])
        assert found.error is None
        return found.of(of)

    def _sample(self):
        self._watched += POLL
        values = {"gpu_num": 4, "gpu_watched_seconds": self._watched}
        for i, load in enumerate(self.loads):
            percent = load(self.seconds) if callable(load) else load
            self._busy[i] += POLL * percent / 100
            self._idle[i] = 0 if percent else self._idle[i] + POLL
            values |= {f"gpu{i}_util": percent, f"gpu{i}_fb_memory": 100 * percent}
            values |= {f"gpu{i}_busy_seconds": self._busy[i], f"gpu{i}_idle_seconds": self._idle[i]}
        return "" if self.is_silent else "".join(metric(*item, age=0) for item in values.items())


@contextlib.contextmanager
def running(folder, nodes, jobs, located=None, **params):
    with serving(b"") as server:
        yield Site(server, folder, nodes, jobs, located, **params)


def ended(number, started, end):
    return Run(str(number), "ann", started=started, ended=end)
