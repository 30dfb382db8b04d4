"""Answers made from Snapshots that the tests build."""

from gmond_batch import backends
from gmond_batch.answers.status import status_of
from gmond_batch.runner.recording import Recording
from gmond_batch.settings import Settings


def backend(name="slurm", **settings):
    """A backend that has no reply to any question."""
    return backends.create(name, Recording(name, 0, {}, "ganglia"), Settings(**settings))


def status(snapshot, *arguments, **options):
    return status_of("slurm", backend(), snapshot, *arguments, **options)
