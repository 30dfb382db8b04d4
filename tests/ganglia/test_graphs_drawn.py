"""What the real ganglia-web draws, under Apache. The RRD files that need a past are made here."""

import dataclasses
import html
import itertools
import json
import re
import subprocess
import time

import lxml.html
import pytest

from gmond_batch.ganglia import graphs
from gmond_batch.metrics.names import safe
from gmond_batch.metrics.sums import sums
from gmond_batch.model import Queue, Snapshot
from tests.ganglia.clusters import everything
from tests.lab import lab
from tests.lab.ganglia import Gmetad, Gmond
from tests.lab.web import CONF, HOME, Web
from tests.support import COMMAND, cli_metrics, settings, wait_for

pytestmark = pytest.mark.needs("ganglia", "web", "apache")

#: Grid Engine, since its queues have dots in their names.
CHOSEN = ("--demo", "--backend", "gridengine,nvidia")
CLUSTER = "Big Iron"
STEP = 15
GAP = None
ODD_QUEUES = ("équipe-génomique", "my queue", "=a,\"b\":'$(c)' 100%\\l<i>")


@pytest.fixture(scope="module")
def web(site):
    with lab("bare") as host:
        gmond = Gmond(host, cluster=CLUSTER)
        # Ganglia then files the figures under a name that no resolver knows.
        text = gmond.conf.read_text().replace("globals {", 'globals { override_hostname = "Boss.x"')
        gmond.conf.write_text(text)
        gmond.add_module(site, backend=CHOSEN[-1], demo="yes")
        with gmond.start(), Gmetad(gmond).start() as gmetad, Web(host, gmetad.rrds) as web:
            assert web.fetch(web.url())[0][0] == 500, "the package works: it needs no edits"
            host.run(*COMMAND, "graphs", "--install", *CHOSEN, "--gmond-conf", gmond.conf)
            web.rrds = gmetad.rrds
            before = web.fatal_errors()
            assert len(before) == 1, "that of the package before its edits"
            yield web
            assert web.fatal_errors() == before


class Past:
    """A cluster of its own on the web server, with a history that a test writes."""

    def __init__(self, web, name):
        self.web, self.name = web, name
        self.start = (int(time.time()) - 3000) // 60 * 60
        queues = [Queue(queue) for queue in ("a", *ODD_QUEUES)]
        snapshot, cards = dataclasses.replace(everything(), queues=queues), Snapshot(0, cards=())
        chosen = settings(top_users=3, top_accounts=3)
        views = graphs.all_views("slurm", snapshot, sums(snapshot), name, chosen)
        views += graphs.all_views("nvidia", cards, sums(cards), name, chosen)
        self.reports = [report.name for view in views for report in view.reports]
        folder = web.folder / name
        for path, content in graphs.all_files(views, name).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        web.lab.run("cp", "-r", folder / graphs.REPORTS, HOME)

    def write(self, host="head", prefix="batch_slurm_", sources=("sum",), **histories):
        folder = self.web.rrds / self.name / host
        folder.mkdir(parents=True, exist_ok=True)
        commands = []
        for key, values in {"poll_ok": [GAP], **histories}.items():
            file = f"{prefix}{key}.rrd"
            columns = " ".join(f"DS:{source}:GAUGE:120:U:U" for source in sources)
            commands += [f"create {file} -b {self.start} -s {STEP} {columns} RRA:AVERAGE:0.5:1:999"]
            rows = (
                f"{self.start + STEP * i}:{'U' if v is GAP else v}" for i, v in enumerate(values, 1)
            )
            commands += [f"update {file} {' '.join(rows)}"] * (values != [GAP])
        script = "\n".join(commands).encode()
        done = subprocess.run(["rrdtool", "-"], input=script, cwd=folder, capture_output=True)
        assert done.stdout.count(b"OK") == len(commands), done.stdout

    def url(self, report, steps, **query):
        report = report.format(site=self.name)
        period = {"cs": self.start, "ce": self.start + STEP * steps}
        return self.web.url("graph.php", c=self.name, g=f"batch_{report}_report", **period, **query)

    def drawn(self, report, steps, **query):
        [table] = self.web.tables(self.url(report, steps, **query))
        return {label: list(column.values())[:steps] for label, column in table.items()}

    def export(self, report, steps, kind):
        [(status, body)] = self.web.fetch(self.url(report, steps, **{kind: 1}))
        assert status == 200
        return body.decode() if kind == "csv" else json.loads(body)

    def texts(self, report, steps):
        """All that the image has in letters, as rrdtool is told it."""
        [(_, body)] = self.web.fetch(self.url(report, steps, debug=3))
        return html.unescape(body.decode())

    def legend(self, report, steps, **query):
        """Its words, as rrdtool lists them beside the image."""
        [(status, body)] = self.web.fetch(self.url(report, steps, verbose=1, **query))
        assert status == 200 and b"\x89PNG" in body
        return b" ".join(re.findall(rb'(?m)^legend\[\d+\] = "(.*)"$', body)).decode().split()


