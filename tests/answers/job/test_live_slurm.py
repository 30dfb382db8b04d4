"""Jobs that end in each way on a real Slurm, read back by their owner."""

import json
import os
import shlex
import signal
from datetime import datetime

import pytest

from tests.answers.job.support import MIB, SECRET, Asker, check_use
from tests.answers.scene import Scene
from tests.lab import SLURM_SUITES, lab
from tests.support import stand_in, subset, wait_for

SETTINGS = """SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
    JobAcctGatherParams=OverMemoryKill PreemptType=preempt/qos PreemptMode=CANCEL KillWait=1
    PriorityType=priority/multifactor PriorityCalcPeriod=1 PriorityDecayHalfLife=7-0"""
ACCOUNTING = """add qos urgent Preempt=normal
    modify user user2 set qos+=urgent
    modify user user4 set GrpTRESMins=cpu=1
    modify user user1 set MaxJobs=50 MaxSubmitJobs=70
    modify account proj1 set GrpTRESMins=cpu=60000"""
#: A name that tries to end its field and its row.
FORGER = "a|COMPLETED|0:0\n99|b\x1b[2J"


@pytest.fixture(scope="module", params=SLURM_SUITES)
def slurm(request, site):
    with lab("slurm", SUITE=SLURM_SUITES[request.param], EXTRA=SETTINGS) as running:
        for line in ACCOUNTING.splitlines():
            running.run("sacctmgr", "--immediate", *line.split())
        asker = Asker(running, site, "--backend=slurm")
        run_jobs(asker)
        yield asker


def run_jobs(asker):
    running, ids, work = asker.lab, asker.ids, asker.program

    def submit(name, options, script="sleep 600", user="user1"):
        command = ["env", f"TOKEN={SECRET}", "sbatch", "--parsable", "-D", running.home / "home"]
        command += ["-J", name, *shlex.split(options), "--wrap", script]
        ids[name] = running.run(*command, user=user).stdout.strip()

    submit("time", "-w node001 -t 1")
    submit("budget", "-w node002 -c16 -t 60", user="user4")
    submit("done", "-w node001 -c2 --mem=400 -t 10", f"{work} 150 2 8")
    submit("memory", "-w node001 --mem=100", f"{work} 200 0 600")
    submit("running", "-w node001 --mem=300 -t 60", f"{work} 80 1 3000")
    submit(FORGER, "-w node001", "exit 3")
    submit("signal", "-w node001", "kill -SEGV $$")
    submit("no output", "-w node001 -o /proc/none/out", "true")
    submit("array", "-w node001 -a 1-5", "case $SLURM_ARRAY_TASK_ID in 2|3|5) exit 1; esac")
    submit("step", "-w node006 --mem=1000", f"srun --mem=50 {work} 100 0 600; true")
    submit("parts", "-w node007 : -w node006", "srun true : false")
    shrink = "sleep 2; scontrol update job=$SLURM_JOB_ID NumNodes=1; sleep 2"
    submit("resized", "-w node[006-007] -N2", shrink)
    submit("own", "-w node001")
    submit("root's", "-w node001")
    submit("lost", "-w node003 --no-requeue")
    submit("requeued", "-w node004 --requeue")
    submit("preempted", "-w node005 -c16")
    submit("held", "--hold")
    started = {ids[name] for name in ("own", "root's", "lost", "requeued", "preempted")}
    asker.await_output(lambda out: started <= set(out.split()), "squeue", "-ht", "R", "-o", "%i")
    running.run("scancel", ids["own"], user="user1")
    running.run("scancel", ids["root's"])
    running.run("scontrol", "update", "nodename=node[003-004]", "state=down", "reason=crash")
    submit("urgent", "-w node005 -c16 -q urgent", "true", user="user2")
    terminal = ["salloc", "-J", "terminal", "-w", "node007", "sh", "-c", "echo $SLURM_JOB_ID"]
    ids["terminal"] = running.run(*terminal, user="user1").stdout.strip()
    left = {ids[name] for name in ("running", "requeued", "held")}
    asker.await_output(lambda out: set(out.split()) == left, "squeue", "-h", "-o", "%i")
    asker.await_output(lambda out: "DBD Agent queue size: 0" in out, "sdiag")


def test_a_completed_job_has_what_it_asked_for_and_used(slurm):
    found = slurm.job("done")
    asked = {"end": "completed", "cpus": 2, "memory_asked": 400 * MIB, "time_limit": 600}
    assert subset(found, asked) == asked
    check_use(found, cpu_seconds=2, mebibytes=150)
    assert found["hosts"] == ["node001"]
    assert found["output"] == f"{slurm.lab.home}/home/slurm-{slurm.ids['done']}.out"
    assert found["advice"] == [], "a job of seconds proves nothing"


@pytest.mark.parametrize(
    ("name", "end", "killed_by", "phrase"),
    [
        ("time", "timeout", "time", "--time=00:02:00"),
        ("memory", "failed", "memory", "Drop any --mem-per-cpu, and use: --mem="),
        ("signal", "failed", None, "SIGSEGV"),
        ("own", "cancelled", "owner", "by its owner"),
        ("root's", "cancelled", "other_user", "cancelled by root"),
        ("step", "completed", None, "more than its own 50 MiB"),
        ("parts", "failed", None, "+1 failed with exit code 1"),
        ("lost", "failed", "node", "node003"),
        ("preempted", "cancelled", "preemption", "preempted"),
    ],
)
def test_each_kind_of_end(slurm, name, end, killed_by, phrase):
    found = slurm.job(name)
    assert (found["end"], found["killed_by"]) == (end, killed_by)
    assert phrase in found["explanation"]


