"""The whole path: Slurm, a collector on each of two nodes, gmond, gmetad and the head's module.

Only the cards are simulated.
"""

import email
import json
import os
import shutil

import pytest

from gmond_batch.readings.archive import record, store
from gmond_batch.readings.archive.store import RunKey
from tests.lab import lab
from tests.lab.ganglia import Gmetad, Gmond
from tests.support import stand_in, subset, wait_for

IDLE_AFTER = 3
EPOCH = os.environ | {"SLURM_TIME_FORMAT": "%s"}
CARD = """<gpu id="0000:0{0}:00.0"><minor_number>{0}</minor_number>
<fb_memory_usage><used>{2} MiB</used></fb_memory_usage>
<utilization><gpu_util>{1} %</gpu_util></utilization><processes/></gpu>"""
NODE_CONF = """globals {{ override_hostname = "{name}"  override_ip = "{address}" }}
udp_send_channel {{ host = 127.0.0.1  port = 8649 }}
"""


#: Its card 0 works in every other sample, and card 1 steadily. The others do nothing.
BURSTS = """if rm {folder}/odd 2>/dev/null; then load=100; else : >{folder}/odd; load=0; fi
echo "<nvidia_smi_log>{cards}</nvidia_smi_log>" """
#: Passes gmetad's XML on, at a moment when it shows card 0 at rest.
BETWEEN_BURSTS = """
import socket, time
server = socket.create_server(("127.0.0.1", 8700))
while True:
    client, xml = server.accept()[0], b""
    while b'NAME="gpu0_util" VAL="0"' not in xml:
        time.sleep(0.1)
        xml = socket.create_connection(("127.0.0.1", 8651)).makefile("rb").read()
    with client:
        client.sendall(xml)
"""
#: Writes each mail's recipients and text into a file of the folder that it is given.
MAIL_SERVER = """
import itertools, pathlib, socket, sys
server = socket.create_server(("127.0.0.1", 2525))
for number in itertools.count():
    with server.accept()[0] as client, client.makefile("rb") as lines:
        client.sendall(b"220 lab\\r\\n")
        kept = []
        for line in lines:
            if line.startswith(b"RCPT"):
                kept.append(b"X-Envelope: " + line.partition(b":")[2])
            if line.startswith(b"DATA"):
                client.sendall(b"354 go on\\r\\n")
                kept += iter(lines.readline, b".\\r\\n")
                pathlib.Path(sys.argv[1], f"{number}.eml").write_bytes(b"".join(kept))
            client.sendall(b"221 bye\\r\\n" if line.startswith(b"QUIT") else b"250 ok\\r\\n")
"""


@pytest.fixture(scope="module")
def slurm_lab():
    with lab("slurm") as running:
        yield running


@pytest.fixture
def slurm(slurm_lab):
    yield slurm_lab
    slurm_lab.run("scancel", "--partition=gpu")
    wait_for(lambda: not slurm_lab.run("squeue", "-h").stdout, "the jobs to end")


def start_job(slurm, user, options):
    name = "two\nBcc: root\n\n.\nlines"
    script = ["-D", slurm.home / "home", "-J", name, "--wrap", "sleep 3000"]
    done = slurm.run("sbatch", "--parsable", "-p", "gpu", *options.split(), *script, user=user)
    number = done.stdout.strip()
    wait_for(lambda: slurm.run("squeue", "-hj", number, "-o%T").stdout == "RUNNING\n", "a start")
    return number


def steady(*busy):
    cards = (CARD.format(i, *((95, 9000) if i in busy else (0, 0))) for i in range(4))
    return f"echo '<nvidia_smi_log>{''.join(cards)}</nvidia_smi_log>'"


def start_collector(slurm, site, name, address, user, nvidia_smi):
    """Each has a user of its own, as one user gets only one publisher of a backend on a host."""
    folder = slurm.folder / name
    stand_in(folder, "nvidia-smi", nvidia_smi)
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
    params["archive"] = "off"
    head = Gmond(slurm, port=8650, cluster="head").add_module(site, **params)

    def waste(*flags):
        flags = flags or ("--gmond-conf", head.conf)
        return json.loads(slurm.run(site.command, "waste", "--format=json", *flags).stdout)

    with Gmond(slurm).start() as nodes, Gmetad(nodes).start() as gmetad, head:
        first = start_collector(slurm, site, "NODE009.example.org", "10.9.0.9", "user1", steady(0))
        # This one matches only by the node's address.
        second = start_collector(slurm, site, "rack2-u11", "127.1.0.12", "user2", steady())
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
        first.stop()

    assert [job["id"] for job in waste("--replay", recording)["jobs"]] == [alone, idle]
    kept = {path.name: path.read_text() for path in (recording / "slurm").iterdir()}
    assert "partitions.out" in kept
    assert set(json.loads(kept["readings.out"])["nodes"]) == {"node009", "node011"}
    assert "Command" not in kept[f"cards-{idle}.out"]


