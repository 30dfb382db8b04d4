"""`why`, asked by an ordinary user of a real cell. Its one host has 8 slots and 2 GPUs."""

import re
import time
from pathlib import Path

import pytest

from tests.backends.gridengine.support import ask, submit
from tests.lab import lab
from tests.support import wait_for

QUOTA = """\
{
 name share
 enabled TRUE
 limit users user3 to slots=8
 limit users {*} to slots=3,gpu=2
}
"""
LATER = int(time.time()) // 60 * 60 + 2 * 86400


@pytest.fixture(scope="module")
def cell():
    with lab("gridengine") as running:
        (running.folder / "quota").write_text(QUOTA)
        running.run("qconf", "-Arqs", running.folder / "quota")
        yield running


@pytest.fixture(scope="module")
def jobs(cell):
    """Their numbers by name, once the scheduler has looked at them all."""
    first = {
        "running": submit(cell, "user1", "-pe smp 2 -l gpu=1"),
        "error": submit(cell, "user3", "-wd /nonexistent"),
        "array": submit(cell, "user3", "-t 1-5 -tc 1"),
    }

    def settled():
        listing = cell.run("qstat", "-u", "*").stdout
        return "Eqw" in listing and listing.count("all.q@") == 2

    wait_for(settled, "the first jobs to start or fail")
    when = cell.run("date", "-d", f"@{LATER}", "+%Y%m%d%H%M").stdout.strip()
    rest = {
        "held": submit(cell, "user2", "-h"),
        "operator": submit(cell, "user2", "-h"),
        "dependent": submit(cell, "user2", f"-hold_jid {first['running']}"),
        "by task": submit(cell, "user2", f"-t 1-5 -hold_jid_ad {first['array']}"),
        "later": submit(cell, "user2", f"-a {when}"),
        "quota": submit(cell, "user1", "-pe smp 2"),
        "serial quota": submit(cell, "user1", "-l gpu=1"),
        "over quota": submit(cell, "user2", "-l gpu=3"),
        "gpu": submit(cell, "user3", "-l gpu=1"),
        "slots": submit(cell, "user3", "-pe smp 6"),
        "arch": submit(cell, "user3", "-l arch=vax"),
        "memory": submit(cell, "user3", "-l mem_free=900G"),
        "cards": submit(cell, "user3", "-l gpu=9"),
        "after broken": submit(cell, "user3", f"-hold_jid {first['error']}"),
    }
    cell.run("qhold", "-h", "o", rest["operator"])
    cell.run("qrls", "-h", "u", rest["operator"])
    wait_for(lambda: "offers only" in cell.run("qstat", "-j", rest["arch"]).stdout, "a reason")
    return first | rest


@pytest.mark.parametrize(
    ("name", "cause", "said"),
    [
        ("error", "broken", "It failed to start: can't chdir to /nonexistent"),
        ("array", "policy", "Its array may run 1 task at a time (-tc), and runs 1."),
        ("held", "held", "It has a user hold."),
        ("operator", "held", "An operator can release it: qrls -h o"),
        ("dependent", "held", "It waits for job 1 to end (-hold_jid); that job is running."),
        ("by task", "held", "(-hold_jid_ad); of its tasks 4 are pending (qw) and 1 is running."),
        (
            "quota",
            "policy",
            "share/2 limits user user1 to slots=3; in use: 2, and this job asks for 2.",
        ),
        ("serial quota", "policy", "user user1 to gpu=2; in use: 2, and this job asks for 1."),
        ("over quota", "broken", "user user2 to gpu=2, and this job asks for 3."),
        ("gpu", "capacity", "It asks for 1 GPU; the cluster has 0 free of 2 (2 used)."),
        ("slots", "capacity", "It asks for 6 CPUs; the cluster has 5 free of 8 (3 used)."),
        ("arch", "broken", "No queue on any host meets its -l arch=vax."),
        ("memory", "broken", "It asks for 900 GiB of mem_free, but the cluster has"),
        ("cards", "broken", "It asks for 9 GPUs, but the cluster has 2 in all."),
        ("after broken", "broken", "it depends on a broken job"),
    ],
)
def test_why_another_users_job_waits(cell, site, jobs, name, cause, said):
    answer, _ = ask(cell, site, "why", jobs[name])
    assert (answer["state"], answer["cause"]) == ("pending", cause)
    assert said in " ".join(answer["explanation"].split())


def test_a_start_time_and_the_other_states(cell, site, jobs):
    answers, _ = ask(cell, site, "why", jobs["later"], f"{jobs['array']}.1", "999")
    assert [(each["state"], each["cause"], each["start"]) for each in answers] == [
        ("pending", "held", LATER),
        ("running", None, None),
        ("unknown", None, None),
    ]


def test_ones_own_jobs(cell, site, jobs):
    answers, _ = ask(cell, site, "why", user="user1")
    assert [(each["id"], each["cause"]) for each in answers] == [
        (jobs["quota"], "policy"),
        (jobs["serial quota"], "policy"),
    ]


