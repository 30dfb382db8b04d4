"""Tell from Apache's configuration whether everyone may open ganglia-web.

The answer errs on the safe side: whatever cannot be read or judged counts as a restriction.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple, Optional

from gmond_batch import limits
from gmond_batch.errors import Error, LimitError
from gmond_batch.setup.ganglia_web import frontend
from gmond_batch.setup.layout import Layout
from gmond_batch.setup.pages.apache import ACCESS_CONF, Apache
from gmond_batch.system.text import read_text

_DEEPEST_SECTION = 32
_WORD = re.compile(r""" "[^"]*" | '[^']*' | \S+ """, re.VERBOSE)
_ACCESS_DIRECTIVES = ("require", "allow", "deny", "sslrequire", "sslrequiressl", "sslverifyclient")
_OPEN_RULES = ("require all granted", "allow from all", "deny from none", "sslverifyclient none")


class Section(NamedTuple):
    #: In lower case, such as "directory".
    kind: str
    argument: str


class Directive(NamedTuple):
    #: In lower case.
    name: str
    arguments: tuple[str, ...]
    #: The sections around it, the outermost first.
    within: tuple[Section, ...]
    file: str

    @property
    def closes(self) -> bool:
        """Whether it is a rule of access that does not let everyone in."""
        rule = " ".join([self.name, *self.arguments]).lower()
        return self.name in _ACCESS_DIRECTIVES and rule not in _OPEN_RULES


def find(layout: Layout, apache: Apache) -> Optional[str]:
    """Say why the pages must not be open to everyone, or return `None` if ganglia-web is."""
    try:
        web = frontend.find(layout.root)
        if web is None:
            return "this host has no ganglia-web whose rules the pages could follow"
        home = str("/" / web.home.relative_to(layout.root))
        reader = _Reader(layout, apache)
        directives = list(reader.read(apache.main_conf))
        if layout.exists(f"{home}/.htaccess"):
            directives += reader.read(f"{home}/.htaccess", (Section("directory", home),))
    except Error as error:
        return f"who may open ganglia-web cannot be told: {error}"
    return judge(directives, home)


def judge(directives: list[Directive], home: str) -> Optional[str]:
    """Do the work of `find`, given all of Apache's directives and ganglia-web's folder."""
    aliases = [d for d in directives if d.name == "alias" and _leads_to(d, home)]
    if not aliases:
        return f"no Alias in Apache's configuration leads to {home}"
    if all(any(section.kind == "virtualhost" for section in d.within) for d in aliases):
        return f"ganglia-web is served by only some virtual hosts, in {aliases[0].file}"
    urls = [alias.arguments[0] for alias in aliases]
    for rule in (*_own_rules(directives, home, urls), *_inherited_rules(directives, home)):
        if rule.closes:
            return f"ganglia-web is restricted in {rule.file}"
    return None


def _leads_to(alias: Directive, home: str) -> bool:
    return len(alias.arguments) == 2 and os.path.normpath(alias.arguments[1]) == home


def _own_rules(directives: list[Directive], home: str, urls: list[str]) -> Iterator[Directive]:
    """Yield the directives of the sections that are about ganglia-web's folder or URL."""
    for directive in directives:
        for kind, argument in directive.within:
            is_place = kind.startswith(("directory", "location", "if", "else"))
            named = "ganglia" in argument.lower() or argument.rstrip("/") in (home, *urls)
            # A pattern such as ^/(stats|mon) may stand for the URL without spelling it.
            is_pattern = kind.endswith("match") or argument.startswith("~")
            if is_place and (named or (is_pattern and _may_match(argument, [home, *urls]))):
                yield directive


def _may_match(pattern: str, paths: list[str]) -> bool:
    try:
        return any(re.search(pattern.lstrip("~ "), f"{path}/") for path in paths)
    except (re.error, RecursionError, OverflowError):
        return True


def _inherited_rules(directives: list[Directive], home: str) -> Iterator[Directive]:
    """Yield the rules of the nearest folder, at or above ganglia-web's, that has any."""
    for names in (("require",), ("allow", "deny")):
        for folder in (PurePosixPath(home), *PurePosixPath(home).parents):
            rules = [d for d in directives if d.name in names and _is_for_folder(d, folder)]
            yield from rules
            if rules:
                break


def _is_for_folder(directive: Directive, folder: PurePosixPath) -> bool:
    if any(section.kind.startswith("files") for section in directive.within):
        return False
    return any(
        kind == "directory" and fnmatchcase(str(folder), os.path.normpath(argument))
        for kind, argument in directive.within
    )


def parse(text: str, file: str, within: tuple[Section, ...] = ()) -> Iterator[Directive]:
    """Yield the directives of one file, which is included inside the sections `within`."""
    sections = list(within)
    for line in map(str.strip, re.sub(r"\\\r?\n", " ", text).splitlines()):
        words = [word.strip("\"'") for word in _WORD.findall(line.strip("<>"))]
        if not words or line.startswith("#"):
            continue
        if line.startswith("</"):
            sections = sections[:-1]
        elif not line.startswith("<"):
            yield Directive(words[0].lower(), tuple(words[1:]), tuple(sections), file)
        elif len(sections) < _DEEPEST_SECTION:
            sections.append(Section(words[0].lower(), " ".join(words[1:])))
        else:
            raise LimitError(f"{file} has sections more than {_DEEPEST_SECTION} deep")


class _Reader:
    """Follows Apache's includes, except those of our own files."""

    def __init__(self, layout: Layout, apache: Apache) -> None:
        self._layout = layout
        self._ours = {apache.conf, apache.link, ACCESS_CONF}
        self._server_root = os.path.dirname(apache.main_conf).removesuffix("/conf")
        self._files = 0

    def read(
        self, path: str, within: tuple[Section, ...] = (), depth: int = 0
    ) -> Iterator[Directive]:
        self._files += 1
        if depth > limits.INCLUDE_DEPTH or self._files > limits.INCLUDED_FILES:
            raise LimitError(f"too many files are included on the way to {path}")
        for directive in parse(read_text(self._layout.real(path)), path, within):
            if directive.name in ("include", "includeoptional") and directive.arguments:
                for included in self._matches(directive.arguments[0]):
                    yield from self.read(included, directive.within, depth + 1)
            else:
                yield directive

    def _matches(self, pattern: str) -> list[str]:
        if "${" in pattern:
            raise Error(f"the include of {pattern} depends on a variable")
        real = self._layout.real(os.path.join(self._server_root, pattern))
        found = glob.glob(str(real / "**" if real.is_dir() else real), recursive=True)
        paths = (os.path.relpath(file, self._layout.root) for file in found if os.path.isfile(file))
        return [f"/{path}" for path in sorted(paths) if f"/{path}" not in self._ours]
