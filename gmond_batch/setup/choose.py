"""Choose the params that `install` writes: its flags, and what a service cannot find itself."""

from __future__ import annotations

import os
import shlex
import sys
import sysconfig
from collections.abc import Mapping

from gmond_batch import backends
from gmond_batch.errors import Error
from gmond_batch.readings.archive import location
from gmond_batch.runner.live import Live
from gmond_batch.settings import BACKENDS, SETTINGS, Settings
from gmond_batch.setup import Fault, package
from gmond_batch.setup.trial import SERVICE_PATH

#: Settings of these kinds name a program. A name without a slash is looked for on PATH.
_PROGRAMS = ("PROGRAM", "INTERPRETER")


def absolute(flags: Mapping[str, str]) -> dict[str, str]:
    """Return the flags with absolute paths, as a service starts in another folder."""
    changed = dict(flags)
    for name, text in flags.items():
        kind = SETTINGS[name].kind.metavar
        if kind == "DIRS":
            changed[name] = ":".join(os.path.abspath(part) for part in text.split(":") if part)
        elif _is_path(text, kind):
            changed[name] = os.path.abspath(text)
    return changed


def _is_path(text: str, kind: str) -> bool:
    if kind in _PROGRAMS:
        return os.sep in text
    if kind == "FILE|URL":
        return bool(text) and location.file_of(Settings(archive=text)) is not None
    return bool(text) and kind in ("FILE", "DIR")


def own_command() -> str:
    """Return the path of the gmond-batch that is running."""
    if os.path.basename(sys.argv[0]) == "gmond-batch":
        return os.path.realpath(sys.argv[0])
    prefix = package.prefix()
    return os.path.join(prefix / "bin" if prefix else sysconfig.get_path("scripts"), "gmond-batch")


def is_own(command: str) -> bool:
    """Whether `command` is the gmond-batch that is running."""
    try:
        return os.path.samefile(command, own_command())
    except OSError:
        return False


def backends_here(settings: Settings, notes: list[str], install: str) -> str:
    """Choose this host's cards, and the schedulers of which it is the primary controller."""
    chosen, elsewhere = [], []
    for name, evidence in backends.in_use(settings).items():
        try:
            here = backends.live(name, settings).belongs_here()
        except Error:
            here = False
        if here:
            chosen.append(name)
            notes.append(f"chose {name}: {evidence}")
        else:
            elsewhere.append(name)
            notes.append(f"left out {name}, as this host does not seem to be its controller")
    if chosen:
        return ",".join(chosen)
    if elsewhere:
        raise Fault(
            f"no backend was chosen: this host has the commands of {' and '.join(elsewhere)}, but "
            "does not seem to be the controller, and Ganglia adds up every host that publishes",
            f"if no other host does, {install} --backend {elsewhere[0]}",
        )
    raise Fault(
        f"no backend was chosen: found no {backends.telltales()}",
        f"{install} --backend NAME --path FOLDER, where NAME is one of {', '.join(BACKENDS)}",
    )


def surroundings(settings: Settings) -> dict[str, str]:
    """Extend `path` and `env` by what this shell has and a service would lack."""
    if settings.replay or settings.demo:
        return {}
    ours, bare = Live(settings), Live(settings, {"PATH": SERVICE_PATH})
    folders, variables = list(filter(None, settings.path.split(":"))), dict(settings.env)
    for name in settings.backends:
        backend = backends.create(name, ours, settings)
        for program in backend.programs():
            path, default = ours.which(program), bare.which(program)
            if path and not (default and os.path.samefile(path, default)):
                folders.append(os.path.dirname(os.path.abspath(path)))
        variables = {v: os.environ[v] for v in backend.variables if os.environ.get(v)} | variables
    found = {}
    if (path := ":".join(dict.fromkeys(folders))) != settings.path:
        found["path"] = path
    if variables != settings.env:
        found["env"] = as_env(variables)
    return found


def as_env(variables: Mapping[str, str]) -> str:
    """Write variables as the value of the `env` setting."""
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
