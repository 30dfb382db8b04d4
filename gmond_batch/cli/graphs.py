"""Write ganglia-web's reports and views for this cluster's queues, and say where they go.

It polls once to learn the queues, so run it again when they change.
"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from gmond_batch import files
from gmond_batch.cli import complain, options
from gmond_batch.collector.poller import Poller
from gmond_batch.errors import SettingError
from gmond_batch.ganglia import conf, graphs
from gmond_batch.settings import GANGLIA, SETTINGS, Settings
from gmond_batch.text import printable

EXAMPLE = "gmond-batch graphs web\ngmond-batch graphs web --demo --backend slurm --cluster test"

#: Where Debian's package keeps them, and then other usual places.
_REPORT_HOMES = ("/usr/share/ganglia-webfrontend/graph.d", "/usr/share/ganglia/graph.d")
_VIEW_HOMES = ("/var/lib/ganglia-web/conf", "/var/lib/ganglia/conf")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [options]"
    parser.add_argument("folder", metavar="DIR", type=Path, help="where to write the files")
    parser.add_argument(
        "--cluster", metavar="NAME", help="the cluster's name in Ganglia [that in gmond.conf]"
    )
    wanted = [n for n, s in SETTINGS.items() if s.group != GANGLIA or n == "gmond_conf"]
    options.add_settings(parser, wanted)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_of(args)
    options.leave_root(args.user)
    cluster = args.cluster or _cluster(settings)
    views: list[graphs.View] = []
    failed = False
    for name, backend in options.chosen_backends(settings).items():
        outcome = Poller(name, backend, settings).poll()
        if outcome.error:
            complain(f"{name}: {outcome.error}")
        # Hidden jobs hide no queue.
        if outcome.snapshot:
            views += graphs.views(name, outcome.snapshot, cluster)
        else:
            failed = True
    if views:
        _write(args.folder, views, cluster)
        _explain(args.folder, views, cluster)
    return int(failed)


def _cluster(settings: Settings) -> str:
    try:
        return conf.read(settings.gmond_conf).cluster
    except SettingError as error:
        raise SettingError(f"{error}; give --cluster NAME or --gmond-conf FILE") from None


def _write(folder: Path, views: list[graphs.View], cluster: str) -> None:
    for part in (graphs.REPORTS, graphs.VIEWS):
        files.make_folder(folder / part)
    for view in views:
        for path, content in graphs.files(view, cluster):
            files.replace(folder / path, content)


def _explain(folder: Path, views: list[graphs.View], cluster: str) -> None:
    print(f'Wrote graphs of the cluster "{printable(cluster)}". On the web server, as root:\n')
    for part, homes in [(graphs.REPORTS, _REPORT_HOMES), (graphs.VIEWS, _VIEW_HOMES)]:
        source = printable(shlex.quote(str(folder.absolute() / part)))
        home = next((home for home in homes if Path(home).is_dir()), homes[0])
        print(f"  install -m 644 {source}/*.json {home}/")
    print("\nThose are ganglia-web's graphdir and views_dir. Its Views tab then has:\n")
    for view in views:
        count = len(view.reports)
        print(f"  {view.name} ({count} graph{'s' * (count != 1)})")
