import importlib
import re
import textwrap

import docutils.core
import docutils.nodes
import pytest

from gmond_batch import backends
from gmond_batch.cli import COMMANDS
from gmond_batch.ganglia import describe
from gmond_batch.metrics.catalogue import STATS
from gmond_batch.metrics.samples import samples
from gmond_batch.metrics.subject import Topic
from gmond_batch.metrics.sums import sums
from gmond_batch.model import Job, JobState, Queue, Snapshot
from gmond_batch.prometheus import text as prometheus
from gmond_batch.runner.live import Live
from tests import reference
from tests.support import ROOT, cli, settings, stand_in, values

PAGES = [ROOT / f"{name}.rst" for name in ("README", "CHANGELOG", "CONTRIBUTING")]
PAGES += sorted((ROOT / "docs").glob("*.rst"))


@pytest.mark.golden
@pytest.mark.parametrize("page", [reference.metrics, reference.series, reference.settings])
def test_the_reference_is_not_stale(golden, page):
    golden(ROOT / f"docs/{page.__name__}.rst", page())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_valid_and_its_links_lead_somewhere(page):
    strict = {"halt_level": 2, "syntax_highlight": "none"}
    tree = docutils.core.publish_doctree(page.read_text(), settings_overrides=strict)
    targets = [
        node.get("refuri") or node.get("uri") for node in tree.findall(docutils.nodes.Element)
    ]
    local = [target for target in targets if target and ":" not in target]
    assert [target for target in local if not (page.parent / target).exists()] == []


def test_the_readme_leads_to_every_page():
    links = re.findall(r"<([\w/.-]+)>`_", PAGES[0].read_text())
    assert [page.name for page in PAGES[1:] if str(page.relative_to(ROOT)) not in links] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manuals_flags_exist(command):
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    lines = re.findall(rf"gmond-batch {command}\b([^#`\n]*)", text)
    used = {flag for line in lines for flag in re.findall(r"--[a-z-]+", line)}
    assert used <= set(re.findall(r"--[a-z-]+", cli(command, "--help").stdout))


def example_on(page):
    code = re.search(r"\.\. code:: python\n((?:\n|    .*\n)+)", (ROOT / "docs" / page).read_text())
    names = {}
    exec(textwrap.dedent(code[1]), names)
    return names


def test_the_api_page_and_all_agree():
    sections = re.split(r"(?m)^(gmond_batch[\w.]*)\n-+$", (ROOT / "docs/api.rst").read_text())[1:]
    assert sections
    for module, text in zip(sections[::2], sections[1::2]):
        terms = re.findall(r"(?m)^``.*\n(?=    )", text)
        listed = {name for term in terms for name in re.findall(r"(?:^|, )``(\w+)", term)}
        assert listed == set(importlib.import_module(module).__all__), module


def test_the_example_stat_works(monkeypatch):
    example = example_on("adding-a-stat.rst")
    (stat,) = example["STATS"]
    monkeypatch.setitem(STATS, stat.key, stat)
    jobs = [Job("1", JobState.RUNNING, "u", ("a",), cpus, gpus=0) for cpus in (4, 64)]
    snapshot = Snapshot(0, jobs=jobs, queues=[Queue("a"), Queue("b")])
    summed = sums(snapshot, [Topic(example["STATS"], example["compute"])])
    found = samples("x", snapshot, settings(), summed)
    assert {sample.name: sample.value for sample in found} == {
        "batch_x_cpus_widest": 64,
        "batch_x_queue_a_cpus_widest": 64,
        "batch_x_queue_b_cpus_widest": 0,
    }
    assert describe.descriptor(found[0])["format"] == "%.0f"
    assert 'batch_queue_widest_job_cpus{queue="a",scheduler="x"} 64' in prometheus.render(found)
    assert "cpus_widest" in reference.metrics()


def test_the_example_backend_works(tmp_path):
    example = example_on("adding-a-scheduler.rst")
    stand_in(tmp_path, "jobs", "echo 1 ann short 4 run; echo 2 bob short 8 wait; echo garbage")
    chosen = settings(path=tmp_path)
    snapshot = example["Tiny"](Live(chosen), chosen).poll(backends.Scope())
    found = values("tiny", snapshot)
    assert (found["queue_short_cpus_used"], found["cpus_pending"], snapshot.skipped) == (4, 8, 1)
