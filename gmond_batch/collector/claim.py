"""One publisher for a backend on a host, since Ganglia would show two as one jumping graph.

A claim is an abstract socket, which needs no file and ends with its process.
"""

from __future__ import annotations

import os
import socket
import struct
from typing import Optional

#: Any user can take such a name, so a claim counts only if a system account, or ours, holds it.
_FIRST_USER, _NOBODY = 1000, 65534


class Claims:
    def __init__(self) -> None:
        self._held: dict[str, socket.socket] = {}

    def take(self, name: str) -> Optional[int]:
        """Claim a name. If another process has it already, return that process's id."""
        if name in self._held:
            self._turn_away_callers(self._held[name])
            return None
        claim = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            claim.bind(_address(name))
        except OSError:
            claim.close()
            return holder(name)
        claim.listen()
        self._held[name] = claim
        return None

    @staticmethod
    def _turn_away_callers(claim: socket.socket) -> None:
        """Accept and close the connections that `holder` leaves: a full backlog hides the claim."""
        for _ in range(128):
            try:
                claim.accept()[0].close()
            except OSError:
                return


def holder(name: str) -> Optional[int]:
    """Return the id of the process that has claimed a name, if any has."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as caller:
        try:
            caller.connect(_address(name))
        except OSError:
            return None
        credentials = caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, uid, _ = struct.unpack("iII", credentials)
    return int(pid) if uid < _FIRST_USER or uid in (_NOBODY, os.geteuid()) else None


def as_service(backend: str) -> str:
    """Name the second claim that `run` takes, which tells a starting module to register nothing."""
    return f"{backend} service"


def refusal(backend: str, pid: int) -> str:
    return f"{backend} is already published from this host, by process {pid}; stop one of the two"


def _address(name: str) -> str:
    return f"\0gmond-batch {name}"
