"""How our own cost grows, on generated output."""

import gc
import json
import statistics
import subprocess
import sys

from benchmarks.generated import GENERATORS
from benchmarks.measure import cpu_of, memory_of, report, sized
from gmond_batch import backends
from gmond_batch.poller import pollers
from gmond_batch.settings import Settings
from tests.lab import open_folder
from tests.support import ROOT


def growth(site):
    few, many = sizes = sized((50_000, 500_000), (200, 2000))
    for name, generate in GENERATORS.items():
        with open_folder() as folder:
            small, large = (generate(folder / str(jobs), jobs) for jobs in sizes)
            # The large poll stands between small ones, so that both meet the same load.
            found = _in_a_new_process(small, small, small, large, small, small)
        _, *costs = found["costs"]
        dearest, usual = costs.pop(2), statistics.mean(costs)
        peak, highest = found["peaks"][2], found["peaks"][-1]
        report(f"{name}, {few:,} jobs: our own CPU for a poll", usual, "s")
        report(f"{name}, {few:,} jobs: peak of the polling process", peak, "MB", most=150)
        report(f"{name}, {many:,} jobs: CPU over that", dearest / usual, "times", most=12)
        report(f"{name}, {many:,} jobs: peak of the polling process", highest, "MB", most=1000)


def arrays(site):
    """Not for Torque, whose qstat lists every task: there an array costs what its tasks would."""
    for name in ("slurm", "gridengine", "openpbs"):
        with open_folder() as folder:
            plain, folded = (
                _poller(GENERATORS[name](folder / str(n), 400, 1, arrays=n)) for n in (0, 400)
            )
            assert folded.poll().sums.cluster["jobs_pending"] > 300_000
            gc.freeze()  # Or each poll would sweep this whole process, and hide the difference.
            rounds = range(sized(300, 3))
            ratio = statistics.median(cpu_of(folded.poll) / cpu_of(plain.poll) for _ in rounds)
        # An array's record has a field or two more to read.
        report(f"{name}: 400 arrays of 1,000 tasks, over 400 jobs", ratio, "times", most=1.15)


def leaks(site):
    polls = sized(1000, 20)
    for name, generate in GENERATORS.items():
        with open_folder() as folder:
            peaks = _in_a_new_process(*[generate(folder, 500, 20)] * polls)["peaks"]
        what = f"{name}, 500 jobs: the peak's rise from poll {polls // 10} to {polls:,}"
        report(what, peaks[-1] - peaks[polls // 10 - 1], "MB", most=2)


def _in_a_new_process(*folders):
    argv = [sys.executable, "-m", __name__, *folders]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True, cwd=ROOT).stdout)


def _poller(folder):
    settings = Settings(replay=str(folder))
    return pollers(backends.connect(settings), settings, brief=True)[0]


def _poll_in_turn(folders):
    def cost(poller):
        return cpu_of(lambda: failures.append(poller.poll().error))

    gc.set_threshold(200_000)  # As the command does.
    failures, by_folder = [], {folder: _poller(folder) for folder in set(folders)}
    gc.freeze()  # As the collector does.
    costs, peaks = zip(*((cost(by_folder[f]), memory_of("self", "VmHWM")) for f in folders))
    assert not any(failures), failures
    print(json.dumps({"costs": costs, "peaks": peaks}))


if __name__ == "__main__":
    _poll_in_turn(sys.argv[1:])
