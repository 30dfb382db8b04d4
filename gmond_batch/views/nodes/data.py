"""`nodes --format json`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Optional

from gmond_batch.answers.nodes import NodeList, NodeReport
from gmond_batch.model.nodes import Window
from gmond_batch.views.status.data import plain


def as_object(answers: Sequence[NodeList]) -> dict[str, Any]:
    """Return one object, in which each node names its scheduler."""
    return {
        "nodes": [_node(node, answer.backend) for answer in answers for node in answer.nodes],
        "errors": [f"{a.backend}: {error}" for a in answers for error in a.errors],
        "warnings": [f"{a.backend}: {warning}" for a in answers for warning in a.warnings],
    }


def _node(node: NodeReport, backend: str) -> dict[str, Any]:
    jobs, free = node.jobs, node.free
    found: dict[str, Any] = {
        "name": node.name,
        "backend": backend,
        "state": node.state,
        "reason": node.reason or None,
        "since": node.since,
        "by": node.by or None,
        "queues": node.queues,
        "queues_closed": node.queues_closed,
        "cpus": node.cpus,
        "cpus_used": node.cpus_used,
        "cpus_free": free.cpus,
        "cpus_withheld": node.cpus_withheld,
        "gpus": node.gpus,
        "gpus_used": node.gpus_used,
        "gpus_free": free.gpus,
        "gpus_withheld": node.gpus_withheld,
        "gpus_stranded": free.gpus_stranded,
        "gpu_types": free.gpu_types,
        "memory": node.memory,
        "memory_used": node.memory_used,
        "memory_free": free.memory,
        "jobs": None if jobs is None else [job.id for job in jobs],
        "users": None if jobs is None else sorted({job.user for job in jobs}),
        "empty": node.empty,
        "empty_by": node.empty_by,
        "free_until": node.free_until,
        "planned_job": node.planned_job,
        "reservations": _reservations(node.windows),
        "faulty_gpus": node.faulty_gpus,
        "failing": node.failing,
    }
    if node.past is not None:
        found["job_details"], found["cards"] = jobs, node.cards
        found["ended"] = {**node.past._asdict(), "complete": not node.past.missing}
    return dict(plain(found))


def _reservations(windows: Optional[Sequence[Window]]) -> Optional[list[dict[str, Any]]]:
    """List the windows without their hosts, which would be repeated for each node."""
    if windows is None:
        return None
    return [
        {"name": w.name, "start": w.start, "end": w.end, "maintenance": w.maintenance}
        for w in windows
    ]
