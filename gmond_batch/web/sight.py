"""What a visitor may see. Every page gets its facts through a `Sight`, and nothing else hides any.

The pages ask the scheduler as one account, which may see more than a visitor would.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, Optional

from gmond_batch.answers.status import Status
from gmond_batch.answers.waste.present import of_owners
from gmond_batch.backends import Backend
from gmond_batch.errors import Error, JobsHidden
from gmond_batch.model import Job, Node, Snapshot
from gmond_batch.model.history import History, HistoryQuery, Missing, MissingKind, Run
from gmond_batch.model.privacy import Privacy
from gmond_batch.model.waste import Waste
from gmond_batch.web.door import Visitor

#: Gaps in the history whose cause names only a setting. The cause of any other may name a job.
_ABOUT_SETTINGS = (MissingKind.PURGED, MissingKind.NOT_KEPT, MissingKind.HIDDEN)
_IN_HIDDEN_QUEUES = "Other users' jobs in hidden partitions are left out."

_log = logging.getLogger(__name__)


class Sight(NamedTuple):
    """What one visitor may see. Visitors whose sights are equal share their answers."""

    #: The scheduler's name in print.
    title: str
    hides: Privacy = Privacy()
    #: Whose jobs are shown in spite of `hides`. `None` also where no job is hidden.
    user: Optional[str] = None
    #: Whether the visitor gets no user, account, job or reason at all.
    is_anonymous: bool = False

    @classmethod
    def of(cls, visitor: Visitor, title: str, privacy: Privacy) -> Sight:
        if visitor.sees_all:
            return cls(title)
        if visitor.name is None:
            hides = privacy._replace(jobs=True, history=True, reservations=True, owners=True)
            return cls(title, hides, is_anonymous=True)
        is_personal = privacy.jobs or privacy.history or privacy.owners or privacy.hidden_queues
        return cls(title, privacy, visitor.name if is_personal else None)

    @property
    def is_whole(self) -> bool:
        return self.hides._replace(setting="") == Privacy()

    @property
    def hides_only_queues(self) -> bool:
        """Whether other users' jobs are hidden only where they are in a hidden queue."""
        return not (self.hides.jobs or self.hides.history or self.hides.owners)

    @property
    def omission(self) -> Optional[str]:
        """Which of other users' jobs a list or a total leaves out, as a sentence."""
        hides = self.hides
        because = f" ({hides.setting})" if hides.setting else ""
        if hides.jobs:
            return f"{self._hidden()}."
        if hides.history:
            return f"{self.title} hides other users' past jobs and what they used{because}."
        return _IN_HIDDEN_QUEUES if hides.hidden_queues else None

    def for_totals(self) -> Sight:
        """Return the sight for totals over a period.

        Totals of other users' jobs tell what each has used, so they are hidden where owners are.
        """
        return self._replace(hides=self.hides._replace(history=True)) if self.hides.owners else self

    def sees_job(self, job: Job) -> bool:
        return self._sees(job.user, job.queues, self.hides.jobs)

    def cause(self, message: str) -> str:
        """Return a failure's message, unless it could quote something that is hidden."""
        if self.is_whole:
            return message
        return f"{self.title} gave no usable answer; these pages' log tells an administrator why"

    def snapshot(self, whole: Snapshot) -> Snapshot:
        """Return the visitor's part of a poll. A field that is not named here stays hidden."""
        if self.is_whole:
            return whole
        hides = self.hides
        sees_all_jobs = not (hides.jobs or hides.hidden_queues)
        has_gaps = whole.errors or whole.skipped or whole.reservations_error
        return Snapshot(
            taken=whole.taken,
            version=whole.version,
            jobs=whole.jobs and [job for job in whole.jobs if self.sees_job(job)],
            jobs_failure=self._jobs_failure(whole),
            nodes=self._nodes(whole),
            queues=[queue for queue in whole.queues if self._sees_queue(queue.name)],
            warnings=(f"some figures are missing: {self.cause('')}",) if has_gaps else (),
            ended=whole.ended if sees_all_jobs and not hides.history else None,
            ended_within=whole.ended_within,
            server=whole.server and replace(whole.server, callers=()),
            licenses=whole.licenses,
            shares=None if hides.owners else whole.shares,
            waste=self._waste(whole),
            windows=None if hides.reservations or hides.nodes else whole.windows,
            node_cards={} if self.is_anonymous else whole.node_cards,
            ganglia_hosts=whole.ganglia_hosts,
        )

    def status(self, own: Status, whole: Status) -> Status:
        """Add the cluster's totals, which anyone may see, to the status of the visitor's part."""
        totals = own.totals and whole.totals
        if totals and own.totals:
            totals = totals._replace(withheld_by=own.totals.withheld_by)
        return own._replace(
            errors=own.errors if whole.errors else (),
            totals=totals,
            queues=tuple(queue for queue in whole.queues if self._sees_queue(queue.name)),
            accounts=() if self.hides.jobs or self.hides.owners else own.accounts,
        )

    def in_hidden_queues(self, whole: Snapshot) -> list[Job]:
        is_open = self.hides.hidden_queues.isdisjoint
        return [job for job in whole.jobs or () if not is_open(job.queues)]

    def hosts_of_hidden_jobs(self, whole: Snapshot) -> frozenset[str]:
        """Return the hosts that jobs of hidden queues run on or are planned for.

        There are none if all of other users' jobs are hidden.
        """
        if self.hides.jobs or not self.hides.hidden_queues:
            return frozenset()
        hidden = (job for job in self.in_hidden_queues(whole) if job.user != self.user)
        return frozenset(host for job in hidden for host in (*job.hosts, *job.planned_hosts))

    def history(self, backend: Backend, query: HistoryQuery) -> History:
        """Ask for the runs that the visitor may see."""
        if self.is_whole:
            return backend.history(query)
        hides_others = self.hides.jobs or self.hides.history
        hidden = Missing(MissingKind.HIDDEN, self.omission or "")
        if hides_others and (self.user is None or query.owner not in (None, self.user)):
            return History(missing=[hidden], sizes=[])
        try:
            whole = backend.history(query._replace(owner=self.user) if hides_others else query)
        except Error as error:
            raise self._reworded(error) from None
        is_partial = hides_others and query.owner is None
        own = History(missing=[hidden] if is_partial else [], sizes=whole.sizes)

        def runs() -> Iterator[Run]:
            is_empty, has_omitted = True, False
            try:
                for run in whole.runs:
                    if self._sees(run.user, (run.queue or "").split(","), hides_others):
                        is_empty = False
                        yield run
                    else:
                        has_omitted = True
            except Error as error:
                raise self._reworded(error) from None
            # A hidden job must read like one that never was.
            if query.job and is_empty and self.omission:
                own.missing[:] = [hidden]
                return
            if has_omitted and not is_partial:
                own.missing.append(hidden)
            own.missing += dict.fromkeys(map(self._missing, whole.missing))

        own.runs = runs()
        return own

    def _reworded(self, error: Error) -> Error:
        _log.warning("%s: %s", self.title, error)
        return Error(self.cause(str(error)))

    def _sees(self, user: str, queues: Iterable[str], hides_others: bool) -> bool:
        return user == self.user or (
            not hides_others and self.hides.hidden_queues.isdisjoint(queues)
        )

    def _sees_queue(self, name: str) -> bool:
        return not self.hides.queues and name not in self.hides.hidden_queues

    def _nodes(self, whole: Snapshot) -> Optional[list[Node]]:
        if self.hides.nodes or whole.nodes is None:
            return None
        in_hidden: set[str] = set()
        in_others: set[str] = set()
        for queue in whole.queues:
            members = in_hidden if queue.name in self.hides.hidden_queues else in_others
            members.update(queue.nodes or ())
        nodes = [n for n in whole.nodes if n.name in in_others or n.name not in in_hidden]
        if self.is_anonymous:
            return [replace(node, reason="", out_by="", cards=()) for node in nodes]
        return nodes

    def _jobs_failure(self, whole: Snapshot) -> Optional[Error]:
        if whole.jobs_outage:
            return Error(self.cause(whole.jobs_error or ""))
        if whole.jobs_failure:
            return JobsHidden(self.title, "the account that runs these pages")
        return self._hidden() if self.hides.jobs else None

    def _hidden(self) -> JobsHidden:
        return JobsHidden(self.title, self.user or "visitors", self.hides.setting)

    def _waste(self, whole: Snapshot) -> Optional[Waste]:
        if self.is_anonymous or whole.waste is None:
            return None
        if not (self.hides.jobs or self.hides.hidden_queues or self.hides.nodes):
            return whole.waste
        jobs = whole.jobs or ()
        owners = {job.user for job in jobs} - {job.user for job in jobs if not self.sees_job(job)}
        return of_owners(whole.waste, jobs, owners)

    def _missing(self, lack: Missing) -> Missing:
        if lack.kind in _ABOUT_SETTINGS:
            return lack._replace(remedy=None)
        return Missing(lack.kind, f"Some of {self.title}'s records are {lack.kind.value}.")
