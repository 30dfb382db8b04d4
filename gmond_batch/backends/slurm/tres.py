"""Slurm's lists of resources: TRES (`cpu=2,gres/gpu=1`) and GRES (`gpu:a100:2(IDX:0,3)`)."""

from __future__ import annotations

import re
from typing import Optional

from gmond_batch.backends.values import natural
from gmond_batch.limits import MIB

_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([KMGTP]?)", re.ASCII)
_REMARK = re.compile(r"\([^()]*\)")


def amounts(tres: str) -> dict[str, str]:
    return {name: amount for name, _, amount in (item.partition("=") for item in tres.split(","))}


def memory(tres: str) -> Optional[int]:
    """The bytes of a TRES list."""
    text = amounts(tres).get("mem")
    return None if text is None else size(text, bare=MIB)


def size(text: str, bare: int = 1) -> int:
    """The bytes of `62.50G`. `bare` is the unit of a number that names none."""
    match = _AMOUNT.fullmatch(text)
    if not match:
        raise ValueError(f"{text[:40]!r} is not a size")
    return round(float(match[1]) * (1024 << 10 * "KMGTP".index(match[2]) if match[2] else bare))


def tres_gpus(tres: str) -> int:
    """The GPUs of a TRES list, which has none unless AccountingStorageTRES names them."""
    found = amounts(tres)
    if "gres/gpu" in found:
        return natural(found["gres/gpu"])  # The typed entries repeat it.
    return sum(natural(amount) for name, amount in found.items() if name.startswith("gres/gpu:"))


def gres_gpus(gres: str) -> int:
    """The GPUs of a GRES list, spelt `gpu:2`, `gres:gpu:a100:2` or `gres/gpu:a100=2`."""
    total = 0
    for item in _REMARK.sub("", gres).split(","):
        name, *details = re.split("[:=]", re.sub("^gres[:/]", "", item.strip()))
        if name == "gpu":
            # Without a count it is one card; a type may begin with a digit, as in "2080ti".
            total += natural(details[-1]) if details and details[-1].isdigit() else 1
    return total
