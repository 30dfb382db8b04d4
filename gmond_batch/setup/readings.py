"""Check that the head node gets the nodes' readings from gmetad."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Optional

from gmond_batch import backends
from gmond_batch.errors import Error
from gmond_batch.model.waste import Doubt
from gmond_batch.readings import gmetad
from gmond_batch.settings import Settings
from gmond_batch.setup import Fault, Findings, Note
from gmond_batch.system.text import read_bytes

_MOST_NAMED = 20
_GMETAD_CONF = "/etc/ganglia/gmetad.conf"
_FIX = (
    "run gmond and gmond-batch install there; set host_suffix if the names differ by an ending; "
    "set ganglia_clusters if they are in another cluster of Ganglia"
)


def local_gmetad(settings: Settings) -> Optional[str]:
    """Return the `gmetad` setting for this host's own gmetad, if a scheduler could use it."""
    # A recording must not be joined with this cluster's readings.
    if settings.gmetad or settings.is_recorded or not backends.schedulers(settings):
        return None
    port = gmetad.PORT
    with contextlib.suppress(Error):
        if ports := re.findall(rb"(?mi)^\s*xml_port\s+(\d{1,5})\b", read_bytes(_GMETAD_CONF)):
            port = int(ports[-1])
    if not 0 < port < 65536 or not gmetad.answers_here(port):
        return None
    return "localhost" if port == gmetad.PORT else f"localhost:{port}"


def suggestion(settings: Settings, install: str) -> Iterator[Note]:
    """Suggest the `gmetad` setting if it is empty and a gmetad answers on this host."""
    if address := local_gmetad(settings):
        yield Note(
            "a gmetad answers on this host; to find idle and faulty GPUs, and idle CPUs: "
            f"{install} --gmetad {address}"
        )


def hosts_match(name: str, settings: Settings, install: str) -> Findings:
    """Check that each of that scheduler's GPU nodes is one host in Ganglia."""
    try:
        backend = backends.connect(settings)[name]
        nodes = backend.poll(backends.Scope(jobs=False, extras=False)).nodes or ()
        gpu_nodes = [node.name for node in nodes if node.gpus]
        unmatched = gmetad.unmatched(nodes, settings) if gpu_nodes else {}
        clusters = gmetad.clusters_to_name(nodes, settings)
    except Error as error:
        yield Note(f"the nodes of {name} were not looked for in Ganglia: {error}")
        return
    if clusters:
        value = shlex.quote(",".join(clusters))
        unnamed = [cluster for cluster in clusters if cluster not in settings.ganglia_clusters]
        yield Note(
            f"hosts in the Ganglia cluster {_listed(unnamed)} are named like nodes of {name}, and "
            f"do not count; if they are its nodes: {install} --ganglia-clusters {value}"
        )
    if gpu_nodes and not unmatched:
        yield f"each GPU node of {name} is a host in Ganglia"
    elif gpu_nodes and all(unmatched.get(node) == Doubt.UNMATCHED for node in gpu_nodes):
        # install sets `gmetad` by itself, also at a site that keeps its GPU nodes out of Ganglia.
        yield Note(f"no GPU node of {name} is a host in Ganglia, so no card is judged; {_FIX}")
        return
    for why in dict.fromkeys(unmatched.values()):
        names = [node for node in unmatched if unmatched[node] == why]
        yield Fault(f"the GPUs of {_listed(names)} cannot be judged: {why}", _FIX)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
