"""Plan the install and the removal of the pages: their unit, their secret and Apache's part."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
from collections.abc import Mapping
from typing import Optional

from gmond_batch import backends
from gmond_batch.errors import Error
from gmond_batch.settings import GANGLIA, PROMETHEUS, SETTINGS, Settings, overlay, sift
from gmond_batch.setup import Fault, choose
from gmond_batch.setup import unit as service_unit
from gmond_batch.setup.ganglia_web import link
from gmond_batch.setup.layout import Layout
from gmond_batch.setup.pages import apache, restriction, unit
from gmond_batch.setup.plan import Access, Plan
from gmond_batch.setup.trial import Trial
from gmond_batch.system import accounts, files

INSTALL = "gmond-batch install --web"
SECRET_FILES = (unit.SECRET, apache.SECRET_CONF)

_Params = Mapping[str, str]


def install(layout: Layout, flags: _Params) -> Plan:
    server = apache.of(layout)
    if not layout.is_staging and not layout.exists(server.main_conf):
        get = "dnf install httpd" if layout.uses_rpm else "apt install apache2"
        raise Fault(f"there is no {server.main_conf}", f"{get}; or do without: gmond-batch web")
    steps = ["systemctl daemon-reload", f"systemctl enable {unit.NAME}", unit.RESTART]
    plan = Plan(in_web_folders=True, next_steps=[*steps, *server.enabling, "gmond-batch doctor"])
    collector = _collector_params(layout)
    own = overlay(unit.own_params(layout), flags)
    own["command"] = flags.get("command") or choose.own_command()
    if not backends.schedulers(Settings().with_params(overlay(collector, own))):
        own |= _scheduler_here(overlay(collector, own), plan)
    params = _params(collector, own)
    if not layout.is_staging:
        _try(params)
    _plan_secret(layout, plan)
    plan.writes[layout.real(unit.PATH)] = unit.text(params, own, server.group).encode()
    restricted = restriction.find(layout, server)
    plan.writes[layout.real(server.conf)] = apache.text(only_local=bool(restricted)).encode()
    if restricted:
        plan.notes.append(
            f"only this host may open {unit.PREFIX}/ (Require local), as {restricted}. To let "
            f'others in, put a <Location "{unit.PREFIX}/"> with your rules in {apache.ACCESS_CONF}'
        )
    link.add(plan, layout.root)
    return plan


def plan_refresh(
    layout: Layout,
    plan: Plan,
    *,
    module: Optional[_Params] = None,
    service: Optional[_Params] = None,
) -> None:
    """Let installed pages follow the settings that the module or the service is about to get."""
    if not layout.is_ours(unit.PATH):
        return
    text = unit_text(layout, module=module, service=service)
    if text != layout.text(unit.PATH):
        plan.writes[layout.real(unit.PATH)] = text.encode()
        plan.next_steps[-1:-1] = ["systemctl daemon-reload", unit.RESTART]


def unit_text(
    layout: Layout, *, module: Optional[_Params] = None, service: Optional[_Params] = None
) -> str:
    """Return what the installed unit should be, given the collector's settings."""
    own = unit.own_params(layout)
    params = _params(_collector_params(layout, module, service), own)
    return unit.text(params, own, apache.of(layout).group)


def plan_removal(layout: Layout, plan: Plan) -> bool:
    """Return whether the pages were installed. The site's own rules of access stay."""
    server = apache.of(layout)
    plan.drafts_of += map(layout.real, (unit.PATH, server.conf, *SECRET_FILES))
    has_unit, has_conf = layout.is_ours(unit.PATH), layout.is_ours(server.conf)
    if has_conf:
        plan.removals += map(layout.real, filter(None, (server.link, server.conf)))
        plan.next_steps.append(server.reload)
    if has_unit:
        plan.removals += map(layout.real, (unit.LINK, unit.PATH))
        plan.next_steps += [f"systemctl stop {unit.NAME}", "systemctl daemon-reload"]
    if not (has_unit or has_conf):
        return False
    plan.removals += map(layout.real, SECRET_FILES)
    plan.empty_folders.append(layout.real(os.path.dirname(unit.SECRET)))
    link.remove(plan, layout.root)
    if layout.exists(apache.ACCESS_CONF):
        plan.notes.append(f"left behind: your rules in {apache.ACCESS_CONF}")
    return True


def is_private(layout: Layout, path: str) -> bool:
    """Whether a file exists, and only root can read it (under `--root`, only we)."""
    try:
        status = layout.real(path).lstat()
    except OSError:
        return False
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o077


def _collector_params(
    layout: Layout, module: Optional[_Params] = None, service: Optional[_Params] = None
) -> dict[str, str]:
    """Return the settings, less those for publishing, of whichever has a scheduler."""
    service = service_unit.params(layout) if service is None else service
    module = layout.params if module is None else module
    for params in (sift(service)[0], sift(module)[0]):
        if backends.schedulers(Settings().with_params(params)):
            return {name: text for name, text in params.items() if _is_inherited(name)}
    return {}


def _is_inherited(name: str) -> bool:
    """Whether the pages share a setting. `gmond_conf` names the cluster and the state's files."""
    if name == "command":
        return False
    return name == "gmond_conf" or SETTINGS[name].group not in (GANGLIA, PROMETHEUS)


def _params(collector: _Params, own: _Params) -> dict[str, str]:
    params = overlay(collector, own)
    params["user"] = params.get("user") or accounts.find("").pw_name
    params.setdefault("command", choose.own_command())
    return params


def _scheduler_here(params: _Params, plan: Plan) -> dict[str, str]:
    """Choose a scheduler by its clients. The pages publish nothing, so any host will do."""
    settings = Settings().with_params(params)
    for name, evidence in backends.in_use(settings).items():
        if not backends.backend_class(name).per_host:
            plan.notes.append(f"chose {name}: {evidence}")
            chosen = {"backend": name}
            return chosen | choose.surroundings(settings.with_params(chosen))
    raise Fault("the pages need a scheduler, and none was found", f"{INSTALL} --backend NAME")


def _try(params: _Params) -> None:
    """Refuse a command, or a scheduler's program, that the pages' user could not run."""
    settings, trial = Settings().with_params(params), Trial(params, INSTALL)
    trial.check_command()
    if backends.recordings(settings) is None:
        for name in backends.schedulers(settings):
            trial.check_programs(name)


def _plan_secret(layout: Layout, plan: Plan) -> None:
    """Keep the secret, unless another user may have read it."""
    secret = ""
    if all(is_private(layout, path) for path in SECRET_FILES):
        with contextlib.suppress(Error):
            secret = layout.text(unit.SECRET).strip()
    if not re.fullmatch(r"[0-9a-f]{64}", secret):
        secret = secrets.token_hex(32)
    for path, text in zip(SECRET_FILES, (f"{secret}\n", apache.secret_text(secret))):
        plan.writes[layout.real(path)] = text.encode()
        plan.access[layout.real(path)] = Access(files.PRIVATE)
