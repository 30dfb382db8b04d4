"""The systemd unit of `gmond-batch run`. Its command line is where its settings are kept."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from gmond_batch.admin import MARK
from gmond_batch.admin.layout import Layout
from gmond_batch.errors import SettingError
from gmond_batch.settings import as_flags
from gmond_batch.text import read_text

NAME = "gmond-batch.service"
PATH = f"/etc/systemd/system/{NAME}"
LINK = f"/etc/systemd/system/multi-user.target.wants/{NAME}"
#: Kept among the params, although it is a flag of `run` and no setting.
TEXTFILE = "textfile"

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
# No PrivateTmp: Torque's clients find trqauthd through a socket in /tmp.
ProtectSystem=full
ProtectControlGroups=yes
{hardening}
[Install]
WantedBy=multi-user.target
"""
# With User=, each of these implies the first, which disables setuid programs.
_WITHOUT_SETUID = """\
NoNewPrivileges=yes
ProtectKernelTunables=yes
ProtectKernelModules=yes
RestrictSUIDSGID=yes
LockPersonality=yes
"""
_WITH_SETUID = "# No more than this, since the backend's commands need a setuid helper.\n"


def text(params: Mapping[str, str], needs_setuid: bool) -> str:
    flags = dict(params)
    words = [flags.pop("command"), "run"]
    user, textfile = flags.pop("user"), flags.pop(TEXTFILE, None)
    words += as_flags(flags) + ([f"--{TEXTFILE}={textfile}"] if textfile else [])
    return _TEMPLATE.format(
        mark=MARK,
        command=" ".join(map(_quote, words)),
        user=user,
        hardening=_WITH_SETUID if needs_setuid else _WITHOUT_SETUID,
    )


def params(layout: Layout) -> dict[str, str]:
    """Those of the installed unit; none if there is no unit."""
    if not layout.exists(PATH):
        return {}
    unit = read_text(layout.real(PATH)).replace("\\\n", " ")
    keys = dict(re.findall(r"(?m)^\s*(\w+)\s*=\s*(.*?)\s*$", unit))
    try:
        command, _, *words = shlex.split(re.sub(r"([%$])\1", r"\1", keys["ExecStart"]))
    except (KeyError, ValueError):
        raise SettingError(f"{layout.real(PATH)} has no ExecStart that can be read") from None
    found, name = {"command": command, "user": keys.get("User", "root")}, ""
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
    word = re.sub(r"[%$]", r"\g<0>\g<0>", word)
    if re.fullmatch(r"[\w@%$+=:,./-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'
