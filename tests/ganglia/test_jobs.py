import xml.etree.ElementTree as ElementTree
from urllib.parse import unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gmond_batch import backends
from gmond_batch.errors import JobsHidden
from gmond_batch.ganglia.jobs import DIALECTS, Reporter
from gmond_batch.model import Cause, Job, JobState, Node, NodeState, Snapshot
from gmond_batch.runner.recording import DEMO
from gmond_batch.system.hostlist import HostList
from tests.support import FIXTURES, cli, cli_metrics, settings

NOW = 1_800_000_000
JOB = "zplugin_monarch_job_0_"


def report(snapshot, dialect="monarch", fqdn="head.example.org", **params):
    return Reporter(settings(job_metrics=dialect, **params), fqdn).report(snapshot, 30)


def published(snapshot, *arguments, **params):
    return {metric.name: metric.value for metric in report(snapshot, *arguments, **params).metrics}


def fields(value):
    """As the readers split a record."""
    return dict(pair.split("=") for pair in value.split(" "))


def records(found):
    return {name[len(JOB) :]: fields(v) for name, v in found.items() if name.startswith(JOB)}


def captured(folder):
    chosen = settings(replay=FIXTURES / folder)
    (backend,) = backends.connect(chosen).values()
    return backend.poll(backends.Scope(hosts=True))


def running(id="1", **fields):
    return Job(id, JobState.RUNNING, "ann", ("batch",), 4, hosts=("n1",), gpus=0)._replace(**fields)


def pending(id, since, cause=Cause.CAPACITY):
    return Job(id, JobState.PENDING, "ann", ("batch",), 1, cause=cause, submitted=since, gpus=0)


def summary(record):
    return " ".join(record[key] for key in ("status", "owner", "ppn", "nodes"))


def test_slurm():
    found = published(captured("slurm-22.05"))
    assert found[JOB + "21"] == (
        "name=two%20nodes queue=batch owner=user1 requested_time=00:10:00 requested_memory=8000mb "
        "ppn=4 status=R start_timestamp=1798171010 queued_timestamp=1798171009 "
        "reported=1798171157 poll_interval=30 domain=example.org nodes=node002;node003"
    )
    jobs = records(found)
    assert (found["zplugin_monarch_rj"], found["zplugin_monarch_qj"]) == ("22", "69")
    assert [job["status"] for job in jobs.values()] == ["R"] * 22 + ["Q"] * 19
    assert [summary(jobs[id]) for id in ("24-1", "24", "45", "53")] == [
        *("R user2 1 node006", "Q user2 1 1", "Q user1 16 3", "Q user2 2 1")
    ]
    assert found["zplugin_monarch_down"] == "nodes=node005 domain=example.org reported=1798171157"
    assert fields(found["zplugin_monarch_offline"])["nodes"] == "node003;node004"


def test_grid_engine():
    found = published(captured(DEMO / "gridengine"))
    jobs = records(found)
    assert (found["zplugin_monarch_rj"], found["zplugin_monarch_qj"]) == ("10", "40")
    assert set(jobs) == {
        *["1", "2", "3", "4", "5", "6", "7", "8-1", "8-2", "8-3", "8", "9"],
        *map(str, range(12, 22)),
    }
    assert summary(jobs["5"]) == "R user1 4 node002;node003;node004"
    assert summary(jobs["7"]) == "R user3 2 node006"
    assert (unquote(jobs["13"]["name"]), jobs["13"]["queue"]) == ("a&b<c>\"d'", "gpu.long")
    assert (jobs["3"]["requested_time"], jobs["3"]["requested_memory"]) == ("30:00:00", "2048mb")


@pytest.mark.parametrize("version", ["4.2.10", "6.1.3"])
def test_torque(version):
    found = published(captured(DEMO / "torque" if version == "6.1.3" else f"torque-{version}/busy"))
    jobs = records(found)
    assert (found["zplugin_monarch_rj"], found["zplugin_monarch_qj"]) == ("12", "18")
    started = {*["0", "1", "3", "4", "5", "6", "7", "8", "9", "10", "11-1", "11-2"]}
    assert {id for id, job in jobs.items() if job["status"] == "R"} == started
    assert set(jobs) - started == set(map(str, range(11, 23)))
    assert summary(jobs["4"]) == "R user3 5 node001"
    assert [summary(jobs[id]) for id in ("13", "14", "17")] == [
        *("Q user1 2 3", "Q user2 4 1", "Q user2 4 2")
    ]
    assert fields(found["zplugin_monarch_down"])["nodes"] == "node006;node007;node008"


def test_openpbs():
    found = published(captured(DEMO / "openpbs"))
    jobs = records(found)
    assert (found["zplugin_monarch_rj"], found["zplugin_monarch_qj"]) == ("9", "37")
    assert sum(job["status"] == "R" for job in jobs.values()) == 9
    assert sum(id.startswith("7-") for id in jobs) == 3
    assert {id for id, job in jobs.items() if job["status"] == "Q"} == {
        *("7", "8", *map(str, range(11, 20)))
    }
    assert (jobs["4"]["ppn"], jobs["4"]["nodes"].count(";")) == ("4", 1)
    assert [summary(jobs[id]) for id in ("6", "12")] == ["R user3 6 node005", "Q user1 8 9"]


