"""What any request goes through: the door, the checks of its arguments, and the caches."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gmond_batch.metrics.stat import Colour
from gmond_batch.model import Node, NodeState
from gmond_batch.model.history import History
from gmond_batch.web.cluster import QUERIES_AT_ONCE, QUERIES_WAITING
from gmond_batch.web.door import ProxyDoor, TokenDoor
from gmond_batch.web.links import GangliaWeb
from tests.support import wait_for
from tests.web.support import HOUR, NOW, SECRET, Site, client, crawl, job, page, run, words

PAGES = ["/", "/nodes", "/node/node1", "/jobs", "/job/7100", "/job/7102", "/waste", "/usage"]


@pytest.fixture
def site():
    return Site()


@pytest.fixture
def admin(site):
    return client(site.app(), "admin1")


def test_a_token_opens_the_pages_and_then_its_cookie_does(site):
    door = TokenDoor("user1")
    visitor = client(site.app(door), "admin1")
    for url in ("/", "/?token=", "/?token=wrong", "/?token=é", "/nowhere"):
        assert visitor.get(url).status_code == 403
    assert site.polls == 0
    first = visitor.get(f"/?token={door.token}")
    assert (first.status_code, door.token in first.text) == (200, False)
    assert "HttpOnly" in first.headers["Set-Cookie"]
    assert "user2-work" in visitor.get("/jobs").text


@pytest.mark.parametrize(
    ("secret", "headers"),
    [
        (SECRET, {"X-Batch-User": "admin1"}),
        (SECRET, {"X-Batch-User": "admin1", "X-Batch-Secret": "6" * 64}),
        (SECRET, {"X-Batch-User": "--allusers", "X-Batch-Secret": SECRET}),
        (SECRET, {"Remote-User": "admin1", "X-Batch-Secret": SECRET}),
        (None, {"X-Batch-User": "admin1", "X-Batch-Secret": ""}),
    ],
)
def test_a_name_without_the_secret_counts_for_nothing(site, secret, headers):
    visitor = client(site.app(ProxyDoor(secret, ["admin1"])))
    assert visitor.get("/jobs", headers=headers).status_code == 403


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS", "TRACE"])
def test_only_get_and_head_are_accepted(admin, method):
    reply = admin.open("/", method=method)
    assert (reply.status_code, reply.headers["Allow"]) == (405, "GET, HEAD")
    assert admin.head("/").status_code == 200


@pytest.mark.parametrize(
    "url",
    [
        *("/jobs?owner=--json", "/jobs?owner=a%22%7C%7Ctrue", "/jobs?queue=a%0Ab", "/jobs?node=n*"),
        *("/jobs?node=n[1-99999999]", "/jobs?node=n[", "/jobs?since=32d", "/jobs?since=soon"),
        *("/jobs?since=1h&until=2h", "/jobs?sort=x", "/jobs?state=x", "/jobs?name=" + "x" * 201),
        *("/usage?since=367d", "/usage?by=x", "/usage?account=-x", "/waste?since=9999d"),
        *("/nodes?cpus=nan", "/nodes?gpus=-1", "/nodes?gputype=x", "/usage?since=1970-01-01"),
    ],
)
def test_a_bad_argument_reaches_no_scheduler(site, admin, url):
    assert (admin.get(url).status_code, site.queries) == (400, [])


@pytest.mark.parametrize("url", ["/job/--help", "/job/1;id", "/node/-x", "/x", "/?backend=x"])
def test_what_does_not_exist_is_not_found(site, admin, url):
    reply = admin.get(url, headers={"Accept": "application/json"})
    assert (reply.status_code, "error" in reply.json, site.queries) == (404, True, [])


def test_users_text_stays_text(site, admin):
    evil = '<script>alert(1)</script>"><img src=x>\u202e{{7*7}}'
    site.jobs += [job(1, evil, evil, name=evil, reason=evil), job(2, evil, evil, "node1")]
    site.runs += [run(3, evil, evil, output=evil, reason=evil, detail=evil)]
    pages = [reply for reply in crawl(admin).values() if reply.mimetype == "text/html"]
    assert sum("{{7*7}}" in reply.text for reply in pages) > 5
    for reply in pages:
        assert "\u202e" not in reply.text
        assert not page(reply).xpath("//img | //script[not(@src)] | //*[@style] | //style")
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert "unsafe" not in reply.headers["Content-Security-Policy"]


def test_fifty_visitors_cost_what_one_does(site):
    app = site.app()

    def look(user):
        return [client(app, user).get(url).status_code for url in PAGES]

    with ThreadPoolExecutor(10) as visitors:
        statuses = list(visitors.map(look, [f"visitor{number}" for number in range(50)]))
    assert statuses == [[200] * len(PAGES)] * 50
    assert site.polls == 1
    assert len(site.queries) == len(set(site.queries))


def test_it_polls_once_each_refresh_rate_and_tells_the_age(site, admin):
    ages = []
    for site.seconds in (0, 29, 30, 45, 1000):
        ages.append(admin.get("/?format=json").json["age_seconds"])
    assert (ages, site.polls) == ([0, 29, 0, 15, 0], 3)


def test_a_kept_total_tells_its_own_age(site, admin):
    admin.get("/usage")
    site.seconds = 100
    assert (admin.get("/usage?format=json").json["age_seconds"], len(site.queries)) == (100, 1)


def test_two_queries_run_at_once_and_a_crowd_is_turned_away(site):
    app, go, history, running = site.app(), threading.Event(), site.history, []

    def slow(query):
        running.append(query)
        go.wait()
        return history(query)

    site.history = slow
    places = QUERIES_AT_ONCE + QUERIES_WAITING
    with ThreadPoolExecutor(places + 1) as visitors:
        asked = [visitors.submit(client(app, "admin1").get, f"/job/{n}") for n in range(places + 1)]
        try:
            wait_for(lambda: any(each.done() for each in asked) and running[1:], "a refusal")
            assert (len(running), client(app).get("/").status_code) == (2, 200)
        finally:
            go.set()
    assert sorted(each.result().status_code for each in asked) == [404] * places + [503]


def test_an_outage_shows_the_error_and_no_figure(site, admin):
    assert page(admin.get("/")).get_element_by_id("cpus") is not None
    site.failure, site.seconds = "squeue did not finish within 20 s", 31
    site.runs.append(run(7101, "user1", ended=None, end=None))
    for url in ("/", "/nodes", "/node/node1", "/job/7101", "/waste", "/search?q=node1"):
        reply = admin.get(url)
        assert (reply.status_code, site.failure in reply.text) == (503, True)
        assert not page(reply).xpath("//section")
    listed = admin.get("/jobs?format=json").json
    assert (listed["complete"], len(listed["jobs"])) == (False, 3)
    assert "failed" in words(page(admin.get("/job/7100")).get_element_by_id("summary"))
    site.failure, site.seconds = None, 62
    assert admin.get("/").status_code == 200


def test_in_an_outage_no_page_waits_long_for_the_history(site, admin, monkeypatch):
    monkeypatch.setattr("gmond_batch.web.visit.PATIENCE", 0.01)
    may_answer, history = threading.Event(), site.history
    site.history = lambda query: may_answer.wait() and history(query)
    site.failure = "squeue did not finish within 20 s"
    urls = ("/jobs", "/job/7100", "/usage")
    for url in urls:
        assert "history has not answered yet" in admin.get(url).text
    may_answer.set()
    wait_for(lambda: all(admin.get(url).status_code == 200 for url in urls), "the history")


def test_jobs_are_filtered_sorted_and_paged_by_the_address(site, admin):
    site.runs += [run(number, "user4", wall_seconds=number) for number in range(1, 251)]

    def ids(query):
        return [each["id"] for each in admin.get(f"/jobs?format=json&{query}").json["jobs"]]

    assert ids("owner=user4&sort=-time&page=2") == [str(n) for n in range(150, 50, -1)]
    assert ids("owner=user4&sort=job&page=9") == [str(n) for n in range(201, 251)]
    assert ids("state=broken&sort=job") == ["7102", "8202"]
    assert ids("state=running&node=node1&sort=-user") == ["8201", "7101"]
    assert ids("state=failed&name=USER3") == ["9300"]
    assert ids("owner=user1&sort=started")[-1] == ids("owner=user1&sort=-started")[-1] == "7102"


@pytest.mark.parametrize(
    ("word", "target"),
    [
        (" 7101 ", "/job/7101"),
        ("12_3", "/job/12_3"),
        ("NODE2", "/node/node2"),
        ("node*", "/nodes?hosts=node*"),
        ("user2", "/jobs?owner=user2"),
        ("gone9", "/jobs?owner=gone9"),
        ("vault", "/jobs?queue=vault"),
        ("user2-work", "/jobs?name=user2-work"),
        ("", "/"),
    ],
)
def test_one_box_finds_a_job_a_node_or_a_user(admin, word, target):
    assert admin.get("/search", query_string={"q": word}).location.replace("%2A", "*") == target


def test_a_job_links_to_its_hosts_graphs_for_its_run(site):
    visitor = client(site.app(ganglia=GangliaWeb("/ganglia/", "my cluster")), "user1")
    [link] = page(visitor.get("/job/7100")).xpath("//main//a[starts-with(@href, '/ganglia')]/@href")
    period = f"cs={NOW - 2 * HOUR - 120}&ce={NOW - HOUR + 120}"
    assert link == f"/ganglia/?c=my+cluster&h=node1&r=custom&{period}"


def test_the_colours_are_those_of_status(admin):
    with admin.get("/static/style.css") as sheet:
        found = dict(re.findall(r"\.(\w+) \{ --colour: #(\w+)", sheet.text))
    assert found == {colour.name.lower(): colour.value for colour in Colour}


def test_a_node_and_a_job_are_shown_while_the_history_hangs(monkeypatch):
    monkeypatch.setattr("gmond_batch.web.visit.PATIENCE", 0.01)
    site, thaw = Site(), threading.Event()
    site.history = lambda query: thaw.wait() and History()
    visitor = client(site.app(), "user1")
    try:
        node, known, ended = map(visitor.get, ("/node/node1", "/job/7102", "/job/7100"))
    finally:
        thaw.set()
    assert [reply.status_code for reply in (node, known, ended)] == [200, 200, 503]
    assert all("has not answered yet" in reply.text for reply in (node, known, ended))
    assert ("user2-work" in node.text, "user1-reason" in known.text) == (True, True)


def test_the_link_to_many_scattered_nodes_leads_to_them():
    site = Site()
    site.nodes += [Node(f"far{n:04}", NodeState.DOWN, 8, 0, 0) for n in range(0, 300, 3)]
    visitor = client(site.app(), "user1")
    [link] = page(visitor.get("/")).xpath("//*[@id='concerns']//a[contains(@href, 'far')]/@href")
    assert visitor.get(f"{link}&format=json").json["total_rows"] == 100


def test_a_job_without_a_time_of_submission_is_listed_by_its_start():
    site = Site()
    site.jobs.append(job(7103, "user1", host="node1", submitted=None, started=NOW - 5))
    assert client(site.app(), "user1").get("/jobs?format=json").json["jobs"][0]["id"] == "7103"
