"""Run real programs, and read real files."""

from __future__ import annotations

import os
import pwd
import shutil
import time
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Optional

from gmond_batch.errors import CommandError, SettingError, failing_to
from gmond_batch.runner import Command, Ending, Output, Redactor, Reply, Runner
from gmond_batch.runner.process import DYING, PIECE_BYTES, Child, Stuck, stuck_processes
from gmond_batch.settings import Settings
from gmond_batch.system import files
from gmond_batch.system.clock import pause
from gmond_batch.system.text import read_bytes


class Live(Runner):
    """Runs programs with a deadline, in the environment that the settings describe."""

    def __init__(
        self,
        settings: Settings,
        environ: Mapping[str, str] = os.environ,
        proc: Path = Path("/proc"),
    ) -> None:
        self.user = _user_name(os.geteuid())
        self._timeout = settings.timeout
        self._qstat = settings.qstat
        self._proc = proc
        self._environ = {**environ, **settings.env, "LC_ALL": "C"}
        folders = [os.path.dirname(settings.qstat), settings.path]
        folders.append(self._environ.get("PATH", "/usr/local/bin:/usr/bin:/bin"))
        self._environ["PATH"] = ":".join(filter(None, folders))
        #: The process group of each program's last run; 0 once that is known to be gone.
        self._last_group: dict[str, int] = {}

    def now(self) -> float:
        return time.time()

    def elapsed(self) -> float:
        return time.monotonic()

    def which(self, program: str) -> Optional[str]:
        return shutil.which(self._chosen(program), path=self._environ["PATH"])

    def variable(self, name: str) -> Optional[str]:
        return self._environ.get(name)

    def start(self, command: Command) -> Reply:
        return Reply(os.path.basename(command.argv[0]), self._output(command), command.notes)

    def open(self, name: str, path: str) -> Reply:
        try:
            with failing_to("read", path, CommandError):
                modified = os.stat(path).st_mtime
            data = read_bytes(path)
        except SettingError as error:
            raise CommandError(str(error)) from None

        def output() -> Output:
            yield data
            return Ending(0)

        return Reply(path, output(), {"modified": modified})

    def stream(self, name: str, path: str, redact: Optional[Redactor] = None) -> Reply:
        def output() -> Output:
            with failing_to("read", path, CommandError):
                if os.path.isdir(path):
                    yield b"".join(entry + b"\n" for entry in sorted(os.listdir(os.fsencode(path))))
                    return Ending(0)
                with open(files.open_regular(Path(os.path.realpath(path))), "rb") as file:
                    while piece := file.read(PIECE_BYTES):
                        yield piece
            return Ending(0)

        return Reply(path, output())

    def _chosen(self, program: str) -> str:
        return self._qstat if program == "qstat" and self._qstat else program

    def _output(self, command: Command) -> Output:
        program, *arguments = command.argv
        path = self.which(program)
        if path is None:
            raise CommandError(self._why_missing(self._chosen(program)))
        self._refuse_if_stuck(program)
        with Child([path, *arguments], self._environment(command.env)) as child:
            self._last_group[program] = child.group
            ending = yield from child.output(min(self._timeout, command.timeout or self._timeout))
        self._last_group[program] = 0
        return ending

    def _why_missing(self, program: str) -> str:
        if os.sep in program:
            return f"{program} is not a program that user {self.user} can run"
        return f"{program} was not found in {self._environ['PATH']}; add its folder to `path`"

    def _environment(self, changes: Mapping[str, Optional[str]]) -> dict[str, str]:
        unwanted = [pattern for pattern, value in changes.items() if value is None]
        kept = {
            name: value
            for name, value in self._environ.items()
            if not any(fnmatchcase(name, pattern) for pattern in unwanted)
        }
        return kept | {name: value for name, value in changes.items() if value is not None}

    def _refuse_if_stuck(self, program: str) -> None:
        """Refuse to start a program while an earlier run of it hangs in the kernel."""
        group, name = self._last_group.get(program), os.path.basename(program)[:15]
        if group == 0:
            return

        def earlier_runs() -> set[Stuck]:
            return {p for p in stuck_processes(self._proc) if p.group == group or p.program == name}

        if suspects := earlier_runs():
            pause(DYING)  # A process that was only just killed needs a moment to end.
            if stuck := suspects & earlier_runs():
                raise CommandError(
                    f"an earlier {program} (process {min(stuck).pid}) hangs in the kernel; "
                    "no other is started until it ends"
                )


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
