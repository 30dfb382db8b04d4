"""Write and read the systemd unit of `gmond-batch run`. Its settings are its command line."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from gmond_batch import backends
from gmond_batch.errors import SettingError
from gmond_batch.settings import Settings, as_flags, split_address
from gmond_batch.setup import MARK
from gmond_batch.setup.layout import Layout

NAME = "gmond-batch.service"
PATH = f"/etc/systemd/system/{NAME}"
RESTART = "systemctl restart gmond-batch"
LINK = f"/etc/systemd/system/multi-user.target.wants/{NAME}"

# systemd gives that folder and all in it to the user, so it must be one that is named for us.
_STATE_DIRECTORY = re.compile(r"/var/lib/(gmond[-_]batch[\w.-]*)", re.ASCII)

_TEMPLATE = """\
# {mark} --service, which also changes its flags.
# Put other changes in a drop-in: systemctl edit gmond-batch

[Unit]
Description=The batch system's figures for Ganglia
Wants=network-online.target
After=network-online.target remote-fs.target gmond.service ganglia-monitor.service

[Service]
ExecStart={command}
User={user}
SyslogIdentifier=gmond-batch
Restart=on-failure
RestartSec=10
# No PrivateTmp: some schedulers' clients need a socket in /tmp, and our state is in /var/tmp.
ProtectSystem=full
ProtectControlGroups=yes
{hardening}{rights}
[Install]
WantedBy=multi-user.target
"""
# With User=, each of these implies NoNewPrivileges, which disables setuid programs.
_WITHOUT_SETUID = """\
NoNewPrivileges=yes
ProtectKernelTunables=yes
ProtectKernelModules=yes
RestrictSUIDSGID=yes
LockPersonality=yes
"""
_WITH_SETUID = "# No more than this, since the backend's commands need a setuid helper.\n"


def text(params: Mapping[str, str]) -> str:
    """Return the text of the unit that runs the collector with these params."""
    flags = dict(params)
    command, user = flags.pop("command"), flags.pop("user")
    return _TEMPLATE.format(
        mark=MARK,
        command=command_line([command, "run", *as_flags(flags)]),
        user=user,
        hardening=hardening(params),
        rights="".join(f"{line}\n" for line in _rights(Settings().with_params(flags))),
    )


def hardening(params: Mapping[str, str]) -> str:
    """Return the lines that restrict a unit as far as its backends allow."""
    names = Settings().with_params(params).backends
    needs_setuid = any(backends.backend_class(name).needs_setuid for name in names)
    return _WITH_SETUID if needs_setuid else _WITHOUT_SETUID


def command_line(words: Iterable[str]) -> str:
    """Quote words for systemd, so that it expands nothing in them."""
    return " ".join(_quote(word.replace("$", "$$")) for word in words)


def makes(state_dir: str) -> bool:
    """Whether systemd makes that folder for the service's user."""
    return bool(_STATE_DIRECTORY.fullmatch(state_dir))


def _rights(settings: Settings) -> Iterator[str]:
    """Yield the lines that grant what the hardening, or the lack of root, would deny."""
    # Every command reads the unit, and must not wait for the archive's code to load.
    from gmond_batch.setup import archive

    archive_folder = os.path.dirname(archive.file_of(settings) or "")
    folders = [os.path.dirname(settings.textfile), archive_folder]
    if match := _STATE_DIRECTORY.fullmatch(settings.state_dir):
        yield f"StateDirectory={match[1]}"
        yield f"StateDirectoryMode={'0755' if settings.state_dir == archive_folder else '0700'}"
    else:
        folders.append(settings.state_dir)
    for folder in filter(None, folders):
        yield f"ReadWritePaths={_quote('-' + folder)}"
    if settings.listen and (split_address(settings.listen)[1] or 0) < 1024:
        yield "AmbientCapabilities=CAP_NET_BIND_SERVICE"


def params(layout: Layout) -> dict[str, str]:
    """Read the installed unit's settings. Without a unit there are none."""
    if not layout.exists(PATH):
        return {}
    command, _, *words = words_of(layout, PATH, "ExecStart", least=2)
    return {"command": command, "user": _keys(layout, PATH).get("User", "root"), **as_params(words)}


def words_of(layout: Layout, path: str, key: str, least: int = 0) -> list[str]:
    """Split a key of a unit file, as `command_line` wrote it or as a person has changed it."""
    with contextlib.suppress(KeyError, ValueError):
        words = shlex.split(re.sub(r"([%$])\1", r"\1", _keys(layout, path)[key]))
        if len(words) >= least:
            return words
    raise SettingError(f"{layout.real(path)} has no {key} that can be read")


def _keys(layout: Layout, path: str) -> dict[str, str]:
    unit = re.sub(r"\\\r?\n", " ", layout.text(path))
    return dict(re.findall(r"(?m)^\s*([\w-]+)\s*=[ \t]*(.*?)\s*$", unit))


def as_params(words: Iterable[str]) -> dict[str, str]:
    """Turn flags back into params."""
    found, name = {}, ""
    for word in words:
        if not word.startswith("--"):
            found[name] = word
            continue
        name, equals, value = word[2:].partition("=")
        if not equals:
            value = "no" if name.startswith("no-") else "yes"
        name = name.removeprefix("no-").replace("-", "_")
        found[name] = value
    return found


def _quote(word: str) -> str:
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w@%$+=:,./-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'
