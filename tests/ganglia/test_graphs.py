import dataclasses
import json
import re
import shutil

import lxml.html
import pytest

from gmond_batch.commands.recording import DEMO
from gmond_batch.ganglia import graphs
from gmond_batch.metrics.colours import COLOURS, Colour
from gmond_batch.metrics.samples import samples
from gmond_batch.model import Job, JobState, Node, NodeState, Queue, Reservation, Snapshot
from tests.lab.ganglia import Gmetad, Gmond
from tests.lab.web import HOME, Web
from tests.support import cli, cli_metrics, settings, wait_for

ODD_NAMES = ["all.q", "a b", "a_b", "../x", "'; rm $(x) :\\", "队列", "q" * 300, ""]


def cluster(queues=("a",), gpus=2):
    """Each queue is busier than the one before."""
    return Snapshot(
        taken=0,
        jobs=[Job("1", JobState.RUNNING, "u", (q,), i + 1) for i, q in enumerate(queues)],
        nodes=[Node("n", NodeState.BUSY, 8, 1, 7, gpus, 0, gpus)],
        queues=[Queue(name, nodes=("n",)) for name in queues],
    )


def written(snapshot, name="lab"):
    pairs = [f for view in graphs.views("slurm", snapshot, name) for f in graphs.files(view, name)]
    assert len(dict(pairs)) == len(pairs), "two files have one name"
    return {path: json.loads(content) for path, content in pairs}


def read(folder):
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


def titles(snapshot):
    return [report.title for report in graphs.views("slurm", snapshot, "lab")[0].reports]


def test_the_overview():
    assert [title.removeprefix("slurm ") for title in titles(cluster())] == [
        *("jobs", "pending jobs by cause", "waits for room", "CPUs", "GPUs", "nodes"),
        *("CPUs used by queue", "pending jobs by queue", "longest wait by queue"),
        *("collector health", "poll times"),
    ]


def test_only_what_the_cluster_has():
    assert "gpus" not in json.dumps(written(cluster(gpus=0)))
    assert "queue" not in json.dumps(written(cluster(queues=())))
    maui = dataclasses.replace(cluster(), reservations=[Reservation("r", ("a",), 2, 1)])
    assert "slurm reserved slots" in titles(maui)


def test_hidden_jobs_get_the_same_graphs():
    assert written(dataclasses.replace(cluster(), jobs=None)) == written(cluster())


def test_a_hundred_queues():
    queues = [f"q{i:02}" for i in range(100)]
    overview, details = graphs.views("slurm", cluster(queues), "lab")
    shared = [report for report in overview.reports if report.title.endswith("8 busy queues")]
    assert len(shared) == 3
    for report in shared:
        assert {s.label: s.colour for s in report.series} == dict(
            zip(queues[-8:], graphs.QUEUE_COLOURS)
        )
    assert len(details.reports) == 300


def test_a_state_has_one_colour_and_no_queue_has_it():
    assert len({*graphs.QUEUE_COLOURS} - {colour.value for colour in Colour}) == 8
    checked = set()
    for view in graphs.views("slurm", cluster(), "lab"):
        for series in (s for r in view.reports if "by_queue" not in r.name for s in r.series):
            key = "_".join(series.metric.split("_")[-2:])
            if key in COLOURS and not key.startswith("wait_"):
                assert series.colour == COLOURS[key].value
                checked.add(key)
    assert {"jobs_running", "pending_broken", "gpus_stranded", "nodes_down"} < checked


@pytest.mark.parametrize("name", ["My Cluster", *ODD_NAMES])
def test_no_name_reaches_a_path_or_ganglia_webs_shell(name):
    snapshot = cluster(ODD_NAMES)
    published = {sample.name for sample in samples("slurm", snapshot, settings())}
    for path, content in written(snapshot, name).items():
        assert re.fullmatch(r"(graph\.d|views)/[\w.-]{1,250}", path, re.ASCII)
        if "view_name" in content:
            assert re.fullmatch(r"[\w -]+", content["view_name"], re.ASCII)
            assert {item["cluster"] for item in content["items"]} == {name}
            continue
        for text in [content["title"], *(series["label"] for series in content["series"])]:
            assert re.fullmatch(r"[\w ,.-]+", text, re.ASCII)
        metrics = {series["metric"] for series in content["series"]}
        assert all(metric in published for metric in metrics if "_queue_" in metric)


def test_two_clusters_can_share_a_web_server():
    one, other = written(cluster(["a", "b"]), "x.1"), written(cluster(["b", "c"]), "x/1")
    assert all(one[path] == other[path] for path in one.keys() & other.keys())


# The command


def test_every_graph_of_the_demo_draws_metrics_that_exist(tmp_path):
    (tmp_path / "gmond.conf").write_text('cluster { name = "Big Iron" }')
    done = cli("graphs", tmp_path / "new/web", "--demo", "--gmond-conf", tmp_path / "gmond.conf")
    assert done.returncode == 0, done.stderr
    reports, views = read(tmp_path / "new/web/graph.d"), read(tmp_path / "new/web/views")
    items = [item for view in views.values() for item in view["items"]]
    assert sorted(item["graph"] for item in items) == sorted(reports)
    assert {item["cluster"] for item in items} == {"Big Iron"}
    assert all(f"  {view['view_name']} (" in done.stdout for view in views.values())
    drawn = {series["metric"] for report in reports.values() for series in report["series"]}
    missing = drawn - cli_metrics("--demo").keys()
    # Queues that own no nodes have nothing free.
    assert all(re.fullmatch(r"batch_(torque|openpbs)_queue_.*pus_free", name) for name in missing)


