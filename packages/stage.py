"""Lay out the files of a package under a folder.

The code goes into a folder of its own, not among the system's Python packages. So a bundled
library hides none of theirs: python-ldap, for one, has another module named `ldif`.
"""

from __future__ import annotations

import argparse
import configparser
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

from gmond_batch.ganglia import loader
from packages import NAME, ROOT, completion, manual

#: Debian 12's Python, which the rpm asks for on EL too.
PYTHON_VERSION = "3.11"

_LAUNCHER = """\
#!{python} -s
import os
import sys

prefix = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
sys.path.insert(0, os.path.join(prefix, "share", "{name}"))

from {module} import {function}

sys.exit({function}())
"""


def stage(usr: Path, python: str, from_system: Collection[str]) -> None:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    code = usr / "share" / NAME
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "gmond_batch", code / "gmond_batch", ignore=ignored)
    requirements = setup["options"]["install_requires"].split()
    _bundle([r for r in requirements if re.split(r"[^\w-]", r)[0].lower() not in from_system], code)

    pages = usr / "share/man/man1"
    _write(pages / f"{NAME}.1", manual.page())
    _write(usr / "share/bash-completion/completions" / NAME, completion.script())
    scripts = setup["options.entry_points"]["console_scripts"]
    for program, module, function in re.findall(r"(\S+) = (\S+):(\S+)", scripts):
        text = _LAUNCHER.format(python=python, name=NAME, module=module, function=function)
        _write(usr / "bin" / program, text)
        if program != NAME:
            _write(pages / f"{program}.1", f".so man1/{NAME}.1\n")

    documents = usr / "share/doc" / NAME
    shutil.copytree(ROOT / "docs", documents / "docs")
    for name in ("README.rst", "CHANGELOG.rst"):
        shutil.copy(ROOT / name, documents)
    ignored = shutil.ignore_patterns("*_test.yml")
    shutil.copytree(ROOT / "prometheus", documents / "prometheus", ignore=ignored)

    # A checkout can have any modes, and gmond's user must read all this.
    for path in usr.rglob("*"):
        path.chmod(0o755 if path.is_dir() or path.parent == usr / "bin" else 0o644)


def _bundle(requirements: list[str], code: Path) -> None:
    """Fetch libraries as pure Python, each with the metadata that holds its licence."""
    target = [f"--target={code}", f"--python-version={PYTHON_VERSION}", "--platform=any"]
    # MarkupSafe comes only with its optional C extension, which is removed below.
    target.append("--platform=manylinux2014_x86_64")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    options = ["--only-binary=:all:", "--no-compile", "--root-user-action=ignore"]
    subprocess.run([*pip, *options, *target, *requirements], check=True)
    shutil.rmtree(code / "bin", ignore_errors=True)
    for extension in list(code.rglob("*.so")):
        if extension.parent.name != "markupsafe":
            sys.exit(f"{extension.relative_to(code)} is compiled, so it cannot be bundled")
        extension.unlink()
    for metadata in code.glob("*.dist-info"):
        if not any(re.match("LICEN[CS]E|COPYING", file.name) for file in metadata.rglob("*")):
            sys.exit(f"{metadata.name} has no licence file, so it cannot be bundled")


def _add_loader(usr: Path) -> None:
    """Build the loader with the flags that Debian asks for."""
    flags = []
    for name in ("CPPFLAGS", "CFLAGS", "LDFLAGS"):
        flags += shlex.split(subprocess.check_output(["dpkg-buildflags", "--get", name], text=True))
    (usr / "lib" / NAME).mkdir(parents=True)
    (usr / "lib" / NAME / "modpython.so").write_bytes(loader.build(flags))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m packages.stage", description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--python", required=True, help="the interpreter on the target")
    parser.add_argument("--loader", action="store_true", help="build modpython.so too")
    parser.add_argument(
        "--from-system", nargs="+", default=[], metavar="LIBRARY", help="the others are bundled"
    )
    args = parser.parse_args()
    stage(args.root / "usr", args.python, args.from_system)
    if args.loader:
        _add_loader(args.root / "usr")


if __name__ == "__main__":
    main()