@pytest.fixture
def past(web, request):
    return Past(web, request.node.name[5:40])


def test_the_overview_is_on_the_main_page(web):
    # From the TRUTH.md of the recording.
    web.shows_on_main_page(CLUSTER, "batch_gridengine_jobs", {"Running": 10})


def test_each_graph_of_each_view_has_its_figures(web):
    def read(path):
        return json.loads(web.lab.run("cat", path).stdout)

    truth, urls = cli_metrics(*CHOSEN), {}
    for name in ("gridengine", "gridengine queues", "nvidia"):
        view = read(f"{CONF}/view_{name} on {CLUSTER}.json".replace(" ", "_"))
        shown = web.our_graphs(web.url(tab="v", vn=view["view_name"], r="hour"))
        assert [f"{report}_report" for report in shown] == [item["graph"] for item in view["items"]]
        urls |= shown
    texts = web.lab.run("cat", *(f"{HOME}/graph.d/{name}_report.json" for name in urls)).stdout
    reports = json.loads("[" + texts.replace("\n}\n{", "},{") + "]")
    waiting = dict(zip(urls.values(), reports))

    def wrong():
        """The series that do not end at the true value. Times of polls need only exist."""
        faults = []
        for url, latest in zip(list(waiting), web.latest(*waiting)):
            before = len(faults)
            for series in waiting[url]["series"]:
                value, metric = latest.get(series["label"]), series["metric"]
                timed = metric.endswith(("poll_age", "poll_seconds")) and value is not None
                if not timed and value != pytest.approx(truth[metric]):
                    faults.append((metric, value))
            if len(faults) == before:
                del waiting[url]
        return faults

    try:
        wait_for(lambda: not wrong(), "gmetad to fill its files", timeout=180)
    except TimeoutError:
        assert wrong() == []
    assert {(status, body[:4]) for status, body in web.fetch(*urls.values())} == {(200, b"\x89PNG")}


def test_no_legend_has_thousandths_of_a_job_or_a_second(past):
    past.write(jobs_running=[0.8, 0, 0, 0], jobs_pending=[123456] * 4, poll_seconds=[0.067] * 4)
    assert past.legend("slurm_jobs", 3) == [
        *("Last", "Min", "Avg", "Max"),
        *("Running", "0.0", "0.0", "0.2", "0.8"),
        *("Pending", "123456.0", "123456.0", "123456.0", "123456.0"),
    ]
    assert past.legend("slurm_polls", 3)[-4:] == ["0.07"] * 4
    past.write(memory_used=[1.5 * 2**40] * 4, wait_oldest=[0.067, 90061, 0, 61])
    assert past.legend("slurm_waits", 3)[-4:] == ["0:01:01", "0:00:00", "6:15:30", "25:01:01"]
    assert past.drawn("slurm_waits", 4) == {"Longest": [0.067, 90061, 0, 61]}
    assert past.legend("slurm_memory", 3)[-5:] == ["Booked", *["1.5T"] * 4]


def test_withheld_is_taken_off_free_while_it_is_known(past):
    past.write(gpus_free=[10, 10, 10, GAP], gpus_withheld=[4, 10, GAP, GAP])
    past.write(gpus_used=[6, 6, 6, GAP], gpus_wasted=[2, GAP, 0, GAP])
    assert past.drawn("slurm_gpus", 4) == {
        "Used": [6, 6, 6, GAP],
        "Free": [6, 0, 10, GAP],
        "Withheld": [4, 10, GAP, GAP],
        "Wasted": [2, GAP, 0, GAP],
    }


def test_a_publisher_may_move_and_is_never_counted_twice(past):
    past.write("old", jobs_running=[1, 2, GAP, GAP, GAP])
    past.write("fe80::1", jobs_running=[GAP, 2, 3, GAP, 0])
    past.write("__SummaryInfo__", jobs_running=[1, 4, 3, 0, 0])
    for page in ({}, {"h": "node001"}):
        assert past.drawn("slurm_jobs", 5, **page) == {"Running": [1, 2, 3, GAP, 0]}


def test_cards_that_no_host_reports_are_a_gap(past):
    past.write("__SummaryInfo__", "gpu_", ("sum", "num"), num=["8:2", "0:0", "0:1"])
    assert past.drawn("nvidia_cards", 3) == {"All that answer": [8, GAP, 0]}


