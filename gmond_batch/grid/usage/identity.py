"""Whose work a run was: the virtual organisation (VO) that is credited with it."""

from __future__ import annotations

import grp
import os
import pwd
from pathlib import Path
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.grid.reading import read_regular
from gmond_batch.grid.usage import certinfo, log, vomap
from gmond_batch.grid.usage.certinfo import Credential
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.model.runs import Run
from gmond_batch.system import files

DEFAULT_MAP = Path("/var/lib/osg/user-vo-map")

#: Gives the credential that was kept for an earlier run of the same job.
Recall = Callable[[Run], Optional[Credential]]


class Identity(NamedTuple):
    #: A VO's short name, or an FQAN.
    vo: str = ""
    reportable_vo: str = ""
    dn: str = ""
    credential: Optional[Credential] = None
    #: Whether the user is in the map file, and whether the site makes up DNs for its users.
    mapped: bool = False
    local_dn: bool = False


class Identities:
    """Asks certinfo, the map file and the user's group. The first that names a VO wins."""

    def __init__(self, config: ProbeConfig, recall: Recall = lambda run: None) -> None:
        self.files = certinfo.Files(config.data_folder) if config.path else None
        self._logs = certinfo.Logs(config.certinfo_logs)
        self._config = config
        self._recall = recall
        self._map = _find_map(config) if config.path else {}
        self._local = Memo(self._without_credential)

    def of(self, run: Run) -> Identity:
        credential = self.files.get(run.job, run.user) if self.files else None
        credential = credential or self._recall(run) or self._logs.get(run.job)
        return _with_credential(self._local[run.user], credential)

    def _without_credential(self, user: str) -> Identity:
        config = self._config
        roles = bool(config.group_to_role and config.vo_override)
        if user in self._map or not user or not config.unknown_to_group:
            names = self._map.get(user, ("", ""))
        elif roles:
            group = _group(user) or "unknown"
            names = f"/{config.vo_override}/LocalGroup={group}", config.vo_override
        else:
            name = config.vo_override or _group(user) or user
            names = name, name
        dn = f"/OU=LocalUser/CN={user}" if roles and user else ""
        return Identity(*names, dn, mapped=user in self._map, local_dn=bool(dn))


def _with_credential(local: Identity, credential: Optional[Credential]) -> Identity:
    if credential is None:
        return local
    known = local._replace(dn=credential.dn or local.dn, credential=credential)
    if not (credential.fqan or credential.vo):
        return known
    vo = credential.vo or credential.fqan.strip("/").partition("/")[0]
    return known._replace(vo=credential.fqan or vo, reportable_vo=vo)


def _find_map(config: ProbeConfig) -> dict[str, tuple[str, str]]:
    for path in filter(None, [config.vo_map, DEFAULT_MAP]):
        if path.exists():
            return {} if path == Path(os.devnull) else read_map(path)
        # Sites that map by certinfo or group leave the packaged value, and have no such file.
        if path != DEFAULT_MAP:
            log.warning("%s: the UserVOMapFile %s does not exist", config.path, path)
    return {}


def read_map(path: Path) -> dict[str, tuple[str, str]]:
    """For each user the VO's short name and its proper one."""
    text = read_regular(path)
    # A service's own account often writes the map, so only an opening to all is worth a warning.
    for opening in files.openings(path):
        if opening.who == files.EVERY_USER:
            log.warning("%s, and so could choose the VO of any job", opening)
    return vomap.parse(text, path)


def _group(user: str) -> Optional[str]:
    try:
        return grp.getgrgid(pwd.getpwnam(user).pw_gid).gr_name
    except (KeyError, ValueError):
        return None