def mails_to_owners(slurm, site, *flags):
    """Run `waste --notify` twice, through msmtp to a server on the lab's loopback."""
    folder = slurm.folder / "mail"
    route = "--host=127.0.0.1 --port=2525 --from=batch@example.org"
    stand_in(folder, "sendmail", f'exec {shutil.which("msmtp")} {route} "$@"')
    server = slurm.spawn("/usr/bin/python3", "-c", MAIL_SERVER, folder, log=folder / "log")
    wait_for(lambda: ":2525" in slurm.run("ss", "-ltn").stdout, "the mail server")
    for _ in range(2):
        slurm.run(site.command, "waste", "--notify", f"--path={folder}", *flags)
    server.stop()
    return [email.message_from_bytes(file.read_bytes()) for file in folder.glob("*.eml")]


@pytest.mark.needs("ganglia", "msmtp")
def test_the_archive_and_the_mail(slurm, site):
    bursty = start_job(slurm, "user1", "-w node009 --gres=gpu:1")
    even = start_job(slurm, "user2", "-w node009 --gres=gpu:1")
    asleep = start_job(slurm, "user3", "-w node009 --gres=gpu:1 -c2")
    shared = slurm.folder / "shared"
    shared.mkdir()
    shared.chmod(0o777)
    loads = [("$load", 700), (80, 9000), (0, 0), (0, 0)]
    cards = "".join(CARD.format(i, *load) for i, load in enumerate(loads)).replace('"', "'")
    params = {"backend": "slurm", "gmetad": "127.0.0.1:8700", "gmetad_rate": 4, "idle_after": 10}
    params |= {"archive": shared / "archive.sqlite", "listen": "127.0.0.1:9780"}
    head = Gmond(slurm, port=8650, cluster="head").add_module(site, **params)

    def ask(*arguments, user="user1"):
        remote = "--backend=slurm", "--archive=http://127.0.0.1:9780", "--format=json"
        done = slurm.run(site.command, *arguments, *remote, user=user, check=False)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def seconds_seen():
        """Of the bursty job's card, as the file has it."""
        key = RunKey(bursty, int(slurm.run("squeue", "-hj", bursty, "-o%S", env=EPOCH).stdout))
        found = params["archive"].exists() and store.find(params["archive"], "slurm", [key])
        return record.unpack(*found[key]).use().gpu_seconds_seen if found else 0

    with Gmond(slurm).start() as nodes, Gmetad(nodes, step=1).start(), head:
        script = BURSTS.format(folder=shared, cards=cards)
        node = start_collector(slurm, site, "node009", "10.9.0.9", "user1", script)
        relay = slurm.spawn("/usr/bin/python3", "-c", BETWEEN_BURSTS, log=shared / "relay")
        head.start()
        before = wait_for(lambda: (seen := seconds_seen()) >= 12 and seen, "12 s in the archive")
        head.stop()
        head.start()
        wait_for(lambda: seconds_seen() >= before + 16, "16 s more after the restart")

        (mail,) = mails_to_owners(slurm, site, "--gmetad=127.0.0.1", "--idle-after=10")
        assert (mail.get_all("X-Envelope"), mail["Bcc"]) == (["<user3>"], None)
        assert mail["Subject"] == f"Your job {asleep} holds 1 idle GPU"
        # The node is shared, so only sstat can tell, and only of the caller's own job.
        low = ask("waste", "--idle-after=10", user="user3")["low_cpu_jobs"]
        assert [(job["id"], job["whole_run"]) for job in low] == [(asleep, True)]

        slurm.run("scancel", bursty, even, asleep)
        wait_for(lambda: ask("job", asleep)["end"], "the jobs' ends in the accounting")
        means = [ask("job", number)["gpu_utilization"] for number in (bursty, even, asleep)]
        assert means == [pytest.approx(0.5, abs=0.15), pytest.approx(0.8, abs=0.05), 0]
        users = {user["name"]: user for user in ask("waste", "--since=1h")["users"]}
        assert next(iter(users)) == "user3"
        assert 28 <= users["user3"]["gpu_hours"] * 3600 <= ask("job", asleep)["wall_seconds"]
        assert users["user1"]["gpu_hours"] == users["user2"]["gpu_hours"] == 0
        relay.stop()
        node.stop()
