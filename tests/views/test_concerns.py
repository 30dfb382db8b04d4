"""What needs a person comes first, and still fits 80x24."""

import dataclasses
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from gmond_batch.answers.status import Focus, status_of
from gmond_batch.answers.status.board import Board
from gmond_batch.model import (
    Caller,
    Cause,
    EndedJob,
    GpuType,
    Job,
    JobEnd,
    JobState,
    License,
    Node,
    NodeState,
    Queue,
    Server,
    Share,
    Snapshot,
)
from gmond_batch.model.cards import CardHealth, Gpu, NodeCards
from gmond_batch.model.nodes import Window
from gmond_batch.model.waste import IdleJob, Waste
from gmond_batch.poller import Outcome
from gmond_batch.system.hostlist import expand, fold
from gmond_batch.views.status import draw
from gmond_batch.views.terminal import hosts
from gmond_batch.views.terminal.pen import Pen
from tests.support import FIXTURES, cli
from tests.views import support

NOW, HOUR = 1_800_000_000, 3600
ASCII = Pen(unicode=False)
RUNNING, PENDING = JobState.RUNNING, JobState.PENDING


NO_GPUS = {"gpus": 0, "gpus_used": 0, "gpus_free": 0}


def screen(snapshot, height=23, **options):
    lines = draw(ASCII, [support.status(snapshot, **options)], Console(), 80, height).plain.split(
        "\n"
    )
    assert len(lines) <= (height or len(lines)) and max(map(len, lines)) <= 80
    return [" ".join(line.split()) for line in lines if line]


def busy(number, **fields):
    return Node(f"node{number:03}", NodeState.BUSY, 16, 8, 8, **{**NO_GPUS, **fields})


def out(number, reason, age, state=NodeState.OFFLINE, by="root"):
    return Node(
        f"node{number:03}", state, 16, 0, 0, 0, 0, 0, reason=reason, out_since=NOW - age, out_by=by
    )


def cluster(special, jobs=(), **fields):
    """200 nodes in the partition batch, beside two empty partitions."""
    nodes = {node.name: node for node in [*map(busy, range(1, 201)), *special]}
    return Snapshot(
        taken=NOW,
        jobs=[Job("1", RUNNING, "user1", ("batch",), 8, tasks=151, account="proj1", gpus=0), *jobs],
        nodes=list(nodes.values()),
        queues=[Queue("batch", nodes=tuple(nodes)), Queue("a", nodes=()), Queue("b", nodes=())],
        **fields,
    )


