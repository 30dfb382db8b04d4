"""Room for a job: the nodes that it may use, and the reservations that stand in its way."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Optional

from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.slurm.why.inquiry import Reservation
from gmond_batch.backends.slurm.why.subject import Subject
from gmond_batch.backends.why import room
from gmond_batch.backends.why.waiting import NEVER_FITS
from gmond_batch.model import Cause, Node, NodeState
from gmond_batch.model.explanation import Details
from gmond_batch.system import durations, hostlist, words

_STATES = {NodeState.OFFLINE: "drained", NodeState.DRAINING: "draining", NodeState.DOWN: "down"}
#: How many nodes that are out, and how many reservations, get a sentence.
_MOST = 3
#: A job needs some minutes to be started before a reservation begins.
_MARGIN = 300


def explain(subject: Subject) -> Details:
    """For a job that lacks nodes, whether they are busy, reserved or out of service."""
    if subject.inquiry.snapshot.nodes is None:
        return _without_nodes(subject)
    pool, notes = _pool(subject)
    in_the_way = list(_reservations_in_the_way(subject, pool))
    for part in [r for r in in_the_way if r.partial]:
        in_the_way.remove(part)
        notes += (f"The reservation {part.name} holds some of the CPUs that count as free here.",)
        freed = [
            dataclasses.replace(n, withheld=False) if n.name in part.nodes else n
            for n in pool.nodes
        ]
        pool = pool._replace(nodes=freed)
    reserved = {name for reservation in in_the_way for name in reservation.nodes}
    pool = pool._replace(nodes=[_withheld(n) if n.name in reserved else n for n in pool.nodes])
    found = room.assess(subject.job, pool, subject.inquiry.snapshot.licenses)
    if found.never:
        details = _never_fits(subject, found)
    elif out := _needed_and_out(subject, pool):
        figures = () if found.fits or subject.row["ReqNodes"] else found.sentences[:1]
        advice = "Wait for the repair, or submit it anew for other or fewer nodes."
        details = Details(room=(*figures, *out), advice=(advice,))
    elif found.fits:
        details = _fits(subject, found)
    elif any(n.withheld for n in pool.nodes) and not room.assess(subject.job, pool, None).fits:
        details = _reserved(subject, found, pool, in_the_way)
    else:
        details = Details(room=found.sentences)
    return details._replace(notes=(*notes, *details.notes))


def _never_fits(subject: Subject, found: room.Room) -> Details:
    if subject.job.cause is Cause.BROKEN or subject.row["Reservation"]:
        return Details(room=found.sentences, advice=(NEVER_FITS,))
    doubt = "Slurm lets it wait, so it may count on nodes that it does not list, as in a cloud."
    return Details(room=found.sentences, notes=(doubt,))


def _fits(subject: Subject, found: room.Room) -> Details:
    """There is room for it, and yet it waits."""
    if "Reserved for maintenance" in subject.reason:
        hidden = "Maintenance begins before it would end, but Slurm does not show you when."
        advice = "A shorter job may still fit: " + subject.update("TimeLimit=MINUTES")
        return Details(room=(hidden,), advice=(advice,))
    if subject.row["HetJobID"]:
        note = "A heterogeneous job starts only when all of its components can."
    elif subject.inquiry.snapshot.jobs_error and subject.reason.startswith("ReqNodeNotAvail"):
        note = "A reservation that Slurm does not show you may hold those nodes."
    elif subject.job.cause is Cause.CAPACITY:
        note = "Slurm may be keeping that room for a job ahead of it, or may be about to start it."
    else:
        note = "It may ask for something that these figures lack, such as sockets or local disk."
    return Details(room=found.sentences, notes=(note,))


def _reserved(
    subject: Subject, found: room.Room, pool: room.Pool, in_the_way: Sequence[Reservation]
) -> Details:
    """It lacks room, and some of its nodes are reserved."""
    holds = [_holds(subject, reservation, pool) for reservation in in_the_way[:_MOST]]
    holds = holds or ["A reservation that Slurm does not show you holds some of its nodes."]
    unreserved = pool._replace(nodes=[dataclasses.replace(n, withheld=False) for n in pool.nodes])
    if not room.assess(subject.job, unreserved, None).fits:
        return Details(room=(*found.sentences, *holds))
    # But for the reservations it would fit, so one line of figures is enough.
    return Details(room=(*holds, found.sentences[0]), advice=(_way_round(subject, in_the_way),))


def _without_nodes(subject: Subject) -> Details:
    """Slurm blames unavailable nodes for mere waits too, so unseen ones prove no fault."""
    found = room.assess(subject.job, room.Pool("", ()), subject.inquiry.snapshot.licenses)
    return Details(
        cause=Cause.CAPACITY if "UnavailableNodes" in subject.reason else None,
        room=found.sentences,
        place="",
        notes=("Slurm hides its nodes from you, so what is free on them is not known.",),
    )


def _withheld(node: Node) -> Node:
    return dataclasses.replace(node, withheld=True)


def _needed_and_out(subject: Subject, pool: room.Pool) -> list[str]:
    """Its nodes that are out, if it names them, has no others, or Slurm blames them."""
    out = [node for node in pool.nodes if not node.state.in_service]
    required = set(hostlist.expand(subject.row["ReqNodes"]))
    blamed = subject.job.cause is Cause.BROKEN and "UnavailableNodes" in subject.reason
    if named := [node for node in out if node.name in required]:
        out = named
    elif not blamed and len(pool.nodes) - len(out) >= pool.least_nodes:
        return []
    sentences = [_why_out(node, subject.inquiry.now) for node in out[:_MOST]]
    if len(out) > _MOST:
        sentences.append(f"In all, {len(out):,} of its nodes are out of service.")
    return sentences


def own_reservation(subject: Subject) -> Details:
    """For a job that asks to run in a reservation."""
    name, now = subject.row["Reservation"], subject.inquiry.now
    reservation = _reservation_of(subject)
    meaning = "it waits for its reservation"
    if reservation is None:
        asker = subject.inquiry.runner.user
        blocker = f"It asks for the reservation {name}, which Slurm does not show to {asker}."
        return Details(meaning=meaning, blockers=(blocker,)) if name else explain(subject)
    period = _period(reservation, now)
    blockers: tuple[str, ...] = (f"It asks for the reservation {name}, which lasts {period}.",)
    left = reservation.end - max(reservation.start, now)
    if (subject.job.time_limit or 0) > left > _MARGIN:
        blockers += (
            f"Its time limit of {durations.span(subject.job.time_limit or 0)} is longer than that.",
        )
        advice = (subject.shorten_to(left - _MARGIN),)
        return Details(meaning=meaning, blockers=blockers, advice=advice)
    if reservation.start <= now:
        return explain(subject)._replace(meaning=meaning, blockers=blockers)
    return Details(
        meaning=meaning,
        blockers=blockers,
        start=reservation.start,
        outlook="That is the earliest: the reservation begins then.",
        advice=("Wait, or let it run outside: " + subject.update("ReservationName="),),
    )


def _reservation_of(subject: Subject) -> Optional[Reservation]:
    names = subject.row["Reservation"]
    if not names:
        return None
    found = (r for r in subject.inquiry.reservations if r.name in (names, *names.split(",")))
    return next(found, None)


def _pool(subject: Subject) -> tuple[room.Pool, tuple[str, ...]]:
    """The partition's nodes, less those that the job rules out; and what could not be weighed."""
    job, row, inquiry = subject.job, subject.row, subject.inquiry
    pool = room.pool_of(job, inquiry.snapshot, "partition")
    name, nodes = pool.name, pool.nodes
    most, excluded = inquiry.shape(row["JobID"])
    # Each node runs at least one task.
    most = most or max(or_none(natural, row["NumTasks"]) or job.cpus, job.node_count or 1)
    notes: tuple[str, ...] = ()
    if excluded:
        name, nodes = f"{name} less the nodes that it excludes", _without(nodes, excluded)
    if feature := row["Feature"]:
        if re.fullmatch(r"[\w.:-]+(?:(?:[&,][\w.:-]+)*|(?:\|[\w.:-]+)*)", feature):
            test = any if "|" in feature else all
            wanted = re.split("[&,|]", feature)
            has = inquiry.features
            nodes = [n for n in nodes if test(word in has.get(n.name, ()) for word in wanted)]
            name += f" with the feature {feature}"
        else:
            notes = (f"These figures do not weigh its constraint {feature}.",)
    if (reservation := _reservation_of(subject)) and reservation.nodes:
        name = f"reservation {reservation.name}"
        nodes = [
            dataclasses.replace(n, withheld=False) for n in nodes if n.name in reservation.nodes
        ]
    required = set(hostlist.expand(row["ReqNodes"]))
    if required and len(required) >= (job.node_count or 1):
        name, nodes = row["ReqNodes"], [node for node in nodes if node.name in required]
    exclusive = row["OverSubscribe"] == "NO"
    each = inquiry.per_node(row["JobID"])
    return room.Pool(name, nodes, most, job.node_count or 1, exclusive, per_node=each), notes


