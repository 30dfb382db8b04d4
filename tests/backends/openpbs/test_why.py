"""Why an OpenPBS job waits. The jobs are those of fixtures/openpbs-23.06.06/TRUTH.md."""

import calendar
import json

import pytest

from gmond_batch.backends import Scope
from gmond_batch.model import Cause
from gmond_batch.model.explanation import Standing
from tests.backends.pbs.support import Cluster, why
from tests.support import FIXTURES, cli

#: That of job 11, which asks for 4 CPUs and 8 GPUs in gpu_long, where its user holds 7 and 4.
COMMENT = b"comment = Not Running: Insufficient amount of resource: ngpus \n"


@pytest.fixture
def busy(tmp_path):
    return Cluster("openpbs-23.06.06", tmp_path)


def job_11(busy, *lines, limit=None):
    replies = {"jobs": busy.edited("jobs", COMMENT, "\n    ".join(lines).encode() + b"\n")}
    if limit:
        heading = b"Queue: gpu_long\n"
        replies["queues"] = busy.edited("queues", heading, heading + f"    {limit}\n".encode())
    return why(busy.backend(**replies), "11")


@pytest.mark.parametrize(
    ("job", "cause", "said"),
    [
        ("11", Cause.CAPACITY, "It asks for 8 GPUs; the cluster has 4 free of 8"),
        ("16[3].head", Cause.BROKEN, "It asks for 8 GPUs on one node, but the most"),
        ("17", Cause.CAPACITY, "It asks for all of node003"),
        ("12", Cause.BROKEN, "It asks for ncpus=72, and the nodes can offer 56 in all."),
        ("7[9]", Cause.POLICY, "limits user user2 to 3 running jobs (max_run); in use: 3"),
        ("15", Cause.POLICY, "Queue router is stopped"),
        ("8[20]", Cause.HELD, "It has a user hold. Its owner can release it: qrls '8[]'"),
        ("18", Cause.HELD, "It waits for job 2 to succeed (afterok); that job is running."),
    ],
)
def test_the_capture(busy, job, cause, said):
    redacted = busy.backend().redact("jobs", busy.reply("jobs"))
    for backend in busy.backend(), busy.backend(jobs=redacted):
        answer, text = why(backend, job)
        assert answer.cause is cause
        assert said in text


def test_the_command_on_the_demo():
    options = ["--demo", "--backend", "openpbs", "--format", "json"]
    done = cli("why", "14", "7[4]", "7[1]", *options, env={"TZ": "Asia/Tokyo"})
    tomorrow, running, gone = json.loads(done.stdout)
    assert tomorrow["start"] == calendar.timegm((2026, 12, 26, 4, 0, 0))
    assert (running["state"], gone["state"]) == ("running", "unknown")


@pytest.mark.parametrize(
    ("limit", "cause", "said"),
    [
        (
            "max_run_res.ngpus = [u:PBS_GENERIC=10]",
            Cause.POLICY,
            "to 10 GPUs (max_run_res.ngpus); in use: 4 GPUs, and this job asks for 8 GPUs.",
        ),
        (
            "max_run_res.ngpus = [u:PBS_GENERIC=99],[u:user3=6]",
            Cause.BROKEN,
            "user user3 to 6 GPUs",
        ),
        ("max_run_res.ngpus = [u:PBS_GENERIC=6],[u:user3=12]", Cause.CAPACITY, "4 free of 8"),
        ("max_run_res.ncpus = [o:PBS_ALL=10]", Cause.POLICY, "all users together to 10 CPUs"),
        ("max_user_res.ncpus = 8", Cause.POLICY, "in use: 7 CPUs, and this job asks for 4 CPUs."),
        ("max_run = [g:PBS_GENERIC=1]", Cause.CAPACITY, "4 free of 8"),
    ],
)
def test_limits(busy, limit, cause, said):
    answer, text = job_11(busy, "substate = 10", limit=limit)
    assert answer.cause is cause
    assert said in text


def test_a_limit_whose_use_the_list_does_not_tell(busy):
    comment = "comment = Not Running: Queue gpu_long per-project limit reached on resource ngpus"
    _, text = job_11(busy, comment, limit="max_run_res.ngpus = [p:PBS_GENERIC=9]")
    assert "limits project _pbs_project_default to 9 GPUs" in text
    assert "what the others use is not known" in text


@pytest.mark.parametrize(("day", "is_honest"), [(26, True), (24, False)])
def test_an_estimate_counts_until_it_has_passed(busy, day, is_honest):
    answer, _ = job_11(busy, f"estimated.start_time = Sat Dec {day} 10:00:00 2026")
    assert answer.start == (calendar.timegm((2026, 12, day, 10, 0, 0)) if is_honest else None)


def test_a_job_in_a_reservation_that_has_not_begun(busy):
    jobs = busy.edited("jobs", b"queue = router", b"queue = R1")
    answer, text = why(busy.backend(jobs=jobs, reservations=busy.folder / "pbs_rstat-f.txt"), "15")
    assert answer.start == calendar.timegm((2026, 12, 30, 4, 0, 0))
    assert "Its reservation, R1, begins at" in text


def test_reservations_are_windows(busy):
    snapshot = busy.poll(Scope(plans=True), reservations=busy.folder / "pbs_rstat-f.txt")
    running, later = snapshot.windows
    assert (running.hosts, later.hosts) == (("node003",), ("node001",))
    assert later.start == calendar.timegm((2026, 12, 30, 4, 0, 0))


def test_each_kind_of_comment_is_put_in_plain_words():
    done = cli("why", "--all", "--replay", FIXTURES / "cases/pbs-causes", "--format", "json")
    text = " ".join(answer["explanation"] for answer in json.loads(done.stdout))
    for words in (
        "tracejob",
        "other hours",
        "no fair share",
        "had 0 free of 4",
        "shorter walltime",
    ):
        assert words in text


def test_ones_own_jobs_are_explained_while_the_others_are_hidden(tmp_path):
    backend = Cluster("cases/openpbs-hidden-own-array/openpbs", tmp_path).backend(user="user1")
    assert "ncpus=72" in why(backend, "9")[1]
    assert backend.explain("1").state is Standing.HIDDEN
