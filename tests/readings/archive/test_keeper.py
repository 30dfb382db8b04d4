"""Each expected figure follows from the loads that the test gives the cards."""

import pytest
from pytest import approx

from gmond_batch.limits import MIB
from gmond_batch.model import JobState
from tests.readings.archive.support import DUMP, ended, running
from tests.readings.support import HOUR, NOW, cpus, job, metric, node, on

WHOLE = job(1, 4, hours=0)
FIRST, SECOND = job(1, 1, hours=0), job(2, 1, hours=0)
LOCATED = {"1": on(0), "2": on(1)}


@pytest.fixture
def site(tmp_path):
    with running(tmp_path, [node()], [WHOLE]) as found:
        yield found


@pytest.fixture
def shared(tmp_path):
    with running(tmp_path, [node(booked=2)], [FIRST, SECOND], LOCATED) as found:
        yield found


def means(use):
    return [card.utilization for card in use.cards]


def between_dumps(seconds):
    """Dumps come at 30 s, 330 s and so on. This is 3 samples in 10, none of them at a dump."""
    return 100 if seconds % DUMP in (120, 150, 180) else 0


def test_bursts_that_every_dump_misses_count_and_a_restart_loses_nothing(shared):
    shared.loads = [between_dumps, 80, 0, 0]
    shared.run(HOUR)
    before = shared.use(FIRST).gpu_seconds_seen
    shared.restart_collector()
    shared.run(HOUR)
    first, second = shared.use(FIRST), shared.use(SECOND)
    assert (means(first), means(second)) == (approx([0.3]), approx([0.8]))
    assert (first.gpu_seconds_seen, first.gpu_wasted_seconds) == (2 * before + DUMP, 0)
    assert (first.cards[0].used, second.cards[0].memory_peak) == (True, 8000 * MIB)
    assert first.coverage(2 * HOUR) == approx(0.875)


def test_cards_that_are_never_used(site):
    site.loads = [50, 0, 0, 0]
    site.run(3 * HOUR + 30)
    use = site.use(WHOLE)
    assert (means(use), use.gpu_utilization) == (approx([0.5, 0, 0, 0]), approx(0.125))
    assert use.gpu_wasted_seconds == use.gpu_idle_seconds == 3 * (3 * HOUR + 30)
    assert (use.unused_cards(3 * HOUR), use.most_gpus_wasted) == (3, 3)


def test_a_pause_shorter_than_idle_after_is_idle_time_and_no_waste(site):
    site.loads = [lambda seconds: 0 if HOUR < seconds <= 1.5 * HOUR + 30 else 90] * 4
    site.run(2 * HOUR)
    use = site.use(WHOLE)
    assert (use.gpu_idle_seconds, use.gpu_wasted_seconds) == (4 * 1830, 0)


def test_the_timeline_is_thinned_and_keeps_its_shape(site):
    site.loads = [lambda seconds: 100 if seconds <= 6 * HOUR else 20] * 4
    site.run(12 * HOUR)
    timeline = site.use(WHOLE).timeline
    assert (timeline.step_seconds, len(timeline.gpus)) == (600, 72)
    assert (set(timeline.gpus[:35]), set(timeline.gpus[37:])) == ({1}, {0.2})


def test_a_node_that_restarts_or_is_silent_leaves_a_gap(site):
    site.loads = [60] * 4
    site.run(HOUR)
    site.restart_node()
    site.run(HOUR)
    site.is_silent = True
    site.run(HOUR)
    site.is_silent = False
    site.run(HOUR)
    use = site.use(WHOLE)
    assert means(use) == approx([0.6] * 4)
    assert 0.6 < use.coverage(4 * HOUR) < 0.7
    assert set(use.timeline.gpus[25:35]) == {None}


