import shutil

import pytest

from gmond_batch.grid.usage.database import LedgerError
from tests.grid.usage.collector import UNAVAILABLE, field
from tests.grid.usage.support import DAY, NOW, USAGE, files_in


def test_a_ledger_of_format_1_opens(ce):
    """This file is never made anew: sites have ledgers like it. fixtures/usage/README tells it."""
    shutil.copy(USAGE / "ledger-format-1.sqlite", ce.ledger)
    assert ce.sql("PRAGMA user_version") == [(1,)]
    for job in range(1, 7):
        ce.slurm.add(job, NOW - 10 + job, State="REQUEUED" if job == 2 else "COMPLETED")
    ce.slurm.add(7, NOW - 32 * DAY)
    ce.slurm.add(2, NOW + 500)
    assert ce.run(after=900) == [6, 2]
    assert field(ce.collector.records[1], "DN") == "/DC=org/DC=example/CN=Alice"
    ce.collector.records.clear()
    assert ce.run(resend=True) == [1001, 1, 2, 3, 6, 2, 4]
    expected = (USAGE / "ledger-format-1.txt").read_text(encoding="utf-8")
    assert "\n".join(ce.collector.records[:5]) + "\n" == expected


def test_the_quarantined_record_of_a_ledger_of_format_1_is_sent_once_it_has_a_vo(ce):
    shutil.copy(USAGE / "ledger-format-1.sqlite", ce.ledger)
    assert ce.run(after=90 * DAY) == [6]
    (ce.folder / "user-vo-map").write_text("carol gamma\n")
    assert ce.run() == [4]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"a text file",
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + b"\xff" * 4096 + data[12288:],
        lambda data: data[:68] + b"mine" + data[72:],
        lambda data: data.replace(b"dictionary", b"dictionarx"),
    ],
)
def test_a_damaged_ledger_is_named_and_left_alone(ce, damage):
    ce.slurm.add(1, NOW)
    ce.run()
    ce.ledger.write_bytes(damage(ce.ledger.read_bytes()))
    ce.slurm.add(2, NOW + 5)
    ce.ledger.with_suffix(".sqlite-journal").unlink()
    before = files_in(ce.work)
    with pytest.raises(LedgerError, match=f"^{ce.ledger} is damaged"):
        ce.run(after=900)
    assert files_in(ce.work) == before
    ce.ledger.rename(ce.work / "damaged")
    assert ce.run() == [2]


def test_a_later_format_is_refused(ce):
    ce.run()
    ce.sql("PRAGMA user_version = 2")
    before = files_in(ce.work)
    with pytest.raises(
        LedgerError, match=f"^{ce.ledger} has format 2; this release reads format 1"
    ):
        ce.run()
    assert files_in(ce.work) == before


def test_a_damaged_record_is_never_sent_and_stops_no_other(ce, caplog):
    for job in (1, 2, 3):
        ce.slurm.add(job, NOW)
    ce.collector.answer = lambda form: UNAVAILABLE
    ce.run(ok=False)
    [(body,)] = ce.sql("SELECT body FROM records WHERE job = '2'")
    ce.ledger.write_bytes(ce.ledger.read_bytes().replace(body, body[:-1] + bytes([body[-1] ^ 1])))
    ce.collector.answer = lambda form: None
    assert ce.run(ok=False) == [1, 3]
    assert f"{ce.ledger} is damaged (the record of job 2" in caplog.text
