"""Every page and graph of ganglia-web answers: on a new install, in an outage, and after a stop.

PHP and rrdtool are costly, so the periods take turns: in each state every graph is asked for in
every format, and every format and page for every period.
"""

import itertools
import json
import re
import shutil
import urllib.parse

import lxml.html
import pytest

from tests.lab import lab
from tests.lab.ganglia import Gmetad, Gmond
from tests.lab.web import Web
from tests.support import COMMAND, ROOT, wait_for

pytestmark = pytest.mark.needs("ganglia", "web", "apache")

PERIODS = [
    *({"r": name} for name in ("hour", "2hr", "4hr", "day", "week", "month", "year", "job")),
    {"r": "custom", "cs": "now -10 minutes", "ce": "now"},
]
#: The image, and the buttons CSV, JSON and Inspect.
FORMATS = ("png", "csv", "json", "flot")
#: gmetad's own archives would take 600 MB.
ARCHIVES = 'RRAs "RRA:AVERAGE:0.5:1:600" "RRA:AVERAGE:0.5:60:800" "RRA:AVERAGE:0.5:21600:800"\n'


class Site:
    """A collector that replays a recording, which the test can take away, and all that shows it."""

    def __init__(self, host):
        self.host = host
        self.gmond = Gmond(host)
        # With one name for both, as Debian ships them, the front page is the cluster's.
        self.gmetad = Gmetad(self.gmond, grid="lab")
        self.gmetad.conf.write_text(ARCHIVES + self.gmetad.conf.read_text())
        self.web = Web(host, self.gmetad.rrds)
        self.recording = shutil.copytree(ROOT / "gmond_batch/demo/slurm", host.folder / "recording")
        self.flags = ["--replay", self.recording, "--gmond-conf", self.gmond.conf]
        self.flags += ["--top-users", 2, "--top-accounts", 2]
        self.periods = itertools.cycle(PERIODS)

    def install(self):
        said = self.host.run(*COMMAND, "graphs", "--install", *self.flags).stdout
        self.views = re.findall(r"(?m)^  (.*) \(\d+ graphs?\)$", said)

    def start_collector(self):
        flags = [*self.flags, "--refresh-rate", 2, "--user", "root"]
        self.collector = self.host.spawn(*COMMAND, "run", *flags, log=self.gmond.log_file)

    def wait_for_health(self, label):
        url = self.web.url("graph.php", c="lab", g="batch_slurm_health_report", cs="-60s", ce="now")

        def is_shown():
            latest = self.web.latest(url)[0]
            states = ("Polls succeed", "Polls fail", "Not reporting")
            return {state: latest.get(state) for state in states} == {s: s == label for s in states}

        wait_for(is_shown, label, 120)

    def pages(self):
        """The images' addresses on each page, once it has answered for every period."""
        node = self.gmetad.xml().find(".//HOST").get("NAME")
        queries = {
            "front": {},
            "cluster": {"c": "lab"},
            "metric": {"c": "lab", "m": "batch_slurm_jobs_running"},
            "host": {"c": "lab", "h": node},
            **{view: {"tab": "v", "vn": view} for view in self.views},
        }
        images = {}
        for name, query in queries.items():
            replies = self.get([self.web.url(**query, **period) for period in PERIODS])
            assert all(b"</html>" in body.lower() for body in replies), f"{name} is cut short"
            images[name] = _images(replies[0])
        [group] = self.get(
            [self.web.url("metric_group_view.php", **queries["host"], metric_group="batch")]
        )
        images["host"] += _images(group)
        return images

    def walk(self):
        images = self.pages()
        assert "g=batch_slurm_jobs_report" in images["front"][0], "ours come first"
        assert not [url for url in images["cluster"] if "stacked.php" in url]
        reports = [url for view in self.views for url in images[view]]
        # One piece of code draws all of a host's metrics.
        metrics = [url for url in images["host"] if re.search(r"\bm=batch_", url)][:9]
        assert len(reports) > 40 and len(metrics) == 9
        graphs = [*reports, *metrics, images["host"][0], images["metric"][-1]]
        for kind in FORMATS:
            urls = [self.url_of(graph, kind, next(self.periods)) for graph in graphs]
            for url, body in zip(urls, self.get(urls)):
                _check(kind, url, body)
        enlarged = reports[0].replace("graph.php", "graph_all_periods.php")
        [page] = self.get([self.url_of(enlarged, "png", {})])
        urls = [urllib.parse.urljoin(self.web.url(), image) for image in _images(page)]
        assert [body[:4] for body in self.get(urls)] == [b"\x89PNG"] * 8
        assert self.web.fatal_errors() == []

    def url_of(self, image, kind, period):
        page, _, query = image.partition("?")
        words = dict(urllib.parse.parse_qsl(query, keep_blank_values=True))
        return self.web.url(page.removeprefix("./"), **{**words, **period, kind: 1})

    def get(self, urls):
        replies = self.web.fetch(*urls)
        failed = [url for url, (status, _) in zip(urls, replies) if status != 200]
        assert (failed, self.web.fatal_errors()) == ([], [])
        return [body for _, body in replies]


def _images(page):
    sources = lxml.html.fromstring(page).xpath("//img/@src")
    return [source for source in sources if re.search(r"(graph|stacked)\.php", source)]


def _check(kind, url, body):
    if kind == "png":
        assert body[:4] == b"\x89PNG", url
    elif kind == "csv":
        assert re.match(rb"Timestamp(,\S([^,\n]*\S)?)*\n", body) and b"-nan" not in body, url
    else:
        assert isinstance(json.loads(body), list), url


def test_the_walk():
    with lab("bare") as host:
        site = Site(host)
        with site.gmond.start(), site.gmetad.start(), site.web:
            site.install()
            site.start_collector()
            site.wait_for_health("Polls succeed")
            site.walk()

            site.recording.rename(host.folder / "away")
            site.wait_for_health("Polls fail")
            jobs = site.gmetad.metrics
            wait_for(lambda: "nan" in jobs()["batch_slurm_jobs_running"].get("VAL"), "the outage")
            site.walk()

            site.collector.stop()
            site.wait_for_health("Not reporting")
            site.walk()
