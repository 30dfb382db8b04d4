"""The settings of a cell that its accounting must be read with. Each is asked for once."""

from __future__ import annotations

import math
import re
import socket
from collections.abc import Mapping
from typing import Callable, Optional

from gmond_batch.backends.gridengine import config
from gmond_batch.backends.gridengine.config import Consumable
from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.parsing.values import or_none
from gmond_batch.errors import CommandError
from gmond_batch.model.history import Measurement, Run
from gmond_batch.runner import Command, Runner

#: Takes the program, the reply's name and the arguments.
CommandMaker = Callable[..., Command]

_MEMORY_REQUESTS = ("h_vmem", "s_vmem", "m_mem_free", "mem_free", "virtual_free")
#: The default of PDC_INTERVAL, at which an execd samples its jobs.
_SAMPLED_EVERY = 1


class Cell:
    def __init__(self, runner: Runner, command: CommandMaker, gpu: Optional[Consumable]) -> None:
        self.runner = runner
        self.command = command
        self.gpu = gpu
        self._objects = Memo(self._show)

    def keeps_accounting(self) -> bool:
        return "accounting=false" not in self._setting("reporting_params")

    def is_master_here(self) -> bool:
        root = self.runner.variable("SGE_ROOT") or "/var/lib/gridengine"
        path = f"{root}/{self.runner.variable('SGE_CELL') or 'default'}/common/act_qmaster"
        try:
            with self.runner.open("qmaster", path) as reply:
                master = b"".join(reply).decode(errors="replace").strip()
        except CommandError:
            return False
        return master.partition(".")[0] == socket.gethostname().partition(".")[0]

    def queue_limits(self, queue: str, host: str) -> Mapping[str, str]:
        """Return the settings that a queue has on a host now, or none if it is gone."""
        return self._objects["-sq", f"{queue}@{host}"]

    def with_request(
        self, run: Run, requests: Optional[Mapping[str, str]], environment: Optional[str]
    ) -> Run:
        """Add a run's hard requests, if they are known, and its parallel environment."""
        slots = run.cpus or 1
        names = {"pe": environment} if environment else {}
        on_one_host = slots == 1 or self._keeps_to_one_host(environment)
        run = run._replace(node_count=1 if on_one_host else None)
        if requests is None:
            return run._replace(request_names=tuple(names.items()))
        for name in ("h_rt", "s_rt"):
            if limit := or_none(config.seconds, requests.get(name)):
                run, names["time"] = run._replace(time_limit=limit), name
                break
        for name in _MEMORY_REQUESTS:
            if size := or_none(config.number, requests.get(name)):
                run, names["memory"] = run._replace(memory_asked=math.ceil(size * slots)), name
                break
        gpus: Optional[float] = 0
        if self.gpu:
            gpus = or_none(config.requested, requests.get(self.gpu.name, str(self.gpu.default)))
            is_per_slot = self.gpu.counting == "YES"
            names["gpus per slot" if is_per_slot else "gpus"] = self.gpu.name
            if gpus and is_per_slot:
                gpus *= slots
            elif gpus and self.gpu.counting == "HOST" and not on_one_host:
                gpus = None
        return run._replace(gpus=gpus, request_names=tuple(names.items()))

    def with_use(
        self,
        run: Run,
        source: str,
        cpu_seconds: Optional[float],
        sizes: Mapping[str, Optional[float]],
    ) -> Run:
        """Add a run's CPU time, and its peak of memory from `maxvmem` or `maxrss`."""
        if re.search(r"acct_reserved_usage(?!=(?:false|0))", self._setting("execd_params")):
            return run  # The figures are then what the job booked.
        is_limited_by_vmem = dict(run.request_names).get("memory", "").endswith("_vmem")
        figure = "maxrss" if sizes.get("maxrss") and not is_limited_by_vmem else "maxvmem"
        measurement = Measurement(
            cpu_source=f"{source} cpu",
            memory_source=f"{source} {figure}",
            memory_sampled_every=_SAMPLED_EVERY,
            is_virtual=figure == "maxvmem",
            partial=run.node_count is None,
        )
        # A job that ends before its first sample shows 0.
        peak = round(sizes.get(figure) or 0) or None
        return run._replace(cpu_seconds=cpu_seconds, memory_peak=peak, measurement=measurement)

    def _keeps_to_one_host(self, environment: Optional[str]) -> bool:
        if not environment:
            return True
        return self._objects["-sp", environment].get("allocation_rule") == "$pe_slots"

    def _setting(self, name: str) -> str:
        return self._objects["-sconf", "global"].get(name, "").lower()

    def _show(self, what: tuple[str, str]) -> Mapping[str, str]:
        try:
            reply = self.runner.run(self.command("qconf", f"qconf {' '.join(what)}", *what))
        except CommandError:
            return {}
        return next(config.blocks(reply, ""), {})
