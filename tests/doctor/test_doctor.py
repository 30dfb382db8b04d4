"""Each of doctor's checks, with its fault. Hidden jobs and a missing environment need a real
scheduler, and are in its tests."""

import os
import shutil
import signal

from gmond_batch import __version__
from gmond_batch.runner import recording
from tests.lab.ganglia import Gmetad, Gmond
from tests.setup.support import DEMO, edit
from tests.support import FIXTURES, stand_in, wait_for


def test_gmond_is_not_running_and_then_all_is_well(gmond, doctor):
    (fault,) = doctor()
    assert fault.startswith("cannot connect to 127.0.0.1:8649: Connection refused fix: ")
    gmond.start().shows({"batch_slurm_poll_ok": 1, "batch_slurm_users_active": 4})
    assert doctor() == []
    assert "note  the lines below are about the module\n" in doctor.said


def test_no_loader(gmond, doctor):
    (gmond.conf_d / "modpython.conf").unlink()
    fix = f"gmond-batch install --gmond-conf {gmond.conf}"
    assert doctor()[0] == f"gmond has no Python loader fix: {fix}"


def test_conf_d_is_not_included(gmond, doctor):
    edit(gmond.conf, "include", "# include")
    assert f"fix: echo 'include (\"{gmond.conf_d}/*.conf\")' >> {gmond.conf}" in doctor()[0]


def test_an_older_module(gmond, doctor):
    edit(gmond.folder / "modules/batch_metrics.py", "import os\n", "import os  # changed\n")
    assert "is older than this package's module" in doctor()[0]


def test_nothing_is_collected(gmond, doctor):
    edit(gmond.conf_d / "batch_metrics.pyconf", 'name = "batch_" ', 'name = "other" ')
    assert doctor()[0].startswith("gmond collects no batch_*")


def test_a_misspelt_setting(site, gmond, doctor):
    gmond.add_module(site, **DEMO, timout=1)
    assert doctor()[0].startswith("unknown setting 'timout' (did you mean timeout?)")


def test_a_collector_that_gmonds_user_cannot_run(host, site, gmond, doctor):
    command = shutil.copy(site.command, host.folder)
    os.chmod(command, 0o700)
    gmond.add_module(site, **DEMO, command=command)
    assert doctor()[0].startswith(f"user ganglia cannot run {command}: Permission denied")


def test_a_scheduler_command_that_gmonds_user_cannot_run(host, site, gmond, doctor):
    program = stand_in(host.folder / "bin", "nvidia-smi", "")
    gmond.add_module(site, backend="nvidia")
    assert doctor()[0].startswith("a service would not find nvidia-smi")
    program.chmod(0o700)
    gmond.add_module(site, backend="nvidia", path=program.parent)
    assert doctor()[0].startswith(f"user ganglia may not run {program}")


def test_a_poll_slower_than_its_interval(host, site, gmond, doctor):
    xml = shutil.copy(FIXTURES / "nvidia/driver-595.xml", host.folder)
    stand_in(host.folder / "bin", "nvidia-smi", f"sleep 1.1; cat {xml}")
    gmond.add_module(site, backend="nvidia", path=host.folder / "bin")
    fix = f"gmond-batch install --gmond-conf {gmond.conf} --refresh-rate"
    assert f"longer than refresh_rate (1 s) fix: {fix}" in doctor()[0]


def test_a_mute_gmond(gmond, doctor):
    edit(gmond.conf, "daemonize = no", "mute = yes")
    assert doctor()[0].startswith("gmond is mute")


def test_no_send_channel(gmond, doctor):
    edit(gmond.conf, "udp_send_channel", "# udp_send_channel")
    assert "has no udp_send_channel" in doctor()[0]


def test_too_small_a_buffer(site, gmond, doctor):
    gmond.add_module(site, demo="yes", push="no")
    assert [fault for fault in doctor() if "buffer of 212992 bytes is too small" in fault]


def test_two_hosts_publishing_one_scheduler(host, gmond, doctor):
    gmond.start().shows({"batch_slurm_poll_ok": 1})
    metric = ["-nbatch_slurm_poll_ok", "-v1", "-tdouble", "-S127.0.0.9:login1"]
    host.run("gmetric", "-c", gmond.conf, *metric)
    wait_for(lambda: len(gmond.xml().findall(".//HOST")) == 2, "the second host")
    (fault,) = doctor()
    assert fault.startswith("slurm is published by head.lab.test and login1")


