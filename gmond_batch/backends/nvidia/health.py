"""Judge a card's health from its element in the XML of `nvidia-smi -q -x`.

The faulty values come from NVIDIA's manuals. Any value that is neither a known good one nor "not
told" counts against the card, so that a word which a later driver adds is never read as healthy.
"""

from __future__ import annotations

import re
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
#: The counts that add up to a card's uncorrected errors, in the layouts of all drivers.
UNCORRECTED = (
    "double_bit/total",
    "sram_uncorrectable",
    "dram_uncorrectable",
    "sram_uncorrectable_parity",
    "sram_uncorrectable_secded",
)


def judge(gpu: Element) -> tuple[Optional[CardHealth], str]:
    """The card's health and its reasons, the worst first. `None` if the driver tells nothing."""
    faults: dict[str, CardHealth] = {}
    is_told = False
    for element in gpu.iter():
        text = " ".join((element.text or "").split())
        sign = _SIGNS.get(str(element.tag))
        if _ASKS_FOR_RESET.fullmatch(text):
            faults[_NEEDS_RESET] = CardHealth.FAULTY
        elif sign and not _NOT_TOLD.fullmatch(text):
            is_told = True
            if text.lower() != sign.good.lower():
                faults[_reason(str(element.tag), text, sign)] = sign.health
    for path in UNCORRECTED:
        count = (gpu.findtext(f"ecc_errors/volatile/{path}") or "").strip()
        is_told |= count.isdecimal()
        if count.isdecimal() and count.strip("0"):
            faults["has uncorrected memory errors"] = CardHealth.DEGRADED
    if not faults:
        return (CardHealth.SOUND if is_told else None), ""
    # The driver sets hw_slowdown together with the element that names the cause.
    if sum(reason.startswith("is slowed") for reason in faults) > 1:
        faults.pop(_slowed("its hardware").reason, None)
    return max(faults.values()), ", ".join(sorted(faults, key=lambda reason: -faults[reason]))


def _reason(tag: str, text: str, sign: _Sign) -> str:
    if text in ("Yes", "Active"):
        return sign.reason
    if tag == "gpu_recovery_action":
        return _ACTIONS.get(text) or f"{sign.reason} ({text[:40]})"
    return f"reports {text[:40]} for {tag}"
