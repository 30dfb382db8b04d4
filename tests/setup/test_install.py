"""install and uninstall: on trees under --root, and for real inside a lab."""

import os
import re
import shutil
import subprocess

import pytest

from gmond_batch.ganglia import pyconf
from gmond_batch.settings import SETTINGS, SWITCH, Settings, flag
from gmond_batch.setup import choose, unit
from gmond_batch.setup.layout import Layout
from tests import needs
from tests.setup.support import GMOND_CONF, LOADER, LOADER_CONF, MODULE, PYCONF, ROCKY_LOADER, UNIT
from tests.support import FIXTURES, ROOT, stand_in


def test_install_can_be_repeated_and_undone(tree):
    before = tree.files()
    assert "would write" in tree.run("install", "--backend=slurm", "--dry-run")
    assert tree.files() == before

    said = tree.run("install", "--backend=slurm")
    written = {path for path, data in tree.files().items() if data and path not in before}
    assert written == {PYCONF, LOADER_CONF, LOADER, MODULE}
    assert all(f"wrote {tree.root}/{path}" in said for path in written)
    assert "systemctl restart ganglia-monitor" in said
    assert said.endswith("\n4 files changed.\n")
    assert all(path.stat().st_mode & 0o004 for path in tree.root.rglob("*"))
    expected = {"backend": "slurm", "refresh_rate": "30", "user": "daemon"}
    assert tree.params() == {**expected, "command": str(tree.site.command)}

    said = tree.run("install")
    assert (said.count("unchanged"), "restart" in said) == (3, False)
    assert said.endswith("\nNothing changed.\n")
    assert tree.run("install", "--dry-run").endswith("\nNothing would change.\n")
    assert tree.run("install", "--top-users=1", "--dry-run").endswith("\n1 file would change.\n")
    assert "would remove" in tree.run("uninstall", "--dry-run")
    assert "its settings were: --backend=slurm" in tree.run("uninstall")
    assert tree.files() == before
    assert tree.run("uninstall") == "nothing is installed\n"


def test_flags_change_only_their_own_params(tree):
    tree.run("install", "--backend=slurm", "--top-users=3")
    file = tree.root / PYCONF
    mine = file.read_bytes().replace(b"modules {", "# Zürich\n".encode() + b"# caf\xe9\nmodules {")
    file.write_bytes(mine := mine.replace(b"\n", b"\r\n"))
    file.chmod(0o640)
    tree.run("install", "--refresh-rate=60", SLURM_CONF="/other")
    assert file.read_bytes() == mine.replace(b'"30"', b'"60"').replace(b"= 30", b"= 60")
    assert file.stat().st_mode & 0o777 == 0o640


def test_a_linked_pyconf_is_written_through_only_if_root_made_the_link(tree):
    tree.run("install", "--backend=slurm")
    link = tree.root / PYCONF
    link.symlink_to(link.rename(tree.root / "etc/kept.pyconf"))
    tree.run("install", "--top-users=3")
    assert (link.is_symlink(), tree.params()["top_users"]) == (True, "3")
    os.lchown(link, 1, 1)
    assert f"{link} is another user's symbolic link" in tree.refusal("--top-users=4")


def test_a_write_that_fails_undoes_those_before_it(tree):
    (tree.root / MODULE).mkdir(parents=True)
    assert f"cannot write {tree.root}/{MODULE}: " in tree.refusal("--backend=slurm")


def test_what_another_user_can_write_is_named(tree):
    assert "can write" not in tree.run("install", "--backend=slurm")
    (tree.root / PYCONF).chmod(0o666)
    shutil.chown(tree.root / LOADER, "nobody")
    shutil.chown((tree.root / MODULE).parent.parent, "daemon")
    (tree.root / PYCONF).parent.chmod(0o1777)
    assert set(re.findall(rf"note: (.*) can write {tree.root}/(.*), and", tree.run("install"))) == {
        ("every user", PYCONF),
        ("every user", "etc/ganglia/conf.d"),
        ("user nobody", LOADER),
        ("user daemon", "usr/lib/ganglia"),
    }
    tree.run("install", "--user=root")
    assert "nothing is tried as root, since every user can write" in tree.refusal()


def test_the_drafts_of_a_killed_run_are_cleared(tree):
    def leave_drafts(*paths):
        for path in paths:
            tree.write("{}/.{}.0a1b2c3d.draft".format(*os.path.split(path)), "half")

    tree.run("install", "--backend=slurm")
    installed = tree.files()
    leave_drafts(PYCONF, LOADER_CONF, LOADER, MODULE)
    assert tree.run("install", "--dry-run").count("would clear") == 4
    assert tree.run("install").endswith("Nothing changed.\n")
    assert tree.files() == installed
    leave_drafts(PYCONF, LOADER_CONF, LOADER, MODULE, UNIT)
    tree.run("uninstall")
    assert [path for path, data in tree.files().items() if data] == ["etc/ganglia/gmond.conf"]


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


