"""What `job` concludes from a job's runs, and from the archive."""

import pytest

from gmond_batch.answers.job import watched
from gmond_batch.answers.job.report import report
from gmond_batch.model import JobEnd
from gmond_batch.model.archive import CardUse, NodeUse, RunUse, Timeline
from gmond_batch.model.history import FailedStep, KilledBy, Measurement, Missing, MissingKind
from gmond_batch.readings.archive.lookup import Archived
from gmond_batch.views.job import as_text, blocks_of
from gmond_batch.views.job_data import report_object
from tests.answers.job.made_up import GIB, HOUR, NOW, MadeUp, run

OUT_OF_MEMORY = {"end": JobEnd.FAILED, "killed_by": KilledBy.MEMORY, "exit_code": None}
OUT_OF_TIME = {"end": JobEnd.TIMEOUT, "killed_by": KilledBy.TIME, "exit_code": None}
LITTLE = {"memory_peak": GIB, "cpu_seconds": 100}


def lines(*runs):
    return [advice.line for advice in report(MadeUp(*runs), "7").advice]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"memory_peak": 3 * GIB}, ["--mem=4G"]),
        ({"memory_peak": 20 * GIB}, ["--mem=25G"]),
        ({"time_limit": 48 * HOUR}, ["--time=03:00:00"]),
        ({"cpu_seconds": 2 * HOUR}, ["--ntasks=1 --cpus-per-task=2"]),
        ({**OUT_OF_MEMORY, "memory_peak": GIB, "wall_seconds": 5}, ["--mem=32G"]),
        ({**OUT_OF_MEMORY, "node_count": 4}, ["--mem=8G"]),
        ({**OUT_OF_TIME, "time_limit": 2 * HOUR}, ["--time=04:00:00"]),
        # The sum of two nodes may all have been on one.
        ({"node_count": 2, "memory_peak": 4 * GIB}, ["--mem=5G"]),
        # The script may have held its peak while a step held its own.
        ({"memory_peak": 3 * GIB, "memory_beside_peak": 3 * GIB}, ["--mem=8G"]),
        # It was given a whole node, and already asks for no more than it uses.
        ({"cpu_seconds": 2 * HOUR, "cpus_asked": 2}, []),
        ({"memory_asked": GIB // 8, "memory_peak": GIB // 32}, []),
        # One task in place of several would be another job.
        ({"cpu_seconds": 2 * HOUR, "has_parallel_tasks": True}, [None]),
        # A burst of 4 minutes on 128 CPUs takes 96 on 5.
        (
            {"cpus": 128, "cpu_seconds": 8 * HOUR, "time_limit": 48 * HOUR},
            ["--time=03:35:00", "--ntasks=1 --cpus-per-task=5"],
        ),
        ({**LITTLE, "failed_steps": (FailedStep("7.0", out_of_memory=True),)}, ["--mem=32G"]),
        # More for the job does not raise a step's own limit.
        ({**OUT_OF_MEMORY, "failed_steps": (FailedStep("7.0", None, 9, True, GIB),)}, [None]),
    ],
)
def test_advice(changes, expected):
    assert lines(run(**changes)) == expected


@pytest.mark.parametrize(
    "changes",
    [
        {**LITTLE, "wall_seconds": 300},
        {**LITTLE, "measurement": Measurement(partial=True)},
        {**LITTLE, "measurement": Measurement(cpu_sampled_every=900, memory_sampled_every=900)},
        {**LITTLE, "end": JobEnd.FAILED, "exit_code": 1},
        {**LITTLE, "failed_steps": (FailedStep("7.0", exit_code=3),)},
        {**LITTLE, "end": None, "ended": None},
        {"memory_peak": None, "cpu_seconds": None},
        {"memory_peak": 20 * GIB, "measurement": Measurement(counts_cache=True)},
    ],
)
def test_no_advice_comes_from_figures_that_do_not_cover_the_work(changes):
    assert lines(run(**changes)) == []


def test_the_end_of_a_job_says_nothing_of_the_part_before_a_resize_or_a_checkpoint():
    first = run(started=NOW - 9 * HOUR, ended=NOW - 8 * HOUR, end=None)
    assert lines(first._replace(resized=True), run(**LITTLE)) == []
    assert lines(first._replace(requeued=True), run(memory_peak=GIB)) == []


def test_little_use_is_not_written_as_none():
    text = as_text(report(MadeUp(run(cpu_seconds=2)), "7"))
    assert "<0.01 on average" in text
    assert "kept under 0.1 of its 8" in text


def test_a_history_that_cannot_be_read_does_not_deny_a_job():
    answer = report(MadeUp(missing=[Missing(MissingKind.UNREADABLE, "It is down.")]), "7")
    assert answer.summary == ("Job 7 is not in the queue, and its history cannot be read.",)


def test_a_job_once_killed_for_memory_is_never_told_to_ask_for_less():
    first = run(**OUT_OF_MEMORY, started=NOW - 9 * HOUR, ended=NOW - 8 * HOUR, requeued=True)
    assert lines(first, run(memory_peak=GIB)) == []


