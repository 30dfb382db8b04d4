"""install and uninstall: on trees under --root, and for real inside a lab."""

import re
import shutil
import subprocess

import pytest

from gmond_batch.admin import unit
from gmond_batch.admin.layout import Layout
from gmond_batch.ganglia import conf, pyconf
from gmond_batch.settings import SETTINGS, SWITCH, Settings, flag
from tests import needs
from tests.lab import open_folder
from tests.lab.ganglia import Gmond
from tests.support import FIXTURES, ROOT, stand_in

PYCONF = "etc/ganglia/conf.d/batch_metrics.pyconf"
UNIT = "etc/systemd/system/gmond-batch.service"
GMOND_CONF = """\
globals { user = daemon }
udp_send_channel { host = 127.0.0.1 port = 8649 }
include ("/etc/ganglia/conf.d/*.conf")
"""
ROCKY_LOADER = """\
modules {
  module {
    name = "python_module"
    path = "modpython.so"
    params = "/usr/lib64/ganglia/python_modules"
  }
}
include ("/etc/ganglia/conf.d/*.pyconf")
"""


class Tree:
    def __init__(self, root, site):
        self.root, self.site = root, site
        self.write("etc/ganglia/gmond.conf", GMOND_CONF)
        (root / "usr/lib").mkdir(parents=True)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def as_rocky(self):
        self.write(
            "etc/os-release", 'NAME="Rocky Linux"\nID="rocky"\nID_LIKE="rhel centos fedora"\n'
        )
        return self

    def files(self):
        paths = self.root.rglob("*")
        return {str(p.relative_to(self.root)): p.is_file() and p.read_bytes() for p in paths}

    def params(self):
        return conf.read("/etc/ganglia/gmond.conf", self.root).params

    def run(self, verb, *flags, status=0, **env):
        done = subprocess.run(
            [self.site.command, verb, "--root", self.root, *flags],
            capture_output=True,
            text=True,
            env={"PATH": "/nonesuch", **env},
            umask=0o077,
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def refusal(self, *flags):
        before = self.files()
        said = self.run("install", *flags, status=1)
        assert (self.files(), said.count("\n")) == (before, 1)
        return said


@pytest.fixture
def tree(site):
    with open_folder() as folder:
        yield Tree(folder, site)


def test_install_can_be_repeated_and_undone(tree):
    before = tree.files()
    assert "would write" in tree.run("install", "--backend=slurm", "--dry-run")
    assert tree.files() == before

    said = tree.run("install", "--backend=slurm")
    written = {path for path, data in tree.files().items() if data and path not in before}
    assert written == {
        *(PYCONF, "etc/ganglia/conf.d/modpython.conf"),
        *("usr/lib/ganglia/modpython.so", "usr/lib/ganglia/python_modules/batch_metrics.py"),
    }
    assert all(f"wrote {tree.root}/{path}" in said for path in written)
    assert "systemctl restart ganglia-monitor" in said
    assert all(path.stat().st_mode & 0o004 for path in tree.root.rglob("*"))
    expected = {"backend": "slurm", "refresh_rate": "30", "user": "daemon"}
    assert tree.params() == {**expected, "command": str(tree.site.command)}

    assert tree.run("install").count("unchanged") == 3
    assert "would remove" in tree.run("uninstall", "--dry-run")
    assert "its settings were: --backend=slurm" in tree.run("uninstall")
    assert tree.files() == before
    assert tree.run("uninstall") == "nothing is installed\n"


def test_flags_change_only_their_own_params(tree):
    tree.run("install", "--backend=slurm", "--top-users=3")
    mine = (tree.root / PYCONF).read_text().replace("modules {", "# Ask me first.\nmodules {")
    (tree.root / PYCONF).write_bytes(mine.replace("\n", "\r\n").encode("utf-8-sig"))
    tree.run("install", "--refresh-rate=60", SLURM_CONF="/other")
    expected = mine.replace('"30"', '"60"').replace("= 30", "= 60")
    assert (tree.root / PYCONF).read_bytes() == expected.encode()


def test_it_fills_in_what_a_service_lacks(tree):
    for name in ("qstat", "qhost", "qconf"):
        stand_in(tree.root / "ge", name, "echo 'SGE 8.1.9' >&2; exit 1")
    tree.run("install", "--backend=gridengine", PATH=f"{tree.root}/ge", SGE_ROOT="/g e", OTHER="1")
    assert (tree.params()["path"], tree.params()["env"]) == (f"{tree.root}/ge", "SGE_ROOT='/g e'")


def test_it_chooses_nvidia_where_there_are_cards(tree):
    listing = "GPU 0: Tesla T4 (UUID: GPU-1)"
    xml = FIXTURES / "nvidia/driver-595.xml"
    stand_in(tree.root / "bin", "nvidia-smi", f'[ $1 = -L ] && echo "{listing}" || /bin/cat {xml}')
    tree.run("install", PATH=f"{tree.root}/bin")
    assert tree.params()["backend"] == "nvidia"


def test_on_rocky_it_builds_nothing(tree):
    assert "dnf install python3-ganglia-gmond" in tree.as_rocky().refusal("--backend=slurm")
    tree.write("etc/ganglia/conf.d/modpython.conf", ROCKY_LOADER)
    tree.write("usr/lib64/ganglia/modpython.so", "the package's")
    (tree.root / "usr/lib64/ganglia/python_modules").mkdir()
    before = tree.files()
    assert "systemctl restart gmond" in tree.run("install", "--backend=slurm")
    module = "usr/lib64/ganglia/python_modules/batch_metrics.py"
    assert tree.files().keys() - before.keys() == {PYCONF, module}
    assert tree.files()[module] == (ROOT / "gmond_batch/module.py").read_bytes()
    tree.run("uninstall")
    assert tree.files() == before


def test_the_loader_stays_for_another_module_which_is_named_if_it_has_our_names(tree):
    tree.run("install", "--backend=slurm")
    section = 'name = sge language = python param sgeroot { value = "/opt/ge" }'
    tree.write("etc/ganglia/conf.d/sge.pyconf", f"modules {{ module {{ {section} }} }}")
    tree.write("usr/lib/ganglia/python_modules/sge.py", "PREFIX = 'sge_queue_'")
    said = tree.run("install", "--backend=gridengine")
    assert "the module sge also publishes sge_queue_" in said
    assert "--sgeroot=/opt/ge" in said
    assert "the loader stays, since it also runs sge" in tree.run("uninstall")
    assert "usr/lib/ganglia/modpython.so" in tree.files()


def test_it_refuses_without_a_backend(tree):
    assert "gmond-batch install --backend NAME" in tree.refusal()


def test_it_refuses_what_gmond_would_not_read(tree):
    tree.write("etc/ganglia/gmond.conf", GMOND_CONF.rpartition("include")[0])
    fix = tree.refusal("--backend=slurm").partition("Fix: ")[2]
    subprocess.run(["sh", "-c", fix], check=True)
    assert "wrote" in tree.run("install", "--backend=slurm")


def test_it_refuses_a_collector_that_gmonds_user_cannot_run(tree):
    (tree.root / "private").mkdir(mode=0o700)
    command = shutil.copy(tree.site.command, tree.root / "private")
    said = tree.refusal("--backend=slurm", "--command", command)
    assert f"user daemon cannot run {command}: Permission denied. Fix: " in said


def test_it_refuses_a_recording_that_gmonds_user_cannot_read(tree):
    folder = shutil.copytree(FIXTURES / "slurm-22.05", tree.root / "recording")
    folder.chmod(0o700)
    assert f"user daemon cannot read {folder}" in tree.refusal("--replay", folder)


def test_it_says_when_a_demo_is_still_on(tree):
    tree.run("install", "--demo")
    assert "gmond-batch install --no-demo" in tree.run("install", "--backend=slurm")
    assert "recording" not in tree.run("install", "--no-demo")


def test_a_broken_pyconf_is_named_and_kept(tree):
    tree.run("install", "--backend=slurm")
    tree.write(PYCONF, "modules { module {")
    assert "batch_metrics.pyconf, line 1" in tree.run("install", "--top-users=1", status=2)
    assert (tree.root / PYCONF).read_text() == "modules { module {"


@pytest.mark.parametrize(("backend", "hardened"), [("slurm", True), ("openpbs", False)])
def test_the_service(tree, backend, hardened):
    needs.require("systemd")
    before = tree.files()
    odd = "A='50% $HOME \"q\" \\'"
    tree.run("install", "--service", "--backend", backend, "--env", odd, "--no-detect-time-diffs")
    assert [path for path, data in tree.files().items() if data and path not in before] == [UNIT]
    first = (tree.root / UNIT).read_text()
    assert re.search(f"^ExecStart={tree.site.command} run .*--backend={backend}", first, re.M)
    assert ("\nUser=daemon\n" in first, "NoNewPrivileges" in first) == (True, hardened)
    verdict = subprocess.run(["systemd-analyze", "verify", tree.root / UNIT], capture_output=True)
    assert (verdict.returncode, b"gmond-batch" in verdict.stderr) == (0, False)

    tree.run("install", "--service", "--top-users=2")
    assert (tree.root / UNIT).read_text().replace(" --top-users=2", "") == first
    assert "the service on this host already publishes" in tree.refusal("--backend", backend)
    tree.run("uninstall", "--service")
    assert UNIT not in tree.files()


@pytest.mark.parametrize("service", [[], ["--service"]])
def test_an_empty_flag_is_the_default(tree, service):
    tree.run("install", *service, "--backend=slurm")
    first = tree.files()
    for name in SETTINGS.keys() - {"backend", "user"}:
        if SETTINGS[name].kind is not SWITCH:
            tree.run("install", *service, f"{flag(name)}=")
    installed = unit.params(Layout(Settings().gmond_conf, tree.root)) if service else tree.params()
    assert Settings().with_params(installed) == Settings(
        backend=("slurm",), user="daemon", command=str(tree.site.command)
    )
    assert tree.files().keys() == first.keys()


def test_the_service_refuses_what_the_module_publishes(tree):
    tree.run("install", "--backend=slurm")
    assert "the module on this host already publishes slurm" in tree.refusal(
        "--service", "--backend=slurm"
    )


@pytest.fixture
def debian(host):
    """A lab whose system folders can be changed, with a gmond.conf that does not multicast."""
    host.overlay("/etc/ganglia", "/usr/lib")
    gmond = Gmond(host)
    text = gmond.conf.read_text().replace(str(gmond.folder), "/etc/ganglia")
    gmond.conf = "/etc/ganglia/gmond.conf"
    host.run("tee", gmond.conf, input=text)
    return gmond


def test_install_restart_and_see(host, site, debian):
    host.run(site.command, "install", "--demo", "--backend=slurm", "--refresh-rate=1")
    with debian.start_as_daemon():
        debian.shows({"batch_slurm_jobs_running": 22, "batch_slurm_queue_secret_cpus_used": 3})
        assert host.run(site.command, "doctor").stdout.endswith("No faults found.\n")
        assert "batch_slurm_jobs_running" in host.run(site.command, "metrics").stdout
        # An upgrade replaces the files under the running gmond.
        host.run("sh", "-c", "echo >> /usr/lib/ganglia/modpython.so")
        assert "wrote /usr/lib/ganglia/modpython.so" in host.run(site.command, "install").stdout
        debian.shows({"batch_slurm_poll_ok": 1})
    host.run(site.command, "uninstall")
    assert host.run("ls", "/etc/ganglia/conf.d", "/usr/lib/ganglia", check=False).stdout == ""


def test_it_says_what_is_missing_on_the_real_system(host, site, debian):
    done = host.run(site.command, "install", "--backend=torque", check=False)
    assert "a service would not find pbsnodes. Fix: gmond-batch install --path" in done.stderr
    done = host.run(site.command, "install", "--demo", user="ganglia", check=False)
    assert "run this as root" in done.stderr
    host.run("sed", "-i", "s/daemonize = no/mute = yes/", debian.conf)
    assert "gmond is mute" in host.run(site.command, "install", "--demo", check=False).stderr
    host.run("sed", "-i", "/mute/d", debian.conf)
    host.overlay("/usr/include")
    host.run("rm", "/usr/include/confuse.h")
    done = host.run(site.command, "install", "--demo", check=False)
    assert "apt-get install libconfuse-dev; or do without one: " in done.stderr
    assert host.run("find", "/etc/ganglia", "-name", pyconf.NAME).stdout == ""
