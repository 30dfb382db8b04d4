"""The device name of each GPU.

A slot describes the card "GPU-1a2b" in a nested ad named GPUs_GPU_1a2b. Such names cannot be
asked for in advance, so this takes the whole ads of the slots that have cards, and seldom.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from gmond_batch.errors import ReplyError
from gmond_batch.runner import Command

CARDS = Command(
    "cards",
    [
        *("condor_status", "-json", "-constraint"),
        # `Absent` is named to get those of lost machines too.
        'TotalSlotGPUs > 0 && SlotType =!= "Dynamic" && (Absent =?= true || Absent =!= true)',
    ],
)

#: For each machine, the device name by the card's key.
Devices = Mapping[str, Mapping[str, str]]

_PREFIX = "gpus_"


def keys(listed: str) -> list[str]:
    """One spelling for the cards of "GPU-1a2b,GPU-3c4d" and of "{ GPUs_GPU_1a2b }"."""
    words = re.findall(r"[^\s,{}]+", listed.lower()) if listed else ()
    return [re.sub(r"\W", "_", word).removeprefix(_PREFIX) for word in words]


def parse(reply: bytes) -> Devices:
    devices: dict[str, dict[str, str]] = {}
    try:
        for slot in json.loads(reply.decode(errors="replace").strip() or "[]", strict=False):
            ad = _in_lower_case(slot)
            names = devices.setdefault(str(ad["machine"]), {})
            for key, card in ad.items():
                if key.startswith(_PREFIX) and isinstance(card, dict):
                    # What all of a slot's cards share may be stated once, beside them.
                    name = _in_lower_case(card).get("devicename", ad.get("gpus_devicename"))
                    if isinstance(name, str):
                        names[key.removeprefix(_PREFIX)] = name
    except (TypeError, AttributeError, RecursionError):
        raise ReplyError("condor_status printed no list of ads") from None
    return devices


def _in_lower_case(ad: Mapping[str, object]) -> dict[str, object]:
    return {key.lower(): value for key, value in ad.items()}
