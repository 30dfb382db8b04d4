"""Whether the head node gets the nodes' readings, without which it finds no waste."""

from __future__ import annotations

from collections.abc import Iterator

from gmond_batch import backends
from gmond_batch.errors import Error
from gmond_batch.readings import gmetad
from gmond_batch.settings import Settings
from gmond_batch.setup import Fault, Findings, Note

_MOST_NAMED = 20


def suggestion(settings: Settings, install: str) -> Iterator[Note]:
    if not settings.gmetad and _schedulers(settings) and gmetad.answers_here():
        yield Note(
            "a gmetad answers on this host; to find booked GPUs and CPUs that are idle: "
            f"{install} --gmetad localhost"
        )


def hosts_match(name: str, settings: Settings) -> Findings:
    """Whether each of that scheduler's GPU nodes is one host in Ganglia."""
    try:
        backend = backends.connect(settings)[name]
        nodes = backend.poll(backends.Scope(jobs=False, extras=False)).nodes or ()
        if not any(node.gpus for node in nodes):
            return
        unmatched = gmetad.unmatched(nodes, settings)
    except Error as error:
        yield Note(f"the GPU nodes of {name} were not looked for in Ganglia: {error}")
        return
    if not unmatched:
        yield f"each GPU node of {name} is a host in Ganglia"
    for why in dict.fromkeys(unmatched.values()):
        names = [node for node in unmatched if unmatched[node] == why]
        listed = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            listed += f" and {len(names) - _MOST_NAMED} more"
        yield Fault(
            f"the GPUs of {listed} cannot be judged: {why}",
            "run gmond and gmond-batch install there; set host_suffix if the names differ by an "
            "ending; set gmetad to this cluster's own gmond if other clusters use the same names",
        )


def _schedulers(settings: Settings) -> list[str]:
    names = backends.recordings(settings) or settings.backends
    return [name for name in names if not backends.backend_class(name).per_host]