@pytest.mark.parametrize("number", [1, 2], ids=["requeued or reused id", "another job"])
def test_a_run_gets_nothing_of_the_run_before(site, number):
    site.loads = [100] * 4
    site.run(HOUR + 120)
    site.scheduler.jobs, site.loads = [later := site.start(number, 4)], [0] * 4
    site.run(HOUR // 2)
    assert (means(site.use(WHOLE)), means(site.use(later))) == ([1] * 4, [0] * 4)
    assert {card.memory_peak for card in site.use(later).cards} == {0}
    assert site.use(later).unused_cards(HOUR // 2 - 600) == 4


def test_what_cards_do_during_a_suspension_is_not_the_jobs(site):
    site.loads = [40] * 4
    site.run(HOUR + 60)
    # This suspension lies between two dumps, and the next is long.
    for seconds, load in (120, 100), (2 * HOUR, 0):
        site.scheduler.jobs, site.loads = [WHOLE._replace(state=JobState.SUSPENDED)], [load] * 4
        site.run(seconds)
        site.scheduler.jobs, site.loads = [WHOLE], [40] * 4
        site.run(HOUR)
    use = site.use(WHOLE)
    assert (means(use), use.gpu_idle_seconds) == (approx([0.4] * 4), 0)


def test_a_card_that_cannot_be_tied_counts_for_no_job(shared):
    shared.scheduler.located, shared.loads = {}, [100, 10, 0, 0]
    shared.run(HOUR)
    assert (shared.use(FIRST), shared.use(SECOND)) == (None, None)


def test_the_only_job_of_a_node_needs_no_card_numbers(tmp_path):
    with running(tmp_path, [node(booked=2)], [alone := job(1, 2, hours=0)]) as site:
        site.loads = [0, 0, 70, 0]
        site.run(HOUR)
        cards = site.use(alone).cards
    assert [(card.index, card.utilization) for card in cards] == [(2, approx(0.7)), (None, 0)]


def test_a_job_alone_on_its_node_has_its_cpus_and_memory(site):
    kib = {"total": 64 << 20, "free": 8 << 20, "cached": 32 << 20, "buffers": 8 << 20}
    site.more = cpus(75) + "".join(metric(f"mem_{key}", value) for key, value in kib.items())
    site.run(HOUR)
    use = site.use(WHOLE)
    assert use.nodes[1:] == (16, 64 << 30, 4, 16 << 30, ())
    assert use.timeline.cpus[-1] == approx(0.25, abs=0.004)


def test_jobs_that_share_a_node_have_neither(shared):
    shared.more = cpus(75)
    shared.run(HOUR)
    assert shared.use(FIRST).nodes is None


@pytest.mark.parametrize(
    ("started", "end", "is_found"),
    [(NOW + 2, NOW + HOUR, True), (NOW + 40, NOW + HOUR, False), (NOW - 20, NOW - 5, False)],
    ids=["the same", "a later run", "a short run before"],
)
def test_the_history_may_put_a_start_a_little_differently(site, started, end, is_found):
    site.run(HOUR)
    assert bool(site.use(ended(1, started, end))) is is_found


def test_a_command_writes_no_archive(site):
    site.finder.saves = False
    site.run(2 * DUMP)
    assert not site.path.exists()


def test_jobs_of_two_schedds_with_one_id_and_start_are_kept_apart(tmp_path):
    jobs = [job(1, 4, f"n{n}", hours=0, task="0", serial=f"schedd{n}#1.0") for n in (1, 2)]
    with running(tmp_path, [node("n1"), node("n2")], jobs) as site:
        site.loads = [60] * 4
        site.run(4 * DUMP)
    assert means(site.use(jobs[0])) == approx([0.6] * 4)
    assert site.use(jobs[1]) is None


def test_a_job_that_gives_up_a_node_is_followed_no_further(tmp_path):
    wide = job(1, 8, "n0 n1", hours=0)
    with running(tmp_path, [node("n0"), node("n1")], [wide]) as site:
        site.loads = [60] * 4
        site.run(4 * DUMP)
        before = site.use(wide)
        site.scheduler.nodes[0] = node("n0", booked=0)
        site.scheduler.jobs = [wide._replace(gpus=4, hosts=("n1",))]
        site.run(4 * DUMP)
    assert [card.node for card in before.cards] == [1] * 4
    assert site.use(wide) == before
