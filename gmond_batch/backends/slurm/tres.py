"""Slurm's lists of resources: TRES (`cpu=2,gres/gpu=1`) and GRES (`gpu:a100:2(IDX:0,3)`)."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple, Optional

from gmond_batch.backends.parsing.values import natural
from gmond_batch.limits import MIB

_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([KMGTP]?)", re.ASCII)
#: An entry of a GRES list, and the remark in parentheses that may follow it.
_ENTRY = re.compile(r"([^,()]+)(?:\(([^()]*)\))?")


class Gres(NamedTuple):
    name: str
    #: Empty if it has none.
    type: str
    amount: int
    remark: str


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


def tres_gpu_types(tres: str) -> dict[str, int]:
    """The GPUs of a TRES list by type, for the types that AccountingStorageTRES names."""
    return {
        name.removeprefix("gres/gpu:"): natural(amount)
        for name, amount in amounts(tres).items()
        if name.startswith("gres/gpu:")
    }


def gres_entries(gres: str) -> Iterator[Gres]:
    """The entries of a GRES list, spelt `gpu:2`, `gres:gpu:a100:2` or `gres/gpu:a100=2`."""
    for entry, remark in _ENTRY.findall(gres.replace("(null)", "")):
        name, *words = re.split("[:=]", re.sub("^gres[:/]", "", entry.strip()))
        # Without a count it is one card; a type may begin with a digit, as in "2080ti".
        amount = size(words.pop()) if words and re.fullmatch(r"\d+[KMGTP]?", words[-1]) else 1
        types = [word for word in words if word != "no_consume"]
        yield Gres(name, types[0] if types else "", amount, remark)


def gres_gpu_types(gres: str) -> dict[str, int]:
    """The GPUs of a GRES list by type. Those without one are under the empty name."""
    found: dict[str, int] = {}
    for entry in gres_entries(gres):
        if entry.name == "gpu":
            found[entry.type] = found.get(entry.type, 0) + entry.amount
    return found


def gres_gpus(gres: str) -> int:
    return sum(gres_gpu_types(gres).values())


def count(text: str) -> int:
    """Read a count of CPUs, nodes or tasks. Of a range, the least counts.

    A pending job may ask for a range, `2-4`, and large counts can come as `2K`.
    """
    least = text.partition("-")[0]
    return natural(least[:-1]) * 1024 if least.endswith("K") else natural(least)
