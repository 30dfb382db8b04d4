"""The rules of `why`, on a scheduler that reports whatever evidence a test gives it."""

import dataclasses

import pytest

from gmond_batch.answers.why import about_jobs, about_pending
from gmond_batch.backends.base import Backend
from gmond_batch.backends.why import lookup, proofs, room
from gmond_batch.backends.why.evidence import JOBS, Evidence, Finding, Plan, Proof, Remedy, Source
from gmond_batch.backends.why.request import Chunk, Demand, Pool, Request, amounts, host_of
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
    Snapshot,
)
from gmond_batch.model.privacy import Privacy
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


def pools_of(job, snapshot):
    """A pool for each of a job's queues, or the whole cluster where queues own no nodes."""
    hosts = [host_of(node) for node in snapshot.nodes]
    queues = [queue for queue in snapshot.queues if queue.name in job.queues]
    if not queues or any(queue.nodes is None for queue in queues):
        return [Pool("the cluster", hosts)]
    return [Pool(f"queue {q.name}", [h for h in hosts if h.name in q.nodes]) for q in queues]


class Scheduler(Backend):
    title = "Sched"

    def __init__(self, jobs, request=None, told=None, can_grow=False, **fields):
        super().__init__(Recording("sched", NOW, {}, user="me"), settings())
        self.snapshot = Snapshot(
            NOW, jobs=jobs, **{"nodes": NODES, "queues": [Queue("q")], **fields}
        )
        self.asked, self.polls = [], 0
        self.request, self.told, self.can_grow = request, told or Evidence(), can_grow

    def poll(self, scope):
        self.polls += 1
        if scope.extras:
            return dataclasses.replace(self.snapshot, licenses=[License("cad", 5, 3, 1)])
        return self.snapshot

    def evidence(self, job, snapshot):
        self.asked.append(job.id)
        pools = pools_of(job, snapshot)
        pools = [dataclasses.replace(pool, can_grow=self.can_grow) for pool in pools]
        return self.told._replace(demands=(Demand(self.request or needs(cpu=job.cpus), pools),))

    def likeness(self, job, snapshot):
        return job.cpus

    def programs(self):
        return ()

    def detect(self):
        return None


def waiting(number, cpus=1, user="me", cause=Cause.CAPACITY, **fields):
    fields.setdefault("submitted", NOW - 1000 + number)
    return Job(
        str(number), JobState.PENDING, user, ("q",), cpus, cause=cause, **{"gpus": 0, **fields}
    )


def needs(**total):
    return Request(amounts(total))


def answer_to(request=None, cause=Cause.CAPACITY, can_grow=False, **told):
    return Scheduler([waiting(1, cause=cause)], request, Evidence(**told), can_grow).explain("1")


@pytest.mark.parametrize(
    ("request_", "blocker"),
    [
        (needs(cpu=12), "the cluster has 10 free of 40 (14 used, 8 withheld, 8 unavailable)."),
        (needs(cpu=7)._replace(most_nodes=1), "but at most 6 on one node (g2)."),
        (needs(gpu=4), "It asks for 4 GPUs; the cluster has 3 free of 6 (3 used)."),
        (needs(**{"gpu:v100": 1}), "1 v100 GPU; the cluster has 0 free of 2"),
        (needs(gpu=2, cpu=1)._replace(most_nodes=1), "The nearest, g1, has 0 CPUs free."),
        (
            Request(chunks=(Chunk(2, (("cpu", 5),)),)),
            "each on one node; the cluster has room for 1",
        ),
        (Request(each_node=(("cpu", 5),), named=("n1",)), "5 CPUs on n1, which has 4 free of 8"),
        (Request(each_node=(("cpu", 1),), exclusive=True), "1 whole node; the cluster has 0 free"),
    ],
)
def test_what_is_short(request_, blocker):
    answer = answer_to(request_)
    assert blocker in " ".join(answer.blockers)
    assert (answer.cause, answer.advice) == (Cause.CAPACITY, ("Wait for room.",))