def test_compressed_xml_is_no_fault(gmond, doctor):
    edit(gmond.conf, "tcp_accept_channel {", "tcp_accept_channel { gzip_output = yes ")
    gmond.start()
    wait_for(lambda: doctor() == [], "a clean bill")


def test_a_gmond_that_listens_but_sends_to_another(host, site, gmond, doctor):
    send = "udp_send_channel { host = 127.0.0.1  port = "
    edit(gmond.conf, f"{send}8649", f"{send}8650")
    (fault,) = doctor()
    assert "fix: start the gmond that receives at 127.0.0.1 port 8650" in fault
    with Gmond(host, 8650).start() as receiver:
        gmond.start()
        receiver.shows({"batch_slurm_poll_ok": 1, "batch_slurm_users_active": 4})
        assert doctor() == []
    gmond.add_module(site, demo="yes", push="no")
    assert not [fault for fault in doctor() if "buffer" in fault]


def test_a_gmond_that_serves_no_xml_is_no_fault(gmond, doctor):
    edit(gmond.conf, "tcp_accept_channel", "# tcp_accept_channel")
    assert doctor() == []


def test_cards_are_looked_for_under_this_hosts_address(host, site, gmond, doctor):
    gmond.add_module(site).start()
    gmond.add_module(site, demo="yes", backend="nvidia", refresh_rate=5)
    metric = ["-nbatch_nvidia_poll_ok", "-v1", "-tdouble", "-S192.0.2.9:gpu2"]
    host.run("gmetric", "-c", gmond.conf, *metric)
    gmond.shows({"batch_nvidia_poll_ok": 1})
    assert doctor()[0].startswith("the metrics of nvidia are missing")
    gmond.stop()
    gmond.start().shows({"batch_nvidia_poll_ok": 1, "gpu_num": 4})
    host.run("gmetric", "-c", gmond.conf, *metric)
    wait_for(lambda: len(gmond.xml().findall(".//HOST")) == 2, "the second host")
    host.run("hostname", "public-name")
    assert doctor() == []


def test_missing_metrics(site, gmond, doctor):
    gmond.add_module(site).start()
    gmond.add_module(site, **DEMO)
    (fault,) = doctor()
    assert fault.startswith("the metrics of slurm are missing from gmond's XML fix: systemctl")


def test_stale_metrics(host, site, gmond, doctor):
    link = host.folder / "gmond-batch"
    link.symlink_to(site.command)
    gmond.add_module(site, **DEMO, command=link).start().shows({"batch_slurm_poll_ok": 1})
    link.unlink()
    os.kill(host.pids("collect")[0], signal.SIGKILL)
    gmond.shows({"batch_slurm_poll_ok": 0})
    (fault,) = doctor("--command", site.command)
    assert fault.startswith("the metrics of slurm are stale: in the running set-up its collector")


def test_a_service(host, site, gmond, doctor):
    host.overlay("/etc/systemd")
    shutil.rmtree(gmond.conf_d)
    flags = ["--demo", "--backend=slurm", "--refresh-rate=5", "--gmond-conf", gmond.conf]
    host.run(site.command, "install", "--service", *flags)
    gmond.start()
    assert "missing from gmond's XML fix: systemctl restart gmond-batch" in doctor()[0]
    unit = host.run("cat", "/etc/systemd/system/gmond-batch.service").stdout
    command = unit.partition("ExecStart=")[2].splitlines()[0].split()
    host.spawn(*command, user="ganglia", log=host.folder / "run.log")
    gmond.shows({"batch_slurm_users_active": 4})
    assert doctor() == []


