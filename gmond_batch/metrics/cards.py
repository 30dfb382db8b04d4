"""This host's GPUs, under the names, units, groups, types and slopes of Ganglia's NVIDIA module."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Optional, Union

from gmond_batch.limits import MIB
from gmond_batch.metrics.catalogue import Level, Sample, Stat
from gmond_batch.model import Gpu, Snapshot

#: gmond's own limit for a module's string.
MAX_TEXT = 63
# No escaping survives both gmond and gmetad.
_UNSAFE = re.compile(r"""[^ -~]|["'<>&]""")


def _varying(key: str, unit: str, meaning: str, group: str = "gpu") -> Stat:
    return Stat(key, unit, meaning, (Level.CARD,), group, "uint32")


def _constant(key: str, unit: str, meaning: str) -> Stat:
    return _varying(key, unit, meaning)._replace(slope="zero")


def _string(key: str, meaning: str) -> Stat:
    return _constant(key, "", meaning)._replace(type="string")


#: Named `gpu_<key>`.
HOST_STATS = {
    stat.key: stat
    for stat in [
        _constant("num", "GPUs", "Cards in this host"),
        _constant("use_num", "GPUs", "Cards that run a compute process"),
        _string("driver", "Version of the driver"),
    ]
}

#: Named `gpu<index>_<key>`. The old module's graphs open the `_report` files by name.
CARD_STATS = {
    stat.key: stat
    for stat in [
        _string("type", "Product name"),
        _string("uuid", "UUID"),
        _string("serial", "Serial number"),
        _string("pci_id", "PCI device and vendor id, in decimal"),
        _string("ecc_mode", "ECC mode after the next reboot: ON or OFF"),
        _varying("util", "%", "Share of the time that the processor was busy"),
        _varying("mem_util", "%", "Share of the time that the memory was busy"),
        _varying("encoder_util", "%", "Share of the time that the video encoder was busy"),
        _varying("decoder_util", "%", "Share of the time that the video decoder was busy"),
        _varying("fan", "%", "Fan speed as a share of its maximum"),
        _varying("fb_memory", "MB", "Memory in use"),
        _constant("mem_total", "MB", "Memory of the card"),
        _varying("bar1_memory", "MB", "BAR1 memory in use"),
        _constant("bar1_max_memory", "MB", "BAR1 memory of the card"),
        _varying("temp", "C", "Temperature", group="gpu,temp"),
        _constant("shutdown_temp", "C", "Temperature at which the card shuts down"),
        _constant("slowdown_temp", "C", "Temperature at which the card slows down"),
        _varying("graphics_clock_report", "MHz", "Graphics clock"),
        _varying("sm_clock_report", "MHz", "Multiprocessor clock"),
        _varying("mem_clock_report", "MHz", "Memory clock"),
        _constant("max_graphics_clock", "MHz", "Highest graphics clock"),
        _constant("max_sm_clock", "MHz", "Highest multiprocessor clock"),
        _constant("max_mem_clock", "MHz", "Highest memory clock"),
        _varying("power_usage_report", "watts", "Power drawn"),
        _constant("power_man_limit", "Watts", "Power limit"),
        _varying("power_violation_report", "", "Share of the time slowed by the power limit"),
        _varying("ecc_sb_error", "No Of Errors", "Corrected memory errors in its lifetime"),
        _varying("ecc_db_error", "No Of Errors", "Uncorrected memory errors in its lifetime"),
    ]
}

#: The bytes in an "MB", of which the old module has two kinds.
MEGABYTE = {"fb_memory": MIB, "mem_total": MIB, "bar1_memory": 10**6, "bar1_max_memory": 10**6}

_Readings = dict[str, Optional[Union[float, str]]]


def card_samples(backend: str, snapshot: Snapshot) -> Iterator[Sample]:
    if snapshot.cards is None:
        return
    computing = [card.computing for card in snapshot.cards]
    host: _Readings = {
        "num": len(snapshot.cards),
        "use_num": None if None in computing else computing.count(True),
        "driver": snapshot.version,
    }
    yield from _samples(backend, "", HOST_STATS, host)
    for card in snapshot.cards:
        yield from _samples(backend, str(card.index), CARD_STATS, _readings(card))


def _readings(card: Gpu) -> _Readings:
    return {**card.readings, "util": card.utilization, "mem_util": card.memory_utilization}


def _samples(
    backend: str, index: str, stats: dict[str, Stat], readings: _Readings
) -> Iterator[Sample]:
    for key, stat in stats.items():
        if (reading := readings.get(key)) is not None:
            yield Sample(
                f"gpu{index}_{key}", _value(key, reading), stat, backend, Level.CARD, index
            )


def _value(key: str, reading: Union[float, str]) -> Union[int, str]:
    if isinstance(reading, str):
        return _UNSAFE.sub("_", reading[:MAX_TEXT])
    return min(int(reading // MEGABYTE.get(key, 1)), 2**32 - 1)
