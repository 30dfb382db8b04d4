"""A cluster's cluster_NAME.json, which lists the reports on its main page."""

from __future__ import annotations

import json
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any, Optional

from gmond_batch.setup import Fault
from gmond_batch.setup.ganglia_web.contents import backup_of, content_of, json_object
from gmond_batch.setup.ganglia_web.frontend import Frontend
from gmond_batch.setup.plan import Plan

_INCLUDED = "included_reports"


def path_of(web: Frontend, cluster: str) -> Optional[Path]:
    """The cluster's file, unless no file can have its name."""
    if "/" in cluster or not cluster.isprintable():
        return None
    return web.pages / f"cluster_{cluster.replace(' ', '_')}.json"


def add(
    path: Optional[Path], reports: Sequence[str], installed: Container[str], plan: Plan
) -> None:
    """Plan to show the reports. `installed` has the names of those of ours that are there now."""
    if path is None:
        cause = "ganglia-web cannot put graphs on the main page of a cluster with such a name"
        plan.faults.append(Fault(cause, "use its Views tab"))
        return
    content = content_of(path)
    page = {} if content is None else _page(content)
    if page is None:
        cause = f"{path} is left alone, as it is not a list of reports"
        plan.faults.append(Fault(cause, "mend it or move it away, to get the overview there"))
        return
    included = page.get(_INCLUDED, [])
    if missing := [report for report in reports if report not in included]:
        if content is not None and not any(str(name) in installed for name in included):
            plan.back_up(path, backup_of(path), content)
        plan.writes[path] = _as_json({**page, _INCLUDED: [*included, *missing]})
        plan.summary.append(f"put the overview on the cluster's main page, in {path}")


def take_off(path: Path, reports: Container[str], plan: Plan) -> None:
    """Plan to stop showing the reports. If only they were added, the old file comes back."""
    page = _page(content_of(path) or b"") or {}
    included = page.get(_INCLUDED, [])
    kept = [name for name in included if str(name) not in reports]
    if len(kept) == len(included):
        return
    rest = {**page, _INCLUDED: kept}
    backup = content_of(backup_of(path))
    earlier = _page(backup or b"")
    if backup and earlier is not None and {_INCLUDED: [], **earlier} == rest:
        plan.writes[path] = backup
        plan.removals.append(backup_of(path))
    elif any(rest.values()):
        plan.writes[path] = _as_json(rest)
    else:
        plan.removals.append(path)
    plan.summary.append(f"take the overview off the cluster's main page, in {path}")


def _page(content: bytes) -> Optional[dict[str, Any]]:
    """What the file says, if it is what ganglia-web expects."""
    page = json_object(content)
    return page if page is not None and isinstance(page.get(_INCLUDED, []), list) else None


def _as_json(page: dict[str, Any]) -> bytes:
    return (json.dumps(page, indent=2) + "\n").encode()
