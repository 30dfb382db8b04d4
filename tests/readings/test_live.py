"""The whole path: Slurm, a collector on each of two nodes, gmond, gmetad and the head's module.

Only the cards are simulated.
"""

import json

import pytest

from tests.lab import lab
from tests.lab.ganglia import Gmetad, Gmond
from tests.support import stand_in, subset, wait_for

IDLE_AFTER = 3
CARD = """<gpu id="0000:0{0}:00.0"><minor_number>{0}</minor_number>
<fb_memory_usage><used>{2} MiB</used></fb_memory_usage>
<utilization><gpu_util>{1} %</gpu_util></utilization><processes/></gpu>"""
NODE_CONF = """globals {{ override_hostname = "{name}"  override_ip = "{address}" }}
udp_send_channel {{ host = 127.0.0.1  port = 8649 }}
"""


@pytest.fixture
def slurm():
    with lab("slurm") as running:
        yield running


def start_job(slurm, user, options):
    script = ["-D", slurm.home / "home", "-J", "two\nlines", "--wrap", "sleep 3000"]
    done = slurm.run("sbatch", "--parsable", "-p", "gpu", *options.split(), *script, user=user)
    number = done.stdout.strip()
    wait_for(lambda: slurm.run("squeue", "-hj", number, "-o%T").stdout == "RUNNING\n", "a start")
    return number


def start_collector(slurm, site, name, address, user, busy):
    """Each has a user of its own, as one user gets only one publisher of a backend on a host."""
    folder = slurm.folder / name
    cards = (CARD.format(i, *((95, 9000) if i in busy else (0, 0))) for i in range(4))
    stand_in(folder, "nvidia-smi", f"echo '<nvidia_smi_log>{''.join(cards)}</nvidia_smi_log>'")
    (folder / "gmond.conf").write_text(NODE_CONF.format(name=name, address=address))
    flags = ["--backend=nvidia", "--refresh-rate=1", f"--path={folder}"]
    conf = f"--gmond-conf={folder}/gmond.conf"
    return slurm.spawn(site.command, "run", *flags, conf, user=user, log=folder / "log")


def clocks(gmetad):
    """The fourth card's idle seconds on each host where they are fresh."""
    found = gmetad.xml().iterfind(".//HOST/METRIC[@NAME='gpu3_idle_seconds']")
    return [int(m.get("VAL")) for m in found if int(m.get("TN")) <= int(m.get("DMAX"))]


@pytest.mark.needs("ganglia")
def test_the_whole_path(slurm, site):
    busy = start_job(slurm, "user1", "-w node009 --gres=gpu:1")
    idle = start_job(slurm, "user2", "-w node009 --gres=gpu:1")
    alone = start_job(slurm, "user3", "-w node011 --gres=gpu:4")
    params = {"backend": "slurm", "gmetad": "127.0.0.1", "idle_after": IDLE_AFTER, "top_users": 4}
    head = Gmond(slurm, port=8650, cluster="head").add_module(site, **params)

    def waste(*flags):
        flags = flags or ("--gmond-conf", head.conf)
        return json.loads(slurm.run(site.command, "waste", "--format=json", *flags).stdout)

    with Gmond(slurm).start() as nodes, Gmetad(nodes).start() as gmetad, head:
        start_collector(slurm, site, "NODE009.example.org", "10.9.0.9", "user1", busy=[0])
        # This one matches only by the node's address.
        second = start_collector(slurm, site, "rack2-u11", "127.1.0.12", "user2", busy=[])
        wait_for(lambda: sum(s > IDLE_AFTER for s in clocks(gmetad)) == 2, "both nodes' clocks")

        expected = {"gpus_wasted": 5, "gpus_unjudged": 0, "queue_gpu_gpus_wasted": 5}
        expected |= {f"user_user{n}_gpus_wasted": gpus for n, gpus in [(1, 0), (2, 1), (3, 4)]}
        head.start().shows({f"batch_slurm_{name}": value for name, value in expected.items()})

        found = waste()
        named = [subset(job, ["id", "user", "gpus", "gpus_wasted"]) for job in found["jobs"]]
        assert named == [
            {"id": alone, "user": "user3", "gpus": 4, "gpus_wasted": 4},
            {"id": idle, "user": "user2", "gpus": 1, "gpus_wasted": 1},
        ]
        assert (found["shared_nodes"], found["unjudged"]) == ([], [])
        (shared,) = waste("--gmond-conf", head.conf, "--card-order=none")["shared_nodes"]
        assert {job["id"] for job in shared["candidates"]} == {busy, idle}

        recording = slurm.folder / "recording"
        slurm.run(site.command, "capture", recording, "--gmond-conf", head.conf)

        second.stop()
        wait_for(lambda: len(clocks(gmetad)) == 1, "the second node's readings to expire")
        # A restart spares the wait for the next dump.
        head.stop()
        head.start().shows({"batch_slurm_gpus_wasted": 1, "batch_slurm_gpus_unjudged": 4})
        assert [(n["host"], n["why"]) for n in waste()["unjudged"]] == [
            ("node011", "no fresh reading")
        ]

        gmetad.stop()
        head.stop()
        down = {"poll_ok": 1, "poll_partial": 1, "gpus_used": 6}
        head.start().shows({f"batch_slurm_{name}": value for name, value in down.items()})

    assert [job["id"] for job in waste("--replay", recording)["jobs"]] == [alone, idle]
    kept = {path.name: path.read_text() for path in (recording / "slurm").iterdir()}
    assert "partitions.out" in kept
    assert set(json.loads(kept["readings.out"])["nodes"]) == {"node009", "node011"}
    assert "Command" not in kept[f"cards-{idle}.out"]
