"""The Debian package, on a head node with the real gmond and Slurm, and with no compiler.

The head node is a lab with overlays on the system's folders. The tests share it, and each leaves
it without the package.
"""

import os
import re
import signal
import textwrap
from pathlib import Path

import pytest

from gmond_batch import __version__
from tests import needs
from tests.lab import lab, open_folder
from tests.lab.ganglia import Gmetad, Gmond
from tests.lab.site import make_venv
from tests.lab.web import Web, page_at
from tests.packages.support import build, files_of_the_package, output
from tests.support import FIXTURES, ROOT, stand_in, wait_for

RELEASE = "5646a82"
PYCONF = "/etc/ganglia/conf.d/batch_metrics.pyconf"
ROOTS_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SERVED = {"batch_slurm_poll_ok": 1, "batch_slurm_cpus_total": 192, "batch_slurm_cpus_used": 3}

# The lab has no systemd. This starts gmond as Debian's unit does.
SYSTEMCTL = """\
[ "$*" = "restart ganglia-monitor" ] || exit 1
start-stop-daemon --stop --quiet --oknodo --retry 60 --pidfile {pid}
exec env -i PATH=/usr/sbin:/usr/bin gmond --pid-file {pid} </dev/null >>{log} 2>&1"""
# Nor has it a network, so apt must make do with what is installed.
APT_CONF = """\
APT::Get::Assume-Yes "true";
Dir::Etc::SourceList "/dev/null";
Dir::Etc::SourceParts "/dev/null";
"""
OTHER_MODULE = """\
def metric_init(params):
    return [{"name": "other", "call_back": lambda name: 7, "value_type": "uint", "format": "%u",
             "time_max": 60, "units": "", "slope": "both", "description": ""}]
"""
OTHER_PYCONF = """\
modules { module { name = "other"  language = "python" } }
collection_group { collect_every = 1  time_threshold = 1  metric { name = "other" } }
"""


class Head:
    """A root shell on the head node, and its gmond."""

    def __init__(self, slurm, folder):
        self.lab = slurm
        #: Where the shell starts: the package is in dist/ there.
        self.folder = folder
        self.gmond = Gmond(slurm)

    def shell(self, line, **options):
        environment = [f"PATH={ROOTS_PATH}", "DEBIAN_FRONTEND=noninteractive"]
        command = ["env", *environment, "bash", "-e", "-c", line]
        done = self.lab.run(*command, **{"cwd": self.folder, "timeout": 600, **options})
        return done.stdout + done.stderr

    def write(self, path, text):
        self.lab.run("tee", path, input=text)

    def prepare(self):
        # An overlay would hide the files that the lab has mounted in /etc.
        names = ("hosts", "nsswitch.conf", "passwd", "group")
        mounted = {name: self.shell(f"cat /etc/{name}") for name in names}
        self.lab.overlay("/etc", "/usr", "/var/lib", "/var/log", "/var/cache")
        for name, text in mounted.items():
            self.write(f"/etc/{name}", text)
        self.write("/etc/apt/apt.conf.d/99lab", APT_CONF)
        # Syncing, and indexing every man page, would take most of dpkg's time.
        self.write("/etc/dpkg/dpkg.cfg.d/lab", "force-unsafe-io\n")
        self.shell("rm -f /var/lib/man-db/auto-update")
        # The stock gmond.conf would multicast.
        text = self.gmond.conf.read_text().replace(str(self.gmond.folder), "/etc/ganglia")
        self.write("/etc/ganglia/gmond.conf", text.replace("daemonize = no", "daemonize = yes"))
        script = SYSTEMCTL.format(pid=self.gmond.folder / "pid", log=self.gmond.log_file)
        self.shell(f"cp {stand_in(self.lab.folder, 'systemctl', script)} /usr/local/sbin/")
        self.shell("mkdir /usr/hidden && mv /usr/bin/cc /usr/bin/*gcc* /usr/hidden")

    def restart_gmond(self):
        self.shell("systemctl restart ganglia-monitor")
        return self.served()

    def served(self):
        """gmond's values, once it has some."""
        wait_for(self.gmond.answers, "gmond to listen")
        wait_for(lambda: "load_one" in self.gmond.values(), "gmond's own metrics")
        return self.gmond.values()

    def collector(self):
        (pid,) = wait_for(lambda: self.lab.pids("gmond-batch", "collect"), "the collector")
        return pid

    def leftovers(self):
        folders = "/etc/ganglia /etc/systemd /usr/bin /usr/lib/g* /usr/lib/python3 /usr/share/g*"
        names = "-name 'gmond[-_]batch*' -o -name 'batch_metrics*' -o -name 'modpython*'"
        return self.shell(f"find {folders} -path '*webfrontend' -prune -o \\( {names} \\) -print")


