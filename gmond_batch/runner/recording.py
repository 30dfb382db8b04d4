"""Recordings: the replies of one poll of one backend, in a folder with a `recording.json`.

docs/recordings.rst describes the format. Every later release must open every earlier version.
"""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Optional

from gmond_batch import limits
from gmond_batch.errors import CommandError, LimitError, SettingError, failing_to
from gmond_batch.runner import Command, Ending, NotRecorded, Output, Reply, Runner
from gmond_batch.runner.process import PIECE_BYTES
from gmond_batch.system import files

FORMAT = 1
MANIFEST = "recording.json"
DEMO = Path(__file__).parent.parent / "demo"


@dataclass(frozen=True)
class Recorded:
    """One reply. Without a file, the output was empty."""

    file: Optional[Path] = None
    status: int = 0
    stderr: str = ""
    notes: Mapping[str, Any] = field(default_factory=dict)
    #: Why the command gave no ending of its own: it was missing, or ran out of time.
    error: str = ""


@dataclass(frozen=True)
class Recording(Runner):
    """Answers each command with the recorded reply of its name. Its clock stands still."""

    backend: str
    clock: float
    replies: Mapping[str, Recorded]
    user: str = "nobody"
    #: The settings that shaped the replies.
    params: Mapping[str, str] = field(default_factory=dict)

    def now(self) -> float:
        return self.clock

    def elapsed(self) -> float:
        return 0.0

    def which(self, program: str) -> Optional[str]:
        return program

    def variable(self, name: str) -> Optional[str]:
        return None

    def start(self, command: Command) -> Reply:
        name = exact_name(command)
        return self.open(name if name in self.replies else command.name, Path(command.argv[0]).name)

    def open(self, name: str, path: str) -> Reply:
        if name not in self.replies:
            raise NotRecorded(f"the recording has no reply {name!r} from {path}")
        return Reply(path, _play(self.replies[name]), self.replies[name].notes)

    def kept(self, name: str) -> Optional[bytes]:
        return self.run(Command(name, [name])) if name in self.replies else None


def exact_name(command: Command) -> str:
    """Name a reply after its command's arguments too, to tell it from others of its kind."""
    arguments = "\0".join(command.argv[1:])
    # A note may be a separator, which is drawn anew for each run.
    for note in command.notes.values():
        if isinstance(note, str):
            arguments = arguments.replace(note, "")
    return f"{command.name} #{zlib.crc32(arguments.encode(errors='replace')):08x}"


def _play(recorded: Recorded) -> Output:
    if recorded.file:
        with failing_to("read", recorded.file, CommandError), _opened(recorded.file) as file:
            while piece := file.read(PIECE_BYTES):
                yield piece
    if recorded.error:
        raise CommandError(recorded.error)
    return Ending(recorded.status, recorded.stderr.encode(errors="replace"))


def _opened(path: Path) -> BinaryIO:
    """Open only a regular file: a stranger's recording may hold a FIFO, or a link to a secret."""
    place = files.resolve(Path(os.path.realpath(path.parent), path.name))
    return open(files.open_regular(place), "rb")


def find(folder: Path) -> dict[str, Recording]:
    """The recording in a folder, or those in its subfolders, by backend."""
    with failing_to("read the recording", folder, SettingError):
        own = folder / MANIFEST
        manifests = [own] if own.exists() else sorted(folder.glob(f"*/{MANIFEST}"))
        if not manifests:
            os.listdir(folder)  # If the folder is missing or closed, that is the cause to give.
            raise SettingError(f"{folder} is not a recording: it has no {MANIFEST}")
    recordings: dict[str, Recording] = {}
    for recording in map(load, manifests):
        if recordings.setdefault(recording.backend, recording) is not recording:
            raise SettingError(f"{folder} holds several {recording.backend} recordings; name one")
    return recordings


def load(manifest: Path) -> Recording:
    with failing_to("read", manifest, SettingError), _opened(manifest) as file:
        text = file.read(limits.CONFIG_BYTES + 1)
    if len(text) > limits.CONFIG_BYTES:
        raise LimitError(f"{manifest} is over {limits.CONFIG_BYTES // limits.MIB} MiB")
    try:
        data = json.loads(text)
        if data["format"] != FORMAT:
            raise SettingError(
                f"{manifest} has format {data['format']!r}; this release reads format {FORMAT}"
            )
        if not 0 <= data["clock"] < 1e11:
            raise ValueError("its clock is not a time")
        return Recording(
            backend=str(data["backend"]),
            clock=float(data["clock"]),
            replies={name: _recorded(manifest.parent, r) for name, r in data["replies"].items()},
            user=str(data.get("user", "nobody")),
            params={name: str(text) for name, text in data.get("params", {}).items()},
        )
    except KeyError as error:
        raise SettingError(f"{manifest} is damaged: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise SettingError(f"{manifest} is damaged: {error}") from None


def _recorded(folder: Path, entry: Mapping[str, Any]) -> Recorded:
    name = entry.get("file")
    # Recordings come from strangers, with bug reports.
    if name is not None and (Path(name).name != name or "\0" in name):
        raise ValueError(f"{name!r} is not a file beside it")
    return Recorded(
        file=folder / name if name else None,
        status=int(entry.get("status", 0)),
        stderr=str(entry.get("stderr", "")),
        notes=dict(entry.get("notes", {})),
        error=str(entry.get("error", "")),
    )