def test_the_older_dialects_take_slurms_own_number():
    snapshot = captured("slurm-22.05")
    monarch0, toga = published(snapshot, "monarch0"), published(snapshot, "toga")
    assert list(monarch0)[:3] == ["MONARCH-HEARTBEAT", "MONARCH-RJ", "MONARCH-QJ"]
    assert [name for name in toga if "JOB" not in name] == ["TOGA-HEARTBEAT"]
    assert monarch0["MONARCH-JOB-26-0"] == toga["TOGA-JOB-26"]
    assert "queued_timestamp" not in toga["TOGA-JOB-26"]
    assert fields(toga["TOGA-JOB-26"])["name"] == "sweep"


def test_a_waiting_task_keeps_a_record_when_a_running_one_has_its_arrays_number():
    jobs = [running("9", task="2", serial="9"), pending("9", 1)._replace(task="1", serial="12")]
    assert list(published(Snapshot(NOW, jobs=jobs), "toga"))[1:] == ["TOGA-JOB-9", "TOGA-JOB-12"]


def test_a_job_on_2000_nodes_is_split_with_its_keys_repeated():
    snapshot = Snapshot(NOW, jobs=[running(cpus=4001, hosts=HostList("node[0001-2000]"))])
    parts = [fields(v) for name, v in published(snapshot).items() if "_job_" in name]
    assert [n for part in parts for n in part.pop("nodes").split(";")] == [
        f"node{n:04}" for n in range(1, 2001)
    ]
    assert parts == [parts[0]] * len(parts)
    assert parts[0]["ppn"] == "3"
    (cut,) = (value for name, value in published(snapshot, "toga").items() if "JOB" in name)
    assert all(len(node) == 8 for node in fields(cut)["nodes"].split(";"))


def test_hosts_lose_our_domain_only():
    snapshot = Snapshot(NOW, jobs=[running(hosts=("a.example.org", "b.example.net"))])
    assert records(published(snapshot))["1"]["nodes"] == "a;b.example.net"


def test_past_the_limit_running_jobs_come_first_and_held_ones_last():
    jobs = [pending("held", 1, Cause.HELD), pending("new", 9), pending("old", 5), running("runs")]
    kept = [list(records(published(Snapshot(NOW, jobs=jobs), max_job_metrics=n))) for n in (2, 3)]
    assert kept == [["runs", "old"], ["runs", "old", "new"]]
    metrics, left_out = report(Snapshot(NOW, jobs=jobs), max_job_metrics=1)
    assert (left_out, [metric.value for metric in metrics[1:3]]) == (3, ["1", "3"])


def test_a_clock_that_is_ahead_is_remembered():
    reporter = Reporter(settings(job_metrics="toga"), "head")
    ahead = Snapshot(NOW, jobs=[running(started=NOW + 100)])
    beats = [reporter.report(s, 30).metrics[0].value for s in (ahead, Snapshot(NOW + 30, jobs=[]))]
    assert beats == [str(NOW + 100), str(NOW + 130)]
    assert published(ahead, "toga", detect_time_diffs="no")["TOGA-HEARTBEAT"] == str(NOW)


def test_every_record_expires_but_rides_out_one_lost_poll():
    assert {60 < m.kind.dmax < 90 for m in report(captured("slurm-22.05")).metrics} == {True}


def test_hidden_jobs_are_not_an_empty_queue():
    assert report(Snapshot(NOW, nodes=[], jobs_failure=JobsHidden("it", "ann"))).metrics == []


nasty = st.text(st.characters() | st.sampled_from("&<>\"' =;%\x00\x1b\n\ud800"), max_size=1000)


@given(st.sampled_from(list(DIALECTS)), nasty, nasty, st.lists(nasty, max_size=30), st.integers(0))
@example("monarch", "R&D <b>", "&" * 1000, ["\u8a08" * 1000] * 30, 10**20)
def test_no_job_can_break_ganglia(dialect, name, other, hosts, size):
    size %= 10**21
    job = running(other, name=name, user=other, queues=(other,), hosts=hosts, task=other)
    job = job._replace(cpus=size, memory=size, time_limit=size, submitted=size, started=size)
    nodes = [Node(host, NodeState.DOWN, 1, 0, 0, 0, 0, 0) for host in hosts]
    snapshot = Snapshot(NOW, jobs=[job, job._replace(state=JobState.PENDING)], nodes=nodes)
    for key, value, _ in report(snapshot, dialect, f"head.{other}").metrics:
        assert len(key) + len(value) <= 900
        assert (key + value).isascii() and (key + value).isprintable()
        # gmetad writes both out with no escaping at all.
        assert ElementTree.fromstring(f'<M N="{key}" V="{value}"/>').attrib == {
            "N": key,
            "V": value,
        }
        if "status=" in value:
            keys = list(fields(value))
            assert len(keys) == value.count(" ") + 1
            assert "nodes" not in keys or keys.index("status") < keys.index("nodes")


@given(st.text(st.characters(codec="utf-8"), min_size=1, max_size=8))
def test_a_short_name_can_be_decoded(name):
    assert (
        unquote(records(published(Snapshot(NOW, jobs=[running(name=name)])))["1"]["name"]) == name
    )


def test_the_command_prints_the_records():
    found = cli_metrics("--replay", FIXTURES / "slurm-22.05", "--job-metrics=monarch0")
    assert (found["MONARCH-RJ"], fields(found["MONARCH-JOB-20-0"])["name"]) == (22, "full")
    done = cli(
        "metrics", f"--replay={FIXTURES}/slurm-22.05", "--job-metrics=toga", "--max-job-metrics=1"
    )
    assert done.stdout.count("TOGA-JOB-") == 1
    assert "slurm: 40 jobs get no record" in done.stderr