@pytest.mark.parametrize(
    ("request_", "blocker"),
    [
        (needs(cpu=41), "It asks for 41 CPUs, but the cluster has 40 in all."),
        (needs(cpu=9)._replace(most_nodes=1), "the most that the cluster can give it is 8."),
        (needs(**{"gpu:h100": 1}), "1 h100 GPU, but the cluster has 0 in all."),
        (needs(cpu=33), "Its node n2 is down."),
        (Request(named=("n2",)), "Its node n2 is down."),
    ],
)
def test_what_can_never_fit_is_broken_and_has_no_place(request_, blocker):
    answer = answer_to(request_)
    assert blocker in " ".join(answer.blockers)
    assert (answer.cause, answer.place, answer.passes) == (Cause.BROKEN, None, False)


def test_size_proves_nothing_where_the_pool_can_grow():
    assert answer_to(needs(cpu=41), can_grow=True).cause is Cause.CAPACITY


@pytest.mark.parametrize(("cpus", "passes"), [(32, True), (41, False)])
def test_waiting_is_not_known_to_bring_more_nodes(cpus, passes):
    assert answer_to(needs(cpu=cpus), can_grow=True).passes == passes


def test_a_node_that_will_return_is_named_as_out():
    pool = Pool("q", [host_of(NODES[3])._replace(in_service=True)])
    finding = room.short(Demand(Request(each_node=(("cpu", 1),), named=("n2",)), [pool]))
    assert (finding.blockers, finding.wait) == (("Its node n2 is down.",), "for room")


def test_a_planned_job_is_not_broken_and_no_advice_names_a_later_time():
    later = Finding(Cause.CAPACITY, "reserved", ("Reserved.",), wait="for it", until=NOW + 9000)
    answer = answer_to(needs(cpu=33), Cause.BROKEN, findings=(later,), plan=Plan(NOW + 60, "n1"))
    assert (answer.cause, answer.start) == (Cause.CAPACITY, NOW + 60)
    assert "Reserved." not in answer.blockers


def test_a_fit_is_never_claimed():
    answer = answer_to(needs(cpu=2), unweighed=("its sockets",))
    said = "It asks for 2 CPUs. No shortage can be proved. Not weighed: its sockets."
    assert (answer.blockers, answer.proved, answer.advice) == ((said,), False, ())


def test_a_job_is_broken_only_by_a_proof():
    claim = Finding(Cause.BROKEN, "it is too long")
    assert answer_to(findings=(claim,)).cause is Cause.CAPACITY
    assert answer_to(findings=(claim._replace(proof=Proof.LIMIT),)).cause is Cause.BROKEN


def test_nobody_is_told_to_wait_for_a_limit_that_was_not_found():
    assert not answer_to(needs(cpu=12), Cause.POLICY).passes


def test_what_the_nodes_do_not_tell_is_not_called_short():
    nodes = [Node("n1", BUSY, 8, 4, 4, gpus=None, gpus_used=None, gpus_free=None)]
    answer = Scheduler([waiting(1)], needs(gpu=2, memory=GIB), nodes=nodes).explain("1")
    assert (answer.cause, answer.proved) == (Cause.CAPACITY, False)


def test_a_licence_that_is_short():
    (blocker,) = Scheduler([waiting(1, licenses=(("cad", 2),))]).explain("1").blockers
    assert "2 seats of the licence cad, which has 1 free of 5 (3 used, 1 withheld)" in blocker


def test_a_visitor_gets_only_the_meaning_of_what_is_hidden():
    secret = Finding(
        Cause.HELD, "it depends", ("On job 7.",), mentions=("7",), reveals=(Source.JOBS,)
    )
    scheduler = Scheduler([waiting(1, cause=Cause.HELD)], told=Evidence(findings=(secret,)))
    answer = lookup.explain_listed(scheduler, scheduler.snapshot, "1", "me", Privacy(jobs=True))
    assert (answer.blockers, answer.mentions) == (("It depends.",), ())
    assert scheduler.explain("1").mentions == ("7",)


