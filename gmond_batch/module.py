"""The file that gmond loads, as python_modules/batch_metrics.py.

A worker thread keeps the figures of a child process, the collector, in a locked cache. The child
does all the work, so no scheduler can stall, bloat or crash gmond. Run directly, this file prints
its metrics in a loop and takes settings as flags:

    python module.py --backend slurm --refresh-rate 10
    python module.py --demo

It runs on Python 2.7 and on 3.6 and later, with the standard library alone.
"""

from __future__ import absolute_import, print_function

import errno
import grp
import json
import os
import pwd
import re
import select
import socket
import subprocess
import sys
import threading
import time

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

    Message = Dict[str, Any]

#: The version of the lines exchanged with the collector. gmond keeps this file loaded through an
#: upgrade, so every later collector must speak it.
PROTOCOL = 1
COLLECTOR_OK = "batch_collector_ok"
UNKNOWN = float("nan")
PREFIXES = ["/opt/gmond-batch", "/usr/local", "/usr", sys.prefix]
#: Seconds of silence that end a collector, until it names its own figure.
PATIENCE = 30.0
LONGEST_BACKOFF = 30.0
LONGEST_LINE = 32 << 20
#: A duration, and the spellings of each unit by its seconds, as in system/durations.py.
DURATION = r"([0-9]{1,12}(?:\.[0-9]{1,12})?|\.[0-9]{1,12}) ?([a-z]*)$"
DURATION_UNITS = {
    1: ["", "s", "sec", "secs", "second", "seconds"],
    60: ["m", "min", "mins", "minute", "minutes"],
    3600: ["h", "hr", "hrs", "hour", "hours"],
    86400: ["d", "day", "days"],
    604800: ["w", "week", "weeks"],
}
SEVERITIES = {"error": 3, "warning": 4, "info": 6, "debug": 7}

_worker = None  # type: Optional[Worker]


# gmond's interface. An exception that escaped would publish a 0, or end gmond.


def metric_init(params):
    # type: (Dict[str, str]) -> List[Message]
    global _worker
    try:
        metric_cleanup()
        _worker = None
        params = {name.strip().lower(): str(text).strip() for name, text in params.items()}
        if not any(map(params.get, ["backend", "sgeroot", "replay"])) and not is_demo(params):
            log("error", "nothing is polled: set `backend` in batch_metrics.pyconf")
            return []
        _worker = Worker(with_gmond_conf(params))
        return _worker.start(seconds(params.get("startup_wait"), 5))
    except BaseException as error:
        log("error", "cannot start: %r" % (error,))
        return []


def metric_handler(name):
    # type: (str) -> Any
    try:
        return _worker.callback(name) if _worker else UNKNOWN
    except BaseException:
        return UNKNOWN


def metric_cleanup():
    # type: () -> None
    # It must not wait: a pause here makes gmond 3.7.2 crash on its way out.
    try:
        if _worker:
            _worker.stop()
    except BaseException:
        pass


class Cache(object):
    """The latest figures, each good until a time on our own clock."""

    def __init__(self):
        # type: () -> None
        self._lock = threading.Lock()
        self._entries = {}  # type: Dict[str, Tuple[Any, float]]
        self._owned = {}  # type: Dict[str, List[str]]

    def names(self):
        # type: () -> List[str]
        with self._lock:
            entries = self._entries
        return sorted(entries)

    def read(self, name):
        # type: (str) -> Any
        """Return a metric's value, or None if it is not known."""
        with self._lock:
            entry = self._entries.get(name)
        if entry and name.endswith("_poll_age"):
            return int(clock() - entry[0])
        if entry and clock() < entry[1]:
            return entry[0]
        return 0 if name == COLLECTOR_OK or name.endswith("_poll_ok") else None

    def note_collector(self, until):
        # type: (float) -> None
        self._swap({COLLECTOR_OK: (1, until)})

    def note_result(self, result):
        # type: (Message) -> None
        backend, forever = result["backend"], float("inf")
        ended = clock() - result["age"]
        until = ended + result["lifetime"]
        fresh = {"batch_%s_poll_ok" % backend: (int(result["ok"]), until)}  # type: Dict[str, Any]
        if result["ok"]:
            fresh["batch_%s_poll_age" % backend] = (ended, forever)
            fresh.update((name, (value, forever)) for name, value in result["health"].items())
        if result["values"] is None:  # The poll failed, so the last values stand.
            self._swap(fresh)
        else:
            fresh.update((name, (value, until)) for name, value in result["values"].items())
            self._swap(fresh, self._owned.get(backend))
            self._owned[backend] = list(result["values"])

    def _swap(self, fresh, outdated=None):
        # type: (Dict[str, Tuple[Any, float]], Optional[List[str]]) -> None
        entries = dict(self._entries)
        for name in outdated or ():
            entries.pop(name, None)
        entries.update(fresh)
        with self._lock:
            self._entries = entries


