"""The flags that commands share: settings, filters and formats, and the backends they choose."""

from __future__ import annotations

import argparse
import contextlib
import difflib
import os
import pwd
import re
import sys
import textwrap
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Optional

from gmond_batch import backends
from gmond_batch.cli import complain
from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf, pyconf
from gmond_batch.settings import (
    SCHEDULER,
    SETTINGS,
    SWITCH,
    Setting,
    Settings,
    flag,
    overlay,
    parse,
    sift,
)
from gmond_batch.setup import unit
from gmond_batch.setup.layout import Layout
from gmond_batch.system import accounts, durations
from gmond_batch.system.text import printable


def settings_in(*groups: str) -> list[str]:
    """Return the names of the settings in these groups."""
    return [name for name, setting in SETTINGS.items() if setting.group in groups]


#: The settings that any command uses to ask a scheduler once.
ASKING = (
    *("backend", "timeout", "server", "replay", "demo"),
    *settings_in(SCHEDULER),
    *("path", "env", "user", "gmond_conf"),
)
#: The settings that lead to what the nodes publish about their cards.
READING_CARDS = ("gmetad", "ganglia_clusters", "host_suffix")


def add_settings(
    parser: argparse.ArgumentParser,
    shown: Collection[str] = SETTINGS,
    *,
    also: Collection[str] = (),
    explained: bool = False,
) -> None:
    """Add a flag for each setting. The help names those `shown`, and describes them if `explained`.

    The settings in `also` are accepted too, but left out of the help.
    """
    topics: dict[str, list[Setting]] = {}
    for name in dict.fromkeys(shown):
        topics.setdefault(SETTINGS[name].group, []).append(SETTINGS[name])
    if not explained:
        listing = _flag_list(setting for members in topics.values() for setting in members)
        group = parser.add_argument_group("settings (see `gmond-batch help settings`)", listing)
    for topic, members in topics.items():
        if explained:
            group = parser.add_argument_group(f"for {topic}")
        for setting in members:
            text = setting.meaning + (f" [{setting.default}]" if setting.default else "")
            _add_setting(group, setting, text if explained else argparse.SUPPRESS)
    for name in dict.fromkeys(also):
        if name not in shown:
            _add_setting(parser, SETTINGS[name], argparse.SUPPRESS)
    parser.set_defaults(shown_settings=tuple(dict.fromkeys(shown)))
    parser.usage = parser.usage or "%(prog)s [options]"


def _add_setting(group: argparse._ActionsContainer, setting: Setting, text: str) -> None:
    if setting.kind is SWITCH:
        # The help is set afterwards, because older Pythons append the default to it.
        group.add_argument(flag(setting.name), action=argparse.BooleanOptionalAction).help = text
    else:
        group.add_argument(flag(setting.name), metavar=setting.kind.metavar, help=text)


def _flag_list(settings: Iterable[Setting]) -> str:
    flags = []
    for setting in settings:
        flags.append(flag(setting.name))
        if setting.kind is SWITCH:
            flags.append(flag(f"no_{setting.name}"))
    return textwrap.fill(" ".join(flags), 76, break_on_hyphens=False)


def add_format(parser: argparse.ArgumentParser, *formats: str, text: str = "how to print") -> None:
    """Add `--format`, in any case and with `table` for `text`. The first one is the default."""
    choices = formats or ("text", "json")
    parser.add_argument(
        "--format",
        type=lambda word: "text" if word.lower() == "table" else word.lower(),
        choices=choices,
        default=choices[0],
        help=f"{text} [{choices[0]}]",
    )


def add_owner(group: argparse._ActionsContainer, text: str = "only these users' jobs") -> None:
    """Add `-u/--owner` and `--me` to a parser or a group. `owners_of` reads them."""
    group.add_argument(
        "-u", "--owner", metavar="NAMES", type=names, action="extend", default=[], help=text
    )
    group.add_argument("--me", action="store_true", help="the same for your own")


