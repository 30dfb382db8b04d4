"""What holds for Torque, Maui and OpenPBS alike."""

import contextlib
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmond_batch.backends import Scope
from gmond_batch.errors import Error, ReplyError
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


@pytest.mark.parametrize("fixture", CLUSTERS)
@given(data=st.data())
def test_damage_ends_in_sound_figures_or_our_own_error(fixture, tmp_path, data):
    cluster = Cluster(fixture, tmp_path)
    name = data.draw(st.sampled_from(sorted(cluster.recording.replies)))
    reply, chance = bytearray(cluster.reply(name)), data.draw(st.randoms(use_true_random=True))
    for _ in range(chance.randint(1, 8)):
        start = chance.randrange(len(reply))
        junk = chance.choice([*"-,+:/[]=^\n0", "", "\n\n", "²", "9" * 30])
        reply[start : start + chance.randint(0, 3)] = junk.encode()
    with contextlib.suppress(Error):
        snapshot = cluster.poll(Scope(hosts=True, usage=True), **{name: bytes(reply)})
        assert min(values(cluster.recording.backend, snapshot).values()) >= 0


@pytest.mark.needs("ganglia")
@pytest.mark.parametrize("fixture", CLUSTERS)
def test_a_real_gmond_serves_a_replay(fixture, host, site):
    with Gmond(host) as gmond:
        recording = shutil.copytree(recording_of(fixture), gmond.folder / "recording")
        gmond.add_module(site, replay=recording).start().shows(CLUSTERS[fixture])
