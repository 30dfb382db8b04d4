"""A Slurm made of tables, and a site whose meter reads it."""

import shutil
import sqlite3
from contextlib import closing
from xml.sax.saxutils import quoteattr

from gmond_batch.backends.slurm.history.accounting import Accounting
from gmond_batch.grid.usage import config
from gmond_batch.grid.usage.meter import Meter
from gmond_batch.runner import Ending, Reply
from gmond_batch.runner.recording import Recording
from tests.support import FIXTURES

USAGE = FIXTURES / "usage"
NOW = 1_800_000_000
HOUR, DAY = 3600, 86400
CERTINFO = (USAGE / "records/gratia_certinfo_slurm_1025").read_text()


def write_config(folder, **settings):
    """A ProbeConfig that keeps all its files in a folder. `None` leaves a setting out."""
    if not (folder / "user-vo-map").exists():
        shutil.copy(USAGE / "user-vo-map", folder)
    (folder / "data").mkdir(exist_ok=True)
    settings = {
        "EnableProbe": 1,
        "ProbeName": "slurm:ce.example.org",
        "SiteName": "EXAMPLE",
        "CollectorHost": "127.0.0.1:8880",
        "SlurmDbHost": "db.example.org",
        "UserVOMapFile": folder / "user-vo-map",
        "DataFolder": folder / "data",
        "WorkingFolder": folder / "work",
        "LogFolder": folder / "log",
        "Lockfile": folder / "lock",
        **settings,
    }
    lines = [f"  {k}={quoteattr(str(v))}\n" for k, v in settings.items() if v is not None]
    (folder / "ProbeConfig").write_text(f"<ProbeConfiguration\n{''.join(lines)}/>\n")
    return folder / "ProbeConfig"


class Tables:
    """Answers as Slurm 22.05 does in test_real.py, at a time of the test's choice."""

    attempt, run, elapsed = Recording.attempt, Recording.run, Recording.elapsed

    def __init__(self):
        self.user = "root"
        self.clock = NOW
        #: How far this host's clock is ahead of the controller's.
        self.skew = 0
        self.rows, self.asked = [], []
        self.completing, self.backlog = set(), 0
        #: The start of each suspended job, and the time that it has run.
        self.suspended = []
        #: For a command's name, a function that may give other output and its Ending.
        self.faults = {}

    def add(self, job, end, steps=None, **fields):
        """A run that ended then. Each step is (its end, its user CPU seconds)."""
        start = fields.get("Start", end - 100)
        row = dict.fromkeys(["JobIDRaw", "JobID"], job) | dict.fromkeys(
            ["Submit", "Eligible", "Start"], start
        )
        row |= {"DBIndex": len(self.rows) + 1, "Cluster": "tux", "User": "alice", "Group": "users"}
        row |= {"Account": "physics", "Partition": "batch", "State": "COMPLETED", "JobName": "sim"}
        row |= {"ExitCode": "0:0", "End": end, "ElapsedRaw": end - start, "SystemCPU": "00:00:00"}
        row |= {"AllocCPUS": 1, "NNodes": 1, "NodeList": "n1", "AllocTRES": "cpu=1", "MaxRSS": ""}
        row |= {"steps": [(end, 10)] if steps is None else steps, **fields}
        if row["State"] == "RUNNING":
            row["End"] = "Unknown"
        self.rows.append(row)
        return row

    def kept(self, name):
        return None

    def now(self):
        return self.clock + self.skew

    def start(self, command):
        given = dict(word.lstrip("-").partition("=")[::2] for word in command.argv[1:])
        self.asked.append((command.name, given))
        fault = self.faults.get(command.name, lambda given: None)(given)
        text, ending = fault or (getattr(self, command.argv[0])(given), Ending(0))

        def output():
            yield text.encode()
            return ending

        return Reply(command.argv[0], output(), command.notes)

    def sdiag(self, given):
        return f"sdiag output at some time ({self.clock})\nDBD Agent queue size: {self.backlog}\n"

    def squeue(self, given):
        if given["states"] == "all":
            running = (row for row in self.rows if row["State"] == "RUNNING")
            return "".join(f"{r['JobID']} R {r['Start']} {r['User']}\n" for r in running)
        lines = [f"{job} CG {NOW} 0:01\n" for job in self.completing]
        return "".join(lines + [f"99 S {start} {ran}\n" for start, ran in self.suspended])

    def scontrol(self, given):
        return "ClusterName             = tux\n"

    def sinfo(self, given):
        return "n1 (null)\ng1 gpu:a100:4\n"

    def sacctmgr(self, given):
        return ""

    sreport = sacctmgr

    def sacct(self, given):
        first = int(given.get("starttime", "0").removeprefix("uts"))
        last = int(given.get("endtime", str(2**32)).removeprefix("uts"))
        jobs = set(given.get("jobs", "").split(",")) - {""}
        found = []
        for row in self.rows:
            end = 2**32 if row["End"] == "Unknown" else row["End"]
            # With states the times select by the end, and without them by any moment of the job.
            begin = end if "state" in given else row["Eligible"]
            if begin <= last and first <= end and (not jobs or str(row["JobIDRaw"]) in jobs):
                steps = [(at, used) for at, used in row["steps"] if at >= first]
                if "allocations" in given:
                    steps = []
                found.append({"UserCPU": _clock(sum(used for _, used in steps)), **row})
                found += (_step(row, number, *step) for number, step in enumerate(steps))
        fields, delimiter = given["format"].split(","), given["delimiter"]
        return "".join("".join(f"{r.get(f, '')}{delimiter}" for f in fields) + "\n" for r in found)


def _step(row, number, end, used):
    step = {"DBIndex": row["DBIndex"], "JobIDRaw": f"{row['JobIDRaw']}.{number}", "End": end}
    step["ElapsedRaw"] = row["ElapsedRaw"]
    return step | dict.fromkeys(["UserCPU", "TotalCPU"], _clock(used)) | row.get("in_steps", {})


def _clock(seconds):
    return f"{seconds // HOUR}:{seconds // 60 % 60:02}:{seconds % 60:02}.000"


def says(text):
    return lambda given: (text, Ending(0))


class Site:
    def __init__(self, folder, collector):
        self.folder, self.collector, self.slurm = folder, collector, Tables()
        self.settings = {"CollectorHost": collector.address}
        self.work, self.data = folder / "work", folder / "data"
        self.ledger, self.checkpoint = self.work / "slurm-ledger.sqlite", self.work / "checkpoint"
        self.fragment = f"subdir.slurm_ce.example.org_{collector.address.replace(':', '_')}"
        self.quarantine = self.data / "quarantine" / self.fragment
        self.spool = self.work / "gratiafiles" / self.fragment
        self.work.mkdir()
        self.data.mkdir()

    def meter(self, **options):
        probe = config.load(write_config(self.folder, **self.settings))
        return Meter(probe, Accounting(self.slurm, probe.cluster, lambda _: None), **options)

    def run(self, *, after=0, ok=True, **options):
        """The jobs that a run delivers, that many seconds after the last."""
        self.slurm.clock += after
        before = len(self.collector.records)
        assert self.meter(**options).run() is ok
        return self.collector.jobs[before:]

    def sql(self, query):
        with closing(sqlite3.connect(self.ledger)) as connection, connection:
            return connection.execute(query).fetchall()


def fails(text):
    return lambda given: ("", Ending(1, text.encode()))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
