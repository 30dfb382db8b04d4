"""Slurm's history, and a period as it is typed."""

import dataclasses

from fuzz.targets import INPUT, Target
from gmond_batch import backends
from gmond_batch.answers import totals
from gmond_batch.backends.slurm.history import controller
from gmond_batch.model.history import HistoryQuery
from gmond_batch.runner import recording
from gmond_batch.settings import Settings
from gmond_batch.system import moments
from gmond_batch.views import totals as tables

_SSTAT = b"1014.batch|cpu=00:00:03,energy=0,fs/disk=1,mem=163840000\n"


def _history():
    """The demo with one of its replies replaced. The first byte says which."""
    week = recording.load(recording.DEMO / "accounting/week.json")
    listing = week.replies["crossing"]
    others = {"job-runs": listing, "truncated": listing, "running-steps": recording.Recorded()}
    week = dataclasses.replace(week, replies={**week.replies, **others})
    names = sorted(week.replies)

    def run(data):
        name = names[data[0] % len(names)] if data else names[0]
        INPUT.write_bytes(data[1:])
        reply = dataclasses.replace(week.replies[name], file=INPUT)
        replies = {**week.replies, name: reply}
        slurm = backends.create("slurm", dataclasses.replace(week, replies=replies), Settings())
        list(slurm.history(HistoryQuery(job="1014")).runs)
        now = int(week.clock)
        by = ("account", "gputype") if len(data) % 2 else ("user",)
        found = totals.total_up(slurm, by, totals.Selection(now - 3000, now))
        for write in (tables.as_csv, tables.as_json, tables.as_table):
            write(found).encode()

    def seed(number, name):
        file = week.replies[name].file
        lines = file.read_bytes().splitlines(keepends=True) if file else [_SSTAT]
        return bytes([number]) + b"".join(lines[-6:])

    return Target(run, [seed(number, name) for number, name in enumerate(names)])


def _remembered_job():
    """squeue's record of a job, at a site without a database."""
    notes = {"separator": "|", "fields": list(controller.FIELDS)}
    replies = {"remembered-jobs": recording.Recorded(INPUT, notes=notes)}
    slurm = backends.create("slurm", recording.Recording("slurm", 1.8e9, replies), Settings())

    def run(data):
        INPUT.write_bytes(data)
        list(slurm.history(HistoryQuery(job="7")).runs)

    seed = b"7|7_1|ann|9|batch|FAILED|1700000000|1700000000|1700000009|2|1|cpu=2,mem=1G|a|/w|"
    return Target(run, [seed + b"chem|n[1-2]|1700000099|1:30|1-00:00:00|768|o-%j|\n"])


def _moment(data):
    if moment := moments.parse(data.decode(errors="replace")):
        moments.period(moment, None, 1_800_000_000)


TARGETS = {
    "totals": _history,
    "remembered-job": _remembered_job,
    "moment": lambda: Target(_moment, [b"7d", b"now-1.5hours", b"2026-03-01T12:00+01:00"]),
}
