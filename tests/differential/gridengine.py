"""A random Grid Engine cell and queue, for `judge`.

By hand: python -m tests.differential.gridengine GMOND_BATCH SEED...
"""

import json
import re
import shlex
import sys
import time
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest

from tests.backends import polled
from tests.differential import judge
from tests.lab import lab
from tests.support import wait_for

HOSTS = [f"node{n:03}" for n in range(1, 6)]
USERS = ["user1", "user2", "user3"]
BIN = "/usr/lib/gridengine"
COMPLEXES = """\
lic lic INT <= YES JOB 0 0
scratch scratch MEMORY <= YES YES 0 0
rack rack RESTRING == YES NO NONE 0
exclusive excl BOOL EXCL YES YES 0 0
"""
#: Run once. The scheduler then looks at the queue as soon as anything changes.
PREPARE = f"""
{{ qconf -sc; echo {shlex.quote(COMPLEXES)}; }} | grep . >conf; qconf -Mc conf
qconf -sp mpi | sed 's/^pe_name.*/pe_name four/; s/^allocation_rule.*/allocation_rule 4/' >conf
qconf -Ap conf
qconf -sq all.q | sed 's/^qname.*/qname short.q/' >conf; qconf -Aq conf
qconf -mattr queue pe_list 'smp mpi four' all.q
qconf -au user1 staff
printf '%s\\n' 'name big' 'oticket 0' 'fshare 0' 'acl NONE' 'xacl NONE' >conf; qconf -Aprj conf
"""
FILLERS = ["-pe smp 4", "-pe mpi 6", "-pe smp 2 -l gpu=1", "-l gpu=2", "-l lic=1,scratch=10G"]
#: For each kind of request, its odds and its spellings.
REQUESTS = [
    (0.5, ["-pe smp 2", "-pe smp 4", "-pe mpi 6", "-pe mpi 10", "-pe four 8", "-pe smp 4-16"]),
    (0.1, ["-pe smp 8", "-pe smp 12", "-pe mpi 60", "-pe four 6"]),
    (0.2, ["-l gpu=1", "-l gpu=1", "-l gpu=1", "-l gpu=2", "-l gpu=9"]),
    (0.15, ["-l lic=1", "-l lic=1", "-l lic=2", "-l lic=5"]),
    (0.15, ["-l scratch=2G", "-l scratch=10G", "-l mem_free=900G", "-l mem_free=10M"]),
    (0.15, ["-l rack=a", "-l rack=a|b", "-l rack=c", "-l arch=vax", "-l arch=lx*"]),
    (0.25, ["-l h_rt=1:30:0", "-l h_rt=10:0:0", "-l h_rt=10:0:0", "-l h_rt=100:0:0"]),
    (0.25, ["-q all.q", "-q short.q", "-q *@@allhosts", "-l h=node002", "-q all.q@node003"]),
    (0.08, ["-l excl=true"]),
    (0.1, ["-P big"]),
    (0.15, ["-t 1-3", "-t 1-3 -tc 1"]),
    (0.12, ["-h", "-a 206001010000"]),
]
#: The seconds in which the scheduler looks at the queue at least once.
PASS = 1.3