def _without(nodes: Sequence[Node], names: Sequence[str]) -> list[Node]:
    unwanted = set(names)
    return [node for node in nodes if node.name not in unwanted]


def _reservations_in_the_way(subject: Subject, pool: room.Pool) -> Iterator[Reservation]:
    """Those on its nodes that would begin before the job ends, if it started now."""
    now, limit = subject.inquiry.now, subject.job.time_limit
    names, own = {node.name for node in pool.nodes}, _reservation_of(subject)
    for reservation in subject.inquiry.reservations:
        overlaps = reservation.end > now and (limit is None or reservation.start < now + limit)
        # Only maintenance overrides the reservation that a job runs in.
        applies = own is None or (reservation.maintenance and reservation != own)
        if overlaps and applies and not names.isdisjoint(reservation.nodes):
            yield reservation


def _holds(subject: Subject, reservation: Reservation, pool: room.Pool) -> str:
    now, limit = subject.inquiry.now, subject.job.time_limit
    taken = sum(node.name in reservation.nodes for node in pool.nodes)
    which = "all" if taken == len(pool.nodes) else f"{taken:,}"
    nodes = f"{which} of its {len(pool.nodes):,} nodes" if len(pool.nodes) > 1 else "its node"
    kind = "maintenance reservation" if reservation.maintenance else "reservation"
    text = f"The {kind} {reservation.name} holds {nodes} {_period(reservation, now)}."
    if reservation.start > now:
        length = f"a time limit of {durations.span(limit)}" if limit else "no time limit"
        text += f" With {length}, the job would not end before that."
    return text


def _period(reservation: Reservation, now: float) -> str:
    until = f"until {words.moment(reservation.end, now)}"
    if reservation.end > now + words.HORIZON:
        until = "until further notice"
    return (
        until
        if reservation.start <= now
        else f"from {words.moment(reservation.start, now)} {until}"
    )


def _way_round(subject: Subject, in_the_way: Sequence[Reservation]) -> str:
    for reservation in in_the_way:
        time = reservation.start - subject.inquiry.now - _MARGIN
        if time > _MARGIN:
            text = f"A job of up to {durations.span(time)} could end before the reservation."
            return f"{text} {subject.shorten_to(time)}"
    return "Wait until the reservation is over."


def _why_out(node: Node, now: float) -> str:
    text = f"Its node {node.name} is {_STATES[node.state]}"
    if node.out_since is not None:
        text += f", since {words.moment(node.out_since, now)}"
    if node.out_by:
        text += f", by {node.out_by}"
    return f"{text}: {node.reason}." if node.reason else f"{text}."
