"""Giving gmond a loader, where it has none and its system offers none."""

from __future__ import annotations

import os

from gmond_batch.admin import MARK, Fault
from gmond_batch.admin.layout import RPM_LOADER, Layout
from gmond_batch.admin.plan import Plan
from gmond_batch.ganglia import conf, loader, syntax

_LOADER_CONF = """\
# {mark}.
modules {{
  module {{
    name = "python_module"
    path = {path}
    params = {folder}
  }}
}}
"""


def plan_loader(layout: Layout, plan: Plan) -> None:
    layout.check_included(layout.loader_conf)
    if layout.loader and not layout.loader.switch("enabled", True):
        raise layout.no_loader()
    present = layout.exists(layout.loader_file)
    if layout.uses_rpm:
        if not present and not (layout.is_staging and layout.loader):
            raise layout.no_loader()
        plan.notes.append(f"the loader is that of the package {RPM_LOADER}")
    elif not present or layout.is_ours(layout.loader_file):
        _plan_build(layout, plan, optional=present)
    if layout.loader:
        layout.check_included(layout.pyconf)
        return
    if layout.exists(layout.loader_conf):
        raise Fault(f"{layout.loader_conf} names no {conf.LOADER}", "move that file away")
    path, folder = syntax.quote(layout.loader_file), syntax.quote(layout.modules)
    text = _LOADER_CONF.format(mark=MARK, path=path, folder=folder)
    if not layout.conf.reads(layout.pyconf):
        text += f"include ({syntax.quote(os.path.dirname(layout.pyconf) + '/*.pyconf')})\n"
    plan.writes[layout.real(layout.loader_conf)] = text.encode()


def _plan_build(layout: Layout, plan: Plan, *, optional: bool) -> None:
    missing = loader.missing_packages()
    get = f"apt-get install {' '.join(missing)}"
    if not missing:
        plan.writes[layout.real(layout.loader_file)] = loader.build()
    elif optional:
        plan.notes.append(f"the loader was kept as it is; to build it anew: {get}")
    else:
        raise Fault(
            "gmond has no Python loader, and the tools to build one are missing",
            f"{get}; or do without one: gmond-batch install --service (it uses `run`)",
        )
