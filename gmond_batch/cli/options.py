"""Settings as flags, and the backends that they choose."""

from __future__ import annotations

import argparse
import os
import sys
import textwrap
from collections.abc import Collection, Sequence
from typing import Optional

from gmond_batch import backends
from gmond_batch.cli import complain
from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf, pyconf
from gmond_batch.settings import SETTINGS, SWITCH, Setting, Settings, flag, overlay, parse, sift
from gmond_batch.system import accounts
from gmond_batch.system.text import printable


def add_settings(
    parser: argparse.ArgumentParser, only: Collection[str] = SETTINGS, *, explained: bool = False
) -> None:
    """Add a flag for each setting. Unless they are `explained`, the help only names them."""
    topics: dict[str, list[Setting]] = {}
    for name in only:
        topics.setdefault(SETTINGS[name].group, []).append(SETTINGS[name])
    if not explained:
        listing = "\n".join(_brief(topic, members) for topic, members in topics.items())
        group = parser.add_argument_group("settings (see `gmond-batch help settings`)", listing)
    for topic, members in topics.items():
        if explained:
            group = parser.add_argument_group(f"for {topic}")
        for setting in members:
            text = setting.meaning + (f" [{setting.default}]" if setting.default else "")
            text = text if explained else argparse.SUPPRESS
            name = flag(setting.name)
            if setting.kind is SWITCH:
                group.add_argument(name, action=argparse.BooleanOptionalAction).help = text
            else:
                group.add_argument(name, metavar=setting.kind.metavar, help=text)
    parser.usage = parser.usage or "%(prog)s [options]"


def _brief(topic: str, members: Sequence[Setting]) -> str:
    flags = []
    for setting in members:
        flags.append(flag(setting.name))
        if setting.kind is SWITCH:
            flags.append(flag(f"no_{setting.name}"))
    line = f"for {topic}: {' '.join(flags)}"
    return textwrap.fill(line, 76, subsequent_indent="    ", break_on_hyphens=False)


def flag_params(args: argparse.Namespace) -> dict[str, str]:
    """The settings that were given as flags, checked, and written as params."""
    params = {}
    for name in SETTINGS:
        value = getattr(args, name, None)
        if value is not None:
            params[name] = ("yes" if value else "no") if isinstance(value, bool) else value
            parse(name, params[name])
    return params


def settings_of(args: argparse.Namespace, *, beside_module: bool = False) -> Settings:
    """The installed module's params, with the flags on top.

    A publisher `beside_module`, of other backends than the module's, has no use for its params.
    """
    flags = flag_params(args)
    installed, complaints = sift(_installed_params(flags.get("gmond_conf")))
    if beside_module:
        own, theirs = (Settings().with_params(params).backends for params in (flags, installed))
        if own and not set(own) & set(theirs):
            installed, complaints = {}, []
    for complaint in complaints:
        complain(f"{pyconf.NAME}: {complaint}")
    settings = Settings().with_params(overlay(installed, flags))
    if (settings.demo or settings.replay) and not flags.keys() & {"demo", "replay"}:
        complain(f"these figures are a recording's, as {pyconf.NAME} says")
    return settings


def _installed_params(named: Optional[str]) -> dict[str, str]:
    path = named or Settings().gmond_conf
    try:
        return conf.read(path).params if named or os.path.exists(path) else {}
    except Error as error:
        if named:
            raise
        complain(f"{error}; going on without the module's params")
        return {}


def leave_root(user: Optional[str]) -> None:
    """Become that user, if one is named and we are root."""
    if user and os.geteuid() == 0:
        accounts.become(accounts.find(user))
        # Much is imported only when it is needed.
        for file in (__file__, os.__file__):
            if not os.access(file, os.R_OK):
                raise SettingError(f"user {user} cannot read {file}; install as the README shows")


def chosen_backends(settings: Settings) -> dict[str, backends.Backend]:
    """The backends that the settings name, else those found on this host."""
    if not settings.names_a_source:
        settings = backends.with_detected(settings, _mention)
    return backends.connect(settings)


def _mention(evidence: str) -> None:
    """This is no fault, so it goes only to a person, and never into cron's mail."""
    if sys.stderr.isatty():
        print(f"Found what to poll: {printable(evidence)}.", file=sys.stderr)