def test_the_busiest_users_are_those_of_the_period(past):
    early = {f"user_u{n:03}_cpus_used": [n, n, GAP, GAP] for n in range(120)}
    past.write(**early, user_1000_cpus_used=[GAP, GAP, GAP, 1])
    report = "slurm_cpus_used_by_user_on_{site}"
    assert past.drawn(report, 1) == {f"u{n}": [n] for n in range(112, 120)}
    assert past.legend(report, 1)[-5:] == ["The", "busiest", "8", "of", "120"]
    past.start += 3 * STEP
    assert past.drawn(report, 1) == {"1000": [1]}


def test_the_cluster_shows_what_the_published_users_leave_out(past):
    past.write(user_ann_jobs_pending=[0, 1, GAP], jobs_pending=[10, 11, GAP])
    drawn = past.drawn("slurm_jobs_pending_by_user_on_{site}", 3)
    assert drawn == {"ann": [0, 1, GAP], "Whole cluster": [10, 11, GAP]}


def test_users_who_take_turns_within_a_point_are_not_stacked_above_the_cluster(past):
    past.write(user_ann_gpus_used=[6, GAP] * 60, user_bob_gpus_used=[GAP, 6] * 60)
    past.write(gpus_used=[6] * 120)
    url = past.url("slurm_gpus_used_by_user_on_{site}", 100, flot=1, maxrows=10)
    [(_, body)] = past.web.fetch(url)
    heights = {series["label"]: series["data"][3][1] for series in json.loads(body)}
    assert heights == {"ann": 3, "bob": 3, "Whole cluster": 6}


def test_a_single_poll_is_never_shrunk_since_jobs_may_share_cpus(past):
    past.write(user_ann_cpus_used=[4, 4], user_bob_cpus_used=[4, 4], cpus_used=[4, 4])
    inspected = past.export("slurm_cpus_used_by_user_on_{site}", 2, "flot")
    assert [series["data"][0][1] for series in inspected] == [4, 4, 4]


def test_each_account_has_its_share_beside_its_use(past):
    past.write(**{"account_a.b_share_used": [70], "account_a.b_share_allowed": [25]})
    drawn = past.drawn("slurm_shares_on_{site}", 1)
    assert drawn == {"a.b used": [70], "a.b share": [25]}


def test_a_graph_without_files_says_so(past):
    for report in ("slurm_jobs", "slurm_cpus_used_by_user_on_{site}"):
        assert past.legend(report, 4) == ["No", "figures", "in", "this", "period"]


def test_a_period_that_is_all_outage_says_so(past):
    past.write(jobs_running=[GAP] * 4, wait_oldest=[GAP] * 4)
    for report in ("slurm_jobs", "slurm_waits"):
        assert past.legend(report, 3) == ["No", "figures", "in", "this", "period"]


def test_a_legend_leaves_out_what_was_never_known_in_the_period(past):
    past.write(gpus_used=[GAP] * 4, gpus_free=[0] * 4, gpus_wasted=[GAP] * 4)
    assert past.legend("slurm_gpus", 3) == ["Last", "Min", "Avg", "Max", "Free", *["0.0"] * 4]


def test_a_period_without_figures_is_an_empty_table(past):
    past.write(jobs_running=[GAP] * 4, queue_a_cpus_used=[GAP] * 4)
    for report, header in [
        ("slurm_jobs", "Timestamp,Running\n"),
        ("slurm_nodes", "Timestamp\n"),
        ("slurm_cpus_used_by_queue_on_{site}", "Timestamp\n"),
    ]:
        assert past.export(report, 3, "csv") == header
        assert past.export(report, 3, "json") == []
        [inspected] = past.export(report, 3, "flot")
        assert re.fullmatch(r"slurm .*: no figures in this period", inspected["graph_title"])


def test_json_has_plain_labels_and_null_for_a_gap(past):
    past.write(wait_oldest=[7, GAP, 0], wait_p90=[5, GAP, 0])
    longest, p90 = past.export("slurm_waits", 3, "json")
    assert (longest["metric_name"], p90["metric_name"]) == ("Longest", "90th percentile")
    assert longest["datapoints"][:3] == [
        [value, past.start + STEP * step] for step, value in enumerate([7, None, 0], 1)
    ]


INSPECT = """<script>
addEventListener("load", () => setTimeout(() => {
  const draw = $.plot;
  $.plot = Object.assign((...given) => {
    const plot = draw(...given), tops = {};
    for (const {label, datapoints: {points, pointsize}} of plot.getData())
      tops[label] = points.filter((_, index) => index %% pointsize == 1);
    document.body.dataset.tops = (document.body.dataset.tops || "") + JSON.stringify(tops) + "\\n";
    return plot;
  }, draw);
  %s.forEach((query, index) => setTimeout(() => inspectGraph(query), 2000 * index));
}, 1000));
</script>"""


