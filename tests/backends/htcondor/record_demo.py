"""Record gmond_batch/demo/htcondor anew, from the lab's real pool. Run it as root:

.venv/bin/python -m tests.backends.htcondor.record_demo GMOND_BATCH

GMOND_BATCH is an installed command that `nobody` can run.
"""

import shutil
import sys
from pathlib import Path

from gmond_batch.runner.recording import DEMO
from tests.backends.htcondor.pool import FIGURES, Pool
from tests.lab import lab

RECORD = """
import sys
from pathlib import Path
from gmond_batch import backends
from gmond_batch.runner.live import Live
from gmond_batch.runner.recorder import Recorder
from gmond_batch.settings import Settings

recorder = Recorder(Live(Settings()))
backend = backends.create("htcondor", recorder, Settings())
snapshot = backend.poll(backends.Scope())
backend.privacy()
for job in snapshot.jobs:
    if job.cause:
        backend.evidence(job, snapshot)
recorder.save(Path(sys.argv[1]), "htcondor", {}, backend.redact)
"""

if __name__ == "__main__":
    with lab("htcondor") as running:
        pool = Pool(running, sys.argv[1])
        pool.fill()
        pool.shows(FIGURES)
        folder = running.home / "home/demo"
        running.run(Path(sys.argv[1]).with_name("python"), "-c", RECORD, folder, user="nobody")
        shutil.rmtree(DEMO / "htcondor")
        shutil.copytree(folder, DEMO / "htcondor", copy_function=shutil.copyfile)
        (DEMO / "htcondor").chmod(0o755)