class Worker(object):
    """The thread that keeps a collector running and its figures in the cache."""

    def __init__(self, params, terminal=False):
        # type: (Dict[str, str], bool) -> None
        self.cache = Cache()
        self.thread = threading.Thread(target=self._work, name="batch_metrics")
        self.thread.daemon = True
        self._params = params
        self._terminal = terminal
        self._collector = None  # type: Optional[Collector]
        self._offer = None  # type: Optional[List[Message]]
        self._types = {}  # type: Dict[str, str]
        self._complaint = ""
        self._settled = self._called = self._stopped = False

    def start(self, wait):
        # type: (float) -> List[Message]
        """Start, and return gmond's descriptors for what the first poll gave within `wait`."""
        self.thread.start()
        deadline = clock() + wait
        # Not an Event: most Pythons time those by the wall clock, which can step.
        while not self._settled and clock() < deadline:
            pause(0.02)
        offer = self._offer
        if offer is None:
            offer = [flag("batch_%s_poll_ok" % b, "the last poll succeeded") for b in self._named()]
        metrics = [flag(COLLECTOR_OK, "the collector is alive and talking")] + offer
        self._types = {metric["name"]: metric["value_type"] for metric in metrics}
        self._offer = []
        return [self._descriptor(metric) for metric in metrics]

    def callback(self, name):
        # type: (str) -> Any
        self._called = True
        value = self.cache.read(name)
        if self._types.get(name) == "string":
            return native(value or "")
        return UNKNOWN if value is None else float(value)

    def stop(self):
        # type: () -> None
        self._stopped = True
        if self._collector:
            self._collector.hang_up()

    def _named(self):
        # type: () -> List[str]
        named = self._params.get("backend", "").lower().replace(",", " ").split()
        named += ["gridengine"] if self._params.get("sgeroot") else []
        return sorted({name for name in named if re.match(r"[a-z]{1,20}$", name)})

    def _descriptor(self, metric):
        # type: (Message) -> Message
        descriptor = {native(key): native(text) for key, text in metric.items()}  # type: Message
        descriptor["call_back"] = metric_handler
        descriptor["time_max"] = max(60, int(2 * seconds(self._params.get("refresh_rate"), 30)))
        return descriptor

    def _work(self):
        # type: () -> None
        backoff = 1.0
        reap_predecessors()
        while not self._stopped:
            began = clock()
            try:
                self._listen()
            except Exception as error:
                if not self._stopped:
                    self._complain(str(error) if isinstance(error, Failure) else repr(error))
            self.cache.note_collector(0)
            self._settled = True
            if clock() - began > 2 * LONGEST_BACKOFF:
                backoff = 1.0
            if not self._stopped:
                pause(backoff)
            backoff = min(2 * backoff, LONGEST_BACKOFF)

    def _listen(self):
        # type: () -> None
        """Run one collector until it fails or we stop."""
        user = self._params.get("user")
        account = find_account(user) if user or not self._terminal else None
        collector = self._collector = Collector(find_command(self._params), account)
        try:
            collector.send({"params": self._params, "terminal": self._terminal})
            announced = False
            for message in collector.messages():
                if self._stopped:
                    return
                # Until gmond asks for a value it may be only listing metrics, beside another.
                if self._called and not announced and self._params.get("gmond_conf"):
                    collector.send({"registered": sorted(self._types)})
                    collector.relax()
                    announced = True
                if message:
                    self._take(message, collector)
        finally:
            self._collector = None
            collector.end()

    def _take(self, message, collector):
        # type: (Message, Collector) -> None
        kind = message.get("type")
        if kind == "heartbeat":
            collector.patience = message["patience"]
            self.cache.note_collector(clock() + collector.patience)
        elif kind == "log":
            log(message["level"], native(message["text"]))
        elif kind == "offer" and not self._types:
            self._offer, self._settled = message["metrics"], message["complete"]
        elif kind == "result":
            self.cache.note_result(message)
            if self._complaint:
                self._complaint = ""
                log("info", "the collector is back")

    def _complain(self, complaint):
        # type: (str) -> None
        if complaint != self._complaint:
            self._complaint = complaint
            log("error", complaint)


