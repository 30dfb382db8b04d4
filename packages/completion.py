"""Generate bash completion from the commands' parsers."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator

from gmond_batch.cli import COMMANDS, parser_of
from gmond_batch.settings import BACKENDS

_SCRIPT = """\
# bash completion for gmond-batch

_gmond_batch() {{
  local cur prev words cword split
  _init_completion -s || return
  local command=${{words[1]}} offer

  if ((cword == 1)); then
    COMPREPLY=($(compgen -W {commands} -- "$cur"))
    return
  fi

  # The value of a flag.
  case "$command $prev" in
{values}
    *)
      # Else a flag, or an argument.
      case "$command $cur" in
{others}
      esac ;;
  esac

  case ${{offer-}} in
    '') ;;
    FILE) _filedir ;;
    DIR) _filedir -d ;;
    USER) COMPREPLY=($(compgen -u -- "$cur")) ;;
    *)
      # After a comma, only the last item is completed.
      local done=${{cur%"${{cur##*,}}"}}
      COMPREPLY=($(compgen -P "$done" -W "$offer" -- "${{cur##*,}}")) ;;
  esac
}} && complete -F _gmond_batch gmond-batch
"""
_PATHS = {"FILE": "FILE", "CONFIG": "FILE", "PATH": "FILE", "DIR": "DIR", "DIRS": "DIR"}


def script() -> str:
    parsers = {name: parser_of(name) for name in COMMANDS}
    values = [case for name, parser in parsers.items() for case in _values(name, parser)]
    others = [case for name, parser in parsers.items() for case in _others(name, parser)]
    return _SCRIPT.format(
        commands=shlex.quote(" ".join([*COMMANDS, "--help", "--version"])),
        values="\n".join(f"    {case}" for case in values),
        others="\n".join(f"        {case}" for case in others),
    )


def _values(name: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    for action in parser._actions:
        if action.option_strings and action.nargs != 0:
            patterns = "|".join(f'"{name} {flag}"' for flag in action.option_strings)
            yield _case(patterns, _offer(action))


def _others(name: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    flags = " ".join(f for action in parser._actions for f in action.option_strings if f[1] == "-")
    arguments = [action for action in parser._actions if not action.option_strings]
    yield _case(f'"{name} -"*', flags)
    yield _case(f'"{name} "*', _offer(arguments[0]) if arguments else flags)


def _offer(action: argparse.Action) -> str:
    """Return the words to offer for a flag's value, or the kind of name that it is."""
    metavar = str(action.metavar or "")
    if action.choices:
        return " ".join(action.choices)
    if action.dest == "backend":
        return " ".join(BACKENDS)
    if action.dest in ("user", "owner"):
        return "USER"
    return metavar.replace("|", " ") if "|" in metavar else _PATHS.get(metavar, "")


def _case(patterns: str, offer: str) -> str:
    return f"{patterns}) offer={shlex.quote(offer)} ;;"
