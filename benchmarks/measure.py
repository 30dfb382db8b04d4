"""Taking a measurement, and printing it beside its target."""

import contextlib
import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

#: The environment variable that carries `--small` to the processes that a part starts.
SMALL = "GMOND_BATCH_BENCHMARK_SMALL"

missed = []


def sized(full, small):
    return small if SMALL in os.environ else full


@contextlib.contextmanager
def part(name):
    began = time.monotonic()
    yield
    print(f"(part {name} took {time.monotonic() - began:.0f} s)\n", flush=True)


def report(what, value, unit="", *, most=None):
    most = sized(most, None)
    verdict = "" if most is None else f"{'ok' if value <= most else 'MISSED'}, target {most:g}"
    print(f"{what:72} {value:9.4g} {unit:6} {verdict}".rstrip(), flush=True)
    if most is not None and value > most:
        missed.append(what)


def cpu_of(action):
    """The CPU seconds that an action costs this process and its children."""

    def spent():
        both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in both)

    before = spent()
    action()
    return spent() - before


def own_cpu_of(pid):
    """The CPU seconds of a process so far, without its children."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def memory_of(pid, kind="VmRSS"):
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


class Cost(NamedTuple):
    wall: float
    #: The CPU seconds with those of its children, and without.
    cpu: float
    own_cpu: float
    megabytes: float


def cost_of(argv, output=os.devnull, cwd=None):
    """Run a command, which must succeed, with its output in a file.

    A child's peak starts at its parent's, so a new and small process runs it.
    """
    launcher = [sys.executable, "-I", __file__, output, *argv]
    return Cost(*json.loads(subprocess.check_output(launcher, cwd=cwd)))


def _launch(output, *argv):
    began = time.monotonic()
    with open(output, "wb") as file, subprocess.Popen(argv, stdout=file) as child:
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        own_cpu = own_cpu_of(child.pid)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = used.ru_utime + used.ru_stime
    print(json.dumps(Cost(time.monotonic() - began, cpu, own_cpu, used.ru_maxrss / 1024)))
    return child.returncode


if __name__ == "__main__":
    sys.exit(_launch(*sys.argv[1:]))
