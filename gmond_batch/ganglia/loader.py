"""Build modpython.so for a gmond that has no Python loader."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gmond_batch.errors import CommandError
from gmond_batch.system.text import excerpt

SOURCE = Path(__file__).parent.parent / "data" / "modpython.c"
#: The loader embeds the system's Python, which gmond's user can read and which gets updates.
PYTHON = "/usr/bin/python3"
#: Debian's packages, each with a file that shows it is installed.
_TOOLS = {
    "gcc": "/usr/bin/gcc",
    "libganglia1-dev": "/usr/include/gm_metric.h",
    "libapr1-dev": "/usr/bin/apr-1-config",
    "libconfuse-dev": "/usr/include/confuse.h",
    "libtirpc-dev": "/usr/include/tirpc/rpc/xdr.h",
    "python3-dev": f"{PYTHON}-config",
}


def missing_packages() -> list[str]:
    return [package for package, file in _TOOLS.items() if not os.path.exists(file)]


def build(flags: Sequence[str] = ()) -> bytes:
    """Compile the loader, reproducibly, and return its bytes. `flags` are passed on to gcc."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(SOURCE, folder)
        _run(
            *("gcc", "-shared", "-fPIC", "-O2", "-Wall", f'-DPYTHON_PROGRAM="{PYTHON}"'),
            *flags,
            *_run("apr-1-config", "--cppflags", "--includes"),
            *_run(f"{PYTHON}-config", "--includes"),
            *("-I/usr/include/tirpc", SOURCE.name, "-o", "modpython.so"),
            # The modules' threads outlive gmond's dlclose, so their code must stay.
            "-Wl,-z,nodelete",
            *_run(f"{PYTHON}-config", "--embed", "--ldflags"),
            cwd=folder,
        )
        return Path(folder, "modpython.so").read_bytes()


def _run(*argv: str, cwd: str = "/") -> list[str]:
    env = {"PATH": "/usr/bin:/bin"}
    try:
        done = subprocess.run(argv, capture_output=True, cwd=cwd, env=env, timeout=300)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandError(f"cannot build the loader: {error}") from None
    if done.returncode != 0:
        raise CommandError(f"cannot build the loader: {argv[0]}: {excerpt(done.stderr, 600)}")
    return done.stdout.decode().split()
