"""Show what needs a person, how full the cluster is, why jobs wait and who uses the most.

On a terminal, long lists are cut to fit, the most urgent first. Exits with 1 if a backend failed.
"""

from __future__ import annotations

import argparse
import json
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.live import Live
from rich.text import Text

from gmond_batch.answers.status import SCOPE, Focus
from gmond_batch.answers.status.board import Board
from gmond_batch.backends import Backend
from gmond_batch.cli import complain, options
from gmond_batch.errors import SettingError
from gmond_batch.poller import Outcome, Poller, rounds
from gmond_batch.settings import GANGLIA, SETTINGS, WASTE
from gmond_batch.views.status import data, draw
from gmond_batch.views.terminal.screen import Screen

EXAMPLE = """gmond-batch status --demo --backend slurm
gmond-batch status --queue gpu --owner user1
gmond-batch status --watch --refresh-rate 60"""

#: The seconds for which the screen waits for the cards' readings.
_GMETAD_PATIENCE = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help="redraw after each poll, until Ctrl-C")
    parser.add_argument("--all", action="store_true", help="cut no list short, as in a pipe")
    options.add_queue(parser, "only these queues or partitions, with their jobs and nodes")
    options.add_owner(parser)
    options.add_format(parser)
    readings = [name for name in options.settings_in(WASTE) if name != "archive"]
    shown = [*options.ASKING, "refresh_rate", *readings, "state_dir"]
    taken = [name for name, setting in SETTINGS.items() if setting.group != GANGLIA]
    options.add_settings(parser, shown, also=taken)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_of(args)
    options.leave_root(args.user)
    backends = options.chosen_backends(settings)
    first_backend = next(iter(backends.values()))
    focus = Focus(tuple(args.queue), options.owners_of(args, first_backend))
    if focus.is_narrow:
        backends = {name: backend for name, backend in backends.items() if not backend.per_host}
        if not backends:
            raise SettingError("--queue and --owner need a scheduler; name one with --backend")
    pollers = [
        Poller(name, backend, settings, scope=SCOPE, records=False, patience=_GMETAD_PATIENCE)
        for name, backend in backends.items()
    ]
    polls = _polls(pollers, focus, first_backend)
    board, screen = Board(backends, focus), Screen()
    is_fitted = screen.console.is_interactive and not args.all and args.format == "text"
    if args.watch and is_fitted:
        _watch(board, polls, screen)
    for outcomes in polls:
        board.note(outcomes)
        if args.format == "json":
            print(json.dumps(data.as_object(board.statuses())), flush=True)
        else:
            _print(board, screen, is_fitted, end="\n" if args.watch else "")
        if not sys.stdout.isatty():
            for outcome in outcomes:
                for message in filter(None, [outcome.error, *outcome.warnings]):
                    complain(f"{outcome.backend}: {message}")
        if not args.watch:
            break
    return 0 if all(outcome.ok for outcome in outcomes) else 1


def _polls(
    pollers: Sequence[Poller], focus: Focus, backend: Backend
) -> Iterator[Sequence[Outcome]]:
    """Poll again and again. The names of queues and owners are checked in the first round."""
    for position, outcomes in enumerate(rounds(pollers)):
        if position == 0:
            _check_names(outcomes, focus, backend)
        yield [outcome for outcome in outcomes if _may_have_queue(outcome, focus.queues)]


def _check_names(outcomes: Sequence[Outcome], focus: Focus, backend: Backend) -> None:
    """Refuse a queue or an owner, if the polls prove that there is none of that name."""
    snapshots = [outcome.snapshot for outcome in outcomes if outcome.snapshot]
    if len(snapshots) == len(outcomes):
        options.check_queues(focus.queues, (q.name for each in snapshots for q in each.queues))
    if focus.owners and all(outcome.ok for outcome in outcomes):
        users = {job.user for each in snapshots for job in each.jobs or ()}
        users |= {job.user for each in snapshots for job in each.ended or ()}
        options.check_owners(focus.owners, backend, users)


def _may_have_queue(outcome: Outcome, names: Sequence[str]) -> bool:
    if not names or outcome.snapshot is None:
        return True
    return any(queue.name in names for queue in outcome.snapshot.queues)


def _print(board: Board, screen: Screen, is_fitted: bool, end: str) -> None:
    # Each backend gets a screen, less a line for the prompt.
    height = screen.console.height - 1 if is_fitted else None
    texts = [
        draw(screen.pen, [status], screen.console, screen.width, height)
        for status in board.statuses()
    ]
    screen.print(texts, separator="\n\n")
    print(end=end, flush=True)


def _watch(board: Board, polls: Iterable[Sequence[Outcome]], screen: Screen) -> None:
    """Redraw each second, to follow the terminal's size while a poll runs or rests."""
    console = screen.console

    def current() -> Text:
        statuses = board.statuses()
        return (
            draw(screen.pen, statuses, console, *console.size) if statuses else Text("Polling...")
        )

    # Exiting by an exception lets rich give the terminal its cursor and its contents back.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with Live(console=console, get_renderable=current, screen=True, refresh_per_second=1) as live:
        for outcomes in polls:
            board.note(outcomes)
            live.refresh()
