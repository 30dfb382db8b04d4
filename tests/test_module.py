"""The file that gmond loads, on each Python that a loader may have, without gmond."""

import ast
import itertools
import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gmond_batch
from gmond_batch import module
from gmond_batch.system import durations
from tests import needs
from tests.support import FIXTURES, ROOT, is_gone, stand_in, wait_for

COLLECTOR = Path(sys.executable).parent / "gmond-batch"
#: Calls the module as a loader does: once for each line that it is sent.
LOADER = """
import json, sys
import batch_metrics as module

params = dict((str(k), str(v)) for k, v in json.loads(sys.argv[1]).items())
descriptors = module.metric_init(params)
for line in iter(sys.stdin.readline, ""):
    if line == "describe\\n":
        answer = [dict((k, type(v).__name__) for k, v in d.items()) for d in descriptors]
    elif line == "cleanup\\n":
        answer = module.metric_cleanup()
    else:
        answer = dict((d["name"], d["call_back"](d["name"])) for d in descriptors)
    print(json.dumps(answer))
    sys.stdout.flush()
"""


class Loaded:
    def __init__(self, folder, python, params):
        shutil.copy(ROOT / "gmond_batch/module.py", folder / "batch_metrics.py")
        self._log = folder / "log"
        # Root stays root here, as only root may be able to read this Python.
        params = {"command": COLLECTOR, "user": "root", "startup_wait": 60, **params}
        with open(self._log, "w") as log:
            self.process = subprocess.Popen(
                [python, "-c", LOADER, json.dumps(params, default=str)],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def ask(self, question="values"):
        print(question, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def log(self):
        return self._log.read_text().splitlines()

    def children(self):
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for task in tasks for pid in task.read_text().split()]


@pytest.fixture
def load(tmp_path):
    started = []

    def start(python=sys.executable, **params):
        started.append(Loaded(tmp_path, python, params))
        return started[-1]

    yield start
    for loaded in started:
        loaded.process.communicate(timeout=30)
        assert "Traceback" not in str(loaded.log())


@pytest.fixture(params=["2.7", "3.6", "3.13"])
def python(request):
    return needs.python(request.param)


def test_it_serves_a_poll_and_cleans_up(load, python):
    module = load(python, replay=FIXTURES / "slurm-22.05")
    found = module.ask()
    assert (found["batch_collector_ok"], found["batch_slurm_poll_ok"]) == (1, 1)
    assert found["batch_slurm_jobs_running"] == 22
    # Python 2's loader refuses unicode, and publishes 0 for a value of the wrong type.
    assert {type(value) for value in found.values()} == {float}
    texts = dict.fromkeys(["name", "value_type", "units", "slope", "format", "groups"], "str")
    for types in module.ask("describe"):
        assert types == {**texts, "description": "str", "call_back": "function", "time_max": "int"}
    (collector,) = module.children()
    module.ask("cleanup")
    wait_for(lambda: is_gone(collector), "the collector to end")
    assert module.log() == []


def test_run_directly_it_prints_in_a_loop(python):
    flags = [
        f"--replay={FIXTURES / 'slurm-22.05'}",
        "--refresh-rate",
        "0.2",
        "--no-sge-queue-names",
        f"--command={COLLECTOR}",
    ]
    command = [python, "-B", ROOT / "gmond_batch/module.py", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as module:
        lines = (line.split() for line in module.stdout)
        wanted = (line for line in lines if line[:1] == [b"batch_slurm_queue_gpu_gpus_used"])
        assert [next(wanted)[1], next(wanted)[1]] == [b"11", b"11"]
        module.stdout.close()
        assert module.stderr.read() == b""


def test_in_its_package_it_finds_the_collector_itself():
    command = [sys.executable, ROOT / "gmond_batch/module.py", "--demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={"PATH": "/nonesuch"}) as module:
        assert module.stdout.readline().split() == [b"batch_collector_ok", b"1"]
        module.terminate()


def test_health_then_totals_then_whole_queues_are_registered(load):
    names = list(load(replay=FIXTURES / "slurm-22.05", max_registered=60).ask())
    subjects = ["".join(re.findall(r"_queue_([a-z]+)_", name)) for name in names]
    assert names[:2] == ["batch_collector_ok", "batch_slurm_poll_ok"]
    # No third queue fits, so the first of the newer stats take the room that is left.
    assert [subject for subject, _ in itertools.groupby(subjects)] == ["", "batch", "debug", ""]
    assert (len(names), names[-2]) == (60, "batch_slurm_poll_partial")


def test_cards_are_registered_only_without_push(load):
    assert not [name for name in load(demo="yes", backend="nvidia").ask() if "gpu" in name]
    found = load(demo="yes", backend="nvidia", push="no").ask()
    assert (type(found["gpu_num"]), type(found["gpu0_type"])) == (float, str)


@pytest.mark.parametrize(
    ("params", "names", "message"),
    [
        ({"backend": ""}, [], "nothing is polled: set `backend`"),
        ({"backend": "slrum"}, ["batch_collector_ok"], "(did you mean slurm?)"),
        ({"demo": "yes", "max_registered": 1, "timout": 5}, ["batch_collector_ok"], "'timout'"),
    ],
)
def test_a_mistake_gets_one_line(load, params, names, message):
    module = load(**params)
    assert list(module.ask()) == names
    (line,) = module.log()
    assert message in line


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "No such file or directory"),
        ("echo 'No module named lxml' >&2; exit 1", "ended with status 1: No module named lxml"),
        ("exec yes", "the collector's output is garbled"),
    ],
)
def test_a_collector_that_cannot_start_is_named_once_and_retried(load, tmp_path, script, message):
    if script:
        stand_in(tmp_path, "collector", script)
    module = load(backend="slurm", replay=FIXTURES / "slurm-22.05", command=tmp_path / "collector")
    assert module.ask() == {"batch_collector_ok": 0, "batch_slurm_poll_ok": 0}
    stand_in(tmp_path, "mended", f'exec {COLLECTOR} "$@"').replace(tmp_path / "collector")
    wait_for(lambda: module.ask()["batch_slurm_poll_ok"], "the collector")
    wait_for(lambda: module.log()[-1] == "gmond-batch: the collector is back", "the log")
    assert [message in line for line in module.log()] == [True, False]