def add_queue(
    group: argparse._ActionsContainer, text: str = "only these queues or partitions"
) -> None:
    """Add `-p/--queue/--partition`, which fills the list `args.queue`."""
    flags = ("-p", "--queue", "--partition")
    group.add_argument(*flags, metavar="NAMES", type=names, action="extend", default=[], help=text)


def names(text: str) -> list[str]:
    """Split a flag's value at commas. This is an argparse `type`."""
    found = [name.strip() for name in text.split(",")]
    if not all(name and name.isprintable() and not name.startswith("-") for name in found):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of names, separated by commas")
    return found


def duration(text: str) -> float:
    """Return the seconds of `90`, `30m` or `7d`. This is an argparse `type`."""
    try:
        return durations.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def split_ids(words: Iterable[str]) -> list[str]:
    """Split ids or host lists at spaces and commas, but not within brackets, as in `7_[1,3]`."""
    found = []
    for word in words:
        parts = re.findall(r"(?:\[[^][]*\]|[^,\s])+", word)
        # A word without any id stays, so that the caller refuses it and does not see no ids at all.
        found += parts or [word]
    return list(dict.fromkeys(found))


def owners_of(args: argparse.Namespace, backend: backends.Backend) -> tuple[str, ...]:
    """Return the users that `--owner` and `--me` name. A number is a user id, as in squeue."""
    owners = [owner if backend.settings.is_recorded else _name_of(owner) for owner in args.owner]
    if args.me:
        owners.append(backend.runner.user)
    return tuple(dict.fromkeys(owners))


def _name_of(owner: str) -> str:
    if re.fullmatch(r"[0-9]{1,9}", owner) and not _is_account(owner):
        with contextlib.suppress(KeyError):
            return pwd.getpwuid(int(owner)).pw_name
    return owner


def _is_account(name: str) -> bool:
    try:
        pwd.getpwnam(name)
    except KeyError:
        return False
    return True


def check_owners(owners: Iterable[str], backend: backends.Backend, seen: Iterable[str]) -> None:
    """Refuse an owner who is neither an account here nor among the users `seen` in the replies.

    Call this after asking: a recording's users, and some schedulers', have no account on this host.
    """
    known = {backend.runner.user, *seen}
    for owner in owners:
        if owner in known or _is_account(owner):
            continue
        source = "the recording" if backend.settings.is_recorded else backend.title
        close = difflib.get_close_matches(owner, sorted(known), n=1)
        hint = f" (did you mean {close[0]}?)" if close else ""
        raise SettingError(
            f"--owner: there is no user {owner!r} on this host, and {source} shows no job of "
            f"theirs{hint}"
        )


