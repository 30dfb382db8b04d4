"""Putting our reports and views into ganglia-web, and taking them out again."""

from __future__ import annotations

import contextlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Optional

from gmond_batch.errors import failing_to
from gmond_batch.ganglia import graphs
from gmond_batch.setup import Fault
from gmond_batch.setup.ganglia_web.changes import Changes, backup_of, content_of
from gmond_batch.setup.ganglia_web.frontend import Frontend

_INCLUDED = "included_reports"


def place(web: Frontend, views: Sequence[graphs.View], cluster: str, changes: Changes) -> None:
    folders = {graphs.REPORTS: web.reports, graphs.VIEWS: web.views}
    changed: list[Path] = []
    foreign: set[Path] = set()
    for name, content in graphs.all_files(views, cluster).items():
        folder, file = name.split("/")
        path = folders[folder] / file
        old = content_of(path)
        if path.with_suffix(".json") in foreign:
            continue  # Our PHP file would be drawn in place of the site's report.
        if old is not None and not _is_ours(old) and not _is_of_release_1_0(old):
            foreign.add(path)
            fix = "move it away, if you want ours"
            changes.faults.append(Fault(f"{path} is left alone, as it is not ours", fix))
        elif old != content:
            changes.writes[path] = content
            changed.append(path)
    changes.summary += [f"write {line}" for line in _counted(changed)]
    if shown := [f"{r.name}_report" for view in views for r in view.reports if r.on_main_page]:
        _add_to_main_page(web, shown, cluster, changes)


def remove(web: Frontend, changes: Changes) -> None:
    """Those of every cluster. Whatever names a file goes before that file."""
    for path in _listed(web.pages, "cluster_*.json"):
        _take_off_main_page(web, path, changes)
    candidates = _listed(web.views, "view_*.json")
    candidates += _listed(web.reports, "batch_*_report.*") + _listed(web.reports, graphs.RENDERER)
    ours = [path for path in candidates if _is_ours(content_of(path) or b"")]
    changes.removals += ours
    changes.summary += [f"remove {line}" for line in _counted(ours)]


def _add_to_main_page(web: Frontend, reports: list[str], cluster: str, changes: Changes) -> None:
    name = f"cluster_{cluster.replace(' ', '_')}.json"
    if "/" in name or not name.isprintable():
        cause = "ganglia-web cannot put graphs on the main page of a cluster with such a name"
        changes.faults.append(Fault(cause, "use its Views tab"))
        return
    path = web.pages / name
    content = content_of(path)
    page = {} if content is None else _page(content)
    if page is None:
        cause = f"{path} is left alone, as it is not a list of reports"
        changes.faults.append(Fault(cause, "mend it or move it away, to get the overview there"))
        return
    included = page.get(_INCLUDED, [])
    if missing := [report for report in reports if report not in included]:
        if content is not None and not _our_reports(web, included):
            changes.writes[backup_of(path)] = content
        changes.writes[path] = _as_json({**page, _INCLUDED: [*included, *missing]})
        changes.summary.append(f"put the overview on the cluster's main page, in {path}")


def _take_off_main_page(web: Frontend, path: Path, changes: Changes) -> None:
    page = _page(content_of(path) or b"")
    if page is None or not (ours := _our_reports(web, page.get(_INCLUDED, []))):
        return
    rest = {**page, _INCLUDED: [name for name in page[_INCLUDED] if name not in ours]}
    backup = content_of(backup_of(path))
    earlier = _page(backup or b"")
    if backup and earlier is not None and {_INCLUDED: [], **earlier} == rest:
        changes.writes[path] = backup
        changes.removals.append(backup_of(path))
    elif any(rest.values()):
        changes.writes[path] = _as_json(rest)
    else:
        changes.removals.append(path)
    changes.summary.append(f"take the overview off the cluster's main page, in {path}")


def _page(content: bytes) -> Optional[dict[str, Any]]:
    """What a cluster_NAME.json says, if it is what ganglia-web expects."""
    page = _object(content)
    return page if page is not None and isinstance(page.get(_INCLUDED, []), list) else None


def _object(content: bytes) -> Optional[dict[str, Any]]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(content), dict):
            return found
    return None


def _as_json(page: dict[str, Any]) -> bytes:
    return (json.dumps(page, indent=2) + "\n").encode()


def _is_ours(content: bytes) -> bool:
    return graphs.MARK.encode() in content


def _our_reports(web: Frontend, names: Iterable[object]) -> list[object]:
    plain = (name for name in names if isinstance(name, str) and name.isidentifier())
    return [name for name in plain if _is_ours(content_of(web.reports / f"{name}.json") or b"")]


def _is_of_release_1_0(content: bytes) -> bool:
    """Its files had no mark, but one layout, and nothing but our metrics or our reports."""
    found = _object(content)
    if found is None or _as_json(found) != content:
        return False
    entries = found.get("items", found.get("series"))
    return isinstance(entries, list) and all(
        isinstance(entry, dict)
        and str(entry.get("graph", entry.get("metric"))).startswith(("batch_", "gpu_"))
        for entry in entries
    )


def _listed(folder: Path, pattern: str) -> list[Path]:
    with failing_to("read", folder):
        return [folder / name for name in sorted(os.listdir(folder)) if Path(name).match(pattern)]


def _counted(paths: Iterable[Path]) -> list[str]:
    counts = Counter(path.parent for path in paths)
    return [f"{n} {'file' if n == 1 else 'files'} in {folder}" for folder, n in counts.items()]
