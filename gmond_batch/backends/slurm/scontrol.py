"""Calling `scontrol show`, and reading its records of `Key=value` pairs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from gmond_batch.backends.slurm import table
from gmond_batch.errors import ReplyError
from gmond_batch.runner import NOTHING, Command, Runner

Record = Mapping[str, str]

_LONGEST_NAME = 10_000
_NEXT_KEY = re.compile(r"(?<!\s)\s+(?=\w+=)")


def command(
    name: str, *what: str, time_format: str = "%s", notes: Mapping[str, Any] = NOTHING
) -> Command:
    argv = ["scontrol", "--all", "--local", "--oneliner", *what]
    return Command(name, argv, {**table.POLL_ENVIRONMENT, "SLURM_TIME_FORMAT": time_format}, notes)


def whole_text(output: bytes) -> str:
    if not output.endswith(b"\n"):
        raise ReplyError("scontrol's output is cut short: it ends in mid-line")
    return output.decode(errors="replace")


def partitions(runner: Runner) -> dict[str, Record]:
    text = whole_text(runner.run(command("partitions", "show", "partition")))
    return records(text, "PartitionName", "AllowGroups")


def records(text: str, first_key: str, second_key: str) -> dict[str, Record]:
    """The records by name. A name is all that stands between a record's first two keys.

    Nothing is escaped, and Slurm accepts any name: with spaces, line breaks, or `Key=value` in it.
    """
    start, second = f"\n{first_key}=", f" {second_key}="
    found: dict[str, Record] = {}
    name_so_far = ""
    for piece in f"\n{text}".split(start)[1:]:
        name, complete, rest = (name_so_far + piece).rpartition(second)
        if complete:
            found[name] = {first_key: name, **_pairs(f"{second_key}={rest}")}
        name_so_far = "" if complete else rest + start
        if len(name_so_far) > _LONGEST_NAME:
            break
    if name_so_far:
        raise ReplyError(f"scontrol's output is garbled: a record lacks {second_key}")
    return found


def _pairs(text: str) -> dict[str, str]:
    """Read `Key=value` pairs.

    A value may hold spaces. Free texts come early in a record, so the last of a key counts.
    """
    # A QOS goes on with limits for each account and user, under the same keys.
    own = text.partition(" Account Limits")[0].rstrip()
    return {key: value for key, _, value in (p.partition("=") for p in _NEXT_KEY.split(own))}
