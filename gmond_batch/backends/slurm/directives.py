"""Write a request as an option of sbatch."""

from __future__ import annotations

from typing import Optional

from gmond_batch.backends.past import clock_time, short_size
from gmond_batch.model.history import Resource, Run
from gmond_batch.system.durations import DAY


def directive(resource: Resource, wanted: Run) -> Optional[str]:
    nodes = wanted.node_count or 1
    if resource is Resource.TIME and wanted.time_limit:
        days, rest = divmod(wanted.time_limit, DAY)
        return f"--time={days}-{clock_time(rest)}" if days else f"--time={clock_time(rest)}"
    if resource is Resource.MEMORY and wanted.memory_asked:
        return f"--mem={short_size(wanted.memory_asked / nodes)}"
    if resource is Resource.CPUS and wanted.cpus and nodes == 1:
        # The accounting does not say whether the CPUs were asked for as tasks.
        return f"--ntasks=1 --cpus-per-task={wanted.cpus}"
    if resource is Resource.GPUS and wanted.gpus:
        kind = f"{wanted.gpu_types[0][0]}:" if len(wanted.gpu_types) == 1 else ""
        if nodes == 1:
            return f"--gres=gpu:{kind}{wanted.gpus:g}"
        # sbatch refuses fewer GPUs than nodes.
        fewer_nodes = f"--nodes={wanted.gpus:g} " if wanted.gpus < nodes else ""
        return f"{fewer_nodes}--gpus={kind}{wanted.gpus:g}"
    if resource is Resource.TASKS:
        return f"--array={wanted.indices}"
    return None
