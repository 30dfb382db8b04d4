"""What gmond.conf, with its includes, says."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Optional

from gmond_batch import limits
from gmond_batch.errors import LimitError, SettingError
from gmond_batch.ganglia import syntax
from gmond_batch.ganglia.syntax import Section

MODULE = "batch_metrics"
LOADER = "python_module"
#: The kernel's default for a receive buffer.
DEFAULT_BUFFER = 212_992


class Channel(NamedTuple):
    """A `udp_send_channel`."""

    host: str
    port: int
    multicast: bool = False
    ttl: int = 1
    interface: str = ""
    bind: str = ""
    bind_hostname: bool = False


@dataclass
class GmondConf:
    path: str
    tree: Section
    #: Each pattern that is included, and the file that includes it.
    includes: dict[str, str] = field(default_factory=dict)
    #: Why an included file could not be read. gmond, which starts as root, may have read it.
    unread: list[str] = field(default_factory=list)

    @property
    def globals(self) -> Section:
        return self.tree.merged("globals")

    @property
    def cluster(self) -> str:
        return self.tree.merged("cluster").get("name", "unspecified")

    @property
    def user(self) -> Optional[str]:
        """Whom gmond becomes, if the file says."""
        return self.globals.get("user") or None if self.globals.switch("setuid", True) else None

    @property
    def spoof(self) -> Optional[str]:
        """The `address:name` that gmond reports under, if it overrides its host name."""
        name = self.globals.get("override_hostname")
        return f"{self.globals.get('override_ip', name)}:{name}" if name else None

    @property
    def channels(self) -> list[Channel]:
        return list(map(_channel, self.tree.all("udp_send_channel")))

    @property
    def buffer(self) -> Optional[int]:
        """The smallest receive buffer, or `None` if this gmond receives nothing."""
        if self.globals.switch("deaf", False):
            return None
        sizes = (c.number("buffer") or DEFAULT_BUFFER for c in self.tree.all("udp_recv_channel"))
        return min(sizes, default=None)

    @property
    def modules(self) -> dict[str, Section]:
        """The sections of the enabled modules, by name."""
        sections = [s for s in self.tree.all("modules", "module") if s.switch("enabled", True)]
        return {section.get("name"): section for section in reversed(sections)}

    @property
    def params(self) -> dict[str, str]:
        """Those of our module, if it is installed and enabled."""
        return params_of(self.modules[MODULE]) if MODULE in self.modules else {}

    def reads(self, path: str) -> bool:
        """Whether gmond would read a file there."""
        folder, name = os.path.split(os.path.normpath(path))
        return any(
            os.path.dirname(os.path.normpath(pattern)) == folder
            and fnmatchcase(name, os.path.basename(pattern))
            for pattern in self.includes
        )


def buffer_for(metrics: int) -> int:
    """The buffer for so many at once. The default holds 100, of which gmond's own take ten."""
    return (metrics + 10) * 2_100


def params_of(module: Section) -> dict[str, str]:
    return {param.title.lower(): param.get("value") for param in module.all("param")}


def under(root: Path, path: str) -> Path:
    """Where a path is when `root` stands for the top of the file system."""
    return Path(path) if root == Path("/") else root / os.path.normpath(f"/{path}").lstrip("/")


def read(path: str, root: Path = Path("/")) -> GmondConf:
    conf = GmondConf(path, Section(file=path))
    reading: list[str] = []
    budget = limits.INCLUDED_FILES

    def read_file(name: str, text: str, into: Section) -> None:
        nonlocal budget
        budget -= 1
        if len(reading) > limits.INCLUDE_DEPTH:
            raise LimitError(f"{name} is included more than {limits.INCLUDE_DEPTH} levels deep")
        if budget < 0:
            raise LimitError(f"{path} includes more than {limits.INCLUDED_FILES:,} files")
        reading.append(name)
        syntax.parse(text, name, into, include)
        reading.pop()

    def include(pattern: str, into: Section) -> None:
        conf.includes.setdefault(pattern, reading[-1])
        for name in _matching(pattern, root):
            try:
                text = syntax.read(under(root, name))
            except SettingError as error:
                conf.unread.append(str(error))
            else:
                read_file(name, text, into)

    read_file(path, syntax.read(under(root, path)), conf.tree)
    return conf


def _matching(pattern: str, root: Path) -> list[str]:
    """Wildcards work in the last part of a path only, and pass over hidden files."""
    folder, wanted = os.path.split(pattern)
    if not set(wanted) & set("*?["):
        return [pattern]
    try:
        names = sorted(os.listdir(under(root, folder or ".")))
    except (OSError, ValueError):
        return []
    return [os.path.join(folder, n) for n in names if fnmatchcase(n, wanted) and n[0] != "."]


def _channel(section: Section) -> Channel:
    host, port = section.get("mcast_join") or section.get("host"), section.number("port")
    if not host or port is None or not 0 < port < 65536:
        raise SettingError(f"{section.file}: a udp_send_channel needs a host and a port")
    ttl = section.number("ttl")
    return Channel(
        host=host,
        port=port,
        multicast=bool(section.get("mcast_join")),
        ttl=1 if ttl is None else ttl,
        interface=section.get("mcast_if"),
        bind=section.get("bind"),
        bind_hostname=section.switch("bind_hostname", False),
    )
