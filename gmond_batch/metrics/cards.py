"""This host's GPUs, under the names, units, groups, types and slopes of Ganglia's NVIDIA module."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Optional, Union

from gmond_batch.limits import MIB
from gmond_batch.metrics.stat import Level, Sample, Series, Stat
from gmond_batch.model import Gpu, Snapshot

#: gmond's own limit for a module's string.
MAX_TEXT = 63
# No escaping survives both gmond and gmetad.
_UNSAFE = re.compile(r"""[^ -~]|["'<>&]""")
#: The bytes in an "MB", of which Ganglia's NVIDIA module has two kinds.
MEGABYTE = {"fb_memory": MIB, "mem_total": MIB, "bar1_memory": 10**6, "bar1_max_memory": 10**6}
_LARGEST = 2**32 - 1


def _varying(key: str, unit: str, meaning: str, series: str, group: str = "gpu") -> Stat:
    """Declare a reading. Prometheus gets a ratio for percent, hertz for MHz and bytes for MB."""
    times = 10**6 if unit == "MHz" else MEGABYTE.get(key, 1)
    scaled = Series(series, times=times, over=100 if series.endswith("_ratio") else 1)
    return Stat(key, unit, meaning, (Level.CARD,), group, "uint32", series=scaled)


def _constant(key: str, unit: str, meaning: str, series: str) -> Stat:
    return _varying(key, unit, meaning, series)._replace(slope="zero")


def _clock(key: str, meaning: str, series: str) -> Stat:
    """Declare seconds with their fractions, which the head node needs to work out a mean use."""
    return _varying(key, "seconds", meaning, series)._replace(type="double", digits=3)


def _string(key: str, meaning: str) -> Stat:
    return Stat(key, "", meaning, (Level.CARD,), "gpu", "string", "zero")


# fmt: off
#: Named `gpu_<key>`.
HOST_STATS = {stat.key: stat for stat in [
    _constant("num", "GPUs", "Cards in this host", "cards"),
    _constant("use_num", "GPUs", "Cards that run a compute process", "busy_cards"),
    _string("driver", "Version of the driver"),
    _clock("watched_seconds", "Time for which the cards have been sampled without a gap",
           "watched_seconds"),
]}

#: Named `gpu<index>_<key>`. That module's graphs open the `_report` files by name.
CARD_STATS = {stat.key: stat for stat in [
    _string("type", "Product name"),
    _string("uuid", "UUID"),
    _string("serial", "Serial number"),
    _string("pci_id", "PCI device and vendor id, in decimal"),
    _string("ecc_mode", "ECC mode after the next reboot: ON or OFF"),
    _constant("minor", "", "Minor number of its device file", "minor_number"),
    _varying("util", "%", "Share of the time that the processor was busy", "utilization_ratio"),
    _varying("idle_seconds", "seconds", "Time since it was last seen busy", "idle_seconds"),
    _clock("busy_seconds", "Utilisation times time, summed since the collector started",
           "busy_seconds_total"),
    _varying("health", "", "0 no fault reported, 1 degraded, 2 faulty", "health"),
    _string("health_reason", "What is wrong with a card whose health is not 0"),
    _varying("mem_util", "%", "Share of the time that the memory was busy",
             "memory_utilization_ratio"),
    _varying("encoder_util", "%", "Share of the time that the video encoder was busy",
             "encoder_utilization_ratio"),
    _varying("decoder_util", "%", "Share of the time that the video decoder was busy",
             "decoder_utilization_ratio"),
    _varying("fan", "%", "Fan speed as a share of its maximum", "fan_speed_ratio"),
    _varying("fb_memory", "MB", "Memory in use", "memory_used_bytes"),
    _constant("mem_total", "MB", "Memory of the card", "memory_size_bytes"),
    _varying("bar1_memory", "MB", "BAR1 memory in use", "bar1_used_bytes"),
    _constant("bar1_max_memory", "MB", "BAR1 memory of the card", "bar1_size_bytes"),
    _varying("temp", "C", "Temperature", "temperature_celsius", group="gpu,temp"),
    _constant("shutdown_temp", "C", "Temperature at which the card shuts down",
              "shutdown_temperature_celsius"),
    _constant("slowdown_temp", "C", "Temperature at which the card slows down",
              "slowdown_temperature_celsius"),
    _varying("graphics_clock_report", "MHz", "Graphics clock", "graphics_clock_hertz"),
    _varying("sm_clock_report", "MHz", "Multiprocessor clock", "sm_clock_hertz"),
    _varying("mem_clock_report", "MHz", "Memory clock", "memory_clock_hertz"),
    _constant("max_graphics_clock", "MHz", "Highest graphics clock", "max_graphics_clock_hertz"),
    _constant("max_sm_clock", "MHz", "Highest multiprocessor clock", "max_sm_clock_hertz"),
    _constant("max_mem_clock", "MHz", "Highest memory clock", "max_memory_clock_hertz"),
    _varying("power_usage_report", "watts", "Power drawn", "power_watts"),
    _constant("power_man_limit", "Watts", "Power limit", "power_limit_watts"),
    _varying("power_violation_report", "", "Share of the time slowed by the power limit",
             "power_capped_ratio"),
    _varying("ecc_sb_error", "No Of Errors", "Corrected memory errors in its lifetime",
             "corrected_errors_total"),
    _varying("ecc_db_error", "No Of Errors", "Uncorrected memory errors in its lifetime",
             "uncorrected_errors_total"),
]}
# fmt: on

