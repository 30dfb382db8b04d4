"""Slurm's answers on the demo's replies, changed to what the lab does not show."""

import json
import re
import shutil

import pytest

from gmond_batch import backends
from gmond_batch.backends.base import Scope
from gmond_batch.backends.slurm.why import ask, awaited, limits, remedies, shape
from gmond_batch.backends.slurm.why.charge import Charge
from gmond_batch.backends.slurm.why.in_force import Limit
from gmond_batch.model import Job, JobState
from gmond_batch.runner.recording import DEMO, MANIFEST, Recording
from gmond_batch.views import why as answers
from tests.support import FIXTURES, settings


class Demo:
    def __init__(self, folder):
        self.folder = shutil.copytree(DEMO / "slurm", folder / "slurm")

    def change(self, old, new, *names):
        for name in names:
            file = self.folder / f"{name}.out"
            text, count = re.subn(old, new, file.read_text())
            assert count, (name, old)
            file.write_text(text)

    def reason(self, old, new):
        self.change(f"(?<=[\\w~]){old}(?=@)", new, "jobs", "job_details")

    def fail(self, name):
        manifest = json.loads((self.folder / MANIFEST).read_text())
        manifest["replies"][name].update(file=None, status=1, stderr="Malformed RPC")
        (self.folder / MANIFEST).write_text(json.dumps(manifest))

    def why(self, job):
        backend = backends.connect(settings(replay=self.folder))["slurm"]
        return answers.as_object(backend.explain(str(job)))


@pytest.fixture
def demo(tmp_path):
    return Demo(tmp_path)


@pytest.mark.parametrize(
    ("reason", "key", "value", "cause", "figures"),
    [
        ("QOSMaxMemoryPerUser", "MaxTRESPU", "mem=4096(3000)", "policy", "4 GiB of memory"),
        ("QOSMaxJobsPerUserLimit", "MaxJobsPU", "1(1)", "policy", "1 running job"),
        ("MaxCpuPerAccount", "MaxTRESPA", "cpu=5(3)", "policy", "for account proj1 is 5 CPUs"),
        ("QOSGrpNodeLimit", "GrpTRES", "cpu=9(3),node=1(1)", "policy", "is 1 node (GrpTRES)"),
        (
            "QOSGrpCPUMinutesLimit",
            "GrpTRESMins",
            "cpu=100(101)",
            "policy",
            "101 CPU-minutes used so",
        ),
        ("QOSGrpWallLimit", "GrpWall", "600(610.50)", "policy", "10 h (GrpWall): 10 h 10 min"),
        ("QOSGrpCPURunMinutesLimit", "GrpTRESRunMins", "cpu=200(50)", "policy", "for 180 CPU-min"),
        ("QOSMaxWallDurationPerJobLimit", "MaxWallPJ", "10", "broken", "10 min for one job"),
        ("QOSMaxCpuPerNode", "MaxTRESPN", "cpu=2", "policy", "2 CPUs on each node"),
        ("QOSMaxBillingPerJob", "MaxTRESPJ", "billing=2", "broken", "asks for 3 billing units"),
        ("QOSMinCpuNotSatisfied", "MinTRESPJ", "cpu=8", "broken", "minimum of its QOS small is 8"),
    ],
)
def test_each_kind_of_limit(demo, reason, key, value, cause, figures):
    demo.reason("QOSMaxCpuPerUserLimit", reason)
    demo.change(rf"\b{key}=[^\s}}]*", f"{key}={value}", "qos_details")
    answer = demo.why(127)
    (blocker,) = answer["blockers"]
    assert (answer["cause"], figures in blocker) == (cause, True), blocker


def test_users_of_a_qos_are_keyed_by_name_and_uid_from_23_02(demo):
    before = demo.why(127)["blockers"]
    demo.change(r"6100(\d)=\{", r"user\1(6100\1)={", "qos_details")
    assert demo.why(127)["blockers"] == before != []


def test_a_limit_that_no_longer_binds_is_not_blamed(demo):
    demo.change(r"gres/gpu=5\(4\)", "gres/gpu=5(0)", "associations")
    answer = demo.why(130)
    assert (answer["cause"], answer["blockers"], answer["proved"]) == ("policy", [], False)


def test_every_account_whose_limit_binds_is_named(demo):
    demo.change(r"gres/gpu=N\(4\)", "gres/gpu=4(4)", "associations")
    own, parent = demo.why(130)["blockers"]
    assert "account proj2 is 4 GPUs" in own and "account science" in parent


