"""ganglia-web on this host: finding it, mending it, and putting our graphs into it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Optional, Union

from gmond_batch.errors import Error
from gmond_batch.ganglia.graphs import RENDERER, renderer
from gmond_batch.setup import Fault, Note
from gmond_batch.setup.ganglia_web import frontend, mending
from gmond_batch.setup.ganglia_web.contents import content_of
from gmond_batch.setup.ganglia_web.frontend import Frontend

INSTALL = "gmond-batch graphs --install"


def findings(root: Path = Path("/")) -> Iterator[Union[str, Note, Fault]]:
    """Check this host's ganglia-web for `doctor`, if it has one.

    Until our graphs are in it, a fault of ganglia-web is only a note: the metrics still arrive.
    """
    try:
        web = frontend.find(root)
    except Error as error:
        yield Note(f"ganglia-web was not checked: {error}")
        return
    if web is None:
        return
    installed = content_of(web.reports / RENDERER)
    for fault in _faults(web):
        yield Note(str(fault)) if installed is None else fault
    if installed is None:
        yield Note(f"the ganglia-web in {web.home} has none of our graphs; `{INSTALL}` adds them")
    elif any(content_of(web.reports / name) != content for name, content in renderer().items()):
        yield Note(f"the ganglia-web in {web.home} has older graphs; `{INSTALL}` renews them")
    else:
        yield f"the ganglia-web in {web.home} has our graphs"


def _faults(web: Frontend) -> Iterator[Fault]:
    unmended = mending.unmended(web)
    if any(file.is_debians for file in unmended):
        yield Fault(f"the ganglia-web in {web.home} lacks its edits for PHP 8", INSTALL)
    yield from (file.refusal() for file in unmended if not file.is_debians)
    if fault := unserved_scripts(web):
        yield fault


def unserved_scripts(web: Frontend) -> Optional[Fault]:
    """Debian enables /javascript only if Apache was there before javascript-common."""
    enabled = web.real("/etc/apache2/conf-enabled")
    if not os.path.lexists(enabled / "ganglia-webfrontend.conf"):
        return None
    if os.path.lexists(enabled / "javascript-common.conf"):
        return None
    fix = "a2enconf javascript-common && systemctl reload apache2"
    if not os.path.exists(web.real("/etc/apache2/conf-available/javascript-common.conf")):
        fix = f"apt-get install javascript-common && {fix}"
    return Fault("Apache does not serve /javascript, which ganglia-web's tabs need", fix)
