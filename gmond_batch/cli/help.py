"""Describe a command, or with `settings` every setting. Without a topic, list the commands."""

from __future__ import annotations

import argparse

from gmond_batch.cli import COMMANDS, PROGRAM, options, parser_of

EXAMPLE = "gmond-batch help install\ngmond-batch help settings"
_SETTINGS = """\
Each is a flag of the commands, and a param of the same name in batch_metrics.pyconf.
Flags win. Defaults are in brackets."""


def configure(parser: argparse.ArgumentParser) -> None:
    topics = [*COMMANDS, "settings"]
    text = "a command, or settings"
    parser.add_argument("topic", nargs="?", choices=topics, metavar="TOPIC", help=text)


def run(args: argparse.Namespace) -> int:
    parser = _settings_parser() if args.topic == "settings" else parser_of(args.topic or "")
    parser.print_help()
    return 0


def _settings_parser() -> argparse.ArgumentParser:
    usage = f"{PROGRAM} COMMAND [settings]"
    parser = argparse.ArgumentParser(usage=usage, description=_SETTINGS, add_help=False)
    options.add_settings(parser, explained=True)
    return parser