@pytest.mark.parametrize(
    ("reason", "phrase"),
    [
        ("launch failed requeued held", "scontrol release 137"),
        ("Reservation course was deleted", "its reservation is gone"),
        ("BeginTime,JobHeldAdmin", "An administrator holds it"),
        ("InvalidAccount", "its account is not valid"),
        ("PartitionDown", "its partition is stopped"),
        ("AReasonOfTheFuture", "Reason    AReasonOfTheFuture\n"),
    ],
)
def test_other_reasons(demo, reason, phrase):
    demo.reason("JobHeldAdmin", reason)
    assert phrase in demo.why(137)["explanation"]


@pytest.mark.parametrize(
    ("shift", "phrase"), [(365 * 86400, "has no end"), (-86400, "Wait for room")]
)
def test_no_forecast_is_better_than_a_false_one(demo, shift, phrase):
    start = demo.why(123)["start"]
    demo.change(str(start), str(start + shift), "jobs", "job_details")
    answer = demo.why(123)
    assert (answer["start"], phrase in answer["explanation"]) == (None, True)


@pytest.mark.parametrize(("name", "job"), [("qos details", 127), ("job details", 123)])
def test_a_query_that_fails_costs_only_its_details(demo, name, job):
    demo.fail(name)
    answer = demo.why(job)
    assert (answer["state"], answer["place"]) == ("pending", None)
    assert "Malformed RPC" in answer["notes"][-1]


@pytest.mark.parametrize("name", ["job shape", "reservation details"])
def test_a_lesser_query_that_fails_leaves_the_figures(demo, name):
    demo.fail(name)
    answer = demo.why(123)
    assert "0 free of 6" in answer["blockers"][0] and "Malformed RPC" in answer["notes"][-1]


def test_a_garbled_reply_is_no_traceback(demo):
    demo.change(r"cpu=3,", "cpu=three,", "job_details")
    assert "cannot be read" in demo.why(127)["notes"][-1]


def test_a_recording_of_one_poll_gives_the_first_answer():
    backend = backends.connect(settings(replay=FIXTURES / "slurm-22.05"))["slurm"]
    found = backend.explain("51")
    assert (found.state, found.cause, found.notes) == ("pending", "broken", ())


@pytest.mark.parametrize(("job", "lists_others"), [(127, 0), (126, 0), (123, 2)])
def test_only_a_place_in_line_lists_other_jobs(monkeypatch, job, lists_others):
    commands, start = [], Recording.start
    monkeypatch.setattr(Recording, "start", lambda s, c: commands.append(c.argv) or start(s, c))
    backends.connect(settings(demo="yes", backend="slurm"))["slurm"].explain(str(job))
    dumps = [argv for argv in commands if argv[0] == "squeue" and "--jobs=" not in " ".join(argv)]
    assert len(dumps) == lists_others


@pytest.mark.parametrize(
    ("nodes", "field"), [("2-4", {"MostNodes": "4"}), ("1-1", {"ExactNodes": "1"}), ("1", {})]
)
def test_a_range_of_nodes_is_told_from_what_may_be_an_estimate(nodes, field):
    line = f"JobId=7 JobName=a NumNodes=1-9 NumCPUs= JobState=PENDING NumNodes={nodes} NumCPUs=1 "
    assert shape.parse(line) == {"7": {**field, "Unweighed": ""}}


def test_a_recording_keeps_no_command_line():
    reply = b"JobId=1 Command=/bin/x --key=1 SubmitLine=sbatch a\nb WorkDir=/w\nJobId=2 Command=cu"
    assert shape.redact(reply) == b"JobId=1 WorkDir=/w\nJobId=2"


@pytest.mark.parametrize(
    ("indices", "whole", "runs", "name"),
    [
        ("1-9", True, False, "7"),
        ("3-9", True, True, "7_[3-9]"),
        ("0-20:10", False, False, "7_[0,10,20]"),
    ],
)
def test_a_command_names_only_the_tasks_that_wait(indices, whole, runs, name):
    waiting = Job("7", JobState.PENDING, "ann", ("batch",), 1, indices=indices)
    running = [waiting._replace(state=JobState.RUNNING, task="1", indices=None)] * runs
    assert remedies.job_names([waiting], whole, [waiting, *running]) == [name]


