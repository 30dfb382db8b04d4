"""The checks of `doctor` for the pages behind Apache."""

from __future__ import annotations

import http.client
import os
import socket
import stat
from http import HTTPStatus

from gmond_batch import limits
from gmond_batch.setup import Fault, Findings, Note, exposure, pages
from gmond_batch.setup.ganglia_web import link
from gmond_batch.setup.layout import Layout
from gmond_batch.setup.pages import INSTALL, apache, restriction, unit

_SECONDS = 30
_RENEW = f"{INSTALL}, and then its next steps"


def findings(layout: Layout) -> Findings:
    """Check the pages, if they are installed on this host."""
    if not is_installed(layout):
        return
    yield from exposure.of_pages(layout, [unit.PATH, apache.of(layout).conf, *pages.SECRET_FILES])
    yield from _unit(layout)
    yield from _secret(layout)
    yield from _apache(layout)
    yield from _socket(layout)
    if link.is_there(layout.root) is False:
        yield Note(f"ganglia-web has no link to the pages; `{INSTALL}` adds it")


def is_installed(layout: Layout) -> bool:
    return layout.is_ours(unit.PATH) or layout.is_ours(apache.of(layout).conf)


def _unit(layout: Layout) -> Findings:
    if not layout.exists(unit.PATH):
        yield Fault(f"there is no {unit.PATH}", _RENEW)
    elif layout.text(unit.PATH) != pages.unit_text(layout):
        yield Fault(f"{unit.PATH} lacks the collector's settings, or was changed", _RENEW)
    else:
        yield f"{unit.PATH} has the collector's settings"


def _secret(layout: Layout) -> Findings:
    for path in pages.SECRET_FILES:
        if not pages.is_private(layout, path):
            yield Fault(f"{path} is missing, or others than root can read it", _RENEW)
            return
    if os.geteuid() != 0:
        return
    if layout.text(apache.SECRET_CONF) != apache.secret_text(layout.text(unit.SECRET).strip()):
        yield Fault("Apache and the pages have different secrets, so nobody is signed in", _RENEW)
    else:
        yield "only root can read the pages' secret"


def _apache(layout: Layout) -> Findings:
    server = apache.of(layout)
    restricted = restriction.find(layout, server)
    installed = layout.text(server.conf) if layout.exists(server.conf) else ""
    if restricted and installed == apache.text(only_local=False):
        yield Fault(f"{unit.PREFIX}/ is open to everyone, although {restricted}", _RENEW)
    elif installed not in (apache.text(only_local=True), apache.text(only_local=False)):
        yield Fault(f"{server.conf} is missing, is older than this release, or was changed", _RENEW)
    elif installed == apache.text(only_local=True) and not layout.exists(apache.ACCESS_CONF):
        yield Note(f"only this host may open {unit.PREFIX}/; others need {apache.ACCESS_CONF}")
    if server.link:
        modules = (f"/etc/apache2/mods-enabled/{name}.load" for name in apache.MODULES)
        for path in (*modules, server.link):
            if not layout.exists(path):
                cause = f"Apache does not serve {unit.PREFIX}/, as there is no {path}"
                yield Fault(cause, " && ".join(server.enabling))
                return
        yield f"Apache is set up to serve {unit.PREFIX}/"


def _socket(layout: Layout) -> Findings:
    if os.geteuid() != 0:
        yield Note("run doctor as root to try the pages' socket")
        return
    fix = f"{unit.RESTART}, then see: journalctl -t {unit.NAME}"
    try:
        status = _front_page_status()
        folder, file = os.stat(os.path.dirname(unit.SOCKET)), os.stat(unit.SOCKET)
    except OSError as error:
        yield Fault(f"the pages do not answer at {unit.SOCKET}: {error.strerror or error}", fix)
        return
    except http.client.HTTPException:
        yield Fault(f"what answers at {unit.SOCKET} is not the pages", fix)
        return
    if folder.st_mode & stat.S_IXOTH and file.st_mode & stat.S_IWOTH:
        yield Fault(f"every user can open {unit.SOCKET}", f"undo that change; then {unit.RESTART}")
    elif file.st_mtime < _last_change(layout):
        yield Fault("the pages were started before their unit or secret last changed", unit.RESTART)
    elif status != HTTPStatus.OK:
        cause = f"the pages answer {unit.PREFIX}/ with status {status}"
        yield Fault(cause, f"mend any fault of the scheduler's poll; else {fix}")
    else:
        yield f"the pages answer at {unit.SOCKET}"


def _front_page_status() -> int:
    """Ask the socket for the front page, as Apache does for a visitor who is not signed in."""
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(_SECONDS)
        link.connect(unit.SOCKET)
        connection = http.client.HTTPConnection("localhost")
        connection.sock = link
        connection.request("GET", f"{unit.PREFIX}/")
        with connection.getresponse() as reply:
            reply.read(limits.REPLY_BYTES)
            return reply.status


def _last_change(layout: Layout) -> float:
    """Return when the unit or the secret was last written. The pages read both as they start."""
    paths = filter(layout.exists, (unit.PATH, unit.SECRET))
    return max((layout.real(path).stat().st_mtime for path in paths), default=0)
