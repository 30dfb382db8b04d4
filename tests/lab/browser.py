"""Chromium inside a lab, steered through its DevTools pipe, which needs no network to reach."""

import base64
import json
import os
import subprocess
import tempfile

from tests.lab.web import CHROMIUM
from tests.support import wait_for

#: Chromium reads commands from descriptor 3, and answers on 4. Each message ends in a zero byte.
_ON_PIPES = 'exec "$@" --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null'


class Browser:
    def __init__(self, lab):
        self._lab = lab
        self._session = {}
        self._unread = b""
        self._commands = 0
        #: What the pages logged as errors: a failed script, or a breach of their security policy.
        self.errors = []

    def __enter__(self):
        profile = tempfile.mkdtemp(dir=self._lab.folder)
        flags = [flag for flag in CHROMIUM if "virtual-time" not in flag]
        command = ["env", f"HOME={profile}", *flags, "--no-sandbox", f"--user-data-dir={profile}"]
        self._process = subprocess.Popen(
            self._lab.argv("sh", "-c", _ON_PIPES, "sh", *command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
        )
        tab = self.command("Target.createTarget", url="about:blank")
        self._session = self.command("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Log", "Runtime", "Network"):
            self.command(f"{domain}.enable")
        self.resize(1280, 800)
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=60)

    def command(self, method, **params):
        self._commands += 1
        message = {"id": self._commands, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._read()).get("id") != self._commands:
            event = reply.get("params", {})
            if "exceptionDetails" in event or event.get("entry", {}).get("source") == "security":
                self.errors.append(event)
        return reply.get("result", {})

    def _read(self):
        while b"\0" not in self._unread:
            more = os.read(self._process.stdout.fileno(), 2**16)
            assert more, "Chromium has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def value(self, script):
        """The value of a JavaScript expression, or `None` while the page is being replaced."""
        reply = self.command(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply["result"]["description"]
        return reply.get("result", {}).get("value")

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.command("Emulation.setDeviceMetricsOverride", **size)

    def sign_in(self, user, password):
        """Send a password with each request from now on, or none if `user` is `None`."""
        pair = base64.b64encode(f"{user}:{password}".encode()).decode()
        headers = {"Authorization": f"Basic {pair}"} if user else {}
        self.command("Network.setExtraHTTPHeaders", headers=headers)

    def open(self, url):
        self._leave_by(f"location.href = {json.dumps(url)}")

    def click(self, label, within="body"):
        """Follow the first link whose text begins with the label."""
        links = f"[...document.querySelectorAll({json.dumps(f'{within} a')})]"
        link = f"{links}.find(a => a.innerText.startsWith({json.dumps(label)}))"
        assert self.value(f"{link} !== undefined"), f"no link {label!r} in:\n{self.text()}"
        self._leave_by(f"{link}.click()")

    def type(self, field, text):
        self.value(f"document.querySelector({json.dumps(field)}).focus()")
        self.command("Input.insertText", text=text)

    def search(self, text):
        self.type("[name=q]", text)
        self._leave_by("document.activeElement.form.requestSubmit()")

    def text(self, selector="body"):
        """The words of all elements that match, with single spaces."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return " ".join(self.value(f"{found}.map(each => each.innerText).join(' ')").split())

    def _leave_by(self, script):
        self.value(f"window.isLeft = true; {script}")
        has_come = "!window.isLeft && document.readyState == 'complete'"
        wait_for(lambda: self.value(has_come), "the next page", 120)
