"""The geometry of the pages' drawings: bars, timelines and the map of the nodes."""

from __future__ import annotations

import itertools
import math
import re
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from gmond_batch.answers.nodes import NodeReport
from gmond_batch.metrics.stat import Colour

#: A part above 0 is at least this wide, in percent, so that one dead node among thousands shows.
_THINNEST = 0.8
#: The steps in which a node's fill is drawn. The style sheet has a class for each.
FILL_STEPS = 8
#: Nodes are grouped by the stem of their names, unless that gives more groups than this.
_MOST_GROUPS = 12
_SPOKEN_PARTS = 6


class Segment(NamedTuple):
    """A part of a bar, in percent of its width."""

    left: float
    width: float
    colour: str


def segments(shares: Iterable[tuple[Optional[float], Optional[Colour]]]) -> list[Segment]:
    """Lay out a bar. A share without a colour is left blank."""
    parts = [(amount, colour) for amount, colour in shares if amount and amount > 0]
    total = sum(amount for amount, _ in parts)
    widths = [max(100 * amount / total, _THINNEST) for amount, _ in parts]
    widths = [100 * width / sum(widths) for width in widths]
    lefts = itertools.accumulate(widths, initial=0.0)
    return [
        Segment(round(left, 2), round(width, 2), colour.name.lower())
        for left, width, (_, colour) in zip(lefts, widths, parts)
        if colour
    ]


def node_shares(
    total: Optional[float], used: Optional[float], free: Optional[float], withheld: Optional[float]
) -> list[tuple[Optional[float], Optional[Colour]]]:
    """Return the parts of the bar that shows one node's CPUs, GPUs or memory."""
    if total is None or used is None or free is None:
        return []
    rest = round(total - used - free - (withheld or 0), 6)
    colours = (Colour.WORKING, Colour.FREE, Colour.BLOCKED, Colour.SET_ASIDE)
    return list(zip((used, free, withheld, rest), colours))


class Curve(NamedTuple):
    """SVG paths in a box that is one unit wide for each step, and 100 high."""

    area: str
    line: str
    unseen: str


def curve(shares: Sequence[Optional[float]]) -> Curve:
    """Draw a timeline as steps. A step that was not seen is a gap, and never 0."""
    area, line, unseen = [], [], []
    for is_seen, group in itertools.groupby(enumerate(shares), lambda step: step[1] is not None):
        steps = list(group)
        left, right = steps[0][0], steps[-1][0] + 1
        if not is_seen:
            unseen.append(f"M{left} 0H{right}V100H{left}Z")
            continue
        heights = [round(100 - 100 * min(share or 0, 1), 1) for _, share in steps]
        top = "".join(f"V{height:g}h1" for height in heights)
        area.append(f"M{left} 100{top}V100Z")
        line.append(f"M{left} {heights[0]:g}{top}")
    return Curve("".join(area), "".join(line), "".join(unseen))


def in_words(shares: Sequence[Optional[float]]) -> str:
    """Describe a timeline for a screen reader, by the mean of each of its parts."""
    length = math.ceil(len(shares) / _SPOKEN_PARTS)
    means = []
    for first in range(0, len(shares), length):
        seen = [share for share in shares[first : first + length] if share is not None]
        means.append(f"{statistics.fmean(seen):.0%}" if seen else "not seen")
    return ", then ".join(means)


def fill(node: NodeReport) -> int:
    """Return a node's fill in `FILL_STEPS`, by its CPUs or its GPUs, whichever is fuller.

    Only an empty node has none, and only a full one has all.
    """
    pairs = ((node.cpus_used, node.cpus), (node.gpus_used, node.gpus))
    share = max((used / total for used, total in pairs if used and total), default=0)
    return FILL_STEPS if share >= 1 else min(math.ceil(share * FILL_STEPS), FILL_STEPS - 1)


def racks(nodes: Sequence[NodeReport]) -> dict[str, list[NodeReport]]:
    """Group nodes by the letters that their names begin with, if that makes a few groups."""
    groups: dict[str, list[NodeReport]] = {}
    for node in nodes:
        groups.setdefault(re.split(r"[-_.]?\d", node.name, maxsplit=1)[0], []).append(node)
    return groups if 1 < len(groups) <= _MOST_GROUPS else {"": list(nodes)}
