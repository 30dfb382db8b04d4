"""python -m fuzz TARGET [libFuzzer's flags]"""

import contextlib
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gmond_batch"]):
    import fuzz
    from gmond_batch import backends
    from gmond_batch.errors import Error
    from gmond_batch.settings import Settings

    backends.connect(Settings(demo=True))  # This imports them all.
    TARGETS = {}
    for module in pkgutil.iter_modules(fuzz.__path__):
        if module.name != "__main__":
            TARGETS.update(importlib.import_module(f"fuzz.{module.name}").TARGETS)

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
    # A poll's seeds all reach the same code, and libFuzzer would keep only the shortest of them.
    flags = ["-timeout=10", "-keep_seed=1", "-len_control=0"]
    atheris.Setup([sys.argv[0], *flags, *sys.argv[2:], corpus], one_input)
    atheris.Fuzz()
