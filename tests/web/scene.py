"""A live Slurm with jobs of each kind, Ganglia beside it, and the pages behind Apache."""

import contextlib
import os
import re
import signal

from gmond_batch.readings.archive import record, store
from gmond_batch.readings.archive.store import RunKey
from gmond_batch.setup.pages import apache, unit
from tests.lab.ganglia import Gmetad, Gmond
from tests.lab.web import HOME, Web
from tests.readings.test_live import EPOCH, start_collector, steady
from tests.setup.test_pages import Server
from tests.support import wait_for

PAGES, PASSWORD = "http://127.0.0.1/batch", "word"
#: What Ganglia calls node009.
GANGLIA_HOST = "node009.example.org"
#: Apache asks for a password only if one is offered, so that one server has both kinds of visitor.
OPTIONAL_SIGN_IN = """<Location "/batch/">
    <If "-n req('Authorization')">
        AuthType Basic
        AuthName "Batch system"
        AuthUserFile /etc/apache2/batch.htpasswd
        Require valid-user
    </If>
</Location>
"""


class Scene:
    def __init__(self, slurm, site):
        self.slurm, self.site = slurm, site
        shared = slurm.folder / "shared"
        shared.mkdir(exist_ok=True)
        shared.chmod(0o777)
        self.archive = shared / "archive.sqlite"
        self.params = {"backend": "slurm", "gmetad": "127.0.0.1", "ganglia_clusters": "lab"}
        self.params["archive"] = self.archive
        self.flags = [f"--{name.replace('_', '-')}={value}" for name, value in self.params.items()]

    def submit(self, user, name, options, state):
        script = ["-D", self.slurm.home / "home", "-J", name, "--wrap", "sleep 3000"]
        done = self.slurm.run("sbatch", "--parsable", *options.split(), *script, user=user)
        number = done.stdout.strip()
        wait_for(lambda: state in self.squeue(number, "%T %r"), f"{name} to be {state}")
        return number

    def squeue(self, number, form):
        return self.slurm.run("squeue", "-ahj", number, f"-o{form}", env=EPOCH).stdout

    @contextlib.contextmanager
    def playing(self):
        slurm = self.slurm
        self._install()
        self.ended = self.submit("user1", "trained", "-pgpu -wnode009 --gres=gpu:1", "RUNNING")
        self.holder = self.submit("user2", "hoard", "-pgpu -wnode011 --gres=gpu:4 -t90", "RUNNING")
        self.waiting = self.submit("user1", "next", "-pgpu -wnode011 --gres=gpu:2", "Resources")
        self.secret = self.submit("user3", "covert", "-psecret", "RUNNING")
        slurm.run("scontrol", "update", "nodename=node003", "state=drain", "reason=bad <b>fan")
        head = Gmond(slurm, 8650, "head")
        head.add_module(self.site, gmetad_rate=2, refresh_rate=2, **self.params)
        with Gmond(slurm).start() as nodes, Gmetad(nodes, head).start() as gmetad:
            card = start_collector(slurm, self.site, GANGLIA_HOST, "10.9.0.9", "user1", steady(0))
            with head.start():
                wait_for(lambda: self._seconds_seen() >= 8, "8 s in the archive")
                self.started = int(self.squeue(self.ended, "%S"))
                slurm.run("scancel", self.ended)
            card.stop()
            with Web(slurm, gmetad.rrds, overlay=False) as self.web:
                yield self

    def _seconds_seen(self):
        key = RunKey(self.ended, int(self.squeue(self.ended, "%S")))
        found = self.archive.exists() and store.find(self.archive, "slurm", [key])
        return record.unpack(*found[key]).use().gpu_seconds_seen if found else 0

    def _install(self):
        run, command = self.slurm.run, self.site.command
        self.slurm.overlay("/etc", HOME, "/var/lib")
        # The overlay has covered the lab's own users and hosts.
        own = [self.slurm.home / "etc" / n for n in ("passwd", "group", "hosts", "nsswitch.conf")]
        run("cp", *own, "/etc")
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
        run("mkdir", "/run/lock")
        run("sacctmgr", "-i", "add", "user", "ganglia", "account=root", "adminlevel=operator")
        run(command, "graphs", "--install")
        said = run(command, "install", "--web", "--web-admins=admin1", *self.flags).stdout
        for step in re.findall("(?m)^ +(a2en.*)", said):
            run(*step.split())
        run("touch", "/etc/apache2/batch.htpasswd")
        for user in ("user1", "user2", "user3", "admin1"):
            run("htpasswd", "-b", "/etc/apache2/batch.htpasswd", user, PASSWORD)
        run("tee", apache.ACCESS_CONF, input=OPTIONAL_SIGN_IN)

    @contextlib.contextmanager
    def behind_apache(self):
        """The pages as their unit runs them. They read Slurm's settings as they start."""
        self.slurm.run("rm", "-f", unit.SOCKET)
        Server(self.slurm, self.site).start_pages()
        try:
            yield
        finally:
            for pid in self.slurm.pids("web", "--socket", unit.SOCKET):
                os.kill(pid, signal.SIGKILL)

    @contextlib.contextmanager
    def at_terminal(self, user, *flags):
        """Yields the address that the command printed, and its process."""
        log = self.slurm.folder / "terminal.log"
        log.write_text("")
        command = [self.site.command, "web", "--address=:0", *self.flags, *flags]
        process = self.slurm.spawn(*command, user=user, log=log)
        try:
            yield (
                wait_for(lambda: re.search(r"Open (\S+)\n", log.read_text()), "its address")[1],
                process,
            )
        finally:
            process.stop()

    @contextlib.contextmanager
    def private(self, what):
        self._set_private_data(what)
        try:
            yield
        finally:
            self._set_private_data("")

    def _set_private_data(self, what):
        conf = self.slurm.home / "etc/slurm.conf"
        public = re.sub("PrivateData=.*\n", "", conf.read_text())
        conf.write_text(f"{public}PrivateData={what}\n" if what else public)
        self.slurm.run("scontrol", "reconfigure")
