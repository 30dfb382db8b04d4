"""Prepare the archive's folder, and check that the collector can keep the archive there."""

from __future__ import annotations

import contextlib
import os
import shlex
from typing import Optional

from gmond_batch import backends
from gmond_batch.errors import SettingError
from gmond_batch.readings.archive import location
from gmond_batch.settings import Settings
from gmond_batch.setup import Fault, Findings
from gmond_batch.setup.layout import Layout
from gmond_batch.setup.plan import Access, Plan
from gmond_batch.setup.trial import Trial
from gmond_batch.system import accounts


def file_of(settings: Settings) -> Optional[str]:
    """Return the archive that a collector with these settings writes, if it has readings."""
    file = location.file_of(settings)
    if file is None or settings.is_recorded:
        return None
    schedulers = map(backends.backend_class, backends.schedulers(settings))
    has_readings = any(settings.gmetad or scheduler.lists_cards for scheduler in schedulers)
    return str(file) if has_readings else None


def plan_folder(settings: Settings, layout: Layout, plan: Plan) -> None:
    """Plan a missing folder. One that exists may serve others too, so it keeps its owner."""
    file = file_of(settings)
    if file is None:
        return
    # Every user may enter it. The file's own mode says who may read the archive.
    access = Access(0o755)
    with contextlib.suppress(SettingError):  # Under --root, the user may not exist on this system.
        account = accounts.find(settings.user)
        access = Access(0o755, account.pw_uid, account.pw_gid)
    folder = os.path.dirname(file)
    plan.new_folders[layout.real(folder)] = access
    if not layout.is_staging and layout.exists(folder):
        plan.notes += map(str, _access_faults(file, Trial({"user": settings.user})))


def findings(settings: Settings, trial: Trial) -> Findings:
    file = file_of(settings)
    if file is None or trial.uid is None:
        return
    if faults := list(_access_faults(file, trial)):
        yield from faults
    else:
        yield f"user {trial.user} can keep the archive in {file}"


def _access_faults(file: str, trial: Trial) -> Findings:
    folder, user = os.path.dirname(file), trial.user
    if trial.uid is None:
        return
    if not os.path.exists(folder):
        fix = f"install -d -o {user} {shlex.quote(folder)}"
        yield Fault(f"no archive is kept, as there is no {folder}", fix)
    elif not trial.can_write_in(folder):
        # Any other folder may be the system's, such as /var/lib, and must keep its owner.
        is_ours = folder == os.path.dirname(location.DEFAULT)
        new_folder = "set archive to a file in a new folder, which install makes"
        fix = f"chown {user} {folder}" if is_ours else new_folder
        yield Fault(f"no archive is kept, as user {user} cannot write in {folder}", fix)
    elif os.path.exists(file) and not trial.can_write(file):
        fix = f"chown {user} {shlex.quote(file)}"
        yield Fault(f"no archive is kept, as user {user} cannot write {file}", fix)
