"""The figures of a report, for runs whose sums can be worked out by hand."""

import math
import time
from collections import Counter
from datetime import date

import pytest

from gmond_batch.answers.report import period_report
from gmond_batch.answers.report.endings import End
from gmond_batch.answers.report.periods import Period, so_far
from gmond_batch.errors import Error
from gmond_batch.model import JobEnd
from gmond_batch.model.history import ClusterSize, KilledBy, Missing, MissingKind
from gmond_batch.views.report import as_html
from tests.answers.job.made_up import NOW
from tests.answers.report.support import HOUR, SIZES, Page, Past, at, run
from tests.backends.pbs import test_history as pbs

PURGED = Missing(MissingKind.PURGED, "Old jobs were deleted.")
IN_BOTH_MONTHS = ("2026-10-01", "2026-11-10")


@pytest.fixture(autouse=True)
def zone():
    with pytest.MonkeyPatch.context() as patch:

        def choose(name):
            patch.setenv("TZ", name)
            time.tzset()

        choose("Europe/Berlin")
        yield choose
    time.tzset()


def month(backend, number=11, year=2026, **options):
    return period_report(backend, Period.month_of(date(year, number, 1)), **options)


def page(report):
    return Page(as_html(report))


@pytest.mark.parametrize(
    ("name", "number", "day", "hours"),
    [
        ("Europe/Berlin", 10, 25, 25),
        ("Europe/Berlin", 3, 29, 23),
        ("America/Santiago", 9, 6, 23),  # That day has no midnight.
        ("America/Havana", 11, 1, 25),  # That day has two.
        ("Australia/Lord_Howe", 10, 4, 23.5),
    ],
)
def test_days_are_local_days(zone, name, number, day, hours):
    zone(name)
    cpus = month(Past(run("2026-01-01", 8700, cpus=5)), number).fullness[0]
    assert [fill.period.first_day.day for fill in cpus.days] == [*range(1, len(cpus.days) + 1)]
    assert {n: f.hours for n, f in enumerate(cpus.days, 1) if f.hours != 120} == {day: 5 * hours}
    assert {fill.share for fill in (*cpus.days, *cpus.weeks, cpus.whole)} == {0.5}


@pytest.mark.parametrize(
    ("asked", "now", "before"),
    [
        (("2026-03-01", "2026-04-01"), "2027-01-01", ("2026-02-01", "2026-03-01")),
        (("2026-01-01", "2026-02-01"), "2027-01-01", ("2025-12-01", "2026-01-01")),
        (("2026-10-26", "2026-11-02"), "2027-01-01", ("2026-10-19", "2026-10-26")),
        (("2026-06-02T12", "2026-06-03"), "2027-01-01", ("2026-06-02", "2026-06-02T12")),
        (("2026-11-01", "2026-12-01"), "2026-11-28T09", ("2026-10-01", "2026-10-28T09")),
        (("2026-03-01", "2026-04-01"), "2026-03-31", ("2026-02-01", "2026-03-01")),
    ],
)
def test_the_period_before(asked, now, before):
    assert so_far(Period(*map(at, asked)), at(now))[1] == tuple(map(at, before))


def test_each_day_is_of_the_cluster_as_it_was_then():
    grown = at("2026-11-02T12")
    sizes = [ClusterSize(0, grown, 10), ClusterSize(grown, NOW, 30)]
    report = month(Past(run("2026-10-31T12", 84, cpus=10), sizes=sizes))
    [cpus] = report.fullness
    assert [day.share for day in cpus.days[:4]] == [1, 0.5, 1 / 3, 0]
    assert "720 hours on 10 to 30 CPUs" in page(report).text("#fullness")
    assert "GPU" not in page(report).text()


def test_a_suspended_run_keeps_its_gpus():
    paused = run("2026-11-01", 48, cpus=4, gpus=3, wall_seconds=12 * HOUR)
    report = month(Past(paused._replace(gpu_types=(("a100", 2), ("v100", 1)))))
    hours = {each.resource.gpu_type: each.whole.hours for each in report.fullness}
    assert hours == {None: 48, "a100": 96, "v100": 48}
    assert [each.days[0].share for each in report.fullness] == [0.1, 0.5, 0.5]


def test_no_type_looks_empty_because_the_runs_do_not_name_it():
    report = month(Past(run("2026-11-01", 24, gpus=3)))
    _, gpus = report.fullness
    assert (gpus.resource.gpu_type, gpus.days[0].share) == (None, 0.5)
    assert "do not name the type" in page(report).text()


