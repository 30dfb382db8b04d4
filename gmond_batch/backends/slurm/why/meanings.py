"""Slurm's reasons in plain words, for where nothing more is found out."""

from __future__ import annotations

import re
from typing import Optional

#: By the pattern of Slurm's reason. The first that matches counts.
_MEANINGS = {
    "PartitionTimeLimit": "its time limit is longer than the partition allows",
    "PartitionNodeLimit": "the partition does not allow that number of nodes",
    "PartitionConfig": "its partition cannot give what it asks for",
    "BadConstraints": "no nodes of its partition match what it asks for",
    "MaxMemPerLimit": "it asks for more memory than is allowed",
    "QOSNotAllowed|Job's QOS not": "its QOS may not be used there",
    "AccountNotAllowed|Job's account not": "its account may not be used there",
    "InvalidAccount": "its account is not valid for its user",
    "InvalidQOS": "its QOS is not valid for its user",
    r"uid \d+ not in group": "its user may not use that partition",
    "Dependency": "it depends on another job",
    "Partition(?:Down|Inactive)": "its partition is stopped",
    "QOSUsageThreshold": "its account has used more than its QOS's threshold",
    r"Assoc|QOS|AccountingPolicy|Max\w+Per(?:Acc|User)": "a limit of its user, account or QOS",
    "Reservation": "it waits for its reservation",
    "ReqNodeNotAvail, Reserved": "its nodes are reserved for maintenance",
    "ReqNodeNotAvail|Nodes required": "nodes that it could use cannot be had now",
    "Resources|.*(?i:topology)": "Slurm finds no room for it",
    "Priority": "jobs of higher priority are ahead of it",
    "Licenses": "a licence that it asks for is not free",
    "None|SchedDefer": "Slurm has not looked at it yet",
    "Prolog": "its prolog is still running",
    "Cleaning": "its last run is being cleaned up",
}


def says(reason: str, pattern: str) -> bool:
    """Whether any part of Slurm's reason begins with the pattern.

    The reason of a partly held array has several parts, with commas between them.
    """
    return bool(re.search(f"(?:^|,)(?:{pattern})", reason[:2000]))


def meaning(reason: str) -> Optional[str]:
    return next((text for pattern, text in _MEANINGS.items() if says(reason, pattern)), None)
