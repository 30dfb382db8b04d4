"""The archive as stored data: what survives, who may read it, and what it holds."""

import contextlib
import http.server
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading

import pytest
from pytest import approx

from gmond_batch.errors import JobsHidden
from gmond_batch.model import Snapshot
from gmond_batch.readings.archive import port, store, wire
from gmond_batch.readings.archive.lookup import lookup
from gmond_batch.readings.archive.store import RunKey, Store
from tests.readings.archive.support import DUMP, ended, running
from tests.readings.support import HOUR, NOW, Scheduler, job, node
from tests.support import FIXTURES, ROOT

JOB = job(1, 4, hours=0, name="secret-name", account="secret-account", user="secret-user")


@pytest.fixture
def site(tmp_path):
    with running(tmp_path, [node()], [JOB]) as found:
        found.loads = [50] * 4
        found.run(4 * DUMP)
        yield found


def test_format_1_opens_and_takes_more(tmp_path):
    """The figures are those of the fixture's TRUTH.md."""
    shutil.copy(FIXTURES / "archive/format-1.sqlite", tmp_path / "archive.sqlite")
    with running(tmp_path, [node()], [JOB]) as site:
        use = site.use(JOB)
        assert [card.utilization for card in use.cards] == [0.9, 0.5, 0, 0]
        assert [card.memory_peak >> 20 for card in use.cards] == [9000, 5000, 0, 0]
        assert (use.last_seen, use.gpu_wasted_seconds) == (NOW + 7230, 2 * 7230)
        assert (use.nodes.cpus_busy, set(use.timeline.gpus[2:])) == (4, {0.352})
        site.seconds = 7500
        assert site.run(2 * DUMP).errors == {}
        assert site.use(JOB).gpu_seconds_seen == use.gpu_seconds_seen + 4 * DUMP


def test_it_holds_no_name(site):
    site.scheduler.jobs = [named := job("7.secret-host", 4, hours=0)]
    site.run(2 * DUMP)
    assert site.use(named).gpu_utilization == 0.5
    assert b"secret" not in site.path.read_bytes()


def test_runs_are_kept_for_400_days(site):
    site.scheduler.jobs = []
    for days, is_kept in (399, True), (401, False):
        site.seconds = days * 86400
        site.run(DUMP)
        assert bool(site.use(JOB)) is is_kept


WRITER = """
import itertools, pathlib, sys
from gmond_batch.readings.archive.store import RunKey, Store
store = Store(pathlib.Path(sys.argv[1]), "x")
for turn in itertools.count(int(sys.argv[2])):
    store.save(((RunKey(str(n), 1), 1, b"%d " % turn * 400) for n in range(3000)), 1)
    print(turn, flush=True)
"""


def test_a_kill_loses_nothing_that_was_committed(tmp_path):
    path, keys = tmp_path / "archive.sqlite", [RunKey(str(n), 1) for n in range(3000)]
    for first in range(100, 600, 100):
        argv = [sys.executable, "-c", WRITER, path, str(first)]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, cwd=ROOT) as writer:
            committed = int(writer.stdout.readline())
            # The journal is there only in the middle of a write.
            while not path.with_name("archive.sqlite-journal").exists():
                assert writer.poll() is None
            writer.kill()
        found = Store(path, "x").load(keys)
        (record,) = {stored.packed for stored in found.values()}
        assert (len(found), int(record.split()[0]) >= committed) == (3000, True)


