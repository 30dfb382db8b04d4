"""What the pages cost with 50,000 jobs on 2,000 nodes, for each kind of visitor.

The poll is a generated recording of Slurm. The history is handed over as runs, so the time that
sacct takes is not in these figures.
"""

import gc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.generated.cluster import CLOCK, node_name, plan
from benchmarks.generated.slurm import slurm
from benchmarks.measure import cpu_of, report, sized
from gmond_batch import backends
from gmond_batch.model import JobEnd
from gmond_batch.model.history import History, Run
from gmond_batch.model.privacy import Privacy
from gmond_batch.settings import Settings
from gmond_batch.web.app import create_app
from gmond_batch.web.cluster import Cluster
from gmond_batch.web.door import ProxyDoor
from tests.lab import open_folder
from tests.web.support import SECRET, client

PUBLIC = ("/", "/nodes", "/nodes?cpus=8&page=2", f"/node/{node_name(7)}")
PERSONAL = (
    *("/jobs", "/jobs?sort=-cpu_use&page=3", "/jobs?state=pending", "/jobs?owner=user000"),
    *("/waste", "/waste?since=1d", "/usage", "/search?q=user002"),
)
#: The name of each, and what the scheduler hides.
VISITORS = {
    "an administrator": ("admin1", Privacy()),
    "nobody": (None, Privacy()),
    "a user": ("user000", Privacy()),
    "a user, with a hidden queue": ("user000", Privacy(hidden_queues=frozenset(["test"]))),
    "a user, with private jobs": ("user000", Privacy(jobs=True, history=True, owners=True)),
}


def pages(site):
    gc.set_threshold(200_000)  # As the command does.
    with open_folder() as folder:
        jobs, nodes = sized((50_000, 2000), (2000, 20))
        recording, runs = slurm(folder, jobs, nodes), list(_ended_runs(jobs, nodes))
        own = [job.number + 1 for job in plan(jobs, nodes) if job.user == "user000"]
        # A job that runs, one that has ended, and the last of the user's, which waits.
        urls = (*PUBLIC, *PERSONAL, *(f"/job/{n}" for n in (own[0], jobs + own[0], own[-1])))
        for kind, (user, privacy) in VISITORS.items():
            cluster = _cluster(recording, runs, privacy, Counter())
            cluster.poll()
            gc.collect()  # Or one page would pay for sweeping the last visitor's cluster.
            _measure(kind, client(_app(cluster), user), urls if user else PUBLIC)
        one, fifty = (_questions(recording, runs, urls, visitors) for visitors in (1, 50))
        report("polls and queries for 50 visitors, over those for one", fifty / one, most=1)


def _measure(kind, visitor, urls):
    first, later, sizes = {}, {}, {}

    def load(url):
        reply = visitor.get(url, follow_redirects=True)
        assert reply.status_code == 200, (kind, url, reply.status)
        sizes[url] = len(reply.data) / 1000

    for url in urls:
        first[url], later[url] = (cpu_of(lambda url=url: load(url)) for _ in range(2))
    # Whoever first asks for everyone's jobs also waits for the history, and has it merged.
    merging = {"/jobs": first.pop("/jobs")} if "/jobs" in first else {}
    for what, figures, unit, most in [
        ("CPU", later, "s", 0.3),
        ("CPU if first to ask", first, "s", 0.3),
        ("with a day's history", merging, "s", None),
        ("size", sizes, "kB", 500),
    ]:
        if worst := max(figures, key=figures.get, default=None):
            report(f"{kind}: {what}, {worst}", figures[worst], unit, most=most)


def _questions(recording, runs, urls, visitors):
    """How often the scheduler is asked while so many users open each page at once."""
    asked = Counter()
    app = _app(_cluster(recording, runs, Privacy(hidden_queues=frozenset(["spare"])), asked))

    def visit(number):
        visitor = client(app, f"user{number + 100:03}")
        return {visitor.get(url, follow_redirects=True).status_code for url in urls}

    with ThreadPoolExecutor(visitors) as pool:
        assert set().union(*pool.map(visit, range(visitors))) == {200}
    return sum(asked.values())


def _app(cluster):
    app = create_app({"slurm": cluster}, ProxyDoor(SECRET, ["admin1"]))
    # A server does this once in its life.
    for name in app.jinja_env.list_templates():
        app.jinja_env.get_template(name)
    return app


def _cluster(recording, runs, privacy, asked):
    """Its clock stands still, so that one poll serves however slow the machine is."""

    def connect():
        backend = backends.connect(Settings(replay=str(recording)))["slurm"]
        real_poll = backend.poll

        def poll(scope):
            asked["polls"] += 1
            return real_poll(scope)

        def history(query):
            asked["queries"] += 1
            wanted = [run for run in runs if query.job in (None, run.id)]
            wanted = [run for run in wanted if query.owner in (None, run.user)]
            return History([run for run in wanted if query.host in (None, *run.hosts)])

        backend.poll, backend.history = poll, history
        backend.privacy_with_history = lambda: privacy
        return backend

    return Cluster("slurm", connect, lambda: 0)


def _ended_runs(jobs, nodes):
    ends = (*[JobEnd.COMPLETED] * 7, JobEnd.FAILED, JobEnd.TIMEOUT)
    for job in plan(jobs * 2 // 5, nodes):
        ended, seconds = CLOCK - 60 - job.number * 4, 30 + job.number * 37 % 20_000
        yield Run(
            id=str(jobs + 1 + job.number),
            user=job.user,
            name=f"past_{job.number}",
            account=f"project{job.user[-1]}",
            queue=job.queue,
            hosts=(node_name(job.number % nodes),),
            submitted=ended - seconds - job.number % 900,
            started=ended - seconds,
            ended=ended,
            wall_seconds=seconds,
            end=ends[job.number % len(ends)],
            cpus=job.cpus,
            gpus=0,
            cpu_seconds=seconds * job.cpus * (job.number % 100) / 100,
        )
