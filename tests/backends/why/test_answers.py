"""What any scheduler's Snapshot tells, with no details of its own."""

import dataclasses

import pytest

from gmond_batch.backends.base import Backend
from gmond_batch.backends.why import MOST_GROUPS, explain_pending
from gmond_batch.errors import CommandError, Error, JobsHidden
from gmond_batch.model import (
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
    Slots,
    Snapshot,
)
from gmond_batch.model.explanation import Details
from gmond_batch.runner.recording import Recording
from gmond_batch.system import durations
from gmond_batch.views import why as answers
from tests.support import settings

NOW, GIB = 1_800_000_000, 2**30
BUSY = NodeState.BUSY
NODES = [
    Node("g1", BUSY, 8, 8, 0, 4, 1, 3, 64 * GIB, 8 * GIB, gpu_types=(GpuType("a100", 4, 1, 3),)),
    Node("g2", BUSY, 8, 2, 6, 2, 2, 0, 64 * GIB, 60 * GIB, gpu_types=(GpuType("v100", 2, 2, 0),)),
    Node("n1", BUSY, 8, 4, 4, 0, 0, 0, memory=32 * GIB, memory_used=0),
    Node("n2", NodeState.DOWN, 8, 0, 0, 0, 0, 0),
    Node("n3", NodeState.IDLE, 8, 0, 8, 0, 0, 0, memory=32 * GIB, memory_used=0, withheld=True),
]


class Scheduler(Backend):
    title = "Sched"

    def __init__(self, jobs, **fields):
        super().__init__(Recording("sched", NOW, {}, user="me"), settings())
        self.snapshot = Snapshot(
            NOW, jobs=jobs, **{"nodes": NODES, "queues": [Queue("q")], **fields}
        )
        self.asked = []

    def poll(self, scope):
        if scope.extras:
            return dataclasses.replace(self.snapshot, licenses=[License("cad", 5, 3, 1)])
        return self.snapshot

    def details(self, job, snapshot):
        self.asked.append(job.id)
        return Details()

    def programs(self):
        return ()

    def detect(self):
        return None


def waiting(number, cpus=1, user="me", cause=Cause.CAPACITY, **fields):
    fields.setdefault("submitted", NOW - 1000 + number)
    return Job(
        str(number), JobState.PENDING, user, ("q",), cpus, cause=cause, **{"gpus": 0, **fields}
    )


@pytest.mark.parametrize(
    ("request_", "blocker"),
    [
        (
            {"cpus": 12},
            "It asks for 12 CPUs; the cluster has 10 free of 40 (14 in use, 8 reserved, "
            "8 unavailable).",
        ),
        ({"cpus": 7, "node_count": 1}, "but at most 6 on one node."),
        ({"cpus": 9, "node_count": 1}, "9 CPUs on one node, but the cluster offers at most 8."),
        ({"cpus": 41}, "It asks for 41 CPUs, but the cluster has 40 in all."),
        ({"memory": 100 * GIB}, "100 GiB of memory; the cluster has 92 GiB free of 192 GiB"),
        ({"gpus": 4}, "It asks for 4 GPUs; the cluster has 3 free of 6 (3 in use)."),
        ({"gpus": 1, "gpu_types": (("v100", 1),)}, "1 v100 GPU; the cluster has 0 free of 2"),
        ({"gpus": 1, "gpu_types": (("h100", 1),)}, "1 h100 GPU, but the cluster has 0 in all."),
        ({"gpus": 2, "node_count": 1}, "has the 2 GPUs free, it can get only 0 CPUs."),
        ({"licenses": (("cad", 2),)}, "cad, which has 1 free of 5 (3 in use, 1 reserved)."),
        ({"cpus": 2}, "That much is free now, with 10 CPUs in the cluster."),
    ],
)
def test_what_is_short(request_, blocker):
    (found,) = Scheduler([waiting(1, **request_)]).explain("1").blockers
    assert blocker in found


def test_what_the_nodes_do_not_tell_is_not_called_short():
    nodes = [Node("n1", BUSY, 8, 4, 4, gpus=None, gpus_used=None, gpus_free=None)]
    answer = Scheduler([waiting(1, gpus=2, memory=GIB)], nodes=nodes).explain("1")
    assert answer.blockers == (
        "It asks for 1 CPU. That much is free now, with 4 CPUs in the cluster.",
    )
    assert Scheduler([waiting(1)], nodes=None).explain("1").blockers == ()


def test_a_queues_own_nodes_and_slots_count():
    queue = Queue("q", nodes=("n1",), slots=Slots(2, 0, 0, 2, 0, 0))
    scheduler = Scheduler([waiting(1, cpus=5), waiting(2)], queues=[queue])
    assert "queue q has 4 free of 8" in scheduler.explain("1").blockers[0]
    assert "1 slot; queue q has 0 free of 2 (2 in use)" in scheduler.explain("2").blockers[0]


def test_a_stopped_queue_is_the_blocker():
    answer = Scheduler([waiting(1)], queues=[Queue("q", True, False)]).explain("1")
    assert answer.blockers == ("Queue q is stopped: it starts no jobs.",)


def test_the_line_counts_tasks_that_wait_for_room_only():
    jobs = [waiting(1, tasks=3), waiting(2, cause=Cause.HELD), waiting(3), waiting(4)]
    scheduler = Scheduler([*jobs, waiting(0)._replace(queues=("other",))])
    assert scheduler.explain("3").place.startswith(
        "Number 4 of 5 jobs that wait for room in queue q"
    )
    assert scheduler.explain("2").place is None
    assert (scheduler.explain("3").start, scheduler.explain("2").forecast) == (None, None)


