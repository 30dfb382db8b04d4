"""The pages over a scheduler that a test describes, and a visitor who follows every link."""

import collections
import urllib.parse

import lxml.html

from gmond_batch.backends import Backend, Settings
from gmond_batch.errors import CommandError
from gmond_batch.model import (
    Cause,
    EndedJob,
    Job,
    JobEnd,
    JobState,
    Node,
    NodeState,
    Queue,
    Snapshot,
)
from gmond_batch.model.history import History, Run
from gmond_batch.model.nodes import Window
from gmond_batch.model.privacy import Privacy
from gmond_batch.model.server import Caller, Server, Share
from gmond_batch.runner.live import Live
from gmond_batch.web.app import create_app
from gmond_batch.web.cluster import Cluster
from gmond_batch.web.door import ProxyDoor

SECRET = "5" * 64
NOW = 1_800_000_000
HOUR = 3600


def job(number, user, queue="open", host=None, **more):
    state = JobState.RUNNING if host else JobState.PENDING
    fields = {"name": f"{user}-work", "account": f"{user}-grant", "submitted": NOW - 2 * HOUR}
    if host:
        fields |= {"hosts": (host,), "started": NOW - HOUR, "time_limit": 4 * HOUR}
    else:
        fields |= {"cause": Cause.BROKEN, "reason": f"{user}-reason"}
    return Job(str(number), state, user, (queue,), 2, gpus=0, **fields | more)


def run(number, user, queue="open", host="node1", **more):
    fields = {"name": f"{user}-past", "account": f"{user}-grant", "queue": queue, "hosts": (host,)}
    times = {"submitted": NOW - 3 * HOUR, "started": NOW - 2 * HOUR, "ended": NOW - HOUR}
    use = {"wall_seconds": HOUR, "cpus": 2, "gpus": 0, "cpu_seconds": 60, "end": JobEnd.FAILED}
    return Run(str(number), user, **fields | times | use | more)


class Site:
    """user1 and user2 each have a running, a pending and an ended job. user3's are in `vault`."""

    def __init__(self, privacy=None):
        self.privacy = privacy or Privacy()
        self.seconds = 0
        self.failure = None
        #: How often the scheduler was polled, and each query of its history.
        self.polls = 0
        self.queries = []
        self.jobs = [job(7101, "user1", host="node1"), job(7102, "user1")]
        self.jobs += [job(8201, "user2", host="node1"), job(8202, "user2")]
        self.jobs += [job(9301, "user3", "vault", "safe1")]
        self.runs = [run(7100, "user1"), run(8200, "user2"), run(9300, "user3", "vault", "safe1")]
        self.nodes = [
            Node("node1", NodeState.BUSY, 8, 4, 4, gpus=0, withheld=True),
            Node("node2", NodeState.OFFLINE, 8, 0, 0, gpus=0, reason="bad-fan", out_by="admin9"),
            Node("safe1", NodeState.BUSY, 8, 2, 6, gpus=0),
        ]

    def snapshot(self):
        self.polls += 1
        if self.failure:
            raise CommandError(self.failure)
        return Snapshot(
            NOW,
            jobs=self.jobs,
            nodes=self.nodes,
            queues=[Queue("open", nodes=("node1", "node2")), Queue("vault", nodes=("safe1",))],
            ended=[EndedJob("8199", JobEnd.FAILED, "user2", NOW - 9, started=NOW - 20)],
            server=Server(threads=200, callers=(Caller("user2", 9000, 60),)),
            shares={"user2-grant": Share(50, 50)},
            windows=[Window("course-week", NOW - HOUR, NOW + HOUR, ("node1",))],
        )

    def history(self, query):
        self.queries.append(query)
        return History(
            each
            for each in self.runs
            if query.job in (None, each.id) and query.owner in (None, each.user)
            if query.host in (None, *each.hosts)
        )

    def app(self, door=None, ganglia=None):
        cluster = Cluster("slurm", lambda: _Scheduler(self), lambda: self.seconds)
        return create_app({"slurm": cluster}, door or ProxyDoor(SECRET, ["admin1"]), ganglia)


class _Clock(Live):
    def now(self):
        return NOW


class _Scheduler(Backend):
    title = "Testbed"

    def __init__(self, site):
        settings = Settings().with_params({"refresh_rate": "30"})
        super().__init__(_Clock(settings), settings)
        self._site = site

    def poll(self, scope):
        return self._site.snapshot()

    def history(self, query):
        return self._site.history(query)

    def privacy(self):
        return self._site.privacy

    def programs(self):
        return ()

    def detect(self):
        return None


def client(app, user=None):
    """A visitor whom the web server has signed in, or with no user one whom it has not."""
    visitor = app.test_client()
    if user:
        visitor.environ_base |= {"HTTP_X_BATCH_USER": user, "HTTP_X_BATCH_SECRET": SECRET}
    return visitor


def page(reply):
    return lxml.html.fromstring(reply.text)


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def crawl(visitor, *more):
    """Each reply by its address: of these addresses, the front page, and all that they link to."""
    replies, waiting = {}, collections.deque(["/", *more])
    while waiting:
        url = waiting.popleft()
        if url in replies:
            continue
        replies[url] = reply = visitor.get(url, follow_redirects=True)
        if reply.mimetype == "text/html":
            links = page(reply).xpath("//a/@href")
            waiting.extend(link for link in links if link[0] == "/" and _is_new(link, replies))
    return replies


def _is_new(link, replies):
    """Orders and filters combine in too many ways, so only the plain list is sorted."""
    query = urllib.parse.parse_qs(urllib.parse.urlsplit(link).query)
    return link not in replies and len(query.keys() - {"format", "backend"}) <= 1 + ("by" in query)
