"""What jobs ask for, those that have ended, and those that are hidden."""

import pytest

from gmond_batch.backends import Scope
from gmond_batch.backends.slurm import jobs
from gmond_batch.errors import CommandError
from gmond_batch.model import EndedJob, JobEnd
from gmond_batch.runner.recording import Recorded
from tests.backends.slurm.support import CAPTURE, RECORDED, job, node, poll
from tests.support import values

NOW = int(RECORDED.clock)


def whole(fields=jobs.FIELDS, **given):
    """A record with all the fields that a poll asks for."""
    given = job(
        **{name.replace("tres_", "tres-").replace("per_", "per-"): v for name, v in given.items()}
    )
    return {field: given.get(field, "N/A") for field in fields} | {"ArrayJobID": given["JobID"]}


@pytest.fixture
def alone(table):
    """Poll one job, beside a node that has nothing booked."""
    return lambda row, **replies: poll(jobs=table(row), nodes=table(node()), **replies)


@pytest.fixture
def config(reply):
    def write(**settings):
        return reply("".join(f"{name:24}= {value}\n" for name, value in settings.items()))

    return write


@pytest.mark.parametrize(
    ("fields", "gpus", "types"),
    [
        ({"tres_alloc": "cpu=1,gres/gpu=3,gres/gpu:a=2"}, 3, {"a": 2}),
        (
            {"tres_alloc": "gres/gpu=4", "tres_per_node": "gres/gpu:a:2", "NumNodes": "2"},
            4,
            {"a": 4},
        ),
        (
            {"tres_alloc": "gres/gpu=2,gres/gpu:a=1", "tres_per_job": "gres:gpu:a:1,gres:gpu:b:1"},
            2,
            {"a": 1, "b": 1},
        ),
        ({"tres_per_task": "cpu=2,gres/gpu:1g.5gb=1", "NumTasks": "3"}, 3, {"1g.5gb": 3}),
        ({"tres_alloc": "gres/gpumem=8G", "tres_per_job": "gres:gpu:2"}, 2, {}),
        ({"tres_per_node": "gres:shard:a:2"}, 0, {}),
    ],
)
def test_gpus_asked_for_by_type(alone, fields, gpus, types):
    (found,) = alone(whole(**fields)).jobs
    assert (found.gpus, dict(found.gpu_types)) == (gpus, types)


@pytest.mark.parametrize(
    ("text", "seats"),
    [
        ("(null)", {}),
        ("solver:2,matlab@flex", {"solver": 2, "matlab@flex": 1}),
        ("a*3;a:1", {"a": 4}),
        ("a:2|b:1", {"a": 2}),
    ],
)
def test_licences_asked_for(alone, text, seats):
    assert dict(alone(whole(Licenses=text)).jobs[0].licenses) == seats


def test_a_brief_list_lacks_only_the_details(alone):
    fields = {"Name": "n", "TimeLimit": "5:00", "tres_alloc": "mem=1G", "ArrayTaskID": "1-9:2%2"}
    (full,) = alone(whole(**fields, Reason="Priority")).jobs
    (brief,) = alone(whole(jobs.BRIEF_FIELDS, **fields, Reason="Priority")).jobs
    assert (full.name, full.time_limit, full.memory) == ("n", 300, 1 << 30)
    assert (full.reason, full.tasks, full.indices) == ("Priority", 5, "1-9:2")
    assert brief == full._replace(name=None, time_limit=None, memory=None)
    assert type(full)(*full) == full  # It is made without its constructor, and lacks no field.


@pytest.mark.parametrize(
    ("state", "status", "end", "reason"),
    [
        ("COMPLETED", "0", JobEnd.COMPLETED, "COMPLETED"),
        ("FAILED", "768", JobEnd.FAILED, "FAILED, exit status 3"),
        ("FAILED", "4021", JobEnd.FAILED, "FAILED"),
        ("OUT_OF_MEMORY", "253", JobEnd.FAILED, "OUT_OF_MEMORY"),
        ("NODE_FAIL", "0", JobEnd.FAILED, "NODE_FAIL"),
        ("TIMEOUT", "15", JobEnd.TIMEOUT, "TIMEOUT"),
        ("PREEMPTED", "0", JobEnd.CANCELLED, "PREEMPTED"),
    ],
)
def test_an_ended_job_is_listed_apart(alone, config, state, status, end, reason):
    times = {"SubmitTime": "10", "StartTime": "20", "EndTime": "30"}
    row = whole(State=state, exit_code=status, NodeList="n1", Partition="deleted", **times)
    snapshot = alone(row, config=config(MinJobAge="120 sec"))
    assert snapshot.ended == [EndedJob("1", end, "ann", 30, 10, 20, "n1", reason=reason)]
    assert (snapshot.jobs, snapshot.ended_within) == ([], 120)
    assert "deleted" not in [queue.name for queue in snapshot.queues]


def test_rates_are_unknown_without_the_ended_jobs_or_the_time_that_they_stay(alone, config):
    assert poll(config=config(MinJobAge="300 sec")).ended is None
    assert alone(whole()).ended is None


@pytest.mark.parametrize("said", ["Invalid job id specified", "Invalid user: nobody9"])
def test_a_job_that_slurm_does_not_know_is_an_empty_list(said):
    failure = Recorded(None, 1, f"squeue: error: {said}", RECORDED.replies["jobs"].notes)
    assert poll(scope=Scope(job="9"), jobs=failure).jobs == []


