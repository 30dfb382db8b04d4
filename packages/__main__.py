"""Build a package in a scratch folder, with its system's own tools."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from email.utils import formatdate
from pathlib import Path

from gmond_batch import __version__
from packages import NAME, ROOT

_CHANGELOG = """\
{name} ({version}) bookworm; urgency=medium

  * Release {version}.

 -- gmond_batch maintainers <maintainers@gmond-batch.invalid>  {date}
"""


def deb(scratch: Path) -> Path:
    _require("dpkg-buildpackage", "apt-get build-dep ./")
    source = scratch / NAME
    shutil.copytree(ROOT / "debian", source / "debian")
    date = formatdate(int(os.environ["SOURCE_DATE_EPOCH"]), usegmt=True).replace("GMT", "+0000")
    changelog = _CHANGELOG.format(name=NAME, version=__version__, date=date)
    (source / "debian/changelog").write_text(changelog)
    if subprocess.run(["dpkg-checkbuilddeps"], cwd=source).returncode:
        sys.exit("to get them: apt-get build-dep ./")
    _run("dpkg-buildpackage", "--build=binary", "--no-sign", cwd=source)
    return next(scratch.glob("*.deb"))


def rpm(scratch: Path) -> Path:
    _require("rpmbuild", "apt-get install rpm, or dnf install rpm-build")
    macros = {"_topdir": scratch, "_dbpath": scratch / "db", "product_version": __version__}
    definitions = [f"--define={name} {value}" for name, value in macros.items()]
    _run("rpmbuild", "-bb", *definitions, str(ROOT / f"packages/{NAME}.spec"), cwd=scratch)
    return next(scratch.glob("RPMS/*/*.rpm"))


def _require(program: str, remedy: str) -> None:
    if not shutil.which(program):
        sys.exit(f"{program} is missing; to get it: {remedy}")


def _run(*argv: str, cwd: Path) -> None:
    # debian/rules and the spec file run packages.stage with these.
    environment = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    if subprocess.run(argv, cwd=cwd, env=environment).returncode:
        sys.exit(f"{argv[0]} failed")


def main() -> None:
    builders = {"deb": deb, "rpm": rpm}
    parser = argparse.ArgumentParser(prog="python -m packages", description=__doc__)
    parser.add_argument("kind", choices=builders)
    parser.add_argument("--into", type=Path, default=ROOT / "dist", help="[dist]")
    args = parser.parse_args()
    os.umask(0o022)
    os.environ.setdefault("SOURCE_DATE_EPOCH", str(int(time.time())))
    with tempfile.TemporaryDirectory() as scratch:
        built = builders[args.kind](Path(scratch))
        args.into.mkdir(parents=True, exist_ok=True)
        print(shutil.copy(built, args.into))


main()
