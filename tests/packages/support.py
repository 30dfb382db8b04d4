import subprocess
import sys
from pathlib import Path

from tests.support import ROOT


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_of_the_package():
    """Its code and its data, such as templates and recordings, relative to the project."""
    paths = (path for path in (ROOT / "gmond_batch").rglob("*") if path.is_file())
    return [path.relative_to(ROOT) for path in paths if "__pycache__" not in path.parts]


def build(kind, folder):
    """What `make deb` or `make rpm` runs."""
    said = output(sys.executable, "-m", "packages", kind, "--into", folder, cwd=ROOT)
    return Path(said.splitlines()[-1])