def test_one_task_of_an_array_has_the_others_in_its_line():
    scheduler = Scheduler([waiting(1, tasks=10, indices="1-10")])
    assert scheduler.explain("1_4").place.startswith("Number 4 of 10 jobs")


def test_a_step_stands_for_its_job():
    scheduler = Scheduler([waiting(1)], ended=[EndedJob("2", JobEnd.FAILED, "u", NOW)])
    states = [scheduler.explain(typed).state for typed in ("1.0", "2.0", "1_0")]
    assert states == ["pending", "ended", "unknown"]


def test_an_array_is_explained_by_its_worst_tasks():
    running = Job("1", JobState.RUNNING, "me", ("q",), 1, task="1", hosts=("n1",), gpus=0)
    broken = waiting(1, cause=Cause.BROKEN, task="2", reason="Eqw")
    scheduler = Scheduler([running, waiting(1, tasks=4, indices="3-6"), broken])
    answer = scheduler.explain("1")
    assert (answer.cause, answer.reason) == (Cause.BROKEN, "Eqw")
    assert answer.notes == ("Of its other tasks, 4 are pending (capacity) and 1 is running.",)
    assert scheduler.explain("1[1]").summary == "Job 1[1] of me is running on n1."
    assert scheduler.explain("1.9").summary.startswith("Sched lists no task 9 of job 1")


def test_ended_unknown_and_hidden():
    ended = [EndedJob("5", JobEnd.TIMEOUT, "u", NOW - 90, host="n1", reason="walltime")]
    ended += [EndedJob("6", end, "u", NOW - 5, task=str(n)) for n, end in enumerate(JobEnd)]
    scheduler = Scheduler([], ended=ended)
    assert "it ran out of time on n1" in scheduler.explain("5").summary
    assert (
        "1 completed, 1 failed, 1 ran out of time and 1 cancelled" in scheduler.explain("6").summary
    )
    assert "it failed" in scheduler.explain("6_1").summary
    assert scheduler.explain("7").state == "unknown"
    assert Scheduler([], jobs_failure=JobsHidden("it", "ann")).explain("7").state == "hidden"


def test_one_number_in_two_queues_is_not_chosen_silently():
    theirs = waiting(12, user="u", task="0", serial="a#12.0")._replace(queues=("a",))
    mine = waiting(12, task="0", serial="b#12.0")._replace(queues=("b",))
    scheduler = Scheduler([theirs, mine])
    answer = scheduler.explain("12.0")
    assert (answer.user, "a#12.0" in answer.notes[-1]) == ("me", True)
    assert scheduler.explain("a#12.0").user == "u"


def test_a_failed_query_leaves_the_first_answer():
    class Failing(Scheduler):
        def details(self, job, snapshot):
            raise CommandError("qstat died")

    answer = Failing([waiting(1, cpus=12)]).explain("1")
    assert "10 free of 40" in answer.blockers[0] and "qstat died" in answer.notes[0]


def test_alike_jobs_are_told_once_and_the_broken_first():
    jobs = [waiting(n, memory=GIB + n, reason=f"reason {n}") for n in range(8, 3008)]
    jobs += [waiting(4000, cause=Cause.BROKEN), waiting(4001, user="u")]
    scheduler = Scheduler(jobs)
    broken, many = explain_pending(scheduler, "me")
    assert (broken.id, many.id, len(many.alike)) == ("4000", "8", 2999)
    assert many.notes[0] == "2,999 more jobs look alike: 9, 10, 11, 12, 13 and 2,994 more."
    assert scheduler.asked == ["4000", "8"]
    assert len(explain_pending(scheduler, None)) == 3


def test_many_different_jobs_do_not_flood_the_scheduler():
    scheduler = Scheduler([waiting(n, cpus=n) for n in range(1, 100)])
    assert len(explain_pending(scheduler, "me")) == 99
    assert len(scheduler.asked) == MOST_GROUPS


def test_hidden_jobs_are_not_no_jobs():
    scheduler = Scheduler([], jobs_failure=JobsHidden("it", "ann"))
    assert explain_pending(scheduler, "me") == []
    with pytest.raises(Error, match="it hides other users"):
        explain_pending(scheduler, "u")


def test_a_name_cannot_steer_the_terminal():
    answer = Scheduler([waiting(1, name="a\x1b[2J\nb", reason="\a" + "word " * 50)]).explain("1")
    lines = answers.as_text(answer, 60).split("\n")
    assert r"a\x1b[2J\nb" in lines[0]
    assert all(line.isprintable() and len(line) <= 60 for line in lines)


def test_a_command_is_not_wrapped():
    command = "scontrol update JobId=1234567 ReservationName="
    answer = Scheduler([waiting(1)]).explain("1")._replace(advice=(f"Or let it out: {command}",))
    assert f"Or let it out:\n{' ' * 12}{command}\n" in answers.as_text(answer, 50)


def test_spans():
    spelt = [durations.span(s) for s in (-5, 59, 60, 3600, 6000, 86400 + 300, 90000)]
    assert spelt == ["0 s", "59 s", "1 min", "1 h", "1 h 40 min", "1 d", "1 d 1 h"]
