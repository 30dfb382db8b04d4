"""Our own share of a Torque poll, beside that of release 1.0.0, on a queue whose jobs differ."""

import statistics
import subprocess
import sys

from benchmarks.generated import torque
from benchmarks.measure import report
from tests.lab import open_folder
from tests.support import ROOT

RELEASE = "5646a82"
ROUNDS = 7
#: This runs in either tree, and prints the CPU seconds of a poll that is not its first.
_POLL = """
import gc, sys, time
from gmond_batch import backends
from gmond_batch.poller import pollers
from gmond_batch.settings import Settings

gc.set_threshold(200_000)  # As the command does.
settings = Settings(replay=sys.argv[1])
as_collector = {"brief": True} if "brief" in backends.Scope._fields else {}
(poller,) = pollers(backends.connect(settings), settings, **as_collector)
for _ in sys.stdin:
    began = time.process_time()
    assert poller.poll().ok
    print(time.process_time() - began, flush=True)
"""


def own_share(site=None):
    with open_folder() as folder:
        recording = torque(folder / "recording", 50_000)
        archive = subprocess.check_output(["git", "archive", RELEASE, "gmond_batch"], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        with _poller(folder, recording) as old, _poller(ROOT, recording) as new:
            # The two take turns, so that each ratio is of one machine under one load.
            _, *rounds = [(_cost(old), _cost(new)) for _ in range(ROUNDS + 1)]
    before, now = map(statistics.median, zip(*rounds))
    ratio = statistics.median(new / old for old, new in rounds)
    report("torque, 50,000 jobs: release 1.0.0's own CPU for a poll", before, "s")
    report("torque, 50,000 jobs: our own CPU for a poll", now, "s")
    report("torque, 50,000 jobs: ours over the release's", ratio, "times", most=2 / 3)


def _poller(tree, recording):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", _POLL, recording], cwd=tree, **pipes)


def _cost(poller):
    print(file=poller.stdin, flush=True)
    return float(poller.stdout.readline())


if __name__ == "__main__":
    own_share()