def check_queues(wanted: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a queue that is not among the `known` ones."""
    queues = list(dict.fromkeys(known))
    for name in wanted:
        if name not in queues:
            others = f", only {', '.join(queues[:20])}" if queues else ""
            raise SettingError(f"--queue: there is no {name!r}{others}")


def flag_params(args: argparse.Namespace) -> dict[str, str]:
    """The settings that were given as flags, checked, and written as params."""
    params = {}
    for name in SETTINGS:
        value = getattr(args, name, None)
        if value is not None:
            params[name] = ("yes" if value else "no") if isinstance(value, bool) else value
            parse(name, params[name])
    return params


def settings_of(
    args: argparse.Namespace, *, publishing: bool = False, root: Path = Path("/")
) -> Settings:
    """The settings of the installed module and service, with the flags on top.

    A command that is itself `publishing` takes none of the service's, and the module's only if it
    does not publish other backends instead. The service's unit is looked for under `root`.
    """
    flags = flag_params(args)
    if hasattr(args, "owner") and unheeded_user(flags.get("user")):
        raise SettingError(
            f"--user says who polls, which only root can choose; for the jobs of {args.user}, "
            f"use --owner {args.user}"
        )
    module, complaints = sift(_module_params(flags.get("gmond_conf")))
    own = set(_backends_of(flags))
    if publishing and own and not own & set(_backends_of(module)):
        module, complaints = {}, []
    for complaint in complaints:
        complain(f"{pyconf.NAME}: {complaint}")
    service = {} if publishing else _service_params(flags.get("gmond_conf"), root)
    settings = Settings().with_params(overlay(_joined(module, service), flags))
    if settings.is_recorded and not flags.keys() & {"demo", "replay"}:
        source = unit.NAME if service.keys() & {"demo", "replay"} else pyconf.NAME
        complain(f"these figures are a recording's, as {source} says")
    return settings


def _module_params(named: Optional[str]) -> dict[str, str]:
    path = named or Settings().gmond_conf
    try:
        return conf.read(path).params if named or os.path.exists(path) else {}
    except Error as error:
        if named:
            raise
        complain(f"{error}; going on without the module's params")
        return {}


def _service_params(gmond_conf: Optional[str], root: Path) -> dict[str, str]:
    """A service that sends to another gmond than the one that is named does not count."""
    usual = Settings().gmond_conf
    if not os.path.exists(conf.under(root, unit.PATH)):
        return {}
    try:
        params, complaints = sift(unit.params(Layout(usual, root, tolerant=True)))
    except Error as error:
        complain(f"{error}; going on without the service's settings")
        return {}
    its_own = conf.under(root, params.get("gmond_conf") or usual)
    if gmond_conf and os.path.realpath(gmond_conf) != os.path.realpath(its_own):
        return {}
    for complaint in complaints:
        complain(f"{unit.NAME}: {complaint}")
    return params


def _joined(module: dict[str, str], service: dict[str, str]) -> dict[str, str]:
    """The backends of both. Where other settings differ, the one that polls a scheduler wins."""
    if not (module and service):
        return module or service
    service_wins = backends.schedulers(Settings().with_params(service))
    params = module | service if service_wins else service | module
    return params | {"backend": ",".join(_backends_of(service) + _backends_of(module))}


def _backends_of(params: dict[str, str]) -> tuple[str, ...]:
    return Settings().with_params(params).backends


def leave_root(user: Optional[str]) -> None:
    """Become that user, if one is named. Only root can, and anyone else is told so."""
    if remark := unheeded_user(user):
        complain(remark)
    elif user and os.geteuid() == 0:
        accounts.become(accounts.find(user))
        # Modules are imported on demand, so the new user must be able to read them.
        for file in (__file__, os.__file__):
            if not os.access(file, os.R_OK):
                raise SettingError(f"user {user} cannot read {file}; install as the README shows")


def unheeded_user(user: Optional[str]) -> str:
    """Say why we cannot poll as that user. The text is empty if we can, or already do."""
    if not user or os.geteuid() == 0:
        return ""
    own = _name_of(str(os.geteuid()))
    return "" if user == own else f"polling as {own}, since only root can poll as {user}"


def chosen_backends(settings: Settings) -> dict[str, backends.Backend]:
    """The backends that the settings name, else those found on this host."""
    if not settings.names_a_source:
        settings = backends.with_detected(settings, _mention)
    return backends.connect(settings)


def chosen_schedulers(settings: Settings) -> dict[str, backends.Backend]:
    """The `chosen_backends` that have jobs. Of the demo's unrelated clusters, only the first."""
    chosen = chosen_backends(settings)
    schedulers = [(name, backend) for name, backend in chosen.items() if not backend.per_host]
    if not schedulers:
        raise SettingError(f"{', '.join(chosen)} has no jobs; name a scheduler with --backend")
    return dict(schedulers[:1] if settings.demo and not settings.backends else schedulers)


def _mention(evidence: str) -> None:
    """Tell a person at a terminal what was detected. It is no fault, so cron must not mail it."""
    if sys.stderr.isatty():
        print(f"Found what to poll: {printable(evidence)}.", file=sys.stderr)
