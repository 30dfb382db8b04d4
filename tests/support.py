"""Small helpers that many tests share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from gmond_batch import backends
from gmond_batch.metrics.samples import samples
from gmond_batch.runner.recording import Recorded, Recording
from gmond_batch.settings import Settings

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
COMMAND = [sys.executable, "-m", "gmond_batch"]


def cli(*arguments, env=None, **options):
    """Run gmond-batch as a user would. No run may end in a traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        env={**os.environ, **(env or {})},
        **{"timeout": 120, "encoding": "utf-8", **options},
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def cli_metrics(*arguments, **options):
    done = cli("metrics", "--format", "json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def settings(**params):
    return Settings().with_params({name: str(value) for name, value in params.items()})


def replay(backend, replies, *, clock=1_800_000_000, user="ganglia", scope=None, **params):
    """The Snapshot of some replies: for each name a path, or a `Recorded`."""
    recorded = {n: r if isinstance(r, Recorded) else Recorded(r) for n, r in replies.items()}
    runner = Recording(backend, clock, recorded, user)
    return backends.create(backend, runner, settings(**params)).poll(scope or backends.Scope())


def values(backend, snapshot, **params):
    """A Snapshot's metrics by name, less the `batch_<backend>_` that most begin with."""
    found = samples(backend, snapshot, settings(**params))
    return {sample.name.removeprefix(f"batch_{backend}_"): sample.value for sample in found}


def subset(found, expected):
    """Those of `found` that `expected` names, so that a comparison shows only what differs."""
    return {name: found.get(name) for name in expected}


def stand_in(folder, name, script):
    """A shell script that stands in for a program."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder / name


def wait_for(condition, what, timeout=120, step=0.2):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(step)
    return result


def process_fields(pid):
    """The fields of /proc/PID/stat that follow the name: the state, the parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def is_gone(pid):
    """Whether a process has ended. In a container, nobody may be there to reap it."""
    try:
        return process_fields(pid)[0] == "Z"
    except OSError:
        return True
