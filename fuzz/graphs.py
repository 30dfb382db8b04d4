"""ganglia-web's settings, and the list of what a cluster's main page shows."""

import tempfile
from pathlib import Path

from fuzz.targets import Target
from gmond_batch.ganglia import conf, graphs
from gmond_batch.setup.ganglia_web import edits, frontend, placing
from gmond_batch.setup.ganglia_web.changes import Changes

_DEFAULTS = b"""<?php
$conf['gweb_root'] = dirname(__FILE__);
$conf['graphdir']= $conf['gweb_root'] . '/graph.d';
/* $conf['views_dir'] = getenv("X"); */
$conf['views_dir'] = "${conf['gweb_root']}/graph.d";
$conf['conf_dir'] = $conf["views_dir"];
"""
_PASTE = b"    <?php\n    if (!function_exists('each')) {\n    END\n"
_PAGE = b'{"included_reports": ["batch_x_report", "a"], "items": [{"graph": "batch_x_report"}]}'


def _ganglia_web():
    folder = tempfile.TemporaryDirectory()
    view = graphs.View("x", [graphs.Report("batch_x", "x", "x", [], on_main_page=True)])
    home = conf.under(Path(folder.name), frontend.DEBIAN_HOME)
    (home / "graph.d").mkdir(parents=True)
    (home / "conf_default.php").write_bytes(_DEFAULTS)
    (home / "graph.d/batch_x_report.json").write_text(graphs.MARK)

    def run(data):
        for name in ("conf.php", "graph.d/cluster_x.json", "graph.d/view_x.json"):
            (home / name).write_bytes(data)
        web, changes = frontend.at(frontend.DEBIAN_HOME, Path(folder.name)), Changes()
        edits.make(web, changes)
        placing.place(web, [view], "x", changes)
        placing.remove(web, changes)

    return Target(run, [_DEFAULTS, _PASTE, _PAGE])


TARGETS = {"ganglia-web": _ganglia_web}
