"""The RPM, unpacked on Debian. No real EL is at hand."""

import json
import shlex
from pathlib import Path

import pytest

from gmond_batch import __version__
from gmond_batch.settings import BACKENDS
from tests import needs
from tests.lab import open_folder
from tests.packages.support import build, files_of_the_package, output


@pytest.fixture(scope="module")
def rpm():
    needs.require("rpm")
    with open_folder() as folder:
        yield build("rpm", folder)


@pytest.fixture(scope="module")
def unpacked(rpm):
    root = rpm.parent / "unpacked"
    root.mkdir()
    output("sh", "-c", f"rpm2cpio {shlex.quote(str(rpm))} | cpio -id --quiet", cwd=root)
    return root


@pytest.fixture(scope="module")
def run(unpacked):
    """Run one of its programs with a Python that has lxml and no other library, as on EL."""
    (system := unpacked.parent / "system").mkdir()
    (system / "lxml").symlink_to("/usr/lib/python3/dist-packages/lxml")

    def running(program, *arguments, **options):
        command = ["/usr/bin/python3.11", "-S", unpacked / "usr/bin" / program, *arguments]
        return output(*command, env={"PYTHONPATH": system}, **{"cwd": "/", **options})

    return running


def test_it_is_noarch_and_asks_for_the_loader_by_its_file(rpm):
    assert rpm.name == f"gmond-batch-{__version__}-1.noarch.rpm"
    query = ["rpm", "--dbpath", rpm.parent / "db", "--query", "--package", rpm]
    required = set(output(*query, "--requires").splitlines())
    assert {"/usr/lib64/ganglia/modpython.so", "/usr/bin/python3.11", "python3.11-lxml"} <= required
    assert not [name for name in output(*query, "--list").split() if name.endswith(".so")]


def test_each_bundled_library_has_its_licence(unpacked):
    folders = unpacked.glob("usr/share/gmond-batch/*.dist-info")
    licensed = {f.name.partition("-")[0] for f in folders if any(f.rglob("LICENSE*"))}
    assert {"beautifulsoup4", "flask", "ldif", "prometheus_client", "rich", "waitress"} <= licensed


def test_it_has_the_pages_libraries_and_every_file_of_ours(unpacked):
    code = unpacked / "usr/share/gmond-batch"
    script = "import flask, jinja2, waitress; print(flask.__file__)"
    found = output("/usr/bin/python3.11", "-BS", "-c", script, env={"PYTHONPATH": code}, cwd="/")
    assert found.startswith(str(code))
    assert not [name for name in files_of_the_package() if not (code / name).is_file()]


def test_it_runs_the_demo(run, unpacked):
    assert (unpacked / "usr/bin/gmond-batch").read_text().startswith("#!/usr/bin/python3.11 ")
    found = json.loads(run("gmond-batch", "metrics", "--demo", "--format=json"))
    assert [found[f"batch_{name}_poll_ok"] for name in BACKENDS] == [1] * len(BACKENDS)
    assert "# TYPE " in run("gmond-batch", "metrics", "--demo", "--format=prometheus")
    assert "Pending" in run("gmond-batch", "status", "--demo")
    assert "--checkpoint" in run("slurm_meter", "--help")


def test_it_installs_into_an_el_tree_and_builds_no_loader(run, unpacked):
    root = unpacked.parent / "el"
    files = {
        "etc/os-release": 'ID="rocky"\nID_LIKE="rhel centos fedora"\n',
        "usr/lib64/ganglia/modpython.so": "",
        "etc/ganglia/gmond.conf": (
            "udp_send_channel { host = 127.0.0.1  port = 8649 }\n"
            'include ("/etc/ganglia/conf.d/*.conf")\n'
        ),
        "etc/ganglia/conf.d/modpython.conf": (
            'modules { module { name = "python_module"  path = "modpython.so"\n'
            '  params = "/usr/lib64/ganglia/python_modules" } }\n'
            'include ("/etc/ganglia/conf.d/*.pyconf")\n'
        ),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)

    def added():
        found = {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
        return found - files.keys()

    assert "systemctl restart gmond" in run("gmond-batch", "install", "--demo", "--root", root)
    settings = "etc/ganglia/conf.d/batch_metrics.pyconf"
    assert added() == {settings, "usr/lib64/ganglia/python_modules/batch_metrics.py"}
    assert f"{unpacked}/usr/bin/gmond-batch" in Path(root, settings).read_text()
    # As its %preun does.
    run("gmond-batch", "uninstall", "--package", "--root", root)
    assert added() == set()
