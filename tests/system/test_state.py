"""State files of format 1 open whole."""

import json
import shutil

import pytest

from gmond_batch.collector.remembered import RememberedNames
from gmond_batch.model import Job, JobState, Snapshot
from gmond_batch.readings import bookings
from gmond_batch.readings.remembered import Remembered
from gmond_batch.system.state import State
from tests.support import FIXTURES, settings

SAVED = 1_800_000_100


@pytest.fixture
def state(tmp_path):
    folder = shutil.copytree(FIXTURES / "state-1", tmp_path / "state")
    folder.chmod(0o700)
    return State(settings(state_dir=folder))


@pytest.fixture
def remembered(state):
    found = Remembered(150, 450)
    found.restore(state.load("waste-htcondor"))
    return found


def test_every_name_gets_its_gap_in_an_outage(state):
    (file,) = state.folder.glob("names-*")
    names = {row[0] for row in json.loads(file.read_text())["data"]}
    assert "batch_htcondor_jobs_running" in names
    assert {sample.name for sample in RememberedNames("htcondor", state).update([], None)} == names


def test_idle_times_and_distrust_go_on(remembered):
    assert remembered.listed.cards == {"gpu1.lab/0": (100, 100), "gpu1.lab/1": (0, 100)}
    assert remembered.distrusts("gpu2.lab", SAVED + 30)


def test_a_job_that_was_suspended_is_still_spared(remembered):
    run = {"task": "0", "serial": "head.lab#7.0", "started": 1_799_990_000}
    resumed = Job("7", JobState.RUNNING, "user1", ("head.lab",), cpus=1, gpus=1, **run)
    remembered.note_suspended([resumed], SAVED + 30)
    snapshot = Snapshot(SAVED + 30, jobs=[resumed])
    (tenant,) = bookings.tenants(snapshot, SAVED + 30, remembered.suspended)
    assert tenant.age == 30
