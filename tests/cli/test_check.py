"""The figures are those of fixtures/slurm-22.05/TRUTH.md."""

import json
import re
import shutil

import pytest

from gmond_batch.answers import check as answer
from gmond_batch.metrics.samples import samples
from gmond_batch.model import Node, NodeState, Snapshot
from gmond_batch.model.cards import CardHealth, Gpu, NodeCards
from gmond_batch.poller import Outcome
from gmond_batch.runner.recording import DEMO
from gmond_batch.settings import Settings
from gmond_batch.views import nagios
from tests.support import FIXTURES, cli, stand_in
from tests.views.support import backend

SLURM = ("--replay", FIXTURES / "slurm-22.05")
#: One item of performance data, by the plugin guidelines.
RANGE = r"(@?((~|[\d.]+):)?[\d.]*)"
ITEM = re.compile(rf"[\w.-]+=[\d.]+(s|%|B)?;{RANGE};{RANGE};0")


def check(*arguments, **options):
    """The status, the text and the performance data by label."""
    done = cli("check", *arguments, **options)
    assert (done.stdout.count("\n"), done.stderr) == (1, "")
    text, _, data = done.stdout.strip().partition(" | ")
    assert text.startswith(f"BATCH {['OK', 'WARNING', 'CRITICAL', 'UNKNOWN'][done.returncode]} - ")
    assert [item for item in data.split() if not ITEM.fullmatch(item)] == []
    return done.returncode, text.partition(" - ")[2], dict(i.split("=") for i in data.split())


def test_by_default_a_node_that_is_down_is_a_warning():
    status, text, data = check(*SLURM)
    assert (status, text) == (1, "slurm nodes_down is 1 (>0)")
    assert (data["nodes_down"], data["jobs_pending"]) == ("1;0;6;0", "69;;;0")


def test_all_is_well():
    status, text, data = check(*SLURM, "-w", "nodes_offline>1", "-c", "cpus_free<10%")
    assert (status, text) == (0, "slurm: 22 jobs running, 69 pending, 12 nodes, 1 down")
    assert (data["nodes_offline"], data["cpus_free"]) == ("1;1;;0", "95;;19.2:;0")


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        (["--warning", "nodes_offline>0"], 1, "slurm nodes_offline is 1 (>0)"),
        (["-c", " batch_slurm_jobs_pending >= 69"], 2, "slurm jobs_pending is 69 (>=69)"),
        (["-w", "nodes_down>0", "-c", "nodes_down>8%"], 2, "slurm nodes_down is 1 (>8%)"),
        (["-w", "wait_oldest>2m,wait_oldest>1h"], 1, "slurm wait_oldest is 138 (>2m)"),
        (["-w", "wait_oldest>2MIN"], 1, "slurm wait_oldest is 138 (>2MIN)"),
        (["-w", "wait_oldest>2y"], 3, "'y' is neither % nor a unit of time"),
        (["-w", "queue_*_jobs_pending>50"], 1, "slurm queue_batch_jobs_pending is 54 (>50)"),
        (["-c", "user_user4_jobs_running=1"], 2, "slurm user_user4_jobs_running is 1 (=1)"),
        (["-w", "nodes_down>0", "-w", "queue_gpo_cpus_used>0"], 3, "queue_gpo_cpus_used has no"),
        (["-w", "gpus_wasted>0"], 3, "gpus_wasted has no value"),
        (["-w", "nodes_ofline>0"], 3, "no stat nodes_ofline (did you mean nodes_offline?)"),
        (["-w", "5"], 3, "'5' is not a condition such as"),
        (["-w", "a|b\n>1"], 3, "is not a condition"),
        (["-w", "nodes_down>1h"], 3, "nodes_down cannot be given in h"),
        (["--warnign", "nodes_down>0"], 3, "unrecognized arguments: --warnign"),
        (["--critical"], 3, "expected one argument"),
        (["--backend", "slrum"], 3, "did you mean slurm?"),
    ],
    ids=str,
)
def test_conditions_and_mistakes(flags, status, text):
    found = check(*SLURM, *flags)
    assert (found[0], text in found[1]) == (status, True), found


def test_a_wildcard_over_cards():
    found = check("--demo", "--backend=nvidia", "-w", "gpu*_temp>60")
    assert found[:2] == (1, "nvidia gpu0_temp is 68 (>60)")


