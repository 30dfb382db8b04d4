"""What a scheduler keeps from ordinary users."""

from __future__ import annotations

from typing import NamedTuple


class Privacy(NamedTuple):
    """What a scheduler is set up to hide. A setting that cannot be read counts as hiding."""

    #: Other users' pending and running jobs.
    jobs: bool = False
    #: Other users' ended jobs.
    history: bool = False
    #: The nodes' names, states and reasons.
    nodes: bool = False
    #: All queues, or only those of these names.
    queues: bool = False
    hidden_queues: frozenset[str] = frozenset()
    reservations: bool = False
    #: Which users and accounts there are, and what each has used.
    owners: bool = False
    #: The setting that hides them, in the scheduler's words, such as "PrivateData=jobs,nodes".
    setting: str = ""


#: For a scheduler whose settings cannot be read.
HIDES_ALL = Privacy(
    jobs=True, history=True, nodes=True, queues=True, reservations=True, owners=True
)
