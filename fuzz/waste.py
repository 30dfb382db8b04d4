"""The parsers that finding waste and the Nagios plugin add."""

from fuzz.targets import Target
from gmond_batch.backends.slurm import cards
from gmond_batch.metrics import conditions
from gmond_batch.readings import dump, readings, sources
from gmond_batch.readings.history import History
from gmond_batch.readings.judge import judge
from gmond_batch.settings import Settings
from tests.readings import support as cluster

_NODES = [cluster.node("n1", booked=3, cpus=4), cluster.node("n2", booked=2, cpus=16)]
_JOBS = [cluster.job(1, 1), cluster.job(2, 4, "n1 n2"), cluster.job(3, 0, hours=0.1)]
_LOCATED = {"1": cluster.on(0), "2": cluster.on(1, 2) + cluster.on(0, 1, host="n2")}
_XML = cluster.xml(
    cluster.host("N1.example.org", cluster.cards(cluster.BUSY, 9000, 8000, 7000)),
    cluster.host("n2", cluster.cards(4000, cluster.MIG, 0, 5000, memory=[0]), cluster.cpus(50)),
)
_SHOW_JOB = (
    b"JobId=2 JobName=a JOB_GRES=gpu:4   Nodes=n[1-2] CPU_IDs=1 Mem=9 "
    b"GRES=gpu:a100:2(IDX:0,2-2),shard:3(0/4,3/4),gpu(CNT:1) MinCPUsNode=1\nJobId=1 \n"
)


def _judge(found):
    scheduler = cluster.Scheduler(_NODES, _JOBS, _LOCATED)
    waste, _ = judge(scheduler.poll(None), found, Settings(), scheduler.locate)
    assert 0 <= (waste.gpus_wasted or 0) + (waste.gpus_unjudged or 0) <= 5


def _read(data):
    parsed = dump.parse([data[:500], data[500:]], "gmetad")
    return sources.joined(_NODES, {}, parsed, History(1, 1), cluster.NOW, "")


def gmetad():
    def run(data):
        found = _read(data)
        assert readings.decode(readings.encode(found)) == found
        _judge(found)

    return Target(run, [_XML])


def recorded_readings():
    return Target(lambda data: _judge(readings.decode(data)), [readings.encode(_read(_XML))])


def slurm_cards():
    def placements(reply):
        records = [resources for number, resources in cards._records([reply]) if number == "2"]
        return cards._placements(records, ["n1", "n2"])

    def run(data):
        assert placements(data) == placements(cards.redact(data))

    return Target(run, [_SHOW_JOB])


def check_conditions():
    def run(data):
        conditions.parse([data.decode(errors="replace")])

    return Target(run, [b"nodes_down>=10%, queue_*_wait_oldest > 1.5h,gpu0_temp!=1e2"])


TARGETS = {
    "gmetad": gmetad,
    "readings": recorded_readings,
    "slurm-cards": slurm_cards,
    "conditions": check_conditions,
}
