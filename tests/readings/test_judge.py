"""Each expected figure is worked out from the cards and the jobs that the test sets up."""

from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmond_batch.answers.waste.present import waste_now
from gmond_batch.ganglia import dump
from gmond_batch.metrics.sums import sums
from gmond_batch.model import CpuUse, JobState, Placement, Snapshot
from gmond_batch.model.cards import DeviceOrder
from gmond_batch.model.waste import Doubt, Waste
from gmond_batch.readings import sources
from gmond_batch.readings.judge import judge
from gmond_batch.readings.remembered import Remembered
from tests.readings.support import (
    BUSY,
    HOUR,
    MIG,
    NOW,
    SILENT,
    Scheduler,
    cards,
    cpus,
    host,
    job,
    metric,
    node,
    on,
    xml,
)
from tests.support import settings

LONG = 5 * HOUR


class Found(NamedTuple):
    waste: Waste
    asked: list

    @property
    def named(self):
        return {idle.job.id: idle.gpus_wasted for idle in self.waste.jobs}

    @property
    def shared(self):
        return {n.host: (n.gpus_wasted, [j.id for j in n.jobs]) for n in self.waste.shared}

    @property
    def doubts(self):
        return {entry.doubt: entry.gpus for entry in self.waste.unjudged}


def find(nodes, jobs, *hosts, located=None, order=None, **params):
    scheduler, parsed = Scheduler(nodes, jobs, located), dump.parse([xml(*hosts)], "test")
    scheduler.order = order
    found = sources.joined(nodes, {}, parsed, Remembered(1, 1), NOW, scheduler)
    waste, _ = judge(scheduler.poll(None), found, settings(**params), scheduler.locate)
    return Found(waste, scheduler.asked)


def test_a_job_that_sleeps_on_four_cards():
    found = find([node()], [job(1, 4, hours=3)], host("n1", cards(*[LONG] * 3, 2 * HOUR)))
    (idle,) = found.waste.jobs
    assert idle[1:5] == (("n1",), 4, 4, 2 * HOUR)
    assert (idle.gpu_seconds, idle.holds_memory) == ((3 + 3 + 3 + 2) * HOUR, False)
    assert (found.waste.gpus_wasted, found.waste.gpus_unjudged, found.asked) == (4, 0, [])


@pytest.mark.parametrize(
    ("states", "booked", "wasted"),
    [
        ((BUSY, LONG, LONG, LONG), 4, 3),
        ((BUSY, LONG, LONG, LONG), 2, 1),
        ((LONG, LONG, LONG, BUSY), 1, 0),
        ((HOUR - 1, HOUR, 0, BUSY), 4, 1),
        ((MIG, LONG, LONG, LONG), 1, 0),
        ((SILENT, LONG, LONG, SILENT), 3, 1),
    ],
)
def test_a_job_alone_on_its_node_is_judged_by_count(states, booked, wasted):
    found = find([node(booked=booked)], [job(1, booked)], host("n1", cards(*states)))
    assert (found.waste.gpus_wasted, found.asked, found.shared) == (wasted, [], {})


def test_the_hours_are_those_of_the_cards_that_were_used_last():
    found = find([node(booked=2)], [job(1, 2)], host("n1", cards(9 * HOUR, BUSY, LONG, 2 * HOUR)))
    assert found.waste.jobs[0].gpu_seconds == 2 * HOUR


def test_where_no_card_is_busy_every_job_is_named_without_asking():
    jobs = [job(1, 1, hours=2), job(2, 2), job(3, 0)]
    found = find([node(booked=3)], jobs, host("n1", cards(*[LONG] * 4)))
    assert (list(found.named.items()), found.asked) == ([("2", 2), ("1", 1)], [])