class Cell(judge.Site):
    def __init__(self, running, command, jobs=24):
        self.lab, self.command, self.count = running, command, jobs
        self.script(PREPARE)

    def script(self, text):
        return self.lab.run("bash", "-ec", text, cwd=self.lab.home).stdout

    def build(self, rng):
        self.lab.run("qdel", "-f", "-u", "*", check=False)
        wait_for(lambda: not self.rows(), "an empty queue")
        self.script("\n".join(_configuration(rng)))
        self.numbers = []
        for _ in range(rng.randint(4, 9)):
            self.submit(rng.choice(USERS), rng.choice(FILLERS).split())
        self.settle()
        for _ in range(self.count):
            self.submit(rng.choice(USERS), _options(rng, self.numbers))
        self.settle()

    def submit(self, user, requests):
        options = ["-terse", "-w", "n", "-o", "/dev/null", "-j", "y", *requests]
        job = ["-b", "y", "/bin/sleep", "3000"]
        done = self.lab.run(f"{BIN}/qsub", *options, *job, user=user, check=False)
        self.numbers += re.findall(r"(?m)^\d+", done.stdout)

    def rows(self, *options):
        """Each row's job number, task and state."""
        listing = ElementTree.fromstring(self.lab.run("qstat", "-u", "*", "-xml", *options).stdout)
        fields = ("JB_job_number", "tasks", "state")
        return [tuple(row.findtext(f) for f in fields) for row in listing.iter("job_list")]

    def settle(self):
        """Wait until two passes of the scheduler have started nothing."""
        before = None
        while (now := {row[:2] for row in self.rows("-s", "r")}) != before:
            before = now
            time.sleep(2 * PASS)

    def ask(self, *arguments):
        options = ["--backend=gridengine", "--format=json", f"--path={BIN}"]
        return json.loads(self.lab.run(self.command, *arguments, *options, user="nobody").stdout)

    def answers(self):
        pending = sorted({number for number, _, _ in self.rows("-s", "p")})
        self.given = dict(zip(pending, self.ask("why", *pending)))
        return self.given

    def polled_causes(self):
        records = polled.causes(self.lab, self.command, "gridengine")
        causes = {job: cause for job, _, cause in records}
        # Only `qstat -j` shows an array's -tc, and a job's project.
        unseen = {job for job in causes if re.search("concurrency|\nproject:", self.details(job))}
        return {job: cause for job, cause in causes.items() if job not in unseen}

    def details(self, job):
        return self.lab.run("qstat", "-j", job, check=False).stdout

    def free(self, resource, hosts):
        return _Figures(self).free(resource, hosts)

    def run_dry(self):
        before = self.rows("-s", "p")
        for number, answer in self.given.items():
            if answer["passes"] and "execution_time" in self.details(number):
                self.lab.run("qalter", "-a", "200101010000", number)
        quiet = 0
        while quiet < 2:
            running = self.rows("-s", "r")
            quiet = 0 if running else quiet + 1
            if running:
                self.lab.run("qdel", "-f", *(f"{n}.{t}" if t else n for n, t, _ in running))
            time.sleep(PASS)
        left = {number for number, _, _ in self.rows()}
        return {number for number, _, _ in before} - left

    def follow(self, job, answer):
        faults = []
        for command in answer["commands"]:
            # Only a manager may release an operator's hold.
            user = None if " -h " in command else answer["user"]
            done = self.lab.run("sh", "-c", f"PATH={BIN} {command}", user=user, check=False)
            if done.returncode:
                faults.append(f"{command} failed: {done.stdout}{done.stderr}")
            elif self.is_in_place(job, command):
                faults.append(f"{command} left its blocker in place")
        return faults

    def is_in_place(self, job, command):
        """Whether a job still has the hold, the start time or the -tc that a command was for."""
        if command.startswith("qrls"):
            return job in {number for number, _, _ in self.rows("-s", "hu")}
        blocker = "concurrency: +1" if "-tc" in command else "execution_time: .* 2060"
        return bool(re.search(blocker, self.details(job)))


