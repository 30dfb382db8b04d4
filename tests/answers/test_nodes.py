"""`nodes`. The recorded figures are those of fixtures/slurm-22.05/TRUTH.md."""

import dataclasses
import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from gmond_batch.answers.nodes import Request, nodes_of, with_details
from gmond_batch.answers.nodes.jobs import Empty
from gmond_batch.answers.nodes.selection import named_nodes
from gmond_batch.errors import CommandError, JobsHidden, SettingError
from gmond_batch.model import GpuType, Job, JobEnd, JobState, Node, NodeState, Placement, Snapshot
from gmond_batch.model.cards import CardHealth, Gpu, NodeCards
from gmond_batch.model.history import History, KilledBy, Missing, MissingKind, Run
from gmond_batch.model.nodes import ReservedPart, Window
from gmond_batch.model.queues import Queue
from gmond_batch.settings import BACKENDS
from gmond_batch.system.hostlist import expand
from gmond_batch.views.nodes import data, page, table
from gmond_batch.views.terminal.pen import Pen
from tests.support import FIXTURES, ROOT, cli, cli_metrics
from tests.views.support import backend

NOW, HOUR, GIB = 1_800_000_000, 3600, 1 << 30
RECORDED = ("--replay", FIXTURES / "slurm-22.05")
ASCII = Pen(unicode=False)


def node(name="n1", used=0, **fields):
    state = NodeState.BUSY if used else NodeState.IDLE
    plain = Node(name, state, 16, used, 16 - used, 0, 0, 0, 64 * GIB, used * GIB, withheld=False)
    return dataclasses.replace(plain, **fields)


def gpu_node(name, a100, v100, **fields):
    """A node with two cards of each type, of which so many are free."""
    types = (GpuType("NVIDIA A100-40GB", 2, 2 - a100, a100), GpuType("v100", 2, 2 - v100, v100))
    free = a100 + v100
    return node(name, gpus=4, gpus_used=4 - free, gpus_free=free, gpu_types=types, **fields)


def job(number="1", hours=2, state=JobState.RUNNING, **fields):
    """A job on n1 that began an hour ago."""
    limit = hours and hours * HOUR
    fields = {"hosts": ("n1",), "started": NOW - HOUR, "time_limit": limit, **fields}
    return Job(number, state, "user1", ("batch",), 4, **fields)


def answer(nodes, jobs=(), request=None, **fields):
    snapshot = Snapshot(NOW, nodes=nodes, jobs=jobs, **fields)
    return nodes_of("slurm", backend(), snapshot, request=request)


def lines(found):
    drawn = table.draw(ASCII, found, Console(), None, whole=True)
    return [" ".join(line.plain.split()) for line in drawn[1:] if line]


@pytest.mark.parametrize(
    ("jobs", "empty", "by"),
    [
        ([job(), job("2", 5)], Empty.BY_LIMITS, NOW + 4 * HOUR),
        ([job(ends_by=NOW + 90 * 60)], Empty.BY_LIMITS, NOW + 90 * 60),
        ([job(), job("2", None)], Empty.NO_LIMIT, None),
        ([job(), job("2", 365 * 24)], Empty.NO_LIMIT, None),
        ([job(), job("2", state=JobState.SUSPENDED)], Empty.SUSPENDED, None),
        ([job(), job("2", None, JobState.EXITING)], Empty.BY_LIMITS, NOW + HOUR),
        ([job(state=JobState.EXITING)], Empty.EXITING, None),
        ([job(), job("2", started=None)], Empty.UNKNOWN, None),
        ([job(hosts=("n2",))], Empty.UNKNOWN, None),
        (None, Empty.UNKNOWN, None),
    ],
)
def test_when_a_busy_node_is_empty(jobs, empty, by):
    (found,) = answer([node(used=8)], jobs).nodes
    assert (found.empty, found.empty_by) == (empty, by)


def test_ones_own_jobs_are_not_passed_off_as_all():
    found = answer([node(used=8), node("n2")], [job()], jobs_failure=JobsHidden("Slurm", "user1"))
    assert [(n.jobs, n.empty) for n in found.nodes] == [(None, Empty.UNKNOWN), (None, Empty.NOW)]
    assert "hides other users' jobs" in lines(found)[0]


def test_an_unreadable_record_may_be_the_job_that_stays_longest():
    nodes, jobs = [node(used=8), node("n2", used=4)], [job(), job("2", hosts=("n2",))]
    found = answer(nodes, jobs, skipped=1)
    assert [n.empty for n in found.nodes] == [Empty.UNKNOWN, Empty.BY_LIMITS]


