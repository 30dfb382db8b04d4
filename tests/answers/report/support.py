"""A scheduler with a given past, and a reader of the report's page."""

from datetime import datetime

from bs4 import BeautifulSoup

from gmond_batch.model import JobEnd, Snapshot
from gmond_batch.model.history import ClusterSize, History, Run
from tests.answers.job.made_up import NOW, MadeUp

HOUR = 3600
GPU_TYPES = (("a100", 4), ("v100", 2))
#: 10 CPUs and 6 GPUs, since long ago.
SIZES = (ClusterSize(0, NOW, 10, 6, GPU_TYPES),)


def at(text):
    return int(datetime.fromisoformat(text).timestamp())


def run(start, hours, **fields):
    """A run of one CPU, which completed."""
    started = at(start)
    usual = Run(start, "ann", account="chem", queue="batch", cpus=1, gpus=0, end=JobEnd.COMPLETED)
    times = {"submitted": started, "started": started, "ended": started + round(hours * HOUR)}
    return usual._replace(**times | fields)


class Past(MadeUp):
    """`lacks` gives what is missing of a period, from its beginning. It is 15 January 2027."""

    def __init__(self, *runs, sizes=SIZES, lacks=lambda since: [], nodes=None):
        super().__init__(*runs)
        self._sizes, self._lacks, self._nodes = sizes, lacks, nodes

    def history(self, query):
        sizes = self._sizes and [s for s in self._sizes if s.since < query.until]
        return History(self._runs, self._lacks(query.since), sizes)

    def poll(self, scope):
        return Snapshot(NOW, nodes=self._nodes)


def _words(element):
    return " ".join(element.get_text(" ").split())


class Page:
    def __init__(self, html):
        self.soup = BeautifulSoup(html, "lxml")

    def text(self, selector="body"):
        return _words(self.soup.select_one(selector))

    def rows(self, section):
        """The cells with text in each row of a section's table, by the first of them."""
        rows = (
            [text for cell in row.find_all("td", recursive=False) if (text := _words(cell))]
            for row in self.soup.select(f"#{section} tr.top, #{section} tr.under")
        )
        return {name: cells for name, *cells in rows}
