"""The forms in which runs are asked for and sent, over HTTP and in a recording."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qs

from gmond_batch.errors import ReplyError
from gmond_batch.readings.archive.record import FORMAT
from gmond_batch.readings.archive.store import RunKey, Stored

PATH = "/archive"
#: The most runs in one request, and the most bytes, which keep it under the port's limit of 8 kB.
MOST_RUNS = 400
MOST_QUERY_BYTES = 6500
_RUN = re.compile(r"([0-9a-f_.+]{1,41})-([0-9]{1,12})")


def query(backend: str, keys: Sequence[RunKey]) -> str:
    runs = ",".join(f"{key.id}-{key.started}" for key in keys).replace("+", "%2B")
    return f"backend={backend}&runs={runs}"


def parse_query(text: str) -> tuple[str, list[RunKey]]:
    """Read the backend and the runs of a query. Raises `ValueError` with what is wrong."""
    fields = parse_qs(text)
    named = ",".join(fields.get("runs", ())).split(",")
    if len(named) > MOST_RUNS:
        raise ValueError(f"name at most {MOST_RUNS} runs")
    runs = [match for match in map(_RUN.fullmatch, named) if match]
    if "backend" not in fields or len(runs) < len(named):
        raise ValueError(f"ask for {PATH}?backend=NAME&runs=ID-START,ID-START")
    return fields["backend"][0], [RunKey(run[1], int(run[2])) for run in runs]


def encode(found: Mapping[RunKey, Stored]) -> bytes:
    runs = [
        {
            "id": key.id,
            "asked": key.started,
            "started": stored.started,
            "record": base64.b64encode(stored.packed).decode(),
        }
        for key, stored in found.items()
    ]
    return json.dumps({"format": FORMAT, "runs": runs}, indent=1).encode() + b"\n"


def decode(reply: bytes) -> dict[RunKey, Stored]:
    try:
        data = json.loads(reply)
        if data["format"] != FORMAT:
            raise ReplyError(f"the reply is not of format {FORMAT}, which this release reads")
        return {
            RunKey(str(run["id"]), int(run["asked"])): Stored(
                int(run["started"]), base64.b64decode(run["record"])
            )
            for run in data["runs"]
        }
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise ReplyError("the reply is not an archive's") from None
