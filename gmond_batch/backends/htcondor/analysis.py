"""The summary of `condor_q -better-analyze`, which is about the slots as they are filled now."""

from __future__ import annotations

import re
from typing import NamedTuple

#: A step of the table of conditions that no slot matches. One like "[0] && [3]" joins others.
_UNMET = re.compile(r"^\[\d+\] +(?:0|never) +(?!\[)(\S.*)$", re.MULTILINE)


class Analysis(NamedTuple):
    #: The conditions that no slot meets.
    unmet: tuple[str, ...]
    #: The slots that are not dynamic, those that the job rejects, and those that refuse the job.
    machines: int
    rejected: int
    refusing: int


def parse(reply: bytes) -> Analysis:
    text = reply.decode(errors="replace")
    unmet = dict.fromkeys(condition.strip()[:200] for condition in _UNMET.findall(text))
    # The summary comes last, after all the text that the job's owner wrote.
    summary = text.rpartition("Run analysis summary")[2]

    def count(pattern: str) -> int:
        match = re.search(pattern, summary)
        return int(match[1]) if match else 0

    machines = count(r"Of (\d{1,9}) (?:machines|slots)")
    rejected = count(r" (\d{1,9}) (?:slots )?are rejected by your job's requirements")
    return Analysis(
        # One side of an "or" may be met nowhere, while the job still matches.
        unmet=tuple(unmet) if rejected == machines else (),
        machines=machines,
        rejected=rejected,
        refusing=count(r" (\d{1,9}) (?:slots )?reject your job because of their own"),
    )