@pytest.fixture(scope="module")
def deb():
    needs.require("deb", "loader")
    with open_folder() as folder:
        yield build("deb", folder / "dist")


@pytest.fixture(scope="module")
def head_node(deb):
    with lab("slurm") as slurm:
        slurm.run("sbatch", "-n3", "-D", slurm.home / "home", "--wrap", "sleep 3000", user="user1")
        # A job that is launched while the overlays hide the users is requeued.
        wait_for(lambda: slurm.pids("sleep", "3000"), "the job to start")
        head = Head(slurm, deb.parent.parent)
        head.prepare()
        yield head


@pytest.fixture
def head(head_node):
    yield head_node
    head_node.shell("dpkg --purge gmond-batch; rm -rf /etc/ganglia/conf.d /usr/lib/ganglia")


def readme_lines():
    blocks = re.findall(r"(?m)(?:^    .*\n)+", (ROOT / "README.rst").read_text())
    (block,) = (block for block in blocks if "gmond-batch graphs --install" in block)
    return textwrap.dedent(block).replace("\\\n", "").splitlines()


def later_release(deb, version):
    tree = deb.parent.parent / "later"
    output("dpkg-deb", "--raw-extract", deb, tree)
    for name in ("DEBIAN/control", "usr/share/gmond-batch/gmond_batch/__init__.py"):
        (tree / name).write_text((tree / name).read_text().replace(__version__, version))
    output("dpkg-deb", "--build", "-Znone", tree, tree.with_suffix(".deb"))
    return tree.with_suffix(".deb")


def test_lintian_has_no_complaint(deb):
    architecture = output("dpkg", "--print-architecture").strip()
    assert deb.name == f"gmond-batch_{__version__}_{architecture}.deb"
    assert output("lintian", "--allow-root", "--fail-on", "error,warning", deb) == ""


def test_it_has_every_file_of_ours(deb):
    listed = output("dpkg-deb", "--contents", deb)
    assert not [name for name in files_of_the_package() if f"gmond-batch/{name}" not in listed]


