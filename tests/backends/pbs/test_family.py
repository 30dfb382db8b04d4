"""What holds for Torque, Maui and OpenPBS alike."""

import random
import re
import shutil

import pytest

from gmond_batch.backends import Scope
from gmond_batch.errors import Error, ReplyError
from gmond_batch.model.privacy import HIDES_ALL, Privacy
from gmond_batch.runner.recording import Recorded
from tests.backends.pbs.support import Cluster, recording_of
from tests.lab.ganglia import Gmond
from tests.support import values

#: Some figures of each cluster, from its TRUTH.md.
CLUSTERS = {
    "torque-6.1.3/busy": {"batch_torque_cpus_free": 26, "batch_torque_queue_gpu_gpus_used": 3},
    "maui-3.3.2/busy": {"batch_torque_maui_ok": 1, "batch_torque_queue_sdj_reserved_free": 25},
    "openpbs-23.06.06": {"batch_openpbs_cpus_free": 17, "batch_openpbs_queue_workq_cpus_used": 13},
}


@pytest.mark.parametrize("fixture", CLUSTERS)
@pytest.mark.parametrize("name", ["jobs", "nodes", "queues", "server"])
@pytest.mark.parametrize("reply", [b"usage: qstat [options]\n\n", b"<job_info/>", b"\0\xff" * 99])
def test_another_programs_output(fixture, name, reply, tmp_path):
    with pytest.raises(ReplyError):
        Cluster(fixture, tmp_path).poll(**{name: reply})


@pytest.mark.parametrize("fixture", CLUSTERS)
def test_no_output_is_not_zero_queues_on_a_server_that_has_jobs(fixture, tmp_path):
    with pytest.raises(ReplyError, match="listed no queue"):
        Cluster(fixture, tmp_path).poll(Scope(jobs=False), queues=b"")


@pytest.mark.parametrize(
    ("fixture", "qtime", "later"),
    [
        ("torque-6.1.3/busy", rb"<qtime>\d+", b"<qtime>2000000000"),
        ("openpbs-23.06.06", rb"qtime = .*", b"qtime = Wed May 18 03:33:20 2033"),
    ],
)
def test_a_move_to_another_queue_is_no_new_submission(fixture, qtime, later, tmp_path):
    cluster = Cluster(fixture, tmp_path)
    moved, count = re.subn(qtime, later, cluster.reply("jobs"))
    before, after = cluster.poll().jobs, cluster.poll(jobs=moved).jobs
    assert count
    assert [job.submitted for job in after] == [job.submitted for job in before]


@pytest.mark.parametrize("fixture", CLUSTERS)
def test_damage_ends_in_sound_figures_or_our_own_error(fixture, tmp_path):
    cluster, chance = Cluster(fixture, tmp_path), random.Random(fixture)
    survived = 0
    for name in sorted(cluster.recording.replies) * 20:
        reply = bytearray(cluster.reply(name))
        for _ in range(chance.randint(1, 8)):
            start = chance.randrange(len(reply))
            junk = chance.choice([*"-,+:/[]=^\n0", "", "\n\n", "²", "9" * 30])
            reply[start : start + chance.randint(0, 3)] = junk.encode()
        try:
            snapshot = cluster.poll(Scope(hosts=True, usage=True), **{name: bytes(reply)})
        except Error:
            continue
        survived += 1
        assert min(values(cluster.recording.backend, snapshot).values()) >= 0
    # Most damage falls on attributes that no figure needs, and must not cost the poll.
    assert survived >= 5 * len(cluster.recording.replies)


@pytest.mark.parametrize("fixture", CLUSTERS)
def test_what_the_server_hides(fixture, tmp_path):
    cluster = Cluster(fixture, tmp_path)
    assert cluster.backend().privacy() == Privacy()
    closed = cluster.edited("server", b"query_other_jobs = True", b"query_other_jobs = False")
    hidden = cluster.backend(server=closed).privacy()
    assert (hidden.jobs, hidden.history, hidden.nodes) == (True, True, False)
    assert cluster.backend(server=Recorded(status=1)).privacy() == HIDES_ALL


@pytest.mark.needs("ganglia")
@pytest.mark.parametrize("fixture", CLUSTERS)
def test_a_real_gmond_serves_a_replay(fixture, host, site):
    with Gmond(host) as gmond:
        recording = shutil.copytree(recording_of(fixture), gmond.folder / "recording")
        gmond.add_module(site, replay=recording).start().shows(CLUSTERS[fixture])
