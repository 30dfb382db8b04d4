"""Where ganglia-web is installed, and where it keeps its reports and views."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple, Optional

from gmond_batch.errors import failing_to
from gmond_batch.ganglia import conf
from gmond_batch.setup import Fault
from gmond_batch.system import files

DEBIAN_HOME = "/usr/share/ganglia-webfrontend"
#: Debian's package, EPEL's, and the places that ganglia-web's own Makefile has had.
HOMES = (
    DEBIAN_HOME,
    "/usr/share/ganglia",
    "/usr/share/ganglia-web",
    "/var/www/html/ganglia",
    "/var/www/html/ganglia2",
    "/srv/www/htdocs/ganglia",
)
_DEFAULTS = "conf_default.php"
#: Debian's conf.php includes this file.
_DEBIAN_SETTINGS = "/etc/ganglia-webfrontend/conf.php"

_SETTING = r"""\$conf\[['"]?(\w+)['"]?\]"""
_ASSIGNMENT = re.compile(rf"(?m)^[ \t]*(?:<\?php[ \t]+)?{_SETTING}[ \t]*=([^;\n]*);")
_TERM = re.compile(rf"""'[^']*'|"[^"]*"|{_SETTING}|[^\s.]+""")
_INTERPOLATED = re.compile(r"(?:\$\{|\{\$|\$)conf\['?(\w+)'?\]\}?")
_BLOCK_COMMENT = re.compile(r"(?ms)^[ \t]*/\*.*?(?:\*/|\Z)")
#: Stands for a value that only PHP could work out. No path holds it.
_UNKNOWN = "\0"
_LONGEST_PATH = 4096


class Frontend(NamedTuple):
    """An installed ganglia-web. Its paths already begin with `root`."""

    root: Path
    home: Path
    reports: Path
    views: Path
    #: The folder of the files that list each page's reports.
    pages: Path
    #: The name of the folder of templates that it uses.
    skin: str

    def real(self, path: str) -> Path:
        return conf.under(self.root, path)


def choose(home: Optional[Path], root: Path) -> Frontend:
    """The ganglia-web in `home` if that is given, else the one in a usual place."""
    if home:
        return at(os.path.abspath(home), root)
    if found := find(root):
        return found
    raise Fault(
        "there is no ganglia-web on this host",
        "install ganglia-webfrontend (ganglia-web on EL), or name its folder after --install;"
        " for another host's, use `gmond-batch graphs DIR`",
    )


def find(root: Path = Path("/")) -> Optional[Frontend]:
    homes = (home for home in HOMES if os.path.isfile(conf.under(root, f"{home}/{_DEFAULTS}")))
    return next((at(home, root) for home in homes), None)


def at(home: str, root: Path = Path("/")) -> Frontend:
    """The ganglia-web in that folder. Its settings are read, never run: we may be root."""
    defaults = conf.under(root, f"{home}/{_DEFAULTS}")
    if not os.path.isfile(defaults):
        raise Fault(
            f"{defaults.parent} is not ganglia-web, as it has no {_DEFAULTS}",
            "name the folder that has that file, or leave the folder out",
        )
    sources = [f"{home}/{_DEFAULTS}", f"{home}/conf.php"]
    if home == DEBIAN_HOME:
        sources.insert(1, _DEBIAN_SETTINGS)
    values: dict[str, str] = {}
    for source in sources:
        if os.path.exists(path := conf.under(root, source)):
            with failing_to("read", path):
                text = os.fsdecode(files.read(files.resolve(path)))
            values = settings(text, os.path.dirname(source), values)

    def folder(name: str) -> Path:
        value = values.get(name, _UNKNOWN)
        if _UNKNOWN in value or not os.path.isabs(value):
            raise Fault(
                f"cannot tell from the settings of {defaults.parent} what its {name} is",
                f"set $conf['{name}'] to a plain path in its conf.php",
            )
        return conf.under(root, value)

    skin = values.get("template_name", "")
    return Frontend(
        root=root,
        home=defaults.parent,
        reports=folder("graphdir"),
        views=folder("views_dir"),
        pages=folder("conf_dir"),
        skin=skin if re.fullmatch(r"\w[\w.-]*", skin) else "default",
    )


def settings(php: str, folder: str, earlier: dict[str, str]) -> dict[str, str]:
    """Add to the `earlier` settings those that a PHP file in `folder` makes of plain strings."""
    values = dict(earlier)

    def value_of(term: re.Match[str]) -> str:
        text = term[0]
        if term[1]:
            return values.get(term[1], _UNKNOWN)
        if text in ("dirname(__FILE__)", "__DIR__"):
            return folder
        if text.startswith("'"):
            return text[1:-1]
        if text.startswith('"'):
            filled = _INTERPOLATED.sub(lambda name: values.get(name[1], _UNKNOWN), text[1:-1])
            return filled.replace("$", _UNKNOWN)
        return _UNKNOWN

    for name, expression in _ASSIGNMENT.findall(_BLOCK_COMMENT.sub("", php.lstrip("\ufeff"))):
        value = "".join(map(value_of, _TERM.finditer(expression[:_LONGEST_PATH])))
        values[name] = value if max(len(value), len(expression)) < _LONGEST_PATH else _UNKNOWN
    return values
