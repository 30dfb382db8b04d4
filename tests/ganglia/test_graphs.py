import dataclasses
import json
import os
import re
import shutil

import pytest

from gmond_batch.charts.kinds import SUBJECT_COLOURS
from gmond_batch.ganglia import graphs
from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.names import safe
from gmond_batch.metrics.samples import samples
from gmond_batch.metrics.stat import Colour
from gmond_batch.metrics.sums import sums
from gmond_batch.model import Reservation
from tests import needs
from tests.ganglia.clusters import cluster, everything
from tests.support import FIXTURES, cli, cli_metrics, settings

ODD_NAMES = ["all.q", "a b", "a_b", "../x", "'; rm $(x) :\\", "队列", "q" * 300, ""]


def views(snapshot, name="lab", **params):
    return graphs.all_views("slurm", snapshot, sums(snapshot), name, settings(**params))


def written(snapshot, name="lab"):
    pairs = [f for view in views(snapshot, name) for f in graphs.files(view, name)]
    assert len(dict(pairs)) == len(pairs), "two files have one name"
    return {path: json.loads(content) for path, content in pairs}


def read(folder):
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


def titles(snapshot):
    return [report.title for report in views(snapshot)[0].reports]


@pytest.mark.parametrize("params", [{"server": "other"}, {"env": "SLURM_CONF=/etc/other.conf"}])
def test_another_server_with_the_same_nodes_is_not_a_renamed_cluster(params):
    assert views(cluster(), "new")[0].origin == views(cluster())[0].origin
    assert views(cluster(), "new", **params)[0].origin != views(cluster())[0].origin


def test_another_clusters_recording_in_the_same_folder_is_not_a_renamed_cluster():
    [node] = cluster().nodes
    larger = dataclasses.replace(cluster(), nodes=[node, dataclasses.replace(node, name="z")])
    assert views(larger)[0].origin == views(cluster())[0].origin
    assert views(larger, replay="rec")[0].origin != views(cluster(), replay="rec")[0].origin


def test_the_overview():
    assert [title.removeprefix("slurm ") for title in titles(cluster())] == [
        *("jobs", "pending jobs by cause", "waits for room", "CPUs", "GPUs", "nodes"),
        "utilization",
        *("CPUs used by queue", "pending jobs by queue", "longest wait by queue"),
        *("collector health", "poll times"),
    ]


def all_views(snapshot, **params):
    found = views(snapshot, **params)
    return {view.name: [report.title for report in view.reports] for view in found}


def test_a_cluster_that_has_everything():
    found = all_views(everything(), top_users=1, top_accounts=1)
    assert found.pop("slurm on lab")[6:14] == [
        *("slurm utilization", "slurm memory", "slurm jobs submitted and started"),
        *("slurm how jobs end", "slurm nodes that fail their jobs"),
        *("slurm booked GPUs not seen at work", "slurm faulty GPUs", "slurm reserved slots"),
    ]
    tops = ("CPUs used", "GPUs used", "pending jobs", "wasted GPUs")
    assert found == {
        "slurm queues on lab": ["a jobs", "a pending jobs by cause", "a CPUs", "a GPUs"],
        "slurm GPU types on lab": ["1g.5gb GPUs", "any GPUs"],
        "slurm licences on lab": [
            f"{safe('solver@flex')[:10]}..{safe('solver@flex')[-8:]} licences"
        ],
        "slurm users on lab": [f"slurm {top} by user" for top in tops],
        "slurm accounts on lab": [f"slurm {top} by account" for top in (*tops, "fair share")],
        "slurm server on lab": [
            *("slurm scheduling cycles", "slurm depth of backfill", "slurm server threads"),
            *("slurm messages that wait to be sent", "slurm duty cycle"),
        ],
    }


def test_users_are_drawn_if_they_are_published_though_none_has_a_job_now():
    assert list(all_views(cluster())) == ["slurm on lab", "slurm queues on lab"]
    idle = dataclasses.replace(cluster(), jobs=[])
    assert list(all_views(idle, top_users=1, top_accounts=1))[2:] == [
        *("slurm users on lab", "slurm accounts on lab")
    ]


def test_waste_and_fair_share_are_drawn_though_this_poll_has_no_figure_of_them():
    idle = dataclasses.replace(cluster(), jobs=[], shares=everything().shares)
    found = all_views(idle, top_accounts=1, gmetad="localhost")
    assert {"slurm booked GPUs not seen at work", "slurm faulty GPUs"} < set(found["slurm on lab"])
    assert found["slurm accounts on lab"][-2:] == [
        *("slurm wasted GPUs by account", "slurm fair share by account")
    ]


def test_only_what_the_cluster_has():
    without = written(cluster(gpus=0))
    assert "gpus" not in json.dumps([(path, f.get("series")) for path, f in without.items()])
    assert "queue" not in json.dumps(written(cluster(queues=())))
    maui = dataclasses.replace(cluster(), reservations=[Reservation("r", ("a",), 2, 1)])
    assert "slurm reserved slots" in titles(maui)


def test_hidden_jobs_get_the_same_graphs():
    assert written(dataclasses.replace(cluster(), jobs=None)) == written(cluster())


def test_a_hundred_queues():
    queues = [f"q{i:02}" for i in range(100)]
    overview, details = views(cluster(queues))
    busiest = next(r for r in overview.reports if r.title.endswith("CPUs used by queue"))
    assert {s.label: s.colour for s in busiest.series} == dict(zip(queues[-8:], SUBJECT_COLOURS))
    assert len(details.reports) == 400


def test_a_state_has_one_colour_and_no_queue_has_it():
    assert len({*SUBJECT_COLOURS} - {colour.value for colour in Colour}) == 8
    checked = set()
    for view in views(cluster()):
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
        assert content["report_name"].isidentifier(), "it names a PHP function"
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
    assert all(
        re.fullmatch(r"batch_(torque|openpbs|htcondor)_queue_.*pus_free", name) for name in missing
    )


def test_a_failed_poll_leaves_the_files_alone(tmp_path):
    recording, out = shutil.copytree(FIXTURES / "slurm-22.05", tmp_path / "slurm"), tmp_path / "web"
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


def test_another_users_link_in_the_folder_is_not_followed(tmp_path):
    needs.require("bare")
    for name in ("web", "private"):
        (tmp_path / name).mkdir()
    (tmp_path / "web/graph.d").symlink_to(tmp_path / "private")
    os.lchown(tmp_path / "web/graph.d", 33, 33)
    done = cli("graphs", tmp_path / "web", "--demo", "--backend", "slurm", "--cluster", "lab")
    assert done.returncode == 1 and "another user's symbolic link" in done.stderr
    assert not list((tmp_path / "private").iterdir())


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("", "give --install, or a DIR"),
        ("--install --format grafana", "needs a DIR"),
        ("--install --user nobody", "gives up root"),
        ("web --dry-run", "go with --install"),
    ],
)
def test_flags_that_do_not_go_together(tmp_path, words, advice):
    done = cli("graphs", "--root", tmp_path, *words.split(), cwd=tmp_path)
    assert done.returncode == 2 and advice in done.stderr
    assert not list(tmp_path.iterdir())
