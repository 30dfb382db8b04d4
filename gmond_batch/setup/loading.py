"""Give gmond a Python loader, where it has none and its system offers none."""

from __future__ import annotations

import os
from pathlib import Path

from gmond_batch.ganglia import conf, loader, syntax
from gmond_batch.setup import MARK, Fault, package
from gmond_batch.setup.layout import RPM_LOADER, Layout
from gmond_batch.setup.plan import Plan
from gmond_batch.system.text import read_bytes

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
    """Plan the loader's file, and its section in gmond's configuration."""
    layout.check_included(layout.loader_conf)
    if layout.loader and not layout.loader.switch("enabled", True):
        raise layout.no_loader()
    taken = layout.exists(layout.loader_conf) and not layout.is_emptied(layout.loader_conf)
    if taken and not layout.loader:
        raise Fault(f"{layout.loader_conf} names no {conf.LOADER}", "move that file away")
    file = _plan_file(layout, plan)
    if layout.loader:
        layout.check_included(layout.pyconf)
        if file != layout.loader_file:
            plan_repointing(layout, plan, file)
        return
    text = _LOADER_CONF.format(
        mark=MARK, path=syntax.quote(file), folder=syntax.quote(layout.modules)
    )
    if not layout.conf.reads(layout.pyconf):
        text += f"include ({syntax.quote(os.path.dirname(layout.pyconf) + '/*.pyconf')})\n"
    plan.writes[layout.real(layout.loader_conf)] = syntax.encode(text)


def plan_repointing(layout: Layout, plan: Plan, file: str) -> None:
    """Plan to set the `path` of the loader's section to `file`, and change nothing else."""
    assert layout.loader
    path = layout.real(layout.loader.file)
    text = syntax.replace(syntax.read(path), layout.loader.values["path"], syntax.quote(file))
    plan.writes[path] = syntax.encode(text)


def _plan_file(layout: Layout, plan: Plan) -> str:
    """Plan to build or copy modpython.so if that is needed, and return where it will be."""
    file, present = layout.loader_file, layout.exists(layout.loader_file)
    if layout.uses_rpm:
        if not present and not (layout.is_staging and layout.loader):
            raise layout.no_loader()
        plan.notes.append(f"the loader is that of the package {RPM_LOADER}")
    elif present and (package.owns(file) or not layout.is_ours(file)):
        pass
    elif packaged := package.loader(layout.root):
        return _use_packaged(layout, plan, packaged)
    else:
        file = layout.own_loader_file if package.owns(file) else file
        _plan_build(layout.real(file), plan, optional=present)
    return file


def _use_packaged(layout: Layout, plan: Plan, packaged: str) -> str:
    """Use the package's loader where it lies if we can, so that an upgrade renews it."""
    file = layout.loader_file
    if layout.loader and not (layout.is_ours(layout.loader.file) and layout.loader.get("path")):
        if not package.owns(file):
            source = layout.real(packaged) if layout.exists(packaged) else packaged
            plan.writes[layout.real(file)] = read_bytes(source)
        return file
    if not package.owns(file):
        plan.removals.append(layout.real(file))
    return packaged


def _plan_build(file: Path, plan: Plan, *, optional: bool) -> None:
    """Plan to build the loader. If it is `optional`, missing tools are a note and no fault."""
    missing = loader.missing_packages()
    get = f"apt-get install {' '.join(missing)}"
    if not missing:
        plan.writes[file] = loader.build()
    elif optional:
        plan.notes.append(f"the loader was kept as it is; to build it anew: {get}")
    else:
        raise Fault(
            "gmond has no Python loader, and the tools to build one are missing",
            f"{get}; or do without one: gmond-batch install --service (it uses `run`)",
        )
