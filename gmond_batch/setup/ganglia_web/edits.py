"""The five edits that Debian 12's ganglia-web needs to run under Debian 12's PHP."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Optional

from gmond_batch.setup import Fault
from gmond_batch.setup.ganglia_web.changes import Changes, backup_of, content_of
from gmond_batch.setup.ganglia_web.frontend import DEBIAN_HOME, Frontend


class Edit(NamedTuple):
    reason: str
    #: The SHA-256 of each file to edit, as 3.7.5+debian-4 ships it. No other is ever changed.
    files: dict[str, str]
    old: str
    new: str
    #: Further pairs of old and new text, for those of its files that have them.
    also: tuple[tuple[str, str], ...] = ()

    def apply(self, content: bytes) -> bytes:
        for old, new in ((self.old, self.new), *self.also):
            content = content.replace(old.encode(), new.encode())
        return content


_EACH = Edit(
    "each() is gone",
    {"eval_conf.php": "ac322b2ab8bfc69fe995b1923b4d4e4567c6065ac6e981fda1589abfebe6f4bd"},
    "\n$errors = array();",
    """
if (!function_exists('each')) {
  function each(&$list) {
    if (($key = key($list)) === null) return false;
    $value = current($list);
    next($list);
    return array($key, $value);
  }
}

$errors = array();""",
)
EDITS = (
    Edit(
        "an error handler gets no fifth argument",
        {"lib/common_api.php": "345386fb27a660f95964a92e4ddcacce411779cfb20e83e3486cfc1274adee5d"},
        "$line, $context)",
        "$line, $context = null)",
    ),
    _EACH,
    Edit(
        "in_array() refuses null",
        {
            "ganglia.php": "f476243759848cc2b76bcf6a8d5f7825b8423d36c50f069d6a9e565b4e9f4fa7",
            "get_ganglia.php": "da0ed5006c38c5048728ab7daba134f30e0338f7547a3aa1022c8b0fce002c36",
        },
        "$context, $SKIP_GMETAD_CONTEXTS)",
        "$context, $SKIP_GMETAD_CONTEXTS ?? [])",
        # Where the grid and its only cluster have one name, as Debian ships them, the front page is
        # that cluster's. Without this it has none of the cluster's own reports.
        also=(("$clustername = $source[", "$clustername = $user['clustername'] = $source["),),
    ),
    Edit(
        "string keys have become named arguments",
        {
            "dwoo/Dwoo/Compiler.php": (
                "b446f6960ec3803de309fe30ef3bc48695a4844e831c17c528e07ff2eb77a395"
            )
        },
        "($funcCompiler, $params)",
        "($funcCompiler, array_values($params))",
    ),
    Edit(
        "a bare word is no longer a string",
        {"cluster_view.php": "a8ecfc139cea10bb0b1977fe4b61088fd57ebdfa6821756cd3be1da249a6914f"},
        "$cluster[LOCALTIME],",
        "$cluster['LOCALTIME'],",
    ),
)

#: The manual of release 1.0 had a here-document to paste. Pasted with its indent it never ended,
#: so the rest of the paste went into conf.php too, which PHP then refuses.
_BAD_PASTE = re.compile(
    rb"(?ms)^[ \t]+<\?php\n[ \t]+if \(!function_exists\('each'\)\).*^[ \t]+END$.*"
)
_CONF = "conf.php"
_CONF_DIGEST = "8500a2b94287ba7357ae9cd4c75d2a57284e546f5225a462c2c55eabfa437da8"


class Lack(NamedTuple):
    """A file that PHP 8 cannot run."""

    path: Path
    reason: str
    content: bytes
    #: `None` if we do not recognise the file.
    mended: Optional[bytes]
    by_hand: str


def lacking(web: Frontend) -> list[Lack]:
    if web.home != web.real(DEBIAN_HOME) or _has_only_old_php(web):
        return []
    settings = content_of(web.home / _CONF) or b""
    sound_settings = _BAD_PASTE.sub(b"", settings)
    found = []
    for edit, path, digest in _edited_files(web):
        content = content_of(path) or b""
        if edit is _EACH and b"function each" in content + sound_settings:
            continue
        if edit.old.encode() in content:
            mended = edit.apply(content) if _digest(content) == digest else None
            by_hand = f"replace {_one_line(edit.old)} with {_one_line(edit.new)} in it"
            found.append(Lack(path, edit.reason, content, mended, by_hand))
    if sound_settings != settings:
        mended = sound_settings if _digest(sound_settings) == _CONF_DIGEST else None
        by_hand = "remove the pasted lines from it, which begin with an indented <?php"
        found.append(Lack(web.home / _CONF, "a paste has corrupted it", settings, mended, by_hand))
    return found


def make(web: Frontend, changes: Changes) -> None:
    lacks = lacking(web)
    if any(lack.mended for lack in lacks):
        backup = backup_of(Path("FILE"))
        changes.summary.append(f"edit it for PHP 8, keeping a backup of each file as {backup}:")
    for lack in lacks:
        if lack.mended:
            changes.writes[backup_of(lack.path)] = lack.content
            changes.writes[lack.path] = lack.mended
            changes.summary.append(f"  {lack.path.relative_to(web.home)}: {lack.reason}")
        else:
            changes.faults.append(unrecognised(lack))


def undo(web: Frontend, changes: Changes) -> None:
    """A corrupted conf.php is not brought back, and its backup stays."""
    for edit, path, digest in _edited_files(web):
        backup = backup_of(path)
        original, content = content_of(backup), content_of(path)
        if original is None or _digest(original) != digest:
            continue
        if content == edit.apply(original):
            changes.writes[path] = original
            changes.summary.append(f"restore {path.relative_to(web.home)} from its backup")
        elif content != original:
            cause = f"{path} is left alone, as it has changed since it was edited"
            changes.faults.append(Fault(cause, f"compare it with {backup}, then remove that"))
            continue
        else:
            changes.summary.append(f"remove {backup.relative_to(web.home)}")
        changes.removals.append(backup)


def unrecognised(lack: Lack) -> Fault:
    return Fault(
        f"{lack.path} fails under PHP 8 ({lack.reason}), but is left alone, as it is not the file"
        " that Debian 12 ships",
        lack.by_hand,
    )


def _edited_files(web: Frontend) -> Iterator[tuple[Edit, Path, str]]:
    for edit in EDITS:
        for name, digest in edit.files.items():
            yield edit, web.home / name, digest


def _has_only_old_php(web: Frontend) -> bool:
    versions = [folder.name for folder in web.real("/etc/php").glob("[0-9]*")]
    return bool(versions) and all(version.startswith(("5.", "7.")) for version in versions)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _one_line(php: str) -> str:
    return f"`{' '.join(php.split())}`"
