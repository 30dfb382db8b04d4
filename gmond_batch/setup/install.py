"""Plan the install of the module or of the service."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from gmond_batch import backends, module
from gmond_batch.collector import handover, identity, report
from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf, pyconf, syntax
from gmond_batch.settings import IMPLIES, Settings, as_flags, flag, sift
from gmond_batch.setup import (
    Fault,
    Note,
    archive,
    choose,
    exposure,
    outputs,
    package,
    pages,
    privacy,
    readings,
    startup,
    unit,
)
from gmond_batch.setup.layout import Layout
from gmond_batch.setup.loading import plan_loader
from gmond_batch.setup.plan import Plan
from gmond_batch.setup.trial import Trial
from gmond_batch.system import accounts

MODULE_SOURCE = Path(module.__file__)

_INSTALL = "gmond-batch install"


def install_module(layout: Layout, flags: Mapping[str, str]) -> Plan:
    plan = Plan(next_steps=[layout.restart, "gmond-batch doctor"])
    if not layout.is_staging:
        layout.check_gmond_conf()
    if not layout.pyconf.endswith(".pyconf"):
        raise Fault(
            f"the module is configured in {layout.pyconf}, which install does not edit",
            f"move its section to a file {pyconf.NAME}",
        )
    file, fresh = layout.real(layout.pyconf), not layout.has_pyconf
    text = syntax.read(pyconf.TEMPLATE) if fresh else layout.text(layout.pyconf)
    if not pyconf.module(text, str(file)).switch("enabled", True):
        raise Fault("the module is disabled", f"remove its `enabled` line from {file}")
    old = _valid(pyconf.params(text, str(file)), plan)
    exposed = exposure.of_module(layout)
    exposure.check_user(old, exposed)
    changes = _changes(old, flags, layout, plan, _INSTALL, fresh)
    settings = _check({**old, **changes}, layout, plan, service=False)
    _refuse_overlap(settings, unit.params(layout), other_is_module=False)
    with _unless_staging(layout, plan):
        layout.check_channels()
        layout.check_not_mute()
    running = dataclasses.replace(settings, gmond_conf=layout.gmond_conf)
    _check_running(identity.Role.MODULE, running, layout, plan)
    archive.plan_folder(settings, layout, plan)
    plan_loader(layout, plan)
    plan.writes[layout.real(layout.module)] = MODULE_SOURCE.read_bytes()
    plan.writes[file] = syntax.encode(pyconf.with_params(text, changes, str(file)))
    plan.drafts_of += map(layout.real, layout.own_files)
    plan.notes += [*_rival_notes(layout, settings), *map(str, exposed)]
    pages.plan_refresh(layout, plan, module={**old, **changes})
    plan.check = lambda: _check_startup(layout, plan)
    return plan


def install_service(layout: Layout, flags: Mapping[str, str]) -> Plan:
    steps = ["daemon-reload", "enable gmond-batch", "restart gmond-batch"]
    plan = Plan(next_steps=[*(f"systemctl {step}" for step in steps), "gmond-batch doctor"])
    old = _valid(unit.params(layout), plan)
    exposed = exposure.of_service(layout)
    exposure.check_user(old, exposed)
    params = old | _changes(old, flags, layout, plan, f"{_INSTALL} --service", not old)
    params["user"] = params.get("user") or accounts.find("").pw_name
    if Settings().with_params(params).push and not layout.is_staging:
        layout.check_gmond_conf()
    settings = _check(params, layout, plan, service=True)
    outputs.check_purpose(settings)
    for local in (layout, Layout(Settings().gmond_conf, layout.root, tolerant=True)):
        _refuse_overlap(settings, local.conf.params, other_is_module=True)
    if settings.push:
        layout.check_channels()
        plan.notes += _rival_notes(layout, settings)
    _check_running(identity.Role.SERVICE, settings, layout, plan)
    archive.plan_folder(settings, layout, plan)
    params["command"] = settings.command or choose.own_command()
    kept = {name: text for name, text in params.items() if text or name == "gmetad"}
    plan.writes[layout.real(unit.PATH)] = unit.text(kept).encode()
    pages.plan_refresh(layout, plan, service=kept)
    plan.notes += map(str, exposed)
    return plan


def rivals(layout: Layout, settings: Settings) -> Iterator[Fault]:
    """Find the enabled modules that publish some of our names."""
    signs = {
        name: sign
        for name in settings.backends
        if (sign := backends.live(name, settings).rival_sign())
    }
    for section in layout.other_python_modules():
        name, text = section.get("name"), ""
        for path in (f"{layout.modules}/{name}.py", section.file):
            with contextlib.suppress(Error):
                text += layout.text(path)
        shared = [sign for backend, sign in signs.items() if sign in text or name == backend]
        if module.COLLECTOR_OK in text:
            shared.append("batch_")
        if shared:
            fix = f"set enabled = no in its section of {section.file}"
            if old := sift(conf.params_of(section))[0]:
                fix += f". Its params are our {shlex.join(as_flags(old))}"
            yield Fault(f"the module {name} also publishes {shared[0]}...", fix)


def _rival_notes(layout: Layout, settings: Settings) -> list[str]:
    return [f"{rival.cause}: {rival.fix}" for rival in rivals(layout, settings)]


def _check_running(role: identity.Role, settings: Settings, layout: Layout, plan: Plan) -> None:
    """Refuse to become a second publisher, and note a collector here that needs a restart."""
    if layout.is_staging:
        return
    if other := handover.other_publisher(settings):
        raise Fault(str(other), f"on {other.host}, run gmond-batch uninstall and its next steps")
    if outdated := identity.outdated(role, settings):
        restart = layout.restart if role is identity.Role.MODULE else unit.RESTART
        plan.notes.append(f"{outdated}; to put this install to work: {restart}")


def _check_startup(layout: Layout, plan: Plan) -> None:
    """Ask gmond whether it would start with the new files."""
    finding = startup.verdict(layout.afresh())
    if isinstance(finding, Fault) and not layout.is_staging:
        raise Fault(f"nothing was changed, since {finding.cause}", finding.fix)
    if isinstance(finding, Fault):
        plan.next_steps.clear()
        plan.notes.append(f"as things stand, {finding}")
    elif isinstance(finding, Note) and not layout.is_staging:
        plan.notes.append(finding)


def _valid(params: Mapping[str, str], plan: Plan) -> dict[str, str]:
    """Return the installed params that are valid, and note each of the others in the plan."""
    usable, complaints = sift(params)
    plan.notes += (f"an installed setting is ignored: {complaint}" for complaint in complaints)
    return usable


def _changes(
    old: Mapping[str, str],
    flags: Mapping[str, str],
    layout: Layout,
    plan: Plan,
    install: str,
    fresh: bool,
) -> dict[str, str]:
    """Return the params to change: the flags, and whatever else they need in order to work."""
    changes, before = dict(flags), Settings().with_params(old)
    if not (settings := before.with_params(changes)).names_a_source:
        changes["backend"] = choose.backends_here(settings, plan.notes, install)
    settings = before.with_params(changes)
    if fresh or settings.backends != before.backends:
        changes = choose.surroundings(settings) | changes
    # An empty `gmetad` that was set on purpose stays empty.
    may_choose = "gmetad" not in {**old, **flags} and not layout.is_staging
    if may_choose and (address := readings.local_gmetad(settings)):
        changes["gmetad"] = address
        plan.notes.append(f"chose gmetad = {address}, as one answers there; for none: --gmetad=")
    if fresh and layout.conf.user:
        changes.setdefault("user", layout.conf.user)
    current = settings.command or ("" if fresh else command_found_by_module(settings))
    if flags.get("command") or ("command" not in flags and choose.is_own(current)):
        return changes
    own = choose.own_command()
    if "command" in flags or not os.path.exists(current):
        changes["command"] = own
    elif package.supersedes(current):
        changes["command"] = own
        plan.notes.append(package.takeover_note(current))
    else:
        plan.notes.append(f"the collector stays {current}; for this one: {install} --command {own}")
    return changes


def command_found_by_module(settings: Settings) -> str:
    """Find the program that a module without `command` would start, with a service's PATH."""
    folders = [*settings.path.split(":"), *(f"{p}/bin" for p in module.PREFIXES[:-1])]
    return next(filter(os.path.isfile, (f"{f}/gmond-batch" for f in folders if f)), "")


