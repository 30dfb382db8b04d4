"""The pages in Chromium, over a live Slurm: at a terminal, and behind a real Apache."""

import urllib.parse

import pytest

from tests.lab import lab
from tests.lab.browser import Browser
from tests.support import wait_for
from tests.web.scene import GANGLIA_HOST, PAGES, PASSWORD, Scene

pytestmark = pytest.mark.needs("ganglia", "web", "apache")


@pytest.fixture(scope="module")
def scene(site):
    with lab("slurm") as slurm, Scene(slurm, site).playing() as playing:
        yield playing


@pytest.fixture(scope="module")
def chromium(scene):
    with Browser(scene.slurm) as running:
        yield running


@pytest.fixture
def browser(chromium):
    yield chromium
    chromium.open("about:blank")
    assert chromium.errors == []


def arrive(browser, user):
    browser.sign_in(user, PASSWORD)
    browser.open(f"{PAGES}/")
    assert browser.text(".who") == (user or "Not signed in")


def await_history(browser):
    """On a busy machine the page comes without it, and loads itself again."""
    wait_for(lambda: "has not answered yet" not in browser.text(), "the history")


def see_the_drained_node(browser):
    browser.click("Status")
    browser.click("node003", "#concerns")
    assert browser.text("h1") == "node003 offline"
    assert "Reason bad <b>fan" in browser.text("#facts")


def see_who_holds_the_gpus(browser, scene):
    browser.click("Status")
    browser.click("node011", "#map")
    await_history(browser)
    assert "0 free of 4" in browser.text("#gpus")
    assert f"{scene.holder} user2 hoard 1 1 4 0, 1, 2, 3" in browser.text("#jobs")


def see_why_a_job_waits(browser, scene):
    browser.click("Status")
    browser.click("wait for room", "#pending")
    browser.click(scene.waiting, "tbody th")
    why = browser.text("#why")
    assert "It asks for 2 GPUs on node011, which has 0 free of 4 (4 used)." in why
    return why


def see_the_ended_jobs_timeline(browser, scene):
    browser.click("Jobs")
    browser.click(scene.ended, "tbody th")
    await_history(browser)
    assert browser.text("h1") == f"Job {scene.ended} cancelled by root"
    label = browser.value("document.querySelector('.timeline').ariaLabel")
    assert set(label.removeprefix("GPUs over the run: ").split(", then ")) - {"not seen"} == {"95%"}


def see_all(browser, scene):
    see_the_drained_node(browser)
    see_who_holds_the_gpus(browser, scene)
    assert "the only job that waits for room" in see_why_a_job_waits(browser, scene)
    see_the_ended_jobs_timeline(browser, scene)


def is_shown(browser, job):
    browser.search(job)
    await_history(browser)
    return "is hidden from" not in browser.text("#summary")


def see_only_totals(browser, scene):
    assert "1 offline" in browser.text("#nodes")
    assert "2 running 1 pending" in browser.text("#running")
    texts = [browser.text()]
    for node in ("node003", "node011"):
        browser.search(node)
        texts.append(browser.text())
    for word in ("user2", "hoard", "proj1", "fan", "node008", "secret", "gmetad"):
        assert word not in " ".join(texts)
    browser.search(scene.holder)
    assert browser.text("h1") == "Forbidden"


def test_at_a_terminal(scene, browser):
    with scene.at_terminal("user1") as (address, _):
        browser.open(address.partition("?")[0])
        assert browser.text("h1") == "Forbidden"
        browser.open(address)
        assert "token" not in browser.value("location.href")
        see_all(browser, scene)


def test_a_refresh_keeps_the_readers_place_and_tells_of_a_lost_server(scene, browser):
    place = """[scrollY, document.activeElement.name, document.activeElement.value,
        document.activeElement.selectionStart]"""
    with scene.at_terminal("user1", "--refresh-rate=5") as (address, server):
        browser.resize(390, 400)
        browser.open(address)
        browser.click("Nodes")
        browser.type("[name=hosts]", "node0")
        browser.value("document.activeElement.setSelectionRange(2, 2); scrollTo(0, 150)")
        scene.slurm.run("scontrol", "update", "nodename=node007", "state=drain", "reason=dust")
        wait_for(lambda: "dust" in browser.text("main"), "the refresh")
        scene.slurm.run("scontrol", "update", "nodename=node007", "state=resume")
        assert browser.value(place) == [150, "hosts", "node0", 2]
        assert browser.value("document.documentElement.scrollWidth") == 390
        server.stop()
        wait_for(lambda: "no longer fresh" in browser.text(), "the notice")
        assert browser.value("document.getElementById('offline').getBoundingClientRect().top") == 0
        browser.resize(1280, 800)


def test_behind_apache(scene, browser):
    with scene.behind_apache():
        arrive(browser, None)
        see_only_totals(browser, scene)
        arrive(browser, "user1")
        see_all(browser, scene)
        assert (is_shown(browser, scene.holder), is_shown(browser, scene.secret)) == (True, False)
        arrive(browser, "admin1")
        assert is_shown(browser, scene.secret)
        browser.search(f"gpu#{scene.holder}")  # A link to a job of HTCondor has this form.
        assert browser.text("h1") == f"Job {scene.holder} running"


def test_behind_apache_with_private_data(scene, browser):
    with scene.private("jobs,usage"), scene.behind_apache():
        listed = scene.slurm.run("squeue", "-aho%i", user="user1").stdout.split()
        assert listed == [scene.waiting]
        arrive(browser, None)
        see_only_totals(browser, scene)

        arrive(browser, "user1")
        see_the_drained_node(browser)
        assert "Not known, since other jobs are hidden" in see_why_a_job_waits(browser, scene)
        see_the_ended_jobs_timeline(browser, scene)
        assert not is_shown(browser, scene.holder)
        for page in ("", "node/node011", "jobs", "usage", "waste"):
            for form in ("", "?format=json"):
                browser.open(f"{PAGES}/{page}{form}")
                assert not {"user2", "hoard"} & set(browser.text().replace('"', " ").split())

        arrive(browser, "admin1")
        see_all(browser, scene)


def test_the_links_to_ganglia_web_and_back(scene, browser):
    with scene.behind_apache():
        arrive(browser, "user1")
        browser.search(scene.ended)
        await_history(browser)
        link = browser.value("document.querySelector('#facts a[href^=\"/ganglia\"]').href")
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(link).query))
        assert (query["h"], int(query["cs"])) == (GANGLIA_HOST, scene.started - 120)
        [(_, body)] = scene.web.fetch(link)
        assert f"{GANGLIA_HOST} Host Report" in body.decode()
        assert f"cs={query['cs']}&amp;ce={query['ce']}" in body.decode()
        assert 'href="/batch/"' in body.decode()