def test_a_service_with_a_textfile(host, site, gmond, doctor):
    host.overlay("/etc/systemd")
    shutil.rmtree(gmond.conf_d)
    (folder := host.folder / "exporter").mkdir()
    flags = ["--demo", "--no-push", "--textfile", folder / "batch.prom"]
    refusal = host.run(site.command, "install", "--service", *flags, check=False).stderr
    assert f"cannot write the textfile in {folder}. Fix: setfacl -m u:ganglia:rwx" in refusal
    shutil.chown(folder, group="ganglia")
    folder.chmod(0o775)
    host.run(site.command, "install", "--service", *flags)
    assert "batch.prom is missing or stale fix: systemctl restart gmond-batch" in doctor()[0]
    host.run("mount", "-t", "tmpfs", "-o", "size=4k", "full", folder)
    assert "with under 1 MiB free fix: make room there" in doctor()[0]
    host.run("umount", folder)
    host.spawn(site.command, "run", *flags, user="ganglia", log=host.folder / "run.log")
    wait_for((folder / "batch.prom").exists, "the textfile")
    assert doctor() == []
    assert (
        host.run(site.command, "doctor", user="nobody", check=False).stdout.count("textfile") == 0
    )
    folder.chmod(0o755)
    assert "cannot write the textfile" in doctor()[0]


def test_each_line_says_whether_it_is_about_the_module_or_the_service(host, site, gmond, doctor):
    host.overlay("/etc/systemd")
    flags = ["--demo", "--backend=nvidia", "--gmond-conf", gmond.conf]
    host.run(site.command, "install", "--service", *flags)
    gmond.start().shows({"batch_slurm_poll_ok": 1, "batch_slurm_users_active": 4})
    (fault,) = doctor()
    assert fault.startswith("service: the metrics of nvidia are missing")
    assert "ok    module: gmond shows slurm under" in doctor.said


def test_what_another_user_can_write(gmond, doctor):
    module = gmond.folder / "modules/batch_metrics.py"
    shutil.chown(module, "ganglia")
    assert doctor()[0] == (
        f"user ganglia can write {module}, and gmond loads what is there as root "
        f"fix: chown root {module} && chmod go-w {module}"
    )


def test_a_state_folder_that_is_another_users(host, site, gmond, doctor):
    folder = host.folder / "state"
    gmond.add_module(site, **DEMO, state_dir=folder)
    assert doctor()[0].endswith(f"fix: install -d -m 700 -o ganglia {folder}")
    folder.mkdir()
    assert doctor()[0].startswith(f"the collector keeps no state, as {folder} is not user ganglia")


def test_gpu_nodes_without_a_host_are_listed(host, site, gmond, doctor):
    replayed = shutil.copytree(FIXTURES / "slurm-22.05", host.folder / "recording")
    gmond.add_module(site, replay=replayed, refresh_rate=5).start()
    host.run("gmetric", "-c", gmond.conf, "-ngpu_num", "-v4", "-tdouble", "-S127.0.0.9:NODE010.x.y")
    with Gmetad(gmond).start() as gmetad:
        gmetad.shows({"gpu_num": 4, "batch_slurm_users_active": 4})
        assert doctor() == []
        (fault,) = doctor("--gmetad=localhost")
    assert fault.startswith("the GPUs of node009, node011, node012 cannot be judged: ")


def test_nodes_in_another_ganglia_cluster_suggest_its_name(host, site, gmond, doctor):
    replayed = shutil.copytree(FIXTURES / "slurm-22.05", host.folder / "recording")
    gmond.add_module(site, replay=replayed, refresh_rate=5).start()
    with Gmond(host, 8659, "gpu nodes") as nodes:
        nodes.conf.write_text(nodes.conf.read_text() + "globals { override_hostname = other }")
        nodes.start()
        host.run("gmetric", "-c", nodes.conf, "-ngpu_num", "-v4", "-tdouble", "-S127.0.0.9:node010")
        with Gmetad(gmond, nodes).start() as gmetad:
            gmetad.shows({"gpu_num": 4, "batch_slurm_users_active": 4})
            doctor("--gmetad=localhost")
    assert "--ganglia-clusters 'gpu nodes'\n" in doctor.said


