"""Generate the man page from the commands' parsers and the table of settings."""

from __future__ import annotations

import argparse
import inspect
import os
import re
import time
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from gmond_batch import __version__
from gmond_batch.cli import COMMANDS, parser_of
from gmond_batch.settings import SETTINGS, SWITCH, flag
from packages import NAME

_FILES = {
    "/etc/ganglia/conf.d/batch_metrics.pyconf": "the module's settings, which the commands read",
    "/etc/systemd/system/gmond-batch.service": "what `install --service` writes",
    f"/usr/share/doc/{NAME}": "the manual; begin with README.rst",
}


def page() -> str:
    moment = time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time())))
    lines = [
        f'.TH {NAME.upper()} 1 {time.strftime("%Y-%m-%d", moment)} "{NAME} {__version__}"',
        # Flags and paths read better whole.
        *(".nh", ".ad l"),
        ".SH NAME",
        _text(f"{NAME} - show a cluster's batch system in Ganglia"),
        ".SH SYNOPSIS",
        rf"\fB{_text(NAME)}\fR \fICOMMAND\fR [\fIoptions\fR]",
        ".SH DESCRIPTION",
        "The commands are:",
    ]
    for name, summary in COMMANDS.items():
        lines += _entry(_bold(name), summary, ".TP 11")
    lines.append(".SH COMMANDS")
    for name in COMMANDS:
        lines += _command(parser_of(name))
    lines += _settings()
    lines.append(".SH FILES")
    for path, meaning in _FILES.items():
        lines += _entry(rf"\fI{_text(path)}\fR", meaning)
    lines += [".SH SEE ALSO", r"\fBgmond\fR(1), \fBgmond.conf\fR(5)"]
    return "\n".join(lines) + "\n"


def _command(parser: argparse.ArgumentParser) -> Iterator[str]:
    yield f".SS {_text(' '.join(parser.format_usage().split()[1:]))}"
    for paragraph in inspect.cleandoc(parser.description or "").split("\n\n"):
        yield ".PP"
        is_table = any(line.startswith(" ") for line in paragraph.splitlines())
        yield from _as_it_is(paragraph) if is_table else [_text(paragraph)]
    settings = []
    for action in parser._actions:
        if action.help == argparse.SUPPRESS:
            settings += action.option_strings[:1] if action.dest in SETTINGS else []
        elif action.dest not in ("help", "version"):
            yield from _entry(_invocation(action), (action.help or "") % vars(action))
    if settings:
        yield from (".PP", _text(f"Settings: {', '.join(settings)}."))
    examples = inspect.cleandoc(parser.epilog or "").partition("\n")[2]
    yield from (".PP", "Examples:", ".RS 4", *_as_it_is(examples), ".RE")


def _invocation(action: argparse.Action) -> str:
    names = ", ".join(map(_bold, action.option_strings))
    if action.nargs == 0:
        return names
    value = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    return rf"{names} \fI{_text(str(value))}\fR".lstrip()


def _settings() -> Iterator[str]:
    yield ".SH SETTINGS"
    yield _text(
        "Each is a flag, and a param of the same name in batch_metrics.pyconf, where `_` stands "
        "for `-`. Flags win. Defaults are in brackets."
    )
    groups = list(dict.fromkeys(setting.group for setting in SETTINGS.values()))
    ordered = sorted(SETTINGS.values(), key=lambda setting: groups.index(setting.group))
    for group, members in groupby(ordered, attrgetter("group")):
        yield f".SS For {group}"
        for setting in members:
            term = _bold(flag(setting.name))
            if setting.kind is SWITCH:
                term += f", {_bold(flag(f'no_{setting.name}'))}"
            else:
                term += rf" \fI{_text(setting.kind.metavar)}\fR"
            default = f" [{setting.default}]" if setting.default else ""
            yield from _entry(term, setting.meaning + default)


def _entry(term: str, meaning: str, request: str = ".TP 7") -> list[str]:
    return [request, term, _text(meaning)]


def _as_it_is(lines: str) -> list[str]:
    return [".nf", _text(lines), ".fi"]


def _bold(word: str) -> str:
    return rf"\fB{_text(word)}\fR"


def _text(text: str) -> str:
    """Escape text for roff, so that it can be pasted into a shell. `Code` is set in bold."""
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    escaped = re.sub(r"`([^`]+)`", r"\\fB\1\\fR", escaped)
    return re.sub(r"(?m)^\.", r"\\&.", escaped)
