"""What `install` writes."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from gmond_batch import accounts, backends, module
from gmond_batch.admin import Fault, choose, unit
from gmond_batch.admin.layout import Layout
from gmond_batch.admin.loading import plan_loader
from gmond_batch.admin.plan import Plan
from gmond_batch.admin.trial import Trial
from gmond_batch.commands.live import Live
from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf, pyconf
from gmond_batch.settings import Settings, as_flags, sift
from gmond_batch.text import read_text

MODULE_SOURCE = Path(module.__file__)

#: Text that gives away a module with the same metric names as one of our backends.
_RIVALS = {"gridengine": "sge_queue_", "nvidia": "gpu_num"}


def install_module(layout: Layout, flags: Mapping[str, str]) -> Plan:
    plan = Plan(next_steps=[layout.restart, "gmond-batch doctor"])
    if not layout.is_staging:
        layout.check_gmond_conf()
    if not layout.pyconf.endswith(".pyconf"):
        raise Fault(
            f"the module is configured in {layout.pyconf}, which install does not edit",
            f"move its section to a file {pyconf.NAME}",
        )
    file, fresh = layout.real(layout.pyconf), not layout.exists(layout.pyconf)
    text = read_text(pyconf.TEMPLATE if fresh else file)
    if not pyconf.module(text, str(file)).switch("enabled", True):
        raise Fault("the module is disabled", f"remove its `enabled` line from {file}")
    old = _valid(pyconf.params(text, str(file)), plan)
    changes = _changes(old, flags, layout, plan, "gmond-batch install", fresh)
    settings = _check({**old, **changes}, layout, plan, "gmond-batch install")
    _refuse_second_publisher(settings, unit.params(layout), "the service", "uninstall --service")
    with _unless_staging(layout, plan):
        layout.check_channels()
        layout.check_not_mute()
    plan_loader(layout, plan)
    plan.writes[layout.real(layout.module)] = MODULE_SOURCE.read_bytes()
    plan.writes[file] = pyconf.with_params(text, changes, str(file)).encode()
    plan.notes += rivals(layout, settings)
    return plan


def install_service(layout: Layout, flags: Mapping[str, str]) -> Plan:
    steps = ["daemon-reload", "enable gmond-batch", "restart gmond-batch"]
    plan = Plan(next_steps=[*(f"systemctl {step}" for step in steps), "gmond-batch doctor"])
    old, flags = unit.params(layout), dict(flags)
    textfile = flags.pop(unit.TEXTFILE, old.pop(unit.TEXTFILE, ""))
    old = _valid(old, plan)
    params = old | _changes(old, flags, layout, plan, "gmond-batch install --service", not old)
    params["user"] = params.get("user") or accounts.find("").pw_name
    if Settings().with_params(params).push and not layout.is_staging:
        layout.check_gmond_conf()
    settings = _check(params, layout, plan, "gmond-batch install --service")
    if settings.push:
        layout.check_channels()
        for local in (layout, Layout(Settings().gmond_conf, layout.root)):
            _refuse_second_publisher(settings, local.conf.params, "the module", "uninstall")
        plan.notes += rivals(layout, settings)
    elif not textfile:
        raise SettingError("with push = no and no --textfile the service would have nothing to do")
    if textfile and not layout.is_staging:
        Trial(params).check_textfile(textfile)
    setuid = any(
        backends.create(n, Live(settings), settings).needs_setuid for n in settings.backends
    )
    params |= {"command": settings.command or choose.own_command(), unit.TEXTFILE: textfile}
    kept = {name: text for name, text in params.items() if text}
    plan.writes[layout.real(unit.PATH)] = unit.text(kept, setuid).encode()
    return plan


def rivals(layout: Layout, settings: Settings) -> Iterator[str]:
    """A line for each enabled module that publishes some of our names."""
    signs = {name: _RIVALS[name] for name in settings.backends if name in _RIVALS}
    if not settings.sge_queue_names:
        signs.pop("gridengine", None)
    for section in layout.other_python_modules():
        name, text = section.get("name"), ""
        for path in (f"{layout.modules}/{name}.py", section.file):
            with contextlib.suppress(Error):
                text += read_text(layout.real(path))
        shared = [sign for key, sign in signs.items() if sign in text or name == key]
        shared += ["batch_"] * (module.COLLECTOR_OK in text)
        if shared:
            line = f"the module {name} also publishes {shared[0]}...: "
            line += f"set enabled = no in its section of {section.file}"
            old = sift(conf.params_of(section))[0]
            yield f"{line}. Its params are our {shlex.join(as_flags(old))}" if old else line


def _valid(params: Mapping[str, str], plan: Plan) -> dict[str, str]:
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
    """The flags, and whatever else must be set for them to work."""
    changes, before = dict(flags), Settings().with_params(old)
    if not (settings := before.with_params(changes)).names_a_source:
        changes["backend"] = choose.backends_here(settings, plan.notes, install)
    settings = before.with_params(changes)
    if fresh or settings.backends != before.backends:
        changes = choose.surroundings(settings) | changes
    if fresh and layout.conf.user:
        changes.setdefault("user", layout.conf.user)
    own = choose.own_command()
    current = settings.command or (not fresh and command_found_by_module(settings))
    if flags.get("command"):
        return changes
    if "command" in flags or not current or not os.path.exists(current):
        changes["command"] = own
    elif not (os.path.exists(own) and os.path.samefile(current, own)):
        plan.notes.append(f"the collector stays {current}; for this one: {install} --command {own}")
    return changes


def command_found_by_module(settings: Settings) -> str:
    """What a module without `command` would start, under a service manager."""
    folders = [*settings.path.split(":"), *(f"{p}/bin" for p in module.PREFIXES[:-1])]
    return next(filter(os.path.isfile, (f"{f}/gmond-batch" for f in folders if f)), "")


def _check(params: Mapping[str, str], layout: Layout, plan: Plan, install: str) -> Settings:
    """Refuse what could not run. Under `--root`, some of it may be on the other system alone."""
    settings = Settings().with_params(params)
    command = settings.command or command_found_by_module(settings)
    recorded = backends.recordings(settings)
    plan.notes += _sources(settings, install)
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
    return settings


@contextlib.contextmanager
def _unless_staging(layout: Layout, plan: Plan) -> Iterator[None]:
    """A fault refuses the install, except under `--root`, where it is a note."""
    try:
        yield
    except Fault as fault:
        if not layout.is_staging:
            raise
        plan.notes.append(f"as things stand, {fault.cause}")


def _sources(settings: Settings, install: str) -> Iterator[str]:
    """What is published although `backend` alone would not say so."""
    if settings.demo or settings.replay:
        undo = "--replay=" if settings.replay else "--no-demo"
        yield f"the figures are a recording's, not this cluster's; to end that: {install} {undo}"
    if settings.backend and settings.backends != settings.backend:
        yield f"sgeroot adds the gridengine backend; to end that: {install} --sgeroot="


def _refuse_second_publisher(
    settings: Settings, other: Mapping[str, str], who: str, removal: str
) -> None:
    theirs = Settings().with_params(sift(other)[0])
    both = [name for name in settings.backends if name in theirs.backends]
    if both and (theirs.push or who == "the module"):
        raise Fault(f"{who} on this host already publishes {both[0]}", f"gmond-batch {removal}")
