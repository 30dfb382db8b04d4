"""One request's view of a cluster. The pages get every answer from here."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Callable, Optional, TypeVar

from flask import g
from werkzeug.exceptions import Forbidden

from gmond_batch.answers import sifting
from gmond_batch.answers.nodes import NodeList, NodeReport, Request, nodes_of
from gmond_batch.answers.status import Status, status_of
from gmond_batch.backends import Backend
from gmond_batch.backends.why import ids
from gmond_batch.errors import Error, JobsHidden
from gmond_batch.model import Snapshot
from gmond_batch.model.explanation import Explanation
from gmond_batch.model.privacy import Privacy
from gmond_batch.web.cache import Late
from gmond_batch.web.cluster import Busy, Cluster
from gmond_batch.web.door import Visitor
from gmond_batch.web.links import GangliaWeb
from gmond_batch.web.shield import Shield, WithoutHistory
from gmond_batch.web.sight import Sight

V = TypeVar("V")

#: For how many seconds a total over a period is kept. Other queries last for one `refresh_rate`.
TOTALS_SECONDS = 300
#: The seconds that the page of a node or a job waits for the history, and any page in an outage.
PATIENCE = 8
#: The most runs that one list holds in memory. A total holds none.
MOST_RUNS = 200_000


class Visit:
    def __init__(self, cluster: Cluster, visitor: Visitor, ganglia: Optional[GangliaWeb]) -> None:
        self.visitor = visitor
        self.backend_name = cluster.name
        self.title = cluster.backend.title
        self.queue_word = cluster.backend.queue_word
        self.settings = cluster.settings
        self._cluster = cluster
        self._ganglia = ganglia
        self._poll = cluster.poll()
        privacy = Privacy() if visitor.sees_all else cluster.privacy()
        self._own_sight = Sight.of(visitor, self.title, privacy)
        self.sight = self._shared(self._own_sight)
        #: When the oldest figure of this page was asked for, on the cluster's clock.
        self._oldest = self._poll.began
        #: The seconds after which the page should be loaded again.
        self.refresh = self._poll.outcome.interval

    @staticmethod
    def current() -> Visit:
        visit: Visit = g.visit
        return visit

    @property
    def now(self) -> float:
        return self._cluster.backend.runner.now()

    @property
    def age(self) -> float:
        """The seconds since the page's oldest figure was asked for."""
        return self._cluster.clock() - self._oldest

    @property
    def outage(self) -> Optional[str]:
        """Why the last poll gave no figures at all."""
        outcome = self._poll.outcome
        return None if outcome.snapshot else self.sight.cause(outcome.error or "")

    def need_name(self) -> None:
        """Raise `Forbidden` unless the visitor is signed in."""
        if self.sight.is_anonymous:
            raise Forbidden("Jobs and their owners are shown only to visitors who are signed in.")

    @property
    def jobs_error(self) -> Optional[str]:
        """Why the poll lacks jobs that the visitor may see."""
        polled = self._poll.outcome.snapshot
        if polled is None or polled.jobs_failure is None:
            return self.outage
        # At a terminal, the visitor's own jobs are all there.
        is_account = self.visitor.name == self._cluster.backend.runner.user
        return None if is_account and polled.jobs is not None else self.snapshot().jobs_error

    def snapshot(self) -> Snapshot:
        """Return the visitor's part of the poll. Raises `Error` in an outage."""
        whole = self._whole()
        return self._poll.answers.get((self.sight, "poll"), lambda: self.sight.snapshot(whole))

    def node_names(self) -> frozenset[str]:
        """Return the nodes that the visitor may see. There are none in an outage."""
        if self.outage:
            return frozenset()
        return self._poll.answers.get(
            (self.sight, "names"), lambda: frozenset(n.name for n in self.snapshot().nodes or ())
        )

    def server_of(self, job_id: str, host: str) -> str:
        """Return the server of a job on this host, or an empty text. A broken job has no host."""
        servers = self.work_out(
            "servers", lambda backend: sifting.servers(self.snapshot().jobs or (), backend.task_id)
        )
        return servers.get((job_id, host), "")

    def host_graphs(self, node: str, since: float, until: Optional[float] = None) -> Optional[str]:
        """Return the address of a node's graphs for a period, if ganglia-web's is known."""
        if self._ganglia is None or node not in self.node_names():
            return None
        return self._ganglia.host_url(self.snapshot(), node, since, until)

    def status(self) -> Status:
        outcome, name, backend = self._poll.outcome, self.backend_name, self._cluster.backend
        polled = self._whole()
        whole = self._poll.answers.get(
            "status",
            lambda: status_of(
                name, backend, polled, summed=outcome.sums, poll_seconds=outcome.seconds
            ),
        )
        if self.sight.is_whole:
            return whole
        return self._poll.answers.get(
            (self.sight, "status"),
            lambda: self.sight.status(status_of(name, backend, self.snapshot()), whole),
        )

    def nodes(
        self,
        hosts: tuple[str, ...] = (),
        queues: tuple[str, ...] = (),
        request: Optional[Request] = None,
    ) -> NodeList:
        if self.sight.hides.nodes:
            raise Forbidden(f"{self.title} is set up to hide its nodes.")

        def answer(backend: Backend) -> NodeList:
            listed = partial(
                nodes_of, self.backend_name, backend, hosts=hosts, queues=queues, request=request
            )
            nodes = listed(self.snapshot())
            unsure = self._hosts_of_hidden_jobs().intersection(node.name for node in nodes.nodes)
            if not unsure:
                return nodes
            blind = listed(self.snapshot_for(min(unsure))).nodes
            mixed = (b if b.name in unsure else node for node, b in zip(nodes.nodes, blind))
            return nodes._replace(nodes=tuple(mixed), knows_plans=False)

        return self.work_out(("nodes", hosts, queues, request), answer)

    def mapped_nodes(self) -> Sequence[NodeReport]:
        """Return the nodes for the map. It names no job, so hidden ones need no sorting out."""
        if not self.node_names():
            return ()
        if not (unsure := self._hosts_of_hidden_jobs()):
            return self.nodes().nodes
        blind = self.snapshot_for(min(unsure))
        return self.work_out("map", lambda asked: nodes_of(self.backend_name, asked, blind)).nodes

    def snapshot_for(self, node: str) -> Snapshot:
        """Return `snapshot`, marked as lacking jobs if a hidden job is on this node."""
        if node not in self._hosts_of_hidden_jobs():
            return self.snapshot()
        return replace(self.snapshot(), jobs_failure=JobsHidden(self.title, "visitors"))

    def work_out(self, question: Hashable, answer: Callable[[Backend], V]) -> V:
        """Answer from the visitor's `snapshot`, once for each poll. `answer` must ask nothing."""
        backend = self._cluster.backend
        return self._poll.answers.get((self.sight, question), lambda: answer(backend))

    def ask(
        self,
        question: Hashable,
        answer: Callable[[Backend], V],
        *,
        totals: bool = False,
        personal: bool = False,
        can_spare_history: bool = False,
    ) -> V:
        """Answer from a backend that hides what the visitor may not see, or from the cache.

        Pass `totals` for an answer that sums up users' jobs over a period, and `personal` for one
        that must have the visitor's own past jobs, even those of a hidden queue. With
        `can_spare_history`, a slow history is given up on, and the poll alone answers.
        """
        self.need_name()
        sight = self._own_sight if personal else self.sight
        sight = sight.for_totals() if totals else sight
        if totals:
            self.refresh = max(self.refresh, TOTALS_SECONDS)

        def dated(real: Backend) -> tuple[V, float]:
            shield = Shield(
                real, sight, self.snapshot, self._explain, None if totals else MOST_RUNS
            )
            return answer(shield), self._poll.began

        # In an outage, each command for the controller takes its whole time limit.
        patience = PATIENCE if can_spare_history or self.outage else None
        try:
            value, asked = self._cluster.query((sight, question), dated, self.refresh, patience)
        except (Busy, Late):
            if patience is None:
                raise
            self.refresh = min(self.refresh, PATIENCE)
            if self.outage:
                raise Error(f"{self.title}'s history has not answered yet") from None
            shield = WithoutHistory(
                self._cluster.backend, sight, self.snapshot, self._explain, None
            )
            return self.work_out(("no history", question), lambda _: answer(shield))
        self._oldest = min(self._oldest, asked)
        return value

    def _shared(self, sight: Sight) -> Sight:
        """Drop the user from a sight if the user has no job in a hidden queue.

        All such users see the same, so they can then share their answers.
        """
        polled = self._poll.outcome.snapshot
        if sight.user is None or not sight.hides_only_queues or polled is None:
            return sight
        common = sight._replace(user=None)
        insiders = self._poll.answers.get(
            (common, "insiders"),
            lambda: {job.user for job in common.in_hidden_queues(polled)},
        )
        return sight if sight.user in insiders else common

    def _hosts_of_hidden_jobs(self) -> frozenset[str]:
        return self._poll.answers.get(
            (self.sight, "hosts"), lambda: self.sight.hosts_of_hidden_jobs(self._whole())
        )

    def _whole(self) -> Snapshot:
        if self._poll.outcome.snapshot is None:
            raise Error(self.outage)
        return self._poll.outcome.snapshot

    def _explain(self, job_id: str) -> Optional[Explanation]:
        if not ids.find_listed(ids.parse(job_id), self.snapshot().jobs or ()):
            return None
        asker = self.sight.user or self._cluster.backend.runner.user
        return self._cluster.explain(self._whole(), job_id, asker, self.sight.hides)
