"""Plan what `uninstall` removes, and say what it leaves."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping

from gmond_batch.errors import Error
from gmond_batch.ganglia import conf, pyconf
from gmond_batch.readings.archive import location
from gmond_batch.settings import Settings, as_flags, sift
from gmond_batch.setup import choose, package, pages, startup, unit
from gmond_batch.setup.install import command_found_by_module
from gmond_batch.setup.layout import EMPTIED, Layout
from gmond_batch.setup.loading import plan_repointing
from gmond_batch.setup.plan import Plan
from gmond_batch.system import accounts
from gmond_batch.system.state import State
from gmond_batch.system.text import read_bytes

_RRDS = "/var/lib/ganglia/rrds"


def uninstall(layout: Layout, *, service: bool, module: bool, web: bool) -> Plan:
    return _plan(layout, service=service, module=module, web=web)


def uninstall_package(layout: Layout) -> Plan:
    """Plan to remove only what cannot work once this deb or rpm is gone."""
    service, module = _settings(_service_params(layout)), _settings(_module_params(layout))
    return _plan(
        layout,
        service=choose.is_own(service.command),
        module=choose.is_own(module.command or command_found_by_module(module)),
        web=choose.is_own(_pages_params(layout).get("command", "")),
        package_goes=True,
    )


def _plan(
    layout: Layout, *, service: bool, module: bool, web: bool, package_goes: bool = False
) -> Plan:
    plan = Plan(notes=[f"passed over: {cause}" for cause in layout.conf.unread.values()])
    removed = {}
    if service and _plan_service(layout, plan):
        removed["the service"] = _service_params(layout)
    if module and _plan_module(layout, plan):
        removed["the module"] = _module_params(layout)
    if module or package_goes:
        _plan_loader(layout, plan, module_goes=module, package_goes=package_goes)
    gmond_files = {*plan.writes, *plan.removals} - {*map(layout.real, (unit.LINK, unit.PATH))}
    if gmond_files:
        plan.next_steps.append(layout.restart)
        plan.check = lambda: _withhold_failing_restart(layout, plan)
    if web and pages.plan_removal(layout, plan):
        flags = as_flags(_pages_params(layout))
        plan.notes.append(f"the pages are removed; their own settings were: {shlex.join(flags)}")
    for who, params in removed.items():
        if flags := as_flags({name: text for name, text in params.items() if text}):
            plan.notes.append(f"{who} is removed; its settings were: {shlex.join(flags)}")
    if removed and not service and layout.exists(unit.PATH):
        plan.notes.append("the service stays")
    if removed and not module and layout.has_module:
        plan.notes.append("the module stays")
    left = (line for params in removed.values() for line in _left(layout, _settings(params)))
    plan.notes += dict.fromkeys(left)
    if package_goes and removed:
        plan.notes.append("`graphs --uninstall` needs this package, so install it again for that")
    return plan


def _plan_service(layout: Layout, plan: Plan) -> bool:
    plan.drafts_of.append(layout.real(unit.PATH))
    if not layout.is_ours(unit.PATH):
        return False
    plan.removals += map(layout.real, (unit.LINK, unit.PATH))
    plan.next_steps += ["systemctl stop gmond-batch", "systemctl daemon-reload"]
    return True


def _plan_module(layout: Layout, plan: Plan) -> bool:
    plan.drafts_of += map(layout.real, layout.own_files)
    if layout.pyconf.endswith(".pyconf"):
        _plan_removal(layout, plan, layout.pyconf)
    else:
        plan.notes.append(f"remove the section of {conf.MODULE} from {layout.pyconf} yourself")
    _plan_removal(layout, plan, layout.module)
    for pattern in (f"{conf.MODULE}.py[co]", f"__pycache__/{conf.MODULE}.*.py[co]"):
        plan.removals += layout.real(layout.modules).glob(pattern)
    return layout.has_module


def _plan_loader(layout: Layout, plan: Plan, *, module_goes: bool, package_goes: bool) -> None:
    file, packaged = layout.loader_file, package.owns(layout.loader_file)
    users = [section.get("name") for section in layout.other_python_modules()]
    if layout.has_module and not module_goes:
        users.append(conf.MODULE)
    if layout.conf.unread.keys() - {layout.pyconf}:
        users.append("whatever is in the files that were passed over")
    if not users and layout.is_ours(layout.loader_conf) and (module_goes or packaged):
        _plan_removal(layout, plan, layout.loader_conf)
        if layout.is_ours(file) and not packaged:
            _plan_removal(layout, plan, file)
        folder = layout.real(layout.modules)
        plan.empty_folders += [folder / "__pycache__", folder, layout.real(layout.library)]
        plan.empty_folders.append(layout.real(layout.loader_conf).parent)
        return
    if package_goes and packaged and layout.exists(file):
        plan.writes[layout.real(layout.own_loader_file)] = read_bytes(layout.real(file))
        plan_repointing(layout, plan, layout.own_loader_file)
    if users and layout.is_ours(file) and (module_goes or packaged):
        plan.notes.append(f"the loader stays, since it also runs {', '.join(users)}")


def _plan_removal(layout: Layout, plan: Plan, path: str) -> None:
    """Plan to remove a file, or to empty it if gmond.conf includes it by name and so needs it."""
    if not os.path.lexists(layout.real(path)) or layout.is_emptied(path):
        return
    includer = layout.conf.includer(path)
    if includer:
        plan.writes[layout.real(path)] = EMPTIED
        plan.notes.append(f"{path} is left empty, as {includer} includes it by name")
    else:
        plan.removals.append(layout.real(path))


def _withhold_failing_restart(layout: Layout, plan: Plan) -> None:
    """Advise no restart if gmond would not start. The removal stands, as it is not to blame."""
    with contextlib.suppress(Error):
        finding = startup.verdict(layout.afresh())
        if isinstance(finding, startup.WouldNotStart):
            plan.next_steps.remove(layout.restart)
            plan.notes.append(f"leave gmond running for now; {finding}")


def _left(layout: Layout, settings: Settings) -> Iterator[str]:
    """Yield a line for each thing that `uninstall` leaves behind."""
    prefixes = pyconf.collected_prefixes(settings.with_params({"push": "no"}))
    patterns = " and ".join(f"{prefix}*.rrd" for prefix in prefixes)
    yield f"left behind: the RRDs on gmetad's host, {patterns} under {_RRDS}"
    yield "left behind: any graphs in ganglia-web; `gmond-batch graphs --uninstall` removes them"
    if settings.textfile and layout.exists(settings.textfile):
        yield f"left behind: {settings.textfile}; delete it last, or its figures stand for ever"
    if (archive := location.file_of(settings)) and layout.exists(str(archive)):
        yield f"left behind: the archive of jobs' GPU use, {archive}"
    with contextlib.suppress(Error):
        folder = State(settings, accounts.find(settings.user).pw_uid).folder
        if layout.exists(str(folder)):
            yield f"left behind: the collector's state in {folder}"


def _service_params(layout: Layout) -> dict[str, str]:
    with contextlib.suppress(Error):
        return sift(unit.params(layout))[0]
    return {}


def _pages_params(layout: Layout) -> dict[str, str]:
    with contextlib.suppress(Error):
        return pages.unit.own_params(layout)
    return {}


def _module_params(layout: Layout) -> dict[str, str]:
    with contextlib.suppress(Error):
        return sift(layout.params)[0]
    return {}


def _settings(params: Mapping[str, str]) -> Settings:
    return Settings().with_params(params)
