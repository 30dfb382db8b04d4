"""Put graphs of this cluster into ganglia-web, or write a dashboard for Grafana.

--install finds ganglia-web on this host, unless DIR names it. Where it is Debian 12's, which fails
on every page, it also makes five edits, and keeps backups. Without --install, the files go into
DIR. For Ganglia it polls once, so run it again when queues, GPU types or licences change.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
from pathlib import Path

from gmond_batch.cli import complain, options
from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf, graphs
from gmond_batch.poller import Poller
from gmond_batch.prometheus import grafana
from gmond_batch.settings import GANGLIA, SETTINGS, Settings
from gmond_batch.setup import Fault
from gmond_batch.setup import ganglia_web as web
from gmond_batch.setup.ganglia_web import edits, frontend, placing
from gmond_batch.setup.ganglia_web.changes import Changes
from gmond_batch.system import files
from gmond_batch.system.text import printable

EXAMPLE = """\
gmond-batch graphs --install
gmond-batch graphs web --demo --backend slurm --cluster test
gmond-batch graphs dashboards --format grafana"""

_GANGLIA_SETTINGS = ("gmond_conf", "top_users", "top_accounts")
#: Where Debian's package keeps reports and views.
_DEBIAN_FOLDERS = (Path(frontend.DEBIAN_HOME, "graph.d"), Path("/var/lib/ganglia-web/conf"))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s {DIR | --install | --uninstall} [options]"
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, nargs="?", help="where to write the files")
    action = parser.add_mutually_exclusive_group().add_argument
    action("--install", action="store_true", help="put the graphs into this host's ganglia-web")
    action("--uninstall", action="store_true", help="take them out again, and undo the edits")
    add("--format", choices=("ganglia", "grafana"), default="ganglia", help="for DIR [ganglia]")
    add("--cluster", metavar="NAME", help="the cluster's name in Ganglia [that in gmond.conf]")
    add("--root", metavar="DIR", help="look for ganglia-web in this tree, not /")
    add("--dry-run", action="store_true", help="say what would change in ganglia-web, no more")
    wanted = [n for n, s in SETTINGS.items() if s.group != GANGLIA or n in _GANGLIA_SETTINGS]
    options.add_settings(parser, wanted)


def run(args: argparse.Namespace) -> int:
    _check(args)
    if args.install:
        return _install(args)
    if args.uninstall:
        return _uninstall(args)
    if args.format == "grafana":
        return _write_dashboard(args)
    return _write_reports(args)


def _check(args: argparse.Namespace) -> None:
    if args.install or args.uninstall:
        if args.format != "ganglia":
            raise SettingError(f"--format {args.format} needs a DIR to write to, and no --install")
        if args.user:
            raise SettingError("--user gives up root, which changing ganglia-web needs")
    elif args.folder is None:
        raise SettingError("give --install, or a DIR to write the files to")
    elif args.root or args.dry_run:
        raise SettingError("--root and --dry-run go with --install or --uninstall")


def _install(args: argparse.Namespace) -> int:
    """The edits are made even if there is nothing to draw, as on a web server of its own."""
    found, changes = _frontend(args), Changes()
    edits.make(found, changes)
    views: list[graphs.View] = []
    try:
        settings = options.settings_of(args)
        cluster = args.cluster or _cluster(settings)
        views, complete = _views(settings, cluster)
        if views:
            placing.place(found, views, cluster, changes)
    except Error as error:
        if not changes:
            raise
        complain(f"no graphs were added: {error}")
        complete = False
    status = _carry_out(found, changes, args.dry_run)
    if views:
        _list_views(views, "\nIts Views tab would have" if args.dry_run else "\nIts Views tab has")
    if fault := web.unserved_scripts(found):
        print(f"\n{fault.cause}. Next:\n    {fault.fix}")
    return status or int(not complete)


def _uninstall(args: argparse.Namespace) -> int:
    found, changes = _frontend(args), Changes()
    placing.remove(found, changes)
    edits.undo(found, changes)
    return _carry_out(found, changes, args.dry_run)


def _frontend(args: argparse.Namespace) -> frontend.Frontend:
    root = Path(args.root or "/").resolve()
    if args.folder:
        return frontend.at(os.path.abspath(args.folder), root)
    if found := frontend.find(root):
        return found
    raise Fault(
        "there is no ganglia-web on this host",
        "install ganglia-webfrontend (ganglia-web on EL), or name its folder after --install;"
        " for another host's, use `gmond-batch graphs DIR`",
    )


def _carry_out(found: frontend.Frontend, changes: Changes, dry_run: bool) -> int:
    home = printable(str(found.home))
    if not changes:
        print(f"Nothing to change in the ganglia-web in {home}.")
    elif dry_run:
        print(f"A real run would make these changes to the ganglia-web in {home}:")
    else:
        changes.carry_out()
        print(f"Made these changes to the ganglia-web in {home}:")
    for line in changes.summary:
        print(f"  {printable(line)}")
    for fault in changes.faults:
        complain(str(fault))
    return int(bool(changes.faults))


def _write_dashboard(args: argparse.Namespace) -> int:
    options.leave_root(args.user)
    path = args.folder / grafana.FILE
    files.make_folder(args.folder)
    files.replace(path, grafana.dashboard().encode())
    print(f"Wrote {printable(str(path))}. In Grafana, choose Dashboards, New, Import.")
    return 0


def _write_reports(args: argparse.Namespace) -> int:
    settings = options.settings_of(args)
    options.leave_root(args.user)
    cluster = args.cluster or _cluster(settings)
    views, complete = _views(settings, cluster)
    if views:
        for part in (graphs.REPORTS, graphs.VIEWS):
            files.make_folder(args.folder / part)
        for path, content in graphs.all_files(views, cluster).items():
            files.replace(args.folder / path, content)
        _explain(args.folder, cluster)
        _list_views(
            views, "\nThose are ganglia-web's graphdir and views_dir. Its Views tab then has"
        )
    return int(not complete)


def _cluster(settings: Settings) -> str:
    try:
        return conf.read(settings.gmond_conf).cluster
    except SettingError as error:
        raise SettingError(f"{error}; give --cluster NAME or --gmond-conf FILE") from None


def _views(settings: Settings, cluster: str) -> tuple[list[graphs.View], bool]:
    """The views of the backends that answer, and whether all did."""
    views: list[graphs.View] = []
    complete = True
    for name, backend in options.chosen_backends(settings).items():
        outcome = Poller(name, backend, settings, records=False).poll()
        if outcome.error:
            complain(f"{name}: {outcome.error}")
        for part, cause in outcome.errors.items():
            complain(f"{name}: {part}: {cause}; some graphs may be missing")
        # Hidden jobs hide no queue.
        if outcome.snapshot and outcome.sums:
            views += graphs.all_views(name, outcome.snapshot, outcome.sums, cluster, settings)
        else:
            complete = False
    return views, complete


def _explain(folder: Path, cluster: str) -> None:
    print(f'Wrote graphs of the cluster "{printable(cluster)}". On the web server, as root:\n')
    homes = _DEBIAN_FOLDERS
    with contextlib.suppress(Error):
        if found := frontend.find():
            homes = (found.reports, found.views)
    for part, home in zip((graphs.REPORTS, graphs.VIEWS), homes):
        source = printable(shlex.quote(str(folder.absolute() / part)))
        print(f"  install -m 644 {source}/* {printable(shlex.quote(str(home)))}/")


def _list_views(views: list[graphs.View], heading: str) -> None:
    print(f"{heading}:")
    for view in views:
        count = len(view.reports)
        print(f"  {view.name} ({count} {'graph' if count == 1 else 'graphs'})")
