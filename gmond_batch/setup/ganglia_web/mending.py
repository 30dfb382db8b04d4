"""Making and undoing the edits. Only Debian's own files are changed, with or without some edits."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import NamedTuple, Optional

from gmond_batch.setup import Fault
from gmond_batch.setup.ganglia_web.contents import backup_of, content_of
from gmond_batch.setup.ganglia_web.edits import FILES, Edit, Shipped
from gmond_batch.setup.ganglia_web.frontend import DEBIAN_HOME, Frontend
from gmond_batch.setup.plan import Plan


class Unmended(NamedTuple):
    """A file that lacks some of its edits."""

    path: Path
    shipped: Shipped
    content: bytes
    lacking: list[Edit]

    @property
    def is_debians(self) -> bool:
        return _is_debians(self.shipped, self.content)

    @property
    def reasons(self) -> str:
        return "; ".join(dict.fromkeys(edit.reason for edit in self.lacking))

    def refusal(self) -> Fault:
        """The fault to report for a file that the site has changed."""
        steps = (
            f"replace {_one_line(edit.old)} with {_one_line(edit.new)}" for edit in self.lacking
        )
        return Fault(
            f"{self.path} needs edits ({self.reasons}), but is left alone, as it is not the file"
            " that Debian 12 ships",
            f"reinstall ganglia-webfrontend and run this again, or {', and '.join(steps)} in it",
        )


def unmended(web: Frontend) -> list[Unmended]:
    if web.home != web.real(DEBIAN_HOME) or _has_only_old_php(web):
        return []
    found = []
    for shipped in FILES:
        path = web.home / shipped.name
        content = content_of(path) or b""
        if lacking := [edit for edit in shipped.edits if edit.is_lacking(content)]:
            found.append(Unmended(path, shipped, content, lacking))
    return found


def make(web: Frontend, plan: Plan) -> None:
    """Plan the edits that are lacking, with a backup of each file."""
    found = unmended(web)
    plan.faults += [file.refusal() for file in found if not file.is_debians]
    mendable = [file for file in found if file.is_debians]
    if mendable:
        backup = backup_of(Path("FILE"))
        plan.summary.append(f"edit it for PHP 8, keeping a backup of each file as {backup}:")
    for file in mendable:
        backup = backup_of(file.path)
        # The first backup stays, so that undoing removes the edits of every run.
        if not _is_debians(file.shipped, content_of(backup)):
            plan.back_up(file.path, backup, file.content)
        plan.writes[file.path] = file.shipped.with_edits(file.content)
        plan.summary.append(f"  {file.shipped.name}: {file.reasons}")


def undo(web: Frontend, plan: Plan) -> None:
    """Plan to put the backups back."""
    for shipped in FILES:
        path = web.home / shipped.name
        backup = backup_of(path)
        original, content = content_of(backup), content_of(path)
        if original is None or not _is_debians(shipped, original):
            continue
        if not _is_debians(shipped, content):
            cause = f"{path} is left alone, as it has changed since it was edited"
            plan.faults.append(Fault(cause, f"compare it with {backup}, then remove that"))
            continue
        if content == original:
            plan.summary.append(f"remove {backup.relative_to(web.home)}")
        else:
            plan.writes[path] = original
            plan.summary.append(f"restore {shipped.name} from its backup")
        plan.removals.append(backup)


def _is_debians(shipped: Shipped, content: Optional[bytes]) -> bool:
    return hashlib.sha256(shipped.without_edits(content or b"")).hexdigest() == shipped.sha256


def _has_only_old_php(web: Frontend) -> bool:
    versions = [folder.name for folder in web.real("/etc/php").glob("[0-9]*")]
    return bool(versions) and all(version.startswith(("5.", "7.")) for version in versions)


def _one_line(php: str) -> str:
    return f"`{' '.join(php.split())}`"