_Readings = dict[str, Optional[Union[float, str]]]


def card_samples(backend: str, snapshot: Snapshot) -> Iterator[Sample]:
    if snapshot.cards is None:
        return
    computing = [card.computing for card in snapshot.cards]
    host: _Readings = {
        "num": len(snapshot.cards),
        "use_num": None if None in computing else computing.count(True),
        "driver": snapshot.version,
        "watched_seconds": _watched(snapshot.cards),
    }
    yield from _samples(backend, "", HOST_STATS, host)
    for card in snapshot.cards:
        for sample in _samples(backend, str(card.index), CARD_STATS, _readings(card)):
            is_health = sample.stat.key == "health"
            yield sample._replace(labels=(("reason", card.health_reason),)) if is_health else sample


def _watched(cards: Sequence[Gpu]) -> Optional[Union[float, str]]:
    """Return `gpu_watched_seconds`. Every card that gives a utilisation carries that figure."""
    figures = (card.readings.get("watched_seconds") for card in cards)
    return next((figure for figure in figures if figure is not None), None)


def _readings(card: Gpu) -> _Readings:
    return {
        **card.readings,
        "util": card.utilization,
        "mem_util": card.memory_utilization,
        "health": card.health,
        "health_reason": _whole_reasons(card.health_reason) or None,
    }


def _whole_reasons(text: str) -> str:
    """Drop the least serious reasons until the rest fits in a string of gmond's."""
    while len(text) > MAX_TEXT and ", " in text:
        text = text.rpartition(", ")[0]
    return text


def _samples(
    backend: str, index: str, stats: dict[str, Stat], readings: _Readings
) -> Iterator[Sample]:
    for key, stat in stats.items():
        if (reading := readings.get(key)) is not None:
            value, exact = _value(stat, reading)
            yield Sample(f"gpu{index}_{key}", value, stat, backend, Level.CARD, index, exact)


def _value(stat: Stat, reading: Union[float, str]) -> tuple[Union[float, str], Optional[float]]:
    """Return the value that Ganglia gets, and the exact number if that differs."""
    if isinstance(reading, str):
        return _UNSAFE.sub("_", reading[:MAX_TEXT]), None
    exact = reading / MEGABYTE.get(stat.key, 1)
    shown = round(exact, stat.digits) if stat.digits else min(int(exact), _LARGEST)
    return shown, None if shown == exact else exact
