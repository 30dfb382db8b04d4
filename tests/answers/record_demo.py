"""Record gmond_batch/demo/slurm anew, from the lab's real Slurm. Run it as root:

    .venv/bin/python -m tests.answers.record_demo

It takes a minute or two. readings.out and cards.out, the nodes' readings and the jobs' card
numbers, are made up: they are kept, and fit the scene's job numbers.
"""

import json
import sys
from pathlib import Path

from gmond_batch import backends
from gmond_batch.backends.slurm import table
from gmond_batch.backends.slurm.why import inquiry
from gmond_batch.runner import Command
from gmond_batch.runner.live import Live
from gmond_batch.runner.recorder import Recorder
from gmond_batch.runner.recording import DEMO, MANIFEST
from gmond_batch.settings import Settings
from tests.answers.scene import Scene
from tests.lab import lab
from tests.support import ROOT

#: Whose jobs `why --demo` explains.
USER = "user1"


def whole_lists():
    """What `why` asks for, without its filters, so that the replies answer for every job."""
    show = ["scontrol", "--all", "--local", "--oneliner", "show"]
    commands = {
        "job shape": [*show, "job"],
        "reservation details": [*show, "reservation"],
        "associations": [*show, "assoc_mgr", "flags=assoc"],
        "qos details": [*show, "assoc_mgr", "flags=qos"],
        "priorities": ["sprio", "--noheader", f"--format={inquiry.PRIORITY_FORMAT}"],
    }
    yield from (Command(name, argv, table.ENVIRONMENT) for name, argv in commands.items())
    yield table.command("job details", ["squeue", "--states=all"], inquiry.JOB_FIELDS)
    yield table.command("line", ["squeue", "--states=PD"], inquiry.LINE_FIELDS)


def record(folder):
    """This part runs inside the lab."""
    settings = Settings()
    recorder = Recorder(Live(settings))
    recorder.user = USER
    backend = backends.create("slurm", recorder, settings)
    for command in whole_lists():
        recorder.run(command)
    backend.poll(backends.Scope(limits=True, hosts=True, usage=True))
    recorder.save(folder, "slurm", {}, trimmed)


def trimmed(name, reply):
    """Only a pending job's shape is ever asked for."""
    if name != "job shape":
        return reply
    return b"".join(line for line in reply.splitlines(True) if b"JobState=PENDING" in line)


def install(recorded, target, lab_home):
    """Replace the replies that were recorded, and keep any other that the manifest lists."""
    manifest, old = (json.loads((f / MANIFEST).read_text()) for f in (recorded, target))
    manifest["replies"] = {**old["replies"], **manifest["replies"]}
    manifest["params"] = old.get("params", {})
    for file in recorded.iterdir():
        (target / file.name).write_bytes(file.read_bytes().replace(bytes(lab_home), b"/lab"))
    readings = json.loads((target / "readings.out").read_text()) | {"taken": manifest["clock"]}
    for name, content in {MANIFEST: manifest, "readings.out": readings}.items():
        (target / name).write_text(json.dumps(content, indent=1) + "\n")


def main():
    with lab("slurm") as slurm:
        scene = Scene(slurm)

        def travel(seconds_ago):
            # The nodes would refuse a job whose credential is hours old.
            lasting = f"AuthInfo=socket={slurm.home}/run/munge,cred_expire=200000\n"
            clock = ["faketime", "-m", "--exclude-monotonic", "-f", f"-{int(seconds_ago)}"]
            scene.restart_controller(lasting, clock if seconds_ago else ())

        scene.build(travel)
        assert scene.ids["ablate-1"] == "123", "the manual's examples ask about job 123"
        slurm.run(sys.executable, "-m", __spec__.name, slurm.folder / "demo", cwd=ROOT)
        install(slurm.folder / "demo", DEMO / "slurm", slurm.home)


if __name__ == "__main__":
    record(Path(sys.argv[1])) if sys.argv[1:] else main()
