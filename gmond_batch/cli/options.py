"""Settings as flags, and the backends that they choose."""

from __future__ import annotations

import argparse
from collections.abc import Collection

from gmond_batch import backends
from gmond_batch.cli import complain
from gmond_batch.errors import SettingError
from gmond_batch.settings import BACKENDS, SETTINGS, SWITCH, Settings, parse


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


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def flag_params(args: argparse.Namespace) -> dict[str, str]:
    """The settings that were given as flags, checked, and written as params."""
    params = {}
    for name in SETTINGS:
        value = getattr(args, name, None)
        if value is not None:
            params[name] = ("yes" if value else "no") if isinstance(value, bool) else value
            parse(name, params[name])
    return params


def settings_of(args: argparse.Namespace) -> Settings:
    """The installed module's params, with the flags on top."""
    return Settings().with_params(flag_params(args))


def chosen_backends(settings: Settings) -> dict[str, backends.Backend]:
    """The backends that the settings name, else those found on this host."""
    if not (settings.backends or settings.replay or settings.demo):
        found = backends.detect(settings)
        if not found:
            raise SettingError(
                "found no squeue, qstat or nvidia-smi; add their folder with --path, name a "
                f"--backend ({', '.join(BACKENDS)}), or try --demo"
            )
        for evidence in found.values():
            complain(evidence)
        settings = settings.with_params({"backend": ",".join(found)})
    return backends.connect(settings)
