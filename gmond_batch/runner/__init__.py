"""Run another system's programs, live (see `live`) or from a `recording`."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Callable, NamedTuple, Optional

from gmond_batch import limits
from gmond_batch.errors import CommandError, LimitError
from gmond_batch.system.text import excerpt

NOTHING: Mapping[str, Any] = MappingProxyType({})


#: Returns a reply, which may be cut short, without what must never be recorded.
Redactor = Callable[[bytes], bytes]


class Command(NamedTuple):
    #: The name of the query, such as "jobs". A recording keeps the reply under this name.
    name: str
    argv: Sequence[str]
    #: Changes to the environment. `None` removes a variable, or all that match "PREFIX_*".
    env: Mapping[str, Optional[str]] = NOTHING
    #: Facts about the command that its parser needs. A recording returns the notes that it kept.
    notes: Mapping[str, Any] = NOTHING
    #: A deadline in seconds, if it should be shorter than the `timeout` setting.
    timeout: Optional[float] = None
    #: Takes jobs' environments out of the reply before it is recorded; replaces `Backend.redact`.
    redact: Optional[Redactor] = None


class Ending(NamedTuple):
    #: The exit status, or minus the signal that ended the program.
    status: int
    stderr: bytes = b""


#: Yields standard output piece by piece, and returns how the program ended.
Output = Generator[bytes, None, Ending]


class Reply:
    """The output of a command, to be read once, inside a `with` block.

    Iterating yields it in pieces and raises `CommandError` at the end if the command failed, so a
    parser never finishes on a reply that was cut short.
    """

    def __init__(self, program: str, output: Output, notes: Mapping[str, Any] = NOTHING) -> None:
        self.program = program
        self.output = output
        self.notes = notes
        self.ending = Ending(0)

    def __enter__(self) -> Reply:
        return self

    def __exit__(self, *_: object) -> None:
        self.output.close()

    def __iter__(self) -> Iterator[bytes]:
        ceiling = _resident_bytes() + limits.PARSED_BYTES
        for piece in self.pieces(limits.STREAM_BYTES):
            if _resident_bytes() > ceiling:
                most = limits.PARSED_BYTES // limits.MIB
                raise LimitError(f"what {self.program} printed takes over {most} MiB of memory")
            yield piece
        self.check()

    def pieces(self, limit: int) -> Iterator[bytes]:
        """Yield the output, whether or not the command succeeds, up to `limit` bytes."""
        size = 0
        while True:
            try:
                piece = next(self.output)
            except StopIteration as stop:
                self.ending = stop.value
                return
            size += len(piece)
            if size > limit:
                raise LimitError(f"{self.program} printed more than {limit // limits.MIB} MiB")
            yield piece

    def check(self, stdout: bytes = b"") -> None:
        """Raise `CommandError` if the command failed."""
        status, stderr = self.ending
        if status != 0:
            how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            said = excerpt(stderr) or excerpt(stdout)
            raise CommandError(f"{self.program} {how}" + (f": {said}" if said else ""))


def _resident_bytes() -> int:
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


class Result(NamedTuple):
    """A reply that was read whole."""

    stdout: bytes
    reply: Reply

    @property
    def status(self) -> int:
        return self.reply.ending.status

    @property
    def stderr(self) -> bytes:
        return self.reply.ending.stderr

    def checked(self, *, quote_stdout: bool = False) -> bytes:
        """The output of a command that succeeded.

        Pass `quote_stdout` for a program that prints its errors there and never a user's data.
        """
        self.reply.check(self.stdout if quote_stdout else b"")
        return self.stdout


class NotRecorded(CommandError):
    """A recording has no reply of that name."""


class Runner(ABC):
    """A backend's only view of the outside world."""

    #: The name of the user who asks.
    user: str

    @abstractmethod
    def now(self) -> float:
        """The time of day."""

    @abstractmethod
    def elapsed(self) -> float:
        """A clock that never steps."""

    @abstractmethod
    def which(self, program: str) -> Optional[str]:
        """Where a program is, if it is installed."""

    @abstractmethod
    def variable(self, name: str) -> Optional[str]:
        """The value that commands get for an environment variable."""

    @abstractmethod
    def start(self, command: Command) -> Reply:
        """Run a command whose output may be too large to hold."""

    @abstractmethod
    def open(self, name: str, path: str) -> Reply:
        """Read a file that stands in for a command. The note "modified" is its time."""

    def stream(self, name: str, path: str, redact: Optional[Redactor] = None) -> Reply:
        """Read a file of any size piece by piece, or a folder's names line by line."""
        return self.open(name, path)

    def keep(self, name: str, reply: Callable[[], bytes]) -> None:  # noqa: B027
        """Record a reply that came from no program. Only a recorder does anything here."""

    def kept(self, name: str) -> Optional[bytes]:
        """Return the reply that `keep` was given, if this is a recording that has it."""
        return None

    def attempt(self, command: Command) -> Result:
        """Run a command whose failure the caller wants to look at."""
        with self.start(command) as reply:
            return Result(b"".join(reply.pieces(limits.REPLY_BYTES)), reply)

    def run(self, command: Command) -> bytes:
        """The output of a command that must succeed."""
        return self.attempt(command).checked()