def test_free_memory_is_rounded_down():
    assert " 61G " in lines(answer([node(memory_free=62 * GIB - 1)]))[1]


def test_a_node_whose_queues_are_all_closed_says_so():
    queues = [Queue("old", True, started=False, nodes=("n1", "n2")), Queue("new", nodes=("n2",))]
    assert lines(answer([node(), node("n2")], queues=queues))[1:] == [
        "n1 idle 16/16 64G now [old closed]",
        "n2 idle 16/16 64G now",
    ]


def test_a_queue_with_slots_of_its_own_has_no_more_free_than_those():
    short = Queue("short", nodes=("n1", "n2"), cpus_free_on={"n1": 2, "n2": 0})
    snapshot = Snapshot(
        NOW, nodes=[node(), node("n2")], queues=[short, Queue("all", nodes=("n2",))]
    )

    def free(*queues):
        found = nodes_of("gridengine", backend(), snapshot, queues=queues, request=Request())
        return {n.name: n.free.cpus for n in found.nodes}

    assert free("short") == {"n1": 2}
    assert free("short", "all") == {"n1": 2, "n2": 16}


def test_alike_nodes_share_a_line_in_the_order_of_their_numbers():
    nodes = [node(f"n{n}", used=16 if n in (9, 10) else 0) for n in range(12, 0, -1)]
    assert lines(answer(nodes, [job("7", hosts=("n9", "n10"), task="3")])) == [
        "12 nodes State CPUs free Mem free Empty Jobs",
        "n[1-8,11-12] idle 16/16 64G now",
        "n[9-10] busy 0/16 48G in 1h00m 7_3 (user1)",
    ]


def test_scattered_nodes_are_all_listed():
    names = [f"node{n:04}" for n in range(0, 400, 3)]
    shown = lines(answer([node(name) for name in names]))[1:]
    assert [name for line in shown for name in expand(line.split()[0])] == names


def test_what_a_reservation_holds_is_not_free():
    part = ReservedPart(2, 1, (("v100", 1),))
    nodes = [
        gpu_node("n1", 2, 2, withheld=True),
        gpu_node("n2", 2, 2, withheld=True, reserved_part=part),
    ]
    found = answer(nodes, windows=[Window("course", NOW - HOUR, None, ("n1", "n2"))])
    assert lines(found)[1:] == [
        "n1 idle 0/16 0/2 NVIDIA A100-40GB, 0/2 v100 0 now [withheld by reservation course]",
        "n2 idle 14/16 2/2 NVIDIA A100-40GB, 1/2 v100 64G now [withheld by reservation course]",
    ]


ROOMS = [
    node("cpu", used=4),
    node("full", used=16),
    node("offline", state=NodeState.OFFLINE, cpus_free=0),
    node("reserved", withheld=True),
    node("unsized", memory=None),
    gpu_node("mixed", 1, 2, used=14),
    gpu_node("stranded", 2, 2, used=16),
    gpu_node("tight", 2, 0, memory_free=GIB // 2, default_job_memory=GIB),
]


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        (Request(), "cpu mixed tight unsized"),
        (Request(cpus=13), "tight unsized"),
        (Request(memory=51 * GIB), "cpu"),
        (Request(gpus=3), "mixed"),
        (Request(gpus=1, gpu_type="a100"), "mixed"),
        (Request(gpus=2, gpu_type="a100"), ""),
        (Request(gpus=2, gpu_type="a100", memory=GIB // 4), "tight"),
        (Request(gpus=2, gpu_type="V100"), "mixed"),
    ],
)
def test_free_lists_the_nodes_with_that_much_unbooked(wanted, names):
    assert [n.name for n in answer(ROOMS, request=wanted).nodes] == names.split()


def test_a_node_that_cannot_be_judged_is_counted_and_a_type_that_no_node_has_is_refused():
    assert answer(ROOMS, request=Request(memory=GIB)).warnings[0].startswith("1 node left out")
    with pytest.raises(SettingError, match="no node has the type 'a10', only NVIDIA A100"):
        answer(ROOMS, request=Request(gpus=1, gpu_type="a10"))


def test_free_until_the_next_reservation_or_planned_job():
    planned = job("9", state=JobState.PENDING, planned_start=NOW + HOUR, planned_hosts=("n1",))
    window = Window("disks", NOW + 2 * HOUR, NOW + 3 * HOUR, ("n1", "n2"), maintenance=True)
    nodes = [node(), node("n2"), node("n3")]
    found = answer(nodes, [planned], Request(), windows=[window])
    assert [n.free_until for n in found.nodes] == [NOW + HOUR, NOW + 2 * HOUR, None]
    first, second, third, last = lines(found)[1:]
    assert first.endswith(", job 9") and second.endswith(", maintenance disks")
    assert third.endswith("no plan shown") and "scheduler alone decides" in last
    assert lines(answer(nodes, [], Request()))[1] == "n[1-3] idle 16/16 64G ?"
    hidden = answer(nodes, None, Request(), windows=[window], jobs_failure=JobsHidden("Slurm", "a"))
    assert " at most " in next(line for line in lines(hidden) if "disks" in line)


def test_a_narrow_terminal_gets_the_time_of_a_plan_without_its_name():
    window = Window("new-cooling-plant", NOW + 240 * HOUR, None, ("n1",), maintenance=True)
    found = answer([gpu_node("n1", 2, 2)], request=Request(), windows=[window])
    for width, is_named in ((80, False), (120, True)):
        drawn = [line.plain for line in table.draw(ASCII, found, Console(), width, whole=False)]
        assert max(map(len, drawn)) <= width
        assert ("cooling" in "".join(drawn)) is is_named


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("N1", ["n1"]),
        ("n1.example.org", ["n1"]),
        ("192.0.2.7", ["n1"]),
        ("g1", ["g1.a.org", "g1.b.org"]),
        ("g1.b.org", ["g1.b.org"]),
        ("g*", ["g1.a.org", "g1.b.org"]),
        ("g1.c.org", []),
    ],
)
def test_hosts_as_people_type_them(typed, names):
    nodes = [node(aliases=("192.0.2.7",)), node("g1.a.org"), node("g1.b.org")]
    found, unknown = named_nodes(nodes, [typed])
    assert ([n.name for n in found], unknown) == (names, [] if names else [typed])