def test_with_49_of_200_nodes_out_the_lone_fault_is_not_cut():
    racks = [out(100 + n, f"rack {n // 6} move", HOUR * (3 + n // 6)) for n in range(48)]
    lone = out(17, "Kill task failed", 72 * HOUR, NodeState.DRAINING, by="slurm")
    shown = screen(cluster([*racks, lone]))
    assert shown[1:3] == [
        "49 nodes not in service State Since By Reason",
        "node[100-105] offline 3h ago root rack 0 move",
    ]
    assert shown[10] == "node017 draining 3d ago slurm Kill task failed"
    assert any(line.startswith("batch ") for line in shown)


def test_empty_partitions_give_way_to_nodes_and_users():
    shown = screen(cluster([out(n, f"fault {n}", 60 * n) for n in range(1, 11)]))
    assert shown[-4].startswith("1 of 3 partitions ") and shown[-3].startswith("batch ")
    assert [line.split()[0] for line in shown[2:12]] == [f"node{n:03}" for n in range(1, 11)]
    assert shown[-1].startswith("user1 ")


def test_more_faults_than_lines_keep_the_newest_and_count_the_rest():
    shown = screen(cluster([out(n, f"fault {n}", 600 * n) for n in range(1, 50)]))
    kept = int(re.match(r"(\d+) of 49 nodes not in", shown[1])[1])
    assert kept >= 12 and shown[2] == "node001 offline 10m ago root fault 1"


def test_scattered_nodes_get_a_line_that_can_be_pasted():
    nodes = [out(n, "firmware", 300 + 3000 * n) for n in range(1, 200, 4)]
    names = [node.name for node in nodes]
    shown = screen(cluster(nodes))
    listed, rest = shown[2].split(" +")
    assert expand(listed) == names[: len(names) - int(rest)]
    assert shown[3] == "offline 55m-6d ago root firmware"
    whole = [line for line in screen(cluster(nodes), height=None) if line.startswith("node[")]
    assert [name for line in whole for name in expand(line)] == names


@given(st.sets(st.from_regex(r"(n|gpu-|r[12]c)[019]{0,3}(\.ib)?", fullmatch=True), min_size=1))
def test_ranges_expand_to_the_same_hosts(names):
    assert sorted(expand(fold(names))) == sorted(names)
    lines = hosts.lines(ASCII, list(names), 30, whole=True)
    assert sorted(name for line in lines for name in expand(line.plain)) == sorted(names)


def test_ranges_are_short():
    assert fold(["n8", "n9", "n10", "n12", "g007", "login"]) == "g007,login,n[8-10,12]"


def failures(host="node007"):
    return [
        EndedJob(str(n), JobEnd.FAILED, f"user{1 + n % 2}", NOW - n, NOW - 99, NOW - n - 1, host)
        for n in range(40, 52)
    ]


def test_a_failing_node_stands_first():
    shown = screen(cluster([out(1, "disk", 60)], ended=failures()))
    assert shown[1] == "Failing node007: 12 jobs in a row failed, of 2 users; the last 40s ago"
    assert shown[2].startswith("scontrol update nodename=node007 state=drain")
    assert "Ended 12 in the last 5m: 12 failed" in shown


@pytest.mark.parametrize(
    ("seconds", "server", "sign"),
    [
        (24, Server(threads=3), "the poll took 24s"),
        (0.1, Server(threads=250), "250 threads"),
        (0.1, Server(accounting_backlog=9000), "9000 wait for accounting"),
    ],
)
def test_a_slow_controller_is_shown_with_its_busiest_callers(seconds, server, sign):
    callers = (Caller("user3", 90000, 130.0), Caller("root", 12, 0.1))
    snapshot = cluster([], server=dataclasses.replace(server, callers=callers))
    text = " ".join(screen(snapshot, poll_seconds=seconds)[1:3])
    assert text.startswith(f"Slow {sign}; busiest callers: user3 (90000 requests, 2m), root (12 ")


def test_a_well_cluster_has_no_alert():
    server = Server(3, 0, 0, 0.002, 0.4, callers=(Caller("root", 12, 0.1),))
    assert screen(cluster([], server=server), poll_seconds=1.5)[1].startswith("CPUs ")


def broken(number, reason):
    return Job(
        str(number), PENDING, "user2", ("batch",), 1, cause=Cause.BROKEN, reason=reason, gpus=0
    )


def test_broken_jobs_by_id():
    jobs = [broken(10, "BadConstraints"), broken(9, "BadConstraints"), broken(11, "InvalidQOS")]
    assert screen(cluster([], jobs))[1] == "Broken 3 jobs: 9 10 (BadConstraints), 11 (InvalidQOS)"
    many = cluster([], [broken(n, "InvalidQOS") for n in range(100, 400)])
    cut = "Broken 300 jobs: 100 101 102 103 104 105 +294; see gmond-batch why ID"
    assert screen(many)[1] == cut
    assert " 399 (InvalidQOS)" in " ".join(screen(many, height=None))


def with_cards(**fields):
    a100 = {"gpus": 6, "gpus_used": 6, "gpu_types": (GpuType("a100", 6, 6, 0),)}
    v100 = {"gpus": 4, "gpus_free": 4, "gpu_types": (GpuType("v100", 4, 0, 4),)}
    waiting = Job("2", PENDING, "user2", ("batch",), 1, 2, 3, Cause.CAPACITY)
    asking = waiting._replace(gpu_types=(("a100", 2),), licenses=(("solver", 1),))
    return cluster([busy(1, **v100), busy(2, **a100)], [asking], **fields)


def test_the_type_that_is_sold_out_comes_first():
    shown = screen(with_cards(licenses=[License("cad", 5, 0, 5), License("solver", 2, 2, 0)]))
    assert "by type a100 0/6 free, 6 wanted; v100 4/4 free" in shown
    assert "Licences solver 0/2 free, 3 wanted; cad 5/5 free" in shown


def test_requests_without_a_type_are_not_a_type_that_is_sold_out():
    untyped = Job("3", PENDING, "user2", ("batch",), 1, 2, cause=Cause.CAPACITY)
    snapshot = dataclasses.replace(with_cards(), jobs=[untyped])
    assert "by type a100 0/6 free; v100 4/4 free; 2 wanted of any type" in screen(snapshot)


def test_a_cluster_in_maintenance_has_nothing_free():
    snapshot = with_cards()
    nodes = [dataclasses.replace(node, withheld=True) for node in snapshot.nodes]
    text = "\n".join(screen(dataclasses.replace(snapshot, nodes=nodes)))
    assert "1600 used, 0 free, 1600 withheld, 0 unavailable" in text
    assert "6 used, 0 free, 4 withheld" in text and "v100 0/4 free" in text
    assert re.search(r"(?m)^batch \S+ 1208/3200 0 0/10 0 ", text)


def test_waste_and_fair_share():
    snapshot = with_cards(shares={"proj1": Share(25, 80.4)})
    idle = IdleJob(snapshot.jobs[0], ("node002",), 6, 4, 2 * HOUR, ((1, 2 * HOUR),) * 4, False)
    snapshot = dataclasses.replace(snapshot, waste=Waste(HOUR, True, (idle,)))
    shown = screen(snapshot, height=None)
    assert shown[1] == "Wasted 4 booked GPUs idle for 1h00m or more; see gmond-batch waste"
    assert shown[-2:] == ["1 account CPUs Run Pend Share Usage", "proj1 1208 151 0 25% 80%"]
    assert not screen(snapshot, focus=Focus(owners=("user2",)))[1].startswith("Wasted")


def test_one_owners_view_still_shows_a_node_that_fails_everyone():
    shown = screen(cluster([], ended=failures()), focus=Focus(owners=("user2",)))
    assert shown[1].startswith("Failing node007: 12 jobs in a row failed, of 2 users")


def test_a_dead_node_stands_above_broken_jobs_and_newer_drains():
    nodes = [out(1, "no power", 48 * HOUR, NodeState.DOWN), out(2, "disk", 60)]
    shown = screen(cluster(nodes, [broken(9, "InvalidQOS")]))
    assert [line.split()[0] for line in shown[2:6]] == ["node001", "node002", "Broken", "CPUs"]


def test_a_dead_node_is_shown_on_a_screen_too_small_for_the_totals():
    nodes = [out(1, "no power", HOUR, NodeState.DOWN)]
    shown = screen(cluster(nodes, [broken(9, "InvalidQOS")]), height=8)
    assert [line.split()[0] for line in shown[2:4]] == ["node001", "Broken"]
    assert shown[-1].startswith("More does not fit")


def test_the_reservation_that_withholds_cpus_is_named():
    windows = [
        Window("course", NOW - HOUR, None, ("node001", "node002", "node003")),
        Window("over", NOW - 9 * HOUR, NOW - HOUR, ("node001",)),
        Window("later", NOW + HOUR, NOW + 2 * HOUR, ("node001",)),
    ]
    snapshot = cluster([], windows=windows)
    nodes = [dataclasses.replace(n, withheld=n.name < "node003") for n in snapshot.nodes]
    shown = screen(dataclasses.replace(snapshot, nodes=nodes))
    assert "16 withheld" in shown[1]
    assert shown[2] == "Withheld by reservation course on node[001-002], with no end"


@pytest.mark.parametrize(("days", "is_shown"), [(-0.01, True), (6.9, True), (7.1, False)])
def test_maintenance_within_a_week_is_announced(days, is_shown):
    start = int(NOW + days * 24 * HOUR)
    window = Window("disks", start, start + HOUR, ("node001", "node002"), maintenance=True)
    snapshot = cluster([], windows=[window])
    assert screen(snapshot)[1].startswith("Planned maintenance disks on node[001-002]") is is_shown
    assert "disks" not in " ".join(screen(snapshot, focus=Focus(queues=("a",))))


SICK = NodeCards(
    (
        Gpu(1, health=CardHealth.DEGRADED, health_reason="is slowed by heat"),
        Gpu(2, health=CardHealth.FAULTY, health_reason="needs a reset"),
    ),
    faulty=(2,),
)


def test_a_faulty_card_stands_at_the_very_top_with_the_command_that_drains_its_node():
    job = Job("112", RUNNING, "user3", ("batch",), 8, gpus=0, hosts=("node009",))
    snapshot = cluster([out(1, "x", 9)], [job], node_cards={"node009": SICK}, ended=failures())
    for focus in (Focus(), Focus(owners=("user1",))):
        text = " ".join(screen(snapshot, focus=focus)[1:4])
        assert text == (
            "Faulty node009: card 2 needs a reset; job 112 is on the node, and it still takes jobs "
            "scontrol update nodename=node009 state=drain 'reason=faulty GPU'"
        )


def test_a_lost_card_counts_and_a_drained_node_needs_no_command():
    cards = {"node001": NodeCards(poll_fails=True, faulty=(0, 1)), "node002": NodeCards()}
    shown = screen(cluster([out(1, "gpu", 60)], node_cards=cards))
    assert shown[1] == "Faulty node001: it cannot read its cards, so one may be lost; it is offline"
    assert shown[2].startswith("1 node not in service")


def test_many_faulty_nodes_leave_room_for_the_rest():
    snapshot = cluster([], node_cards={f"node{n:03}": SICK for n in range(1, 41)})
    assert "Faulty also node[004-040]" in screen(snapshot)
    assert sum("scontrol" in line for line in screen(snapshot, height=None)) == 40


def test_a_host_shows_its_own_sick_cards():
    shown = screen(Snapshot(NOW, cards=SICK.cards))
    assert shown[1:3] == ["Degraded card 1 is slowed by heat", "Faulty card 2 needs a reset"]


@pytest.mark.parametrize(
    ("fields", "warning"),
    [({}, "gmetad has not answered yet"), ({"errors": {"gmetad": "refused"}}, "gmetad: refused")],
)
def test_missing_readings_are_not_taken_for_sound_cards(fields, warning):
    backend = support.backend(gmetad="127.0.0.1")
    (shown,) = status_of("slurm", backend, cluster([], **fields)).warnings
    assert shown.startswith(warning)
    assert status_of("slurm", backend, cluster([], node_cards={})).warnings == ()


def test_a_failed_part_is_shown():
    board = Board({"slurm": support.backend()})
    snapshot = cluster([], errors={"licences": "scontrol exited with status 1"})
    warnings = ("licences: scontrol exited with status 1",)
    board.note([Outcome("slurm", 0, 24, 30, snapshot=snapshot, warnings=warnings)])
    lines = draw(ASCII, board.statuses(), Console(), 80).plain.split("\n")
    assert lines[1:3] == [f"warning: {warnings[0]}", "Slow     the poll took 24s"]


# The flags. The figures are those of fixtures/slurm-22.05/TRUTH.md.


def status(*flags):
    done = cli("status", "--replay", FIXTURES / "slurm-22.05", *flags, env={"LC_ALL": "C"})
    return done, " ".join(done.stdout.split())


def test_queue_narrows_jobs_and_nodes():
    _, text = status("--queue", "gpu")
    assert "partition gpu" in text and "6 running, 5 pending" in text
    assert "9 used, 55 free" in text and "1 partition " in text
    assert not re.search("batch|power supply", text)
    assert "2 partitions" in status("--queue", "gpu,debug")[1]
    assert status("--queue=gpu", "--queue=debug")[1] == status("--queue", "gpu,debug")[1]


def test_owner_narrows_the_jobs_only():
    _, text = status("--owner", "user2")
    assert "jobs of user2" in text and "4 running, 57 pending" in text
    assert "CPUs 192 " in text and " 53 used, " in text and "user1" not in text
    assert "0 running, 0 pending" in status("-u", "nobody")[1]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--queue", "gpus"], "there is no 'gpus', only batch"),
        (["--owner", ""], "not a list"),
        (["-u", "user2,usr1"], "no user 'usr1' on this host"),
    ],
)
def test_a_bad_name_is_refused(flags, complaint):
    done, text = status(*flags)
    assert (done.returncode, text) == (2, "") and complaint in done.stderr


def test_other_users_cpus_are_used_and_not_unavailable():
    """In batch, 41 CPUs are booked, none by user2, and 44 are on nodes that are not in service."""
    done, _ = status("-u", "user2", "-p", "batch", "--format=json")
    cpus = json.loads(done.stdout)["backends"][0]["queues"][0]["cpus"]
    assert (cpus["used"], cpus["used_by_others"], cpus["unavailable"]) == (0, 41, 44)
    assert "batch ====.+---- 0/112 15 " in status("-u", "user2")[1]


def test_an_owner_is_not_given_a_queues_own_count_of_slots():
    reply = cli("status", "--demo", "--backend=sge", "-u", "user2", "--format=json").stdout
    (data,) = json.loads(reply)["backends"]
    assert sum(queue["cpus"]["used"] for queue in data["queues"]) == data["users"][0]["cpus"]


def test_json_names_the_concerns_in_their_order():
    (data,) = json.loads(status("--format", "json")[0].stdout)["backends"]
    nodes, jobs = data["concerns"][:2]
    assert (nodes["kind"], jobs["kind"]) == ("nodes_not_in_service", "broken_jobs")
    assert (nodes["groups"][0]["hosts"], nodes["groups"][0]["state"]) == (["node005"], "down")


def test_of_several_schedulers_only_those_with_the_queue_are_shown():
    done = cli("status", "--demo", "--queue", "all.q")
    assert re.findall(r"(?m)^(\w+).*\d\d:\d\d:\d\d", done.stdout) == ["gridengine"]
