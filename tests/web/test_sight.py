"""Who sees what. Each visitor follows every link, and also tries what they should not find."""

from dataclasses import replace

import pytest

from gmond_batch.errors import JobsHidden
from gmond_batch.model.history import History, Missing, MissingKind
from gmond_batch.model.privacy import HIDES_ALL, Privacy
from tests.web.support import Site, client, crawl, job, page, run, words

OWN = {"user1", "7100", "7101", "7102"}
#: What gives user2's present jobs away, their past one, and user3's in the hidden queue.
PRESENT, PAST = {"user2-work", "user2-reason", "8201", "8202"}, {"user2-past", "8200", "8199"}
VAULT = {"user3", "9300", "9301", "vault", "safe1"}
ALL = {*OWN, *PRESENT, *PAST, *VAULT, "user2", "bad-fan", "admin9", "course-week", "node2"}
GUESSES = [
    *(f"/job/{number}" for number in (8199, 8200, 8201, 8202, 9300, 9301)),
    *("/jobs?owner=user2", "/jobs?owner=user3", "/jobs?queue=vault", "/jobs?node=safe1"),
    *("/node/node2", "/node/safe1", "/nodes?queue=vault", "/nodes?hosts=s*"),
    *("/usage?owner=user2", "/usage?by=queue", "/usage?by=account,user", "/waste?since=7d"),
    *("/search?q=8201", "/search?q=user2", "/search?q=s*", "/waste?owner=user2"),
]


def seen(privacy, user):
    """The words of `ALL` on any page, other than where a page repeats what was typed."""
    visitor = client(Site(privacy).app(), user)
    replies = crawl(visitor)
    for url in GUESSES:
        for form in ("", "&format=json" if "?" in url else "?format=json"):
            replies[url + form] = visitor.get(url + form, follow_redirects=True)
    assert {reply.status_code for reply in replies.values()} <= {200, 403, 404}
    return {
        word for url, r in replies.items() for word in ALL if word in r.text and word not in url
    }


def test_with_nothing_private_a_user_sees_all():
    assert seen(Privacy(), "user1") == ALL


def test_an_administrator_sees_all():
    assert seen(HIDES_ALL, "admin1") == ALL


@pytest.mark.parametrize(
    ("privacy", "expected"),
    [
        (Privacy(), {"node2", "vault", "safe1"}),
        (Privacy(hidden_queues=frozenset(["vault"])), {"node2"}),
        (Privacy(nodes=True), {"vault"}),
        (HIDES_ALL, set()),
    ],
)
def test_without_a_name_there_is_no_user_job_or_reason(privacy, expected):
    assert seen(privacy, None) == expected


@pytest.mark.parametrize(
    ("privacy", "hidden"),
    [
        (Privacy(jobs=True), {*PRESENT, *PAST, "user2", "user3", "9300", "9301"}),
        (Privacy(history=True), {*PAST, "9300"}),
        (Privacy(hidden_queues=frozenset(["vault"])), {*VAULT, "8199"}),
        (Privacy(nodes=True), {"node2", "bad-fan", "admin9", "course-week"}),
        (Privacy(reservations=True), {"course-week"}),
        (HIDES_ALL, ALL - OWN),
    ],
)
def test_a_user_sees_what_the_scheduler_would_show_them(privacy, hidden):
    assert seen(privacy, "user1") == ALL - hidden


def test_a_user_sees_their_own_jobs_in_a_hidden_queue():
    visitor = client(Site(Privacy(hidden_queues=frozenset(["vault"]))).app(), "user3")
    assert [visitor.get(f"/job/{number}").status_code for number in (9300, 9301)] == [200, 200]


def test_hidden_usage_leaves_only_the_own_total():
    totals = client(Site(Privacy(owners=True)).app(), "user1").get("/usage?format=json").json
    assert ([row["name"] for row in totals["rows"]], totals["complete"]) == (["user1"], False)


def test_totals_count_the_hidden_jobs_too():
    for user in (None, "user1"):
        [status] = client(Site(HIDES_ALL).app(), user).get("/?format=json").json["backends"]
        assert (status["totals"]["jobs"]["running"], status["totals"]["cpus"]["used"]) == (3, 6)


def test_a_hidden_job_reads_like_one_that_never_was():
    site = Site(HIDES_ALL)
    lack = Missing(MissingKind.UNREADABLE, "sstat failed for job 8201.")
    site.history = lambda query: History([], [lack] * (query.job == "8201"))
    visitor = client(site.app(), "user1")
    hidden, absent = visitor.get("/job/8201"), visitor.get("/job/5555")
    assert (hidden.status_code, absent.status_code) == (404, 404)
    assert hidden.text == absent.text.replace("5555", "8201")


@pytest.mark.parametrize(
    "privacy", [Privacy(jobs=True), Privacy(hidden_queues=frozenset(["vault"]))]
)
def test_a_node_with_a_hidden_job_is_not_said_to_empty_with_the_others(privacy):
    site = Site(privacy)
    site.jobs.append(job(9302, "user3", "vault", "node1", time_limit=None))
    [node] = client(site.app(), "user1").get("/node/node1?format=json").json["nodes"]
    assert (node["jobs"], node["empty_by"]) == (None, None)


def test_a_failure_is_quoted_only_to_those_who_see_all():
    site = Site(HIDES_ALL)
    site.failure = "squeue died at job 8201 of user2"
    app = site.app()
    for user in (None, "user1"):
        text = words(page(client(app, user).get("/")))
        assert "poll failed" in text
        assert "user2" not in text
    assert site.failure in client(app, "admin1").get("/").text


VAULT_HIDDEN = Privacy(hidden_queues=frozenset(["vault"]), setting="PrivateData=usage")


def test_a_hidden_job_leaves_the_other_nodes_their_jobs():
    site = Site(VAULT_HIDDEN)
    site.jobs.append(job(9302, "user3", "vault", "node2"))
    nodes = client(site.app(), "user1").get("/nodes?format=json").json["nodes"]
    assert [node["jobs"] and len(node["jobs"]) for node in nodes] == [2, None]


def test_a_list_says_what_it_leaves_out_and_only_then():
    visitor = client(Site(VAULT_HIDDEN).app(), "user1")
    assert "jobs in hidden partitions are left out" in visitor.get("/jobs").text
    assert "Not complete" not in visitor.get("/jobs?owner=user1").text


def test_users_outside_a_hidden_queue_share_their_queries():
    site = Site(VAULT_HIDDEN)
    app = site.app()
    for user in ("user1", "user2"):
        for url in ("/jobs", "/usage", "/job/8200", "/node/node1"):
            assert client(app, user).get(url).status_code == 200
    assert len(site.queries) == 4


@pytest.mark.parametrize("url", ["/job/7099", "/jobs?owner=user1"])
def test_a_user_finds_their_own_past_in_a_hidden_queue(url):
    site = Site(VAULT_HIDDEN)
    site.runs.append(run(7099, "user1", "vault", name="own-secret"))
    app = site.app()
    shown = [
        "own-secret" in client(app, user).get(url).text for user in ("user2", "user1", "user2")
    ]
    assert shown == [False, True, False]


def test_jobs_that_the_pages_account_cannot_see_are_not_said_to_hold_nothing():
    site = Site(Privacy(jobs=True))
    blind = replace(site.snapshot(), jobs=[], jobs_failure=JobsHidden("Testbed", "ganglia"))
    site.snapshot = lambda: blind
    reply = client(site.app(), "user1").get("/waste")
    assert (reply.status_code, "the account that runs these pages" in reply.text) == (503, True)
