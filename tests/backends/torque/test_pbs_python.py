"""The bridge, under real interpreters, against a stand-in that replays what PBSQuery returned."""

import dataclasses
import json
import subprocess
import sys

import pytest

from gmond_batch import backends
from gmond_batch.backends import Scope
from gmond_batch.backends.torque import bridge
from gmond_batch.errors import CommandError, ReplyError
from gmond_batch.runner.live import Live
from tests import needs
from tests.backends.pbs.support import TORQUES, Cluster
from tests.support import FIXTURES, cli, cli_metrics, settings, values

WHOLE = Scope(hosts=True, usage=True)

PBS = """\
import os
lost = False
def error():
    return (int(os.environ.get("NUMBER", 15033)), "Batch protocol error") if lost else (0, "")
"""

# As in the real one, strings are bytes on Python 2, and records are like a dict without being one.
PBSQUERY = """\
import json, os, sys
import pbs
try:
    from UserDict import UserDict
except ImportError:
    from collections import UserDict

class PBSError(Exception):
    pass

def native(value):
    if isinstance(value, dict):
        return UserDict((native(key), native(item)) for key, item in value.items())
    if isinstance(value, list):
        return [native(item) for item in value]
    data = value.encode("latin-1")
    return data if str is bytes else data.decode("utf-8", "surrogateescape")

class PBSQuery(object):
    def __init__(self, server=None):
        self.log("PBSQuery %s" % server)
        with open(os.environ["REPLAY"], "rb") as file:
            self.replies = json.loads(file.read().decode("utf-8"))
        if "PBSQuery" in self.replies:
            raise PBSError(self.replies["PBSQuery"]["str"])

    def log(self, line):
        with open(os.path.join(os.path.dirname(__file__), "calls"), "a") as file:
            file.write(line + "\\n")

    def old_data_structure(self):
        pass

    def __getattr__(self, method):
        self.log(method)
        if os.environ.get("CRASH_IN") == method:
            raise KeyError("PBS_O_HOME=/home/secret")
        pbs.lost = os.environ.get("LOST_IN") == method
        return lambda: {} if pbs.lost else dict(native(self.replies[method]))
"""


def capture(version, state, structure="old"):
    (path,) = (FIXTURES / f"torque-{version}" / state).glob(f"pbsquery-*-{structure}.json")
    return path


class Site:
    """A host with pbs_python."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "pbs.py").write_text(PBS)
        (folder / "PBSQuery.py").write_text(PBSQUERY)

    def environment(self, replay=None, **variables):
        replay = replay or capture("6.1.3", "busy")
        return {"PYTHONPATH": str(self.folder), "REPLAY": str(replay), **variables}

    def backend(self, python=sys.executable, replay=None, server="", **variables):
        chosen = settings(pbs_python=python, server=server)
        return backends.create(
            "torque", Live(chosen, self.environment(replay, **variables)), chosen
        )

    def output(self, python=sys.executable, replay=None):
        argv = [python, bridge.__file__, "nodes,queues,jobs,server"]
        return subprocess.check_output(argv, env=self.environment(replay))

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()


@pytest.fixture
def pbs(tmp_path):
    return Site(tmp_path)


@pytest.fixture(params=["2.7", "ours"])
def python(request):
    return needs.python("2.7") if request.param == "2.7" else sys.executable


def comparable(snapshot):
    """PBSQuery loses the server's order, and was captured a little later than qstat."""
    return dataclasses.replace(
        snapshot,
        taken=1_800_000_000,
        jobs=[job._replace(cpu_use=job.cpu_use and job.cpu_use.cpu_time) for job in snapshot.jobs],
        nodes=sorted(snapshot.nodes, key=lambda node: node.name),
        queues=sorted(snapshot.queues, key=lambda queue: queue.name),
    )


@pytest.mark.parametrize("version", TORQUES)
@pytest.mark.parametrize(
    ("state", "structure"), [("busy", "old"), ("busy", "new"), ("nojobs", "old")]
)
def test_both_ways_give_the_same(pbs, python, version, state, structure, tmp_path):
    bridged = comparable(pbs.backend(python, capture(version, state, structure)).poll(WHOLE))
    direct = comparable(Cluster(f"torque-{version}/{state}", tmp_path).poll(WHOLE))
    assert values("torque", bridged, top_users=9) == values("torque", direct, top_users=9)
    assert bridged == direct


