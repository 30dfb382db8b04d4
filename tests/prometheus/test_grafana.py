import json
import re
import urllib.parse

import pytest

from gmond_batch import charts
from gmond_batch.poller import Health, Poller
from gmond_batch.prometheus import grafana
from gmond_batch.prometheus.text import render
from tests.ganglia.clusters import everything
from tests.lab import lab
from tests.lab.web import fetch
from tests.poller.test_poller import Scripted
from tests.support import COMMAND, ROOT, cli, settings, wait_for

SHIPPED = ROOT / "prometheus" / grafana.FILE
DASHBOARD = json.loads(grafana.dashboard())

CONFIG = """\
global: {scrape_interval: 1s}
rule_files: [%s]
scrape_configs:
  - {job_name: demo, static_configs: [targets: ["127.0.0.1:9101"]]}
  - {job_name: made, static_configs: [targets: ["127.0.0.1:9102"]]}
"""


def panels():
    """Each panel by its row's title and its own."""
    found = {}
    for panel in DASHBOARD["panels"]:
        if panel["type"] == "row":
            row = panel["title"]
        else:
            found[f"{row}: {panel['title']}"] = panel
    return found


@pytest.mark.golden
def test_the_shipped_dashboard_is_the_one_that_the_command_writes(tmp_path, golden):
    done = cli("graphs", tmp_path / "new", "--format", "grafana")
    assert done.returncode == 0, done.stderr
    golden(SHIPPED, (tmp_path / "new" / grafana.FILE).read_text())


def test_each_chart_has_a_panel_and_none_overlap():
    assert len(panels()) == sum(len(section.charts) for section in charts.SECTIONS) + 2
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in DASHBOARD["panels"])
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert len(set(cells)) == len(cells) and max(cells)[0] == 23


def test_each_variable_that_is_used_is_defined():
    defined = {variable["name"] for variable in DASHBOARD["templating"]["list"]}
    used = set(re.findall(r"\$\{?([a-z]+)", grafana.dashboard()))
    assert used == defined - {"filters"} == {"datasource", "scheduler", "queue"}


class Prometheus:
    def __init__(self, host):
        self.host = host

    def ask(self, path, *queries):
        urls = (f"http://127.0.0.1:9090/api/v1/{path}?{urllib.parse.urlencode(q)}" for q in queries)
        replies = fetch(self.host, *urls)
        assert {status for status, _ in replies} == {200}, replies
        return [json.loads(body)["data"] for _, body in replies]

    def shown(self, scheduler, queue=".*"):
        """What each panel shows: for each of its queries, the values by their legend."""
        targets = [(name, t) for name, panel in panels().items() for t in panel["targets"]]
        queries = [
            {"query": target["expr"].replace("$scheduler", scheduler).replace("$queue", queue)}
            for _, target in targets
        ]
        found = {name: [] for name in panels()}
        for (name, target), data in zip(targets, self.ask("query", *queries)):
            legend = target["legendFormat"].replace("{{", "{").replace("}}", "}")
            found[name] += [
                {legend.format(**s["metric"]): float(s["value"][1]) for s in data["result"]}
            ]
        return found


@pytest.fixture(scope="module")
def prometheus():
    """It scrapes the demo's clusters from `run`, and a cluster that has every stat."""
    chosen = settings(top_users=3, top_accounts=3)
    outcome, health = Poller("made", Scripted(0, everything()), chosen).poll(), Health("made")
    health.note(outcome)
    with lab("bare") as host:
        folder, log = host.folder, host.folder / "log"
        (folder / "metrics").write_text(render([*health.samples(outcome.ended), *outcome.samples]))
        (folder / "config.yml").write_text(CONFIG % (ROOT / "prometheus/alerts.yml"))
        run = ["run", "--demo", "--no-push", "--listen", "127.0.0.1:9101", "--user", "root"]
        run += ["--top-users", 3, "--top-accounts", 3, "--state-dir", folder / "state"]
        host.spawn(*COMMAND, *run, log=log)
        serve = ["-m", "http.server", "--bind", "127.0.0.1", "--directory", folder, 9102]
        host.spawn("/usr/bin/python3", *serve, log=log)
        flags = [f"--config.file={folder}/config.yml", f"--storage.tsdb.path={folder}/data"]
        host.spawn("prometheus", *flags, "--web.listen-address=127.0.0.1:9090", log=log)
        wait_for(lambda: "Server is ready" in log.read_text(), "Prometheus")
        server = Prometheus(host)

        def scraped():
            [data] = server.ask("query", {"query": "batch_poll_ok == 1"})
            found = {series["metric"]["scheduler"] for series in data["result"]}
            return found >= {"made", "slurm", "gridengine", "nvidia"}

        wait_for(scraped, "the first scrapes", 120)
        yield server


@pytest.mark.needs("promtool")
def test_every_query_has_data(prometheus):
    shown = prometheus.shown("made")
    assert [name for name, queries in shown.items() if not all(queries)] == []
    assert shown["Overview: Utilization"] == [{"CPUs": 12.5}, {"GPUs": 25}]
    assert shown["Overview: GPUs"][:3] == [{"Used": 1}, {"Free": 1}, {"Withheld": 2}]
    assert shown["Overview: How jobs end"][-1] == {"Failed": pytest.approx(0.2)}
    assert shown["Overview: Faulty GPUs"] == [{"Faulty": 2}]
    assert shown["Accounts: Fair share by account"] == [{"x used": 70}, {"x share": 25}]
    assert shown["Licences: Licences"][0] == {"solver@flex used": 3}


@pytest.mark.needs("promtool")
def test_slurm_fills_every_panel_that_it_can(prometheus):
    """The empty ones are Maui's and HTCondor's."""
    empty = [name for name, queries in prometheus.shown("slurm").items() if not all(queries)]
    assert empty == ["Overview: Reserved slots", "Server: Duty cycle"]


@pytest.mark.needs("promtool")
def test_free_is_shown_where_withheld_is_not_known(prometheus):
    used, free, withheld, _ = prometheus.shown("gridengine", "all.q")["Queue $queue: CPUs"]
    assert (list(used), list(free), withheld) == (["Used"], ["Free"], {})


@pytest.mark.needs("promtool")
def test_the_variables_have_their_choices(prometheus):
    choices = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            query = {"match[]": selector.replace("$scheduler", "made")}
            [choices[variable["name"]]] = prometheus.ask(f"label/{label}/values", query)
    assert choices["queue"] == ["a"]
    assert {"made", "slurm", "gridengine"} < set(choices["scheduler"])
    assert "nvidia" not in choices["scheduler"]


@pytest.mark.needs("promtool")
def test_the_alerts_name_only_series_that_exist(prometheus):
    rules = (ROOT / "prometheus/alerts.yml").read_text()
    [names] = prometheus.ask("label/__name__/values", {})
    assert set(re.findall(r"\bbatch_\w+", rules)) - set(names) == set()
