"""What `scontrol show job` tells of a request, and squeue does not."""

from __future__ import annotations

import re

from gmond_batch.backends.slurm import scontrol
from gmond_batch.runner import Command

REPLY = "job shape"

_SERIAL = re.compile(r"JobId=(\d{1,10}) ", re.ASCII)
#: By the names that `ask` gives them.
_FIELDS = {
    "MostNodes": re.compile(r" NumNodes=(\d+)-(?!\1 )(?P<value>\d{1,9}) NumCPUs=", re.ASCII),
    "ExactNodes": re.compile(r" NumNodes=(?P<value>\d{1,9})-(?P=value) NumCPUs=", re.ASCII),
    "MemoryPerCPU": re.compile(r" MinMemoryCPU=(?P<value>[\d.]{1,12}[KMGTP]?) ", re.ASCII),
    "ExcNodes": re.compile(r" ExcNodeList=(?P<value>\S+) NodeList="),
    "Exclusive": re.compile(r" Exclusive=(?P<value>\w+) Contiguous="),
}
#: The parts of a request that are not weighed, each with the pattern that shows it.
_UNWEIGHED = {
    "its sockets or cores": r" ReqB:S:C:T=\d+:\d+:(?:\d|\*:\d)",
    "its tasks for each socket or core": r" NtasksPerN:B:S:C=\d+:\d+:(?:\d|\*:[2-9])",
    "its specialized cores": r" (?:Core|Thread)Spec=\d",
    "its local disk": r" MinTmpDiskNode=[1-9]",
    "its contiguous nodes": r" Contiguous=1",
    "its switches": r" Switches=[1-9]",
    "its segment size": r" SegmentSize=[1-9]",
    "its deadline": r" Deadline=\d",
    "its burst buffer": r" BurstBuffer=[^\s(]",
    "its CPUs for each GPU": r" CpusPerTres=",
    "its nodes for one user or label": r" (?:OverSubscribe|Exclusive)=(?:USER|MCS)",
}
_PRIVATE = re.compile(rb"(?s) (?:Command|SubmitLine)=.*?(?= WorkDir=|\nJobId=\d+ |\n?\Z)")


def command(*serials: str) -> Command:
    """Ask for one job, or for all."""
    return scontrol.command(REPLY, "show", "job", *serials)


def parse(text: str) -> dict[str, dict[str, str]]:
    """The fields of each pending job by its serial. "Unweighed" has phrases, a line for each."""
    found: dict[str, dict[str, str]] = {}
    for line in text.split("\n"):
        if (serial := _SERIAL.match(line)) and " JobState=PENDING " in line:
            # A job's name comes first and can imitate fields, or with a line break a whole record.
            request = line[line.rfind(" JobState=PENDING ") :]
            found[serial[1]] = {} if serial[1] in found else _fields(request)
    return found


def _fields(request: str) -> dict[str, str]:
    fields = {name: m["value"] for name, form in _FIELDS.items() if (m := form.search(request))}
    left_out = [phrase for phrase, pattern in _UNWEIGHED.items() if re.search(pattern, request)]
    return {**fields, "Unweighed": "\n".join(left_out)}


def redact(reply: bytes) -> bytes:
    """A reply without the jobs' command lines."""
    return _PRIVATE.sub(b"", reply)
