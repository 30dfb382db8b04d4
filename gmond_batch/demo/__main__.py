"""`make demo`: run the module on a recorded cluster as gmond would, and then show its status."""

from __future__ import annotations

import os
import pwd
import sys

from gmond_batch import cli, metric_cleanup, metric_handler, metric_init
from gmond_batch.metrics.samples import as_text
from gmond_batch.settings import BACKENDS

_SHOWN = ("jobs_running", "jobs_pending", "cpus_used", "gpus_used", "nodes_offline")
_NEXT = {
    "why --demo": "why its jobs wait",
    "jobs --demo": "how its jobs ended",
    "nodes --demo": "where there is room",
    "web --demo": "all of it in the browser: open the address that it prints",
}


def main() -> int:
    backend = next(iter(BACKENDS))
    # Without `user`, root's collector would become nobody, who may not be able to read this venv.
    user = pwd.getpwuid(os.geteuid()).pw_name if os.geteuid() == 0 else ""
    params = {"demo": "yes", "backend": backend, "push": "no", "startup_wait": "60", "user": user}
    values = {metric["name"]: metric_handler(metric["name"]) for metric in metric_init(params)}
    metric_cleanup()
    if values.get(f"batch_{backend}_poll_ok") != 1:
        return 1
    print(f"The module has polled a recorded cluster. gmond would get {len(values)} metrics:\n")
    for name in (f"batch_{backend}_{stat}" for stat in _SHOWN):
        print(f"  {name:26} {as_text(values[name]):>5}")
    print("  ...\n\n$ gmond-batch status --demo", flush=True)
    status = cli.main(["status", "--demo", "--backend", backend])
    print("\nTry next:\n")
    program = os.path.relpath(os.path.join(os.path.dirname(sys.executable), "gmond-batch"))
    for command, what in _NEXT.items():
        print(f"  {program} {command:12} # {what}")
    return status


sys.exit(main())
