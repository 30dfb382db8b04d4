"""A system's tree, for --root."""

import subprocess

from gmond_batch.ganglia import conf

#: Its interval leaves a busy machine time to poll, and doctor time to find fresh figures.
DEMO = {"demo": "yes", "backend": "slurm", "refresh_rate": 5}
PYCONF = "etc/ganglia/conf.d/batch_metrics.pyconf"
LOADER_CONF = "etc/ganglia/conf.d/modpython.conf"
LOADER = "usr/lib/ganglia/modpython.so"
MODULE = "usr/lib/ganglia/python_modules/batch_metrics.py"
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

    def run(self, verb, *flags, status=0, command=None, **env):
        done = subprocess.run(
            [command or self.site.command, verb, "--root", self.root, *flags],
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


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


class Doctor:
    def __init__(self, host, site, gmond):
        self._host = host
        self._argv = [site.command, "doctor", "--gmond-conf", gmond.conf]
        #: All that it printed last.
        self.said = ""

    def __call__(self, *flags):
        """Each fault with its fix."""
        done = self._host.run(*self._argv, *flags, check=False)
        self.said, found = done.stdout, done.stdout.split("FAULT ")[1:]
        assert (done.returncode, done.stderr) == (bool(found), "")
        return [" ".join(" ".join(fault.splitlines()[:2]).split()) for fault in found]
