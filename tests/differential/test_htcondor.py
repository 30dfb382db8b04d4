"""The real scheduler judges the answers for random queues."""

from tests.differential import judge
from tests.differential.htcondor import Site
from tests.lab import lab


def test_no_answer_is_wrong(site):
    total = judge.Score()
    with lab("htcondor") as running:
        scheduler = Site(running, site.command, jobs=16)
        for seed in [1]:
            total.add(judge.trial(scheduler, seed))
    assert total.wrong == []
    assert all(total.seen[kind] for kind in ("broken", "capacity", "policy", "shortages")), total
    assert total.cannot_tell * 4 < total.right, total
