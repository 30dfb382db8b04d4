"""Check the collector's text file, HTTP port and state folder, before and after it starts."""

from __future__ import annotations

import http.client
import os
import shlex
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from gmond_batch import limits
from gmond_batch.errors import SettingError
from gmond_batch.settings import Settings, split_address
from gmond_batch.setup import Fault, Findings
from gmond_batch.setup.trial import Trial
from gmond_batch.system.state import State

_FIRST_FREE_PORT = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")
#: The address to connect to, for each host in `listen` that means all addresses.
_LOOPBACK = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def check_purpose(settings: Settings) -> None:
    """Refuse a service with no output. The module always has the metrics that it registers."""
    if not (settings.push or settings.textfile or settings.listen):
        raise SettingError(
            "with push = no, and neither --textfile nor --listen, the service has nothing to do"
        )


def state_faults(settings: Settings, trial: Trial) -> Iterator[Fault]:
    """Yield a fault if the collector's user cannot keep its state in `state_dir`."""
    if trial.uid is None:
        return
    folder = State(settings, trial.uid).folder
    if os.path.lexists(folder):
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != trial.uid or found.st_mode & 0o022:
            yield Fault(
                f"the collector keeps no state, as {folder} is not user {trial.user}'s alone",
                "remove it, or set state_dir to a folder that is",
            )
    elif not trial.can_write_in(str(folder.parent)):
        yield Fault(
            f"user {trial.user} cannot make {folder} for the collector's state",
            f"install -d -m 700 -o {trial.user} {shlex.quote(str(folder))}",
        )


def check_port(settings: Settings, trial: Trial) -> None:
    """Refuse a port that the module's user cannot open. The service's unit gets that right."""
    port = split_address(settings.listen)[1] if settings.listen else None
    first = int(_FIRST_FREE_PORT.read_text()) if _FIRST_FREE_PORT.exists() else 1024
    if port and port < first and trial.uid != 0:
        raise Fault(f"only root can listen on port {port}", f"set listen to a port from {first} up")


def textfile_is_fresh(settings: Settings, trial: Trial, restart: str) -> Findings:
    path = settings.textfile
    trial.check_textfile(path)
    # It is written at least once an interval, even while a poll hangs.
    due = time.time() - 3 * settings.refresh_rate - 5
    if not os.path.exists(path) or os.path.getmtime(path) < due:
        folder = os.path.dirname(path)
        if os.path.isdir(folder) and shutil.disk_usage(folder).free < 2**20:
            raise Fault(f"{path} is missing or stale, with under 1 MiB free", "make room there")
        raise Fault(f"{path} is missing or stale", restart)
    yield f"{path} is fresh"


def port_serves(settings: Settings, restart: str) -> Findings:
    host, port = split_address(settings.listen)
    connection = http.client.HTTPConnection(_LOOPBACK.get(host, host), port, timeout=10)
    try:
        connection.request("GET", "/metrics")
        page = connection.getresponse().read(limits.REPLY_BYTES)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Fault(f"cannot read /metrics at {settings.listen}: {cause}", restart) from None
    except http.client.HTTPException:
        page = b""
    finally:
        connection.close()
    if b"batch_poll_ok" not in page:
        raise Fault(
            f"what answers at {settings.listen} does not serve our figures",
            f"if another program has that port, set listen to a free one; then {restart}",
        )
    yield f"/metrics is served at {settings.listen}"
