"""`make demo`: run the module on one recorded cluster, as gmond would, and print its totals."""

from __future__ import annotations

import math
import os
import pwd
import sys

from gmond_batch import metric_cleanup, metric_handler, metric_init
from gmond_batch.metrics.samples import as_text
from gmond_batch.settings import BACKENDS

_NEXT = {
    "status --demo": "the cluster on one screen",
    "why --demo": "why its jobs wait",
    "waste --demo": "who holds GPUs that they do not use",
    "metrics --demo": "every metric of every scheduler",
}


def main() -> int:
    backend = next(iter(BACKENDS))
    # Without `user`, root's collector would become nobody, who may not be able to read this venv.
    user = pwd.getpwuid(os.geteuid()).pw_name if os.geteuid() == 0 else ""
    params = {"demo": "yes", "backend": backend, "push": "no", "startup_wait": "60", "user": user}
    descriptors = metric_init(params)
    totals = {d["name"]: metric_handler(d["name"]) for d in descriptors if d["groups"] == "batch"}
    metric_cleanup()
    if totals.get(f"batch_{backend}_poll_ok") != 1:
        return 1
    print("The module has polled a recorded cluster. gmond would get these totals:\n")
    _print_in_two_columns(totals)
    print(f"\nand {len(descriptors) - len(totals)} metrics of queues, GPU types and licences.")
    print("\nTry next:\n")
    program = os.path.relpath(os.path.join(os.path.dirname(sys.executable), "gmond-batch"))
    for command, what in _NEXT.items():
        print(f"  {program} {command:15} # {what}")
    return 0


def _print_in_two_columns(values: dict[str, float]) -> None:
    cells = [
        f"{name} {as_text(value, 6 if value < 1 else 1):>{37 - len(name)}}"
        for name, value in values.items()
        if not math.isnan(value)
    ]
    rows = math.ceil(len(cells) / 2)
    for row in range(rows):
        print("   ".join(cells[row::rows]))


sys.exit(main())
