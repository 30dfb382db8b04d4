"""Taking a measurement, and printing it beside its target."""

import re
import resource
from pathlib import Path

missed = []


def report(what, value, unit="", *, most=None):
    verdict = "" if most is None else f"{'ok' if value <= most else 'MISSED'}, target {most:g}"
    print(f"{what:68} {value:9.4g} {unit:6} {verdict}".rstrip(), flush=True)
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


def memory_of(pid, kind="VmRSS"):
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