def detailed(history, name="train", reason="needs a reset"):
    scheduler = backend()
    scheduler.history = history
    scheduler.locate = lambda jobs: {each: (Placement("n1", 2, (0, 1)),) for each in jobs}
    cards = (Gpu(0, utilization=98), Gpu(2, health=CardHealth.FAULTY, health_reason=reason))
    snapshot = Snapshot(
        NOW,
        nodes=[gpu_node("n1", 0, 2, used=4)],
        jobs=[job(gpus=2, name=name)],
        windows=[Window("disks", NOW + 50 * HOUR, None, ("n1",), maintenance=True)],
        node_cards={"n1": NodeCards(cards, faulty=(2,))},
    )
    return with_details(nodes_of("slurm", scheduler, snapshot), scheduler, snapshot)


def page_of(found):
    return " ".join(" ".join(t.plain for t in page.draw(ASCII, found, Console(), 80)).split())


def test_one_nodes_page():
    def history(query):
        assert (query.since, query.host) == (NOW - 24 * HOUR, "n1")
        ran = {"started": NOW - 30 * HOUR, "wall_seconds": 60}
        return History(
            [
                Run("3", "user2", ended=NOW - 9, end=JobEnd.FAILED, exit_code=2, **ran),
                Run(
                    "4", "user2", ended=NOW - 5, end=JobEnd.FAILED, killed_by=KilledBy.MEMORY, **ran
                ),
                Run("5", "user2", ended=NOW - 99, end=JobEnd.COMPLETED, **ran),
                Run("1", "user1", **ran),
            ]
        )

    found = detailed(history)
    text = page_of(found)
    assert "Fault card 2 needs a reset" in text and "Planned maintenance disks, from " in text
    assert "1 user1 4 2 0,1 1h00m in 1h00m train" in text and " 98% " in text
    assert "Ended in the last day: 2 failed, 1 completed" in text
    assert text.index("killed for memory") < text.index("failed with exit code 2")
    (entry,) = data.as_object([found])["nodes"]
    assert (entry["faulty_gpus"], entry["ended"]["complete"]) == ([2], True)


def test_a_history_with_gaps_is_no_count():
    def fails(query):
        raise CommandError("sacct failed")

    assert "Ended not known. The history cannot be read: sacct failed." in page_of(detailed(fails))
    hidden = History(missing=[Missing(MissingKind.HIDDEN, "Other users' jobs are hidden.")])
    assert "Ended not known. Other users' jobs" in page_of(detailed(lambda query: hidden))
    assert "Ended in the last day: no job" in page_of(detailed(lambda query: History()))


@given(st.text(max_size=60), st.integers(70, 120))
def test_foreign_text_stays_inert(text, width):
    found = detailed(lambda query: History(), name=text, reason=text)
    drawn = page.draw(ASCII, found, Console(), width)
    assert all(line.cell_len <= width for line in drawn)
    drawn += table.draw(ASCII, found, Console(), width, whole=False)
    assert all(line.plain.isprintable() and line.plain.isascii() for line in drawn)


