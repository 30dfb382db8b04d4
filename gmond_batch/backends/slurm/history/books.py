"""What totals for a period need beyond finished jobs: running ones, waits, the cluster's size."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gmond_batch.backends.parsing.values import natural, or_none
from gmond_batch.backends.slurm import tres
from gmond_batch.backends.slurm.history.accounting import Accounting, run_of, uts
from gmond_batch.errors import ReplyError
from gmond_batch.model.runs import Run, Size
from gmond_batch.system.text import printable

#: The state of a run that has no end yet.
RUNNING = "running"


class History(Accounting):
    """Its runs also tell when they became eligible."""

    run_fields = f"Eligible {Accounting.run_fields}"

    def crossing(self, moment: int, now: int) -> list[Run]:
        """The runs that began before `moment` and had not ended by then.

        One that still runs has `now` for its end.
        """
        runs = []
        # `--state=R,S` would miss a job that ran then and is suspended now.
        for row in self._rows("crossing", self.run_fields, moment - 1, moment, "--allocations"):
            if row["End"] == "Unknown":
                row = {**row, "End": str(now), "State": RUNNING}
            run = run_of(row)
            if run and run.start < moment <= run.end:
                runs.append(run)
        return runs

    def seconds_within(self, runs: Sequence[Run], since: int, until: int) -> dict[str, int]:
        """By key, for how long each run was not suspended in that period."""
        jobs = ",".join(dict.fromkeys(run.job for run in runs))
        options = ("--allocations", "--truncate", f"--jobs={jobs}")
        rows = self._rows("truncated", "DBIndex ElapsedRaw", since, until, *options)
        found = {row["DBIndex"]: or_none(natural, row["ElapsedRaw"]) for row in rows}
        return {key: seconds for key, seconds in found.items() if seconds is not None}

    def sizes(self, since: int, until: int) -> list[Size]:
        """The cluster's CPUs through that period, oldest first. `PrivateData=events` hides them."""
        question = ["show", "event", "event=cluster", f"start={uts(since)}", f"end={uts(until)}"]
        if self._cluster:
            question.append(f"clusters={self._cluster}")
        sizes = []
        for line in self._ask_database("sizes", *question, "format=Start,End,TRES").splitlines():
            try:
                start, end, resources = line.split("|")
                cpus = natural(tres.amounts(resources).get("cpu", ""))
                sizes.append(Size(natural(start), or_none(natural, end) or until, cpus))
            except ValueError:
                raise ReplyError(f"sacctmgr's event is garbled: {printable(line[:80])}") from None
        return sorted(sizes)

    def tracks_gpus(self) -> bool:
        """Without `gres/gpu` in AccountingStorageTRES, no job seems to have a GPU."""
        listed = self._ask_database("resources", "show", "tres", "format=Type,Name")
        return bool(re.search(r"(?m)^gres\|gpu(:|$)", listed))
