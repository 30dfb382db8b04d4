import contextlib
import dataclasses
import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import struct
import subprocess
import termios
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from gmond_batch.answers.status.board import Board
from gmond_batch.metrics.stat import Colour
from gmond_batch.model import Cause, Job, JobState, Node, NodeState, Queue, Snapshot
from gmond_batch.poller import Outcome
from gmond_batch.settings import BACKENDS
from gmond_batch.views.status import draw
from gmond_batch.views.terminal.pen import Pen, duration
from tests.support import COMMAND, FIXTURES, ROOT, cli, cli_metrics, wait_for
from tests.views.support import backend, status

ASCII = Pen(unicode=False)
RUNNING, PENDING = JobState.RUNNING, JobState.PENDING
CLUSTER = Snapshot(
    taken=100_000,
    version="1.2",
    jobs=[
        Job("1", RUNNING, "u1", ("gpu",), cpus=10, gpus=1),
        Job("2", RUNNING, "u2", ("cpu",), cpus=6, tasks=2, gpus=0),
        Job(
            "3", PENDING, "u1", ("gpu",), 4, tasks=3, cause=Cause.CAPACITY, eligible=92_500, gpus=0
        ),
        Job("4", PENDING, "u3", ("cpu",), 1, cause=Cause.BROKEN, gpus=0),
        Job("5", PENDING, "u3", ("cpu",), 1, tasks=2, cause=Cause.HELD, gpus=0),
    ],
    nodes=[
        Node("g1", NodeState.BUSY, 10, 10, 0, gpus=4, gpus_used=1, gpus_free=3),
        Node("n1", NodeState.BUSY, 20, 12, 8, 0, 0, 0),
        Node("n2", NodeState.OFFLINE, 10, 0, 0, 0, 0, 0),
        Node("n3", NodeState.DOWN, 10, 0, 0, 0, 0, 0, reason="power supply"),
    ],
    queues=[
        Queue("cpu", True, False, nodes=("n1", "n2", "n3")),
        Queue("gpu", True, True, nodes=("g1",)),
    ],
)


def lines(*snapshots, width=80, height=None, pen=ASCII):
    return draw(pen, list(map(status, snapshots)), Console(), width, height).plain.split("\n")


def words(found):
    return [" ".join(line.split()) for line in found if line]


def large(name="queue{:03}", reason="fan {}"):
    """100 queues, each busier than the one before, and 50 nodes that are down."""
    names = [name.replace("{:03}", f"{i:03}") for i in range(100)]
    up = [Node(f"n{i}", NodeState.BUSY, 9999, 90 * i, 9999 - 90 * i, 80, 1, 79) for i in range(100)]
    down = [
        Node(f"d{n}", NodeState.DOWN, 1, 0, 0, 0, 0, 0, reason=reason.replace("{}", str(i % 10)))
        for i, n in enumerate(names[:50])
    ]
    return Snapshot(
        taken=100_000,
        version=name,
        jobs=[
            Job("1", RUNNING, f"u{n}", (n,), 90, tasks=i + 1, gpus=0) for i, n in enumerate(names)
        ],
        nodes=up + down,
        queues=[Queue(n, nodes=(f"n{i}",)) for i, n in enumerate(names)],
    )


def test_it_answers_each_question():
    assert words(lines(CLUSTER))[1:] == [
        "2 nodes not in service State Reason",
        "n3 down power supply",
        "n2 offline none given",
        "Broken 1 job: 4",
        "CPUs 50 #######...------ 22 used, 8 free, 20 unavailable",
        "GPUs 4 ####++++++++++++ 1 used, 3 free (3 stranded), 0 unavailable",
        "Nodes 4 ########----!!!! 2 busy, 1 offline, 1 down",
        "Jobs 9 3 running, 6 pending",
        "Pending 6 3 wait for room, 0 on policy, 2 held, 1 broken",
        "For room 3 median 2h05m, 90th percentile 2h05m, longest 2h05m",
        "2 partitions CPUs Free GPUs Free Run Pend For room Wait",
        "gpu ########## 10/10 0 1/4 3 1 3 3 2h05m",
        "cpu (closed) ###..----- 12/40 8 2 3 0",
        "3 users CPUs GPUs Run Pend",
        "u2 ## 12 0 2 0",
        "u1 ## 10 1 1 3",
        "u3 0 0 0 3",
    ]


def test_a_queue_without_nodes_shows_its_share_of_the_cluster():
    pbs = dataclasses.replace(CLUSTER, queues=[Queue("cpu"), Queue("gpu")])
    assert "gpu ## 10 1 1 3 3 2h05m" in words(lines(pbs))


def test_hidden_jobs_are_not_zero():
    shown = words(lines(dataclasses.replace(CLUSTER, jobs=None)))
    assert {"Jobs ? cannot be seen", "gpu ?/10 0 ?/4 3 ? ? ? ?", "n3 down power supply"} < {*shown}
    assert not re.search("running|user", "".join(shown))


