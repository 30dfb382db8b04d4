"""One run's running sums, and the bytes in which the archive keeps them (docs/archive.rst)."""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Sequence
from typing import Any, Optional

from gmond_batch.errors import ReplyError
from gmond_batch.limits import MIB
from gmond_batch.model.archive import CardUse, NodeUse, RunUse, Timeline
from gmond_batch.readings.archive.timeline import MOST_POINTS, Points

#: The version of the file, of its records, and of the replies that carry them.
FORMAT = 1

_CHECKSUM = struct.Struct("<I")
_HEAD = struct.Struct("<dfdddd6I")
_CARD = struct.Struct("<IhdddfI?")
_POINTS = struct.Struct("<Bff")
#: Stands for a card that has no index yet, and for a size that is not known.
_NO_INDEX, _NO_SIZE = -1, 2**32 - 1
#: A node with fewer busy CPUs than this runs only its own daemons.
_IDLE_CPUS = 0.5


class CardSums:
    """One of a run's cards. Times are seconds; `idle_until` counts from the run's start."""

    __slots__ = ("busy", "idle", "idle_until", "index", "memory_peak", "node", "seen", "used")

    def __init__(self, node: int, index: Optional[int]) -> None:
        self.node, self.index = node, index
        self.seen = self.busy = self.idle = self.idle_until = 0.0
        self.memory_peak: Optional[float] = None
        self.used = False

    def note_idle(self, seconds: float, now: float) -> None:
        """Add the part of the last `seconds` that has not been counted yet."""
        self.idle += max(min(seconds, now - self.idle_until), 0)
        self.idle_until = max(now, self.idle_until)


class RunRecord:
    """The running sums of one run. Times are seconds from its start."""

    def __init__(self, started: int, step: float) -> None:
        self.started = started
        self.last_seen = 0.0
        self.gpus = 0.0
        self.cards: list[CardSums] = []
        self.wasted = 0.0
        #: For each wasted card, the longest idle first: until when its waste has been counted.
        self.wasted_until: list[float] = []
        # Its nodes, while it was alone on them.
        self.alone_seconds = self.cpu_seconds = 0.0
        self.node_count = self.cpus = 0
        self.memory: Optional[float] = None
        self.memory_peak: Optional[float] = None
        #: A bit for each node that was ever seen to work.
        self.worked = 0
        self.step = step
        self.gpu_points, self.cpu_points, self.memory_points = Points(), Points(), Points()

    @property
    def nodes_seen(self) -> int:
        """The least number of nodes that the run has had."""
        return max([self.node_count, *(card.node + 1 for card in self.cards)])

    def advance(self, now: float) -> None:
        """Note that it still runs, and thin the timeline until that moment fits in it."""
        self.last_seen = max(now, self.last_seen)
        while self.last_seen > self.step * MOST_POINTS:
            self.step *= 2
            for points in self._all_points():
                points.halve()

    def note_waste(self, spells: Sequence[tuple[float, float]], now: float) -> None:
        """Add the spells of an `IdleJob`, less what earlier readings have counted of them."""
        self.wasted_until += [0.0] * (len(spells) - len(self.wasted_until))
        for rank, (share, seconds) in enumerate(spells):
            self.wasted += share * max(min(seconds, now - self.wasted_until[rank]), 0)
            self.wasted_until[rank] = max(now, self.wasted_until[rank])

    def note_node(self, position: int, cpus_busy: float, cards_busy: bool) -> None:
        if cpus_busy >= _IDLE_CPUS or cards_busy:
            self.worked |= 1 << position

    def use(self) -> RunUse:
        length = min(math.ceil(self.last_seen / self.step), MOST_POINTS)
        return RunUse(
            started=self.started,
            last_seen=self.started + int(self.last_seen),
            gpus=self.gpus,
            cards=tuple(sorted(map(_card_use, self.cards), key=_card_order)),
            timeline=Timeline(self.step, *(p.shares(length) for p in self._all_points())),
            nodes=self._node_use(),
            gpu_wasted_seconds=self.wasted,
            most_gpus_wasted=len(self.wasted_until),
        )

    def _node_use(self) -> Optional[NodeUse]:
        if not self.alone_seconds:
            return None
        return NodeUse(
            seen_seconds=self.alone_seconds,
            cpus=self.cpus,
            memory=_whole(self.memory),
            cpus_busy=self.cpu_seconds / self.alone_seconds,
            memory_peak=_whole(self.memory_peak),
            idle_nodes=tuple(n for n in range(self.node_count) if not self.worked >> n & 1),
        )

    def _all_points(self) -> tuple[Points, Points, Points]:
        return self.gpu_points, self.cpu_points, self.memory_points

    def pack(self) -> bytes:
        parts = [
            _HEAD.pack(
                self.step,
                self.gpus,
                self.wasted,
                self.cpu_seconds,
                self.last_seen,
                self.alone_seconds,
                self.node_count,
                self.cpus,
                _mebibytes(self.memory),
                _mebibytes(self.memory_peak),
                len(self.cards),
                len(self.wasted_until),
            ),
            *map(_pack_card, self.cards),
            struct.pack(f"<{len(self.wasted_until)}f", *self.wasted_until),
            self.worked.to_bytes(math.ceil(self.node_count / 8), "little"),
        ]
        for each in self._all_points():
            parts.append(_POINTS.pack(len(each.points), each.last_mean, each.last_weight))
            parts.append(bytes(each.points))
        body = b"".join(parts)
        return _CHECKSUM.pack(zlib.crc32(body)) + body


