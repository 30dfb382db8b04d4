"""The peak memory and time of the grid's meter, over a large backlog.

The real command runs against a collector on loopback. This file stands in for Slurm's commands, so
the figures leave out what slurmdbd needs.
"""

import math
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from benchmarks.measure import cost_of, report, sized

_ROOT = Path(__file__).parent.parent
SPAN = 30 * 86400
CONFIG = """<ProbeConfiguration EnableProbe="1" ProbeName="slurm:ce.example.org" SiteName="EXAMPLE"
    CollectorHost="127.0.0.1:{port}" UserVOMapFile="map" WorkingFolder="work" DataFolder="data"
    LogFolder="log" Lockfile="lock" SlurmDbHost="db.example.org"/>"""


def meter(site):
    each = []
    for jobs in sized((20_000, 200_000), (100, 1000)):
        with tempfile.TemporaryDirectory() as folder:
            cost, ledger = _work_off(jobs, Path(folder), site.command)
        each.append(cost.own_cpu / jobs)
        report(f"the meter, {jobs:,} jobs: our own CPU for each", 1e6 * each[-1], "us")
        report(f"the meter, {jobs:,} jobs: peak", cost.megabytes, "MB", most=200)
        report(f"the meter, {jobs:,} jobs: the ledger", ledger, "MB")
    report("the meter: CPU for each, large over small", each[1] / each[0], "times", most=1.5)


class Collector(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.records += form.count(b"%3C%2FJobUsageRecord%3E")
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nOK")


def sacct(jobs, origin, *arguments):
    """Job N ends N / jobs of the way through the span."""
    given = dict(word.lstrip("-").partition("=")[::2] for word in arguments)
    first, last = (int(given[name][3:]) - origin for name in ("starttime", "endtime"))
    if "jobs" in given:
        chosen = map(int, given["jobs"].split(","))
    else:
        begin, end = (math.ceil(moment * jobs / SPAN) for moment in (first, last + 1))
        chosen = range(max(begin, 0), min(end, jobs))
    layout = "".join(f"{{{field}}}{given['delimiter']}" for field in given["format"].split(","))
    row = {"Cluster": "tux", "Group": "users", "Partition": "batch", "State": "COMPLETED"}
    row |= {"ExitCode": "0:0", "AllocCPUS": 4, "NNodes": 1, "AllocTRES": "cpu=4,mem=8G,node=1"}
    row |= {"NodeList": "n1", "TRESUsageInTot": ""}
    for job in chosen:
        end, wall = origin + job * SPAN // jobs, 3600 + job % 7919
        row.update(DBIndex=job + 1, JobIDRaw=job, JobID=job, JobName=f"sim_{job}", MaxRSS="")
        row.update(User=f"user{job % 50}", Account=f"project{job % 7}", ElapsedRaw=wall)
        row.update(Submit=end - wall, Start=end - wall, End=end, SystemCPU="00:01.500")
        row.update(UserCPU=f"{job % 60:02}:{job % 59:02}.{job % 1000:03}")
        print(layout.format_map(row))
        if "jobs" in given:
            row.update(JobIDRaw=f"{job}.batch", MaxRSS=1024 * (1000 + job))
            print(layout.format_map(row))


def _work_off(jobs, folder, program):
    """The command's cost, and the ledger's size in MB."""
    origin = int(time.time()) - SPAN - 60
    programs = {
        "sacct": f'cd "{_ROOT}" && exec "{sys.executable}" -m {__name__} {jobs} {origin} "$@"',
        "sdiag": 'date "+sdiag output at %c (%s)"; echo "DBD Agent queue size: 0"',
        "squeue": "",
        "sacctmgr": "",
    }
    for name, script in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    (folder / "map").write_text("".join(f"user{n} vo{n % 5}\n" for n in range(50)))
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.records = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (folder / "ProbeConfig").write_text(CONFIG.format(port=server.server_port))
        argv = [program, "usage", "-c", "-f", "ProbeConfig", "--path", folder]
        cost = cost_of(argv, cwd=folder)
        server.shutdown()
    if server.records != jobs:
        sys.exit(f"the meter accounted for {server.records} of {jobs} jobs")
    return cost, (folder / "work/slurm-ledger.sqlite").stat().st_size / 1e6


if __name__ == "__main__":
    sacct(int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
