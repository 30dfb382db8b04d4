"""Turn the metrics that a host publishes in Ganglia into its reading, leaving out stale ones."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Optional

from gmond_batch.backends.idle import NOISE
from gmond_batch.ganglia.dump import GangliaHost
from gmond_batch.limits import MIB
from gmond_batch.model.cards import CardHealth
from gmond_batch.readings.readings import BusyCount, CardReading, NodeReading

#: The seconds for which a metric that never expires counts as fresh.
FRESH = 300
_POLL_OK = "batch_nvidia_poll_ok"
#: The names of the metrics to read. For a card's, the groups are its index and its key.
METRICS = re.compile(
    rf"cpu_(?:idle|num)|mem_(?:total|free|cached|buffers)|gpu_(?:num|watched_seconds)|{_POLL_OK}"
    r"|gpu(0|[1-9][0-9]{0,2})_(util|encoder_util|decoder_util|idle_seconds|busy_seconds|minor"
    r"|fb_memory|mem_total|temp|power_usage_report|type|health|health_reason)"
)
#: gmond sends such counts only every 20 minutes, so their age says nothing.
_CONSTANTS = ("cpu_num", "gpu_num", "mem_total")
_KIB = 1024


def reading_of(host: GangliaHost) -> NodeReading:
    of_host: dict[str, str] = {}
    of_cards: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for name, (text, age, _, lifetime) in host.metrics.items():
        if age is None or host.age is None:
            continue
        # gmond serves a metric long after it has expired, and gmetad one that never does.
        if name in _CONSTANTS or max(age, host.age) <= (lifetime or FRESH):
            index, key = _split(name)
            (of_host if index is None else of_cards[index])[key] = text
    watched = _number(of_host, "gpu_watched_seconds")
    cards = (_card(host, index, of_cards[index], watched) for index in sorted(of_cards))
    cpus, idle = _whole(of_host, "cpu_num"), _number(of_host, "cpu_idle")
    memory = _number(of_host, "mem_total", _KIB)
    return NodeReading(
        cards=tuple(card for card in cards if card),
        card_count=_whole(of_host, "gpu_num"),
        cpus_busy=cpus * max(100 - idle, 0) / 100 if cpus and idle is not None else None,
        cpus=cpus,
        memory=memory,
        memory_used=_memory_used(memory, of_host),
        poll_fails=_number(of_host, _POLL_OK) == 0,
    )


@functools.lru_cache(maxsize=1024)
def _split(name: str) -> tuple[Optional[int], str]:
    match = METRICS.fullmatch(name)
    return (int(match[1]), match[2]) if match and match[1] else (None, name)


def _memory_used(total: Optional[float], texts: Mapping[str, str]) -> Optional[float]:
    """Work out a host's used memory. The file cache counts as free."""
    parts = [_number(texts, f"mem_{part}", _KIB) for part in ("free", "cached", "buffers")]
    if not total or None in parts:
        return None
    return max(total - sum(part or 0 for part in parts), 0)


def _card(
    host: GangliaHost, index: int, texts: Mapping[str, str], watched: Optional[float]
) -> Optional[CardReading]:
    """Build a card's reading. `None` if only texts or NaN are left, as after a collector's stop."""
    if all(_number(texts, key) is None for key in texts):
        return None
    utilization, idle = _number(texts, "util"), _number(texts, "idle_seconds")
    busy = count = None
    if utilization is not None:
        engines = (_number(texts, key) or 0 for key in ("encoder_util", "decoder_util"))
        load = max(utilization, *engines)
        # Within the noise, the node's idle time decides, since the node also sees the processes.
        busy = load >= NOISE or (load > 0 and not idle)
        if (seconds := _number(texts, "busy_seconds")) is not None:
            count = BusyCount(seconds, host.metrics[f"gpu{index}_busy_seconds"].age or 0, watched)
    if busy is None:
        idle = None
    elif busy and idle:
        idle = 0
    health = _health(_number(texts, "health"))
    return CardReading(
        index,
        busy=busy,
        idle_seconds=idle,
        minor=_whole(texts, "minor"),
        memory=_number(texts, "fb_memory", MIB),
        busy_count=count,
        health=health,
        health_reason=texts.get("health_reason", "") if health else "",
        utilization=utilization,
        product=texts.get("type", ""),
        memory_size=_number(texts, "mem_total", MIB),
        temperature=_number(texts, "temp"),
        power=_number(texts, "power_usage_report"),
    )


def _health(value: Optional[float]) -> Optional[CardHealth]:
    """A value that we do not know is read as a fault."""
    if value is None:
        return None
    return CardHealth(int(value)) if value in (0, 1) else CardHealth.FAULTY


def _number(texts: Mapping[str, str], key: str, unit: int = 1) -> Optional[float]:
    if key not in texts:
        return None
    try:
        value = float(texts[key])
    except ValueError:
        return None
    # 2**32 is past any count of seconds or megabytes; only memory in kB can exceed it.
    return value * unit if 0 <= value < (2**40 if unit == _KIB else 2**32) else None


def _whole(texts: Mapping[str, str], key: str) -> Optional[int]:
    value = _number(texts, key)
    return None if value is None else int(value)
