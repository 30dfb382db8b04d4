"""Debian's gmond and gmetad inside a lab. They speak unicast on its loopback only."""

import os
import shutil
import signal
import tempfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path

from gmond_batch.ganglia import pyconf
from tests import needs
from tests.support import ROOT, wait_for

GMOND_CONF = """\
globals {{
  daemonize = no
  setuid = yes
  user = ganglia
  host_dmax = 0
  cleanup_threshold = 300
  send_metadata_interval = 0
}}
cluster {{ name = "{cluster}" }}
udp_send_channel {{ host = 127.0.0.1  port = {port} }}
udp_recv_channel {{ bind = 127.0.0.1  port = {port} }}
tcp_accept_channel {{ bind = 127.0.0.1  port = {port} }}
modules {{
  module {{ name = "core_metrics" }}
  module {{ name = "load_module"  path = "{modules}/modload.so" }}
}}
collection_group {{ collect_once = yes  time_threshold = 20  metric {{ name = "heartbeat" }} }}
collection_group {{ collect_every = 1  time_threshold = 1  metric {{ name = "load_one" }} }}
include ("{folder}/conf.d/*.conf")
"""

MODPYTHON_CONF = """\
modules {{ module {{ name = "python_module"  path = "{loader}"  params = "{folder}/modules" }} }}
include ("{folder}/conf.d/*.pyconf")
"""


class Daemon:
    """A server that answers a TCP connection with Ganglia's XML."""

    def __init__(self, lab, port):
        needs.require("ganglia")
        self.lab = lab
        self.port = port
        self.folder = Path(tempfile.mkdtemp(prefix="ganglia-", dir=lab.folder))
        self.folder.chmod(0o755)
        self.log_file = self.folder / "log"
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.stop()
        if kind and self.log_file.exists():
            print(self.log())

    def start(self):
        self.process = self.lab.spawn(*self.argv(), log=self.log_file)
        wait_for(self.answers, f"{self.argv()[0]} to listen")
        return self

    def answers(self):
        return bool(self._read().stdout)

    def stop(self):
        return self.process and self.process.stop()

    def log(self):
        return self.log_file.read_text(errors="replace")

    def xml(self):
        """Raises if the XML is not well-formed."""
        return ElementTree.fromstring(self._read().stdout)

    def metrics(self):
        """The METRIC elements that have not expired, by name."""
        return {
            metric.get("NAME"): metric
            for metric in self.xml().iterfind(".//HOST/METRIC")
            if not 0 < int(metric.get("DMAX")) < int(metric.get("TN"))
        }

    def values(self):
        return {
            name: metric.get("VAL") if metric.get("TYPE") == "string" else float(metric.get("VAL"))
            for name, metric in self.metrics().items()
        }

    def shows(self, expected, timeout=120):
        """Wait until these metrics have these values, and return all values."""
        seen = {}

        def matches():
            seen.clear()
            seen.update(self.values())
            return {name: seen.get(name) for name in expected} == expected

        try:
            wait_for(matches, "the metrics", timeout)
        except TimeoutError:
            assert {name: seen.get(name) for name in expected} == expected
        return seen

    def _read(self):
        script = f"cat </dev/tcp/127.0.0.1/{self.port}"
        return self.lab.run("bash", "-c", script, check=False, encoding=None, errors=None)


class Gmond(Daemon):
    def __init__(self, lab, port=8649, cluster="lab"):
        super().__init__(lab, port)
        self.cluster = cluster
        self.conf = self.folder / "gmond.conf"
        self.conf_d = self.folder / "conf.d"
        self.conf_d.mkdir()
        modules = next(Path("/usr/lib").glob("*/ganglia/modload.so")).parent
        self.conf.write_text(
            GMOND_CONF.format(cluster=cluster, port=port, modules=modules, folder=self.folder)
        )

    def argv(self):
        # A reload needs the full path.
        return ["/usr/sbin/gmond", "-f", "-c", self.conf]

    @property
    def pid(self):
        return self.lab.pids("gmond", "-c", self.conf)[-1]

    def start_as_daemon(self):
        """As Debian's service does it."""
        self.lab.run("sed", "-i", "s/daemonize = no/daemonize = yes/", self.conf)
        assert self.lab.spawn("gmond", "-c", self.conf, log=self.log_file).wait(60) == 0
        wait_for(self.answers, "gmond to listen")
        return self

    def stop(self):
        if self.process:
            return super().stop()
        for pid in self.lab.pids("gmond", "-c", self.conf):
            os.kill(pid, signal.SIGTERM)
        return wait_for(lambda: not self.lab.pids("gmond", "-c", self.conf), "gmond to stop")

    def add_loader(self, site):
        (self.folder / "modules").mkdir(exist_ok=True)
        text = MODPYTHON_CONF.format(loader=site.loader, folder=self.folder)
        (self.conf_d / "modpython.conf").write_text(text)
        return self

    def add_module(self, site, **params):
        """Put the module in by hand, polling and collected every second."""
        self.add_loader(site)
        shutil.copy(ROOT / "gmond_batch/module.py", self.folder / "modules/batch_metrics.py")
        params = {"command": site.command, "refresh_rate": 1, **params}
        text = (ROOT / "conf.d/batch_metrics.pyconf").read_text()
        text = pyconf.with_params(text, {name: str(value) for name, value in params.items()})
        (self.conf_d / "batch_metrics.pyconf").write_text(text)
        return self


class Gmetad(Daemon):
    def __init__(self, *gmonds, step=2, grid="unspecified"):
        super().__init__(gmonds[0].lab, 8651)
        self.rrds = self.folder / "rrds"
        self.rrds.mkdir()
        sources = "".join(f'data_source "{g.cluster}" {step} 127.0.0.1:{g.port}\n' for g in gmonds)
        self.conf = self.folder / "gmetad.conf"
        self.conf.write_text(f'{sources}gridname "{grid}"\nsetuid off\nrrd_rootdir "{self.rrds}"\n')

    def argv(self):
        return ["gmetad", "-d", "1", "-c", self.conf]