def test_hidden_nodes_fail_a_poll_but_not_a_question_about_a_job():
    said = "slurm_load_node: Access/permission denied"
    refusal = Recorded(None, 1, said, RECORDED.replies["nodes"].notes)
    with pytest.raises(CommandError, match=said):
        poll(nodes=refusal)
    snapshot = poll(scope=Scope(owner="user1"), nodes=refusal)
    assert (snapshot.nodes, list(snapshot.errors)) == (None, ["nodes"])
    assert snapshot.jobs == poll().jobs


class TestHiddenJobs:
    def test_only_the_nodes_are_published(self, table, config):
        snapshot = poll("ann", jobs=table(job()), config=config(PrivateData="accounts,jobs"))
        found = values("slurm", snapshot)
        assert "PrivateData=jobs" in snapshot.jobs_error
        assert found["cpus_used"] == 53
        assert not [name for name in found if "jobs_" in name or "pending" in name]

    def test_bookings_alone_prove_nothing(self, table, config):
        assert poll("ann", jobs=table(job()), config=config(PrivateData="none")).jobs_error is None

    def test_a_user_who_sees_others_is_not_blind(self, table, config):
        assert poll("user1", config=config(PrivateData="jobs")).jobs_error is None
        ended = table(whole(State="COMPLETED", EndTime=str(NOW)))
        replies = {"jobs": ended, "nodes": table(node()), "config": config(PrivateData="jobs")}
        assert poll("bob", **replies).jobs_error is None

    def test_on_idle_nodes_sdiag_gives_them_away(self, table, config):
        private = config(PrivateData="jobs", MinJobAge="300 sec")
        replies = {"jobs": table(whole()), "nodes": table(node()), "config": private}
        assert poll("ann", **replies, diagnosis=CAPTURE / "sdiag.txt").jobs is None
        unproven = poll("ann", **replies)
        assert (len(unproven.jobs), unproven.ended) == (1, None)

    def test_a_question_about_one_job_still_gets_the_list(self, table, config):
        snapshot = poll("ann", Scope(job="1"), jobs=table(job()), config=config(PrivateData="jobs"))
        assert len(snapshot.jobs) == 1
        assert snapshot.jobs_error == "Slurm hides other users' jobs from ann (PrivateData=jobs)"


class TestUntrackedGpus:
    @pytest.fixture
    def gpus_of(self, table, config):
        """The GPUs of jobs of one CPU a node, on nodes with some booked."""

        def run(booked, *requests, tracked="cpu,mem", **replies):
            cpus = {name: sum(name in hosts for hosts, _ in requests) for name in booked}
            sizes = {"Gres": "gpu:4,shard:8", "StateComplete": "mixed"}
            nodes = [
                node(NodeList=n, CPUsState=f"{cpus[n]}/0/0/8", GresUsed=used, **sizes)
                for n, used in booked.items()
            ]
            rows = [
                whole(
                    JobID=str(number),
                    State="RUNNING",
                    NodeList=hosts,
                    NumCPUs=str(len(hosts.split(","))),
                    tres_per_job=f"gres:gpu:{gpus}",
                )
                for number, (hosts, gpus) in enumerate(requests)
            ]
            setting = config(AccountingStorageTRES=tracked) if tracked else config()
            snapshot = poll(nodes=table(*nodes), jobs=table(*rows), config=setting, **replies)
            found = [job.gpus for job in snapshot.jobs]
            assert len(snapshot.warnings) == (None in found)
            return found

        return run

    def test_a_job_that_is_alone_holds_what_its_nodes_have_booked(self, gpus_of):
        booked = {"a": "gpu:4", "b": "gpu:4", "c": "gpu:0,shard:(null):1(IDX:0)"}
        assert gpus_of(booked, ("a,b", 1), ("c", 0)) == [8, 0]

    @pytest.mark.parametrize("tracked", ["cpu,gres/gpu", None])
    def test_the_request_stands_on_other_sites(self, gpus_of, tracked):
        assert gpus_of({"a": "gpu:4"}, ("a", 1), tracked=tracked) == [1]

    def test_the_only_job_that_shows_none_holds_the_rest(self, gpus_of):
        assert gpus_of({"a": "gpu:3"}, ("a", 1), ("a", 0)) == [1, 2]

    def test_an_uneven_spread_makes_no_suspect(self, gpus_of):
        assert gpus_of({"a": "gpu:3", "b": "gpu:1"}, ("a,b", 4), ("a", 0)) == [4, 0]

    @pytest.mark.parametrize("field", ["NtasksPerTRES=2", "NtasksPerTRES:2"])
    def test_a_pending_job_in_a_partition_of_gpus_is_asked_about(self, table, config, reply, field):
        replies = {
            "nodes": table(node(Gres="gpu:4", GresUsed="gpu:0")),
            "config": config(AccountingStorageTRES="cpu"),
            "gpus of 1": reply(f"JobId=1 NumTasks=6 {field} \n"),
        }
        assert poll(jobs=table(whole()), **replies).jobs[0].gpus == 3

    def test_of_several_it_is_unknown_until_scontrol_tells(self, gpus_of, reply):
        scene = ({"a": "gpu:2"}, ("a", 0), ("a", 0))
        assert gpus_of(*scene) == [None, None]
        told = {"gpus of 0": reply("JobId=0 JobName=x JOB_GRES=gpu:a:2,gpu:b:0   Nodes=a\n")}
        assert gpus_of(*scene, **told) == [2, 0]
        forged = {"gpus of 0": reply("JobId=0 JobName=x JOB_GRES=gpu:9 JOB_GRES=(null)\n")}
        assert gpus_of(*scene, **forged) == [None, None]