def _check(params: Mapping[str, str], layout: Layout, plan: Plan, *, service: bool) -> Settings:
    """Refuse settings that could not run. Under `--root`, what is missing here is only noted."""
    install = f"{_INSTALL} --service" if service else _INSTALL
    settings = Settings().with_params(params)
    command = settings.command or command_found_by_module(settings)
    recorded = backends.recordings(settings)
    plan.notes += _notes_on_sources(settings, install)
    try:
        trial = Trial({**params, "command": command}, install)
    except SettingError as error:
        if not layout.is_staging:
            raise
        plan.notes.append(f"nothing was tried, since on this system {error}")
        return settings
    if not (layout.is_staging and layout.exists(command)):
        trial.check_command()
    if settings.push and not layout.is_staging:
        trial.check_readable(layout.gmond_conf)
    if settings.replay:
        trial.check_readable(settings.replay)
    for name in settings.backends if recorded is None else ():
        with _unless_staging(layout, plan):
            trial.check_programs(name)
    if not layout.is_staging:
        _check_outputs(settings, trial, plan, service=service)
        plan.notes += _privacy_notes(settings, trial, install)
    return settings


def _privacy_notes(settings: Settings, trial: Trial, install: str) -> Iterator[Note]:
    for name in backends.schedulers(settings) if report.names_people(settings) else ():
        yield from privacy.notes(name, trial.poll(name).report, settings, install)