def test_a_job_whose_output_cannot_be_written(slurm):
    found = slurm.job("no output")
    assert (found["end"], found["signal"]) == ("failed", None)
    assert "output file" in found["explanation"]


def test_only_an_output_file_that_exists_is_named(slurm):
    task = slurm.job("array")["array"]["tasks"][0]
    assert os.path.isfile(task["output"])
    second_part = slurm.run("job", f"{slurm.ids['parts']}+1", "--format=json").stdout
    assert [slurm.job("terminal")["output"], json.loads(second_part)["output"]] == [None, None]


def test_a_spent_budget_is_not_the_time_limit(slurm):
    found = slurm.job("budget", user="user4")
    assert (found["killed_by"], found["advice"]) == ("limit", [])


def test_a_name_forges_nothing(slurm):
    found = slurm.job(FORGER)
    assert (found["name"], found["end"], found["exit_code"]) == (FORGER, "failed", 3)
    assert "\x1b" not in slurm.run("job", slurm.ids[FORGER]).stdout + slurm.run("jobs").stdout


def test_a_running_job_has_its_use_so_far(slurm):
    found = slurm.job("running")
    assert (found["state"], found["end"]) == ("running", None)
    check_use(found, cpu_seconds=1, mebibytes=80)
    assert slurm.job("running", user="user2")["cpu_seconds"] is None, "sstat answers only the owner"


def test_a_requeued_job_has_its_lost_run_and_the_answer_of_why(slurm):
    found = slurm.job("requeued")
    assert found["state"] == "pending"
    assert [(run["killed_by"], run["hosts"]) for run in found["runs"]] == [("node", ["node004"])]
    assert slurm.job("held")["cause"] == "held"


def test_a_resized_job_has_each_size_once(slurm):
    hosts = [run["hosts"] for run in slurm.job("resized")["runs"]]
    assert hosts == [["node006", "node007"], ["node006"]]


def test_an_array_names_the_tasks_to_submit_again(slurm):
    assert "--array=2-3,5" in slurm.job("array")["explanation"]


def test_jobs_finds_what_was_on_a_crashed_node(slurm):
    found = slurm.jobs("--node", "node[003-004]", user="user2")
    assert found["complete"]
    assert [job["name"] for job in found["jobs"]] == ["lost", "requeued"]


def test_jobs_finds_what_ran_at_a_moment(slurm):
    moment = datetime.fromtimestamp(slurm.job("done")["started"] + 1).isoformat()
    assert "done" in [job["name"] for job in slurm.jobs("--at", moment)["jobs"]]


def test_jobs_lists_the_callers_own_with_what_is_left_of_their_limits(slurm):
    found = slurm.jobs()
    assert {job["name"] for job in found["jobs"]} == set(slurm.ids) - {"budget", "urgent"}
    limits = {(each["unit"], each["limit"]): each["left"] for each in found["allowances"]}
    assert limits.keys() == {
        ("running jobs", 50),
        ("waiting or running jobs", 70),
        ("CPU hours", 1000),
    }
    assert limits["running jobs", 50] == 49
    assert 990 < limits["CPU hours", 1000] < 1000


@pytest.mark.parametrize("name", ["done", "running"])
def test_one_job_is_asked_for_by_its_number(slurm, name):
    folder = slurm.lab.home / "home" / f"spies-{name}"
    for program in ("squeue", "sacct"):
        stand_in(folder, program, f'echo "$@" >>{folder}.log; exec /usr/bin/{program} "$@"')
    assert slurm.run("job", slurm.ids[name], "--path", folder).returncode == 0
    calls = folder.with_suffix(".log").read_text().splitlines()
    assert [f"--jobs={slurm.ids[name]}" in call.split() for call in calls] == [True, True]


@pytest.mark.parametrize("name", ["memory", "requeued"])
def test_a_capture_replays(slurm, name):
    slurm.check_capture(name)


def test_under_private_data_a_user_still_sees_their_own(slurm):
    before = {name: slurm.end(name) for name in ("memory", "time", "lost")}
    hidden = "PrivateData=accounts,events,jobs,reservations,usage,users\n"
    with open(slurm.lab.home / "etc/slurmdbd.conf", "a") as conf:
        conf.write(hidden)
    os.kill(*slurm.lab.pids("slurmdbd", "-D"), signal.SIGHUP)
    Scene(slurm.lab).restart_controller(hidden.replace("events,", ""))
    wait_for(lambda: slurm.job("done", user="user2")["state"] == "hidden", "the job to be hidden")
    assert {name: slurm.end(name) for name in before} == before
    check_use(slurm.job("done"), cpu_seconds=2, mebibytes=150)
    check_use(slurm.job("running"), cpu_seconds=1, mebibytes=80)
    assert slurm.jobs()["complete"]
    everyones = slurm.run("jobs", "--all", "--format=json", user="user2")
    assert (everyones.returncode, "PrivateData" in everyones.stderr) == (1, True)
    assert [job["name"] for job in json.loads(everyones.stdout)["jobs"]] == ["urgent"]
