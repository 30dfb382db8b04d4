"""`status --format json`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

from gmond_batch.answers.status import Status, concerns

#: The name of each kind of concern.
KINDS = {
    concerns.FaultyGpus: "faulty_gpus",
    concerns.FailingNodes: "failing_nodes",
    concerns.SlowServer: "slow_server",
    concerns.NodesNotInService: "nodes_not_in_service",
    concerns.BrokenJobs: "broken_jobs",
    concerns.WastedGpus: "wasted_gpus",
    concerns.Maintenance: "maintenance",
}


def as_object(statuses: Sequence[Status]) -> dict[str, Any]:
    """The keys are the fields of the answer's types, and each concern also has its `kind`."""
    return {"backends": [_status(status) for status in statuses]}


def _status(status: Status) -> dict[str, Any]:
    kinds = [{"kind": KINDS[type(concern)], **plain(concern)} for concern in status.concerns]
    return {**plain(status), "concerns": kinds}


def plain(value: Any) -> Any:
    """Turn named tuples into objects and enums into words, at any depth, for `json.dumps`."""
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name.lower()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