def test_its_dependencies_resolve_on_debian_13_which_has_no_ganglia(deb):
    # Fetching that suite's Slurm leaves its package lists, and the state of an empty system.
    output(ROOT / "tests/lab/fetch-slurm.sh", "trixie")
    state = Path(os.environ.get("SLURM_LAB_CACHE", "/var/cache/slurm-lab"), "trixie/apt")
    settings = {
        "Dir::Etc::sourcelist": state / "list",
        "Dir::Etc::sourceparts": "-",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": deb.parent,
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    said = output("apt-get", *options, "--simulate", "install", deb)
    installed = set(re.findall(r"(?m)^Inst (\S+)", said))
    assert {"gmond-batch", "python3.13", "python3-flask", "python3-waitress"} <= installed
    assert not installed & {"ganglia-monitor", "libpython3.11"}


@pytest.mark.needs("web", "apache")
def test_the_readmes_lines_lead_to_graphs(head):
    packages, *lines = readme_lines()
    head.shell(packages)
    assert not [name for name in head.restart_gmond() if name.startswith("batch_")]
    # As Debian ships them, the grid and the cluster have one name, and so one front page.
    gmetad = Gmetad(head.gmond, grid=head.gmond.cluster)
    with gmetad.start(), Web(head.lab, gmetad.rrds, overlay=False) as web:
        for line in lines:
            head.shell(line)
        head.served()
        head.gmond.shows(SERVED)
        web.shows_on_main_page("lab", "batch_slurm_cpus", {"Used": 3, "Free": 189})
        assert "batch_slurm_cpus" in web.our_graphs(web.url())
        assert "note  no GPU node of slurm is a host in Ganglia" in head.shell("gmond-batch doctor")


def test_it_works_with_debians_libraries(head, deb):
    head.shell(f"dpkg --install {deb}")
    assert "192" in head.shell("gmond-batch status --backend slurm")
    assert "is running" in head.shell("gmond-batch why 1 --backend slurm")
    script = "import gmond_batch.backends as b; print(b.poll('slurm').cpus_used)"
    assert head.shell(f'/usr/bin/python3 -c "{script}"') == "3\n"
    glue = "info-dynamic-pbs --backend slurm cases/glue2/scheduler.conf"
    assert "GLUE2ComputingManager" in head.shell(glue, cwd=FIXTURES / "glue")
    assert "slurm_meter" in head.shell("man slurm_meter")
    head.shell("gmond-batch install --listen 127.0.0.1:9655")
    head.restart_gmond()
    head.gmond.shows(SERVED)
    url = "http://127.0.0.1:9655/metrics"
    wait_for(lambda: 'batch_poll_ok{scheduler="slurm"} 1' in page_at(head.lab, url), "the series")


@pytest.mark.needs("git")
def test_it_takes_over_from_a_venv_of_the_first_release(head, deb):
    source = head.lab.folder / "release"
    output("git", "-C", ROOT, "archive", f"--output={source}.tar", "--prefix=release/", RELEASE)
    output("tar", "-xf", f"{source}.tar", cwd=source.parent)
    venv = make_venv(head.lab.folder / "venv", source)
    head.shell(f"""
        ln -s {venv}/bin/gmond-batch /usr/local/sbin/
        cp -a /usr/hidden/* /usr/bin
        gmond-batch install --refresh-rate 2 --top-users 3
        rm /usr/bin/cc /usr/bin/*gcc*
        echo '# Our own note.' >>{PYCONF}""")
    kept = SERVED | {"batch_slurm_user_user1_cpus_used": 3}
    head.restart_gmond()
    head.gmond.shows(kept)

    assert "/usr/bin/gmond-batch install" in head.shell(f"dpkg --install {deb}")
    said = head.shell("/usr/bin/gmond-batch install")
    removal = f"rm -r {venv} /usr/local/sbin/gmond-batch"
    assert removal in said
    head.shell(removal)
    assert head.shell("type -p gmond-batch") == "/usr/bin/gmond-batch\n"
    head.restart_gmond()
    head.gmond.shows(kept)
    assert "# Our own note." in head.shell(f"cat {PYCONF}")
    assert "--refresh-rate=2" in head.shell("gmond-batch uninstall --dry-run")


def test_an_upgrade_under_a_running_gmond_and_then_removal(head, deb):
    head.shell(f"dpkg --install {deb} && gmond-batch install --refresh-rate 1")
    head.restart_gmond()
    head.gmond.shows(SERVED)
    collector = head.collector()

    head.shell(f"dpkg --install {later_release(deb, '99.0')}")
    assert head.shell("gmond-batch --version") == "gmond-batch 99.0\n"
    head.lab.run("sbatch", "--hold", "--wrap", "true", user="user2")
    head.gmond.shows(SERVED | {"batch_slurm_pending_held": 1})
    assert head.collector() == collector
    # The module that is loaded then starts the new release's collector.
    os.kill(collector, signal.SIGKILL)
    head.lab.run("scancel", "--user=user2")
    head.gmond.shows(SERVED | {"batch_slurm_pending_held": 0})
    head.restart_gmond()
    head.gmond.shows(SERVED)

    assert "--refresh-rate=1" in head.shell("apt-get remove gmond-batch")
    assert head.leftovers() == ""
    assert not [name for name in head.restart_gmond() if name.startswith("batch_")]


def test_removal_leaves_the_loader_to_another_module(head, deb):
    head.shell(f"dpkg --install {deb} && gmond-batch install")
    head.write("/usr/lib/ganglia/python_modules/other.py", OTHER_MODULE)
    head.write("/etc/ganglia/conf.d/other.pyconf", OTHER_PYCONF)
    head.shell("dpkg --purge gmond-batch")
    head.restart_gmond()
    assert "batch_collector_ok" not in head.gmond.shows({"other": 7})