# The command


def listed(*arguments):
    done = cli("nodes", "--format", "json", *arguments)
    assert done.returncode == 0, done.stderr
    return {entry["name"]: entry for entry in json.loads(done.stdout)["nodes"]}


def test_the_recorded_cluster():
    nodes = listed(*RECORDED)
    assert [n["cpus_used"] for n in nodes.values()] == [16, 6, 4, 0, 0, 11, 4, 3, 3, 2, 2, 2]
    assert [nodes[f"node00{n}"]["state"] for n in (3, 4, 5)] == ["draining", "offline", "down"]
    assert (nodes["node005"]["reason"], nodes["node005"]["memory_free"]) == ("power supply", 0)
    assert [nodes[f"node{n:03}"]["gpus_free"] for n in range(9, 13)] == [1, 2, 1, 1]
    assert (nodes["node007"]["cpus_free"], nodes["node007"]["cpus_withheld"]) == (0, 12)
    assert (nodes["node009"]["faulty_gpus"], nodes["node001"]["faulty_gpus"]) == (None, [])


@pytest.mark.parametrize("scheduler", [name for name in BACKENDS if name != "nvidia"])
def test_every_schedulers_nodes_add_up_to_its_metrics(scheduler):
    nodes = listed("--demo", "--backend", scheduler).values()
    metrics = cli_metrics("--demo", "--backend", scheduler)
    figures = {name.removeprefix(f"batch_{scheduler}_"): value for name, value in metrics.items()}
    assert len(nodes) == figures["nodes_total"]
    for kind in ("cpus", "gpus"):
        free = figures[f"{kind}_free"] - figures.get(f"{kind}_withheld", 0)
        assert sum(entry[f"{kind}_free"] for entry in nodes) == free
    assert all(entry["jobs"] for entry in nodes if entry["cpus_used"])
    busy = next(entry for entry in nodes if entry["jobs"])
    text = cli("nodes", "--demo", "--backend", scheduler, busy["name"]).stdout
    assert all(f"\n{job_id} " in text for job_id in busy["jobs"])


@pytest.mark.parametrize(
    ("arguments", "numbers"),
    [
        (["node[003,009],node001", "node012"], [1, 3, 9, 12]),
        (["node001", "-p", "batch", "node002", "node009"], [1, 2]),
        (["-p", "debug"], [6, 7]),
        (["--free", "--gpus", "gpu:a100:2"], [10]),
        (["--gpus=a100", "--cpus", "14"], [10]),
        (["--partition=batch", "--free"], [2, 6]),
        (["--mem", "1.5TiB"], []),
    ],
    ids=str,
)
def test_flags_choose_nodes(arguments, numbers):
    assert list(listed(*RECORDED, *arguments)) == [f"node{n:03}" for n in numbers]


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["node[001-"], 2, "brackets do not match"),
        (["node[1-99999999999]"], 2, "names more than"),
        ([","], 2, "names no host"),
        (["--queue", "gpus"], 2, "there is no 'gpus'"),
        (["--gpus", "h100:1"], 2, "no node has the type 'h100', only a100 and v100"),
        (["--gpus", "1g.5gb"], 2, "no node has the type '1g.5gb'"),
        (["--gpus", "a100:x"], 2, "not a count of GPUs"),
        (["--cpus", "0"], 2, "not a whole number above 0"),
        (["--memory", "lots"], 2, "not a size"),
        (["node[098-099]"], 1, "there is no node node[098-099]"),
    ],
    ids=str,
)
def test_mistakes(arguments, status, complaint):
    done = cli("nodes", *RECORDED, *arguments)
    assert (done.returncode, done.stdout) == (status, "") and complaint in done.stderr


def test_known_hosts_are_listed_beside_an_unknown_one():
    done = cli("nodes", *RECORDED, "node[012-013]")
    assert done.returncode == 1
    assert "\nnode012 " in done.stdout and "node013" in done.stderr


@pytest.mark.golden
def test_the_manual_shows_the_real_list(golden):
    manual = ROOT / "docs/nodes.rst"
    done = cli("nodes", "--demo", "node[002-010]", env={"LC_ALL": "C.UTF-8", "TZ": "UTC"})
    before, mark, rest = manual.read_text().partition("--demo 'node[002-010]'\n")
    after = rest[rest.index("\n:State:") :]
    golden(manual, before + mark + textwrap.indent(done.stdout, "    ") + after)
