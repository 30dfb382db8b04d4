"""Record gmond_batch/demo/slurm anew, from the lab's real Slurm. Run it as root:

    .venv/bin/python -m tests.answers.record_demo

It takes a few minutes. readings.out and cards.out, the nodes' readings and the jobs' card numbers,
are made up: they are kept, and fit the scene's job numbers. job/demo_past.py makes up more.
"""

import json
import re
import sys
from pathlib import Path

from gmond_batch import backends
from gmond_batch.answers import why
from gmond_batch.answers.job.report import report
from gmond_batch.answers.jobs import JobFilter, list_jobs
from gmond_batch.model.history import HistoryQuery
from gmond_batch.runner import recording
from gmond_batch.runner.live import Live
from gmond_batch.runner.recorder import Recorder
from gmond_batch.runner.recording import DEMO, MANIFEST
from gmond_batch.settings import Settings
from tests.answers.job import demo_past
from tests.answers.scene import HOUR, Scene
from tests.lab import lab
from tests.support import ROOT

#: Whose jobs `why --demo` explains.
USER = "user1"
#: The replies that are made up by hand.
KEPT = re.compile(r"readings|cards-\d+")
FILTER = re.compile(r"(--jobs|--user|--starttime|--endtime|accounts|users|qos)=.*|\d+")


class Unfiltered(Live):
    """Drops each command's filters, so that one reply answers for every job and period."""

    def start(self, command):
        program, *arguments = command.argv
        if program in ("sacct", "scontrol", "sprio", "squeue"):
            arguments = [argument for argument in arguments if not FILTER.fullmatch(argument)]
        if program == "sacct":
            arguments += ["--starttime=now-2days", "--endtime=now", "--allusers"]
        return super().start(command._replace(argv=[program, *arguments]))


def record(folder):
    """Ask all that the demo is to answer. This part runs inside the lab."""
    settings = Settings()
    recorder = Recorder(Unfiltered(settings))
    recorder.user = USER

    def slurm():
        return backends.create("slurm", recorder, settings)

    why.about_pending(slurm())
    list_jobs(slurm(), JobFilter(int(recorder.now()) - 24 * HOUR))
    for job in "123", "112":
        report(slurm(), job)
    slurm().allowances(USER)
    slurm().privacy_with_history()
    slurm().poll(backends.Scope(limits=True, hosts=True, usage=True, plans=True))
    recorder.save(folder, "slurm", {}, trimmed)


def trimmed(name, reply):
    if name == "rolled-up":
        return b""  # One sum cannot answer for every period.
    if name == "job shape":  # Only a pending job's shape is ever asked for.
        return b"".join(line for line in reply.splitlines(True) if b"JobState=PENDING" in line)
    return reply


def install(recorded, target, lab_home):
    """Replace the demo's recording, and add what is made up."""
    manifest, old = (json.loads((f / MANIFEST).read_text()) for f in (recorded, target))
    for name, reply in old["replies"].items():
        if not KEPT.fullmatch(name):
            (target / reply["file"]).unlink(missing_ok=True)
    for reply in manifest["replies"].values():
        output = (recorded / reply["file"]).read_bytes().replace(bytes(lab_home), b"/lab")
        if "DBIndex" in reply["notes"].get("fields", ()):
            output = demo_past.stretched_sacct(output, reply["notes"], manifest["clock"])
        (target / reply["file"]).write_bytes(output)
    manifest["replies"] |= {name: r for name, r in old["replies"].items() if KEPT.fullmatch(name)}
    manifest["replies"]["archive"] = {"file": "archive.out"}
    manifest["params"] = old.get("params", {})
    readings = json.loads((target / "readings.out").read_text()) | {"taken": manifest["clock"]}
    for name, content in {MANIFEST: manifest, "readings.out": readings}.items():
        (target / name).write_text(json.dumps(content, indent=1) + "\n")

    sizes = target / manifest["replies"]["sizes"]["file"]  # The lab's cluster is minutes old.
    sizes.write_text(
        re.sub(r"^\d+", str(int(manifest["clock"]) - 400 * 24 * HOUR), sizes.read_text())
    )

    replay = backends.create("slurm", recording.load(target / MANIFEST), Settings())
    runs = list(replay.history(HistoryQuery(int(manifest["clock"]) - 24 * HOUR)).runs)
    (target / "archive.out").write_bytes(demo_past.archive(runs))
    (target / manifest["replies"]["running-steps"]["file"]).write_bytes(demo_past.sstat(runs))


def main():
    with lab("slurm") as slurm:
        scene = Scene(slurm)

        def travel(seconds_ago):
            # The nodes would refuse a job whose credential is hours old.
            lasting = f"AuthInfo=socket={slurm.home}/run/munge,cred_expire=200000\n"
            clock = ["faketime", "-m", "--exclude-monotonic", "-f", f"-{int(seconds_ago)}"]
            scene.restart_controller(lasting, clock if seconds_ago else ())

        demo_past.run_jobs(Scene(slurm), travel)
        slurm.run("sacctmgr", "-i", "modify", "account", "proj1", "set", "GrpTRESMins=cpu=600000")
        scene.build(travel)
        assert scene.ids["ablate-1"] == "123", "the manual's examples ask about job 123"
        assert "align" not in scene.queue(), "the controller must have forgotten the past"
        slurm.run(sys.executable, "-m", __spec__.name, slurm.folder / "demo", cwd=ROOT, timeout=600)
        install(slurm.folder / "demo", DEMO / "slurm", slurm.home)


if __name__ == "__main__":
    record(Path(sys.argv[1])) if sys.argv[1:] else main()
