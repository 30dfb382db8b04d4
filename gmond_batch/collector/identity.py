"""Let `doctor` and `install` see which release and which settings a running collector has.

A collector holds a claim for its role, one for its release, and one for a checksum of its settings.
Whoever knows what is installed can work out those names, and see which of them are held.
"""

from __future__ import annotations

import dataclasses
import enum
import os
import zlib
from typing import NamedTuple, Optional

from gmond_batch import __version__, backends
from gmond_batch.collector import claim
from gmond_batch.settings import Settings


class Role(enum.Enum):
    MODULE = "module"
    SERVICE = "service"


class Identity(NamedTuple):
    """The names of a collector's claims."""

    role: str
    release: str
    settings: str

    @classmethod
    def of(cls, role: Role, settings: Settings) -> Identity:
        place = f"{role.value} {_checksum(os.path.realpath(settings.gmond_conf))}"
        settings = dataclasses.replace(settings, gmond_conf="")
        if role is Role.SERVICE:
            # The unit has these two, but not as flags.
            settings = dataclasses.replace(settings, user="", command="")
        release = f"{place} {__version__}"
        return cls(place, release, f"{release} {_checksum(repr(settings))}")

    def announce(self, claims: claim.Claims) -> None:
        """Take the claims, so that `outdated` can see which collector this is."""
        for name in (_announcer(os.getpid()), *reversed(self)):
            claims.take(name)


class Outdated(NamedTuple):
    """A running collector that is not what is installed."""

    pid: int
    is_other_release: bool

    def __str__(self) -> str:
        what = f"is not release {__version__}" if self.is_other_release else "has other settings"
        return f"the collector that is running (process {self.pid}) {what}"


def outdated(role: Role, installed: Settings) -> Optional[Outdated]:
    """Find a collector in that role which a restart would change."""
    expected = Identity.of(role, installed)
    if claim.holder(expected.settings) is not None:
        return None
    if (pid := claim.holder(expected.release)) is not None:
        return Outdated(pid, is_other_release=False)
    if (pid := claim.holder(expected.role)) is not None:
        return Outdated(pid, is_other_release=True)
    # A collector that publishes our backend and announces nothing is older than these claims.
    for name in backends.recordings(installed) or installed.backends:
        pid = claim.holder(name)
        is_service = claim.holder(claim.as_service(name)) is not None
        if pid and is_service == (role is Role.SERVICE) and not claim.holder(_announcer(pid)):
            return Outdated(pid, is_other_release=True)
    return None


def _announcer(pid: int) -> str:
    return f"process {pid}"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"
