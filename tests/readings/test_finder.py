import threading

import pytest

from gmond_batch.backends import Scope
from gmond_batch.errors import CommandError
from gmond_batch.metrics.sums import sums
from gmond_batch.model import Gpu, JobState
from gmond_batch.model.waste import Doubt
from gmond_batch.readings.finder import Finder
from tests.readings.support import (
    BUSY,
    HOUR,
    Scheduler,
    cards,
    host,
    job,
    metric,
    node,
    on,
    serving,
    xml,
)
from tests.support import wait_for

IDLE = xml(host("n1", cards(*[5 * HOUR] * 4)))
SHARED = [node(booked=2)], [job(1, 1), job(2, 1)], {"1": on(0), "2": on(1)}


class Polls:
    """Polls at the given second, by both clocks."""

    def __init__(self, scheduler, **options):
        self.scheduler = scheduler
        self.finder = Finder(scheduler, clock=lambda: scheduler.seconds, **options)

    def __call__(self, at):
        self.scheduler.seconds = at
        return self.finder.poll(Scope())

    def until(self, end, start=0, step=30):
        return [self(at) for at in range(start, end + 1, step)][-1]


def test_it_is_off_by_default():
    scheduler = Scheduler([node()], [job(1, 4)])
    assert (Polls(scheduler)(0).waste, scheduler.scopes) == (None, [Scope()])


def test_one_dump_and_one_question_every_five_minutes():
    with serving(xml(host("n1", cards(BUSY, *[HOUR] * 3)))) as server:
        scheduler = Scheduler(*SHARED, gmetad=server.address)
        poll = Polls(scheduler)
        assert [poll(at).waste.gpus_wasted for at in range(0, 600, 30)] == [1] * 20
    assert (server.requests, len(scheduler.asked)) == (2, 2)
    assert [i for i, scope in enumerate(scheduler.scopes) if scope.hosts] == [0, 10]


def test_a_job_that_has_ended_is_dropped_at_the_next_poll():
    with serving(IDLE) as server:
        scheduler = Scheduler([node()], [job(1, 3), job(2, 1)], gmetad=server.address)
        poll = Polls(scheduler)
        assert poll(0).waste.gpus_wasted == 4
        scheduler.jobs = [job(1, 3, hours=0), job(2, 1)]
        assert poll(30).waste.gpus_wasted == 1


def test_a_failure_costs_only_these_figures_and_is_tried_again_in_a_minute():
    with serving(IDLE) as server:
        poll = Polls(Scheduler([node()], [job(1, 4)], gmetad=server.address))
        poll(0)
        server.reply = b""
        for at in (300, 330):
            failed = poll(at)
            assert (list(failed.errors), len(failed.jobs)) == (["gmetad"], 1)
            assert (failed.waste.gpus_wasted, failed.waste.gpus_unjudged) == (None, None)
        server.reply = IDLE
        assert (poll(360).errors, poll(360).waste.gpus_wasted) == ({}, 4)


def test_the_hosts_after_a_malformed_line_are_unjudged():
    idle = cards(*[HOUR] * 4)
    with serving(xml(host("n1", idle), host("head", "<<"), host("n2", idle))) as server:
        jobs = [job(1, 4), job(2, 4, "n2")]
        nodes = [node(), node("n2")]
        found = Polls(Scheduler(nodes, jobs, gmetad=server.address, ganglia_clusters="c"))(0)
        unnamed = Polls(Scheduler(nodes, jobs, gmetad=server.address))(0)
    assert (found.waste.gpus_wasted, found.waste.gpus_unjudged) == (4, 4)
    assert unnamed.waste.gpus_unjudged == 8, "our own cluster may be in the part that is missing"
    assert "malformed at the host head" in found.errors["gmetad"]


def test_a_publishers_poll_does_not_wait_for_a_slow_dump():
    release = threading.Event()
    with serving(lambda: release.wait(60) and [IDLE]) as server:
        poll = Polls(Scheduler([node()], [job(1, 4)], gmetad=server.address), patience=1)
        assert (poll(0).waste, poll(30).waste) == (None, None)
        release.set()
        assert wait_for(lambda: poll(60).waste, "the dump").gpus_wasted == 4
    assert server.requests == 1


def test_without_the_cards_numbers_the_count_stands():
    class Refusing(Scheduler):
        def locate(self, jobs):
            raise CommandError("scontrol failed")

    with serving(xml(host("n1", cards(BUSY, *[HOUR] * 3)))) as server:
        found = Polls(Refusing(*SHARED, gmetad=server.address))(0)
    assert found.errors == {"card numbers": "scontrol failed"}
    assert (found.waste.gpus_wasted, found.waste.jobs) == (1, ())


def test_numbers_that_were_once_wrong_stay_distrusted_for_a_day():
    with serving(xml(host("n1", cards(HOUR, HOUR, BUSY, HOUR)))) as server:
        poll = Polls(Scheduler(*SHARED, gmetad=server.address))
        poll(0)
        server.reply = xml(host("n1", cards(BUSY, HOUR, HOUR, HOUR)))
        assert "seen busy" in poll(300).waste.shared[0].why
        assert [idle.job.id for idle in poll(24 * HOUR).waste.jobs] == ["2"]


def test_the_head_keeps_the_clock_of_a_node_that_has_only_utilisation():
    with serving(xml(host("n1", metric("gpu0_util", 0), metric("gpu1_util", 1)))) as server:
        scheduler = Scheduler([node(booked=2, gpus=2)], [job(1, 2)], gmetad=server.address)
        poll = Polls(scheduler)
        waste = poll.until(HOUR - 300, step=300).waste
        assert (waste.gpus_wasted, waste.gpus_unjudged) == (0, 1)
        assert (poll(HOUR).waste.gpus_wasted, poll(HOUR).waste.gpus_unjudged) == (1, 0)


