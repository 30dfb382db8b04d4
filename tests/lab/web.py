"""Debian's ganglia-web inside a lab, where it is installed, and a browser to look at it."""

import json
import os
import re
import tempfile
import textwrap
import urllib.parse

from tests import needs
from tests.support import ROOT, wait_for

HOME = "/usr/share/ganglia-webfrontend"
ADDRESS = "127.0.0.1:8080"

FETCH = """
import sys, urllib.error, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
for url in sys.stdin.read().split():
    try:
        reply = opener.open(url)
    except urllib.error.HTTPError as error:
        reply = error
    print(reply.status, reply.read().hex())
"""

CHROMIUM = [
    *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--no-proxy-server", "--hide-scrollbars", "--virtual-time-budget=10000"),
]


def manual_edits():
    """The lines that the manual tells an administrator to paste."""
    manual = (ROOT / "docs/graphs.rst").read_text()
    return textwrap.dedent(re.search(r"\.\. code:: sh\n((?:\n|    .*\n)+)", manual)[1])


class Web:
    """It starts as the package ships, which is broken; `mend` follows the manual."""

    def __init__(self, gmetad):
        needs.require("web")
        self.lab = gmetad.lab
        self.folder = gmetad.folder / "web"
        self._rrds = gmetad.rrds
        self._process = None

    def __enter__(self):
        root, sessions = self.folder / "root", self.folder / "sessions"
        root.mkdir(parents=True)
        sessions.mkdir()
        sessions.chmod(0o1777)
        (root / "ganglia").symlink_to(HOME)
        (root / "javascript").symlink_to("/usr/share/javascript")
        self.lab.overlay(HOME, "/var/lib/ganglia-web")
        self.lab.run("mount", "--bind", self._rrds, "/var/lib/ganglia/rrds")
        options = ["display_errors=0", "log_errors=1", "error_reporting=E_ERROR"]
        options += [f"session.save_path={sessions}", "opcache.enable=0"]
        php = ["php", *(f"-d{option}" for option in options), "-q", "-S", ADDRESS, "-t", root]
        self._process = self.lab.spawn(*php, log=self.folder / "log", user="www-data")
        probe = f": </dev/tcp/{ADDRESS.replace(':', '/')}"
        wait_for(lambda: self.lab.run("bash", "-c", probe, check=False).returncode == 0, "php")
        return self

    def __exit__(self, *_):
        self._process.stop()
        print((self.folder / "log").read_text(errors="replace")[-4000:])

    def mend(self):
        self.lab.run("sh", "-e", input=manual_edits())

    def url(self, page="", **query):
        return f"http://{ADDRESS}/ganglia/{page}?{urllib.parse.urlencode(query)}"

    def fetch(self, *urls):
        """The status and body of each."""
        done = self.lab.run("/usr/bin/python3", "-c", FETCH, input="\n".join(urls))
        replies = (line.split(" ") for line in done.stdout.splitlines())
        return [(int(status), bytes.fromhex(body)) for status, body in replies]

    def history(self, *graph_urls):
        """For each graph, the known values of each series that has any, by label."""
        return [_history(body) for _, body in self.fetch(*(f"{url}&json=1" for url in graph_urls))]

    def browse(self, url, *flags):
        """The page as Chromium holds it once its scripts have run and its images have come."""
        profile = tempfile.mkdtemp(dir=self.folder)
        flags += ("--no-sandbox",) * (os.geteuid() == 0)
        command = [*CHROMIUM, *flags, f"--user-data-dir={profile}", "--dump-dom", url]
        return self.lab.run("env", f"HOME={profile}", *command, timeout=300).stdout


def _history(body):
    found = {}
    for series in json.loads(body or "null") or ():
        known = [value for value, _ in series.get("datapoints", ()) if value != "NaN"]
        if known:
            found[series["metric_name"].strip()] = known
    return found
