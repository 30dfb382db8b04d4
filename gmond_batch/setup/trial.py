"""Try things as the collector will: as its user, and with almost no environment."""

from __future__ import annotations

import json
import os
import pwd
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Optional

from gmond_batch import backends
from gmond_batch.collector.report import PollReport
from gmond_batch.runner.live import Live
from gmond_batch.settings import Settings, overlay
from gmond_batch.setup import Fault
from gmond_batch.system import accounts
from gmond_batch.system.text import excerpt

SERVICE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_VENV_FIX = (
    "install into a venv that every user can read, with the system's Python and umask 022: "
    "/usr/bin/python3 -m venv /opt/gmond-batch (see docs/install.rst)"
)


class TrialPoll(NamedTuple):
    report: PollReport
    #: The CPU time of the collector and its commands.
    cpu_seconds: float = 0.0


def identity(account: pwd.struct_passwd) -> dict[str, Any]:
    """Return the arguments with which `subprocess` runs a program as that user."""
    groups = os.getgrouplist(account.pw_name, account.pw_gid)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}


class Trial:
    """Runs checks and polls as a collector with these params would."""

    def __init__(self, params: Mapping[str, str], reinstall: str = "gmond-batch install") -> None:
        self._params = params
        self._settings = Settings().with_params(params)
        self._reinstall = reinstall
        #: Only root can become another user.
        self._account: Optional[pwd.struct_passwd] = None
        if os.geteuid() == 0:
            self._account = accounts.find(self._settings.user)
        self.user = self._account.pw_name if self._account else Live(self._settings).user
        #: The collector's user id, or `None` if we cannot try things as that user.
        self.uid: Optional[int] = self._account.pw_uid if self._account else None
        if not self._account and self.user == self._settings.user:
            self.uid = os.geteuid()

    def check_command(self) -> str:
        """Run the collector and return its version. Raises `Fault` if it cannot be run."""
        command = self._settings.command
        if not os.path.exists(command):
            raise Fault(f"there is no {command}", f"{self._reinstall} --command PROGRAM")
        done = self._run([command, "--version"], 60)
        if done.returncode != 0 or not done.stdout.startswith(b"gmond-batch "):
            cause = _last_line(done.stderr) or "it is another program"
            raise Fault(f"user {self.user} cannot run {command}: {cause}", _VENV_FIX)
        return done.stdout.decode().split()[1]

    def check_programs(self, name: str) -> None:
        """Raises `Fault` if a program of that backend cannot be found or run."""
        bare, ours = Live(self._settings, {"PATH": SERVICE_PATH}), Live(self._settings)
        for program in backends.create(name, bare, self._settings).programs():
            path = bare.which(program)
            if path is None:
                found = ours.which(program)
                folders = [self._settings.path, os.path.dirname(found) if found else "FOLDER"]
                raise Fault(
                    f"a service would not find {program}",
                    f"{self._reinstall} --path {':'.join(filter(None, folders))}",
                )
            if not self._test("-x", path):
                raise Fault(
                    f"user {self.user} may not run {path}",
                    f"chmod o+rx it and the folders above it, or {self._reinstall} --user USER",
                )

    def check_readable(self, path: str) -> None:
        if not self._test("-r", path):
            fix = f"chmod -R o+rX {shlex.quote(path)}, and o+x the folders above it"
            raise Fault(f"user {self.user} cannot read {path}", fix)

    def check_textfile(self, path: str) -> None:
        folder = os.path.dirname(path)
        if self.uid is None or self.can_write_in(folder):
            return
        # Other exporters write there too, so the folder keeps its owner.
        quoted = shlex.quote(folder)
        fix = (
            f"setfacl -m u:{self.user}:rwx {quoted}, or let a group that {self.user} is in write it"
        )
        if not os.path.exists(folder):
            fix = f"mkdir -p {quoted} && {fix}"
        raise Fault(f"user {self.user} cannot write the textfile in {folder}", fix)

    def can_write(self, path: str) -> bool:
        return self._test("-w", path)

    def can_write_in(self, folder: str) -> bool:
        return self._test("-d", folder, "-a", "-w", folder, "-a", "-x", folder)

    def poll(self, name: str, variables: Optional[Mapping[str, str]] = None) -> TrialPoll:
        """Let the collector poll one backend once. `variables` add to its environment."""
        params = overlay(self._params, {"backend": name})
        argv = [self._settings.command, "collect", "--trial", name, json.dumps(params)]
        cpu_before = _children_cpu()
        done = self._run(argv, 10 * self._settings.timeout + 60, variables)
        try:
            report = PollReport.from_json(done.stdout)
        except (ValueError, TypeError):
            report = PollReport(error=_last_line(done.stderr) or "the collector printed nothing")
        return TrialPoll(report, _children_cpu() - cpu_before)

    def _test(self, *condition: str) -> bool:
        return self._run(["test", *condition], 60).returncode == 0

    def _run(
        self, argv: Sequence[str], timeout: float, variables: Optional[Mapping[str, str]] = None
    ) -> subprocess.CompletedProcess[bytes]:
        env = {"PATH": SERVICE_PATH, **(variables or {})}
        if self._account:
            env |= accounts.variables(self._account)
        try:
            return subprocess.run(
                argv,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd="/",
                env=env,
                timeout=timeout,
                **(identity(self._account) if self._account else {}),
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = getattr(error, "strerror", "it does not end")
            return subprocess.CompletedProcess(argv, 126, b"", cause.encode())


def _last_line(said: bytes) -> str:
    return excerpt(b"".join(said.splitlines()[-1:]))


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system