def _check_outputs(settings: Settings, trial: Trial, plan: Plan, *, service: bool) -> None:
    if settings.textfile:
        trial.check_textfile(settings.textfile)
    if not service:
        outputs.check_port(settings, trial)
    if not (service and unit.makes(settings.state_dir)):
        # The collector works without its state, so this is no reason to refuse.
        plan.notes += map(str, outputs.state_faults(settings, trial))


@contextlib.contextmanager
def _unless_staging(layout: Layout, plan: Plan) -> Iterator[None]:
    """Let the block's fault refuse the install, or under `--root` turn it into a note."""
    try:
        yield
    except Fault as fault:
        if not layout.is_staging:
            raise
        plan.notes.append(f"as things stand, {fault.cause}")


def _notes_on_sources(settings: Settings, install: str) -> Iterator[str]:
    """Note a recording, or a backend that another setting implies."""
    if settings.is_recorded:
        undo = "--replay=" if settings.replay else "--no-demo"
        yield f"the figures are a recording's, not this cluster's; to end that: {install} {undo}"
    for setting, name in IMPLIES.items():
        if settings.backend and getattr(settings, setting) and name not in settings.backend:
            yield f"{setting} adds the {name} backend; to end that: {install} {flag(setting)}="


def _refuse_overlap(ours: Settings, other: Mapping[str, str], *, other_is_module: bool) -> None:
    """Refuse a backend, port or file that both the module and the service would use."""
    theirs = Settings().with_params(sift(other)[0])
    who, service = ("module", ours) if other_is_module else ("service", theirs)
    both = [name for name in ours.backends if name in theirs.backends]
    if both and service.push:
        removal = f"gmond-batch uninstall --{who}"
        raise Fault(f"the {who} on this host already publishes {both[0]}", removal)
    for setting in ("listen", "textfile"):
        value = getattr(ours, setting)
        if value and value == getattr(theirs, setting):
            raise Fault(
                f"the {who} on this host already has {value}", f"give another {flag(setting)}"
            )
