"""The health of the scheduler's own server."""

from __future__ import annotations

from gmond_batch.metrics.stat import Colour, Series, Stat
from gmond_batch.metrics.subject import Found, Subject

# fmt: off
STATS = [
    Stat("server_threads", "threads", "Threads with which the server answers requests",
         colour=Colour.WORKING),
    Stat("server_backlog", "messages", "Messages that wait to go to the nodes",
         colour=Colour.WAITING, series=Series("server_backlog_messages")),
    Stat("accounting_backlog", "messages", "Messages that wait to go to the accounting database",
         colour=Colour.BROKEN, series=Series("accounting_backlog_messages")),
    Stat("cycle_main", "seconds", "How long the last scheduling cycle took", digits=6,
         colour=Colour.WORKING, series=Series("main_cycle_seconds")),
    Stat("cycle_backfill", "seconds", "How long the last backfill cycle took", digits=6,
         colour=Colour.BLOCKED, series=Series("backfill_cycle_seconds")),
    Stat("backfill_depth", "jobs", "Jobs that backfill last looked at",
         colour=Colour.WAITING, series=Series("backfill_depth_jobs")),
    Stat("server_duty", "%", "Share of its time that the busiest daemon works", digits=3,
         colour=Colour.WORKING, series=Series("server_duty_ratio", over=100)),
]
# fmt: on


def compute(subject: Subject) -> Found:
    server = subject.snapshot.server
    if server is None:
        return {}
    return {
        "server_threads": server.threads,
        "server_backlog": server.backlog,
        "accounting_backlog": server.accounting_backlog,
        "cycle_main": server.cycle_main,
        "cycle_backfill": server.cycle_backfill,
        "backfill_depth": server.backfill_depth,
        "server_duty": server.duty,
    }