@pytest.mark.parametrize(
    ("version", "rule", "cause"),
    [
        ("22.05.8", "AllowAccounts=science AllowQos=ALL", "broken"),
        ("22.05.8", "AllowAccounts=ALL DenyQos=normal", "broken"),
        ("24.05.1", "AllowAccounts=proj1 AllowQos=ALL", "broken"),
        ("24.05.1", "AllowAccounts=science AllowQos=ALL", "capacity"),
        ("24.05.1", "DenyAccounts=science AllowQos=ALL", "broken"),
        ("24.05.1", "DenyAccounts=proj2 AllowQos=ALL", "broken"),
        ("24.05.1", "DenyAccounts=proj1 AllowQos=ALL", "capacity"),
    ],
)
def test_slurm_plans_a_job_that_the_partition_refuses(demo, version, rule, cause):
    """Job 134 is of proj2, whose parent is science."""
    demo.change("22.05.8", version, "config")
    demo.change("(?<=batch AllowGroups=ALL )AllowAccounts=ALL AllowQos=ALL", rule, "partitions")
    answer = demo.why(134)
    assert (answer["cause"], answer["start"] is None) == (cause, cause == "broken")
    polled = backends.connect(settings(replay=demo.folder))["slurm"].poll(Scope())
    assert [job.cause for job in polled.jobs if job.id == "134"] == [cause]


def test_a_plan_behind_a_broken_job_is_no_promise(demo):
    demo.change("22.05.8", "24.05.1", "config")
    demo.change(r"(?m)^(distill@.*)proj1", r"\1proj2", "jobs")
    demo.change("(?<=gpu AllowGroups=ALL )AllowAccounts=ALL", "AllowAccounts=proj1", "partitions")
    ahead, behind = demo.why(123), demo.why(124)
    assert (ahead["passes"], behind["passes"], behind["start"]) == (True, False, None)
    assert "Job 122 is planned on node010, but cannot start." in behind["blockers"]


@pytest.mark.parametrize(
    ("flag", "passes"), [("TIME_FLOAT", False), ("HOURLY", False), ("DAILY", True)]
)
def test_a_reservation_that_comes_again_must_leave_a_gap(demo, flag, passes):
    """Job 140 needs the node for an hour, and the reservation holds it for four."""
    demo.change("MAINT,", f"MAINT,{flag},", "reservation_details")
    answer = demo.why(140)
    assert (answer["passes"], answer["start"] is not None) == (passes, passes)


@pytest.mark.parametrize(("user", "is_named"), [("user2", False), ("user1", True)])
def test_a_magnetic_reservation_withholds_nothing_from_its_users(demo, user, is_named):
    demo.change(r"MAINT,(.*?)Users=root", rf"MAGNETIC,\1Users={user}", "reservation_details")
    assert ("firmware holds node005" in demo.why(140)["explanation"]) == is_named


@pytest.mark.parametrize(("other", "shortages"), [("solver:2", 2), ("cad", 0)])
def test_of_licences_with_or_all_must_be_short(demo, other, shortages):
    demo.change("solver:1", f"solver:1|{other}", "jobs")
    found = [each["resource"] for each in demo.why(129)["shortages"]]
    assert found.count("license:solver") == shortages


@pytest.mark.parametrize(
    ("waiter", "named"), [({"task": "2"}, ["72"]), ({"indices": "3-4"}, []), ({}, ["71", "72"])]
)
def test_with_aftercorr_a_task_waits_only_for_its_counterpart(waiter, named):
    job = Job("8", JobState.PENDING, "ann", ("batch",), 1, serial="80")
    tasks = [job._replace(id="7", task=task, serial=f"7{task}") for task in "12"]
    (item,) = awaited.items("aftercorr:7_*(unfulfilled)")
    found = awaited.Pending([*tasks, job._replace(**waiter)]).named_by(item, "80")
    assert [each.serial for each in found] == named


def test_of_two_time_limits_only_the_shorter_is_advised(demo):
    """Job 128 asks for 3 hours of a partition that allows one."""
    demo.change(r"\bMaxWallPJ=\S*", "MaxWallPJ=100", "qos_details")
    demo.change(r"(?m)^(soak@.*)PartitionTimeLimit", r"\1BeginTime", "jobs")
    answer = demo.why(128)
    assert "MaxWallPJ" in answer["explanation"]
    assert [c for c in answer["commands"] if "TimeLimit" in c] == [
        "scontrol update JobId=128 TimeLimit=60"
    ]


@pytest.mark.parametrize(("least", "cause"), [("20:00", "capacity"), ("1:30:00", "broken")])
def test_slurm_may_cut_a_time_limit_to_suit_the_partition(demo, least, cause):
    """Job 128 asks for 3 hours of a partition that allows one."""
    demo.change(r"(?m)^(soak@.*@.{8})0:00(?=@)", rf"\g<1>{least}", "jobs")
    answer = demo.why(128)
    assert (answer["cause"], "--time-min" in answer["explanation"]) == (cause, cause != "broken")


