"""Poll once and print every metric. Nothing is sent. Exits with 1 if a backend failed."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from typing import Callable

from gmond_batch.cli import complain, options
from gmond_batch.collector.poller import Health, Poller, rounds
from gmond_batch.metrics.catalogue import Sample
from gmond_batch.metrics.samples import as_text
from gmond_batch.text import printable

EXAMPLE = "gmond-batch metrics --demo\ngmond-batch metrics --backend slurm --format json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="text", help="how to print [text]")
    parser.add_argument("--watch", action="store_true", help="poll again and again")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_of(args)
    pollers = [Poller(n, b, settings) for n, b in options.chosen_backends(settings).items()]
    health = {poller.name: Health(poller.name) for poller in pollers}
    for outcomes in rounds(pollers):
        found: list[Sample] = []
        for outcome in outcomes:
            for message in filter(None, [outcome.error, *outcome.warnings]):
                complain(f"{outcome.backend}: {message}")
            health[outcome.backend].note(outcome)
            found += health[outcome.backend].samples(outcome.ended)
            found += outcome.samples or ()
        sys.stdout.write(FORMATS[args.format](found))
        if not args.watch:
            break
        if args.format == "text":
            print()
        sys.stdout.flush()
    return 0 if all(outcome.ok for outcome in outcomes) else 1


def _text(found: Sequence[Sample]) -> str:
    width = min(max(len(sample.name) for sample in found), 56)
    lines = (f"{s.name:{width}} {printable(as_text(s.value))} {s.stat.unit}" for s in found)
    return "".join(line.rstrip() + "\n" for line in lines)


def _json(found: Sequence[Sample]) -> str:
    return json.dumps({sample.name: sample.value for sample in found}) + "\n"


FORMATS: dict[str, Callable[[Sequence[Sample]], str]] = {"text": _text, "json": _json}