@pytest.mark.parametrize(
    "innocent",
    [
        job(1, 4, hours=0.99),
        job(1, 4, hours=-1),
        job(1, 4, started=None),
        job(1, 4, state=JobState.SUSPENDED),
        job(1, 4, state=JobState.EXITING),
        job(1, 0),
    ],
    ids=["young", "from the future", "no start", "suspended", "exiting", "has no GPU"],
)
def test_only_a_job_that_has_run_for_long_enough_wastes(innocent):
    found = find([node()], [innocent], host("n1", cards(*[LONG] * 4)))
    assert (found.waste.gpus_wasted, found.waste.gpus_unjudged) == (0, 0)


def test_idle_after_is_a_setting():
    arguments = [node()], [job(1, 4, hours=0.1)], host("n1", cards(100, 100, 300, 900))
    assert find(*arguments, idle_after=300).named == {"1": 2}
    assert find(*arguments, idle_after=361).named == {}


@pytest.mark.parametrize(
    ("hosts", "doubt"),
    [
        (host("n1", cards(*[LONG] * 4, age=91)), Doubt.NO_READING),
        (host("n1", cards(*[LONG] * 4, age=301, lifetime=0)), Doubt.NO_READING),
        (host("n1", cards(*[LONG] * 4), age=900), Doubt.NO_READING),
        (host("n1", cpus(100)), Doubt.NO_READING),
        (host("n1", cards(*[MIG] * 4)), Doubt.NO_UTILIZATION),
        (host("n1", cards(LONG, LONG)), Doubt.MISCOUNT),
        (host("n1", cards(*[LONG] * 5)), Doubt.MISCOUNT),
        (host("n1", *(metric(f"gpu{i}_util", 0) for i in range(4))), Doubt.NO_CLOCK),
        (host("n10", cards(*[LONG] * 4)), Doubt.UNMATCHED),
        (host("n1.a", cards(*[LONG] * 4)) + host("n1.b"), Doubt.AMBIGUOUS),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_what_is_not_known_is_never_waste(hosts, doubt):
    found = find([node(booked=3)], [job(1, 3)], hosts)
    assert (found.waste.gpus_wasted, found.waste.gpus_unjudged) == (0, 3)
    assert found.doubts == {doubt: 3}


@pytest.mark.parametrize("value", ["nan", "inf", "-5", "", "soon", "1e99"])
def test_a_value_that_is_no_time_is_no_reading(value):
    readings = metric("gpu0_util", 0) + metric("gpu0_idle_seconds", value)
    waste = find([node(booked=1, gpus=1)], [job(1, 1)], host("n1", readings)).waste
    assert (waste.gpus_wasted, waste.gpus_unjudged) == (0, 1)


def test_a_faulty_card_is_not_its_jobs_waste():
    readings = cards(LONG, LONG) + metric("gpu0_health", 2) + metric("gpu1_health", 1)
    found = find([node(booked=2, gpus=2)], [job(1, 2)], host("n1", readings))
    assert (found.named, found.doubts) == ({"1": 1}, {Doubt.FAULTY: 1})


def test_a_busy_sample_outweighs_an_older_clock():
    readings = metric("gpu0_util", 80) + metric("gpu0_idle_seconds", LONG, age=35)
    assert find([node(booked=1, gpus=1)], [job(1, 1)], host("n1", readings)).named == {}


class TestASharedNode:
    NODES = (node(booked=2),)
    JOBS = (job(1, 1), job(2, 1, user="bob"), job(3, 0))
    LOCATED = {"1": on(0), "2": on(1)}  # noqa: RUF012

    def find(self, *states, jobs=JOBS, located=LOCATED, minors=None, **params):
        readings = host("n1", cards(*states, minors=minors, memory=[1]))
        return find(self.NODES, jobs, readings, located=located, **params)

    def test_is_split_by_the_cards_numbers(self):
        found = self.find(BUSY, LONG, LONG, LONG)
        assert (found.named, found.shared, found.asked) == ({"2": 1}, {}, [["1", "2"]])
        assert found.waste.jobs[0].holds_memory is True

    def test_is_not_asked_about_while_all_is_busy(self):
        assert self.find(BUSY, BUSY, LONG, LONG).asked == []

    @pytest.mark.parametrize(
        ("states", "more", "why"),
        [
            ((BUSY, LONG, LONG, LONG), {"located": {}}, "does not tell"),
            ((BUSY, LONG, LONG, LONG), {"located": {"1": on(0)}}, "does not tell"),
            ((BUSY, LONG, LONG, LONG), {"card_order": "none"}, "card_order is none"),
            ((BUSY, LONG, LONG, LONG), {"located": {"1": on(0), "2": on(7)}}, "not the node's"),
            ((BUSY, LONG, LONG, LONG), {"located": {"1": on(1), "2": on(1)}}, "the same card"),
            ((LONG, LONG, BUSY, LONG), {}, "seen busy"),
            ((BUSY, LONG, LONG, LONG), {"minors": (1, 2, 3, 0)}, "set card_order"),
            ((LONG, LONG, MIG, LONG), {}, "may be in use"),
        ],
    )
    def test_names_nobody_if_the_numbers_are_in_doubt(self, states, more, why):
        found = self.find(*states, **more)
        assert (found.named, found.shared) == ({}, {"n1": (1, ["1", "2"])})
        assert why in found.waste.shared[0].why

    def test_is_not_asked_about_if_numbers_are_turned_off(self):
        assert self.find(BUSY, LONG, LONG, LONG, card_order="none").asked == []

    def test_is_split_although_the_free_cards_were_in_use_lately(self):
        assert self.find(BUSY, LONG, 1200, 1200).named == {"2": 1}

    def test_may_be_numbered_by_minor(self):
        states, minors = (BUSY, LONG, LONG, LONG), (1, 2, 3, 0)
        assert self.find(*states, minors=minors, card_order="minor").named == {"1": 1}

    @pytest.mark.parametrize(("located", "named"), [(LOCATED, {"2": 1}), ({}, {})])
    def test_with_a_young_job_needs_the_numbers(self, located, named):
        jobs = [job(1, 1, hours=0.5), job(2, 1)]
        found = self.find(BUSY, LONG, LONG, LONG, jobs=jobs, located=located)
        assert (found.named, found.shared) == (named, {})

    def test_does_not_blame_the_old_job_for_the_young_ones_card(self):
        jobs = [job(1, 1), job(2, 1, hours=0.5)]
        assert self.find(BUSY, LONG, LONG, LONG, jobs=jobs).waste.gpus_wasted == 0


class TestAFullNode:
    """A wrong order of the cards cannot be seen where all are booked."""

    JOBS = tuple(job(number, 1) for number in range(4))
    LOCATED = {str(number): on(number) for number in range(4)}  # noqa: RUF012

    def find(self, minors=None, **more):
        readings = host("n1", cards(BUSY, LONG, BUSY, BUSY, minors=minors))
        return find([node()], self.JOBS, readings, located=self.LOCATED, **more)

    @pytest.mark.parametrize(
        "more",
        [
            {},
            {"order": DeviceOrder(minors=(2, 3, 0, 1))},
            {"order": DeviceOrder(minors=(0, 1, 2, 3)), "minors": (1, 2, 3, 0)},
        ],
    )
    def test_names_nobody_unless_the_order_is_proved(self, more):
        found = self.find(**more)
        assert (found.named, found.shared) == ({}, {"n1": (1, ["0", "1", "2", "3"])})

    @pytest.mark.parametrize(
        "more",
        [
            {"order": DeviceOrder(minors=(0, 1, 2, 3))},
            {"order": DeviceOrder(by_index=True), "minors": (1, 2, 3, 0)},
            {"card_order": "index"},
        ],
    )
    def test_is_split_by_a_proved_or_a_given_order(self, more):
        assert self.find(**more).named == {"1": 1}


@pytest.mark.parametrize("engine", ["encoder", "decoder"])
def test_a_card_that_works_on_video_is_busy(engine):
    readings = cards(LONG) + metric(f"gpu0_{engine}_util", 88)
    assert find([node(booked=1, gpus=1)], [job(1, 1)], host("n1", readings)).named == {}


def test_counting_names_a_large_job_beside_a_small_one():
    found = find([node()], [job(1, 3), job(2, 1)], host("n1", cards(BUSY, LONG, LONG, LONG)))
    assert (found.named, found.shared) == ({"1": 2}, {"n1": (1, ["1", "2"])})


def test_a_job_on_two_nodes_has_what_the_others_leave():
    nodes, jobs = [node(booked=3), node("n2", booked=2)], [job(1, 4, "n1 n2"), job(2, 1, hours=0)]
    found = find(nodes, jobs, host("n1", cards(*[LONG] * 4)), host("n2", cards(BUSY, *[LONG] * 3)))
    assert [idle[1:4] for idle in found.waste.jobs] == [(("n1", "n2"), 4, 3)]


def test_two_jobs_on_the_same_two_nodes():
    nodes, jobs = [node(), node("n2")], [job(1, 4, "n1 n2"), job(2, 4, "n1 n2")]
    found = find(nodes, jobs, host("n1", cards(*[LONG] * 4)), host("n2", cards(*[BUSY] * 4)))
    assert (found.named, found.shared) == ({}, {"n1": (4, ["1", "2"])})


def test_a_job_that_has_the_whole_node_without_asking_for_a_gpu():
    readings = host("n1", cards(*[LONG] * 4))
    found = find([node()], [job(1, 0)], readings, located={"1": on(0, 1, 2, 3)})
    assert [idle[2:4] for idle in found.waste.jobs] == [(4, 4)]
    assert find([node()], [job(1, 0)], readings).doubts == {Doubt.NO_JOB: 4}


def test_an_idle_card_is_divided_among_its_sharers_and_a_busy_one_names_none():
    shares = {"1": 0, "2": 0, "3": 1}
    located = {number: (Placement("n1", 0, (card,)),) for number, card in shares.items()}
    jobs, readings = [job(n, 0) for n in shares], host("n1", cards(LONG, BUSY, LONG, LONG))
    assert find([node(booked=2)], jobs, readings, located=located).named == {"1": 0.5, "2": 0.5}


def test_half_a_card():
    found = find([node(booked=0.5, gpus=1)], [job(1, 0.5)], host("n1", cards(2 * HOUR)))
    assert [(*idle[3:5], idle.gpu_seconds) for idle in found.waste.jobs] == [(0.5, 2 * HOUR, HOUR)]


@pytest.mark.parametrize(
    ("memory", "held"), [((), [False, False]), ((0,), [None, None]), ((0, 1), [True, None])]
)
def test_memory_is_put_down_to_a_job_only_if_it_must_be_its_own(memory, held):
    found = find([node()], [job(1, 3), job(2, 1)], host("n1", cards(*[LONG] * 4, memory=memory)))
    assert [idle.holds_memory for idle in found.waste.jobs] == held


@given(st.data())
def test_whatever_the_cards_order_counting_never_accuses_wrongly(data):
    size = data.draw(st.integers(1, 8))
    owners = data.draw(st.lists(st.integers(0, 3), min_size=size, max_size=size))
    kinds = st.sampled_from([BUSY, LONG, LONG, 100, MIG, SILENT])
    states = data.draw(st.lists(kinds, min_size=size, max_size=size))
    # Owner 0 is nobody, and owner 3 is young.
    jobs = [job(n, owners.count(n), hours=0.5 if n == 3 else 9) for n in set(owners) - {0}]
    booked = size - owners.count(0)
    found = find([node(booked=booked, gpus=size)], jobs, host("n1", cards(*states)))
    truly = [owner for owner, state in zip(owners, states) if state == LONG and owner in (1, 2)]
    assert all(gpus <= truly.count(int(number)) for number, gpus in found.named.items())
    assert found.waste.gpus_wasted <= len(truly)
    assert found.waste.gpus_wasted + found.waste.gpus_unjudged <= booked


def test_the_stats_of_queues_and_owners():
    nodes = [node(), node("n2", booked=2), node("n3", booked=2)]
    jobs = [job(1, 4, account="a"), job(2, 1, "n2"), job(3, 1, "n2", user="bob")]
    jobs += [job(n, 1, "n3", user="cy", queues=("other",)) for n in (4, 5)]
    one_busy = cards(BUSY, LONG, LONG, LONG)
    waste = find(nodes, jobs, *(host(each.name, one_busy) for each in nodes)).waste
    queues = Scheduler(nodes, jobs).poll(None).queues
    summed = sums(Snapshot(NOW, jobs=jobs, nodes=nodes, queues=queues, waste=waste))

    def wasted(subjects):
        return {name: values["gpus_wasted"] for name, values in subjects.items()}

    assert (summed.cluster["gpus_wasted"], summed.cluster["gpus_unjudged"]) == (5, 0)
    assert wasted(summed.queues) == {"gpu": 4, "other": 1}
    assert wasted(summed.users) == {"ann": 3, "bob": 0, "cy": 1}
    assert wasted(summed.accounts) == {"a": 3}


def test_cpus_are_wasted_node_by_node():
    nodes = [node(name, 0, cpus=used) for name, used in {"a": 16, "b": 4, "c": 8, "d": 8}.items()]
    stale = metric("cpu_idle", 100, age=400, lifetime=0) + metric("cpu_num", 16, lifetime=0)
    hosts = host("a", cpus(75)), host("b", cpus(0)), host("c", stale)
    assert find(nodes, [], *hosts).waste.cpus_wasted == 12
    assert find(nodes[2:], [], *hosts).waste.cpus_wasted is None


def cpus_not_judged(found, jobs):
    answer = waste_now(Scheduler([], jobs), Snapshot(NOW, jobs=jobs, waste=found.waste))
    return answer.cpu_jobs_unjudged, answer.young_jobs


def low_cpu(found):
    return {low.job.id: (low.cpus_busy, low.whole_run) for low in found.waste.low_cpu}


def test_gmond_judges_the_cpus_of_a_job_that_is_alone():
    names = ["a", "b", "c", "d", "e"]
    jobs = [job(1, 0, "a b", cpus=32), job(2, 0, "c", cpus=8), job(3, 0, "c", cpus=8)]
    jobs += [job(4, 0, "d", cpus=16), job(5, 0, "e", cpus=16, hours=0.5)]
    hosts = [host(name, cpus(10 if name == "d" else 87.5)) for name in names]
    found = find([node(name, 0, cpus=16) for name in names], jobs, *hosts)
    assert low_cpu(found) == {"1": (4, False)}
    assert cpus_not_judged(found, jobs) == (2, 1)


def test_the_schedulers_own_figures_come_first_but_may_miss_other_hosts():
    def used(number, cores, hosts="a"):
        return job(number, 0, hosts, cpus=16, cpu_use=CpuUse(cores * LONG, LONG))

    jobs = [used(1, 1), used(2, 15), used(3, 4, "a b c d"), used(4, 0, "a b")]
    found = find([node("a", 0, cpus=16)], jobs)
    assert list(low_cpu(found).items()) == [("4", (0, True)), ("1", (1, True))]
    assert cpus_not_judged(found, jobs) == (1, 0)


def test_ranks_that_the_scheduler_does_not_see_are_seen_by_gmond():
    jobs = [job(1, 0, "a b", cpus=32, cpu_use=CpuUse(5, LONG))]
    nodes, hosts = [node(n, 0, cpus=16) for n in "ab"], [host(n, cpus(0)) for n in "ab"]
    assert low_cpu(find(nodes, jobs, *hosts)) == {}
