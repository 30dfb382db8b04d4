"""A node's GPUs, from its `Gres` and `GresUsed`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from gmond_batch.backends.slurm import tres
from gmond_batch.model import GpuType

#: The resources through which jobs share a card. No other job can have such a card whole.
_SHARING = ("shard", "mps")


class NodeGpus(NamedTuple):
    total: int
    used: int
    free: int
    #: Those of `used` that jobs hold whole.
    whole: int
    types: tuple[GpuType, ...]


@lru_cache(maxsize=4096)
def of_node(gres: str, gres_used: str, takes_jobs: bool) -> NodeGpus:
    totals = tres.gres_gpu_types(gres)
    whole = tres.gres_gpu_types(gres_used)
    used: Counter[str] = Counter()
    for name, cards in whole.items():
        used[_only_type(totals) or name] += cards
    for entry in tres.gres_entries(gres_used):
        if entry.name in _SHARING and entry.amount:
            for name, cards in _shared_cards(entry, gres, totals).items():
                used[name] = max(used[name], min(used[name] + cards, totals.get(name, 0)))
    total, booked = sum(totals.values()), sum(used.values())
    return NodeGpus(
        total=total,
        used=booked,
        free=max(total - booked, 0) if takes_jobs else 0,
        whole=sum(whole.values()),
        types=tuple(
            GpuType(name, cards, used[name], max(cards - used[name], 0) if takes_jobs else 0)
            for name, cards in totals.items()
            if name
        ),
    )


def _only_type(totals: Mapping[str, int]) -> str:
    return next(iter(totals)) if len(totals) == 1 else ""


def _shared_cards(entry: tres.Gres, gres: str, totals: Mapping[str, int]) -> Mapping[str, int]:
    """The cards that carry the jobs of one `shard` or `mps` entry, by type."""
    if entry.remark.startswith("IDX:"):
        # Up to 23.02 the amount counts cards: shard:2(IDX:0-1).
        cards, positions = entry.amount, _indices(entry.remark)
    elif entry.remark:
        # Then it counts shares: shard:3(0/4,3/4,-/4). "-" is a card that a job holds whole.
        shares = [pair.partition("/")[0] for pair in entry.remark.split(",")]
        positions = [index for index, used in enumerate(shares) if used not in ("0", "-")]
        cards = len(positions)
    else:
        # Shares and no more: they take at least this many cards.
        shares_in_all = sum(e.amount for e in tres.gres_entries(gres) if e.name == entry.name)
        cards, positions = math.ceil(entry.amount * sum(totals.values()) / (shares_in_all or 1)), []
    if entry.type in totals and entry.type:
        return {entry.type: cards}
    if len(totals) > 1 and positions:
        return Counter(_type_at(position, gres) for position in positions)
    return {next(iter(totals), ""): cards}


def _indices(remark: str) -> Sequence[int]:
    spans = re.findall(r"(\d{1,3})(?:-(\d{1,3}))?", remark[:2000])
    return sorted({n for first, last in spans for n in range(int(first), int(last or first) + 1)})


def _type_at(position: int, gres: str) -> str:
    """Slurm numbers a node's cards across their types."""
    for entry in tres.gres_entries(gres):
        if entry.name == "gpu":
            if position < entry.amount:
                return entry.type
            position -= entry.amount
    return ""
