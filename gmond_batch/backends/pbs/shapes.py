"""A request made of parts, as Torque's `nodes` and OpenPBS's `select` both are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from gmond_batch.backends.why.request import Amounts, Chunk, Demand, Pool, Request, amounts, host_of
from gmond_batch.model import Snapshot


class Part(NamedTuple):
    """Some equal chunks, each of which lies on one host."""

    number: int
    needs: Amounts
    #: The one host, or the few hosts, on which they must lie.
    host: Optional[str] = None
    pool: Optional[Pool] = None


class Shape(NamedTuple):
    """A job's certain demands on the nodes, and phrases for the rest of its request."""

    demands: tuple[Demand, ...] = ()
    unweighed: tuple[str, ...] = ()


class Spread(NamedTuple):
    """How a job's chunks share hosts with each other and with other jobs."""

    apart: bool = False
    together: bool = False
    exclusive: bool = False


def whole_cluster(snapshot: Snapshot, *, can_grow: bool = False) -> Pool:
    """Return all the nodes as one pool.

    Size proves nothing on a server without nodes, or if a node's record may be unread.
    """
    hosts = [host_of(node) for node in snapshot.nodes or ()]
    return Pool("the cluster", hosts, can_grow or not hosts or snapshot.skipped > 0)


def demands(parts: Sequence[Part], spread: Spread, cluster: Pool) -> tuple[Demand, ...]:
    """Make a demand of the whole job, and one of each part that not every host can take."""
    if len(parts) == 1:
        return (_demand(parts, spread, parts[0].pool or cluster),)
    found = [_demand([part._replace(host=None) for part in parts], spread, cluster)]
    for host in dict.fromkeys(part.host for part in parts if part.host):
        on_host = [part for part in parts if part.host == host]
        found.append(_demand(on_host, spread, cluster, "A part of it"))
    found += [_demand([part], spread, part.pool, "A part of it") for part in parts if part.pool]
    return tuple(found)


def _demand(parts: Sequence[Part], spread: Spread, pool: Pool, subject: str = "It") -> Demand:
    number, host = sum(part.number for part in parts), parts[0].host
    request = Request(total=_total(parts), exclusive=spread.exclusive)
    if host or spread.together or number == 1:
        request = request._replace(most_nodes=1, named=(host,) if host else ())
    elif spread.apart and len(parts) == 1:
        request = request._replace(each_node=parts[0].needs, least_nodes=number, most_nodes=number)
    else:
        chunks = tuple(Chunk(part.number, part.needs, spread.apart) for part in parts)
        request = request._replace(chunks=chunks, least_nodes=number if spread.apart else 1)
    return Demand(request, [pool], subject)


def _total(parts: Iterable[Part]) -> Amounts:
    total: Counter[str] = Counter()
    for part in parts:
        total.update({resource: part.number * amount for resource, amount in part.needs})
    return amounts(total)
