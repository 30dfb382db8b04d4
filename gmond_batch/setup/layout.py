"""Find where one system's Ganglia keeps its files, and where ours belong."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Optional

from gmond_batch.errors import Error, SettingError
from gmond_batch.ganglia import conf, pyconf, syntax
from gmond_batch.ganglia.syntax import Section
from gmond_batch.setup import MARK, Fault

RPM_LOADER = "python3-ganglia-gmond"
#: The text that replaces a removed file of ours, if gmond.conf includes that by its name.
EMPTIED = (
    b"# Emptied by gmond-batch uninstall. Delete it together with the line that includes it.\n"
)
_LOADER_FILE = "modpython.so"


class Layout:
    """One system's files, by the paths that gmond sees. `real` puts `--root` before a path."""

    def __init__(self, gmond_conf: str, root: Path = Path("/"), *, tolerant: bool = False) -> None:
        """With `tolerant`, files that cannot be parsed are passed over."""
        self.root = root
        self._tolerant = tolerant
        self.gmond_conf = os.path.abspath(gmond_conf)
        self.has_gmond_conf = self.exists(self.gmond_conf)
        if self.has_gmond_conf:
            self.conf = conf.read(self.gmond_conf, root, tolerant=tolerant)
        else:
            usual = f"{os.path.dirname(self.gmond_conf)}/conf.d/*.conf"
            self.conf = conf.GmondConf(self.gmond_conf, Section(), {usual: self.gmond_conf})

    @property
    def is_staging(self) -> bool:
        """Whether this is a tree under `--root`, which need not be a whole system."""
        return self.root != Path("/")

    def real(self, path: str) -> Path:
        return conf.under(self.root, path)

    def exists(self, path: str) -> bool:
        return os.path.exists(self.real(path))

    def text(self, path: str) -> str:
        """Read one of gmond's files. `syntax.encode` gives the same bytes back."""
        if not self.real(path).is_file():
            raise SettingError(f"cannot read {self.real(path)}: it is not a regular file")
        return syntax.read(self.real(path))

    def afresh(self) -> Layout:
        """Read the layout again, after a change."""
        return Layout(self.gmond_conf, self.root, tolerant=True)

    def is_ours(self, path: str) -> bool:
        """Whether `install` wrote this file."""
        return MARK.encode() in self._content(path)

    def is_emptied(self, path: str) -> bool:
        """Whether `uninstall` emptied this file."""
        return self._content(path) == EMPTIED

    @cached_property
    def uses_rpm(self) -> bool:
        if self.exists("/etc/os-release"):
            names = re.findall(r"(?m)^ID(?:_LIKE)?=(.*)", self.text("/etc/os-release"))
            return bool(re.search("rhel|fedora|centos|rocky|alma|suse", " ".join(names)))
        return self.exists("/etc/redhat-release") or self.exists("/usr/lib64/ganglia")

    @property
    def restart(self) -> str:
        """The command that restarts gmond."""
        return f"systemctl restart {'gmond' if self.uses_rpm else 'ganglia-monitor'}"

    @property
    def library(self) -> str:
        return "/usr/lib64/ganglia" if self.uses_rpm else "/usr/lib/ganglia"

    @property
    def loader_conf(self) -> str:
        loader = self.conf.modules.get(conf.LOADER)
        return loader.file if loader else self._included("modpython.conf")

    @cached_property
    def loader(self) -> Optional[Section]:
        """The loader's `module` section, even in a file that gmond.conf does not include."""
        if conf.LOADER in self.conf.modules or not self.exists(self.loader_conf):
            return self.conf.modules.get(conf.LOADER)
        try:
            tree = syntax.parse(self.text(self.loader_conf), self.loader_conf)
        except Error:
            if self._tolerant:
                return None
            raise
        sections = tree.all("modules", "module")
        return next((s for s in sections if s.get("name") == conf.LOADER), None)

    @property
    def loader_file(self) -> str:
        """The path of gmond's loader, or the place for ours if it has none."""
        named = self.loader.get("path", _LOADER_FILE) if self.loader else _LOADER_FILE
        multiarch = sorted(self.real("/usr/lib").glob("*/ganglia"))
        folders = [self.conf.globals.get("module_dir"), self.library]
        folders += [f"/usr/lib/{folder.parent.name}/ganglia" for folder in multiarch]
        places = [os.path.join(folder, named) for folder in folders if folder]
        return next(filter(self.exists, places), os.path.join(self.library, named))

    @property
    def own_loader_file(self) -> str:
        """The place for a loader that we build or copy."""
        return os.path.join(self.library, _LOADER_FILE)

    @property
    def modules(self) -> str:
        """The folder of gmond's Python modules."""
        named = self.loader and self.loader.get("params")
        return named or f"{self.library}/python_modules"

    @property
    def module(self) -> str:
        return os.path.join(self.modules, f"{conf.MODULE}.py")

    @property
    def pyconf(self) -> str:
        for section in self.conf.tree.all("modules", "module"):
            if section.get("name") == conf.MODULE:
                return section.file
        return self._included(pyconf.NAME, os.path.dirname(self._included("modpython.conf")))

    @property
    def own_files(self) -> list[str]:
        """The files that `install` may write for the module."""
        loaders = [self.loader_file, self.own_loader_file]
        return [*loaders, self.loader_conf, self.module, self.pyconf]

    @property
    def has_pyconf(self) -> bool:
        return self.exists(self.pyconf) and not self.is_emptied(self.pyconf)

    @property
    def has_module(self) -> bool:
        return self.has_pyconf or self.exists(self.module)

    @property
    def params(self) -> dict[str, str]:
        """The module's params, even if it is disabled or nothing includes its file."""
        if conf.MODULE in self.conf.modules or not self.has_pyconf:
            return self.conf.params
        return pyconf.params(self.text(self.pyconf), self.pyconf)

    def other_python_modules(self) -> Iterator[Section]:
        for name, section in self.conf.modules.items():
            if name != conf.MODULE and section.get("language").lower() == "python":
                yield section

    def check_gmond_conf(self) -> None:
        if not self.has_gmond_conf:
            package = (
                "dnf install ganglia-gmond" if self.uses_rpm else "apt install ganglia-monitor"
            )
            raise Fault(
                f"there is no {self.gmond_conf}",
                f"{package}, or name it with --gmond-conf; for Prometheus alone: "
                "gmond-batch install --service --no-push --listen :9780",
            )

    def check_included(self, path: str) -> None:
        if path != self.gmond_conf and not self.conf.reads(path):
            pattern = f"{os.path.dirname(path)}/*{os.path.splitext(path)[1]}"
            raise Fault(
                f"gmond would not read {path}, as nothing includes it",
                self._appending(f'include ("{pattern}")'),
            )

    def check_channels(self) -> None:
        if self.has_gmond_conf and not self.conf.channels:
            line = "udp_send_channel { host = HOST port = 8649 }"
            raise Fault(f"{self.gmond_conf} has no udp_send_channel", self._appending(line))

    def check_not_mute(self) -> None:
        if self.conf.globals.switch("mute", False):
            fix = f"set mute = no in {self.gmond_conf}"
            raise Fault("gmond is mute, so it runs no module", fix)

    def no_loader(self, reinstall: str = "gmond-batch install") -> Fault:
        """Return the fault of a gmond without a working Python loader."""
        cause = "gmond has no Python loader"
        if self.loader and not self.loader.switch("enabled", True):
            return Fault(cause, f"set enabled = yes for {conf.LOADER} in {self.loader.file}")
        if self.loader:
            cause += f": {self.loader.file} names {self.loader_file}, which is missing"
        if self.uses_rpm:
            return Fault(cause, f"dnf install {RPM_LOADER}")
        return Fault(cause, reinstall)

    def _appending(self, line: str) -> str:
        """Return a shell command that adds a line to gmond.conf, outside any section."""
        file = shlex.quote(str(self.real(self.gmond_conf)))
        closers = "}" * len(self.conf.tree.open_sections())
        text = self.text(self.gmond_conf) if self.has_gmond_conf else "\n"
        if not closers and text.endswith("\n"):
            return f"echo {shlex.quote(line)} >> {file}"
        lines = ["", *filter(None, [closers]), line]
        return f"printf '%s\\n' {shlex.join(lines)} >> {file}"

    def _content(self, path: str) -> bytes:
        try:
            return syntax.encode(self.text(path))
        except Error:
            return b""

    def _included(self, name: str, otherwise: str = "") -> str:
        """Return a path where gmond would read a file of that name, or else the usual one."""
        usual = f"{otherwise or os.path.dirname(self.gmond_conf) + '/conf.d'}/{name}"
        if not self.conf.reads(usual):
            for folder, wanted in map(os.path.split, self.conf.includes):
                if fnmatchcase(name, wanted):
                    return f"{folder}/{name}"
        return usual
