"""`doomed.py TEMPLATE`: kill a site's first run with SIGKILL at each of its steps, then run again.

Each round has a copy of the template folder, and its number for a SiteName. Prints the rounds.
"""

import itertools
import multiprocessing
import os
import shutil
import signal
import sqlite3
import sys
import time
from pathlib import Path

from gmond_batch.cli.usage import main

AT_ONCE = 8


def meter(step=None, delay=None):
    """Run in a child that is killed at that step, or that much later. Returns its wait status."""
    steps, seen = itertools.count(1), set()

    def watch(frame, event, function):
        """A step is a call that changes a file or the ledger, or posts to the collector."""
        if event != "c_return":
            return
        name, owner = function.__name__, function.__self__
        if name == "__exit__" and isinstance(owner, sqlite3.Connection):
            changed = owner.total_changes and (id(owner), owner.total_changes) not in seen
            seen.add((id(owner), owner.total_changes))
        else:
            files = function.__module__ == "posix" and name in ("fchmod", "replace", "unlink")
            changed = files or name in ("backup", "sendall")
        if changed and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    if (child := os.fork()) == 0:
        sys.setprofile(watch if step else None)
        os._exit(main(["-c", "-f", "ProbeConfig"]))
    if delay:
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    return os.waitpid(child, 0)[1]


def play(template, number, step=None, delay=None):
    """Whether the first run was killed."""
    os.chdir(shutil.copytree(template, template.with_name(f"round{number}")))
    for path in [Path("ProbeConfig"), *Path("work").rglob("r.*")]:
        path.write_text(path.read_text().replace("EXAMPLE", f"round{number}"))
    killed = meter(step, delay) == signal.SIGKILL
    assert meter() == 0, f"round {number} did not recover"
    return killed


if __name__ == "__main__":
    site, last = Path(sys.argv[1]), 1
    began = time.monotonic()
    play(site, last)
    stride = (time.monotonic() - began) / 1.5 / AT_ONCE
    # A round mostly waits for sacct.
    with multiprocessing.get_context("fork").Pool(AT_ONCE) as pool:
        for steps in (range(n, n + AT_ONCE) for n in itertools.count(1, AT_ONCE)):
            last += AT_ONCE
            if not all(pool.starmap(play, [(site, step + 1, step) for step in steps])):
                break
        # The clock also finds the moments inside sqlite.
        pool.starmap(play, [(site, last + n, None, n * stride) for n in range(1, AT_ONCE + 1)])
    print(last + AT_ONCE)
