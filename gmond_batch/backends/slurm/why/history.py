"""How a job ended that the controller has forgotten, from the accounting database."""

from __future__ import annotations

import re

from gmond_batch.backends.slurm import table
from gmond_batch.model import EndedJob, JobEnd
from gmond_batch.runner import Command, Runner

#: None of these holds free text, so a line is a record.
FIELDS = "JobIDRaw,JobID,State,ExitCode,User,End,NodeList"

_ROW = re.compile(
    r"(?P<serial>\d+)\|(?P<id>\d+)(?:_(?P<task>\d+)|[_+][^|]*)?\|(?P<state>[A-Z_]+)[^|]*\|"
    r"(?P<status>\d+):(?P<signal>\d+)\|(?P<user>[^|]*)\|(?P<end>\d{1,12})\|(?P<hosts>[^|]*)",
    re.ASCII,
)
_ENDS = {
    "COMPLETED": JobEnd.COMPLETED,
    **dict.fromkeys(["TIMEOUT", "DEADLINE"], JobEnd.TIMEOUT),
    **dict.fromkeys(["CANCELLED", "PREEMPTED", "REVOKED"], JobEnd.CANCELLED),
}
#: A frozen slurmdbd keeps sacct for 45 s, and a person is waiting.
_PATIENCE = 10


def recall(runner: Runner, number: str) -> list[EndedJob]:
    argv = ["sacct", "--local", "--allusers", "--allocations", "--noheader", "--parsable2"]
    argv += [f"--jobs={number}", f"--format={FIELDS}"]
    result = runner.attempt(Command("job history", argv, table.ENVIRONMENT, timeout=_PATIENCE))
    if b"accounting storage is disabled" in result.stderr:
        return []
    rows = map(_ROW.fullmatch, result.checked().decode(errors="replace").split("\n"))
    return [_ended(row, number) for row in rows if row and number in (row["serial"], row["id"])]


def _ended(row: re.Match[str], number: str) -> EndedJob:
    reason = row["state"]
    if reason == "FAILED":
        reason += (
            f", signal {row['signal']}"
            if row["signal"] != "0"
            else f", exit status {row['status']}"
        )
    return EndedJob(
        id=number,
        end=_ENDS.get(row["state"], JobEnd.FAILED),
        user=row["user"],
        ended=int(row["end"]),
        host=row["hosts"] if re.fullmatch(r"[\w.-]+", row["hosts"]) else None,
        task=row["task"] if row["id"] == number else None,
        reason=reason,
    )
