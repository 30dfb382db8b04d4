"""The peak memory and time of the grid's meter, over a backlog of up to 1,000,000 jobs.

The real command runs against a collector on loopback. This file stands in for Slurm's commands, so
the figures leave out what slurmdbd needs.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

MOST_MB = 200
#: How much dearer a job may be in the largest backlog than in the smallest.
MOST_GROWTH = 1.5
SPAN = 30 * 86400
CONFIG = """<ProbeConfiguration EnableProbe="1" ProbeName="slurm:ce.example.org" SiteName="EXAMPLE"
    CollectorHost="127.0.0.1:{port}" UserVOMapFile="map" WorkingFolder="work" DataFolder="data"
    LogFolder="log" Lockfile="lock" SlurmDbHost="db.example.org"/>"""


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


def measure(jobs, folder):
    """Seconds by the clock, the command's own seconds of CPU, peak MB and the ledger's MB."""
    origin = int(time.time()) - SPAN - 60
    programs = {
        "sacct": f'exec "{sys.executable}" -I "{__file__}" --sacct {jobs} {origin} "$@"',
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
        argv = [sys.executable, "-m", "gmond_batch", "usage", "-c", "-f", "ProbeConfig"]
        began = time.monotonic()
        with subprocess.Popen([*argv, "--path", folder], cwd=folder) as meter:
            os.waitid(os.P_PID, meter.pid, os.WEXITED | os.WNOWAIT)
            own = Path(f"/proc/{meter.pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
            _, status, used = os.wait4(meter.pid, 0)
        seconds = time.monotonic() - began
        server.shutdown()
    counted, ledger = server.records, (folder / "work/slurm-ledger.sqlite").stat().st_size
    if status or counted != jobs:
        sys.exit(f"the command ended with {status}, and accounted for {counted} of {jobs} jobs")
    cpu = sum(map(int, own)) / os.sysconf("SC_CLK_TCK")
    return seconds, cpu, used.ru_maxrss * 1024 / 1e6, ledger / 1e6


def main(argv=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=int, nargs="*", default=[100_000, 1_000_000])
    args = parser.parse_args(argv)
    print("     jobs  seconds  CPU seconds  CPU us a job  peak MB  ledger MB")
    costs, peaks = [], []
    for jobs in sorted(args.jobs):
        with tempfile.TemporaryDirectory() as folder:
            seconds, cpu, peak, ledger = measure(jobs, Path(folder))
        costs.append(cpu / jobs * 1e6)
        peaks.append(peak)
        print(f"{jobs:9} {seconds:8.1f} {cpu:12.1f} {costs[-1]:13.0f} {peak:8.0f} {ledger:10.0f}")
    if max(peaks) > MOST_MB or costs[-1] > MOST_GROWTH * costs[0]:
        sys.exit(f"over {MOST_MB} MB, or not linear")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--sacct"]:
        sacct(int(sys.argv[2]), int(sys.argv[3]), *sys.argv[4:])
    else:
        main(sys.argv[1:])
