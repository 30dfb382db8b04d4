"""Poll once and print every metric. Nothing is sent. Exits with 1 if a backend failed."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence

from gmond_batch.cli import complain, options
from gmond_batch.ganglia.wire import Metric
from gmond_batch.metrics.samples import as_text
from gmond_batch.metrics.stat import Sample
from gmond_batch.poller import Health, pollers, rounds
from gmond_batch.settings import SETTINGS
from gmond_batch.system.text import printable

EXAMPLE = "gmond-batch metrics --demo\ngmond-batch metrics --backend slurm --format json"

#: The settings that change what is printed, besides those for asking a scheduler.
_USED = (
    *options.READING_CARDS,
    *("refresh_rate", "state_dir", "gmetad_rate", "idle_after", "card_order"),
    *("top_users", "top_accounts", "job_metrics", "max_job_metrics", "detect_time_diffs"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_format(parser, *FORMATS)
    parser.add_argument("--watch", action="store_true", help="poll again and again")
    options.add_settings(parser, [*options.ASKING, *_USED], also=SETTINGS)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_of(args)
    options.leave_root(args.user)
    chosen = options.chosen_backends(settings)
    health = {name: Health(name) for name in chosen}
    for outcomes in rounds(pollers(chosen, settings, brief=True)):
        found: list[Sample] = []
        records: list[Metric] = []
        for outcome in outcomes:
            for message in filter(None, [outcome.error, *outcome.warnings]):
                complain(f"{outcome.backend}: {message}")
            health[outcome.backend].note(outcome)
            found += health[outcome.backend].samples(outcome.ended)
            found += outcome.samples or ()
            if args.format == "prometheus":
                found += outcome.node_samples
            records += outcome.records
        sys.stdout.write(FORMATS[args.format](found, records))
        if not args.watch:
            break
        if args.format == "text":
            print()
        sys.stdout.flush()
    return 0 if all(outcome.ok for outcome in outcomes) else 1


def _text(found: Sequence[Sample], records: Sequence[Metric]) -> str:
    rows = [
        (s.name, f"{printable(as_text(s.value, s.stat.digits or 3))} {s.stat.unit}") for s in found
    ]
    rows += [(record.name, record.value) for record in records]
    width = min(max(len(name) for name, _ in rows), 56)
    return "".join(f"{name:{width}} {value}".rstrip() + "\n" for name, value in rows)


def _json(found: Sequence[Sample], records: Sequence[Metric]) -> str:
    values = {sample.name: sample.value for sample in found}
    values |= {r.name: r.value if r.kind.type == "string" else int(r.value) for r in records}
    return json.dumps(values) + "\n"


def _prometheus(found: Sequence[Sample], records: Sequence[Metric]) -> str:
    from gmond_batch.prometheus import text as prometheus

    return prometheus.render(found)


FORMATS = {"text": _text, "json": _json, "prometheus": _prometheus}