def test_a_failed_poll_leaves_the_files_alone(tmp_path):
    recording, out = shutil.copytree(DEMO / "slurm", tmp_path / "slurm"), tmp_path / "web"
    assert cli("graphs", out, "--replay", recording, "--cluster", "lab").returncode == 0
    before = read(out / "views")
    (recording / "sinfo.txt").unlink()
    done = cli("graphs", out, "--replay", recording, "--cluster", "lab")
    assert (done.returncode, done.stdout) == (1, "")
    assert "sinfo.txt" in done.stderr
    assert read(out / "views") == before


def test_without_a_gmond_conf_it_asks_for_the_clusters_name(tmp_path):
    done = cli("graphs", tmp_path / "web", "--demo", "--gmond-conf", tmp_path / "none.conf")
    assert done.returncode == 2 and "none.conf" in done.stderr
    assert not (tmp_path / "web").exists()


def test_a_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "web").write_text("mine")
    done = cli("graphs", tmp_path / "web", "--demo", "--cluster", "lab")
    assert done.returncode == 1 and "cannot make" in done.stderr
    assert (tmp_path / "web").read_text() == "mine"


# The real thing


@pytest.mark.needs("ganglia", "web")
def test_each_graph_has_its_data_in_a_browser(host, site):
    """Grid Engine, since its queues have dots in their names."""
    chosen, out = "gridengine,nvidia", host.folder / "out"
    gmond = Gmond(host, cluster="Big Iron").add_module(site, backend=chosen, demo="yes")
    with gmond.start(), Gmetad(gmond).start() as gmetad, Web(gmetad) as web:
        assert web.fetch(web.url())[0][0] == 500, "the package works: the manual can be shorter"
        web.mend()
        web.mend()
        advice = cli(
            "graphs", out, "--gmond-conf", gmond.conf, "--demo", "--backend", chosen
        ).stdout
        host.run("sh", "-e", input="\n".join(re.findall(r"(?m)^  install .*", advice)))

        reports, truth = read(out / "graph.d"), cli_metrics("--demo", "--backend", chosen)
        urls = {}
        for view in read(out / "views").values():
            address = web.url(tab="v", vn=view["view_name"], r="hour")
            wait_for(lambda a=address: b"</html>" in web.fetch(a)[0][1].lower(), "a whole page")
            images = lxml.html.fromstring(web.browse(address)).xpath("//*[@id='view_graphs']//img")
            shown = {re.search(r"\bg=([^&]+)", i.get("src"))[1]: i.get("src") for i in images}
            assert list(shown) == [item["graph"] for item in view["items"]]
            urls |= {name: web.url().rstrip("?") + source for name, source in shown.items()}
        assert urls.keys() == reports.keys()

        def wrong():
            """The series that do not end at the true value. Times of polls need only exist."""
            faults = []
            for name, history in zip(list(urls), web.history(*urls.values())):
                for series in reports[name]["series"]:
                    value, metric = history.get(series["label"], [None])[-1], series["metric"]
                    timed = metric.endswith(("poll_age", "poll_seconds")) and value is not None
                    if not timed and value != pytest.approx(truth[metric]):
                        faults.append((metric, value))
            return faults

        try:
            wait_for(lambda: not wrong(), "gmetad to fill its files", timeout=180)
        except TimeoutError:
            assert wrong() == []
        for status, body in web.fetch(*urls.values()):
            assert (status, body[:4]) == (200, b"\x89PNG")
        pages = [web.url(c="Big Iron"), web.url(c="Big Iron", h="head.lab.test")]
        for status, body in web.fetch(*pages):
            assert status == 200 and b"batch_gridengine_jobs_running" in body


@pytest.mark.needs("ganglia", "web")
def test_a_lost_scheduler_leaves_a_gap_and_no_zeros(host, site):
    recording = shutil.copytree(DEMO / "slurm", host.folder / "slurm")
    cli("graphs", host.folder / "out", "--replay", recording, "--cluster", "lab")
    gmond = Gmond(host).add_module(site, backend="slurm", replay=recording)
    with gmond.start(), Gmetad(gmond).start() as gmetad, Web(gmetad) as web:
        web.mend()
        host.run("cp", "-r", host.folder / "out/graph.d", HOME)

        def history(report, label):
            name = f"batch_slurm_{report}_report"
            url = web.url("graph.php", c="lab", g=name, cs="-600s", ce="now")
            return web.history(url)[0].get(label, [])

        wait_for(lambda: any(history("cpus", "Free")), "the first values", timeout=180)
        (recording / "sinfo.txt").unlink()
        # Far longer than the last figures stand.
        wait_for(lambda: history("health", "Last poll succeeded")[-6:] == [0] * 6, "a fault", 180)
        assert 0 not in history("cpus", "Free")
