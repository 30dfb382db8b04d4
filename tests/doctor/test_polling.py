"""What doctor makes of a poll, and of what gmond shows of it."""

import pytest

from gmond_batch.collector.report import PollReport
from gmond_batch.doctor.arrival import verdict
from gmond_batch.doctor.polling import Polling
from gmond_batch.ganglia.dump import GangliaHost, MetricValue
from gmond_batch.model.privacy import Privacy
from gmond_batch.setup import Fault, Note
from gmond_batch.setup.trial import Trial, TrialPoll
from tests.support import settings

POLLED = ["batch_slurm_jobs_running", "batch_slurm_wait_max"]


def polling(name, **params):
    return Polling(name, Trial({}), settings(**params), "install")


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
    poll = TrialPoll(PollReport({"batch_slurm_poll_seconds": seconds}), cpu_seconds)
    faults = [f for f in polling("slurm").findings(poll) if isinstance(f, Fault)]
    assert [fault.cause.partition(",")[0] for fault in faults] == expected
    assert all(("--refresh-rate" in f.fix) == ("refresh_rate" in f.cause) for f in faults)


@pytest.mark.parametrize(
    ("report", "fix"),
    [
        (PollReport(error="any words", jobs_hidden=True), "let user "),
        (PollReport(error="any words", jobs_filtered=True), "remove that setting"),
        (PollReport(error="it hides other users' jobs"), "see that the"),
    ],
)
def test_a_failure_is_known_by_its_type_and_not_by_its_words(monkeypatch, report, fix):
    monkeypatch.setattr(Trial, "poll", lambda *_: TrialPoll(report))
    with pytest.raises(Fault) as failure:
        polling("slurm").good_poll()
    assert failure.value.fix.startswith(fix)


def test_a_warning_is_no_failed_part():
    report = PollReport(warnings=["some: warning"], failed_parts={"a new part": "refused"})
    _, warning, part = polling("slurm").findings(TrialPoll(report))
    assert (type(warning), part.cause) == (Note, "slurm: a new part: refused")
    assert part.fix.startswith("see that this query works for user ")


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ({"poll_ok": "1", "jobs_running": "3", "wait_max": "nan"}, "gmond shows slurm under head"),
        ({"poll_ok": "1", "jobs_running": "-nan"}, "batch_slurm_jobs_running is missing, stale or"),
        ({"poll_ok": "nan"}, "the metrics of slurm are unknown: their collector has stopped"),
        ({"poll_ok": "0", "jobs_running": "3"}, "the metrics of slurm are stale: in the running"),
        (
            {"poll_ok": "0", "jobs_running": "nan", "poll_age": "400"},
            "the metrics of slurm are unknown: in the running set-up polls fail, and have for 400",
        ),
    ],
)
def test_a_fresh_nan_is_unknown(shown, expected):
    metrics = {f"batch_slurm_{stat}": MetricValue(text, 1, 60, 0) for stat, text in shown.items()}
    host = GangliaHost("head", "", "", 0, metrics)
    assert str(verdict("slurm", POLLED, [host], "restart")).startswith(expected)


@pytest.mark.parametrize(
    ("privacy", "named"),
    [
        (Privacy(), []),
        (Privacy(jobs=True, setting="PrivateData=jobs"), ["top_users", "job_metrics"]),
        (Privacy(owners=True, setting="PrivateData=users"), ["top_users", "job_metrics"]),
        (Privacy(nodes=True, setting="PrivateData=nodes"), ["job_metrics"]),
    ],
)
def test_settings_that_publish_what_is_hidden_are_named(privacy, named):
    report = PollReport.from_json(PollReport(privacy=privacy).as_json())
    _, *notes = polling("slurm", top_users=3, job_metrics="toga").findings(TrialPoll(report))
    assert [note.split()[0] for note in notes] == named
    assert all(privacy.setting in note for note in notes)
