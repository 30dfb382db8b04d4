"""What `scontrol show config` says of how the site is set up."""

from __future__ import annotations

import re
from typing import Optional

from gmond_batch.backends.slurm import table
from gmond_batch.runner import Command, Runner


class Config(dict[str, str]):
    """The settings by name. It is empty if they are not known."""

    def lists(self, setting: str, word: str) -> bool:
        return word in self.get(setting, "").split(",")

    @property
    def version(self) -> Optional[str]:
        return self.get("SLURM_VERSION")

    @property
    def release(self) -> str:
        """The year and month of the version, as in "24.11". It is empty if that is not known."""
        found = re.match(r"\d\d\.\d\d", self.version or "")
        return found[0] if found else ""

    @property
    def hides_cloud_nodes(self) -> bool:
        """Whether cloud nodes are left out of every list while they are powered down."""
        return "" < self.release < "23" and not self.lists("PrivateData", "cloud")

    @property
    def enforces_limits(self) -> bool:
        return any(self.lists("AccountingStorageEnforce", word) for word in ("limits", "safe"))

    @property
    def omits_gpus(self) -> bool:
        """Whether jobs' TRES are known to leave out their GPUs."""
        tracked = "AccountingStorageTRES"
        return tracked in self and not self.lists(tracked, "gres/gpu")

    @property
    def has_accounting(self) -> bool:
        return self.get("AccountingStorageType") == "accounting_storage/slurmdbd"

    @property
    def books_whole_cores(self) -> bool:
        """Whether jobs get whole cores, so that their CPUs add up to what the nodes have booked."""
        units = ("CR_CORE", "CR_CORE_MEMORY", "CR_SOCKET", "CR_SOCKET_MEMORY")
        return any(self.lists("SelectTypeParameters", unit) for unit in units)

    @property
    def has_fair_share(self) -> bool:
        return self.get("PriorityType", "priority/basic") != "priority/basic"

    @property
    def min_job_age(self) -> Optional[float]:
        """For how many seconds an ended job stays listed."""
        seconds = re.match(r"\d{1,10}\b", self.get("MinJobAge", ""), re.ASCII)
        return (int(seconds[0]) or _FOR_EVER) if seconds else None


#: What MinJobAge=0 counts as.
_FOR_EVER = 365 * 24 * 3600
_PING = re.compile(rb"(?m)^Slurmctld\(primary\) at ")


def read(runner: Runner) -> Config:
    command = Command("config", ["scontrol", "show", "config"], table.ENVIRONMENT)
    result = runner.attempt(command)
    # scontrol ends by pinging each controller, and fails if that is throttled or a backup is down.
    whole = result.stdout if _PING.search(result.stdout) else result.checked()
    text = whole.decode(errors="replace")
    return Config(re.findall(r"(?m)^(\S+) *= (.*)$", text))
