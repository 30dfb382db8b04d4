"""Where things are, or belong, in one system's Ganglia."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Optional

from gmond_batch.admin import MARK, Fault
from gmond_batch.errors import Error
from gmond_batch.ganglia import conf, pyconf, syntax
from gmond_batch.ganglia.syntax import Section
from gmond_batch.text import read_bytes, read_text

RPM_LOADER = "python3-ganglia-gmond"
_LOADER_FILE = "modpython.so"


class Layout:
    """Its paths are those that gmond sees; `real` puts `--root` before one."""

    def __init__(self, gmond_conf: str, root: Path = Path("/")) -> None:
        self.root = root
        self.gmond_conf = os.path.abspath(gmond_conf)
        self.has_gmond_conf = self.exists(self.gmond_conf)
        if self.has_gmond_conf:
            self.conf = conf.read(self.gmond_conf, root)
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

    def is_ours(self, path: str) -> bool:
        try:
            return MARK.encode() in read_bytes(self.real(path))
        except Error:
            return False

    @cached_property
    def uses_rpm(self) -> bool:
        if self.exists("/etc/os-release"):
            names = re.findall(r"(?m)^ID(?:_LIKE)?=(.*)", read_text(self.real("/etc/os-release")))
            return bool(re.search("rhel|fedora|centos|rocky|alma|suse", " ".join(names)))
        return self.exists("/etc/redhat-release") or self.exists("/usr/lib64/ganglia")

    @property
    def restart(self) -> str:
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
        tree = syntax.parse(read_text(self.real(self.loader_conf)), self.loader_conf)
        sections = tree.all("modules", "module")
        return next((s for s in sections if s.get("name") == conf.LOADER), None)

    @property
    def loader_file(self) -> str:
        """The loader that gmond has, or else the place for ours."""
        named = self.loader.get("path", _LOADER_FILE) if self.loader else _LOADER_FILE
        multiarch = sorted(self.real("/usr/lib").glob("*/ganglia"))
        folders = [self.conf.globals.get("module_dir"), self.library]
        folders += [f"/usr/lib/{folder.parent.name}/ganglia" for folder in multiarch]
        places = [os.path.join(folder, named) for folder in folders if folder]
        return next(filter(self.exists, places), os.path.join(self.library, named))

    @property
    def modules(self) -> str:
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
                f"there is no {self.gmond_conf}", f"{package}, or name it with --gmond-conf"
            )

    def check_included(self, path: str) -> None:
        if path != self.gmond_conf and not self.conf.reads(path):
            pattern = f"{os.path.dirname(path)}/*{os.path.splitext(path)[1]}"
            raise Fault(
                f"gmond would not read {path}, as nothing includes it",
                f"echo 'include (\"{pattern}\")' >> {self.real(self.gmond_conf)}",
            )

    def check_channels(self) -> None:
        if self.has_gmond_conf and not self.conf.channels:
            line = "udp_send_channel { host = HOST port = 8649 }"
            raise Fault(
                f"{self.gmond_conf} has no udp_send_channel",
                f"echo '{line}' >> {self.real(self.gmond_conf)}",
            )

    def check_not_mute(self) -> None:
        if self.conf.globals.switch("mute", False):
            fix = f"set mute = no in {self.gmond_conf}"
            raise Fault("gmond is mute, so it runs no module", fix)

    def no_loader(self, reinstall: str = "gmond-batch install") -> Fault:
        cause = "gmond has no Python loader"
        if self.loader and not self.loader.switch("enabled", True):
            return Fault(cause, f"set enabled = yes for {conf.LOADER} in {self.loader.file}")
        if self.loader:
            cause += f": {self.loader.file} names {self.loader_file}, which is missing"
        if self.uses_rpm:
            return Fault(cause, f"dnf install {RPM_LOADER}")
        return Fault(cause, reinstall)

    def _included(self, name: str, otherwise: str = "") -> str:
        """Where gmond would read a file of that name; else the usual place."""
        usual = otherwise or f"{os.path.dirname(self.gmond_conf)}/conf.d"
        folders = [usual, *map(os.path.dirname, self.conf.includes)]
        return next(filter(self.conf.reads, (f"{f}/{name}" for f in folders)), f"{usual}/{name}")
