"""The parsers of the nodes' readings, of the archive, and of the Nagios plugin's conditions."""

import contextlib
import gzip
import struct
import zlib

from fuzz.targets import Target
from gmond_batch.backends.slurm import cards, gres_conf
from gmond_batch.ganglia import dump
from gmond_batch.metrics import conditions
from gmond_batch.readings import published, recorded, sources
from gmond_batch.readings.archive import record, wire
from gmond_batch.readings.archive.store import RunKey, Stored
from gmond_batch.readings.judge import judge
from gmond_batch.readings.remembered import Remembered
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
    parsed = dump.parse([data[:500], data[500:]], "gmetad", published.METRICS)
    return sources.joined(
        _NODES, {}, parsed, Remembered(1, 1), cluster.NOW, cluster.Scheduler([], [])
    )


def gmetad():
    def run(data):
        found = _read(data)
        assert recorded.decode(recorded.encode(found)) == found
        _judge(found)

    return Target(run, [_XML, gzip.compress(_XML, mtime=0)])


def recorded_readings():
    return Target(lambda data: _judge(recorded.decode(data)), [recorded.encode(_read(_XML))])


def slurm_cards():
    def placements(reply):
        records = [resources for number, resources in cards._records([reply]) if number == "2"]
        return cards._placements(records, ["n1", "n2"])

    def run(data):
        assert placements(data) == placements(cards.redact(data))

    return Target(run, [_SHOW_JOB])


def slurm_gres_conf():
    def run(data):
        gres_conf.parse(data.decode(errors="replace"), _NODES, "22.05")

    seed = b"AutoDetect=off\nNodeName=n[1-2] Name=gpu Type=a \\\n File=/dev/nvidia[0-3] # all\n"
    return Target(run, [seed])


def _packed():
    sums = record.RunRecord(cluster.NOW, 300)
    sums.cards.append(record.CardSums(0, 1))
    sums.alone_seconds, sums.node_count, sums.cpus = 300, 2, 32
    sums.advance(900)
    sums.note_waste([(1, 600)], 900)
    sums.gpu_points.add(0.5, 0, 2.5)
    return sums.pack()


def archive_record():
    def run(body):
        """The checksum is made right, or no input would get past it."""
        use = record.unpack(cluster.NOW, struct.pack("<I", zlib.crc32(body)) + body).use()
        assert (use.gpu_utilization or 0) <= 1

    return Target(run, [_packed()[4:]])


def archive_wire():
    def run(data):
        with contextlib.suppress(ValueError):
            wire.parse_query(data.decode(errors="replace"))
        wire.decode(data)

    key = RunKey("12_3", cluster.NOW)
    reply = wire.encode({key: Stored(cluster.NOW, _packed())})
    return Target(run, [reply, wire.query("slurm", [key]).encode()])


def check_conditions():
    def run(data):
        conditions.parse([data.decode(errors="replace")])

    return Target(run, [b"nodes_down>=10%, queue_*_wait_oldest > 1.5h,gpu0_temp!=1e2"])


TARGETS = {
    "gmetad": gmetad,
    "readings": recorded_readings,
    "slurm-cards": slurm_cards,
    "slurm-gres-conf": slurm_gres_conf,
    "archive-record": archive_record,
    "archive-wire": archive_wire,
    "conditions": check_conditions,
}
