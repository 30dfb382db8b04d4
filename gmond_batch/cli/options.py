"""Settings as flags, and the backends that they choose."""

from __future__ import annotations

import argparse
import os
from collections.abc import Collection
from typing import Optional

from gmond_batch import accounts, backends
from gmond_batch.cli import complain
from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf, pyconf
from gmond_batch.settings import SETTINGS, SWITCH, Settings, flag, overlay, parse, sift


def add_settings(parser: argparse.ArgumentParser, only: Collection[str] = SETTINGS) -> None:
    groups: dict[str, argparse._ArgumentGroup] = {}
    for setting in (SETTINGS[name] for name in only):
        if setting.group not in groups:
            groups[setting.group] = parser.add_argument_group(f"settings for {setting.group}")
        group, name = groups[setting.group], setting.name
        text = setting.meaning + (f" [{setting.default}]" if setting.default else "")
        if setting.kind is SWITCH:
            group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)
        else:
            group.add_argument(flag(name), metavar=setting.kind.metavar, help=text)
    parser.usage = parser.usage or "%(prog)s [options]"


def flag_params(args: argparse.Namespace) -> dict[str, str]:
    """The settings that were given as flags, checked, and written as params."""
    params = {}
    for name in SETTINGS:
        value = getattr(args, name, None)
        if value is not None:
            params[name] = ("yes" if value else "no") if isinstance(value, bool) else value
            parse(name, params[name])
    return params


def add_textfile(parser: argparse.ArgumentParser) -> None:
    """Kept for release 1.0, in which `add_settings` did not add this flag."""
    if not parser._option_string_actions.get("--textfile"):
        add_settings(parser, ["textfile"])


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
        settings = backends.with_detected(settings, complain)
    return backends.connect(settings)