def test_slurm_cuts_no_time_limit_to_suit_max_wall(demo):
    demo.reason("QOSMaxCpuPerUserLimit", "QOSMaxWallDurationPerJobLimit")
    demo.change(r"(?m)^(post-2@.*@.{8})0:00(?=@)", r"\g<1>20:00", "jobs")
    demo.change(r"\bMaxWallPJ=\S*", "MaxWallPJ=30", "qos_details")
    answer = demo.why(127)
    assert answer["cause"] == "broken"
    assert answer["commands"] == ["scontrol update JobId=127 TimeLimit=30"]


def test_no_plan_is_believed_for_a_constraint_with_counts(demo):
    assert demo.why(123)["start"] is not None
    demo.change(
        r"(?m)^((?:123|ablate-1)@.*)\(null\)(?=@.{8}OK@)", r"\1a*1&b*1", "jobs", "job_details"
    )
    answer = demo.why(123)
    assert (answer["start"], "planned" in answer["explanation"]) == (None, False)


def test_a_plan_that_slurm_shows_as_now_is_overdue(demo):
    now = json.loads((demo.folder / MANIFEST).read_text())["clock"]
    demo.change(str(demo.why(123)["start"]), str(int(now) + 1), "jobs", "job_details")
    answer = demo.why(123)
    assert (answer["start"], answer["advice"]) == (None, ["Wait for room."])


def test_a_merged_reason_is_not_that_of_each_task(demo):
    demo.reason("JobHeldUser", "Resources,JobHeldUser,JobHeldAdmin")
    answer = demo.why("136_1")
    assert "some of the array's tasks are held" in answer["explanation"]
    assert "cannot release" not in answer["explanation"]


def test_a_time_limit_cannot_be_lowered_below_the_time_min_alone(demo):
    demo.change(r"(?m)^(soak@.*@.{8})0:00(?=@)", r"\g<1>1:30:00", "jobs")
    assert demo.why(128)["commands"] == ["scontrol update JobId=128 TimeMin=60 TimeLimit=60"]


def test_a_range_of_nodes_must_end_within_max_nodes(demo):
    """Job 135 waits for its start time, and Slurm would refuse it then."""
    demo.change("MaxNodes=UNLIMITED", "MaxNodes=3", "partitions")
    demo.change(r"(JobId=135 .* NumNodes=)\S+", r"\g<1>1-4", "job_shape")
    answer = demo.why(135)
    assert "(MaxNodes); it asks for up to 4." in answer["explanation"] and not answer["passes"]


@pytest.mark.parametrize(("kind", "passes"), [("afterok", True), ("afternotok", False)])
def test_waiting_need_not_bring_a_failure(demo, kind, passes):
    demo.change("afterok:112", f"{kind}:112", "jobs", "job_details")
    assert demo.why(126)["passes"] == passes


@pytest.mark.parametrize(("unit", "passes"), [("CPU", False), ("Node", True)])
def test_memory_for_each_cpu_grows_with_a_whole_node(demo, unit, passes):
    """Job 127 has 1,000 MiB for each of 3 CPUs, and a node has 16."""
    demo.reason("QOSMaxCpuPerUserLimit", "QOSMaxMemoryPerUser")
    demo.change(r"\bMaxTRESPU=[^\s}]*", "MaxTRESPU=mem=4096(3000)", "qos_details")
    demo.change(r"(?m)^((?:post-2|127)@.*@.{8})OK(?=@)", r"\1NO", "jobs", "job_details")
    demo.change(r"(JobId=127 .* MinMemory)CPU", rf"\1{unit}", "job_shape")
    answer = demo.why(127)
    assert answer["passes"] == passes
    assert ("Slurm may give it 15.6 GiB of memory" in answer["explanation"]) != passes


@pytest.mark.parametrize(("tasks", "cpus"), [(4, 4), (2, 6)])
def test_the_last_node_of_a_job_may_get_fewer_tasks(tasks, cpus):
    """These are -n4 --ntasks-per-node=3, and -N2 --mincpus=3."""
    row = {"Partition": "batch", "tres-alloc": f"cpu={tasks},node=2", "MinCpus": "3"}
    asked = ask.parse({**row, "NumTasks": str(tasks)}, books_memory=True, shards_on_one_card=True)
    assert dict(asked.request.total)["cpu"] == cpus


def test_a_plan_is_no_promise_where_a_limit_may_refuse_the_nodes():
    row = {"Partition": "batch", "tres-alloc": "cpu=8,node=1"}
    asked = ask.parse(row, books_memory=True, shards_on_one_card=True)
    limit = Limit("its QOS small", False, "MaxTRESPJ", "cpu", allowed=8, used=0)
    charge = Charge({"cpu": 8, "node": 1}, most_cpus=16, most_nodes=1)
    (doubt,) = limits.doubts(asked, charge, [limit], safe=False)
    assert doubt.voids_plan and doubt.wait is None