class _Figures:
    """What qhost says is free. A shortage may be about either queue, or about both."""

    def __init__(self, cell):
        listing = cell.lab.run("qhost", "-xml", "-q", "-F").stdout
        self.hosts = {h.get("name"): h for h in ElementTree.fromstring(listing).iter("host")}

    def left(self, host, name):
        text = self.hosts[host].findtext(f"resourcevalue[@name='{name}']", "0")
        return float(text.rstrip("GM")) * {"G": 2**30, "M": 2**20}.get(text[-1], 1)

    def open_slots(self, host, queues):
        found = []
        for queue in self.hosts[host].iter("queue"):
            values = {value.get("name"): value.text for value in queue}
            if queue.get("name") in queues and not values["state_string"]:
                found.append(int(values["slots"]) - int(values["slots_used"]))
        return found

    def free(self, resource, hosts):
        if hosts == ["global"]:
            return self.left("global", resource)
        sums = []
        for queues in (["all.q"], ["short.q"], ["all.q", "short.q"]):
            slots = {host: self.open_slots(host, queues) for host in hosts}
            if resource == "cpu":
                sums.append(sum(min(sum(slots[h]), self.left(h, "slots")) for h in hosts))
            else:
                sums.append(sum(self.left(h, resource) for h in hosts if slots[h]))
        return _OneOf(sums)


@dataclass
class _OneOf:
    figures: list

    def __eq__(self, figure):
        return any(figure == pytest.approx(each, rel=1e-3) for each in self.figures)


def _configuration(rng):
    yield "qmod -e '*' >/dev/null; qconf -drqs site,big || true"
    for host in HOSTS:
        values = f"load_report_host=head,slots={rng.choice([4, 8, 8])},rack={rng.choice('ab')}"
        values += rng.choice(["", ",gpu=2", ",gpu=4"]) + rng.choice(["", ",scratch=16G"])
        yield f"qconf -rattr exechost complex_values {values},exclusive=true {host}"
    yield f"qconf -rattr exechost complex_values lic={rng.randint(1, 4)} global"
    yield f"qconf -rattr queue hostlist '{' '.join(rng.sample(HOSTS, 2))}' short.q"
    yield f"qconf -rattr queue slots {rng.choice([2, 4])} short.q"
    yield f"qconf -rattr queue user_lists {rng.choice(['NONE', 'NONE', 'staff'])} short.q"
    yield "qconf -rattr queue h_rt 2:0:0 short.q"
    yield f"qconf -rattr queue h_rt {rng.choice(['INFINITY', '24:0:0'])} all.q"
    yield f"qconf -rattr pe slots {rng.choice([999, 999, 12])} mpi"
    yield (
        f"qconf -ssconf | sed 's/^maxujobs.*/maxujobs {rng.choice([0, 0, 3])}/;"
        " s/^schedule_interval.*/schedule_interval 0:0:1/;"
        f" s/^schedd_job_info.*/schedd_job_info {rng.choice(['true', 'false'])}/' >conf"
    )
    yield "qconf -Msconf conf"
    rules = [
        "users user1 to slots=6",
        "users {*} to slots=12,gpu=3",
        "users {*} queues short.q to slots=2",
        "users {*} hosts {*} to slots=4",
        "users @staff to gpu=1",
        "pes smp to slots=8",
    ]
    if chosen := rng.sample(rules, rng.randint(0, 2)):
        limits = "".join(f"limit {rule}\n" for rule in chosen)
        yield f"echo '{{\nname site\nenabled true\n{limits}}}' >conf; qconf -Arqs conf"
    if rng.random() < 0.5:
        yield "echo '{\nname big\nenabled true\nlimit projects big to slots=4\n}' >conf"
        yield "qconf -Arqs conf"
    default = rng.choice(["0", "0", "3G"])
    yield f'qconf -sc | awk \'$1 == "scratch" {{$7 = "{default}"}} 1\' >conf; qconf -Mc conf'
    for _ in range(rng.randint(0, 2)):
        yield f"qmod -d '{rng.choice(['*', 'all.q'])}@{rng.choice(HOSTS)}'"


def _options(rng, earlier):
    dependency = (0.1, [f"-hold_jid {number}" for number in earlier])
    chosen = [rng.choice(texts) for odds, texts in (*REQUESTS, dependency) if rng.random() < odds]
    return " ".join(chosen).split()


if __name__ == "__main__":
    with lab("gridengine", len(HOSTS)) as cell:
        sys.exit(judge.run_by_hand(Cell(cell, sys.argv[1]), map(int, sys.argv[2:])))
