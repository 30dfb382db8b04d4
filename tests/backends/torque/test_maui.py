"""Maui's standing reservations. The figures are those of fixtures/maui-3.3.2/TRUTH.md."""

import os
import re
import time

import pytest

from gmond_batch.backends import Scope
from gmond_batch.model import Reservation
from gmond_batch.runner.recording import Recorded
from tests.backends.pbs.support import MAUI, Cluster, maui_site
from tests.support import cli, cli_metrics, values

BUSY = {
    None: (55, 24, 31),
    "sdj": (36, 11, 25),
    "ops": (26, 15, 11),
    "vo.ex-a.org": (2, 1, 1),
    "tasks": (4, 4, 0),
    "whole": (4, 1, 3),
    "daily": (3, 1, 2),
    "batch": (0, 0, 0),
}


@pytest.fixture
def busy(tmp_path):
    return Cluster("maui-3.3.2/busy", tmp_path)


def reserved(snapshot):
    return {queue: snapshot.reserved(queue) for queue in BUSY}


def named(snapshot, name):
    return next((r for r in snapshot.reservations if r.name == name), None)


def with_state(cluster, node, state):
    pattern = rb"(<name>%s</name><state>)[^<]*" % node.encode()
    return re.sub(pattern, rb"\1" + state.encode(), cluster.reply("nodes"))


def from_file(cluster, report, age=0):
    path = cluster.scratch / "saved"
    path.write_bytes(report)
    saved = Recorded(path, notes={"modified": cluster.recording.clock - age})
    return cluster.poll(params={"maui": "no", "maui_file": "saved"}, reservations=saved)


def test_true_totals():
    found = cli_metrics("--replay", MAUI / "busy")
    for queue, expected in BUSY.items():
        prefix = f"batch_torque_queue_{queue}" if queue else "batch_torque"
        slots = tuple(found[f"{prefix}_reserved_{key}"] for key in ("total", "used", "free"))
        assert slots == expected, queue
    stats = ("maui_ok", "jobs_running", "jobs_pending", "cpus_used", "nodes_down")
    assert [found[f"batch_torque_{stat}"] for stat in stats] == [1, 11, 1, 20, 1]


def test_an_idle_cluster(tmp_path):
    found = reserved(Cluster("maui-3.3.2/idle", tmp_path).poll())
    assert (found[None], found["sdj"], found["ops"]) == ((57, 0, 57), (38, 0, 38), (26, 0, 26))


def test_other_jobs_beside_a_reservation_change_nothing(busy):
    filled = MAUI / "filled"
    snapshot = busy.poll(
        reservations=filled / "diagnose-r.txt",
        reserved_nodes=filled / "showres-n.txt",
        nodes=filled / "pbsnodes-x.xml",
    )
    assert reserved(snapshot) == BUSY


def test_reservations_are_windows(busy):
    windows = {window.name: window for window in busy.poll(Scope(plans=True)).windows}
    assert "node013" in windows["pair.0.0"].hosts
    assert windows["pair.0.0"].start <= busy.recording.clock


def test_no_reservations_is_zero(busy):
    found = values("torque", busy.poll(reservations=MAUI / "failures/none-diagnose-r.txt"))
    assert (found["maui_ok"], found["reserved_total"]) == (1, 0)


def test_maui_is_asked_only_if_wanted(busy):
    found = values("torque", busy.poll(params={"maui": "no"}))
    assert not {"maui_ok", "reserved_total"} & found.keys()


@pytest.mark.parametrize("showres", ["whole", "cut short", "missing"])
@pytest.mark.parametrize("state", ["down", "offline", "state-unknown"])
def test_the_share_of_nodes_that_are_out(busy, showres, state):
    whole = busy.reply("reserved-nodes")
    placed = {"whole": whole, "cut short": whole[: whole.index(b"node008")], "missing": None}
    for node, expected in [
        ("node008", Reservation("regex.0.0", ("ops", "sdj"), 8, 1)),
        ("node013", Reservation("pair.0.0", ("sdj",), 3, 1)),
        ("node003", Reservation("multi.0.0", ("ops",), 4, 0)),
    ]:
        snapshot = busy.poll(nodes=with_state(busy, node, state), reserved_nodes=placed[showres])
        assert named(snapshot, expected.name) == expected
        assert named(snapshot, "lost.0.0").total == 0


def test_nodes_with_longer_names_in_torque(busy):
    nodes = busy.edited("nodes", b"</name>", b".Example.org</name>")
    assert reserved(busy.poll(nodes=nodes)) == BUSY
    assert reserved(busy.poll(nodes=nodes, reserved_nodes=None)) == BUSY


def test_a_name_that_is_part_of_another(busy):
    nodes = busy.edited("nodes", b"<name>node011", b"<name>node0011")
    report = busy.edited("reservations", b"'node011'", b"'NODE0011'")
    assert reserved(busy.poll(nodes=nodes, reservations=report, reserved_nodes=None)) == BUSY


