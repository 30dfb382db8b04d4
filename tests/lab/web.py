"""Debian's ganglia-web under Debian's Apache inside a lab, and a browser to look at it."""

import csv
import math
import os
import re
import tempfile
import urllib.parse
from datetime import datetime
from pathlib import Path

import lxml.html

from tests import needs
from tests.support import wait_for

HOME = "/usr/share/ganglia-webfrontend"
CONF = "/var/lib/ganglia-web/conf"
ADDRESS = "127.0.0.1:80"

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


def fetch(lab, *urls):
    """The status and body of each."""
    done = lab.run("/usr/bin/python3", "-c", FETCH, input="\n".join(urls))
    replies = (line.split(" ") for line in done.stdout.splitlines())
    return [(int(status), bytes.fromhex(body)) for status, body in replies]


def page_at(lab, url):
    """A page's text, or "" while it is not to be had."""
    reply = lab.run("/usr/bin/python3", "-c", FETCH, input=url, check=False).stdout
    status, _, body = reply.partition(" ")
    return bytes.fromhex(body).decode() if status == "200" else ""


class Web:
    """It starts as the package ships, which is broken. `gmond-batch graphs --install` mends it.

    `rrds` is gmetad's folder, if that is not Debian's. Pass `overlay=False` in a lab that already
    has overlays on /etc, /usr and /var.
    """

    def __init__(self, lab, rrds=None, overlay=True):
        needs.require("web", "apache")
        self.lab = lab
        self.folder = Path(tempfile.mkdtemp(prefix="web-", dir=lab.folder))
        self.folder.chmod(0o755)
        self._rrds = rrds
        self._overlay = overlay
        self._process = None

    def __enter__(self):
        if self._overlay:
            self.lab.overlay(HOME, "/var/lib/ganglia-web", "/etc/apache2")
            self.lab.run("mount", "-t", "tmpfs", "-o", "mode=1733", "x", "/var/lib/php/sessions")
        if self._rrds:
            self.lab.run("mount", "--bind", self._rrds, "/var/lib/ganglia/rrds")
        # Whether Debian has done this depends on the order in which its packages were installed.
        self.lab.run("a2enconf", "-m", "javascript-common")
        # PHP would take two seconds to notice an edit, and its warnings would bury its errors.
        settings = ["ServerName localhost", "php_admin_value opcache.revalidate_freq 0"]
        settings += ["php_admin_value error_reporting 1"]
        folders = " ".join(
            f"APACHE_{name}={self.folder}" for name in ("RUN_DIR", "LOCK_DIR", "LOG_DIR")
        )
        script = (
            f". /etc/apache2/envvars; export {folders} APACHE_PID_FILE={self.folder}/pid; "
            'exec apache2 -D FOREGROUND "$@"'
        )
        options = [word for setting in settings for word in ("-c", setting)]
        # Apache signals its whole process group as it stops.
        command = ["setsid", "sh", "-c", script, "apache2", *options]
        self._process = self.lab.spawn(*command, log=self.folder / "error.log")
        probe = f": </dev/tcp/{ADDRESS.replace(':', '/')}"
        wait_for(lambda: self.lab.run("bash", "-c", probe, check=False).returncode == 0, "Apache")
        return self

    def __exit__(self, *_):
        self._process.stop()
        print((self.folder / "error.log").read_text(errors="replace")[-4000:])

    def fatal_errors(self):
        log = (self.folder / "error.log").read_text(errors="replace")
        return re.findall(r"PHP (?:Fatal|Parse) error.{,400}", log)

    def url(self, page="", **query):
        return f"http://{ADDRESS}/ganglia/{page}?{urllib.parse.urlencode(query)}"

    def fetch(self, *urls):
        return fetch(self.lab, *urls)

    def tables(self, *graph_urls):
        """What each graph's CSV button gives: by label, the value or `None` at each time."""
        return [_table(body) for _, body in self.fetch(*(f"{url}&csv=1" for url in graph_urls))]

    def latest(self, *graph_urls):
        """For each graph, the last known value of each series that has one, by label."""
        return [
            {label: known[-1] for label, column in table.items() if (known := _known(column))}
            for table in self.tables(*graph_urls)
        ]

    def browse(self, url, *flags):
        """The page as Chromium holds it once its scripts have run and its images have come."""
        profile = tempfile.mkdtemp(dir=self.folder)
        flags += ("--no-sandbox",) * (os.geteuid() == 0)
        command = [*CHROMIUM, *flags, f"--user-data-dir={profile}", "--dump-dom", url]
        return self.lab.run("env", f"HOME={profile}", *command, timeout=300).stdout

    def our_graphs(self, url, *flags):
        """The address of each of our graphs that Chromium finds on a page, by its report."""
        wait_for(lambda: b"</html>" in self.fetch(url)[0][1].lower(), "gmetad's first poll", 180)
        sources = lxml.html.fromstring(self.browse(url, *flags)).xpath("//img/@src")
        return {
            report[1]: urllib.parse.urljoin(url, source)
            for source in sources
            if (report := re.search(r"\bg=(batch_\w+)_report", source))
        }

    def shows_on_main_page(self, cluster, report, expected):
        """Wait until a graph of the main page, such as "batch_slurm_cpus", ends at these values."""
        address = self.our_graphs(self.url(c=cluster))[report]
        # Without `st`, the graph ends now and not when the page was made.
        address = re.sub(r"&st=\d+", "", address) + "&cs=-300s&ce=now"

        def shown():
            values = self.latest(address)[0]
            return {label: values.get(label) for label in expected}

        try:
            wait_for(lambda: shown() == expected, "the graph", 180)
        except TimeoutError:
            assert shown() == expected
        [(status, image)] = self.fetch(address)
        assert (status, image[:4]) == (200, b"\x89PNG")


def _table(body):
    header, *rows = list(csv.reader(body.decode().splitlines())) or [[]]
    return {
        label: {datetime.fromisoformat(row[0]).timestamp(): _value(row[index]) for row in rows}
        for index, label in enumerate(header[1:], 1)
    }


def _value(text):
    return None if math.isnan(float(text)) else float(text)


def _known(column):
    return [value for value in column.values() if value is not None]
