"""The systemd unit of `gmond-batch web`, on a socket that only the web server can open."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from gmond_batch.errors import SettingError
from gmond_batch.settings import as_flags, sift
from gmond_batch.setup import MARK, unit
from gmond_batch.setup.layout import Layout
from gmond_batch.system import accounts

NAME = "gmond-batch-web"
PATH = f"/etc/systemd/system/{NAME}.service"
LINK = f"/etc/systemd/system/multi-user.target.wants/{NAME}.service"
RESTART = f"systemctl restart {NAME}"
SOCKET = f"/run/{NAME}/socket"
PREFIX = "/batch"
#: Apache sends this file's content with a signed-in name. Only root can read it.
SECRET = "/etc/gmond-batch/web-secret"

_OWN_FLAGS = "X-OwnFlags"
_TEMPLATE = """\
# {mark} --web, which also changes its flags.
# Put other changes in a drop-in: systemctl edit {name}

[Unit]
Description=The batch system's pages
Wants=network-online.target
After=network-online.target remote-fs.target

[Service]
ExecStart={command} --secret-file ${{CREDENTIALS_DIRECTORY}}/secret {flags}
# These were given to install --web. The other flags follow the collector's settings.
{own_key}={own}
LoadCredential=secret:{secret}
User={user}
# Only the web server's group can enter the socket's folder.
Group={web_group}
SupplementaryGroups={own_group}
RuntimeDirectory={name}
RuntimeDirectoryMode=0750
UMask=0077
SyslogIdentifier={name}
Restart=on-failure
RestartSec=10
ProtectSystem=full
ProtectControlGroups=yes
{hardening}
[Install]
WantedBy=multi-user.target
"""


def text(params: Mapping[str, str], own: Mapping[str, str], web_group: str) -> str:
    """Return the text of the pages' unit.

    `params` are all of the pages' settings, and `own` those that are not the collector's.
    """
    flags = dict(params)
    command, user = flags.pop("command"), flags.pop("user")
    own_group = ""
    with contextlib.suppress(SettingError):  # Under --root, the user may not exist on this system.
        own_group = accounts.group_name(accounts.find(user))
    return _TEMPLATE.format(
        mark=MARK,
        name=NAME,
        command=unit.command_line([command, "web", "--socket", SOCKET, "--prefix", PREFIX]),
        flags=unit.command_line(as_flags(flags)),
        own_key=_OWN_FLAGS,
        own=unit.command_line(as_flags(own)),
        secret=SECRET,
        user=user,
        web_group=web_group,
        own_group=own_group,
        hardening=unit.hardening(flags),
    )


def own_params(layout: Layout) -> dict[str, str]:
    """Read the settings that were given to `install --web`. Without a unit there are none."""
    if not layout.exists(PATH):
        return {}
    return sift(unit.as_params(unit.words_of(layout, PATH, _OWN_FLAGS)))[0]
