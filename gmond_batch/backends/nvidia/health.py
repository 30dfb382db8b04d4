"""Judge a card's health from its element in the XML of `nvidia-smi -q -x`.

The faulty values come from NVIDIA's manuals. Any value that is neither a known good one nor "not
told" counts against the card, so that a word which a later driver adds is never read as healthy.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.xmlstream import Element
from gmond_batch.model.cards import CardHealth

_NEEDS_RESET = "needs a reset"


class _Sign(NamedTuple):
    """An element that tells of a fault unless it holds its good value."""

    good: str
    health: CardHealth
    reason: str


def _faulty(reason: str) -> _Sign:
    return _Sign("No", CardHealth.FAULTY, reason)


def _slowed(by: str) -> _Sign:
    return _Sign("Not Active", CardHealth.DEGRADED, f"is slowed by {by}")


_REPAIR = _Sign("No", CardHealth.DEGRADED, "has a repair pending")
_SIGNS = {
    "gpu_recovery_action": _Sign("None", CardHealth.FAULTY, "needs recovery"),
    "reset_required": _faulty(_NEEDS_RESET),
    "drain_and_reset_recommended": _faulty(_NEEDS_RESET),
    "remapped_row_failure": _faulty("failed to remap a row"),
    "sram_threshold_exceeded": _faulty("has too many SRAM errors"),
    "unrepairable_memory": _faulty("has memory beyond repair"),
    "remapped_row_pending": _REPAIR,
    "pending_retirement": _REPAIR,
    "pending_blacklist": _REPAIR,
    "channel_repair_pending": _REPAIR,
    "tpc_repair_pending": _REPAIR,
    **{
        f"clocks_{word}_reason_{cause}": sign
        for word in ("event", "throttle")
        for cause, sign in {
            "hw_thermal_slowdown": _slowed("heat"),
            "sw_thermal_slowdown": _slowed("heat"),
            "hw_power_brake_slowdown": _slowed("its power brake"),
            "hw_slowdown": _slowed("its hardware"),
        }.items()
    },
}
_ACTIONS = {
    "Reset": _NEEDS_RESET,
    "Drain and Reset": _NEEDS_RESET,
    "Reboot": "needs a reboot",
    "Drain P2P": "needs its peer traffic drained",
}
_NOT_TOLD = re.compile(
    r"\[?(|N/A|Not Supported|Requested functionality has been deprecated|Function Not Found"
    r"|Insufficient Permissions)\]?",
    re.IGNORECASE,
)
_ASKS_FOR_RESET = re.compile(r"\[?GPU requires reset\]?", re.IGNORECASE)


def judge(gpu: Element) -> tuple[Optional[CardHealth], str]:
    """The card's health and its reasons, the worst first. `None` if the driver tells nothing."""
    faults: dict[str, CardHealth] = {}
    is_told = False
    for element in gpu.iter():
        sign = _SIGNS.get(str(element.tag))
        raw = "".join(map(str, element.itertext())) if sign else element.text or ""
        text = " ".join(raw.split())
        if _ASKS_FOR_RESET.fullmatch(text):
            faults[_NEEDS_RESET] = CardHealth.FAULTY
        elif sign and not _NOT_TOLD.fullmatch(text):
            is_told = True
            if text.lower() != sign.good.lower():
                faults[_reason(str(element.tag), text, sign)] = sign.health
    for tag, count in _uncorrected_counts(gpu):
        is_told = True
        if not count.isdecimal():
            faults[f"reports {count[:40]} for {tag}"] = CardHealth.DEGRADED
        elif count.strip("0"):
            faults["has uncorrected memory errors"] = CardHealth.DEGRADED
    if not faults:
        return (CardHealth.SOUND if is_told else None), ""
    # The driver sets hw_slowdown together with the element that names the cause.
    if sum(reason.startswith("is slowed") for reason in faults) > 1:
        faults.pop(_slowed("its hardware").reason, None)
    return max(faults.values()), ", ".join(sorted(faults, key=lambda reason: -faults[reason]))


def _uncorrected_counts(gpu: Element) -> Iterator[tuple[str, str]]:
    """Yield the tag and the text of each told count of uncorrected errors since the last reset."""
    for element in gpu.findall("ecc_errors/volatile/*"):
        tag = str(element.tag)
        if tag == "double_bit" or "uncorrectable" in tag:
            count = (element.findtext("total") or element.text or "").strip()
            if not (_NOT_TOLD.fullmatch(count) or _ASKS_FOR_RESET.fullmatch(count)):
                yield tag, count


def _reason(tag: str, text: str, sign: _Sign) -> str:
    if text in ("Yes", "Active"):
        return sign.reason
    if tag == "gpu_recovery_action":
        return _ACTIONS.get(text) or f"{sign.reason} ({text[:40]})"
    return f"reports {text[:40]} for {tag}"