def test_a_local_gmetad_is_chosen_and_the_archive_is_prepared(host, site, gmond, doctor):
    def install(*flags):
        return host.run(site.command, "install", "--gmond-conf", gmond.conf, *flags).stdout

    host.overlay("/var/lib")
    gmond.add_module(site, backend="torque", path=torque_commands(host.folder), refresh_rate=30)
    assert "gmetad" not in install()
    with Gmetad(gmond).start():
        doctor()
        assert f"{gmond.conf} --gmetad localhost\n" in doctor.said
        assert "chose gmetad = localhost" in install()
        owner = host.run("stat", "-c", "%U %a", "/var/lib/gmond-batch").stdout
        assert owner == "ganglia 755\n"
        host.run("chown", "root", "/var/lib/gmond-batch")
        assert [fault for fault in doctor() if "fix: chown ganglia /var/lib/gmond-batch" in fault]
        host.run("tee", "/var/lib/gmond-batch/archive.sqlite", input="no database")
        assert [fault for fault in doctor() if "torque: archive: " in fault and "backup" in fault]
        said = install("--archive=/var/lib/archive.sqlite")
        assert ("a new folder" in said, "chown ganglia" in said) == (True, False)
        install("--archive=off")
        assert not [fault for fault in doctor() if "archive" in fault]
        install("--gmetad=", "--archive=")
        assert install().endswith("Nothing changed.\n")
    said = host.run(site.command, "uninstall", "--gmond-conf", gmond.conf).stdout
    assert "left behind: the archive" in said
    host.run("test", "-f", "/var/lib/gmond-batch/archive.sqlite")


def test_a_collector_that_still_runs_with_old_settings(host, site, gmond, doctor):
    gmond.start().shows({"batch_slurm_poll_ok": 1, "batch_slurm_users_active": 4})
    wait_for(lambda: doctor() == [], "a clean bill")
    install = [site.command, "install", "--gmond-conf", gmond.conf]
    assert "is running" not in host.run(*install).stdout
    host.run(*install, "--top-users=3")
    assert "has other settings; to put this install to work: " in host.run(*install).stdout
    (fault,) = doctor()
    assert fault.endswith(") has other settings fix: systemctl restart ganglia-monitor")


def test_a_collector_of_a_release_that_does_not_announce_itself(host, site, gmond, doctor):
    script = "from gmond_batch.collector.claim import Claims; import time; "
    script += "claims = Claims(); claims.take('slurm'); print(flush=True); time.sleep(600)"
    host.spawn(site.bin / "python", "-c", script, log=host.folder / "old.log")
    wait_for((host.folder / "old.log").read_text, "the claim")
    assert f") is not release {__version__} fix: systemctl restart" in doctor()[-1]


def torque_commands(folder, delay=0):
    """Stand-ins that give the demo's replies."""
    demo = shutil.copytree(recording.DEMO / "torque", folder / "replies")
    stand_in(folder / "bin", "pbsnodes", f"sleep {delay}; cat {demo}/pbsnodes-x.xml")
    replies = {"-B": "qstat-B-f.txt", "-Q": "qstat-Q-f-1.txt", "-x": "qstat-t-x.xml"}
    cases = " ".join(f"*{flag}*) cat {demo}/{file};;" for flag, file in replies.items())
    return stand_in(folder / "bin", "qstat", f'case "$*" in {cases} esac').parent


def test_a_slow_controller_is_blamed(host, site, gmond, doctor):
    gmond.add_module(site, backend="torque", path=torque_commands(host.folder, 4), startup_wait=0)
    assert doctor()[0].startswith("the controller of torque is slow: a poll took ")
    assert "refresh-rate" not in doctor.said


def test_each_failed_part_has_its_remedy(host, site, gmond, doctor):
    gmond.add_module(site, backend="torque", path=torque_commands(host.folder), refresh_rate=30)
    maui, gmetad = doctor("--maui-file=/nonesuch", "--gmetad=localhost")[:2]
    assert maui.startswith("torque: Maui: cannot read /nonesuch")
    assert maui.endswith("fix: make ganglia a Maui ADMIN3, or keep a fresh maui_file")
    assert gmetad.startswith("torque: gmetad: cannot connect to localhost:8651")
    assert "fix: start gmetad" in gmetad


def test_the_modules_port_and_textfile(host, site, gmond, doctor):
    (folder := host.folder / "exporter").mkdir()
    shutil.chown(folder, "ganglia")
    gmond.add_module(site, **DEMO, listen=":9780", textfile=folder / "batch.prom")
    textfile, port, _ = doctor()
    assert textfile.endswith(
        "batch.prom is missing or stale fix: systemctl restart ganglia-monitor"
    )
    assert port.startswith("cannot read /metrics at :9780: Connection refused")
    gmond.start().shows({"batch_slurm_poll_ok": 1, "batch_slurm_users_active": 4})
    wait_for((folder / "batch.prom").exists, "the textfile")
    assert doctor() == []
    assert "does not serve our figures" in doctor("--listen=127.0.0.1:8649")[0]
