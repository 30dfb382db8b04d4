import json
import re
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gmond_batch import backends
from gmond_batch.metrics.cards import CARD_STATS, HOST_STATS
from gmond_batch.metrics.catalogue import STATS
from gmond_batch.metrics.samples import named, samples
from gmond_batch.metrics.stat import Level, Sample
from gmond_batch.metrics.topics import trouble
from gmond_batch.model import Cause, Job, JobState, Node, NodeState, Queue, Snapshot
from gmond_batch.poller import Health, Poller
from gmond_batch.prometheus.text import render
from tests.support import FIXTURES, ROOT, replay, settings, subset

RULES = ROOT / "prometheus"
ODD_NAMES = ['say "hi"\\', "a\nb", "a\\nb", "\x1b[2J", "caf\udce9", "队列", "a b", "a_b"]

CLUSTER = Snapshot(
    taken=1000,
    jobs=[
        Job("1", JobState.RUNNING, "u1", ("a",), cpus=4, gpus=1, account="x"),
        Job(
            "2",
            JobState.PENDING,
            "u2",
            ("a", "b"),
            2,
            tasks=5,
            cause=Cause.CAPACITY,
            eligible=400,
            gpus=0,
        ),
        Job("3", JobState.PENDING, "u2", ("b",), 1, cause=Cause.BROKEN, gpus=0),
    ],
    nodes=[
        Node("n1", NodeState.BUSY, 4, 4, 0, 3, 1, 2, memory=2**30, memory_used=2**20),
        Node("n2", NodeState.DOWN, 8, 0, 0, 0, 0, 0),
    ],
    queues=[Queue("a", True, True, nodes=("n1", "n2")), Queue("b", True, False, nodes=("n1",))],
)


def parsed(found):
    """Each series as `name` or `name:value,value`, with its labels in the order of their names."""
    series = [s for family in text_string_to_metric_families(render(found)) for s in family.samples]
    keys = [f"{s.name}:{','.join(v for _, v in sorted(s.labels.items()))}" for s in series]
    assert len(set(keys)) == len(keys), "node_exporter refuses a file that repeats a series"
    return {key.removeprefix("batch_").rstrip(":"): s.value for key, s in zip(keys, series)}


def every_stat():
    found = [
        sample
        for key, stat in STATS.items()
        for level in stat.levels
        for sample in named("slurm", level, {key: 1}, "x")
    ]
    found += [Sample("", 1, stat, "slurm", stat.levels[0], "x") for stat in trouble.STATS]
    for index, stats in [("", HOST_STATS), ("0", CARD_STATS)]:
        for stat in stats.values():
            value = "x" if stat.type == "string" else 1
            found.append(Sample("", value, stat, "nvidia", Level.CARD, index))
    return found


def odd_names():
    return [s for name in ODD_NAMES for s in named("slurm", Level.QUEUE, {"jobs_running": 1}, name)]


def demo():
    chosen, found = settings(demo="yes", top_users=5, top_accounts=5), []
    for name, backend in backends.connect(chosen).items():
        outcome, health = Poller(name, backend, chosen).poll(), Health(name)
        assert outcome.ok, outcome.error
        health.note(outcome)
        found += [*health.samples(outcome.ended), *outcome.samples]
    return found


def test_a_cluster():
    expected = {
        "jobs:slurm,running": 1,
        "jobs:slurm,pending": 6,
        "pending_jobs:capacity,slurm": 5,
        "pending_jobs:broken,slurm": 1,
        "wait_oldest_seconds:slurm": 600,
        "cpus:slurm,unavailable": 8,
        "pending_cpus:slurm": 11,
        "gpus:slurm,free": 2,
        "stranded_gpus:slurm": 2,
        "configured_memory_bytes:slurm": 2**30,
        "nodes:slurm,down": 1,
        "queue_jobs:b,slurm,pending": 6,
        "queue_configured_cpus:a,slurm": 12,
        "queue_open:b,slurm": 0,
        "user_cpus:slurm,used,u1": 4,
        "account_gpus:x,slurm,used": 1,
    }
    found = parsed(samples("slurm", CLUSTER, settings(top_users=2, top_accounts=2)))
    assert subset(found, expected) == expected


