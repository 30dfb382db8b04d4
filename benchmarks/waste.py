"""What finding waste costs on a large cluster: gmetad's dump, read over TCP and judged."""

import json
import random
import subprocess
import sys

from benchmarks.measure import cpu_of, memory_of, report, sized
from gmond_batch.backends import Scope
from gmond_batch.metrics.cards import CARD_STATS
from gmond_batch.readings.finder import Finder
from tests.readings.support import HOUR, Scheduler, job, node, on, serving, xml
from tests.support import ROOT

CARDS = 4
#: As many others as gmond's own modules publish, beside cpu_idle and cpu_num.
_OTHER_METRICS = 22
_METRIC = """\
<METRIC NAME="{0}" VAL="{1}" TYPE="uint32" UNITS="units" TN="{2}" TMAX="90" DMAX="120" \
SLOPE="both" SOURCE="gmond">
<EXTRA_DATA>
<EXTRA_ELEMENT NAME="GROUP" VAL="gpu"/>
<EXTRA_ELEMENT NAME="DESC" VAL="What the metric {0} means, said in a line of the usual length"/>
<EXTRA_ELEMENT NAME="TITLE" VAL="The title of {0}"/>
</EXTRA_DATA>
</METRIC>
"""


def dump(site):
    hosts = sized(2000, 40)
    document = _document(hosts, random.Random(1))
    with serving(document) as server:
        argv = [sys.executable, "-m", __name__, server.address, str(hosts)]
        done = subprocess.run(argv, stdout=subprocess.PIPE, check=True, cwd=ROOT)
    cost, rise = json.loads(done.stdout)
    what = f"{hosts:,} hosts of {CARDS} cards, {len(document) / 1e6:.0f} MB of XML"
    report(f"{what}: CPU to read and judge", cost, "s", most=5)
    report(f"{what}: rise of the peak", rise, "MB", most=50)


def _document(count, chance):
    """A quarter of the cards are idle."""
    hosts = []
    for number in range(count):
        values = {f"metric_{i}": chance.randrange(10**6) for i in range(_OTHER_METRICS)}
        values |= {"cpu_idle": chance.uniform(0, 100), "cpu_num": 16, "gpu_num": CARDS}
        for card in range(CARDS):
            idle = chance.randrange(HOUR, 9 * HOUR) if (number + card) % 4 == 0 else 0
            readings = {key: chance.randrange(40_000) for key in CARD_STATS}
            readings |= {"idle_seconds": idle, "util": 0 if idle else 90, "minor": card}
            readings |= {"encoder_util": 0, "decoder_util": 0, "health": 0}
            del readings["health_reason"]
            values |= {f"gpu{card}_{key}": value for key, value in readings.items()}
        metrics = "".join(_METRIC.format(*item, chance.randrange(60)) for item in values.items())
        address = f"10.0.{number // 250}.{number % 250}"
        hosts.append(f'<HOST NAME="n{number}.example.org" IP="{address}" TN="3">{metrics}</HOST>\n')
    return xml(*hosts)


def _find(address, hosts):
    """Every card has a job of its own, so every node must be split."""
    nodes = [node(f"n{number}", cpus=16) for number in range(hosts)]
    jobs = [job(number, 1, f"n{number // CARDS}", cpus=4) for number in range(hosts * CARDS)]
    located = {j.id: on(int(j.id) % CARDS, host=j.hosts[0]) for j in jobs}
    finder, found = Finder(Scheduler(nodes, jobs, located, gmetad=address, card_order="index")), []
    before = memory_of("self")
    cost = cpu_of(lambda: found.append(finder.poll(Scope())))
    assert (found[0].errors, len(found[0].waste.jobs)) == ({}, hosts)
    print(json.dumps([cost, memory_of("self", "VmHWM") - before]))


if __name__ == "__main__":
    _find(sys.argv[1], int(sys.argv[2]))
