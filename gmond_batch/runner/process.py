"""Run a child process with a deadline, and end it when the caller ends."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Optional

from gmond_batch.errors import CommandError
from gmond_batch.runner import Ending, Output
from gmond_batch.system.clock import pause

PIECE_BYTES = 1 << 18
STDERR_BYTES = 1 << 16
#: How long to go on reading a pipe that an ended command has left to its own children.
GRACE = 1.0
#: How long to let the pipe fill after a short read.
GATHERING = 0.01
#: How long a killed process may take to go.
DYING = 0.5
#: fcntl has this name only from Python 3.10 on.
_F_SETPIPE_SZ = 1031
#: Places in /proc/PID/stat, counted from the state.
_GROUP, _FLAGS, _PENDING_SIGNALS = 2, 6, 28


class Child:
    """A program in a process group of its own, which ends with the `with` block."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self.program = os.path.basename(argv[0])
        child_end, self._kill_switch = os.pipe()
        try:
            self._process = subprocess.Popen(
                argv,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[child_end],
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            os.close(self._kill_switch)
            cause = getattr(error, "strerror", error)
            raise CommandError(f"cannot run {argv[0]}: {cause}") from None
        else:
            self.group = self._process.pid
            # When our end of this pipe closes, even by SIGKILL, the kernel kills the whole group.
            with contextlib.suppress(OSError):
                fcntl.fcntl(child_end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(child_end, fcntl.F_SETOWN, -self.group)
                fcntl.fcntl(child_end, fcntl.F_SETFL, os.O_ASYNC)
        finally:
            os.close(child_end)

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.group, signal.SIGKILL)
        os.close(self._kill_switch)
        for pipe in (self._process.stdout, self._process.stderr):
            if pipe:
                pipe.close()
        # The wait has a limit, as a process stuck in a driver ignores even SIGKILL.
        self._status_within(DYING)

    def output(self, timeout: float) -> Output:
        process = self._process
        assert process.stdout and process.stderr
        stdout, stderr = process.stdout.fileno(), process.stderr.fileno()
        late = CommandError(f"{self.program} did not finish within {timeout:g} s")
        deadline = time.monotonic() + timeout
        with contextlib.suppress(OSError):
            # A larger pipe means fewer, larger reads.
            fcntl.fcntl(stdout, _F_SETPIPE_SZ, PIECE_BYTES)
        poller = select.poll()
        unfinished = {stdout, stderr}
        messages = b""
        for pipe in unfinished:
            poller.register(pipe, select.POLLIN)
        while unfinished:
            left = deadline - time.monotonic()
            if left <= 0:
                raise late
            ended = process.poll() is not None
            ready = poller.poll(1000 * min(left, GRACE))
            if ended and not ready:
                break
            for pipe, _ in ready:
                piece = os.read(pipe, PIECE_BYTES)
                if not piece:
                    poller.unregister(pipe)
                    unfinished.remove(pipe)
                elif pipe == stdout:
                    yield piece
                    # Commands write 4 kB at a time, and waking for each costs more than parsing it.
                    if len(piece) < PIECE_BYTES // 4 and not ended:
                        pause(GATHERING)
                else:
                    messages = (messages + piece)[:STDERR_BYTES]
        status = self._status_within(max(deadline - time.monotonic(), 0.1))
        if status is None:
            raise late
        return Ending(status, messages)

    def _status_within(self, seconds: float) -> Optional[int]:
        deadline, step = time.monotonic() + seconds, 0.001
        while self._process.poll() is None and time.monotonic() < deadline:
            pause(step)
            step = min(2 * step, 0.05)
        return self._process.returncode


class Stuck(NamedTuple):
    pid: int
    group: int
    #: The first 15 characters of its name, which is all that the kernel keeps.
    program: str


def stuck_processes(proc: Path) -> Iterator[Stuck]:
    """The processes that were killed, or want to exit, and hang in the kernel instead."""
    exiting_flag, kill_bit = 0x4, 1 << (signal.SIGKILL - 1)
    for pid in filter(str.isdigit, os.listdir(proc) if proc.is_dir() else ()):
        try:
            with open(f"{proc}/{pid}/stat", "rb", buffering=0) as file:
                head, _, tail = file.read().rpartition(b") ")
        except OSError:
            continue
        if tail.startswith(b"D"):
            fields = tail.split()
            if int(fields[_FLAGS]) & exiting_flag or int(fields[_PENDING_SIGNALS]) & kill_bit:
                yield Stuck(int(pid), int(fields[_GROUP]), os.fsdecode(head.partition(b"(")[2]))
