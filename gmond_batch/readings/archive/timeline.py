"""One figure's means over equal steps of a run, thinned as the run grows."""

from __future__ import annotations

from typing import Optional

MOST_POINTS = 120
#: A point is one byte: a share in steps of 1/250, or this value for a step that was not seen.
UNSEEN = 255
_WHOLE = 250


class Points:
    """One figure's timeline. The last point also has its exact mean and weight, to take more."""

    __slots__ = ("last_mean", "last_weight", "points")

    def __init__(self, points: bytes = b"", last_mean: float = 0, last_weight: float = 0) -> None:
        self.points = bytearray(points)
        self.last_mean, self.last_weight = last_mean, last_weight

    def add(self, share: float, start: float, end: float) -> None:
        """Note a share that held from `start` to `end`, which are counted in steps."""
        points = self.points
        index = max(int(start), len(points) - 1, 0)
        while index < end:
            if index >= len(points):
                points.extend([UNSEEN] * (index + 1 - len(points)))
                self.last_weight = 0
            weight = min(end, index + 1) - max(start, index)
            if weight > 0:
                total = self.last_mean * self.last_weight + share * weight
                self.last_weight += weight
                self.last_mean = total / self.last_weight
                points[index] = _byte(self.last_mean)
            index += 1

    def halve(self) -> None:
        """Merge each pair of points, for a step that is twice as long."""
        old = self.points
        pairs = [[p for p in old[i : i + 2] if p != UNSEEN] for i in range(0, len(old), 2)]
        self.points = bytearray(_byte(sum(p) / len(p) / _WHOLE) if p else UNSEEN for p in pairs)
        if pairs and len(pairs[-1]) == 2:
            total = pairs[-1][0] / _WHOLE + self.last_mean * self.last_weight
            self.last_weight += 1
            self.last_mean = total / self.last_weight
            self.points[-1] = _byte(self.last_mean)
        self.last_weight /= 2

    def shares(self, length: int) -> tuple[Optional[float], ...]:
        """Return `length` shares, or none at all if no step was seen."""
        padded = self.points.ljust(length, bytes([UNSEEN])) if self.points else b""
        return tuple(None if point == UNSEEN else min(point / _WHOLE, 1) for point in padded)


def _byte(share: float) -> int:
    """Turn a share into a point. Any use at all stays above 0."""
    return min(max(round(share * _WHOLE), 1), _WHOLE) if share > 0 else 0