def test_the_sum_of_a_name_is_the_whole():
    found = parsed(samples("slurm", CLUSTER, settings(top_users=2)))
    wholes = {"jobs": 7, "pending_jobs": 6, "cpus": 12, "gpus": 3, "nodes": 2, "user_jobs": 7}
    sums = {name: sum(v for k, v in found.items() if k.startswith(f"{name}:")) for name in wholes}
    assert sums == wholes


def test_what_is_unknown_has_no_series():
    hidden = Snapshot(1000, nodes=CLUSTER.nodes, queues=CLUSTER.queues)
    found = parsed(samples("slurm", hidden, settings()))
    assert found["cpus:slurm,used"] == 4
    assert not [name for name in found if "jobs" in name or "wait" in name]
    assert parsed(Health("torque").samples(0)) == {"poll_ok:torque": 0}
    assert render([]) == ""


def test_cards_are_in_base_units():
    snapshot = replay("nvidia", {"cards": FIXTURES / "nvidia/driver-384.xml"})
    found = samples("nvidia", snapshot, settings())
    expected = {
        "nvidia_cards": 3,
        "nvidia_utilization_ratio:0": 0.97,
        "nvidia_memory_used_bytes:0": 9001 * 2**20,
        "nvidia_bar1_size_bytes:1": 256 * 2**20,
        "nvidia_sm_clock_hertz:0": 1327e6,
        "nvidia_power_watts:0": 187.93,
        "nvidia_power_watts:1": None,
        "nvidia_corrected_errors_total:0": 12,
        "nvidia_driver_info:384.81": 1,
    }
    assert subset(parsed(found), expected) == expected
    assert re.search(r'card_info\{gpu="1",.*type="Quadro P600".*\} 1', render(found))
    assert "# TYPE batch_nvidia_corrected_errors_total counter" in render(found)


def test_each_number_has_one_series_and_aliases_have_none():
    assert any(sample.level is Level.ALIAS for sample in demo())
    for found in (demo(), every_stat()):
        numbers = [s for s in found if s.level is not Level.ALIAS and s.stat.type != "string"]
        assert len([key for key in parsed(found) if "_info:" not in key]) == len(numbers)


def test_names_stay_text_and_distinct():
    found = parsed(odd_names())
    assert len(found) == len(ODD_NAMES)
    assert {'queue_jobs:say "hi"\\,slurm,running', "queue_jobs:队列,slurm,running"} <= found.keys()
    assert all(line.isprintable() for line in render(odd_names()).split("\n"))


def test_the_rules_and_the_manuals_queries_use_only_names_that_exist():
    exported = {"batch_" + key.partition(":")[0] for key in parsed(every_stat())}
    texts = [RULES / "alerts.yml", ROOT / "docs/prometheus.rst"]
    used = set(re.findall(r"\bbatch_\w+", "".join(path.read_text() for path in texts)))
    assert {name for name in used if not name.endswith("_")} <= exported


@pytest.mark.needs("promtool")
def test_the_manuals_queries_are_valid(tmp_path):
    examples = (ROOT / "docs/prometheus.rst").read_text().partition("\nQueries\n")[2]
    queries = re.findall(r"(?m)^    #.*\n((?:    [^#].*\n)+)", examples)
    rules = [{"record": f"example:{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "manual", "rules": rules}]}))
    assert len(queries) == examples.count("    # ") > 0
    assert f"SUCCESS: {len(queries)} rules" in promtool("check", "rules", tmp_path / "rules")


def promtool(*arguments, text=""):
    done = subprocess.run(
        ["promtool", *arguments], input=text.encode(), cwd=RULES, capture_output=True
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


@pytest.mark.needs("promtool")
@pytest.mark.parametrize("source", [demo, every_stat, odd_names])
def test_promtool_accepts_the_text(source):
    assert promtool("check", "metrics", text=render(source())) == ""
