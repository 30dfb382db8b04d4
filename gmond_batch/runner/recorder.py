"""Make a recording, with a runner that copies every reply that another runner gets."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Callable, Optional

from gmond_batch import __version__, limits
from gmond_batch.errors import Error, failing_to
from gmond_batch.runner import Command, Ending, NotRecorded, Output, Redactor, Reply, Runner
from gmond_batch.runner.recording import FORMAT, MANIFEST, exact_name
from gmond_batch.system import files


class Recorder(Runner):
    """Passes each command on to another runner, and keeps a copy of the reply.

    Replies stay in memory until they are redacted, so no secret ever touches the disk.
    """

    def __init__(self, source: Runner) -> None:
        self.user = source.user
        self._source = source
        self._clock = source.now()
        self._outputs: dict[str, bytearray] = {}
        self._entries: dict[str, dict[str, Any]] = {}
        #: By the reply's name, a function that redacts it in place of the backend.
        self._redactors: dict[str, Redactor] = {}
        #: Whether a reply is kept beside an earlier one of its name, and does not replace it.
        self.keeps_all = False
        #: The first command of each name, and the plain name of each reply that is kept beside one.
        self._first: dict[str, str] = {}
        self._plain_names: dict[str, str] = {}

    def now(self) -> float:
        self._clock = self._source.now()
        return self._clock

    def elapsed(self) -> float:
        return self._source.elapsed()

    def which(self, program: str) -> Optional[str]:
        return self._source.which(program)

    def variable(self, name: str) -> Optional[str]:
        return self._source.variable(name)

    def start(self, command: Command) -> Reply:
        name, exact = command.name, exact_name(command)
        if not self.keeps_all or name not in self._entries:
            self._first[name] = exact
        elif self._first.get(name) != exact:
            name, self._plain_names[exact] = exact, name
        return self._copying(name, lambda: self._source.start(command), command.redact)

    def open(self, name: str, path: str) -> Reply:
        return self._copying(name, lambda: self._source.open(name, path))

    def stream(self, name: str, path: str, redact: Optional[Redactor] = None) -> Reply:
        return self._copying(name, lambda: self._source.stream(name, path), redact)

    def keep(self, name: str, reply: Callable[[], bytes]) -> None:
        self._entries[name], self._outputs[name] = {}, bytearray(reply())
        self._redactors[name] = bytes

    def kept(self, name: str) -> Optional[bytes]:
        return self._source.kept(name)

    def save(
        self,
        folder: Path,
        backend: str,
        params: Mapping[str, str],
        redact: Callable[[str, bytes], bytes],
    ) -> None:
        """Write the recording into a new folder, which only its owner can read."""
        contents: dict[str, bytes] = {}
        for name, output in self._outputs.items():
            file = self._entries[name]["file"] = _file_name(name, taken=contents)
            by_backend = partial(redact, self._plain_names.get(name, name))
            contents[file] = self._redactors.get(name, by_backend)(bytes(output))
        manifest = {
            "format": FORMAT,
            "release": __version__,
            "backend": backend,
            "clock": self._clock,
            "user": self.user,
            "params": dict(params),
            "replies": self._entries,
        }
        contents[MANIFEST] = json.dumps(manifest, indent=1).encode() + b"\n"
        with failing_to("write", folder), files.open_folder(folder.parent) as parent:
            os.mkdir(folder.name, 0o700, dir_fd=parent.descriptor)
            with parent.subfolder(folder.name) as made:
                for file, data in contents.items():
                    made.replace(file, data, 0o600)

    def _copying(
        self, name: str, ask: Callable[[], Reply], redact: Optional[Redactor] = None
    ) -> Reply:
        try:
            reply = ask()
        except NotRecorded:
            raise
        except Error as error:
            self._entries[name] = {"error": str(error)}
            raise
        self._entries[name] = {"notes": dict(reply.notes)}
        self._outputs[name] = bytearray()
        self._redactors.pop(name, None)
        if redact:
            self._redactors[name] = redact
        return Reply(reply.program, self._copy(name, reply), reply.notes)

    def _copy(self, name: str, reply: Reply) -> Output:
        output, entry = self._outputs[name], self._entries[name]
        pieces = reply.pieces(limits.STREAM_BYTES)
        try:
            for piece in pieces:
                output += piece
                yield piece
        except Error as error:
            entry["error"] = str(error)
            raise
        except GeneratorExit:
            # The parser gave up, and the rest of the reply may show why.
            enough = len(output) + limits.REPLY_BYTES
            with contextlib.suppress(Error):
                while len(output) < enough and (piece := next(pieces, b"")):
                    output += piece
            raise
        finally:
            reply.output.close()
            status, stderr = reply.ending
            entry.update(status=status, stderr=stderr.decode(errors="replace"))
        return Ending(status, stderr)


def _file_name(reply: str, taken: Collection[str]) -> str:
    """Name a reply's file. Replies named after queues or hosts may need a number to differ."""
    stem = re.sub(r"[^\w-]", "_", reply, flags=re.ASCII)[:100]
    return f"{stem}.{len(taken)}.out" if f"{stem}.out" in taken else f"{stem}.out"