class Failure(Exception):
    """The collector could not be started, or was lost."""


class Collector(object):
    """The child process, and the lines of JSON that go to and from it."""

    def __init__(self, command, account):
        # type: (List[str], Optional[pwd.struct_passwd]) -> None
        self.patience = PATIENCE
        self._tick = 0.2
        self._unsent = b""
        self._last_output = b""
        env = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
        if account:
            env.update(HOME=account.pw_dir, USER=account.pw_name, LOGNAME=account.pw_name)
        try:
            self._process = subprocess.Popen(
                command + ["collect"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                close_fds=True,
                env=env,
                preexec_fn=leave_root(account),
            )
        except OSError as error:
            who = " as user %s" % account.pw_name if account else ""
            raise Failure("cannot run %s%s: %s" % (command[0], who, error.strerror))
        self._stdin = self._process.stdin  # type: Any
        self._stdout = self._process.stdout  # type: Any

    def send(self, message):
        # type: (Message) -> None
        self._unsent += json.dumps(dict(message, protocol=PROTOCOL)).encode() + b"\n"

    def relax(self):
        # type: () -> None
        """Wake less often, now that nothing more will be sent."""
        self._tick = 2.0

    def messages(self):
        # type: () -> Iterator[Optional[Message]]
        """Yield each message, and None at every tick. Raise Failure when the collector is lost."""
        heard, unread, noise = clock(), b"", 0
        while True:
            data = self._exchange()
            lines = (unread + data).split(b"\n") if b"\n" in data else [unread + data]
            unread = lines.pop()
            for line in lines:
                message = self._parse(line)
                noise = 0 if message else noise + len(line) + 1
                if message:
                    heard = clock()
                    yield message
            if len(unread) > (LONGEST_LINE if unread[:1] == b"{" else 1 << 16) or noise > 1 << 16:
                raise Failure("the collector's output is garbled; is `command` gmond-batch?")
            if clock() - heard > self.patience:
                raise Failure("the collector was silent for %g s" % self.patience)
            yield None

    def hang_up(self):
        # type: () -> None
        """Close the collector's input, upon which it ends together with its commands."""
        self._stdin.close()

    def end(self):
        # type: () -> None
        self.hang_up()
        if not self._has_ended(1):
            try:
                self._process.kill()
            except OSError:  # It runs as another user than gmond now does.
                pass
            self._has_ended(1)
        self._stdout.close()

    def _exchange(self):
        # type: () -> bytes
        """Write what the collector can take without blocking us, and read what it has said."""
        poller = select.poll()
        poller.register(self._stdout, select.POLLIN)
        if self._unsent:
            poller.register(self._stdin, select.POLLOUT)
        try:
            ready = dict(poller.poll(1000 * self._tick))
            if self._stdout.fileno() in ready:
                data = os.read(self._stdout.fileno(), 1 << 16)
                if not data:
                    raise Failure(self._exit_reason())
                return data
            if ready:
                written = os.write(self._stdin.fileno(), self._unsent[: select.PIPE_BUF])
                self._unsent = self._unsent[written:]
        except (OSError, select.error) as error:
            if error.args[0] == errno.EPIPE:
                self._unsent = b""
            elif error.args[0] != errno.EINTR:
                raise
        return b""

    def _parse(self, line):
        # type: (bytes) -> Optional[Message]
        try:
            message = json.loads(line.decode("utf-8"))
        except ValueError:
            message = None
        if isinstance(message, dict) and message.get("protocol") == PROTOCOL:
            return message
        self._last_output = line.strip()[:500] or self._last_output
        return None

    def _exit_reason(self):
        # type: () -> str
        status = self._process.returncode if self._has_ended(1) else 0
        how = "died of signal %d" % -status if status < 0 else "ended with status %d" % status
        words = native(re.sub(b"[^ -~]", b"?", self._last_output).decode())
        return "the collector %s%s" % (how, words and ": " + words)

    def _has_ended(self, wait):
        # type: (float) -> bool
        deadline = clock() + wait
        while self._process.poll() is None and clock() < deadline:
            pause(0.02)
        return self._process.returncode is not None


def find_command(params):
    # type: (Dict[str, str]) -> List[str]
    if params.get("command"):
        return [params["command"]]
    package = os.path.dirname(os.path.abspath(__file__))
    if os.path.exists(package + "/collector") and sys.version_info >= (3, 9) and not gmond_argv():
        # Inside gmond, sys.executable is only a guess.
        launch = "import sys; sys.path[0] = %r; import gmond_batch.__main__"
        return [sys.executable, "-c", launch % os.path.dirname(package)]
    folders = params.get("path", "").split(":") + os.environ.get("PATH", "").split(":")
    for folder in folders + [prefix + "/bin" for prefix in PREFIXES]:
        if os.path.isabs(folder) and os.path.isfile(folder + "/gmond-batch"):
            return [folder + "/gmond-batch"]
    raise Failure("cannot find gmond-batch; set `command` in batch_metrics.pyconf to its path")


def find_account(user):
    # type: (Optional[str]) -> Optional[pwd.struct_passwd]
    """Find the user that the collector must become. gmond starts its modules as root."""
    if os.geteuid() != 0:
        return None
    for name in [user] if user else ["ganglia", "nobody"]:
        try:
            return pwd.getpwnam(name)
        except KeyError:
            pass
    raise Failure("user: there is no user %r" % (user or "nobody"))


def leave_root(account):
    # type: (Optional[pwd.struct_passwd]) -> Callable[[], None]
    """Return what the child runs before exec. Groups are looked up now, as that is unsafe there."""
    groups = []  # type: List[int]
    if account and hasattr(os, "getgrouplist"):
        groups = os.getgrouplist(account.pw_name, account.pw_gid)
    elif account:
        groups = [group.gr_gid for group in grp.getgrall() if account.pw_name in group.gr_mem]

    def prepare():
        # type: () -> None
        os.setsid()
        if account and os.geteuid() == 0:
            os.setgroups(groups)
            os.setgid(account.pw_gid)
            os.setuid(account.pw_uid)

    return prepare


def reap_predecessors():
    # type: () -> None
    """Reap the collector from before a reload, which would stay a zombie."""
    try:
        with open("/proc/self/task/%d/children" % os.getpid()) as file:
            children = file.read().split() if gmond_argv() else []
        for pid in children:
            with open("/proc/%s/comm" % pid) as file:
                ours = file.read() == "gmond-batch\n"
            deadline = clock() + 2
            while ours and not os.waitpid(int(pid), os.WNOHANG)[0] and clock() < deadline:
                pause(0.02)
    except (EnvironmentError, ValueError):
        pass


def gmond_argv():
    # type: () -> List[str]
    """Return this process's command line, if the process is gmond."""
    try:
        with open("/proc/self/cmdline") as file:
            argv = file.read().split("\0")
    except (EnvironmentError, ValueError):
        return []
    return argv if os.path.basename(argv[0]).startswith("gmond") else []


def with_gmond_conf(params):
    # type: (Dict[str, str]) -> Dict[str, str]
    """Name our gmond's configuration, whose channels the collector sends to.

    In any other program there is none, and so nothing is sent.
    """
    argv = gmond_argv()
    if params.get("gmond_conf") or not argv:
        return params
    match = re.search("\0(?:-[a-z]*?c\0?|--c[a-z]*[=\0])([^\0]+)", "\0".join(argv))
    path = match.group(1) if match else "/etc/ganglia/gmond.conf"
    if not os.path.exists(path):  # A daemon has left the folder that it was started in.
        path = os.path.join(os.environ.get("PWD", "/"), path)
    return dict(params, gmond_conf=os.path.abspath(path))


def flag(name, meaning):
    # type: (str, str) -> Message
    return {
        "name": name,
        "description": "1 if " + meaning,
        "value_type": "double",
        "format": "%.0f",
        "units": "",
        "slope": "both",
        "groups": "batch",
    }


def is_demo(params):
    # type: (Dict[str, str]) -> bool
    return params.get("demo", "").lower() in ("yes", "true", "on", "1")


def seconds(text, default):
    # type: (Optional[str], float) -> float
    """Parse a duration as the collector does. It reports a bad one, so here the default will do."""
    match = re.match(DURATION, (text or "").strip().lower())
    for length, spellings in DURATION_UNITS.items():
        if match and match.group(2) in spellings:
            duration = float(match.group(1)) * length
            return duration if duration <= 86400 else default
    return default


def clock():
    # type: () -> float
    """Return the seconds on a clock that never steps."""
    return time.monotonic() if hasattr(time, "monotonic") else os.times()[4]


def pause(span):
    # type: (float) -> None
    """Sleep with select, since time.sleep fails under libfaketime."""
    try:
        select.select([], [], [], span)
    except select.error:  # Python 2 was interrupted by a signal for gmond.
        pass


def native(text):
    # type: (Any) -> str
    """Convert to `str`, since Python 2's loader refuses the `unicode` that json returns."""
    return text if isinstance(text, str) else str(text.encode("utf-8"))


def log(level, text):
    # type: (str, str) -> None
    """Write to syslog, without ever waiting for it, and to the stderr that a daemon lacks."""
    line = "gmond-batch: " + text  # type: Any
    line = line if isinstance(line, bytes) else line.encode("utf-8", "replace")
    try:
        if not os.environ.get("JOURNAL_STREAM"):  # There it would be logged twice.
            os.write(2, line + b"\n")
    except EnvironmentError:
        pass
    try:
        syslog = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            priority = "<%d>" % (3 << 3 | SEVERITIES.get(level, 3))  # 3 is the daemon facility.
            syslog.sendto(priority.encode() + line, socket.MSG_DONTWAIT, "/dev/log")
        finally:
            syslog.close()
    except EnvironmentError:
        pass


# Run directly


def parse_flags(words):
    # type: (List[str]) -> Dict[str, str]
    """Turn `--name value`, `--name=value`, `--switch` and `--no-switch` into params."""
    params, name = {}, None
    for word in words:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = name.replace("-", "_")
            if name.startswith("no_") and not equals:
                name, equals, value = name[3:], "=", "no"
            params[name] = value if equals else "yes"
            name = None if equals else name
        elif name:
            params[name], name = word, None
        else:
            raise Failure("%r is not a flag; try --help" % word)
    return params


def main(words):
    # type: (List[str]) -> int
    if "-h" in words or "--help" in words:
        print(__doc__)
        return 0
    os.environ.pop("JOURNAL_STREAM", None)
    try:
        _keep_printing(parse_flags(words))
    except Failure as error:
        print("gmond-batch: %s" % error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except EnvironmentError:  # Nobody reads us any more.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    return 0


def _keep_printing(params):
    # type: (Dict[str, str]) -> None
    worker = Worker(params, terminal=True)
    try:
        worker.start(seconds(params.get("timeout"), 120))
        while True:
            for name in worker.cache.names():
                value = worker.cache.read(name)
                print("%-56s %s" % (name, "nan" if value is None else value))
            print()
            sys.stdout.flush()
            pause(max(seconds(params.get("refresh_rate"), 30), 0.1))
    finally:
        # Python 2 takes its modules apart under a thread that still runs, which then complains.
        worker.stop()
        worker.thread.join(5)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
