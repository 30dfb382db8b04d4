"""Put graphs of this cluster into ganglia-web, or write a dashboard for Grafana.

--install finds ganglia-web on this host, unless DIR names it. Where it is Debian 12's, which fails
on every page, it also edits it, and keeps backups. Without --install, the files go into
DIR. For Ganglia it polls once, so run it again when queues, GPU types or licences change.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from gmond_batch.cli import complain, options
from gmond_batch.errors import SettingError
from gmond_batch.settings import GANGLIA, SETTINGS
from gmond_batch.setup.ganglia_web import actions, frontend, survey
from gmond_batch.system.text import printable

EXAMPLE = """\
gmond-batch graphs --install
gmond-batch graphs batch-graphs --demo --backend slurm --cluster test
gmond-batch graphs dashboards --format grafana"""

#: Besides those that any poll needs, the settings that decide which graphs there are.
_SHOWN = (*options.ASKING, "top_users", "top_accounts", "gmetad")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s {DIR | --install | --uninstall} [options]"
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, nargs="?", help="where to write the files")
    action = parser.add_mutually_exclusive_group().add_argument
    action("--install", action="store_true", help="put the graphs into this host's ganglia-web")
    action("--uninstall", action="store_true", help="take them out again, and undo the edits")
    options.add_format(parser, "ganglia", "grafana", text="what to write into DIR")
    add("--cluster", metavar="NAME", help="the cluster's name in Ganglia [that in gmond.conf]")
    add("--root", metavar="DIR", help="look for ganglia-web in this tree, not /")
    add("--dry-run", action="store_true", help="only say what would change in ganglia-web")
    others = [name for name, setting in SETTINGS.items() if setting.group != GANGLIA]
    options.add_settings(parser, _SHOWN, also=others)


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    result = _act(args)
    for line in result.lines:
        print(printable(line))
    for complaint in result.complaints:
        complain(complaint)
    return 0 if result.is_complete else 1


def _check_flags(args: argparse.Namespace) -> None:
    if args.install or args.uninstall:
        if args.format != "ganglia":
            raise SettingError(f"--format {args.format} needs a DIR to write to, and no --install")
        if args.user:
            raise SettingError("--user gives up root, which changing ganglia-web needs")
    elif args.folder is None:
        raise SettingError("give --install, or a DIR to write the files to")
    elif args.root or args.dry_run:
        raise SettingError("--root and --dry-run go with --install or --uninstall")


def _act(args: argparse.Namespace) -> actions.Result:
    root = Path(args.root or "/").resolve()
    if args.install:
        web = frontend.choose(args.folder, root)
        return actions.install(web, lambda: _survey(args, root), args.dry_run)
    if args.uninstall:
        return actions.uninstall(frontend.choose(args.folder, root), args.dry_run)
    if args.format == "grafana":
        options.leave_root(args.user)
        return actions.write_dashboard(args.folder)
    return actions.write_reports(args.folder, _survey(args, root))


def _survey(args: argparse.Namespace, root: Path) -> survey.Survey:
    settings = options.settings_of(args, root=root)
    options.leave_root(args.user)
    cluster = survey.cluster_name(args.cluster, settings)
    return survey.survey(options.chosen_backends(settings), settings, cluster)
