"""Set-ups that sites have, on a real cell of three hosts with 8 slots each."""

import pytest

from tests.backends.gridengine.support import ask, submit
from tests.lab import lab
from tests.support import subset, wait_for

HOSTS = ("node001", "node002", "node003")


@pytest.fixture(scope="module")
def cell():
    """Two jobs run, of 6 slots and 1 GPU on node001, and of 6 slots and 2 GPUs on node002."""
    with lab("gridengine", 3) as running:
        complexes = running.run("qconf", "-sc").stdout.splitlines()
        kept = [line for line in complexes if not line.startswith("gpu ")]
        (running.folder / "complexes").write_text(
            "\n".join([*kept, "gpu gpu INT <= YES JOB 0 0\n"])
        )
        running.run("qconf", "-Mc", running.folder / "complexes")
        submit(running, "user1", "-pe smp 6 -l gpu=1,h=node001")
        submit(running, "user2", "-pe smp 6 -l gpu=2,h=node002")
        wait_for(lambda: running.run("qstat", "-u", "*").stdout.count("all.q@") == 2, "the jobs")
        yield running


def shows(cell, site, expected):
    found, said = ask(cell, site, "metrics")
    found = {name.removeprefix("batch_gridengine_"): value for name, value in found.items()}
    expected = {"poll_ok": 1, "poll_partial": 0, "jobs_running": 2, **expected}
    assert subset(found, expected) == expected, said
    return said


def set_gpus(cell, *, hosts=None, queue="NONE", cell_wide="NONE"):
    own = "slots=8,load_report_host=head" + (f",gpu={hosts}" if hosts else "")
    cell.run("qconf", "-rattr", "exechost", "complex_values", own, *HOSTS)
    cell.run("qconf", "-rattr", "exechost", "complex_values", "slots=8", "head")
    cell.run("qconf", "-rattr", "exechost", "complex_values", cell_wide, "global")
    cell.run("qconf", "-rattr", "queue", "complex_values", queue, "all.q")


@pytest.mark.parametrize(
    ("levels", "total", "free"),
    [
        ({"hosts": 2}, 6, 3),
        ({"queue": "gpu=4"}, 12, 9),
        ({"cell_wide": "gpu=5"}, 5, 2),
        ({"hosts": 4, "cell_wide": "gpu=5"}, 12, 2),
        ({"hosts": 2, "cell_wide": "gpu=50"}, 6, 3),
        ({"queue": "gpu=4", "cell_wide": "gpu=4"}, 12, 1),
    ],
)
def test_gpus_at_each_level(cell, site, levels, total, free):
    set_gpus(cell, **levels)
    expected = {"gpus_total": total, "gpus_used": 3, "gpus_free": free}
    shows(cell, site, expected | {f"queue_all.q_{key}": value for key, value in expected.items()})


def test_a_queue_that_may_use_only_some_of_a_hosts_gpus(cell, site):
    set_gpus(cell, hosts=4, queue="gpu=2")
    cell.run("qconf", "-mattr", "queue", "complex_values", "gpu=0", "all.q@node003")
    try:
        expected = {"gpus_total": 12, "gpus_used": 3, "gpus_free": 1, "queue_all.q_gpus_total": 4}
        shows(cell, site, expected)
    finally:
        cell.run("qconf", "-purge", "queue", "complex_values", "all.q@node003")


def test_slots_that_are_lowered_under_the_jobs(cell, site):
    cell.run("qconf", "-mattr", "queue", "slots", "2", "all.q")
    try:
        assert "<available>-6<" in cell.run("qstat", "-g", "c", "-xml").stdout
        shows(cell, site, {"queue_all.q_cpus_free": 0, "cpus_total": 6, "cpus_used": 12})
    finally:
        cell.run("qconf", "-mattr", "queue", "slots", "8", "all.q")


def test_a_host_whose_name_no_longer_resolves(cell, site):
    set_gpus(cell, hosts=2)
    hosts = cell.home / "etc/hosts"
    before = hosts.read_text()
    hosts.write_text(before.replace(" node003\n", " renamed\n"))
    try:
        assert cell.run("qconf", "-se", "node003", check=False).returncode == 1
        said = shows(cell, site, {"cpus_total": 24, "gpus_total": 6, "gpus_used": 3})
        assert "qconf -se refuses node003" in said
    finally:
        hosts.write_text(before)