def test_an_empty_cluster():
    assert words(lines(Snapshot(0, jobs=[], nodes=[])))[1:] == [
        "CPUs 0 0 used, 0 free, 0 unavailable",
        "Nodes 0",
        "Jobs 0 0 running, 0 pending",
    ]


def test_a_hundred_queues_fit_a_screen_and_say_what_is_cut():
    shown = lines(large(reason="fan"), height=23)
    assert len(shown) == 23
    text = "\n".join(shown)
    queues = re.findall(r"(?m)^queue(\d+)", text)
    assert queues[:3] == ["099", "098", "097"]
    assert f"{len(queues)} of 100 partitions" in text
    assert "dqueue[000-049] down fan" in words(shown)
    assert re.search(r"\d of 100 users.*\nuqueue099", text)


def test_without_a_height_nothing_is_cut():
    name = "a_queue_with_a_very_long_name_{:03}_that_would_crowd_out_the_figures"
    text = "\n".join(lines(large(name, reason="word " * 40 + "end")))
    assert all(f"\n{name.format(i)}\n" in text for i in range(100))
    assert len(re.findall(r"\bend\b", text)) == 1
    assert all(f"d{name.format(i)}" in text.replace("\n", "") for i in range(50))


@given(
    name=st.text(max_size=70),
    width=st.integers(60, 130),
    height=st.none() | st.integers(1, 60),
    unicode=st.booleans(),
)
def test_any_name_stays_inert_and_inside_the_screen(name, width, height, unicode):
    snapshot = large(name + "{:03}", name)
    snapshot = dataclasses.replace(snapshot, queues=snapshot.queues[-3:], jobs=snapshot.jobs[-3:])
    snapshot = dataclasses.replace(snapshot, nodes=snapshot.nodes[97:103])
    shown = lines(snapshot, CLUSTER, width=width, height=height, pen=Pen(unicode))
    assert len(shown) <= (height or len(shown))
    for line in shown:
        assert cell_len(line) <= width and line.isprintable() and (unicode or line.isascii())


def test_a_screen_that_is_too_short_says_so():
    assert "does not fit" in lines(CLUSTER, height=12)[-1]
    assert "does not fit" not in lines(CLUSTER, height=23)[-1]


def test_one_dead_node_among_thousands_shows():
    assert ASCII.bar([(5000, Colour.WORKING), (0, Colour.FREE), (1, Colour.BROKEN)], 5).plain == (
        "####!"
    )


def test_durations():
    spelt = [duration(seconds) for seconds in (0, 59, 60, 3599, 3600, 86399, 90000, None)]
    assert spelt == ["0s", "59s", "1m", "59m", "1h00m", "23h59m", "1d01h", "?"]


def test_figures_outlive_a_failed_poll_but_not_their_lifetime():
    now = [0]
    board = Board({"slurm": backend()}, clock=lambda: now[0])
    good = Outcome("slurm", 0, 0, interval=30, snapshot=dataclasses.replace(CLUSTER, skipped=2))
    failed = Outcome("slurm", 0, 0, interval=30, error="no controller")

    def shown(at, *outcomes):
        now[0] = at
        board.note(outcomes)
        return draw(ASCII, board.statuses(), Console(), 80).plain

    assert "left out: 2" in shown(0, good)
    assert re.search(r"(?s)error: no controller\n.*last good poll.*22 used", shown(89, failed))
    assert shown(91) == shown(92, failed) == "slurm\nerror: no controller"
    assert "error" not in shown(100, good)
    assert re.fullmatch("slurm\nerror: the poll is overdue.*", shown(191))


# The command


@pytest.fixture
def recording(tmp_path):
    return shutil.copytree(FIXTURES / "slurm-22.05", tmp_path / "slurm")


def break_squeue(recording):
    manifest = json.loads((recording / "recording.json").read_text())
    manifest["replies"]["jobs"].update(status=1, stderr="no [bold]controller\x1b[2J")
    (recording / "next").write_text(json.dumps(manifest))
    (recording / "next").replace(recording / "recording.json")


