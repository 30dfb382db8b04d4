"""How our own cost grows, on generated output."""

import gc
import json
import statistics
import subprocess
import sys

from benchmarks.generated import GENERATORS
from benchmarks.measure import cpu_of, memory_of, report
from gmond_batch import backends
from gmond_batch.poller import pollers
from gmond_batch.settings import Settings
from tests.lab import open_folder
from tests.support import ROOT


def growth(site):
    for name, generate in GENERATORS.items():
        with open_folder() as folder:
            small, large = (generate(folder / str(jobs), jobs) for jobs in (50_000, 500_000))
            alone = _in_a_new_process(small, small)
            # The sizes take turns, so that the machine's mood is the same for each ratio.
            mixed = _in_a_new_process(*[small, small, large] * 3, small, small)
        costs = mixed["costs"]
        ratios = [4 * costs[i] / (sum(costs[i - 2 : i + 3]) - costs[i]) for i in (2, 5, 8)]
        report(f"{name}, 50,000 jobs: our own CPU for a poll", statistics.median(costs), "s")
        report(
            f"{name}, 50,000 jobs: peak of the polling process", alone["peaks"][-1], "MB", most=150
        )
        report(f"{name}, 500,000 jobs: CPU over that", statistics.median(ratios), "times", most=12)
        report(
            f"{name}, 500,000 jobs: peak of the polling process",
            mixed["peaks"][-1],
            "MB",
            most=1000,
        )


def arrays(site):
    """Not for Torque, whose qstat lists every task: there an array costs what its tasks would."""
    for name in ("slurm", "gridengine", "openpbs"):
        with open_folder() as folder:
            plain, folded = (
                _poller(GENERATORS[name](folder / str(n), 400, 1, arrays=n)) for n in (0, 400)
            )
            assert folded.poll().sums.cluster["jobs_pending"] > 300_000
            gc.freeze()  # Or each poll would sweep this whole process, and hide the difference.
            ratio = statistics.median(cpu_of(folded.poll) / cpu_of(plain.poll) for _ in range(300))
        # An array's record has a field or two more to read.
        report(f"{name}: 400 arrays of 1,000 tasks, over 400 jobs", ratio, "times", most=1.15)


def leaks(site):
    for name, generate in GENERATORS.items():
        jobs, nodes = (50_000, 2000) if name == "slurm" else (500, 20)
        with open_folder() as folder:
            peaks = _in_a_new_process(*[generate(folder, jobs, nodes)] * 1000)["peaks"]
        rise = peaks[-1] - peaks[99]
        report(f"{name}, {jobs:,} jobs: the peak's rise from poll 100 to 1,000", rise, "MB", most=2)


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
    costs, peaks = zip(*((cost(by_folder[f]), memory_of("self", "VmHWM")) for f in folders))
    assert not any(failures), failures
    print(json.dumps({"costs": costs, "peaks": peaks}))


if __name__ == "__main__":
    _poll_in_turn(sys.argv[1:])
