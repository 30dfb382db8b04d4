"""Read gmond.conf and the files that it includes."""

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
    #: Each file that could not be read, and why. gmond, which starts as root, may have read it.
    unread: dict[str, str] = field(default_factory=dict)
    #: gmond.conf and the files that it includes, in order.
    files: list[str] = field(default_factory=list)

    @property
    def globals(self) -> Section:
        return self.tree.merged("globals")

    @property
    def cluster(self) -> str:
        return self.tree.merged("cluster").get("name", "unspecified")

    @property
    def user(self) -> Optional[str]:
        """The user that gmond becomes, if the file says."""
        if not self.globals.switch("setuid", True):
            return None
        return self.globals.get("user") or None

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
        """The params of our module, if it is installed and enabled."""
        return params_of(self.modules[MODULE]) if MODULE in self.modules else {}

    def reads(self, path: str) -> bool:
        """Whether gmond would read a file at this path."""
        folder, name = os.path.split(os.path.normpath(path))
        return any(
            os.path.dirname(os.path.normpath(pattern)) == folder
            and fnmatchcase(name, os.path.basename(pattern))
            for pattern in self.includes
        )

    def includer(self, path: str) -> Optional[str]:
        """Find the file that includes this path by its name, and not by a wildcard."""
        named = {os.path.normpath(pattern): file for pattern, file in self.includes.items()}
        return named.get(os.path.normpath(path))


def buffer_for(metrics: int) -> int:
    """Return the bytes of receive buffer that a burst of this many metrics needs.

    The default buffer holds 100 metrics, and ten of those are gmond's own.
    """
    return (metrics + 10) * 2_100


def params_of(module: Section) -> dict[str, str]:
    return {param.title.lower(): param.get("value") for param in module.all("param")}


def under(root: Path, path: str) -> Path:
    """Return where a path is when `root` stands for the top of the file system."""
    return Path(path) if root == Path("/") else root / os.path.normpath(f"/{path}").lstrip("/")


def read(path: str, root: Path = Path("/"), *, tolerant: bool = False) -> GmondConf:
    """Read gmond's configuration. With `tolerant`, a file that is broken goes to `unread`."""
    return _Reader(path, root, tolerant).read()


class _Reader:
    def __init__(self, path: str, root: Path, tolerant: bool) -> None:
        self._conf = GmondConf(path, Section(file=path), files=[path])
        self._root = root
        self._tolerant = tolerant
        self._parser = syntax.Parser(self._include)
        #: The file that is being read, after those that include it.
        self._reading: list[str] = []
        self._includes = 0
        self._size = 0

    def read(self) -> GmondConf:
        path = self._conf.path
        self._parse(path, syntax.read(under(self._root, path)), self._conf.tree)
        return self._conf

    def _parse(self, name: str, text: str, into: Section) -> None:
        if len(self._reading) > limits.INCLUDE_DEPTH:
            raise LimitError(f"{name} is included more than {limits.INCLUDE_DEPTH} levels deep")
        self._size += len(text)
        if self._size > limits.CONFIG_BYTES:
            most = limits.CONFIG_BYTES // limits.MIB
            raise LimitError(f"{self._conf.path} is over {most} MiB with its includes")
        self._reading.append(name)
        try:
            self._parser.parse(text, name, into)
        except SettingError as error:
            if not self._tolerant:
                raise
            self._conf.unread[name] = str(error)
            for section in into.open_sections():
                section.is_open = False
        self._reading.pop()

    def _include(self, pattern: str, into: Section) -> None:
        self._conf.includes.setdefault(pattern, self._reading[-1])
        names = _matching(pattern, self._root)
        self._includes += max(len(names), 1)
        if self._includes > limits.INCLUDED_FILES:
            most = limits.INCLUDED_FILES
            raise LimitError(f"{self._conf.path} includes more than {most:,} files")
        for name in names:
            self._conf.files.append(name)
            file = under(self._root, name)
            try:
                if is_fifo(file):
                    raise SettingError(f"cannot read {file}: it is a FIFO")
                text = syntax.read(file)
            except SettingError as error:
                self._conf.unread[name] = str(error)
            else:
                self._parse(name, text, into)


def is_fifo(file: Path) -> bool:
    """Whether a file is a FIFO. Reading one would wait for a writer."""
    return os.path.exists(file) and file.is_fifo()


def has_wildcard(pattern: str) -> bool:
    """Whether an include has a wildcard. gmond expands those only in a path's last part."""
    return bool(set(os.path.basename(pattern)) & set("*?["))


def _matching(pattern: str, root: Path) -> list[str]:
    """List an include's files as gmond does: in the folder's order, without hidden ones."""
    folder, wanted = os.path.split(pattern)
    if not has_wildcard(pattern):
        return [pattern]
    try:
        names = os.listdir(under(root, folder or "."))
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