@pytest.mark.parametrize(
    ("version", "structure"), [*((v, "old") for v in TORQUES), ("6.1.3", "new")]
)
def test_odd_names_and_environments(pbs, python, version, structure):
    named = pbs.backend(python, capture(version, "odd-names", structure)).poll(Scope())
    assert [job.name for job in named.jobs] == [
        *("R&D", "a<b>c", 'say"hi"it\'s', "a,b=c", "x&amp;y"),
        *("größe_计算", "two words", "caf\ufffd"),
    ]
    printed = pbs.output(python, capture(version, "odd-env", structure))
    assert printed.count(b'"job_state": "Q"') == 3
    assert not [secret for secret in (b"PBS_O_", b"job.sh", b"LATIN") if secret in printed]


def test_from_the_command_line_with_no_torque_commands(pbs, python):
    env = " ".join(f"{name}={value}" for name, value in pbs.environment().items())
    found = cli_metrics("--backend", "torque", "--pbs-python", python, "--env", env)
    assert (found["batch_torque_jobs_running"], found["batch_torque_cpus_free"]) == (12, 26)


def test_a_capture_replays_without_the_interpreter(pbs, tmp_path):
    options = ["--backend", "torque", "--pbs-python", sys.executable]
    assert cli("capture", tmp_path / "report", *options, env=pbs.environment()).returncode == 0
    assert cli_metrics("--replay", tmp_path / "report")["batch_torque_cpus_free"] == 26
    assert not [file for file in tmp_path.glob("report/*/*") if b"PBS_O_" in file.read_bytes()]


def test_only_what_is_wanted_is_asked(pbs):
    backend = pbs.backend(server="head")
    assert backend.poll(Scope(jobs=False)).version == "6.1.3"
    assert backend.controller() == "head.example.org"
    assert pbs.calls() == [
        *("PBSQuery head", "getnodes", "getqueues", "get_serverinfo"),
        *("PBSQuery head", "get_serverinfo"),
    ]


@pytest.mark.parametrize("method", ["getnodes", "getqueues", "getjobs", "get_serverinfo"])
def test_a_lost_server_is_not_an_empty_cluster(pbs, python, method):
    with pytest.raises(CommandError, match=rf"{method} failed: Batch protocol error \(15033\)"):
        pbs.backend(python, LOST_IN=method).poll(Scope())


def test_a_server_without_nodes_is_known_by_the_errors_number(pbs, python):
    assert pbs.backend(python, LOST_IN="getnodes", NUMBER="15066").poll(Scope()).nodes == []
    with pytest.raises(CommandError, match="getjobs failed"):
        pbs.backend(python, LOST_IN="getjobs", NUMBER="15066").poll(Scope())


def test_why_a_job_waits(pbs):
    answer = pbs.backend().explain("21")
    assert answer.blockers == ("It waits for job 0 to succeed (afterok); that job is running.",)


@pytest.mark.parametrize("version", TORQUES)
def test_a_server_that_is_down(pbs, python, version):
    with pytest.raises(CommandError, match="Could not make a connection with head"):
        pbs.backend(python, capture(version, "server-down")).poll(Scope())


def test_a_crash_quotes_no_environment(pbs, python):
    with pytest.raises(CommandError, match=r"status 1: PBSQuery raised KeyError$"):
        pbs.backend(python, CRASH_IN="getjobs").poll(Scope())


def test_an_interpreter_without_pbs_python(pbs, python):
    done = cli("metrics", "--backend", "torque", "--pbs-python", python)
    assert done.returncode == 1
    assert "cannot import pbs_python: No module named" in done.stderr


def test_pbsquery_under_python_3(pbs):
    (pbs.folder / "PBSQuery.py").write_text("print 'for Python 2'\n")
    with pytest.raises(CommandError, match=r"Python 3\.\d+ cannot import pbs_python"):
        pbs.backend().poll(Scope())


def test_output_that_is_not_whole(pbs, tmp_path):
    cluster, whole = Cluster("torque-6.1.3/busy", tmp_path), pbs.output()
    params, lines = {"pbs_python": "python2"}, whole.splitlines(keepends=True)
    assert cluster.poll(params=params, pbs_python=whole).cpus_used == 29
    assert cluster.poll(Scope(jobs=False), params=params, pbs_python=whole).jobs is None
    damaged = [b"".join(lines[:count]) for count in range(len(lines))] + [whole[:-5]]
    wrong = [["nodes", "n", {"np": 4}], ["nodes", 1, {}], ["nodes", "\ud800", {}], {"a": 1}, 7, []]
    damaged += [json.dumps(line).encode() + b"\n" + whole for line in wrong]
    for output in damaged:
        with pytest.raises(ReplyError, match="cut short"):
            cluster.poll(params=params, pbs_python=output)
