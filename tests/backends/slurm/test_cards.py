import pytest

from gmond_batch.backends.slurm import cards
from gmond_batch.errors import CommandError
from gmond_batch.runner.recording import Recorded, Recording
from tests.readings.support import job


def record(number, *nodes, name="train", comment=""):
    lists = "".join(f"   Nodes={hosts} CPU_IDs=0-1 Mem=1000 GRES={gres}" for hosts, gres in nodes)
    return (
        f"JobId={number} JobName={name} UserId=ann(1) NumNodes=1 JOB_GRES=gpu:1{lists} "
        f"MinCPUsNode=1 Command=/home/ann/secret Comment={comment}\n"
    )


@pytest.fixture
def locator(tmp_path):
    def make(replies):
        for name, text in replies.items():
            (tmp_path / name).write_text(text)
        return cards.Locator(Recording("slurm", 0, {n: Recorded(tmp_path / n) for n in replies}))

    return make


@pytest.mark.parametrize(
    ("gres", "expected"),
    [
        ("gpu:1(IDX:2)", (1, (2,))),
        ("gpu(IDX:0-2,5)", (4, (0, 1, 2, 5))),
        ("gpu:a100:1(IDX:1),gpu:v100:1(IDX:3)", (2, (1, 3))),
        ("gpu:a100:0(IDX:),gpu:2080ti:2(IDX:2-3),nic:1(IDX:0)", (2, (2, 3))),
        ("", (0, ())),
        ("gpu(CNT:4)", (4, None)),
        ("gpu:a100:2", (2, None)),
        ("shard:3(IDX:1)", (0, (1,))),
        ("mps:(null):50(IDX:0)", (0, (0,))),
        ("shard:a100:3(0/4,3/4,-/4)", (0, (1,))),
    ],
)
def test_the_forms_of_a_list(locator, gres, expected):
    found = locator({"cards-7": record(7, ("n1", gres))}).locate([job(7, 1)])
    assert list(found.values()) == [(("n1", *expected),)]


def test_alike_nodes_are_folded(locator):
    reply = record(7, ("n[1-2]", "gpu:1(IDX:0)"), ("n3", "gpu:1(IDX:3)"))
    (found,) = locator({"cards-7": reply}).locate([job(7, 3, "n1 n2 n3")]).values()
    assert found == (("n1", 1, (0,)), ("n2", 1, (0,)), ("n3", 1, (3,)))


FORGED = "JOB_GRES=gpu:1   Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:1(IDX:3)"
OWN = ("n1", "gpu:1(IDX:0)")


@pytest.mark.parametrize(
    "reply",
    [
        record(7, ("n2", "gpu:1(IDX:0)")),
        record(7, ("n[1", "gpu:1(IDX:0)")),
        record(7, ("n1", "gpu:1(IDX:0-99999999999)")),
        record(7, OWN, name=f"x {FORGED}"),
        record(7, OWN, comment=f"\n{FORGED}"),
        record(7, OWN) + record(8, OWN, name=f"x\nJobId=7 {FORGED}\nJobId=9 "),
        "No jobs in the system\n",
    ],
)
def test_a_record_in_doubt_is_left_out_also_once_redacted(locator, reply):
    for text in (reply, cards.redact(reply.encode()).decode()):
        assert locator({"cards-7": text}).locate([job(7, 1)]) == {}


def test_a_recording_keeps_the_cards_and_no_command_line(locator):
    redacted = cards.redact(record(7, OWN).encode()).decode()
    assert "secret" not in redacted
    assert locator({"cards-7": redacted}).locate([job(7, 1)]) == {job(7, 1): (("n1", 1, (0,)),)}


def test_many_jobs_take_one_dump_and_each_run_is_asked_about_once(locator, tmp_path):
    jobs = [job(number, 1) for number in range(11)]
    asking = locator({"cards": "".join(record(number, OWN) for number in range(11))})
    assert list(asking.locate(jobs)) == jobs
    (tmp_path / "cards").unlink()
    assert list(asking.locate([*jobs[1:], job(0, 1, hours=1)])) == jobs[1:]


def test_a_job_that_has_ended_is_no_failure():
    def failing(message):
        return cards.Locator(Recording("slurm", 0, {"cards-7": Recorded(None, 1, message)}))

    assert failing("slurm_load_jobs error: Invalid job id specified").locate([job(7, 1)]) == {}
    with pytest.raises(CommandError, match="Unable to contact"):
        failing("slurm_load_jobs error: Unable to contact slurm controller").locate([job(7, 1)])
