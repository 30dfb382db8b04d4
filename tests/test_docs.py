import re
import textwrap

import docutils.core
import docutils.nodes
import pytest

from gmond_batch import backends
from gmond_batch.cli import COMMANDS
from gmond_batch.commands.live import Live
from tests import reference
from tests.support import ROOT, cli, settings, stand_in, values

PAGES = [ROOT / "README.rst", *sorted((ROOT / "docs").glob("*.rst"))]


@pytest.mark.golden
@pytest.mark.parametrize("page", [reference.metrics, reference.settings])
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
    assert page == PAGES[0] or f"docs/{page.name}" in PAGES[0].read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manuals_flags_exist(command):
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    lines = re.findall(rf"gmond-batch {command}\b([^#`\n]*)", text)
    used = {flag for line in lines for flag in re.findall(r"--[a-z-]+", line)}
    assert used <= set(re.findall(r"--[a-z-]+", cli(command, "--help").stdout))


def test_the_example_backend_works(tmp_path):
    page = (ROOT / "docs/adding-a-scheduler.rst").read_text()
    example = {}
    exec(textwrap.dedent(page.partition(".. code:: python")[2].partition("\nRules")[0]), example)
    stand_in(tmp_path, "jobs", "echo 1 ann short 4 run; echo 2 bob short 8 wait; echo garbage")
    chosen = settings(path=tmp_path)
    snapshot = example["Tiny"](Live(chosen), chosen).poll(backends.Scope())
    found = values("tiny", snapshot)
    assert (found["queue_short_cpus_used"], found["cpus_pending"], snapshot.skipped) == (4, 8, 1)