class Terminal:
    def __init__(self, *arguments, **env):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        env = {"TERM": "xterm", "COLORTERM": "truecolor", "LC_ALL": "C.UTF-8", **env}
        env |= {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
        command = [*COMMAND, "status", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=env)
        os.close(slave)
        self._output = b""

    def read(self):
        with contextlib.suppress(OSError):  # The other end has closed.
            while select.select([self.master], [], [], 0)[0]:
                self._output += os.read(self.master, 65536)
        return self._output.decode(errors="replace")

    def finish(self):
        wait_for(lambda: self.read() and self.process.poll() is not None, "status to end")
        output = self.read()
        os.close(self.master)
        assert "Traceback" not in output
        return output


@pytest.mark.parametrize("scheduler", [name for name in BACKENDS if name != "nvidia"])
def test_every_scheduler_shows_its_metrics(scheduler):
    done = cli("status", "--demo", "--backend", scheduler, env={"COLUMNS": "200"})
    found = cli_metrics("--demo", "--backend", scheduler)
    figures = {name.removeprefix(f"batch_{scheduler}_"): value for name, value in found.items()}
    assert done.returncode == 0
    free = figures["cpus_free"] - figures.get("cpus_withheld", 0)
    assert f"{figures['cpus_used']} used, {free} free" in done.stdout
    assert "{jobs_running} running, {jobs_pending} pending".format(**figures) in done.stdout
    assert all(cell_len(line) <= 80 and line.isprintable() for line in done.stdout.splitlines())
    assert not re.search(r"\d+ (drained|absent|disabled|offline but|nodes? out)", done.stdout)
    reply = cli("status", "--demo", "--backend", scheduler, "--format", "JSON").stdout
    (data,) = json.loads(reply)["backends"]
    totals = data["totals"]
    assert (totals["cpus"]["used"], totals["cpus"]["free"]) == (figures["cpus_used"], free)
    assert totals["jobs"]["pending"] == figures["jobs_pending"]
    assert totals["nodes"]["down"] == figures["nodes_down"]


@pytest.mark.golden
def test_the_manual_shows_the_real_screen(golden):
    page = ROOT / "docs/status.rst"
    done = cli("status", "--demo", "--backend", "slurm", env={"LC_ALL": "C.UTF-8", "TZ": "UTC"})
    example = f"terms::\n\n{textwrap.indent(done.stdout, '    ')}\nReading"
    text, found = re.subn(r"(?s)terms::\n.*?\nReading", lambda _: example, page.read_text())
    assert found == 1
    golden(page, text)


def test_cards():
    shown = words(cli("status", "--demo", env={"LC_ALL": "C"}).stdout.splitlines())
    assert "0 NVIDIA A100-SXM4-80GB #########. 98% 70G/80G 68C 371/400 yes" in shown
    assert "3 NVIDIA A100-SXM4-80GB ? 8.9G/80G 49C 148/400 yes" in shown


def test_a_failed_poll(recording):
    break_squeue(recording)
    done = cli("status", "--replay", recording)
    assert done.returncode == 1
    assert r"no [bold]controller\x1b[2J" in done.stdout and "controller" in done.stderr
    assert "CPUs" not in done.stdout


def test_a_terminal_gets_one_screen_in_the_colours_of_the_graphs(recording):
    output = Terminal("--replay", recording).finish()
    red, green, blue = bytes.fromhex(Colour.WORKING.value)
    assert f"\x1b[38;2;{red};{green};{blue}m█" in output
    assert output.count("\n") <= 23
    assert Terminal("--replay", recording, "--all").finish().count("\n") > 23


@pytest.mark.parametrize("env", [{"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_no_colour(recording, env):
    output = Terminal("--replay", recording, **env).finish()
    assert "running" in output and not re.search(r"\x1b\[[\d;]*\b[39]\d", output)


@pytest.mark.parametrize("env", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "latin-1"}])
def test_names_on_a_terminal_without_unicode(recording, env):
    nodes = recording / "sinfo.txt"
    nodes.write_bytes(nodes.read_bytes().replace(b"power supply", "é[red]:+1:\x1b]0;x\a".encode()))
    output = Terminal("--replay", recording, "--all", **env).finish()
    assert output.isascii() and "###" in output
    assert "\\xe9[red]:+1:" in output and "\x1b]" not in output and "\a" not in output


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_watch_follows_the_cluster_and_restores_the_terminal(recording, how):
    terminal, nodes = Terminal("--replay", recording, "--watch", "--refresh-rate", 1), "sinfo.txt"
    try:
        wait_for(lambda: "power supply" in terminal.read(), "the first screen")
        (recording / "next").write_bytes((recording / nodes).read_bytes().replace(b"power", b"air"))
        (recording / "next").replace(recording / nodes)
        wait_for(lambda: "air supply" in terminal.read(), "the change")
        (recording / nodes).unlink()
        wait_for(lambda: "cannot read" in terminal.read(), "the failure")
    finally:
        terminal.process.send_signal(how)
    ending = terminal.finish()[-40:]
    assert "\x1b[?1049l" in ending and "\x1b[?25h" in ending
    assert terminal.process.returncode == 128 + how


def test_watch_in_a_pipe_prints_screen_after_screen_until_the_reader_leaves(recording):
    command = [*COMMAND, "status", "--replay", recording, "--watch", "--refresh-rate", "0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        seen = b""
        while seen.count(b"power supply") < 2:
            seen += (line := process.stdout.readline())
            assert line
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")
    assert b"\x1b" not in seen
