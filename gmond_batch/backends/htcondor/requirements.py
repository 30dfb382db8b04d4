"""A job's `Requirements`, split into the conditions that must all hold."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Optional

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\w.]+|&&|\|\||=[?!]=|[<>=!]=|\S')
#: The conditions that condor_submit adds for a job's size. `shapes` and `why` weigh those.
_ON_SIZE = re.compile(r"TARGET\.(Cpus|Memory|Disk|GPUs) >= Request\1", re.I)
#: condor_submit's condition for a shared file system. Every startd can transfer files.
_ON_FILES = "( TARGET.FileSystemDomain == MY.FileSystemDomain ) || ( TARGET.HasFileTransfer )"
#: What condor_submit's conditions for a start time name. `why` weighs that time itself.
_ON_DEFERRAL = {"DeferralTime", "TARGET.HasJobDeferral"}
#: The properties of a card, as condor_gpu_discovery names them.
_OF_CARD = re.compile(
    r"Capability|DeviceName|DeviceUuid|DriverVersion|ECCEnabled|GlobalMemoryMb|Id"
    r"|MaxSupportedVersion",
    re.I,
)
#: The job's attributes that condor_submit puts into `RequireGPUs`, as for gpus_minimum_memory.
CARD_BOUNDS = ("GPUsMinCapability", "GPUsMaxCapability", "GPUsMinMemory", "GPUsMinRuntime")
#: The attributes that stay as they are while a startd runs, and are the same on all its slots.
_STEADY = re.compile(
    r"(?:TARGET\.)?(Arch|Microarch|Machine|OpSys\w*|HasFileTransfer|has_(?:avx|sse)\w*"
    r"|Total(?:Cpus|Memory|GPUs)|Detected(?:Cpus|Memory))",
    re.I,
)
#: Literals, operators, and the functions that only compare texts.
_PLAIN = re.compile(
    r'".*"|[\d.]+|true|false|undefined|is|isnt|regexp|stringListI?Member'
    r"|&&|\|\||=[?!]=|[<>=!]=|[-+*/<>!(),]",
    re.I,
)
_DEEPEST = 20


class Conditions(NamedTuple):
    #: The conditions on what a machine is, spelt so that the collector can test them.
    steady: tuple[str, ...]
    #: The conditions that name an attribute of the job, or one that may change.
    others: tuple[str, ...]


def split(expression: str) -> Conditions:
    steady, others = [], []
    for tokens in _conjuncts(_TOKEN.findall(expression), _DEEPEST):
        text = " ".join(tokens)
        if _ON_SIZE.fullmatch(text) or text == _ON_FILES or _ON_DEFERRAL.intersection(tokens):
            continue
        if all(_STEADY.fullmatch(token) or _PLAIN.fullmatch(token) for token in tokens):
            bare = [name[1] if (name := _STEADY.fullmatch(token)) else token for token in tokens]
            steady.append(_spelt(bare))
        else:
            others.append(_spelt(tokens))
    return Conditions(tuple(steady), tuple(others))


def on_cards(expression: str, bounds: Mapping[str, str]) -> Optional[str]:
    """Spell a job's `RequireGPUs` so that it can be tested without the job, if it can."""
    tokens = [bounds.get(token, token) for token in _TOKEN.findall(expression)]
    is_plain = all(_OF_CARD.fullmatch(token) or _PLAIN.fullmatch(token) for token in tokens)
    return _spelt(tokens) if tokens and is_plain else None


def _conjuncts(tokens: Sequence[str], levels: int) -> Iterator[Sequence[str]]:
    """Split at each `&&` outside brackets, unless an operator that binds less stands there too."""
    outside, depth = [], 0
    for position, token in enumerate(tokens):
        depth -= token in ")]}"
        if depth == 0:
            outside.append(position)
        depth += token in "([{"
    if not levels or any(tokens[position] in ("||", "?") for position in outside):
        yield tokens
    elif cuts := [position for position in outside if tokens[position] == "&&"]:
        for start, end in zip([-1, *cuts], [*cuts, len(tokens)]):
            yield from _conjuncts(tokens[start + 1 : end], levels - 1)
    elif outside == [0, len(tokens) - 1] and tokens[0] == "(":
        yield from _conjuncts(tokens[1:-1], levels - 1)
    elif tokens:
        yield tokens


def _spelt(tokens: Sequence[str]) -> str:
    text = ""
    for before, token in zip(["(", *tokens], tokens):
        is_call = token == "(" and before.isidentifier() and before not in ("is", "isnt")
        is_tight = before in ("(", "!") or token in (")", ",") or is_call
        text += token if is_tight else f" {token}"
    return text
