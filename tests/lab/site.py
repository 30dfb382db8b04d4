"""The package as an administrator installs it: where gmond's user can run it."""

import shutil
import subprocess
import sys
from functools import cached_property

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


def make_venv(venv, *requirements):
    """A venv of the system's Python, which every user can run."""
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", *requirements], check=True)
    return venv


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.bin = make_venv(folder / "venv", copy_source(folder / "source")) / "bin"
        self.command = self.bin / "gmond-batch"

    @cached_property
    def loader(self):
        """Our modpython.so, built as `install` builds it."""
        from gmond_batch.ganglia import loader

        path = self.folder / "modpython.so"
        path.write_bytes(loader.build())
        return path
