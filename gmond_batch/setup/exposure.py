"""Find the files that root loads and that another user could change."""

from __future__ import annotations

import os
import pwd
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gmond_batch.ganglia import conf
from gmond_batch.setup import Fault, unit
from gmond_batch.setup.layout import Layout
from gmond_batch.system import files


def of_module(layout: Layout) -> list[Fault]:
    """Check the module's files, which gmond reads and runs before it gives up root."""
    cache = f"{layout.modules}/__pycache__"
    ours = [layout.pyconf, layout.loader_conf, layout.loader_file, layout.module]
    # A new file in one of these folders is loaded too, so even a sticky one is open.
    patterns = filter(conf.has_wildcard, layout.conf.includes)
    folders = [*map(os.path.dirname, patterns), layout.modules, cache]
    paths = [*layout.conf.files, *ours, *filter(None, folders)]
    return _faults(layout, paths, "gmond loads what is there as root")


def of_service(layout: Layout) -> list[Fault]:
    return _faults(layout, [unit.PATH], "systemd reads the unit as root")


def of_pages(layout: Layout, paths: Iterable[str]) -> list[Fault]:
    return _faults(layout, paths, "systemd and Apache read the pages' files as root")


def check_user(installed: Mapping[str, str], faults: Sequence[Fault]) -> None:
    """Raise `Fault` if the collector runs as root, and another user could have set its command."""
    if faults and os.geteuid() == 0 and _is_root(installed.get("user", "").strip()):
        raise Fault(f"nothing is tried as root, since {faults[0].cause}", faults[0].fix)


def _is_root(user: str) -> bool:
    try:
        return pwd.getpwnam(user).pw_uid == 0
    except KeyError:
        return False


def _faults(layout: Layout, paths: Iterable[str], risk: str) -> list[Fault]:
    openings = (o for path in dict.fromkeys(paths) for o in files.openings(layout.real(path)))
    return [
        Fault(f"{opening}, and {risk}", _command_to_protect(opening.path))
        for opening in dict.fromkeys(openings)
        if opening.path.is_relative_to(layout.root)
    ]


def _command_to_protect(path: Path) -> str:
    quoted = shlex.quote(str(path))
    return f"chown root {quoted} && chmod go-w {quoted}"