def test_an_array_is_advised_by_its_neediest_task():
    small, large = run(task="1", memory_peak=GIB), run(task="2", memory_peak=3 * GIB)
    assert lines(small, large) == ["--mem=4G"]
    assert lines(small, run(task="2")) == []
    assert lines(small, run(task="2", **OUT_OF_MEMORY)) == ["--mem=32G", "--array=2"]


def test_a_resized_job_has_the_time_of_all_its_sizes():
    first = run(started=NOW - 4 * HOUR, ended=NOW - 2 * HOUR, end=None, resized=True, gpus=4)
    last = run(**OUT_OF_TIME, submitted=first.ended, gpus=2)
    last = last._replace(started=first.ended, wall_seconds=HOUR, time_limit=3 * HOUR)
    found = report_object(report(MadeUp(first, last), "7"))
    assert (found["started"], found["wall_seconds"]) == (first.started, 3 * HOUR)
    assert "8 CPUs and 4 GPUs on n1, until it was resized" in found["explanation"]
    assert lines(first, last) == ["--time=06:00:00"]


def test_an_array_has_no_task_of_an_older_one_with_its_id():
    then = NOW - 20 * HOUR
    old = [run(task=task, submitted=then, started=then, ended=then + 9) for task in "123"]
    answer = report(MadeUp(*old, run(task="1"), run(task="2")), "7")
    assert answer.array.tasks == 2


@pytest.mark.parametrize("age", [365 * 24 * HOUR, 10 * HOUR + 60])
def test_a_reused_id_is_two_jobs(age):
    old = run(**OUT_OF_MEMORY, submitted=NOW - age, started=NOW - age, ended=NOW - age + 9)
    found = report_object(report(MadeUp(old, run()), "7"))
    assert [each["end"] for each in found["runs"]] == ["completed"]
    assert "Another job had this id" in found["explanation"]


def test_a_job_in_the_history_costs_no_poll():
    backend = MadeUp(run())
    assert (report(backend, "7").found, backend.polls) == (True, 0)


def test_an_unknown_job_names_the_setting_that_would_have_kept_it():
    lack = Missing(MissingKind.NOT_KEPT, "No history is kept.", "Set HISTORY.")
    answer = report(MadeUp(missing=[lack]), "7")
    assert not answer.found
    assert "Set HISTORY." in as_text(answer)


def card(index, utilization, seen=2 * HOUR):
    idle = 0 if utilization else seen
    return CardUse(0, index, utilization, seen, idle, 30 * GIB if utilization else 0, not idle)


@pytest.fixture
def with_archive(monkeypatch):
    def answer(job, *cards, nodes=None, error=None):
        timeline = Timeline(1800, gpus=(0.5, None, 0, 1), cpus=(0.5,) * 4 if nodes else ())
        use = RunUse(job.started, NOW, job.gpus or 0, cards, timeline, nodes)
        uses = {} if error else {(job.id, job.task, job.started): use}
        monkeypatch.setattr(watched, "lookup", lambda *_: Archived(uses, True, error))
        return report_object(report(MadeUp(job), "7"))

    return answer


def test_cards_that_were_never_used_are_given_up(with_archive):
    found = with_archive(run(gpus=2), card(0, 0.9), card(3, 0))
    assert (found["gpu_utilization"], found["gpu_idle_seconds"]) == (0.45, 2 * HOUR)
    assert [(c["host"], c["index"], c["unused"]) for c in found["cards"]] == [
        ("n1", 0, False),
        ("n1", 3, True),
    ]
    assert found["advice"] == ["Ask for 1 GPU, as it never used 1 of its 2: --gres=gpu:1"]
    assert "|▄. █|" in found["explanation"]


def test_a_job_that_needs_fewer_cards_than_it_had_nodes_gives_up_nodes_too(with_archive):
    found = with_archive(run(gpus=2, node_count=2), card(0, 0.9), card(0, 0)._replace(node=1))
    assert found["advice"] == ["Ask for 1 GPU, as it never used 1 of its 2: --nodes=1 --gpus=1"]


def test_a_card_that_was_seldom_seen_is_not_called_unused(with_archive):
    found = with_archive(run(gpus=2), card(0, 0.9, HOUR), card(1, 0, HOUR))
    assert (found["advice"], found["gpu_coverage"]) == ([], 0.5)
    assert "cover 50%" in found["explanation"]


def test_a_node_that_did_nothing_is_named(with_archive):
    nodes = NodeUse(2 * HOUR, 8, 64 * GIB, 4, 9 * GIB, idle_nodes=(1,))
    found = with_archive(run(hosts=("n2", "n1"), node_count=2), nodes=nodes)
    assert found["idle_hosts"] == ["n2"]
    assert found["timeline"]["cpus"] == [0.5] * 4


def test_an_archive_that_fails_costs_only_its_figures(with_archive):
    found = with_archive(run(gpus=2), error="the archive is damaged")
    assert (found["end"], found["gpu_utilization"]) == ("completed", None)
    assert "The archive is damaged." in found["notes"]


def test_a_long_timeline_is_thinned_and_keeps_a_short_burst():
    assert blocks_of([0] * 60 + [1] + [0] * 59) == " " * 20 + "▃" + " " * 19