def test_neither_start_nor_callbacks_wait_for_a_scheduler_that_hangs(load, tmp_path):
    for program in ("scontrol", "sinfo"):
        stand_in(tmp_path, program, "sleep 600")
    module = load(backend="slurm", path=tmp_path, startup_wait=0.5)
    wait_for(lambda: module.ask()["batch_collector_ok"], "the collector")
    assert module.ask() == {"batch_collector_ok": 1, "batch_slurm_poll_ok": 0}


def test_after_a_failure_values_stand_and_then_turn_nan(load, tmp_path):
    folder = shutil.copytree(FIXTURES / "slurm-22.05", tmp_path / "recording")
    module = load(replay=folder, refresh_rate=2)
    assert module.ask()["batch_slurm_jobs_running"] == 22
    (folder / "squeue.txt").unlink()

    def expired():
        found = module.ask()
        if found["batch_slurm_poll_age"] < 5:
            assert found["batch_slurm_jobs_running"] == 22
        return math.isnan(found["batch_slurm_jobs_running"]) and module.log()

    wait_for(expired, "the values to expire")
    found = module.ask()
    assert (found["batch_slurm_poll_ok"], found["batch_slurm_poll_age"] >= 6) == (0, True)
    assert len(module.log()) == 1


@pytest.mark.parametrize("params", [None, {1: 2}, {"backend": None, "command": "/nonesuch"}])
def test_nothing_raises(params):
    assert isinstance(gmond_batch.metric_init(params), list)
    assert math.isnan(gmond_batch.metric_handler("nonesuch"))
    assert math.isnan(gmond_batch.metric_handler(None))
    assert gmond_batch.metric_cleanup() is None


def test_it_imports_nothing_of_ours():
    tree = ast.parse((ROOT / "gmond_batch/module.py").read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom))]
    assert not [node for node in imports if "gmond_batch" in ast.unparse(node)]


def test_the_collector_still_speaks_protocol_1():
    """A running gmond keeps its module through an upgrade, so this exchange must never change."""
    params = {"replay": str(FIXTURES / "slurm-22.05"), "max_registered": "6"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([COLLECTOR, "collect"], **pipes) as collector:
        print(json.dumps({"protocol": 1, "params": params}), file=collector.stdin, flush=True)
        latest = {}
        while not latest.get("offer", {}).get("complete"):
            message = json.loads(collector.stdout.readline())
            assert message.pop("protocol") == 1
            latest[message.pop("type")] = message
        collector.stdin.close()
        assert collector.wait(30) == 0
    assert latest["heartbeat"] == {"patience": 30}
    assert latest["result"].keys() == {"backend", "ok", "age", "lifetime", "health", "values"}
    assert latest["result"]["values"] == {"batch_slurm_jobs_running": 22}
    assert latest["offer"]["metrics"][-1]["name"] == "batch_slurm_jobs_running"


def test_it_reads_every_duration_as_the_collector_does():
    units = {*durations._TYPED_UNITS, *itertools.chain(*module.DURATION_UNITS.values()), "ms", "x"}
    numbers = ["0", "2", "90", "0.1", ".5", "1.", "-1", "1e1", "", "\u0663", "1" * 13]
    for number, gap, unit in itertools.product(numbers, ["", " ", "  "], units):
        for text in (f"{number}{gap}{unit}", f" {number}{gap}{unit.upper()}\n"):
            try:
                expected = durations.parse(text)
            except ValueError:
                expected = -1
            assert module.seconds(text, -1) == (expected if expected <= durations.DAY else -1), text
