"""ganglia-web's settings, views and templates, and the list of a main page's reports."""

import tempfile
from pathlib import Path

from fuzz.targets import Target
from gmond_batch.ganglia import conf, graphs
from gmond_batch.setup.ganglia_web import frontend, link, mending, placing
from gmond_batch.setup.plan import Plan

_DEFAULTS = b"""<?php
$conf['gweb_root'] = dirname(__FILE__);
$conf['graphdir']= $conf['gweb_root'] . '/graph.d';
/* $conf['views_dir'] = getenv("X"); */
$conf['views_dir'] = "${conf['gweb_root']}/graph.d";
$conf['conf_dir'] = $conf["views_dir"];
"""
_VIEW = b'{"comment": "%s", "origin": "", "cluster": "y"}' % graphs.MARK.encode()
_PAGE = b'{"included_reports": ["batch_x_report", "a"], "items": [{"graph": "batch_x_report"}]}'
_FILES = (
    *("conf.php", "graph.php", "graph.d/cluster_x.json", "graph.d/cluster_y.json"),
    *("graph.d/view_y.json", "templates/default/user_header.tpl"),
)


def _ganglia_web():
    folder = tempfile.TemporaryDirectory()
    view = graphs.View("x", [graphs.Report("batch_x", "x", "x", [], on_main_page=True)])
    home = conf.under(Path(folder.name), frontend.DEBIAN_HOME)
    (home / "graph.d").mkdir(parents=True)
    (home / "templates/default").mkdir(parents=True)
    (home / "conf_default.php").write_bytes(_DEFAULTS)
    (home / "graph.d/batch_x_report.json").write_text(graphs.MARK)

    def run(data):
        for name in _FILES:
            (home / name).write_bytes(data)
        web, plan = frontend.at(frontend.DEBIAN_HOME, Path(folder.name)), Plan()
        mending.make(web, plan)
        placing.place(web, [view], "x", plan)
        placing.remove(web, plan)
        link.add(plan, Path(folder.name))
        link.remove(plan, Path(folder.name))

    return Target(run, [_DEFAULTS, _VIEW, _PAGE])


TARGETS = {"ganglia-web": _ganglia_web}
