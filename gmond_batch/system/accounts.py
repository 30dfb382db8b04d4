"""The users that services run as."""

from __future__ import annotations

import grp
import os
import pwd

from gmond_batch.errors import SettingError


def find(name: str) -> pwd.struct_passwd:
    """Look up a user. An empty name means ganglia, or else nobody, as in the module."""
    for candidate in [name] if name else ["ganglia", "nobody"]:
        try:
            return pwd.getpwnam(candidate)
        except KeyError:
            continue
    raise SettingError(f"user: there is no user {name or 'nobody'!r}")


def group_name(account: pwd.struct_passwd) -> str:
    try:
        return grp.getgrgid(account.pw_gid).gr_name
    except KeyError:
        return str(account.pw_gid)


def variables(account: pwd.struct_passwd) -> dict[str, str]:
    return {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}


def become(account: pwd.struct_passwd) -> None:
    """Give up root for good."""
    os.initgroups(account.pw_name, account.pw_gid)
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    os.environ.update(variables(account))