def test_a_chain_of_dependencies_breaks_unless_another_way_is_left():
    one_of = proofs.Awaited(("1", "9"), any_one=True)
    awaited = {"2": [proofs.Awaited(("1", "9"))], "3": [proofs.Awaited(("2",))], "4": [one_of]}
    assert proofs.dependents(["1"], awaited) == {"2", "3"}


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


def test_a_failed_query_leaves_the_cause():
    class Failing(Scheduler):
        def evidence(self, job, snapshot):
            raise CommandError("qstat died")

    answer = Failing([waiting(1, cpus=12)]).explain("1")
    assert (answer.cause, answer.proved) == (Cause.CAPACITY, False)
    assert "qstat died" in answer.notes[0]


def test_alike_jobs_are_told_once_and_the_broken_first():
    jobs = [waiting(n, cpus=12) for n in range(8, 3008)]
    scheduler = Scheduler([*jobs, waiting(4000, cpus=99), waiting(4001, cpus=12, user="u")])
    broken, many = about_pending(scheduler, ["me"]).answers
    assert (broken.id, many.id, len(many.alike)) == ("4000", "8", 2999)
    assert many.notes[0] == "The same holds for 9, 10, 11, 12, 13 and 2,994 more."
    assert scheduler.asked == ["8", "4000"]
    assert len(about_pending(scheduler).answers) == 3
    assert answers.as_table([broken, many]).split("\n")[2].startswith("8 and 2,999 alike  capacity")


def test_a_command_acts_on_all_the_alike_jobs():
    hold = Finding(Cause.HELD, "a hold", remedies=(Remedy("Release it", ("qrls", JOBS)),))
    jobs = [waiting(number, cause=Cause.HELD) for number in (1, 2)]
    (answer,) = about_pending(Scheduler(jobs, told=Evidence(findings=(hold,)))).answers
    assert answer.commands == ("qrls 1 2",)


def test_many_different_jobs_do_not_flood_the_scheduler():
    scheduler = Scheduler([waiting(n, cpus=n) for n in range(1, 100)])
    found = about_pending(scheduler, ["me"]).answers
    assert sum(1 + len(answer.alike) for answer in found) == 99
    assert len(scheduler.asked) == scheduler.most_inquiries


def test_many_named_jobs_share_a_poll():
    scheduler = Scheduler([waiting(n) for n in range(1, 20)])
    typed = [str(n) for n in range(1, 20)]
    assert [answer.id for answer in about_jobs([scheduler], typed)] == typed
    assert scheduler.polls == 1


def test_hidden_jobs_are_not_no_jobs():
    scheduler = Scheduler([], jobs_failure=JobsHidden("it", "ann"))
    assert about_pending(scheduler, ["me"]).answers == []
    with pytest.raises(Error, match="it hides other users"):
        about_pending(scheduler, ["u"])


def test_a_name_cannot_steer_the_terminal():
    answer = Scheduler([waiting(1, name="a\x1b[2J\nb", reason="\a" + "word " * 50)]).explain("1")
    lines = answers.as_text(answer, 60).split("\n")
    assert r"a\x1b[2J\nb" in lines[0]
    assert all(line.isprintable() and len(line) <= 60 for line in lines)
    table = answers.as_table([answer, answer], 60).split("\n")
    assert len(table) == 3 and all(line.isprintable() and len(line) <= 60 for line in table)


def test_a_command_is_not_wrapped():
    command = "scontrol update JobId=1234567 ReservationName="
    answer = Scheduler([waiting(1)]).explain("1")._replace(advice=(f"Or let it out: {command}",))
    assert f"Or let it out:\n{' ' * 12}{command}" in answers.as_text(answer, 50)


def test_spans():
    spelt = [durations.span(s) for s in (-5, 59, 60, 3600, 6000, 86400 + 300, 90000)]
    assert spelt == ["0 s", "59 s", "1 min", "1 h", "1 h 40 min", "1 d", "1 d 1 h"]
