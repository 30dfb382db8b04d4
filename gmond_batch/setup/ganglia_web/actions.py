"""What `gmond-batch graphs` does: install, uninstall, or write the files into a folder."""

from __future__ import annotations

import contextlib
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

from gmond_batch.errors import Error
from gmond_batch.ganglia import graphs
from gmond_batch.prometheus import grafana
from gmond_batch.setup.ganglia_web import edits, frontend, mending, placing, unserved_scripts
from gmond_batch.setup.ganglia_web.frontend import Frontend
from gmond_batch.setup.ganglia_web.survey import Survey
from gmond_batch.setup.plan import Plan
from gmond_batch.system import files

#: Where Debian's package keeps reports and views.
_DEBIAN_FOLDERS = (Path(frontend.DEBIAN_HOME, "graph.d"), Path("/var/lib/ganglia-web/conf"))


@dataclass
class Result:
    #: What was done and what to do next, for the administrator.
    lines: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)
    #: Whether all that was asked for was done.
    is_complete: bool = True


def install(web: Frontend, take_survey: Callable[[], Survey], dry_run: bool) -> Result:
    """Add the graphs. The edits are made even if no scheduler answers, as on a web server."""
    plan = Plan(in_web_folders=True)
    mending.make(web, plan)
    views: list[graphs.View] = []
    try:
        survey = take_survey()
        result = Result(complaints=survey.complaints, is_complete=survey.all_answered)
        if survey.views:
            placing.place(web, survey.views, survey.cluster, plan)
        views = survey.views
    except Error as error:
        if not plan.writes:
            raise
        result = Result(complaints=[f"no graphs were added: {error}"], is_complete=False)
    _carry_out(web, plan, dry_run, result)
    if views:
        heading = "Its Views tab would have:" if dry_run else "Its Views tab has:"
        result.lines += ["", heading, *_listing(views)]
    if fault := unserved_scripts(web):
        result.lines += ["", f"{fault.cause}. Next:", f"    {fault.fix}"]
    return result


def uninstall(web: Frontend, dry_run: bool) -> Result:
    plan, result = Plan(in_web_folders=True), Result()
    placing.remove(web, plan)
    mending.undo(web, plan)
    _carry_out(web, plan, dry_run, result)
    return result


def write_reports(folder: Path, survey: Survey) -> Result:
    """Write ganglia-web's files into a folder, from which they can be copied to a web server."""
    result = Result(complaints=survey.complaints, is_complete=survey.all_answered)
    if not survey.views:
        return result
    parts = (graphs.REPORTS, graphs.VIEWS)
    for part in parts:
        files.make_folder(folder / part)
    for path, content in graphs.all_files(survey.views, survey.cluster).items():
        files.replace(folder / path, content, 0o644)
    homes = _DEBIAN_FOLDERS
    with contextlib.suppress(Error):
        if web := frontend.find():
            homes = (web.reports, web.views)
    sources = (shlex.quote(str(folder.absolute() / part)) for part in parts)
    result.lines = [
        f'Wrote graphs of the cluster "{survey.cluster}". On the web server, as root:',
        "",
        *(f"  install -m 644 {a}/* {shlex.quote(str(b))}/" for a, b in zip(sources, homes)),
        "",
        "Those are ganglia-web's graphdir and views_dir. Its Views tab then has:",
        *_listing(survey.views),
    ]
    return result


def write_dashboard(folder: Path) -> Result:
    path = folder / grafana.FILE
    files.make_folder(folder)
    files.replace(path, grafana.dashboard().encode(), 0o644)
    return Result([f"Wrote {path}. In Grafana, choose Dashboards, New, Import."])


def _carry_out(web: Frontend, plan: Plan, dry_run: bool, result: Result) -> None:
    plan.carry_out(dry_run)
    if not dry_run:
        _remove_drafts(web)
    if not plan.changed:
        result.lines.append(f"Nothing to change in the ganglia-web in {web.home}.")
    elif dry_run:
        result.lines.append(
            f"A real run would make these changes to the ganglia-web in {web.home}:"
        )
    else:
        result.lines.append(f"Made these changes to the ganglia-web in {web.home}:")
    result.lines += [f"  {line}" for line in plan.summary]
    result.complaints += map(str, plan.faults)
    if plan.faults:
        result.is_complete = False


def _remove_drafts(web: Frontend) -> None:
    """Remove what a killed run left, also of files that this run had no reason to write."""
    edited = ((web.home / file.name).parent for file in edits.FILES)
    for path in {web.reports, web.views, web.pages, *edited}:
        with contextlib.suppress(OSError), files.open_folder(path) as folder:
            folder.remove_drafts()


def _listing(views: list[graphs.View]) -> list[str]:
    counts = ((view.name, len(view.reports)) for view in views)
    return [f"  {name} ({n} {'graph' if n == 1 else 'graphs'})" for name, n in counts]
