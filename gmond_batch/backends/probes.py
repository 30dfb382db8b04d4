"""Tell which of several installed schedulers this host really uses.

Clients are often installed as another package's dependency, or are left from a migration.
"""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from gmond_batch.errors import Error
from gmond_batch.runner import Command, Runner

_SECONDS = 10


class Standing(enum.IntEnum):
    ANSWERS = 0
    #: Its clients are configured, so this is an outage, which must be reported.
    SILENT = 1
    NOT_CONFIGURED = 2


class _Probe(NamedTuple):
    #: The cheapest question that reaches the server.
    argv: list[str]
    #: The client's message if it does not know of any server.
    not_configured: str


_PROBES = {
    "slurm": _Probe(
        ["scontrol", "ping"],
        r"Could not establish a configuration source|Unable to process configuration file",
    ),
    "torque": _Probe(["qstat", "-B"], r"No default server name|[Cc]annot get default server"),
    "openpbs": _Probe(["qstat", "-B"], r"pbsconf error|No default server name"),
    "gridengine": _Probe(
        ["qstat", "-g", "c"], r"SGE_ROOT|unable to read qmaster name|cell directory .* exist"
    ),
    "htcondor": _Probe(
        ["condor_status", "-collector"], r"Neither the environment variable CONDOR_CONFIG"
    ),
}


def standing(backend: str, runner: Runner) -> Standing:
    """Ask a backend's client whether it knows a server, and whether that server answers."""
    probe = _PROBES.get(backend)
    if probe is None:
        return Standing.ANSWERS
    try:
        result = runner.attempt(Command("probe", probe.argv, timeout=_SECONDS))
    except Error:
        return Standing.SILENT
    if result.status == 0:
        return Standing.ANSWERS
    said = (result.stdout + result.stderr).decode(errors="replace")
    return Standing.NOT_CONFIGURED if re.search(probe.not_configured, said) else Standing.SILENT
