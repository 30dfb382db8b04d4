"""The causes that a poll gives, asked inside a lab."""

import json
from pathlib import Path

_PROGRAM = """
import json, sys
from gmond_batch import backends
from gmond_batch.settings import Settings

name = sys.argv[1]
backend = backends.connect(Settings().with_params({"backend": name}))[name]
jobs = backend.poll(backends.Scope(brief=True)).jobs
print(json.dumps([[job.id, job.serial, job.cause] for job in jobs if job.cause]))
"""


def causes(lab, command, backend):
    """Return the id, the serial and the cause of each pending record."""
    python = Path(command).with_name("python")
    return json.loads(lab.run(python, "-c", _PROGRAM, backend).stdout)
