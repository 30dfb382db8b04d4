"""The package as an administrator installs it: where gmond's user can run it."""

import fcntl
import shutil
import subprocess
import sys

from gmond_batch.ganglia import loader
from tests.support import ROOT


def copy_source(target):
    """What a build needs, copied so that building leaves the checkout alone."""
    target.mkdir()
    for name in ("setup.cfg", "pyproject.toml", "README.rst"):
        shutil.copy(ROOT / name, target)
    for name in ("gmond_batch", "conf.d"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, target / name, symlinks=True, ignore=ignore)
    return target


def make_venv(venv, *requirements, python="/usr/bin/python3"):
    """By default a venv of the system's Python, which every user can run."""
    subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", *requirements], check=True)
    return venv


class Site:
    """Whoever asks first builds it; the others wait."""

    def __init__(self, folder):
        self.bin = folder / "venv/bin"
        self.command = self.bin / "gmond-batch"
        #: Our modpython.so, built as `install` builds it.
        self.loader = folder / "modpython.so"
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.loader.exists():
                make_venv(folder / "venv", copy_source(folder / "source"))
                self.loader.write_bytes(loader.build())
