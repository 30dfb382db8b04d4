"""Ask gmond whether it would start, since only gmond knows all the keys of its configuration.

`gmond -m` reads the configuration, starts the modules, lists their metrics and ends. It opens no
channel, so it can run beside the real one.
"""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple, Optional

from gmond_batch.errors import Error
from gmond_batch.ganglia import conf, syntax
from gmond_batch.setup import Fault, Finding, Note, exposure, fatal, package
from gmond_batch.setup.layout import Layout
from gmond_batch.setup.trial import SERVICE_PATH, identity
from gmond_batch.system import accounts
from gmond_batch.system.text import excerpt

_SECONDS = 120
_NOT_ASKED = "gmond was not asked whether it would start, as"
_PLACE = re.compile(r"(?P<file>.+?):(?P<line>\d+): ")
_QUOTED = re.compile(r"'(.+)'$")
#: Invisible characters that editors add: a pattern for the word that gmond refuses, and a fix.
_UNSEEN = [
    ("\ufeff", "a byte-order mark; save the file as UTF-8 without one"),
    ("^[\udcfe\udcff]{2}", "the start of UTF-16; save the file as UTF-8 without a byte-order mark"),
    ("[\xa0\udca0]", "a no-break space; make it a plain one"),
]


class WouldNotStart(Fault):
    """A restart would take all of this host's Ganglia down."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"gmond would not start: {cause}", fix)


class _Answer(NamedTuple):
    #: The exit status, or `None` if the program did not end.
    status: Optional[int]
    #: Whether gmond got as far as listing its metrics.
    listed: bool
    #: The lines of standard error.
    said: Sequence[str]


def verdict(layout: Layout) -> Finding:
    """Judge gmond's files as they are now. A `Note` says why gmond could not be asked."""
    # Under --root the includes would lead out of the tree, so only our own file is judged.
    path = str(layout.real(layout.pyconf)) if layout.is_staging else layout.gmond_conf
    gmond = shutil.which("gmond", path=os.pathsep.join([*os.get_exec_path(), SERVICE_PATH]))
    if not gmond:
        return Note(f"{_NOT_ASKED} it is not on PATH")
    if not os.path.exists(path):
        return Note(f"{_NOT_ASKED} there is no {path}")
    for file, cause in layout.conf.unread.items():
        if not layout.is_staging and conf.is_fifo(layout.real(file)):
            # gmond would wait for a writer, and so would we.
            return WouldNotStart(cause, "remove that FIFO")
    # What another user may have written is not run as root.
    as_nobody = os.geteuid() == 0 and exposure.of_module(layout)
    options = identity(accounts.find("nobody")) if as_nobody else {}
    if (as_nobody or os.geteuid() != 0) and (closed := _unreadable(layout, path, options)):
        return Note(f"{_NOT_ASKED} only root can read {closed}")
    answer = _ask([gmond, "-m", "-c", path], options)
    if answer.status != 0 and not answer.listed:
        return _refusal(answer, layout, path)
    return _fatal_setting(layout) or _lost_loader(answer, layout) or f"gmond accepts {path}"


def _unreadable(layout: Layout, path: str, options: dict[str, Any]) -> Optional[str]:
    needed = [path] if layout.is_staging else layout.conf.files
    for file in filter(os.path.exists, needed):
        if _ask(["test", "-r", file], options).status != 0:
            return file
    return None


def _ask(argv: Sequence[str], options: dict[str, Any]) -> _Answer:
    # The output goes to files, since a module's child process could hold a pipe open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            status: Optional[int] = subprocess.run(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                cwd="/",
                env={"PATH": SERVICE_PATH, "PYTHONDONTWRITEBYTECODE": "1"},
                timeout=_SECONDS,
                **options,
            ).returncode
        except subprocess.TimeoutExpired:
            status = None
        except OSError as error:
            return _Answer(126, False, [f"cannot run {argv[0]}: {error.strerror}"])
        output.seek(0)
        errors.seek(0)
        said = errors.read(1 << 16).decode("utf-8", "surrogateescape").split("\n")
        return _Answer(status, b"(module " in output.read(1 << 16), list(filter(None, said)))


def _refusal(answer: _Answer, layout: Layout, path: str) -> Fault:
    by_hand = f"see what it says: gmond -d 2 -m -c {shlex.quote(path)}"
    if answer.status is None:
        return WouldNotStart(f"it did not get through its files in {_SECONDS} s", by_hand)
    if not any(line.startswith("Parse error for") for line in answer.said):
        ending = f"signal {-answer.status}" if answer.status < 0 else f"status {answer.status}"
        last_words = f": {excerpt(syntax.encode(answer.said[-1]))}" if answer.said else ""
        return WouldNotStart(f"it ends with {ending}{last_words}", by_hand)
    words = answer.said[0]
    return WouldNotStart(words[:300], _fix_for(words, layout, path))


def _fix_for(words: str, layout: Layout, path: str) -> str:
    """Return the fix for gmond's parse error, with its file and line if they can be found."""
    place, quoted = _PLACE.match(words), _QUOTED.search(words)
    # An open section is harmless at the very end, so it is blamed only for what it has taken in.
    for section in layout.conf.tree.open_sections()[:1]:
        if words.endswith("'include'") or any(s.file != section.file for s in section.sections):
            return f"close the section {section.kind} in {section.file}"
    # libconfuse counts each comment's line more than once, and in some sections names no file.
    suspects = [place["file"]] if place else [path, *layout.conf.files]
    where = place["file"] if place else f"{path} or a file that it includes"
    unseen = None
    if quoted:
        where = _where(quoted[1], suspects) or where
        unseen = next((what for sign, what in _UNSEEN if re.search(sign, quoted[1])), None)
    return f"{where} has {unseen}" if unseen else f"correct {where}"


def _where(word: str, suspects: Sequence[str]) -> Optional[str]:
    """Name the lines on which a word stands, if they are few."""
    places = []
    for file in dict.fromkeys(suspects):
        with contextlib.suppress(Error):
            lines = islice(syntax.lines_of(word, syntax.read(file)), 4)
            places += [f"line {line} of {file}" for line in lines]
    return " or ".join(places) if 0 < len(places) <= 3 else None


def _fatal_setting(layout: Layout) -> Optional[Fault]:
    found = None if layout.is_staging else next(fatal.settings(layout), None)
    return WouldNotStart(*found) if found else None


def _lost_loader(answer: _Answer, layout: Layout) -> Optional[Fault]:
    """Report a loader that gmond could not load, as after Python's upgrade. gmond goes on."""
    file, fix = layout.loader_file, layout.no_loader().fix
    for line in answer.said if layout.exists(file) else ():
        if line.startswith("Cannot load") and os.path.basename(file) in line:
            if package.owns(file):
                fix = "install the gmond-batch package that was built for this system"
            elif not layout.is_ours(file):
                fix = f"move {file} away, then: {fix}"
            return Fault(f"gmond says: {line}", fix)
    return None