def test_a_reservation_on_unknown_nodes_is_not_called_free(busy):
    report = busy.edited("reservations", b"HostList='node011'", b"")
    assert reserved(busy.poll(reservations=report)) == BUSY
    assert "lost.0.0" in busy.poll(reservations=report, reserved_nodes=None).reservations_error


@pytest.mark.parametrize(
    "changes",
    [
        {b"STANDINGRES": b"STANDINGRSV,ISACTIVE", b"HostList": b"HostExp", b"RES==": b"RSV=="},
        {b"node013 node014": b"node013,node014", b"ResID": b"RsvID"},
        {b"    Task Res": b"    Owner: USER:ann\n    Accounting Creds: User:ann    Task Res"},
        {b"pair.0.0                   User": b"p" * 40 + b" User", b"'pair.0.0": b"'" + b"p" * 40},
        {
            b"11 detected\n": b"11 detected\nWARNING:  reservation 'big.0.0' has 9 task(s) "
            b"allocated but 1 detected\n"
        },
        {b"CLASS==whole+": b"CLASS==whole+:!=batch:==batch!"},
    ],
    ids=["moab", "commas", "owner", "long id", "other warnings", "refused queues"],
)
def test_other_spellings(busy, changes):
    report = busy.reply("reservations")
    for old, new in changes.items():
        assert old in report
        report = report.replace(old, new)
    assert reserved(busy.poll(reservations=report, reserved_nodes=None)) == BUSY


@pytest.mark.parametrize("said", sorted(MAUI.glob("failures/*.stderr")), ids=lambda p: p.name)
def test_when_maui_fails_only_its_figures_go(busy, said):
    snapshot = busy.poll(reservations=Recorded(status=1, stderr=said.read_text()))
    assert snapshot.reservations_error.startswith("Maui: diagnose exited with status 1: ERROR:")
    assert f"Maui: {snapshot.errors['Maui']}" == snapshot.reservations_error
    whole = values("torque", busy.poll())
    expected = {name: value for name, value in whole.items() if "reserved" not in name}
    assert values("torque", snapshot) == expected | {"maui_ok": 0}


def test_a_report_that_is_not_whole(busy):
    whole = busy.reply("reservations")
    reports = [whole[:length] for length in range(0, whole.rindex(b": 20"), 199)]
    reports.append(whole.replace(b"\nActive", b"\nNOTE:  list truncated\n\nActive"))
    reports += [whole.replace(row, b"?") for row in (b"1    1    2\n", b"2    2    6\n")]
    for report in reports:
        assert values("torque", busy.poll(reservations=report))["maui_ok"] == 0


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", " \n\n").replace("  ", "\t").encode(),
        lambda text: re.sub(r"(?m)^ +", "", text).encode(),
        lambda text: text.lower().encode(),
    ],
    ids=["windows", "utf-16", "spacing", "no indent", "lower case"],
)
def test_a_file_as_people_save_it(busy, save):
    assert reserved(from_file(busy, save(busy.reply("reservations").decode()))) == BUSY


def test_a_file_ages(busy):
    report = busy.edited("reservations", b"19:52:30", b"00:10:00")
    early, late = from_file(busy, report, age=599), from_file(busy, report, age=900)
    assert (early.reserved("daily"), late.reserved("daily")) == ((3, 1, 2), (3, 0, 3))
    error = from_file(busy, report, age=960).reservations_error
    assert error == "Maui: saved is 16 minutes old, and 15 is the most allowed"


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("idle", ["diagnose -r --host=far"]),
        ("busy", ["diagnose -r --host=far", "showres -n --host=far"]),
    ],
)
def test_showres_runs_only_while_a_node_is_out(tmp_path, state, expected):
    calls = maui_site(tmp_path, state)
    cli_metrics("--backend", "torque", "--path", tmp_path, "--maui", "--server", "far:15001")
    assert calls()[4:] == expected


def test_a_real_file(tmp_path):
    calls, saved = maui_site(tmp_path, "busy"), tmp_path / "diagnose.out"
    options = ["--backend", "torque", "--path", tmp_path, "--maui-file", saved]
    assert f"cannot read {saved}" in cli("metrics", *options).stderr
    saved.write_bytes((MAUI / "busy/diagnose-r.txt").read_bytes())
    assert cli_metrics(*options)["batch_torque_reserved_free"] == 31
    cli("capture", tmp_path / "report", *options)
    os.utime(saved, (time.time() - 3600,) * 2)
    done = cli("metrics", *options)
    assert "minutes old" in done.stderr
    for line in ("maui_ok +0", "poll_ok +1", "poll_partial +1"):
        assert re.search(line, done.stdout)
    assert not [call for call in calls() if call.startswith("diagnose")]
    assert cli_metrics("--replay", tmp_path / "report")["batch_torque_reserved_free"] == 31