@contextlib.contextmanager
def full_disk():
    """No file can be written past its first kilobyte."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_loses_nothing_even_of_a_job_that_ends_meanwhile(site):
    before = site.use(JOB)
    with full_disk():
        snapshot = site.run(2 * DUMP)
        site.scheduler.jobs = []
        site.run(DUMP)
    assert (list(snapshot.errors), snapshot.waste.gpus_wasted) == (["archive"], 0)
    assert site.use(JOB) == before
    assert site.run(DUMP).errors == {}
    assert site.use(JOB).gpu_seconds_seen == before.gpu_seconds_seen + 4 * 2 * DUMP


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda data: b"my notes\n" * 99, "is damaged"),
        (lambda data: b"x", "is not an archive"),
        (lambda data: data[:6000], "is damaged"),
        (lambda data: data[:4096] + b"\xff" * 4096 + data[8192:], "is damaged"),
        (lambda data: data[:63] + b"\x02" + data[64:], "has format 2"),
        (lambda data: data[:68] + b"else" + data[72:], "is not an archive"),
    ],
)
def test_a_damaged_file_is_reported_and_left_alone_while_the_polls_go_on(site, spoil, said):
    sound = site.path.read_bytes()
    site.path.write_bytes(spoiled := spoil(sound))
    snapshot = site.run(2 * DUMP)
    assert (said in snapshot.errors["archive"], snapshot.waste.gpus_wasted) == (True, 0)
    assert said in store.damage(site.path)
    assert said in lookup(site.scheduler, [JOB]).error
    assert site.path.read_bytes() == spoiled
    site.path.write_bytes(sound)
    assert (site.run(2 * DUMP).errors, store.damage(site.path)) == ({}, None)


def test_a_damaged_record_is_never_read_as_figures(site):
    with contextlib.closing(sqlite3.connect(site.path)) as connection, connection:
        (record,) = connection.execute("SELECT record FROM runs").fetchone()
        connection.execute("UPDATE runs SET record = ?", [record[:-1] + b"\x07"])
    found = lookup(site.scheduler, [JOB])
    assert (found.of(JOB), "damaged records" in found.error) == (None, True)
    site.restart_collector()
    assert "damaged record" in site.run(DUMP).errors["archive"]


@contextlib.contextmanager
def listening(site):
    """A scheduler on another host, whose `archive` is the site's port."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            assert len(self.path) < 7000
            status, body = port.answer(self.path.partition("?")[2], [site.finder.keeper])
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield Scheduler([], [], archive=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_another_host_gets_the_same_over_http(site):
    others = [ended(f"{n}+1", NOW, NOW + HOUR) for n in range(10**8, 10**8 + 1000)]
    with listening(site) as remote:
        found = lookup(remote, [*others, JOB])
    assert (found.error, list(found.uses.values())) == (None, [site.use(JOB)])
    assert found.of(JOB).gpu_utilization == approx(0.5)
    assert "Connection refused" in lookup(remote, [JOB]).error


@pytest.mark.parametrize(
    "query", ["", "backend=scheduler", "backend=scheduler&runs=*", "backend=scheduler&runs=1"]
)
def test_the_port_lists_nothing(site, query):
    assert port.answer(query, [site.finder.keeper])[0] == 400


def test_the_port_refuses_too_many_runs(site):
    query = wire.query("scheduler", [RunKey("1", NOW)] * (wire.MOST_RUNS + 1))
    assert port.answer(query, [site.finder.keeper])[0] == 400


def test_where_jobs_are_hidden_the_file_and_the_port_are_closed(site):
    assert site.path.stat().st_mode & 0o777 == 0o644
    site.scheduler.hides = True
    site.run(DUMP)
    assert site.path.stat().st_mode & 0o777 == 0o600
    with listening(site) as remote:
        found = lookup(remote, [JOB])
    assert (found.uses, "hides jobs" in found.error) == ({}, True)
    assert not Store(site.path, "another scheduler").set_hidden(False)


def test_the_file_is_closed_with_the_first_poll_that_finds_jobs_hidden(site):
    hidden = Snapshot(NOW + site.seconds, jobs_failure=JobsHidden("Slurm", "ganglia"))
    site.finder.keeper.note_poll(hidden)
    assert (site.path.stat().st_mode & 0o777, site.finder.keeper.is_public) == (0o600, False)