@pytest.mark.parametrize(
    ("script", "status", "text"),
    [
        ("echo 'Unable to contact | slurm' >&2; exit 1", 2, "Unable to contact / slurm"),
        ("exec /bin/sleep 600", 2, "did not finish within 1 s"),
        (None, 3, "was not found"),
    ],
    ids=["dead", "hung", "not installed"],
)
def test_a_scheduler_that_gives_no_answer(tmp_path, script, status, text):
    for program in ("sinfo", "squeue", "scontrol") if script else ():
        stand_in(tmp_path, program, script)
    timeout = "-t1" if "sleep" in str(script) else "-t100"
    found = check("--backend=slurm", timeout, "-w", "nodes_down>0", env={"PATH": str(tmp_path)})
    assert (found[0], text in found[1]) == (status, True), found


def test_hidden_jobs_are_no_outage():
    status, text, _ = check("--replay", FIXTURES / "cases/openpbs-hidden-own-array")
    assert (status, "query_other_jobs" in text) == (3, True), text


def test_a_dead_server_of_jobs_beside_good_nodes_is_an_outage(tmp_path):
    manifest = shutil.copytree(DEMO / "htcondor", tmp_path / "copy") / "recording.json"
    recording = json.loads(manifest.read_text())
    for name in recording["replies"]:
        if name.startswith("jobs"):
            recording["replies"][name] = {"status": 1, "stderr": "Failed to connect"}
    manifest.write_text(json.dumps(recording))
    status, _, data = check("--replay", manifest.parent)
    assert (status, "nodes_down" in data) == (2, True)


@pytest.mark.parametrize("condition", ["user_*_gpus_wasted>=1", "user_*_runing*>5"])
def test_a_condition_on_users_that_names_no_value_is_unknown(condition):
    assert check(*SLURM, "--warning", condition)[0] == 3


def test_a_condition_on_accounts_holds_where_no_job_has_one():
    assert check("--demo", "--backend=gridengine", "--warning", "account_*_cpus_used>9")[0] == 0


def verdict(name="slurm", warning=(), **fields):
    """The text that a Snapshot gives, which is of one idle node unless `fields` say otherwise."""
    cluster = {"jobs": [], "nodes": [Node("node9", NodeState.IDLE, 8, 0, 8, 4, 0, 4)]}
    snapshot = Snapshot(0, **{**cluster, **fields} if name == "slurm" else fields)
    found = samples(name, snapshot, Settings())
    outcome = Outcome(name, 0, 0, 30, snapshot=snapshot, samples=found, errors=snapshot.errors)
    made = answer.check({name: backend(name)}, [outcome], answer.Rules.parse(warning))
    return nagios.line(made).partition(" | ")[0]


@pytest.mark.parametrize("warning", [(), ["jobs_pending>5"]], ids=["defaults", "own conditions"])
@pytest.mark.parametrize(
    ("gap", "words"),
    [
        ({"errors": {"slots": "still filling"}}, "slots: still filling"),
        ({"skipped": 3}, "records that could not be read are left out: 3"),
        ({"reservations_error": "diagnose failed"}, "diagnose failed"),
    ],
)
def test_a_partial_picture_is_never_ok(warning, gap, words):
    assert verdict(warning=warning).startswith("BATCH OK")
    assert verdict(warning=warning, **gap) == f"BATCH WARNING - slurm's poll is partial: {words}"


def test_a_site_can_judge_partial_polls_for_itself():
    assert verdict(warning=["poll_partial>1"], errors={"a": "b"}).startswith("BATCH OK")


def test_a_cluster_whose_nodes_cannot_be_seen_is_not_ok():
    assert verdict(nodes=None) == "BATCH UNKNOWN - nodes_down has no value"


FAULTY = Gpu(2, health=CardHealth.FAULTY, health_reason="needs a reset")


def test_a_faulty_card_is_a_warning_on_its_node():
    hot = Gpu(0, health=CardHealth.DEGRADED, health_reason="is slowed by heat")
    assert verdict("nvidia", cards=[hot]).startswith("BATCH OK")
    assert verdict("nvidia", cards=[hot, FAULTY]) == (
        "BATCH WARNING - nvidia gpu2_health is 2 (>1): card 2 needs a reset"
    )


@pytest.mark.parametrize(
    ("cards", "words"),
    [
        (NodeCards((FAULTY,), faulty=(2,)), "is 1 (>0): node9 card 2 needs a reset"),
        (NodeCards((), True, (0, 1, 2, 3)), "is 4 (>0): node9 cannot read its cards"),
    ],
)
def test_a_faulty_card_is_a_warning_on_the_head(cards, words):
    assert verdict(node_cards={"node9": cards}) == f"BATCH WARNING - slurm gpus_faulty {words}"
    assert answer.Rules.parse().need_gmetad
