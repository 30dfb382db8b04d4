"""A collector that answers as fixtures/usage/gracc-replies.txt shows GRACC to.

As a script, `collector.py PORT FOLDER` appends each record that it stores to FOLDER/received.
"""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

from lxml import etree

RECORD = re.compile(r"<JobUsageRecord.*?</JobUsageRecord>", re.DOTALL)
UNREADABLE = 400, b"Error handling request: error unmarshalling xml"
UNAVAILABLE = 503, b"Service unavailable right now"


def field(record, tag):
    return etree.fromstring(record).findtext(f".//{{*}}{tag}")


def gracc(path, form):
    """The status and text of GRACC's reply."""
    if path != "/gratia-servlets/rmi":
        return 404, b"404 page not found\n"
    if "from" not in form:
        return 400, b'Error handling request: missing key "from"'
    if form.get("command") != "multiupdate":
        return 400, b"Error handling request: unknown command"
    try:
        root = etree.fromstring(form["arg1"].encode())
    except etree.XMLSyntaxError:
        return UNREADABLE
    zoneless = any(not end.text.endswith("Z") for end in root.iter("{*}EndTime"))
    return UNREADABLE if root.tag != "RecordEnvelope" or zoneless else (200, b"OK")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        form = {name: values[0] for name, values in parse_qs(body.decode()).items()}
        self.server.forms.append(form)
        reply = self.server.answer(form) or gracc(self.path, form)
        if reply in ((200, b"OK"), "store and hang up"):
            self.server.store(RECORD.findall(form["arg1"]))
        if isinstance(reply, tuple):
            reply = b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%b" % (
                reply[0],
                len(reply[1]),
                reply[1],
            )
        else:
            self.close_connection = True
        if isinstance(reply, bytes):
            self.wfile.write(reply)


class Collector(ThreadingHTTPServer):
    def __init__(self, port=0, tls=None):
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.forms, self.records = [], []
        self.store = self.records.extend
        #: May give another reply to a form: (status, text), raw bytes, or "store and hang up".
        self.answer = lambda form: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Tests kill the client."""

    @property
    def jobs(self):
        return [int(field(record, "LocalJobId")) for record in self.records]


if __name__ == "__main__":
    collector = Collector(int(sys.argv[1]))
    with open(Path(sys.argv[2], "received"), "ab", buffering=0) as received:
        collector.store = lambda records: received.write(json.dumps(records).encode() + b"\n")
        Path(sys.argv[2], "listening").touch()
        collector.serve_forever()