def test_unknown_gpus_are_not_0():
    found = page(month(Past(run("2026-11-02", 24, gpus=None))))
    assert found.rows("days")["Mon 2 Nov 2026"] == ["24", "10%", *"????"]
    assert "GPUs held ?" in found.text("#summary")


def test_a_cluster_of_unknown_size_has_hours_and_no_shares():
    found = page(month(Past(run("2026-11-01", 24, cpus=7), sizes=[])))
    assert found.rows("days")["Sun 1 Nov 2026"] == ["168", "?"]
    assert "how many were held on average" in found.text("#fullness")


def test_accounts_and_users_against_the_month_before():
    runs = [
        run("2026-10-31T14", 30),
        run("2026-10-05", 8, user="bob"),
        run("2026-11-05", 60, user="cy", account="bio"),
    ]
    report = month(Past(*runs))
    bio, chem = report.cpu_owners.listed
    assert (bio.hours, bio.before, bio.change) == (60, 0, math.inf)
    assert [(u.name, u.hours, u.before) for u in chem.users] == [("ann", 20, 10), ("bob", 0, 8)]
    rows = page(report).rows("cpu-owners")
    assert rows["chem"][:4] == ["25%", "20", "18", "▲ 11%"]
    assert (rows["bob"][3], rows["cy"][3]) == ("▼ 100%", "new")
    assert "30 and 31 days" in page(report).text("#cpu-owners")


def test_a_cut_list_adds_up_and_gpus_have_their_own():
    runs = [run("2026-11-02", n, account=f"a{n // 2}", user=f"u{n}") for n in range(2, 42)]
    backend = Past(*runs, run("2026-11-02", 1, account="ml", gpus=4))
    report = month(backend)
    *named, rest = report.cpu_owners.listed
    assert (len(named), rest.others) == (15, 6)
    assert sum(owner.hours for owner in (*named, rest)) == sum(range(42))
    assert all(sum(user.hours for user in owner.users) == owner.hours for owner in named)
    assert [*page(report).rows("gpu-owners")] == ["ml", "ann", "Total"]
    assert report.gpu_owners.total.hours == 4
    assert len(month(backend, cut=False).cpu_owners.listed) == 21


def test_without_accounts_users_are_listed():
    assert [*page(month(Past(run("2026-11-02", 1, account=None)))).rows("cpu-owners")] == [
        "ann",
        "Total",
    ]


def test_waits_by_queue_and_size():
    def waited(minutes, **fields):
        return run("2026-11-02", 1, eligible=at("2026-11-02") - 60 * minutes, **fields)

    small = [waited(minutes, cpus=8) for minutes in range(1, 12)]
    others = [waited(120, cpus=9), waited(30, cpus=513), waited(5, queue="gpu", gpus=0.5)]
    assert page(month(Past(*small, *others, run("2026-10-31", 48)))).rows("waits") == {
        "batch": ["13", "7 min", "30 min"],
        "2 to 8 CPUs": ["11", "6 min", "10 min"],
        "9 to 32 CPUs": ["1", "2 h", "2 h"],
        "over 512 CPUs": ["1", "30 min", "30 min"],
        "gpu": ["1", "5 min", "5 min"],
        "1 GPU": ["1", "5 min", "5 min"],
    }


def test_each_job_ends_once():
    runs = [
        run("2026-11-01", 1, id="1", submitted=None, end=JobEnd.FAILED, killed_by=KilledBy.NODE),
        run("2026-11-01", 6, id="2", end=JobEnd.CANCELLED, killed_by=KilledBy.PREEMPTION),
        run("2026-11-02", 1, id="1", submitted=None, end=JobEnd.CANCELLED, requeued=True),
        run("2026-11-03", 1, id="1", end=None, resized=True),
        run("2026-11-04", 2, id="1"),
        run("2026-11-05", 3, end=JobEnd.FAILED, killed_by=KilledBy.MEMORY),
        run("2026-11-06", 1, started=None, tasks=5, end=JobEnd.CANCELLED),
        run("2026-11-07", 4, end=None),
        run("2026-11-30", 48),
    ]
    endings = month(Past(*runs)).endings
    assert [(each.end, each.jobs, each.cpu_hours) for each in endings.listed] == [
        (End.COMPLETED, 1, 2),
        (End.OUT_OF_MEMORY, 1, 3),
        (End.PREEMPTED, 1, 6),
        (End.NEVER_STARTED, 5, 0),
        (End.UNKNOWN, 1, 4),
    ]
    assert endings.requeued_runs == 2


