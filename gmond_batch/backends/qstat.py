"""Three schedulers, and a wrapper of Slurm's, each install a program called qstat."""

from __future__ import annotations

import re
from typing import Optional

from gmond_batch.errors import Error
from gmond_batch.runner import Command, Runner

#: Each owner's name in print, and how its `qstat --version` begins a line. None asks a server.
_OWNERS = {
    "openpbs": ("OpenPBS", r"pbs_version = (\S+)"),
    "torque": ("Torque", r"[Vv]ersion: (\S+)"),
    "gridengine": ("Grid Engine", r"(?:SGE|OGS/GE|UGE|AGE|OCS|GCS|GE) (\d\S*)|.*\bSGE_ROOT\b"),
}


def owned_by(backend: str, runner: Runner) -> Optional[str]:
    """Say where qstat is and whose, if it is that backend's."""
    try:
        result = runner.attempt(Command("qstat-version", ["qstat", "--version"], timeout=10))
    except Error:
        return None
    title, pattern = _OWNERS[backend]
    said = (result.stdout + b"\n" + result.stderr).decode(errors="replace")
    match = re.search(f"(?m)^(?:{pattern})", said)
    if not match:
        return None
    return f"{runner.which('qstat')} is the qstat of {title} {match[1] or ''}".rstrip()
