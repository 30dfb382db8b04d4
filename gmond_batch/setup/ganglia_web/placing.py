"""Putting our reports and views into ganglia-web, and taking them out again."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from gmond_batch.errors import failing_to
from gmond_batch.ganglia import graphs
from gmond_batch.setup import Fault
from gmond_batch.setup.ganglia_web import main_page
from gmond_batch.setup.ganglia_web.contents import content_of, json_object
from gmond_batch.setup.ganglia_web.frontend import Frontend
from gmond_batch.setup.plan import Plan

_REPORT = re.compile(r"\bbatch_\w+_report\b")


def place(web: Frontend, views: Sequence[graphs.View], cluster: str, plan: Plan) -> None:
    """Plan to write the views and their reports, and to put the overview on the main page."""
    folders = {graphs.REPORTS: web.reports, graphs.VIEWS: web.views}
    wanted = {}
    for name, content in graphs.all_files(views, cluster).items():
        folder, file = name.split("/")
        wanted[folders[folder] / file] = content
    changed: list[Path] = []
    foreign: set[Path] = set()
    for path, content in wanted.items():
        old = content_of(path)
        if path.with_suffix(".json") in foreign:
            continue  # Our PHP file would be drawn in place of the site's report.
        if old is not None and graphs.MARK.encode() not in old:
            foreign.add(path)
            fix = "move it away, if you want ours"
            plan.faults.append(Fault(f"{path} is left alone, as it is not ours", fix))
        elif old != content:
            plan.writes[path] = content
            changed.append(path)
    plan.summary += [f"write {line}" for line in _counted(changed)]
    page = main_page.path_of(web, cluster)
    if shown := [f"{r.name}_report" for view in views for r in view.reports if r.on_main_page]:
        main_page.add(page, shown, {path.stem for path in _our_reports(web)}, plan)
    _remove_renamed(web, {view.origin for view in views}, cluster, set(wanted), plan)


def remove(web: Frontend, plan: Plan) -> None:
    """Plan to remove every cluster's graphs. A file goes before those that it names."""
    reports = _our_reports(web)
    for path in _listed(web.pages, "cluster_*.json"):
        main_page.take_off(path, {report.stem for report in reports}, plan)
    renderer = _ours(web.reports / name for name in reversed(graphs.renderer()))
    _remove([*_ours(_listed(web.views, "view_*.json")), *reports, *renderer], plan)


def _remove_renamed(
    web: Frontend, origins: set[str], cluster: str, wanted: set[Path], plan: Plan
) -> None:
    """Plan to remove what shows the same schedulers under an earlier name of the cluster."""
    old_views = []
    old_reports: dict[str, set[str]] = {}
    for path in _ours(_listed(web.views, "view_*.json")):
        view = json_object(content_of(path) or b"") or {}
        old_name = str(view.get("cluster"))
        if str(view.get("origin")) in origins and old_name != cluster and path not in wanted:
            old_views.append(path)
            old_reports.setdefault(old_name, set()).update(_reports_named_in([path]))
    if not old_views:
        return
    for old_name, reports in old_reports.items():
        page = main_page.path_of(web, old_name)
        if page and page != main_page.path_of(web, cluster):
            main_page.take_off(page, reports, plan)
    # Other clusters, and the site's own views and pages, may show the same reports.
    lists = {*_listed(web.views, "*.json"), *_listed(web.pages, "*.json")}
    still_shown = _reports_named_in(lists - {*old_views, *plan.removals, *plan.writes})
    unused = set().union(*old_reports.values()) - still_shown
    orphans = [path for path in _our_reports(web) if path.stem in unused and path not in wanted]
    plan.summary.append(
        f"remove the graphs of the cluster's earlier name, {', '.join(old_reports)}"
    )
    plan.removals += [*old_views, *orphans]


def _reports_named_in(paths: Iterable[Path]) -> set[str]:
    texts = ((content_of(path) or b"").decode(errors="replace") for path in paths)
    return {name for text in texts for name in _REPORT.findall(text)}


def _remove(paths: Sequence[Path], plan: Plan) -> None:
    plan.removals += paths
    plan.summary += [f"remove {line}" for line in _counted(paths)]


def _our_reports(web: Frontend) -> list[Path]:
    return _ours(_listed(web.reports, "batch_*_report.*"))


def _ours(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if graphs.MARK.encode() in (content_of(path) or b"")]


def _listed(folder: Path, pattern: str) -> list[Path]:
    with failing_to("read", folder):
        return [folder / name for name in sorted(os.listdir(folder)) if Path(name).match(pattern)]


def _counted(paths: Iterable[Path]) -> list[str]:
    counts = Counter(path.parent for path in paths)
    return [f"{n} {'file' if n == 1 else 'files'} in {folder}" for folder, n in counts.items()]
