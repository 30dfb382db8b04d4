"""Whose work a run was: the virtual organisation (VO) that is credited with it."""

from __future__ import annotations

import grp
import os
import pwd
from functools import cached_property
from pathlib import Path
from typing import Callable, NamedTuple, Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.slurm.history.accounting import FinishedRun
from gmond_batch.grid.usage import certinfo, log, vomap
from gmond_batch.grid.usage.certinfo import Credential
from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.system import files

DEFAULT_MAP = Path("/var/lib/osg/user-vo-map")
#: An empty file in WorkingFolder, which says that the site has had a map with users.
MAP_MARKER = "slurm-map-seen"

#: Gives the credential that was kept for an earlier run of the same job.
Recall = Callable[[FinishedRun], Optional[Credential]]


class Identity(NamedTuple):
    #: A VO's short name, or an FQAN.
    vo: str = ""
    reportable_vo: str = ""
    dn: str = ""
    credential: Optional[Credential] = None
    #: Whether the user is in the map file, and whether the site makes up DNs for its users.
    mapped: bool = False
    local_dn: bool = False
    #: Whether the VO cannot be told until the map is there, or mended.
    awaits_map: bool = False


class Identities:
    """Asks certinfo, the map file and the user's group. The first that names a VO wins."""

    def __init__(self, config: ProbeConfig, recall: Recall = lambda run: None) -> None:
        self._config = config
        self._recall = recall
        self._local = Memo(self._without_credential)
        self._marker = config.working_folder / MAP_MARKER
        path = _map_path(config)
        self._wants_no_map = path == Path(os.devnull)
        found = vomap.read(path) if path and not self._wants_no_map else vomap.VoMap({})
        self._map = found.users
        #: What is wrong with the map, so that some jobs' VOs cannot be told.
        self.faults = list(found.faults)
        self._map_is_lost = (
            bool(config.path) and not self._map_is_in_order and self._marker.exists()
        )
        if self._map_is_lost:
            self.faults.append(
                f"the map {path or config.vo_map or DEFAULT_MAP} is missing or names no user any "
                f'more; restore it, or if the site has none, set UserVOMapFile="{os.devnull}"'
            )

    @cached_property
    def files(self) -> Optional[certinfo.Files]:
        """The certinfo files. They are listed at the first use, so the jobs must have ended."""
        return certinfo.Files(self._config.data_folder) if self._config.path else None

    def of(self, run: FinishedRun) -> Identity:
        credential = self.files.get(run.job, run.user) if self.files else None
        credential = credential or self._recall(run) or self._logs.get(run.job)
        return _with_credential(self._local[run.user], credential)

    def of_user(self, user: str, dn: str) -> Identity:
        """Find a user's identity by the map and the groups alone.

        Certinfo is not used, as that of an old job's number may be another job's.
        """
        local = self._local[user]
        return local._replace(dn=dn or local.dn)

    def remember_map(self) -> None:
        """Note that this site has a map, so that a later run can tell that it is missing."""
        if self._map and not self._marker.exists():
            files.replace(self._marker, b"")

    @cached_property
    def _logs(self) -> certinfo.Logs:
        return certinfo.Logs(self._config.certinfo_logs)

    @property
    def _map_is_in_order(self) -> bool:
        return bool(self._map) or self._wants_no_map

    def _without_credential(self, user: str) -> Identity:
        config = self._config
        if self._map_is_lost or self._map.get(user) == ("", ""):
            return Identity(awaits_map=True)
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
        # Without any map, nothing shows that a job will never have a VO, so it is not suppressed.
        awaits_map = config.suppress_without_vo and not (names[0] or self._map_is_in_order)
        return Identity(*names, dn, None, user in self._map, bool(dn), awaits_map)


def _with_credential(local: Identity, credential: Optional[Credential]) -> Identity:
    if credential is None:
        return local
    known = local._replace(dn=credential.dn or local.dn, credential=credential)
    if not (credential.fqan or credential.vo):
        return known
    vo = credential.vo or credential.fqan.strip("/").partition("/")[0]
    return known._replace(vo=credential.fqan or vo, reportable_vo=vo, awaits_map=False)


def _map_path(config: ProbeConfig) -> Optional[Path]:
    for path in filter(None, [config.vo_map, DEFAULT_MAP] if config.path else []):
        if path.exists():
            return path
        # Sites that map by certinfo or group leave the packaged value, and have no such file.
        if path != DEFAULT_MAP:
            log.warning("%s: the UserVOMapFile %s does not exist", config.path, path)
    return None


def _group(user: str) -> Optional[str]:
    try:
        return grp.getgrgid(pwd.getpwnam(user).pw_gid).gr_name
    except (KeyError, ValueError):
        return None