@pytest.mark.parametrize("end", ["", "# no newline", "udp_recv_channel { acl { # open"])
def test_it_refuses_what_gmond_would_not_read(tree, end):
    tree.write("etc/ganglia/gmond.conf", GMOND_CONF.rpartition("include")[0] + end)
    fix = tree.refusal("--backend=slurm").partition("Fix: ")[2]
    subprocess.run(["sh", "-c", fix], check=True)
    assert "wrote" in tree.run("install", "--backend=slurm")
    assert tree.params()["backend"] == "slurm"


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
    tree.write(PYCONF, "modules { = }")
    assert "batch_metrics.pyconf, line 1" in tree.run("install", "--top-users=1", status=2)
    assert (tree.root / PYCONF).read_text() == "modules { = }"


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
    names = [
        name for name in SETTINGS.keys() - {"backend", "user"} if SETTINGS[name].kind is not SWITCH
    ]
    tree.run("install", *service, *(f"{flag(name)}=" for name in names))
    installed = unit.params(Layout(Settings().gmond_conf, tree.root)) if service else tree.params()
    assert Settings().with_params(installed) == Settings(
        backend=("slurm",), user="daemon", command=str(tree.site.command)
    )
    assert tree.files().keys() == first.keys()


def test_the_unit_grants_what_the_outputs_need(tree):
    needs.require("systemd")
    flags = ["--service", "--backend=slurm", "--no-push"]
    assert "the service has nothing to do" in tree.run("install", *flags, status=2)
    tree.run("install", *flags, "--listen=:9341")
    assert not re.search("ReadWrite|Ambient|StateDir", (tree.root / UNIT).read_text())
    outputs = ["--listen=:80", "--textfile=/etc/5% x/a.prom", "--state-dir=/var/lib/gmond-batch"]
    tree.run("install", "--service", *outputs)
    assert set((tree.root / UNIT).read_text().splitlines()) >= {
        'ReadWritePaths="-/etc/5%% x"',
        "StateDirectory=gmond-batch",
        "AmbientCapabilities=CAP_NET_BIND_SERVICE",
    }
    verdict = subprocess.run(["systemd-analyze", "verify", tree.root / UNIT], capture_output=True)
    assert (verdict.returncode, b"gmond-batch" in verdict.stderr) == (0, False)
    assert "already has :80" in tree.refusal("--backend=nvidia", "--listen=:80")


def test_a_unit_of_release_1_0_is_read(tree):
    tree.write(UNIT, (FIXTURES / "units/1.0.service").read_text())
    assert unit.params(Layout(Settings().gmond_conf, tree.root)) == {
        "command": "/opt/gmond-batch/bin/gmond-batch",
        "user": "ganglia",
        "backend": "slurm",
        "env": "A='50% $HOME'",
        "push": "no",
        "textfile": "/var/lib/prometheus/node-exporter/batch.prom",
    }


def test_a_bare_program_stays_and_paths_become_absolute(monkeypatch):
    monkeypatch.chdir("/usr")
    flags = {"qstat": "qstat", "pbs_python": "bin/python2", "path": "a:/b", "state_dir": "c"}
    assert choose.absolute(flags) == {
        "qstat": "qstat",
        "pbs_python": "/usr/bin/python2",
        "path": "/usr/a:/b",
        "state_dir": "/usr/c",
    }


def test_the_service_refuses_what_the_module_publishes(tree):
    tree.run("install", "--backend=slurm")
    assert "the module on this host already publishes slurm" in tree.refusal(
        "--service", "--backend=slurm"
    )


def test_install_restart_and_see(host, site, debian):
    host.run(site.command, "install", "--demo", "--backend=slurm", "--refresh-rate=5")
    with debian.start_as_daemon():
        debian.shows({"batch_slurm_jobs_running": 14, "batch_slurm_queue_debug_cpus_used": 2})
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
    done = host.run(site.command, "install", "--demo", "--listen=:80", check=False)
    assert "only root can listen on port 80" in done.stderr
    host.run("sed", "-i", "s/daemonize = no/mute = yes/", debian.conf)
    assert "gmond is mute" in host.run(site.command, "install", "--demo", check=False).stderr
    host.run("sed", "-i", "/mute/d", debian.conf)
    host.overlay("/usr/include")
    host.run("rm", "/usr/include/confuse.h")
    done = host.run(site.command, "install", "--demo", check=False)
    assert "apt-get install libconfuse-dev; or do without one: " in done.stderr
    assert host.run("find", "/etc/ganglia", "-name", pyconf.NAME).stdout == ""
