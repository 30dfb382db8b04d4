"""python -m fuzz TARGET [libFuzzer's flags]"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gmond_batch"]):
    from fuzz.targets import TARGETS
    from gmond_batch import backends
    from gmond_batch.errors import Error
    from gmond_batch.settings import Settings

    backends.connect(Settings(demo=True))  # This imports them all.

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"usage: {__doc__}\ntargets: {', '.join(TARGETS)}")
target = TARGETS[sys.argv[1]]()
target.run(target.seeds[0])  # If even this were refused, the fuzzer would reach nothing.


def one_input(data):
    with contextlib.suppress(Error):
        target.run(data)


with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(target.seeds):
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], "-timeout=10", *sys.argv[2:], corpus], one_input)
    atheris.Fuzz()
