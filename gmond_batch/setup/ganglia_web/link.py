"""ganglia-web's links to the pages at /batch/, in the two templates that it keeps for additions.

Each link is a marked block at the end of its template, so whatever the site has there stays.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Optional

from gmond_batch.errors import Error
from gmond_batch.setup import MARK, Fault
from gmond_batch.setup.ganglia_web import frontend
from gmond_batch.setup.ganglia_web.contents import content_of
from gmond_batch.setup.plan import Plan

_BEGIN, _END = f"<!-- {MARK} --web. -->", "<!-- End of gmond-batch's link. -->"
_BLOCK = re.compile(f"{re.escape(_BEGIN)}.*?{re.escape(_END)}\n?".encode(), re.DOTALL)

_HEADER, _CLUSTER = "user_header.tpl", "cluster_extra.tpl"
#: These hold no braces, which would be code in a template.
_LINKS = {
    _HEADER: (
        '<a href="/batch/" style="float:right;position:relative;z-index:1;margin:14px 22px 0 0;'
        'font-weight:bold">Batch system</a>'
    ),
    _CLUSTER: (
        '<p>Batch system:<br>&nbsp;&nbsp;<a href="/batch/">status</a>,'
        ' <a href="/batch/nodes">nodes</a>, <a href="/batch/jobs">jobs</a></p>'
    ),
}


def add(plan: Plan, root: Path = Path("/")) -> None:
    """Plan the links, if this host has ganglia-web."""
    for path in _templates(root, plan):
        content = content_of(path)
        if content == b"" and (path.is_symlink() or not path.is_file() or path.stat().st_size):
            cause = f"{path} is left alone, as it is not a plain, small file"
            plan.faults.append(Fault(cause, "put a link to /batch/ into it yourself"))
            continue
        block = f"{_BEGIN}\n{_LINKS[path.name]}\n{_END}\n".encode()
        plan.writes[path] = _BLOCK.sub(b"", content or b"") + block


def remove(plan: Plan, root: Path = Path("/")) -> None:
    """Plan to take the links out, also of templates that ganglia-web no longer uses."""
    web = _frontend(root, plan)
    if web is None:
        return
    for name in _LINKS:
        for path in sorted(web.home.glob(f"templates/*/{name}")):
            rest, count = _BLOCK.subn(b"", content_of(path) or b"")
            if count and not rest and name == _HEADER:
                plan.removals.append(path)
            elif count:
                plan.writes[path] = rest


def is_there(root: Path = Path("/")) -> Optional[bool]:
    """Whether ganglia-web has the links, or `None` on a host without it."""
    templates = _templates(root, Plan())
    if not templates:
        return None
    return all(_BLOCK.search(content_of(path) or b"") for path in templates)


def _templates(root: Path, plan: Plan) -> list[Path]:
    """The files that ganglia-web reads. It takes the default skin's where the site's has none."""
    web = _frontend(root, plan)
    if web is None:
        return []
    skin, default = web.home / "templates" / web.skin, web.home / "templates/default"
    if not skin.is_dir():
        return []

    def folder_with(name: str) -> Path:
        return skin if (skin / name).exists() else default

    # It looks for the header's hook in the skin, but then reads it from beside header.tpl.
    paths = [skin / _HEADER, folder_with("header.tpl") / _HEADER, folder_with(_CLUSTER) / _CLUSTER]
    return list(dict.fromkeys(paths))


def _frontend(root: Path, plan: Plan) -> Optional[frontend.Frontend]:
    try:
        return frontend.find(root)
    except Error as error:
        plan.notes.append(f"ganglia-web's links to the pages are left as they are: {error}")
        return None
