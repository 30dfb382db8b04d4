"""A scheduler's own health, its licences and its fair share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Optional


class Caller(NamedTuple):
    """A user's requests to the server, since it last reset its counters."""

    user: str
    requests: int
    #: The server's time that they took.
    seconds: float


@dataclass(frozen=True)
class Server:
    threads: Optional[int] = None
    #: Messages that wait to go to the nodes, and to the accounting database.
    backlog: Optional[int] = None
    accounting_backlog: Optional[int] = None
    #: Seconds that the last scheduling cycle took, and the last backfill cycle.
    cycle_main: Optional[float] = None
    cycle_backfill: Optional[float] = None
    #: The jobs that backfill last looked at.
    backfill_depth: Optional[int] = None
    #: The percentage of its time that the busiest daemon works.
    duty: Optional[float] = None
    #: The users who send it requests, the busiest first.
    callers: tuple[Caller, ...] = ()


class License(NamedTuple):
    """Seats as the scheduler books them. Reserved ones are not free."""

    name: str
    total: int
    used: int
    free: int


class Share(NamedTuple):
    """An account's fair share of the cluster and its effective usage, in percent."""

    allowed: float
    used: float