class Listing(Scheduler):
    """A scheduler that has the cards' readings itself."""

    lists_cards = True

    def __init__(self, *utilizations, **params):
        listed = tuple(Gpu(i, allocated=i < 2, utilization=u) for i, u in enumerate(utilizations))
        jobs = [job(1, 1, placements=on(0)), job(2, 1, placements=on(1))]
        super().__init__([node(booked=2, gpus=3, cards=listed)], jobs, **params)


def test_a_scheduler_with_readings_needs_no_gmetad(tmp_path):
    # The third card is not booked, and its 2 % is noise.
    scheduler = Listing(1, 0, 2, state_dir=tmp_path / "state")
    poll = Polls(scheduler)
    waste = poll.until(HOUR - 30).waste
    assert (waste.gpus_wasted, waste.gpus_unjudged) == (0, 0)
    assert [entry.doubt for entry in waste.unjudged] == [Doubt.NOT_WATCHED]
    assert [idle.job.id for idle in poll(HOUR).waste.jobs] == ["2"]
    assert (scheduler.asked, list(tmp_path.iterdir())) == ([], [])


def test_a_listed_card_that_is_busy_and_not_booked_is_forgotten_once_it_is_idle(tmp_path):
    scheduler = Listing(90, 0, 90, state_dir=tmp_path)
    poll = Polls(scheduler)
    assert poll.until(HOUR).waste.jobs == ()
    scheduler.nodes = Listing(90, 0, 0).nodes
    assert [idle.job.id for idle in poll.until(2 * HOUR, start=HOUR + 30).waste.jobs] == ["2"]


def test_an_outage_of_the_scheduler_is_not_idle_time(tmp_path):
    poll = Polls(Listing(0, 0, 0, state_dir=tmp_path))
    assert poll.until(HOUR).waste.gpus_wasted == 2
    assert poll(2 * HOUR).waste.gpus_wasted == 0


def test_a_command_reads_the_clock_that_the_collector_saves(tmp_path):
    def command(*utilizations, at):
        return Polls(Listing(*utilizations, state_dir=tmp_path / "state"))(at).waste.gpus_wasted

    collector = Polls(Listing(0, 0, 0, state_dir=tmp_path / "state"))
    collector.finder.saves = True
    collector.until(HOUR, step=120)
    assert command(0, 0, 0, at=HOUR + 10) == 2
    assert command(70, 0, 0, at=HOUR + 10) == 1
    assert command(0, 0, 0, at=2 * HOUR) == 0
    (saved,) = (tmp_path / "state").iterdir()
    saved.write_text(saved.read_text().replace("3600", '"x"'))
    assert command(0, 0, 0, at=HOUR + 10) == 0


def test_time_spent_suspended_is_not_waste():
    with serving(IDLE) as server:
        scheduler = Scheduler(
            [node()], [job(1, 4, state=JobState.SUSPENDED)], gmetad=server.address
        )
        poll = Polls(scheduler)
        poll(0)
        scheduler.jobs = [job(1, 4)]
        assert poll.until(HOUR - 300, start=300, step=300).waste.gpus_wasted == 0
        assert poll(HOUR).waste.gpus_wasted == 4


def of_two_clusters(ours, theirs):
    return xml(theirs, '</CLUSTER><CLUSTER NAME="ours">', ours)


def test_another_clusters_host_of_the_same_name_accuses_nobody():
    theirs = host("n1", cards(*[5 * HOUR] * 4), address="10.9.9.9")
    whole = of_two_clusters(host("n1.a.org", cards(*[BUSY] * 4)), theirs)
    with serving(whole) as server:
        poll = Polls(Scheduler([node()], [job(1, 4)], gmetad=server.address))
        assert poll(0).waste.gpus_wasted == 0
        server.reply = whole[: whole.index(b'"ours"')]
        assert poll(300).waste.gpus_wasted == 0


def test_a_namesake_counts_once_its_cluster_is_named():
    reply = of_two_clusters(host("head"), host("n1", cards(*[5 * HOUR] * 4)))
    with serving(reply) as server:
        alone = Polls(Scheduler([node()], [job(1, 4)], gmetad=server.address))(0)
        named = Scheduler([node()], [job(1, 4)], gmetad=server.address, ganglia_clusters="c")
        found = Polls(named)(0)
    assert [entry.doubt for entry in alone.waste.unjudged] == [Doubt.OTHER_CLUSTER]
    assert (found.waste.gpus_wasted, found.ganglia_hosts) == (4, {"n1": ("c", "n1")})


def health(*levels, **ages):
    return "".join(metric(f"gpu{i}_health", level, **ages) for i, level in enumerate(levels))


@pytest.mark.parametrize(
    ("published", "faulty"),
    [
        (health(0, 1, 0, 0), 0),
        (health(0, 2, 0, 7), 2),
        (health(2, 2, 2, 2, age=91), None),
        (cards(*[BUSY] * 4), None),
        (metric("batch_nvidia_poll_ok", 0), 4),
        (metric("batch_nvidia_poll_ok", "nan"), None),
    ],
    ids=["degraded", "faulty or new", "stale", "not told", "poll fails", "stopped"],
)
def test_the_faulty_cards_of_a_node_with_no_job(published, faulty):
    with serving(xml(host("n1", published), host("stranger", health(2)))) as server:
        found = Polls(Scheduler([node(booked=0)], [], gmetad=server.address))(0)
    assert sums(found).cluster.get("gpus_faulty") == faulty
