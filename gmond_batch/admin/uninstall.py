"""What `uninstall` removes."""

from __future__ import annotations

import os
import shlex

from gmond_batch.admin import unit
from gmond_batch.admin.layout import Layout
from gmond_batch.admin.plan import Plan
from gmond_batch.ganglia import conf
from gmond_batch.settings import as_flags, sift


def uninstall(layout: Layout, *, service_only: bool) -> Plan:
    plan = Plan()
    if layout.is_ours(unit.PATH):
        plan.removals += map(layout.real, (unit.LINK, unit.PATH))
        plan.next_steps += ["systemctl stop gmond-batch", "systemctl daemon-reload"]
    if service_only:
        return plan
    folder = layout.real(layout.modules)
    ours = [layout.real(layout.module), *folder.glob(f"**/{conf.MODULE}*.py[co]")]
    if layout.pyconf.endswith(".pyconf"):
        ours.append(layout.real(layout.pyconf))
    else:
        plan.notes.append(f"remove the section of {conf.MODULE} from {layout.pyconf} yourself")
    if params := {name: text for name, text in sift(layout.conf.params)[0].items() if text}:
        plan.notes.append(f"its settings were: {shlex.join(as_flags(params))}")
    others = [section.get("name") for section in layout.other_python_modules()]
    if others and layout.is_ours(layout.loader_file):
        plan.notes.append(f"the loader stays, since it also runs {', '.join(others)}")
    elif not others and layout.is_ours(layout.loader_conf):
        mine = filter(layout.is_ours, (layout.loader_conf, layout.loader_file))
        ours += map(layout.real, mine)
        plan.folders = [folder / "__pycache__", folder, layout.real(layout.library)]
        plan.folders.append(layout.real(layout.loader_conf).parent)
    if any(map(os.path.lexists, ours)):
        plan.removals += ours
        plan.next_steps.append(layout.restart)
    return plan
