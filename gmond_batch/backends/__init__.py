"""Backends turn a system's replies into the model. Nothing else knows a scheduler's syntax."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Callable, Optional, Union

from gmond_batch.backends import probes
from gmond_batch.backends.base import Backend, Scope
from gmond_batch.errors import SettingError
from gmond_batch.model import Snapshot
from gmond_batch.runner import Runner, recording
from gmond_batch.runner.live import Live
from gmond_batch.settings import BACKENDS, Settings

__all__ = [
    "Backend",
    "Scope",
    "Settings",
    "connect",
    "create",
    "detect",
    "poll",
    "recordings",
    "with_detected",
]


def backend_class(name: str) -> type[Backend]:
    """Import and return the class of the backend with that name."""
    module, _, attribute = BACKENDS[name].partition(":")
    found: type[Backend] = getattr(importlib.import_module(module), attribute)
    return found


def create(name: str, runner: Runner, settings: Settings) -> Backend:
    """Make a backend that runs its commands through `runner`."""
    return backend_class(name)(runner, settings)


def live(name: str, settings: Settings) -> Backend:
    """Make a backend that asks the real system."""
    return create(name, Live(settings), settings)


def schedulers(settings: Settings) -> list[str]:
    """List the chosen backends that are schedulers, which one host publishes for the cluster."""
    names = recordings(settings) or settings.backends
    return [name for name in names if not backend_class(name).per_host]


def telltales() -> str:
    """List the programs that `detect` looks for, as in "squeue, qstat or nvidia-smi"."""
    *others, last = dict.fromkeys(backend_class(name).telltale for name in BACKENDS)
    return f"{', '.join(others)} or {last}"


def recordings(settings: Settings) -> Optional[dict[str, recording.Recording]]:
    """Open the recordings that the settings name. Return `None` if they name none."""
    if not settings.is_recorded:
        return None
    found = recording.find(Path(settings.replay) if settings.replay else recording.DEMO)
    for name in found:
        if name not in BACKENDS:
            raise SettingError(f"the recording is of {name!r}, which is no backend of this release")
    for name in settings.backends:
        if name not in found:
            raise SettingError(f"the recording has no {name}, only {', '.join(found)}")
    return {name: found[name] for name in settings.backends or BACKENDS if name in found}


def connect(settings: Settings) -> dict[str, Backend]:
    """Make the backends that the settings name, or every backend of the recording."""
    recorded = recordings(settings)
    if recorded is None:
        return {name: live(name, settings) for name in settings.backends}
    return {name: create(name, r, settings.with_params(r.params)) for name, r in recorded.items()}


def detect(settings: Settings) -> dict[str, str]:
    """Find the backends whose programs are installed here, each with the program found."""
    runner = Live(settings)
    found = {name: create(name, runner, settings).detect() for name in BACKENDS}
    return {name: evidence for name, evidence in found.items() if evidence}


def in_use(settings: Settings) -> dict[str, str]:
    """Detect the backends, leave out those that are not configured, and put silent ones last.

    If none is configured, all are kept, so that their errors are seen.
    """
    found = detect(settings)
    if len(found) < 2:
        return found
    runner = Live(settings)
    standings = {name: probes.standing(name, runner) for name in found}
    configured = [name for name in found if standings[name] is not probes.Standing.NOT_CONFIGURED]
    in_order = sorted(configured or found, key=lambda name: standings[name])
    return {name: found[name] for name in in_order}


def with_detected(settings: Settings, tell: Callable[[str], None]) -> Settings:
    """Return the settings with the backends found here, for a command typed at a terminal."""
    found = in_use(settings)
    if not found:
        raise SettingError(
            f"found no {telltales()}; add their folder with --path, name a "
            f"--backend ({', '.join(BACKENDS)}), or try --demo"
        )
    for evidence in found.values():
        tell(evidence)
    return settings.with_params({"backend": ",".join(found)})


def poll(backend: str, **settings: Union[str, float, bool]) -> Snapshot:
    """Ask one backend once, for a script. The keywords are settings. Raises `errors.Error`."""
    params = {name: str(value) for name, value in settings.items()}
    chosen = Settings().with_params({**params, "backend": backend})
    if len(chosen.backend) != 1:
        raise SettingError(f"backend: {backend!r} does not name one backend")
    return connect(chosen)[chosen.backend[0]].poll(
        Scope(limits=True, hosts=True, usage=True, plans=True)
    )
