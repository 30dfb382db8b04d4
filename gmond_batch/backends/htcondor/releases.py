"""Find the held jobs that a schedd's SYSTEM_PERIODIC_RELEASE will release, now or in time.

The column `releases` of jobs.cpf does the same for a job's own `periodic_release`.
"""

from __future__ import annotations

import re

from gmond_batch.runner import Command, Runner

_SETTING = "SYSTEM_PERIODIC_RELEASE"
_CLOCK = re.compile(r"\btime\(\)|\bCurrentTime\b", re.I)
_FAR_AHEAD = "9999999999"


def read_rule(runner: Runner, schedd: str) -> str:
    """Join a schedd's rules, with the clock set far ahead. The text is empty if it has none."""

    def value(setting: str) -> str:
        argv = ["condor_config_val", "-name", schedd, "-schedd", setting]
        text = runner.attempt(Command(f"{setting} {schedd}", argv)).stdout.decode(errors="replace")
        return "" if text.startswith("Not defined") else " ".join(text.split())

    names = value(f"{_SETTING}_NAMES").replace(",", " ").split()
    rules = filter(None, map(value, [_SETTING, *(f"{_SETTING}_{name}" for name in names)]))
    return _CLOCK.sub(_FAR_AHEAD, " || ".join(f"({rule}) =?= true" for rule in rules))


def read_jobs(runner: Runner, schedd: str, rule: str) -> set[str]:
    """Ask for the serials of the held jobs that meet a rule."""
    options = ["-constraint", f"JobStatus == 5 && ({rule})", "-af", "ClusterId", "ProcId"]
    command = Command(f"releases {schedd}", ["condor_q", "-allusers", "-name", schedd, *options])
    lines = runner.run(command).decode(errors="replace").splitlines()
    return {f"{schedd}#{line.replace(' ', '.')}" for line in lines}
