"""uninstall, and the package's part in install and removal."""

import shutil

import pytest

from tests.lab import open_folder
from tests.setup.support import GMOND_CONF, LOADER, LOADER_CONF, MODULE, PYCONF, UNIT
from tests.support import ROOT

OTHER = "modules { module { name = other language = python } }"


@pytest.fixture(scope="module")
def packaged(site):
    """The command of a package that is laid out as the deb is."""
    with open_folder() as prefix:
        code = prefix / "share/gmond-batch"
        shutil.copytree(ROOT / "gmond_batch", code / "gmond_batch")
        (prefix / "lib/gmond-batch").mkdir(parents=True)
        shutil.copy(site.loader, prefix / "lib/gmond-batch")
        (prefix / "bin").mkdir()
        command = prefix / "bin/gmond-batch"
        command.write_text(
            f"#!{site.bin}/python\nimport sys\nsys.path.insert(0, {str(code)!r})\n"
            "from gmond_batch.cli import main\nsys.exit(main())\n"
        )
        command.chmod(0o755)
        yield command


def test_module_and_service_go_one_by_one(tree):
    tree.run("install", "--backend=nvidia", "--top-users=3")
    tree.run("install", "--service", "--backend=slurm", "--textfile=/var/a.prom")
    tree.write("var/a.prom", "")
    said = tree.run("uninstall", "--dry-run")
    assert "the module is removed; its settings were: --backend=nvidia" in said
    assert "--backend=slurm --textfile=/var/a.prom" in said.partition("the service is removed")[2]

    said = tree.run("uninstall", "--module")
    assert {UNIT, PYCONF, MODULE, LOADER} & tree.files().keys() == {UNIT}
    for words in ("the service stays", "batch_*.rrd and gpu*.rrd", "graphs", "restart ganglia"):
        assert words in said
    assert tree.run("uninstall", "--module") == "the module is not installed\n"

    said = tree.run("uninstall", "--service")
    assert ("left behind: /var/a.prom" in said, "restart" in said) == (True, False)
    assert UNIT not in tree.files()


def test_a_broken_pyconf_is_removed(tree):
    before = tree.files()
    tree.run("install", "--backend=slurm")
    (tree.root / PYCONF).write_text("modules {}", encoding="utf-16")
    assert "gmond cannot read UTF-16" in tree.run("uninstall")
    assert tree.files() == before


def test_the_loader_stays_if_another_file_cannot_be_read(tree):
    tree.run("install", "--backend=slurm")
    tree.write("etc/ganglia/conf.d/other.pyconf", "modules { = }")
    assert "the loader stays" in tree.run("uninstall")
    assert {PYCONF, LOADER, LOADER_CONF} & tree.files().keys() == {LOADER, LOADER_CONF}


def test_a_file_that_is_included_by_name_is_emptied(host, site, debian):
    lines = "".join(f'include ("/{path}")\n' for path in (LOADER_CONF, PYCONF))
    host.run("sed", "-i", "/^include/d", debian.conf)
    host.run("tee", "-a", debian.conf, input=lines)
    host.run(site.command, "install", "--demo")
    said = host.run(site.command, "uninstall").stdout
    assert (said.count("is left empty"), "systemctl restart" in said) == (2, True)
    assert "batch_" not in host.run("gmond", "-m", "-c", debian.conf).stdout
    assert host.run(site.command, "uninstall").stdout == "nothing is installed\n"
    host.run(site.command, "install", "--demo")
    assert "batch_collector_ok" in host.run("gmond", "-m", "-c", debian.conf).stdout


def test_the_package_takes_over_from_a_venv(tree, site, packaged):
    tree.run("install", "--backend=nvidia", "--top-users=3")
    tree.run("install", "--service", "--backend=slurm")
    params, before = tree.params(), tree.files()
    assert tree.run("uninstall", "--package", command=packaged) == "nothing needs this package\n"

    assert f"rm -r {site.bin.parent}" in tree.run("install", command=packaged)
    tree.run("install", "--service", command=packaged)
    loader = bytes(packaged.parent.parent / "lib/gmond-batch/modpython.so")
    assert tree.params() == params | {"command": str(packaged)}
    assert tree.files()[UNIT] == before[UNIT].replace(bytes(site.command), bytes(packaged))
    assert tree.files()[LOADER_CONF] == before[LOADER_CONF].replace(f"/{LOADER}".encode(), loader)
    assert LOADER not in tree.files()
    assert tree.run("install", command=packaged).endswith("Nothing changed.\n")

    tree.run("uninstall", "--package", command=packaged)
    assert {path: data for path, data in tree.files().items() if data} == {
        "etc/ganglia/gmond.conf": GMOND_CONF.encode()
    }


def test_the_packages_loader_needs_no_compiler_and_outlives_it(host, site, debian, packaged):
    loader = packaged.parent.parent / "lib/gmond-batch/modpython.so"
    host.run("mount", "--bind", "/dev/null", "/usr/bin/gcc")
    assert "3 files changed" in host.run(packaged, "install", "--demo").stdout
    assert "batch_collector_ok" in host.run("gmond", "-m", "-c", debian.conf).stdout
    # A venv's install must not build over it.
    assert host.run(site.command, "install").stdout.endswith("Nothing changed.\n")

    host.run("tee", "/etc/ganglia/conf.d/other.pyconf", input=OTHER)
    assert "the loader stays" in host.run(packaged, "uninstall", "--package").stdout
    assert f'"/{LOADER}"' in host.run("cat", f"/{LOADER_CONF}").stdout
    host.run("cmp", loader, f"/{LOADER}")
    assert "other.py is not in" in host.run("gmond", "-m", "-c", debian.conf).stderr
