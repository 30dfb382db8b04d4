"""A faulty card, from nvidia-smi through gmond and gmetad to `status`, `nodes` and `check`.

Slurm, gmond and gmetad are real. The cards are stand-ins.
"""

import json
import shlex

import pytest

from tests.lab import lab
from tests.lab.ganglia import Gmetad, Gmond
from tests.support import stand_in, wait_for

CARD = """<gpu id="0000:0{0}:00.0"><minor_number>{0}</minor_number>
<gpu_recovery_action>{1}</gpu_recovery_action>
<fb_memory_usage><used>9000 MiB</used></fb_memory_usage>
<utilization><gpu_util>95 %</gpu_util></utilization><processes/></gpu>"""
NODE_CONF = """globals {{ override_hostname = "{name}"  override_ip = "{address}" }}
udp_send_channel {{ host = 127.0.0.1  port = 8649 }}
"""
SILENT_SERVER = (
    "import signal, socket; s = socket.create_server(('127.0.0.1', 8700)); signal.pause()"
)
LOST = "echo 'Unable to determine the device handle for GPU0000:01:00.0: Unknown Error'; exit 15"


def four_cards(needs_reset=None):
    cards = (CARD.format(i, "Reset" if i == needs_reset else "None") for i in range(4))
    return f"echo '<nvidia_smi_log>{''.join(cards)}</nvidia_smi_log>'"


def start_collector(slurm, site, number, user, script):
    """Each has a user of its own, as one user gets only one publisher of a backend on a host."""
    name = f"node{number:03}"
    folder = slurm.folder / name
    stand_in(folder, "nvidia-smi", script)
    (folder / "gmond.conf").write_text(NODE_CONF.format(name=name, address=f"10.9.0.{number}"))
    flags = ["--backend=nvidia", "--refresh-rate=1", f"--path={folder}"]
    conf = f"--gmond-conf={folder}/gmond.conf"
    slurm.spawn(site.command, "run", *flags, conf, user=user, log=folder / "log")
    return folder


def published(gmetad, metric):
    return {
        host.get("NAME"): found.get("VAL")
        for host in gmetad.xml().iterfind(".//HOST")
        for found in host.iterfind(f"METRIC[@NAME='{metric}']")
    }


@pytest.mark.needs("ganglia")
def test_the_whole_path(site):
    with lab("slurm") as slurm, Gmond(slurm).start() as gmond, Gmetad(gmond).start() as gmetad:
        head = Gmond(slurm, port=8650, cluster="head")
        head.add_module(site, backend="slurm", gmetad="127.0.0.1")

        def ask(*words):
            flags = ("--gmond-conf", head.conf)
            return slurm.run(site.command, *words, *flags, user="user4", check=False)

        def faulty_gpus():
            listed = json.loads(ask("nodes", "node[008-012]", "--format=json").stdout)["nodes"]
            return [node["faulty_gpus"] for node in listed]

        sick = start_collector(slurm, site, 9, "user1", four_cards(needs_reset=2))
        start_collector(slurm, site, 10, "user2", four_cards())
        losing = start_collector(slurm, site, 11, "user3", four_cards())
        options = ["-D", slurm.home / "home", "-p", "gpu", "-w", "node009", "--gres=gpu:1"]
        done = slurm.run("sbatch", "--parsable", *options, "--wrap", "sleep 3000", user="user1")
        job = done.stdout.strip()
        wait_for(lambda: slurm.run("squeue", "-ho%T").stdout == "RUNNING\n", "the job to start")
        health = {"node009": "2", "node010": "0", "node011": "0"}
        wait_for(lambda: published(gmetad, "gpu2_health") == health, "the cards' health")
        # The first node has no cards, and the last one publishes none.
        wait_for(lambda: faulty_gpus() == [[], [2], [], [], None], "all readings", step=1)

        screen = ask("status").stdout
        assert " ".join(screen.partition("\n")[2].split()).startswith(
            f"Faulty node009: card 2 needs a reset; job {job} is on the node, "
            "and it still takes jobs"
        )
        assert "card 2 needs a reset" in ask("nodes", "node009").stdout
        on_head = ask("check")
        on_node = slurm.run(site.command, "check", "--backend=nvidia", "--path", sick, check=False)
        assert (on_head.returncode, on_node.returncode) == (1, 1)
        assert "node009 card 2 needs a reset" in on_head.stdout
        assert "card 2 needs a reset" in on_node.stdout

        state = ["sinfo", "-hn", "node009", "-p", "gpu", "-o", "%T %E"]
        assert slurm.run(*state).stdout == "mixed none\n"
        (command,) = [line for line in screen.splitlines() if "scontrol" in line]
        slurm.run(*shlex.split(command))
        assert slurm.run(*state).stdout == "draining faulty GPU\n"

        stand_in(losing, "nvidia-smi", LOST)
        wait_for(lambda: faulty_gpus()[3] == [0, 1, 2, 3], "the lost card to show", step=1)
        (backend,) = json.loads(ask("status", "--format=json").stdout)["backends"]
        assert [
            (node["host"], node["poll_fails"], node["drain_command"] is not None)
            for node in backend["concerns"][0]["nodes"]
        ] == [("node011", True, True), ("node009", False, False)]
        with head.start():
            head.shows({"batch_slurm_gpus_faulty": 5})

        slurm.spawn("/usr/bin/python3", "-c", SILENT_SERVER, log=slurm.folder / "silent.log")
        late = ("status", "--gmetad=127.0.0.1:8700")
        wait_for(lambda: "gmetad has not answered yet" in ask(*late).stdout, "the warning")
