"""What totals read: Slurm's accounting, and the period as it is typed."""

import dataclasses

from fuzz.targets import INPUT, Target
from gmond_batch import backends
from gmond_batch.answers import totals
from gmond_batch.runner import recording
from gmond_batch.settings import Settings
from gmond_batch.system import moments
from gmond_batch.views import totals as tables


def _totals():
    """The demo with one of its replies replaced. The first byte says which."""
    week = recording.load(recording.DEMO / "accounting/week.json")
    names = sorted(name for name, reply in week.replies.items() if reply.file)

    def run(data):
        name = names[data[0] % len(names)] if data else names[0]
        INPUT.write_bytes(data[1:])
        reply = dataclasses.replace(week.replies[name], file=INPUT)
        replies = {**week.replies, name: reply, "truncated": week.replies["crossing"]}
        slurm = backends.create("slurm", dataclasses.replace(week, replies=replies), Settings())
        now = int(week.clock)
        by = ("account", "gputype") if len(data) % 2 else ("user",)
        found = totals.total_up(slurm, by, totals.Selection(now - 3000, now))
        for write in (tables.as_csv, tables.as_json, tables.as_table):
            write(found).encode()

    def seed(number, name):
        lines = week.replies[name].file.read_bytes().splitlines(keepends=True)
        return bytes([number]) + b"".join(lines[-6:])

    return Target(run, [seed(number, name) for number, name in enumerate(names)])


def _moment(data):
    if moment := moments.parse(data.decode(errors="replace")):
        moments.period(moment, None, 1_800_000_000)


TARGETS = {
    "totals": _totals,
    "moment": lambda: Target(_moment, [b"7d", b"now-1.5hours", b"2026-03-01T12:00+01:00"]),
}