def test_waste_is_only_what_was_measured():
    runs = [run("2026-11-02", 10, cpus=4, cpu_seconds=10 * HOUR), run("2026-11-03", 20, gpus=1)]
    found = page(month(Past(*runs)))
    assert found.rows("waste")["All users"] == ["?", "30", "50%", "?"]
    assert "20.0 of 60.0 CPU-hours" in found.text("#waste")


def failing(since):
    if since < at("2026-11-01"):
        raise Error("the database is away")
    return []


@pytest.mark.parametrize(
    ("starts", "options", "cause"),
    [
        (IN_BOTH_MONTHS, {"lacks": lambda since: [PURGED] * (since < at("2026-11-01"))}, "deleted"),
        (IN_BOTH_MONTHS, {"lacks": failing}, "the database is away"),
        (["2026-10-21"], {"sizes": [ClusterSize(at("2026-10-20"), NOW, 10)]}, "before 20 Oct"),
        (["2026-10-21"], {"sizes": None}, "Nothing is on record before 21 Oct"),
        (["2026-11-01"], {"sizes": None}, "No job of that time is on record"),
    ],
)
def test_an_incomplete_period_before_is_not_compared(starts, options, cause):
    report = month(Past(*(run(start, 500) for start in starts), **options))
    text = page(report).text()
    assert not report.gaps.exist
    assert "The period before is incomplete" in text
    assert cause in text
    assert not [word for word in ("in October", "Change", "Compared") if word in text]


def test_an_incomplete_period_says_so_and_has_no_empty_days():
    found = page(month(Past(*(run(s, 24) for s in IN_BOTH_MONTHS), lacks=lambda _: [PURGED])))
    assert "This period is incomplete. Old jobs were deleted." in found.text()
    assert "(incomplete)" in found.text("title")
    assert "in October" not in found.text()
    assert found.rows("days")["Mon 9 Nov 2026"][:2] == ["?", "?"]
    assert found.rows("days")["Tue 10 Nov 2026"][:2] == ["24", "10%"]
    assert "Incomplete total" in found.rows("cpu-owners")


def test_days_before_the_records_begin_are_unknown():
    sizes = [SIZES[0]._replace(since=at("2026-11-16"))]
    report = month(Past(run("2026-11-17", 36, cpus=10), sizes=sizes))
    assert [day.share for day in report.fullness[0].days[14:17]] == [None, 0, 1]
    assert report.fullness[0].whole.share == 0.1
    assert "incomplete. Nothing is on record before 16 Nov 2026" in page(report).text()


def test_a_month_that_is_not_over_is_compared_with_as_much():
    report = month(Past(run("2026-12-01", 1, ended=None)), 1, 2027)
    assert report.cpu_owners.total.hours == report.cpu_owners.total.before == 14 * 24 + 9
    assert "January 2027, so far Compared with 1 Dec 2026, 00:00 to 15 Dec" in page(report).text()


def test_users_text_stays_text():
    name = '"><img src=x>{{7*7}}&amp;\u202eé'
    evil = run("2026-11-02", 9, user=name, account=name, queue=name, cpu_seconds=0)
    backend = Past(evil._replace(gpus=1, gpu_types=((name, 1),)))
    html = as_html(month(backend), title=name)
    found, shown = Page(html), name.replace("\u202e", "\\u202e")
    assert html.isascii()
    assert not found.soup.select("img")
    for part in ("title", "#fullness", "#cpu-owners", "#waits", "#waste"):
        assert shown in found.text(part)


@pytest.mark.parametrize("name", pbs.TRUTH)
def test_the_ends_are_those_of_a_real_pbs(name, tmp_path):
    backend = pbs.backend(name, tmp_path, log=True)
    backend.poll = Past().poll
    now = int(backend.runner.now())
    report = period_report(backend, Period(now - 2 * HOUR, now))
    over = [job for job in pbs.TRUTH[name] if "still" not in job["end"]]
    truth = Counter(pbs.expected_end(job)[0] for job in over)
    found = {each.end: each.jobs for each in report.endings.listed}
    assert report.endings.jobs == len(over)
    assert (found[End.COMPLETED], found[End.OUT_OF_TIME]) == (truth["completed"], truth["timeout"])
    assert "my project" in page(report).rows("cpu-owners")
