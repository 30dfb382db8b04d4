"""What doctor makes of a poll, and of what gmond shows of it."""

import pytest

from gmond_batch.doctor.arrival import verdict
from gmond_batch.doctor.observed import Host, Reading
from gmond_batch.doctor.polling import Polling
from gmond_batch.setup import Fault, Note
from gmond_batch.setup.trial import Poll, Trial
from tests.support import settings

POLL = Poll({"batch_slurm_jobs_running": 3, "batch_slurm_wait_max": 9}, [])


def polling(name):
    return Polling(name, Trial({}), settings(), "install")


@pytest.mark.parametrize(
    ("seconds", "cpu_seconds", "expected"),
    [
        (0.1, 0.3, []),
        (24, 0.4, ["the controller of slurm is slow: a poll took 24.0 s"]),
        (37, 0.4, ["the controller of slurm is slow: a poll took 37.0 s"]),
        (24, 20, []),
        (37, 30, ["a poll of slurm takes longer than refresh_rate (30 s)"]),
    ],
)
def test_who_is_blamed_for_a_slow_poll(seconds, cpu_seconds, expected):
    poll = Poll({"batch_slurm_poll_seconds": seconds}, [], cpu_seconds)
    faults = [f for f in polling("slurm").findings(poll) if isinstance(f, Fault)]
    assert [fault.cause.partition(",")[0] for fault in faults] == expected
    assert all(("--refresh-rate" in f.fix) == ("refresh_rate" in f.cause) for f in faults)


@pytest.mark.parametrize(
    ("cause", "fix"),
    [("Slurm hides other users' jobs from x", "let user "), ("a schedd is down", "see that the")],
)
def test_nodes_without_jobs_are_hiding_only_if_the_backend_says_so(monkeypatch, cause, fix):
    poll = Poll({"batch_slurm_poll_ok": 0, "batch_slurm_nodes_total": 12}, [cause])
    monkeypatch.setattr(Trial, "poll", lambda *_: poll)
    with pytest.raises(Fault) as failure:
        polling("slurm").good_poll()
    assert failure.value.fix.startswith(fix)


def test_a_warning_is_no_failed_part():
    messages = ["slurm: some: warning", "slurm: a new part: refused"]
    _, warning, part = polling("slurm").findings(Poll({"batch_slurm_poll_partial": 1}, messages))
    assert (type(warning), part.cause) == (Note, messages[1])
    assert part.fix.startswith("see that this query works for user ")


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ({"poll_ok": "1", "jobs_running": "3", "wait_max": "nan"}, "gmond shows slurm under head"),
        ({"poll_ok": "1", "jobs_running": "-nan"}, "batch_slurm_jobs_running is missing, stale or"),
        ({"poll_ok": "0", "jobs_running": "3"}, "the metrics of slurm are stale: in the running"),
        (
            {"poll_ok": "0", "jobs_running": "nan", "poll_age": "400"},
            "the metrics of slurm are unknown: in the running set-up polls fail, and have for 400",
        ),
    ],
)
def test_a_fresh_nan_is_unknown(shown, expected):
    readings = {f"batch_slurm_{stat}": Reading(text, 1, False) for stat, text in shown.items()}
    assert str(verdict("slurm", POLL, [Host("head", "", readings)], "restart")).startswith(expected)