def unpack(started: int, packed: bytes) -> RunRecord:
    """Read the bytes that `RunRecord.pack` wrote. Raises `ReplyError` if they are damaged."""
    body = packed[_CHECKSUM.size :]
    try:
        if _CHECKSUM.unpack_from(packed)[0] != zlib.crc32(body):
            raise ValueError
        return _unpack(started, _Cursor(body))
    except (struct.error, ValueError):
        raise ReplyError("a record is damaged") from None


class _Cursor:
    """Reads a record from its start. Raises `ValueError` for a number that cannot be right."""

    def __init__(self, data: bytes) -> None:
        self._data, self._offset = data, 0

    def take(self, size: int) -> bytes:
        self._offset += size
        if self._offset > len(self._data):
            raise ValueError
        return self._data[self._offset - size : self._offset]

    def numbers(self, layout: struct.Struct) -> tuple[Any, ...]:
        numbers = layout.unpack(self.take(layout.size))
        if not all(0 <= number < 1e18 for number in numbers if isinstance(number, float)):
            raise ValueError
        return numbers


def _unpack(started: int, cursor: _Cursor) -> RunRecord:
    step, gpus, wasted, cpu_seconds, last_seen, alone, *counts = cursor.numbers(_HEAD)
    nodes, cpus, memory, memory_peak, cards, ranks = counts
    if step < 1:
        raise ValueError
    record = RunRecord(started, step)
    record.gpus, record.wasted, record.last_seen = gpus, wasted, last_seen
    record.alone_seconds, record.cpu_seconds = alone, cpu_seconds
    record.node_count, record.cpus = nodes, cpus
    record.memory, record.memory_peak = _size(memory), _size(memory_peak)
    for _ in range(cards):
        node, index, seen, busy, idle, idle_until, peak, used = cursor.numbers(_CARD)
        card = CardSums(node, None if index < 0 else index)
        card.seen, card.busy, card.idle, card.idle_until = seen, busy, idle, idle_until
        card.memory_peak, card.used = _size(peak), used
        record.cards.append(card)
    record.wasted_until = list(cursor.numbers(struct.Struct(f"<{ranks}f")))
    record.worked = int.from_bytes(cursor.take(math.ceil(nodes / 8)), "little")
    record.gpu_points, record.cpu_points = _unpack_points(cursor), _unpack_points(cursor)
    record.memory_points = _unpack_points(cursor)
    return record


def _unpack_points(cursor: _Cursor) -> Points:
    count, last_mean, last_weight = cursor.numbers(_POINTS)
    return Points(cursor.take(count), last_mean, last_weight)


def _pack_card(card: CardSums) -> bytes:
    index = _NO_INDEX if card.index is None else card.index
    times = card.seen, card.busy, card.idle, card.idle_until
    return _CARD.pack(card.node, index, *times, _mebibytes(card.memory_peak), card.used)


def _card_use(card: CardSums) -> CardUse:
    return CardUse(
        node=card.node,
        index=card.index,
        utilization=min(card.busy / card.seen, 1) if card.seen else None,
        seen_seconds=card.seen,
        idle_seconds=card.idle,
        memory_peak=_whole(card.memory_peak),
        used=card.used,
    )


def _card_order(card: CardUse) -> tuple[int, float]:
    return card.node, math.inf if card.index is None else card.index


def _mebibytes(size: Optional[float]) -> int:
    return _NO_SIZE if size is None else min(round(size / MIB), _NO_SIZE - 1)


def _size(mebibytes: int) -> Optional[float]:
    return None if mebibytes == _NO_SIZE else mebibytes * MIB


def _whole(size: Optional[float]) -> Optional[int]:
    return None if size is None else int(size)
