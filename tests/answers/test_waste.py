"""Each expected figure is worked out from the runs and the readings that the test sets up."""

import dataclasses

import pytest
from pytest import approx

from gmond_batch.answers.totals import Selection
from gmond_batch.answers.waste.past import waste_since
from gmond_batch.answers.waste.present import waste_now
from gmond_batch.backends import Scope
from gmond_batch.model import CpuUse
from gmond_batch.model.history import History, KilledBy, Measurement, Missing, MissingKind, Run
from gmond_batch.model.waste import Doubt
from gmond_batch.readings.finder import Finder
from gmond_batch.views.waste import data
from tests.readings.archive.support import running
from tests.readings.support import (
    BUSY,
    HOUR,
    NOW,
    Scheduler,
    cards,
    cpus,
    host,
    job,
    node,
    serving,
    xml,
)

GIB = 2**30


def polled(nodes, jobs, *hosts):
    with serving(xml(*hosts)) as server:
        scheduler = Scheduler(nodes, jobs, gmetad=server.address)
        return scheduler, Finder(scheduler).poll(Scope())


def test_an_owners_answer_has_nothing_of_other_users():
    nodes = [node(), node("n2", booked=2), node("n3"), node("n4")]
    jobs = [job(1, 4), job(2, 1, "n2"), job(3, 1, "n2", user="bob")]
    jobs += [job(4, 4, "n3", user="bob"), job(5, 4, "n4", user="bob", hours=0.1)]
    one_busy = cards(BUSY, *[5 * HOUR] * 3)
    scheduler, snapshot = polled(nodes, jobs, *(host(n, one_busy) for n in ("n1", "n2", "n3")))
    answer = waste_now(scheduler, snapshot, ["ann"])
    assert (answer.waste.gpus_wasted, answer.gpus_used, answer.young_jobs) == (3, 5, 0)
    assert answer.waste.unjudged == (("n2", 1, Doubt.SHARED),)
    assert "bob" not in repr(answer)
    assert waste_now(scheduler, snapshot, ["ann", "bob"]).waste.gpus_wasted == 7


def test_jobs_on_a_shared_node_are_judged_by_their_own_cpu_time():
    jobs = [job(n, 0, cpus=4) for n in (1, 2, 3)] + [job(4, 0, "n2", cpus=16)]
    nodes = [node(booked=0, cpus=12), node("n2", booked=0, cpus=16)]
    scheduler, snapshot = polled(nodes, jobs, host("n1", cpus(50)), host("n2", cpus(100)))
    cores = {"1": 0.5, "2": 4, "4": 15}
    scheduler.cpu_use = lambda asked: {
        each: CpuUse(cores[each.id] * 10 * HOUR, 10 * HOUR) for each in asked if each.id in cores
    }

    def judged(**options):
        answer = waste_now(scheduler, snapshot, **options)
        return {low.job.id: low.cpus_busy for low in answer.waste.low_cpu}, answer.cpu_jobs_unjudged

    assert judged() == ({"4": 0}, 3)
    assert judged(measure=True) == ({"1": 0.5}, 1)


def run(number, user="ann", hours=10, **more):
    known = {"started": NOW - hours * HOUR, "ended": NOW, "wall_seconds": hours * HOUR}
    known |= {"cpus": 8, "cpu_seconds": 20 * HOUR, "gpus": 0}
    known |= {"memory_asked": 10 * GIB, "memory_peak": 4 * GIB}
    return Run(str(number), user, **known | more)


def since(runs, hours=24, missing=()):
    scheduler = Scheduler([], [])
    scheduler.history = lambda query: History(runs, list(missing))
    return waste_since(scheduler, Selection(NOW - hours * HOUR, NOW + 1))


@pytest.mark.parametrize(
    ("more", "unused"),
    [
        ({}, (0, 60, 60)),
        ({"gpus": 2}, (None, 60, 60)),
        ({"gpus": None}, (None, 60, 60)),
        ({"cpu_seconds": 99 * HOUR, "memory_peak": 11 * GIB}, (0, 0, 0)),
        ({"cpu_seconds": None, "memory_peak": None}, (0, None, None)),
        ({"measurement": Measurement(partial=True)}, (0, None, None)),
        ({"measurement": Measurement(cpu_sampled_every=900)}, (0, 58, 60)),
        ({"measurement": Measurement(memory_sampled_every=3 * HOUR)}, (0, 60, None)),
        ({"killed_by": KilledBy.MEMORY}, (0, 60, 0)),
        ({"wall_seconds": 5 * HOUR}, (0, 20, 30)),
    ],
    ids=str,
)
def test_what_one_run_is_proved_to_have_left_unused(more, unused):
    (user,) = since([run(1, **more)]).users
    assert {user.unused, *(worst.unused for worst in user.worst)} == {unused}


def test_a_job_without_gpus_does_not_make_an_unseen_one_count_as_0():
    assert since([run(1), run(2, gpus=4)]).users[0].unused.gpu_hours is None


def test_only_the_part_within_the_period_counts():
    assert since([run(1)], hours=4).unused == (0, 8 * 4 - 20, 24)


def test_users_are_ranked_and_their_worst_jobs_follow():
    runs = [run(n, cpus=n) for n in range(1, 7)] + [run(9, "bob", cpus=64), run(8, started=None)]
    found = data.since_object({"x": since(runs)})
    assert [(user["name"], user["cpu_hours"]) for user in found["users"]] == [
        ("bob", 620),
        ("ann", 10 + 20 + 30 + 40),
    ]
    assert [each["id"] for each in found["users"][1]["jobs"]] == ["6", "5", "4"]
    assert (found["complete"], found["notes"]) == (True, [])


def test_what_was_not_seen_is_said():
    purged = Missing(MissingKind.PURGED, "Old jobs were purged.")
    found = data.since_object({"x": since([run(1, gpus=1, cpu_seconds=None)], missing=[purged])})
    assert found["complete"] is False
    for note, words in zip(found["notes"], ["purged", "no archive", "80.0 of 80.0 CPU-hours"]):
        assert words in note
    assert len(found["notes"]) == 3


def test_gpu_hours_come_from_the_archive(tmp_path):
    with running(tmp_path, [node()], [job(1, 4, started=NOW - HOUR)]) as site:
        site.loads = [90, 0, 0, 0]
        site.run(3 * HOUR + 30)
    # The cards were watched for three hours, and the job had started an hour before that.
    end = NOW + 3 * HOUR + 30
    runs = [run(1, gpus=4, started=NOW - HOUR, ended=end), run(2, "bob", cpus=999)]
    site.scheduler.history = lambda query: History(runs)
    site.scheduler.runner = dataclasses.replace(site.scheduler.runner, clock=end)
    whole = waste_since(site.scheduler, Selection(0, end))
    assert [(user.name, user.unused.gpu_hours) for user in whole.users] == [
        ("ann", approx(3 * (3 + 30 / HOUR))),
        ("bob", 0),
    ]
    assert whole.held.gpu_hours_unseen == approx(4 * (1 + 30 / HOUR))
    # Of the idle hours, two may lie before this period.
    late = waste_since(site.scheduler, Selection(end - 2 * HOUR, end))
    assert late.unused.gpu_hours == approx(3)
