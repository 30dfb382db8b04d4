"""Parse the XML of `nvidia-smi -q -x`.

Its DTD's version does not tell the layout, so each reading is looked for wherever a driver has put
it. Paths are spelt out in full: MIG devices and module power reuse the card's element names.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple, Optional, Union

from gmond_batch.backends.nvidia import health
from gmond_batch.backends.parsing.xmlstream import Element, elements
from gmond_batch.errors import LimitError, ReplyError
from gmond_batch.limits import MIB
from gmond_batch.model import Gpu

PROGRAM = "nvidia-smi"
MAX_CARDS = 256
_LONGEST_TEXT = 200

# Users name their processes, and the names are not escaped. So the end of one is best told by what
# follows it; failing that, it is the first end tag, or the end of a reply that was cut short.
_PROCESS_NAME = re.compile(
    rb"<process_name>(?:.{0,8192}?</process_name>(?=\r?\n\s*<used_memory>)"
    rb"|.*?(?:</process_name>|\Z))",
    re.DOTALL,
)
_NUMBER = re.compile(r"(\d{1,20}(?:\.\d{1,9})?) ?(\S*)", re.ASCII)
#: What the driver prints in place of a value: its library's error texts, or anything in brackets.
_NO_TEXT = re.compile(
    r"|\[.*\]|N/A|None|Uninitialized|Timeout|Unavailable|.*\b(errors?|err|unknown|not|no|invalid"
    r"|insufficient|deprecated|lost|reset|mismatch|failed|corrupted|blocked|required|in use)\b.*",
    re.IGNORECASE,
)
#: No list of error texts is complete, so what has a known form must have it.
_VERSION = re.compile(r"\d+(\.\d+)+\S*", re.ASCII)
_IDENTIFIER = re.compile(r"[\w.*-]+", re.ASCII)

#: What one of each unit is worth in the model. A value in another unit is not read.
_SCALE = {"": 1, "%": 1, "C": 1, "MHz": 1, "W": 1, "MiB": MIB, "us": 1e-6}

#: Each reading's unit and paths. The first path that holds a number wins.
_NUMBERS = {
    "minor": ("", "minor_number"),
    "encoder_util": ("%", "utilization/encoder_util"),
    "decoder_util": ("%", "utilization/decoder_util"),
    "fan": ("%", "fan_speed"),
    "fb_memory": ("MiB", "fb_memory_usage/used"),
    "mem_total": ("MiB", "fb_memory_usage/total"),
    "bar1_memory": ("MiB", "bar1_memory_usage/used"),
    "bar1_max_memory": ("MiB", "bar1_memory_usage/total"),
    "temp": ("C", "temperature/gpu_temp"),
    "shutdown_temp": ("C", "temperature/gpu_temp_max_threshold"),
    "slowdown_temp": ("C", "temperature/gpu_temp_slow_threshold"),
    "graphics_clock_report": ("MHz", "clocks/graphics_clock"),
    "sm_clock_report": ("MHz", "clocks/sm_clock"),
    "mem_clock_report": ("MHz", "clocks/mem_clock"),
    "max_graphics_clock": ("MHz", "max_clocks/graphics_clock"),
    "max_sm_clock": ("MHz", "max_clocks/sm_clock"),
    "max_mem_clock": ("MHz", "max_clocks/mem_clock"),
    "power_usage_report": (
        "W",
        "power_readings/power_draw",
        "gpu_power_readings/power_draw",
        "gpu_power_readings/average_power_draw",
        "gpu_power_readings/instant_power_draw",
    ),
    "power_man_limit": (
        "W",
        "power_readings/power_limit",
        "gpu_power_readings/current_power_limit",
    ),
}

#: The counts that add up to a card's errors: up to Pascal, from Turing on, and from driver 570 on.
_ECC = {
    "ecc_sb_error": ("single_bit/total", "sram_correctable", "dram_correctable"),
    "ecc_db_error": (
        *("double_bit/total", "sram_uncorrectable", "dram_uncorrectable"),
        *("sram_uncorrectable_parity", "sram_uncorrectable_secded"),
    ),
}
#: The engines that can work while the processor reads 0: video, JPEG and optical flow.
_ENGINES = ("encoder", "decoder", "jpeg", "ofa")
_ECC_MODES = {"Enabled": "ON", "Disabled": "OFF"}
_CAPPED = "clocks_event_reasons_counters/clocks_event_reasons_counters_sw_power_cap"


class ListedCard(NamedTuple):
    #: Its address on the PCI bus.
    address: str
    gpu: Gpu
    #: The seconds for which the power limit has slowed it since the driver was loaded.
    capped: Optional[float]
    #: The utilisation of its busiest engine, in percent. `None` if the processor's is not given.
    load: Optional[float]


class CardList(NamedTuple):
    driver: Optional[str]
    attached: Optional[int]
    cards: list[ListedCard]


def without_process_names(output: bytes) -> bytes:
    return _PROCESS_NAME.sub(b"<process_name/>", output)


def parse(document: bytes) -> CardList:
    """Read a document that has no process names."""
    pieces = (document[start : start + MIB] for start in range(0, len(document), MIB))
    driver = attached = None
    cards: list[ListedCard] = []
    for element in elements(pieces, "nvidia_smi_log", "gpu", PROGRAM):
        if not cards:
            # Driver 610 deprecates driver_version in favour of kmd_version.
            driver = _word(element, _VERSION, "../kmd_version", "../driver_version")
            attached = _number(element, "", "../attached_gpus")
        if len(cards) == MAX_CARDS:
            raise LimitError(f"{PROGRAM} listed more than {MAX_CARDS} cards")
        # There is no index element, and `minor_number` is another order.
        cards.append(_card(element, index=len(cards)))
    if not cards:
        raise ReplyError(f"{PROGRAM} lists no card")
    return CardList(driver, None if attached is None else int(attached), cards)


def _card(gpu: Element, index: int) -> ListedCard:
    readings: dict[str, Union[float, str, None]] = {
        "type": _text(gpu, "product_name"),
        "uuid": _word(gpu, _IDENTIFIER, "uuid"),
        "serial": _word(gpu, _IDENTIFIER, "serial"),
        **{key: _number(gpu, *where) for key, where in _NUMBERS.items()},
        **{key: _errors(gpu, paths) for key, paths in _ECC.items()},
        "pci_id": _device_id(gpu),
        "ecc_mode": _ECC_MODES.get(_text(gpu, "ecc_mode/pending_ecc") or ""),
    }
    level, reason = health.judge(gpu)
    card = Gpu(
        index,
        computing=_computing(gpu),
        utilization=_number(gpu, "%", "utilization/gpu_util"),
        memory_utilization=_number(gpu, "%", "utilization/memory_util"),
        readings={key: value for key, value in readings.items() if value is not None},
        health=level,
        health_reason=reason,
    )
    load = card.utilization
    if load is not None:
        load = max(load, *(_number(gpu, "%", f"utilization/{e}_util") or 0 for e in _ENGINES))
    return ListedCard(gpu.get("id") or f"card {index}", card, _number(gpu, "us", _CAPPED), load)


def _text(parent: Element, path: str) -> Optional[str]:
    text = " ".join((parent.findtext(path) or "").split())[:_LONGEST_TEXT]
    return None if _NO_TEXT.fullmatch(text) else text


def _word(parent: Element, form: re.Pattern[str], *paths: str) -> Optional[str]:
    """Return the text of the first path that has the expected form."""
    texts = (_text(parent, path) for path in paths)
    return next((text for text in texts if text and form.fullmatch(text)), None)


def _number(parent: Element, unit: str, *paths: str) -> Optional[float]:
    """Return the number of the first path that has one in the expected unit."""
    for path in paths:
        match = _NUMBER.fullmatch(_text(parent, path) or "")
        if match and match[2] == unit:
            return float(match[1]) * _SCALE[unit]
    return None


def _errors(gpu: Element, paths: Iterable[str]) -> Optional[float]:
    """Add up the lifetime counts. A kind of memory that has no ECC says N/A."""
    counts = (_number(gpu, "", f"ecc_errors/aggregate/{path}") for path in paths)
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _device_id(gpu: Element) -> Optional[str]:
    """The PCI device id in decimal, as the driver's library gives it."""
    match = re.fullmatch(r"(?:0x)?([0-9A-Fa-f]{8})", _text(gpu, "pci/pci_device_id") or "")
    return str(int(match[1], 16)) if match else None


def _computing(gpu: Element) -> Optional[bool]:
    """Whether a process computes on it. Its type has C for compute, M for MPS, G for graphics."""
    processes = gpu.find("processes")
    if processes is None or (processes.text or "").strip() not in ("", "None"):
        return None
    types = [_text(process, "type") for process in processes.iterfind("process_info")]
    if any({"C", "M"} & set(kind.split("+")) for kind in types if kind):
        return True
    return None if None in types else False
