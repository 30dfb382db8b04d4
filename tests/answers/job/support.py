"""A program of known use for real jobs to run, and the questions that their owners ask."""

import json
import time

import pytest

from tests.support import wait_for

MIB = 1 << 20
#: It is in every job's environment, and must come out nowhere.
SECRET = "hunter2-in-the-environment"
#: Its arguments are the MiB to hold, the CPU seconds to burn, and the seconds to last.
PROGRAM = """#!/usr/bin/python3
import sys, time
began = time.monotonic()
size, cpu, seconds = map(float, sys.argv[1:])
held = b"x" * int(size * 2**20)
while time.process_time() < cpu:
    pass
time.sleep(max(seconds - (time.monotonic() - began), seconds / 2))
"""


class Asker:
    """Runs gmond-batch in a lab. `ids` has the jobs' numbers by their names."""

    def __init__(self, lab, site, *flags):
        self.lab, self.ids = lab, {}
        self._command, self._flags = site.command, flags
        self.program = lab.folder / "work"
        self.program.write_text(PROGRAM)
        self.program.chmod(0o755)

    def run(self, *arguments, user="user1"):
        done = self.lab.run(self._command, *arguments, *self._flags, user=user, check=False)
        assert "Traceback" not in done.stderr, done.stderr
        assert SECRET not in done.stdout + done.stderr
        return done

    def job(self, name, user="user1"):
        return json.loads(self.run("job", self.ids[name], "--format=json", user=user).stdout)

    def jobs(self, *flags, user="user1"):
        return json.loads(self.run("jobs", "--format=json", *flags, user=user).stdout)

    def end(self, name, user="user1"):
        found = self.job(name, user)
        assert found["state"] == "ended"
        return found["end"], found["killed_by"], found["exit_code"], found["signal"]

    def await_output(self, condition, *command):
        wait_for(lambda: condition(self.lab.run(*command, check=False).stdout), command, 240, 1)

    def await_later_second(self):
        """A period leaves out the current second, in which the last job may have ended."""
        later = int(time.time()) + 2
        wait_for(lambda: time.time() >= later, "the second to pass")

    def check_totals(self, **expected):
        """`usage --by` must have these figures, and the hours of the jobs that `jobs` lists."""

        def cpu_hours():
            runs = [j for j in self.jobs()["jobs"] if j["started"]]
            return sum(job["cpus"] * job["wall_seconds"] for job in runs) / 3600

        least = cpu_hours()
        done = self.run("usage", "--by=user", "--since=1h", "--format=json")
        [row] = json.loads(done.stdout)["rows"]
        assert (done.returncode, row["name"]) == (0, "user1")
        assert {key: row[key] for key in expected} == expected
        # `jobs` shows only the last run of each job.
        assert 0.9 * least <= row["cpu_hours"] <= 1.5 * cpu_hours()
        assert 0 < row["share_of_cluster"] < 1

    def check_capture(self, name):
        """A capture must give the same answers, and hold no environment."""
        job, folder = self.ids[name], self.lab.home / "home" / f"capture-{name}"
        assert self.run("capture", folder, "--job", job).returncode == 0
        for question, keys in ("job", ["state", "end", "killed_by", "advice"]), ("why", ["cause"]):
            live = json.loads(self.run(question, job, "--format=json").stdout)
            again = json.loads(self.run(question, job, "--format=json", "--replay", folder).stdout)
            assert [again[key] for key in ["state", *keys]] == [live[k] for k in ["state", *keys]]
        assert not [file for file in folder.glob("*/*") if SECRET.encode() in file.read_bytes()]


def check_use(found, *, cpu_seconds, mebibytes):
    """Python itself takes some memory, and some schedulers count whole seconds."""
    assert found["cpu_seconds"] == pytest.approx(cpu_seconds, abs=1)
    assert mebibytes <= found["memory_peak"] / MIB <= mebibytes + 40
