"""The answer of `status`: what needs a person, how full the cluster is, and who uses it."""

from __future__ import annotations

from typing import NamedTuple, Optional

from gmond_batch.answers.gaps import warnings_of
from gmond_batch.answers.nodes.cards import Card, card_of
from gmond_batch.answers.status import figures
from gmond_batch.answers.status.concerns import Concern, concerns_of
from gmond_batch.answers.status.figures import OwnerLoad, QueueLoad, Totals
from gmond_batch.answers.status.focus import EVERYTHING, Focus
from gmond_batch.backends import Backend, Scope
from gmond_batch.metrics.sums import Sums, sums
from gmond_batch.model import Snapshot

__all__ = ["SCOPE", "Focus", "Status", "status_of"]

#: What a poll must ask for.
SCOPE = Scope(plans=True)


class Status(NamedTuple):
    """The status of one backend. It keeps no job, so that a large Snapshot can be freed."""

    backend: str
    version: Optional[str] = None
    #: When it was polled. `None` if there are no figures.
    taken: Optional[float] = None
    #: Why the poll failed, and what it had to leave out.
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    focus: Focus = EVERYTHING
    #: What the scheduler's users call a queue.
    queue_word: str = "queue"
    #: What needs a person, the most urgent first.
    concerns: tuple[Concern, ...] = ()
    totals: Optional[Totals] = None
    queues: tuple[QueueLoad, ...] = ()
    users: tuple[OwnerLoad, ...] = ()
    accounts: tuple[OwnerLoad, ...] = ()
    #: The cards of this host, for a backend that reads them.
    cards: tuple[Card, ...] = ()


def status_of(
    name: str,
    backend: Backend,
    snapshot: Snapshot,
    focus: Focus = EVERYTHING,
    *,
    summed: Optional[Sums] = None,
    poll_seconds: float = 0,
) -> Status:
    """Build the status from a Snapshot, and ask the scheduler nothing.

    Pass the Snapshot's sums as `summed` if they are at hand.
    """
    errors = (snapshot.jobs_error,) if snapshot.jobs_error else ()
    status = Status(
        name, snapshot.version, snapshot.taken, errors, warnings_of(snapshot, backend.settings)
    )
    if snapshot.cards is not None:
        return status._replace(cards=tuple(map(card_of, snapshot.cards)))
    whole_sums = summed or sums(snapshot)
    shown = focus.narrowed(snapshot)
    shown_sums = sums(shown) if focus.is_narrow else whole_sums
    return status._replace(
        focus=focus,
        queue_word=backend.queue_word,
        concerns=tuple(concerns_of(backend, snapshot, whole_sums, shown, poll_seconds)),
        totals=figures.totals(shown, shown_sums),
        queues=figures.queues(shown, shown_sums, whole_sums),
        users=figures.owners(shown_sums.users),
        accounts=figures.owners(shown_sums.accounts),
    )