def test_a_poll_gives_the_same_causes(cell, site, jobs):
    found, _ = ask(cell, site, "metrics")
    causes = ("broken", "held", "policy", "capacity")
    # The 4 tasks under -tc count as capacity, since only `qstat -j` shows that limit.
    assert [found[f"batch_gridengine_pending_{cause}"] for cause in causes] == [6, 9, 2, 6]


def test_a_cell_that_keeps_no_reasons(cell, site, jobs):
    config = cell.run("qconf", "-ssconf").stdout.splitlines()
    kept = [line for line in config if not line.startswith("schedd_job_info")]
    (cell.folder / "scheduler").write_text("\n".join([*kept, "schedd_job_info false\n"]))
    cell.run("qconf", "-Msconf", cell.folder / "scheduler")
    wait_for(lambda: "turned off" in cell.run("qstat", "-j", jobs["gpu"]).stdout, "the change")
    answer, _ = ask(cell, site, "why", jobs["gpu"])
    assert "0 free of 2" in answer["explanation"]
    assert ask(cell, site, "why", jobs["serial quota"])[0]["cause"] == "policy"


def test_reservations_and_the_queues_time_limit(cell, site, jobs):
    cell.run("qconf", "-rattr", "queue", "h_rt", "10:0:0", "all.q")
    cell.run("qdel", "-u", "*")
    job = submit(cell, "user3")
    wait_for(
        lambda: re.search(rf"(?m)^ *{job} .* r ", cell.run("qstat", "-u", "*").stdout), "a start"
    )
    cell.run("qrsub", "-N", "upgrade", "-a", "204001010000", "-d", "3600")
    program = """if True:
        from gmond_batch import backends, settings
        backend = backends.live("gridengine", settings.Settings())
        snapshot = backend.poll(backends.Scope(plans=True))
        print([(w.name, w.end - w.start, w.hosts) for w in snapshot.windows])
        print({job.time_limit for job in snapshot.jobs if job.hosts})"""
    printed = cell.run(Path(site.command).with_name("python"), "-c", program).stdout
    assert printed.splitlines() == ["[('upgrade', 3600, ('head',))]", "{36000}"]


@pytest.fixture(scope="module")
def emptied(cell):
    """The cell without jobs, which would start in a new queue, and with the scheduler's reasons."""
    cell.run("qdel", "-u", "*", check=False)
    cell.run("qconf", "-au", "user1", "arusers")
    config = cell.run("qconf", "-ssconf").stdout
    (cell.folder / "scheduler").write_text(re.sub(r"(schedd_job_info +)false", r"\1true", config))
    cell.run("qconf", "-Msconf", cell.folder / "scheduler")
    return cell


@pytest.mark.parametrize(
    ("queue", "setting", "cause", "said"),
    [
        ("vip.q", "user_lists arusers", "broken", "Queue vip.q does not admit its owner."),
        ("live.q", "qtype INTERACTIVE", "broken", "takes no jobs of its type"),
        ("off.q", "initial_state disabled", "broken", "off.q@head is offline: off.q disabled."),
        ("hot.q", "load_thresholds load_avg=0", "capacity", "is over its load_thresholds."),
    ],
)
def test_a_queue_with_free_slots_that_takes_no_job(emptied, site, queue, setting, cause, said):
    cell = emptied
    changed = {"qname": queue, **dict([setting.split()])}
    template = dict(line.split(None, 1) for line in cell.run("qconf", "-sq").stdout.splitlines())
    lines = {**template, "hostlist": "head", "load_thresholds": "NONE", **changed}.items()
    (cell.folder / "queue").write_text("".join(f"{key} {value}\n" for key, value in lines))
    cell.run("qconf", "-Aq", cell.folder / "queue")
    job = submit(cell, "user2", f"-q {queue}")
    try:
        wait_for(lambda: "hard queue list" in cell.run("qstat", "-j", job).stdout, "a reason")
        answer, _ = ask(cell, site, "why", job)
    finally:
        cell.run("qdel", job)
        cell.run("qconf", "-dq", queue)
    assert answer["cause"] == cause
    assert said in " ".join(answer["blockers"])


def test_a_consumables_default_counts_where_it_is_set(emptied, site):
    cell = emptied
    complexes = cell.run("qconf", "-sc").stdout + "scratch scratch MEMORY <= YES YES 3G 0\n"
    (cell.folder / "complexes").write_text(complexes)
    cell.run("qconf", "-Mc", cell.folder / "complexes")
    job = submit(cell, "user3", "-h -pe smp 2")
    assert ask(cell, site, "why", job)[0]["cause"] == "held"
    cell.run("qconf", "-aattr", "exechost", "complex_values", "scratch=5G", "head")
    answer, _ = ask(cell, site, "why", job)
    assert "It asks for 6 GiB of scratch, but the cluster has 5 GiB in all." in answer["blockers"]
    assert answer["notes"] == ["It names no scratch, so it takes the cell's default of 3G."]
