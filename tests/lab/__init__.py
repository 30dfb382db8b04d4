"""Real servers, each in namespaces of its own with nothing but loopback."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from tests import needs
from tests.support import process_fields

HERE = Path(__file__).parent
#: The Slurms that CI runs, each with the SUITE of its lab.
SLURM_SUITES = {"22.05": "", "24.11": "trixie"}


@contextlib.contextmanager
def open_folder():
    """A scratch folder with a short path that every user can reach, unlike pytest's."""
    folder = Path(tempfile.mkdtemp(prefix="gb-", dir="/tmp"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def lab(kind, *arguments, **variables):
    """A running lab of a script in this folder. The arguments and variables are for its `up`."""
    needs.require(kind)
    with open_folder() as folder:
        running = Lab(HERE / f"{kind}.sh", folder)
        try:
            running.control("up", *arguments, **variables)
            # The collector keeps its state there.
            running.run("mount", "-t", "tmpfs", "tmpfs", "/var/tmp")
            yield running
        finally:
            running.control("down")


class Lab:
    def __init__(self, script, folder):
        self.script = script
        #: For the tests' own files. `home` is the script's.
        self.folder = folder
        self.home = folder / "lab"

    def control(self, verb, *arguments, **variables):
        argv = [self.script, verb, self.home, *map(str, arguments)]
        subprocess.run(argv, check=True, cwd="/", env=os.environ | variables)

    def argv(self, *command, user=None):
        as_user = ["runuser", "-u", user, "--"] if user else []
        return [str(word) for word in (self.script, "run", self.home, *as_user, *command)]

    def run(self, *command, user=None, check=True, timeout=120, **options):
        """Run a command inside, to its end."""
        done = subprocess.run(
            self.argv(*command, user=user),
            capture_output=True,
            timeout=timeout,
            **{"cwd": "/", "encoding": "utf-8", "errors": "replace", **options},
        )
        assert not check or done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done

    def spawn(self, *command, log, user=None):
        """Start a command inside. It ends with the lab at the latest."""
        with open(log, "ab") as output:
            return Process(
                subprocess.Popen(
                    self.argv(*command, user=user),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd="/",
                )
            )

    def pids(self, *words):
        """The lab's processes that have all these words in their command line, as we see them."""
        namespace = os.readlink(f"/proc/{(self.home / 'pid').read_text().strip()}/ns/pid")
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(process / "ns/pid") == namespace:
                    argv = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
                    if set(map(str, words)) <= {*argv, *map(os.path.basename, argv)}:
                        found.append(int(process.name))
        return sorted(found)

    @contextlib.contextmanager
    def frozen(self, *words):
        """Stop the lab's processes with that command line, for a while."""
        pids = self.pids(*words)
        assert pids, f"nothing to freeze: {words}"
        # An nsenter stops with its child, and would then never reap it.
        parents = [int(process_fields(pid)[1]) for pid in pids]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for pid in pids + parents:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)

    def overlay(self, *folders):
        """Let the lab change system folders, without touching the real ones."""
        for folder in folders:
            layers = Path(tempfile.mkdtemp(prefix="layers-", dir=self.folder))
            (layers / "upper").mkdir(mode=0o755)
            (layers / "work").mkdir()
            options = f"lowerdir={folder},upperdir={layers}/upper,workdir={layers}/work"
            self.run("mount", "-t", "overlay", "overlay", "-o", options, folder)

    def syslog(self):
        """Give the lab a /dev/log. Returns a list that fills with its messages."""
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        listener.bind(str(self.folder / "syslog"))
        (self.folder / "syslog").chmod(0o666)
        (self.folder / "dev").mkdir()
        script = """mount -t tmpfs -o mode=755 dev dev &&
            cp -a /dev/null /dev/zero /dev/random /dev/urandom /dev/fd /dev/std* dev &&
            mkdir -m 1777 dev/shm && ln -s "$PWD/syslog" dev/log && mount --move dev /dev"""
        self.run("sh", "-c", script, cwd=self.folder)
        messages = []

        def listen():
            while True:
                messages.append(listener.recv(65536).decode(errors="replace"))

        threading.Thread(target=listen, daemon=True).start()
        return messages


class Process:
    """A command in a lab. Our child is only nsenter, which waits for it."""

    def __init__(self, nsenter):
        self._nsenter = nsenter
        self.poll = nsenter.poll
        self.wait = nsenter.wait

    @property
    def pid(self):
        outer = self._nsenter.pid
        return int(Path(f"/proc/{outer}/task/{outer}/children").read_text())

    def stop(self, how=signal.SIGTERM):
        """Signal it, and return its exit status."""
        if self.poll() is None:
            with contextlib.suppress(OSError, ValueError):
                os.kill(self.pid, how)
        return self.wait(30)
