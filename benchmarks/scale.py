"""How our own cost grows, on generated output."""

import gc
import json
import statistics
import subprocess
import sys

from benchmarks.generated import GENERATORS, slurm
from benchmarks.measure import cpu_of, memory_of, report
from gmond_batch import backends
from gmond_batch.collector.poller import pollers
from gmond_batch.settings import Settings
from tests.lab import open_folder
from tests.support import ROOT


def growth(site):
    for name, generate in GENERATORS.items():
        results = []
        for jobs, polls in [(50_000, 7), (500_000, 3)]:
            with open_folder() as folder:
                results.append(_in_a_new_process(generate(folder, jobs), polls))
        small, large = results
        report(f"{name}, 50,000 jobs: our own CPU for a poll", small["cpu"], "s")
        report(f"{name}, 50,000 jobs: the collector's peak", small["peak"], "MB", most=150)
        report(
            f"{name}, 500,000 jobs: CPU over that", large["cpu"] / small["cpu"], "times", most=12
        )
        report(f"{name}, 500,000 jobs: the collector's peak", large["peak"], "MB", most=1000)


def arrays(site):
    with open_folder() as folder:
        plain, folded = (_poller(slurm(folder / f"{n}", 400, 1, arrays=n)) for n in (0, 400))
        ratios = [cpu_of(folded.poll) / cpu_of(plain.poll) for _ in range(500)]
    ratio = round(statistics.median(ratios), 1)
    report("our CPU for 400 arrays of 1,000 tasks, over that for 400 jobs", ratio, "times", most=1)


def leaks(site):
    with open_folder() as folder:
        sizes = _in_a_new_process(slurm(folder, 50_000), 1000)["sizes"]
    rise = max(sizes[-100:]) - max(sizes[:100])
    report("memory's rise over 1,000 polls of 50,000 jobs", rise, "MB", most=2)


def _in_a_new_process(folder, polls):
    argv = [sys.executable, "-m", __name__, folder, str(polls)]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True, cwd=ROOT).stdout)


def _poller(folder):
    settings = Settings(replay=str(folder))
    return pollers(backends.connect(settings), settings)[0]


def _poll(folder, polls):
    def poll():
        outcome = poller.poll()
        assert outcome.ok, outcome.error

    gc.set_threshold(200_000)  # As the command does.
    poller = _poller(folder)
    costs, sizes = zip(*((cpu_of(poll), memory_of("self")) for _ in range(polls)))
    peak = memory_of("self", "VmHWM")
    print(json.dumps({"cpu": statistics.median(costs), "peak": peak, "sizes": sizes}))


if __name__ == "__main__":
    _poll(sys.argv[1], int(sys.argv[2]))