def test_inspect_draws_the_same_picture(past):
    past.write(wait_oldest=[767, 767, GAP, 9, 9], wait_p90=[700, 700, GAP, 8, 8])
    past.write(jobs_running=[3, 3, GAP, 1, 1], jobs_pending=[2, 2, GAP, 4, 4])
    metric = past.url("", 5).replace("g=batch__report", "h=head&m=batch_slurm_wait_oldest")
    urls = [past.url("slurm_waits", 5), past.url("slurm_jobs", 5), metric]
    hook = f"{HOME}/templates/default/user_header.tpl"
    script = INSPECT % json.dumps([url.partition("?")[2] for url in urls])
    # In a template, only a brace before a space is plain text.
    past.web.lab.run("tee", hook, input=script.replace("{", "{ "))
    try:
        page = past.web.browse(past.web.url(tab="v", vn="default"))
    finally:
        past.web.lab.run("rm", hook)
    lines = lxml.html.fromstring(page).body.get("data-tops").splitlines()
    tops = {
        label.strip(): [height for height, _ in itertools.groupby(heights)][:3]
        for line in lines
        for label, heights in json.loads(line).items()
    }
    assert tops == {
        "Longest": [767, GAP, 9],
        "90th percentile": [700, GAP, 8],
        "Running": [3, GAP, 1],
        "Pending": [3 + 2, GAP, 1 + 4],
        "batch_slurm_wait_oldest": [767, GAP, 9],
    }


def test_names_are_spelt_as_the_scheduler_spells_them(past):
    past.write(**{f"queue_{safe(name)}_cpus_used": [2] for name in ODD_QUEUES})
    report = "slurm_cpus_used_by_queue_on_{site}"
    french, spaced, odd = ODD_QUEUES
    assert {one["metric_name"] for one in past.export(report, 1, "json")} == set(ODD_QUEUES)
    assert past.drawn(report, 1).keys() == {french, spaced, f"'{odd}"}
    legend = " ".join(past.legend(report, 1))
    assert f"{french} 2.0" in legend and f"{spaced} 2.0" in legend
    assert '=a,"b":’$(c)’ 100%∖l<i> 2.0' in legend  # noqa: RUF001
    titles = (
        past.texts(name[6:], 1)
        for name in past.reports
        if name.startswith("batch_slurm_queue__") and "_cpus_" in name
    )
    assert any(f" {french} CPUs last" in text for text in titles)


def test_a_user_who_came_later_is_spelt_rightly_or_keeps_the_metrics_name(past):
    users = ("ann_lee@example.org", "AD\\bob", "o'brien", "zoë")
    past.write(**{f"user_{safe(user)}_cpus_used": [1] for user in users})
    drawn = past.drawn("slurm_cpus_used_by_user_on_{site}", 1)
    assert drawn.keys() == {*users[:3], safe("zoë")}


def test_each_graph_by_queue_ranks_by_what_it_draws(past):
    past.write(**{f"queue_q{n}_cpus_used": [10 - n] for n in range(9)})
    past.write(**{f"queue_q{n}_wait_oldest": [n] for n in range(9)})
    assert "q8" not in past.drawn("slurm_cpus_used_by_queue_on_{site}", 1)
    assert past.drawn("slurm_wait_oldest_by_queue_on_{site}", 1)["q8"] == [8]


def test_the_axis_of_waits_is_in_minutes_or_hours(past):
    past.write(wait_oldest=[1800, 1800, 1800, 36000])
    for steps, unit, peak in [(1, "minutes", 30), (4, "hours", 10)]:
        assert f"--vertical-label {unit} " in past.texts("slurm_waits", steps)
        [(_, body)] = past.web.fetch(past.url("slurm_waits", steps, verbose=1))
        assert peak <= float(re.search(rb"value_max = (\S+)", body)[1]) < 2 * peak


def test_a_gpu_types_withheld_cards_are_not_free(past):
    past.write(gputype_any_gpus_free=[8], gputype_any_gpus_withheld=[4])
    assert past.drawn("slurm_gputype_any_gpus", 1) == {"Free": [4], "Withheld": [4]}


def test_faulty_cards_are_drawn_and_unknown_health_is_a_gap(past):
    past.write(gpus_faulty=[0, 2, GAP])
    assert past.drawn("slurm_faulty", 3) == {"Faulty": [0, 2, GAP]}


def test_health_tells_a_failing_collector_from_a_stopped_one(past):
    past.write(poll_ok=[1, 0, GAP, GAP])
    assert past.drawn("slurm_health", 4) == {
        "Polls succeed": [1, 0, 0, 0],
        "Polls fail": [0, 1, 0, 0],
        "Not reporting": [0, 0, 1, 1],
    }
