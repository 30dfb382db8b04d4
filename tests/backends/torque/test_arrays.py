"""Arrays of which Torque 6.1 has created only a part. The array's own entry is a real one."""

import pytest

from gmond_batch.model import Cause
from gmond_batch.runner.recording import Recorded
from tests.backends.pbs.support import Cluster, install, torque_programs
from tests.support import FIXTURES, cli, cli_metrics

ENTRY = FIXTURES / "torque-6.1.3/big-array/qstat-x.xml"


def listing(indices):
    element = ENTRY.read_text().partition("<Data>")[2].partition("</Data>")[0]
    return f"<Data>{''.join(element.replace('1[]', f'1[{n}]') for n in indices)}</Data>".encode()


@pytest.fixture
def idle(tmp_path):
    return Cluster("torque-6.1.3/nojobs", tmp_path)


@pytest.mark.parametrize(
    ("asked", "created", "rest"),
    [
        (b"1-1000", range(1, 301), [("301-1000", 700)]),
        (b"0-99,200-700,900%5", range(350, 650), [("650-700,900", 52)]),
        (b"1-1000", range(701, 1001), []),
        (b"1-1000", range(1, 300), []),
    ],
)
def test_the_rest_of_an_array_counts(idle, asked, created, rest):
    entry = ENTRY.read_bytes().replace(b">1-1000<", b">%b<" % asked)
    jobs = idle.poll(jobs=listing(created), array=entry).jobs
    assert [(job.indices, job.tasks) for job in jobs[len(created) :]] == rest


def test_held_elements_hold_the_rest(idle):
    held = listing(range(1, 301)).replace(b"state>Q", b"state>H").replace(b"Types>n", b"Types>u")
    assert idle.poll(jobs=held, array=ENTRY).jobs[-1].cause is Cause.HELD


def test_a_size_that_cannot_be_read_makes_the_poll_partial(idle):
    refusal = Recorded(status=1, stderr="qstat: cannot connect")
    assert list(idle.poll(jobs=listing(range(1, 301)), array=refusal).errors) == ["large arrays"]


def test_the_commands_know_an_element_that_is_not_created(idle, tmp_path):
    (tmp_path / "listing").write_bytes(listing(range(1, 301)))
    programs = torque_programs(idle.folder)
    programs["qstat"] |= {"-t*": f"cat {tmp_path}/listing", '"-x 1[]"': f"cat {ENTRY}"}
    install(tmp_path, programs)
    flags = "--backend", "torque", "--path", tmp_path
    found = cli_metrics(*flags)
    assert (found["batch_torque_jobs_pending"], found["batch_torque_pending_policy"]) == (1000, 700)
    answer = cli("why", "1[500]", *flags).stdout
    assert "is pending" in answer and "could not be asked" not in answer
    assert cli("capture", tmp_path / "recording", *flags).returncode == 0
    assert b"PBS_O_HOME" not in (tmp_path / "recording/torque/array.out").read_bytes()
