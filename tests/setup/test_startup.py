"""doctor, install and uninstall agree with the real gmond on whether it would start."""

import os
import shutil

import pytest

from tests.setup.support import LOADER, PYCONF, edit

OLD_MODULE = "modules { module { name = old language = python } }"
#: How a file is spoilt; gmond's words; and the remedy, at the line that begins in this way.
SPOILT = [
    (
        lambda text: text.replace("collect_every", "collect_evry", 1).encode(),
        "'collect_evry'",
        "correct line {line} of {file}",
        "collect_evry",
    ),
    (
        lambda text: text.encode("utf-8-sig"),
        "no such option '\\ufeff",
        "line 1 of {file} has a byte-order mark",
        "",
    ),
    (
        lambda text: text.encode("utf-16"),
        "no such option",
        "line 1 of {file} has the start of UTF-16",
        "",
    ),
    (
        lambda text: text.replace(" time_threshold", "\xa0time_threshold", 1).encode(),
        "no such option",
        "line {line} of {file} has a no-break space",
        "\xa0",
    ),
]


@pytest.mark.parametrize("name", ["gmond.conf", "conf.d/batch_metrics.pyconf"])
def test_doctor_shows_what_gmond_refuses(gmond, doctor, name):
    file = gmond.folder / name
    text = file.read_text()
    for spoil, words, fix, sign in SPOILT:
        file.write_bytes(spoil(text))
        line = file.read_bytes().split(sign.encode() or b"\n")[0].count(b"\n") + 1
        fault = doctor()[0]
        assert fault.startswith(f"gmond would not start: {file}:")
        assert words in fault
        assert f"fix: {fix.format(line=line, file=file)}" in fault


def test_what_gmond_meets_only_at_a_real_start(host, gmond, doctor):
    text = gmond.conf.read_text()
    binds = "bind = 127.0.0.1  bind_hostname = yes"
    faults = {
        "globals { user = nonesuch }": "there is no user 'nonesuch'",
        f"udp_send_channel {{ host = 127.0.0.1  port = 1  {binds} }}": "a udp_send_channel has",
        "tcp_accept_channel { port = 8649 }": "two tcp_accept_channels have the port 8649",
        'udp_recv_channel { port = 8650  family = "inet" }': "a channel's family is neither",
        'collection_group { metric { name_match = "batch_(.+" } }': "a name_match is broken",
    }
    for line, cause in faults.items():
        gmond.conf.write_text(text + line)
        assert host.run(*gmond.argv(), check=False).returncode == 1
        assert doctor()[0].startswith(f"gmond would not start: {cause}")


def test_a_fifo_among_gmonds_files_is_named_and_not_waited_for(gmond, doctor):
    os.mkfifo(gmond.conf_d / "x.conf")
    assert "remove that FIFO" in doctor()[0]


def test_a_last_section_that_is_left_open_is_no_fault(gmond, doctor):
    edit(gmond.conf, "tcp_accept_channel", "# tcp_accept_channel")
    with open(gmond.conf, "a") as conf:
        conf.write("tcp_accept_channel { bind = 127.0.0.1  port = 8649\n")
    gmond.start().shows({"batch_slurm_poll_ok": 1, "batch_slurm_users_active": 4})
    assert doctor() == []
    edit(gmond.conf_d / "batch_metrics.pyconf", "collect_every", "collect_evry")
    assert "fix: correct line " in doctor()[0]


def test_a_loader_that_gmond_cannot_load(host, site, gmond, doctor):
    (broken := host.folder / "modpython.so").write_text("for another system")
    edit(gmond.conf_d / "modpython.conf", str(site.loader), str(broken))
    assert doctor()[0].startswith(f"gmond says: Cannot load {broken} metric module")


def test_a_module_that_another_user_can_write_is_not_started_as_root(host, gmond, doctor):
    (witness := host.folder / "witness").touch()
    witness.chmod(0o666)
    module = gmond.folder / "modules/batch_metrics.py"
    module.write_text(
        f"import getpass\nprint(getpass.getuser(), file=open('{witness}', 'w'), flush=True)\n"
    )
    shutil.chown(module, "ganglia")
    doctor()
    assert witness.read_text() == "nobody\n"


def test_a_file_that_only_root_can_read_is_no_fault_to_others(host, site, gmond):
    (gmond.conf_d / "closed.conf").touch(0o600)
    said = host.run(site.command, "doctor", "--gmond-conf", gmond.conf, user="nobody", check=False)
    assert f"as only root can read {gmond.conf_d}/closed.conf" in said.stdout
    assert "FAULT gmond would not start" not in said.stdout


def test_install_undoes_a_change_that_would_stop_gmond(host, site, debian):
    def everything():
        return host.run("find", "/etc/ganglia", "/usr/lib/ganglia", check=False).stdout

    # Without a loader, this module does no harm.
    host.run("mkdir", "-p", "/etc/ganglia/conf.d", "/usr/lib/ganglia/python_modules")
    host.run("tee", "/usr/lib/ganglia/python_modules/old.py", input="import os; os.abort()")
    host.run("tee", "/etc/ganglia/conf.d/old.conf", input=OLD_MODULE)
    host.run("gmond", "-m", "-c", debian.conf)
    before = everything()
    done = host.run(site.command, "install", "--demo", check=False)
    assert (done.returncode, done.stdout, everything()) == (1, "", before)
    assert "nothing was changed, since gmond would not start: it ends with signal 6" in done.stderr


def test_an_open_section_that_takes_in_another_file_is_named(gmond, doctor):
    (early := gmond.folder / "early.conf").write_text("host { location = here\n")
    edit(gmond.conf, "include", f'include ("{early}")\ninclude')
    assert f"'include' fix: close the section host in {early}" in doctor()[0]


def test_no_restart_is_advised_that_would_fail(host, site, debian):
    host.run(site.command, "install", "--demo", "--backend=slurm")
    host.run("sed", "-i", "s/host_dmax/host_dmx/", debian.conf)
    before = host.run("md5sum", f"/{PYCONF}", f"/{LOADER}").stdout
    done = host.run(site.command, "install", "--top-users=2", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert (
        "no such option 'host_dmx'. Fix: correct line 5 of /etc/ganglia/gmond.conf" in done.stderr
    )
    assert host.run("md5sum", f"/{PYCONF}", f"/{LOADER}").stdout == before
    said = host.run(site.command, "uninstall").stdout
    assert (f"removed /{PYCONF}" in said, "host_dmx" in said, "systemctl" in said) == (
        True,
        True,
        False,
    )


@pytest.mark.needs("ganglia")
def test_under_root_our_own_file_is_judged(tree):
    tree.run("install", "--backend=slurm")
    edit(tree.root / PYCONF, "collect_every", "collect_evry")
    said = tree.run("install", "--top-users=2")
    assert ("no such option 'collect_evry'" in said, "systemctl" in said) == (True, False)
