import pytest

from gmond_batch import backends
from gmond_batch.backends.base import Backend
from gmond_batch.collector.log import Log
from gmond_batch.errors import CommandError
from gmond_batch.model import Snapshot
from gmond_batch.model.privacy import Privacy
from gmond_batch.poller import Health, Poller
from gmond_batch.prometheus.text import render
from gmond_batch.runner.live import Live
from tests.support import FIXTURES, settings


class Scripted(Backend):
    """A backend whose poll takes some time on a clock of its own, then returns or raises."""

    def __init__(self, seconds, result):
        super().__init__(Live(settings()), settings())
        self.now, self.seconds, self.result = 0, seconds, result

    def programs(self):
        return ()

    def detect(self):
        return None

    def poll(self, scope):
        self.now += self.seconds
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


def outcome(seconds, result=None):
    backend = Scripted(seconds, result or Snapshot(taken=0, jobs=[], skipped=2))
    return Poller("slurm", backend, settings(), lambda: backend.now).poll()


def health_at(now, *outcomes):
    health = Health("slurm")
    for each in outcomes:
        health.note(each)
    return {sample.stat.key: sample.value for sample in health.samples(now)}


@pytest.mark.parametrize(
    ("durations", "intervals"),
    [
        ([1, 1], [30, 30]),
        ([1, 20, 1, 45, 1], [30, 30, 30, 45, 30]),
        ([20, 20, 1000, 1], [30, 80, 1600, 30]),
    ],
)
def test_a_scheduler_is_asked_less_often_after_two_slow_polls_in_a_row(durations, intervals):
    backend = Scripted(0, Snapshot(taken=0))
    poller = Poller("slurm", backend, settings(), lambda: backend.now)
    polls = []
    for backend.seconds in durations:
        polls.append(poller.poll())
    assert [poll.interval for poll in polls] == intervals
    assert [poll.lifetime for poll in polls] == [interval + 60 for interval in intervals]


def test_a_part_that_fails_is_counted_and_named():
    polled = outcome(1, Snapshot(taken=0, jobs=[], errors={"fair share": "sshare is missing"}))
    assert (polled.ok, polled.warnings) == (True, ("fair share: sshare is missing",))
    assert health_at(1, polled)["poll_partial"] == 1


@pytest.mark.parametrize("hidden", [False, True])
def test_prometheus_gets_no_names_or_reasons_of_nodes_that_are_hidden(monkeypatch, hidden):
    chosen = settings(replay=FIXTURES / "slurm-22.05")
    slurm = backends.connect(chosen)["slurm"]
    monkeypatch.setattr(slurm, "privacy", lambda: Privacy(nodes=hidden, setting="PrivateData"))
    polled = Poller("slurm", slurm, chosen).poll()
    text = render([*polled.samples, *polled.node_samples])
    assert ("node0" in text, "reason=" in text) == (not hidden, not hidden)
    assert 'batch_nodes{scheduler="slurm",state="down"} 1' in text


def test_a_recording_that_lacks_the_schedulers_settings_keeps_its_nodes():
    chosen = settings(replay=FIXTURES / "slurm-22.05")
    polled = Poller("slurm", backends.connect(chosen)["slurm"], chosen).poll()
    assert "reason=" in render(polled.node_samples)


def test_health_before_a_first_good_poll():
    assert health_at(5) == health_at(5, outcome(1, CommandError("down"))) == {"poll_ok": 0}


def test_health_after_a_failure_keeps_the_last_good_poll():
    expected = {"poll_ok": 0, "poll_age": 39, "poll_seconds": 1, "poll_skipped": 2}
    expected["poll_partial"] = 0
    assert health_at(40, outcome(1), outcome(2, CommandError("down"))) == expected


def test_a_poll_that_hangs_stops_being_ok_when_the_figures_expire():
    assert [health_at(now, outcome(1))["poll_ok"] for now in (90, 92)] == [1, 0]


def test_a_fault_of_ours_costs_one_poll_and_quotes_nothing():
    error = outcome(1, KeyError("PASSWORD=hunter2")).error
    assert error.startswith("internal error: KeyError at test_poller.py:")
    assert "hunter2" not in error


def test_messages_come_once_for_each_change():
    lines = []
    log = Log(lambda level, text: lines.append(text))
    for error in (None, "down 5 s", "down 35 s", "garbled\n", None, None, "down 5 s"):
        log.state("slurm", error, mended="back")
        log.warnings("slurm", ["12 left out"])
    assert lines == ["12 left out", "down 5 s", "garbled\\n", "back", "down 5 s"]


@pytest.mark.parametrize(
    ("first", "second", "is_news"),
    [
        ("node001 is lost", "node002 is lost", True),
        ("node001 jobs fail", "node002 jobs fail", True),
        ("gpu-1 of rack 1", "gpu-2 of rack 1", True),
        ("cannot read job 7", "cannot read job 8", True),
        ("cannot send to 10.0.0.1 port 8649", "cannot send to 10.0.0.2 port 8649", True),
        ("qstat exited with status 1", "qstat exited with status 255", True),
        ("1,200 jobs get no record", "31 jobs get no record", False),
        ("the file is 16 minutes old", "the file is 17 minutes old", False),
        ("it lists 4 of 9", "it lists 5 of 12", False),
        ("[2026-12-25T10:00:01.5] refused", "[2026-12-26T10:00:31.2] refused", False),
    ],
)
def test_a_name_with_other_digits_is_news_but_a_count_or_a_time_is_not(first, second, is_news):
    lines = []
    log = Log(lambda level, text: lines.append(text))
    log.warnings("slurm", [first])
    log.warnings("slurm", [second])
    assert lines == ([first, second] if is_news else [first])
