"""Show what needs a person, how full the cluster is, why jobs wait and who uses the most.

On a terminal, long lists are cut to fit, the most urgent first. Exits with 1 if a backend failed.
"""

from __future__ import annotations

import argparse
import locale
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Callable

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gmond_batch.cli import complain, options
from gmond_batch.errors import SettingError
from gmond_batch.poller import Outcome, Poller, rounds
from gmond_batch.settings import GANGLIA, SETTINGS
from gmond_batch.views.status import Page, Pen, draw
from gmond_batch.views.status.focus import EVERYTHING, Focus

EXAMPLE = """gmond-batch status --demo --backend slurm
gmond-batch status --queue gpu --owner user1
gmond-batch status --watch --refresh-rate 60"""

_PIPE_WIDTH = 80
#: The seconds for which the screen waits for the line on waste.
_GMETAD_PATIENCE = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help="redraw after each poll, until Ctrl-C")
    parser.add_argument("--all", action="store_true", help="cut no list short, as in a pipe")
    for flag, text in {
        "--queue": "only these queues or partitions, with their jobs and nodes",
        "--owner": "only these users' jobs (--user is who polls)",
    }.items():
        parser.add_argument(
            flag, metavar="NAMES", type=_names, action="extend", default=[], help=text
        )
    wanted = [n for n, s in SETTINGS.items() if s.group != GANGLIA or n == "gmond_conf"]
    options.add_settings(parser, wanted)


def _names(text: str) -> list[str]:
    if not all(names := [name.strip() for name in text.split(",")]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of names, separated by commas")
    return names


def run(args: argparse.Namespace) -> int:
    settings = options.settings_of(args)
    options.leave_root(args.user)
    focus = Focus(tuple(args.queue), tuple(args.owner))
    pollers = [
        Poller(name, backend, settings, records=False, patience=_GMETAD_PATIENCE)
        for name, backend in options.chosen_backends(settings).items()
        if not (backend.per_host and focus.is_narrow)
    ]
    if not pollers:
        raise SettingError("--queue and --owner need a scheduler; name one with --backend")
    polls = (_with_queues(outcomes, focus.queues) for outcomes in rounds(pollers))
    console = Console()
    fitted = console.is_interactive and not args.all
    # Under LC_ALL=C Python writes UTF-8 all the same, which the terminal may not read.
    codesets = (console.encoding, locale.nl_langinfo(locale.CODESET))
    pen = Pen(unicode=all(codeset.lower() == "utf-8" for codeset in codesets))
    board = Board(pen, whole=not fitted, focus=focus)
    if args.watch and fitted:
        _watch(board, polls, console)
    for outcomes in polls:
        board.note(outcomes)
        _print(board, console, fitted)
        if not sys.stdout.isatty():
            for outcome in outcomes:
                for message in filter(None, [outcome.error, *outcome.warnings]):
                    complain(f"{outcome.backend}: {message}")
        if not args.watch:
            break
        print(flush=True)
    return 0 if all(outcome.ok for outcome in outcomes) else 1


def _with_queues(outcomes: Sequence[Outcome], names: Sequence[str]) -> Sequence[Outcome]:
    """The outcomes of the schedulers that have such a queue, or that could not be asked."""
    known = {o.backend: [queue.name for queue in o.snapshot.queues] for o in outcomes if o.snapshot}
    every = list(dict.fromkeys(name for queues in known.values() for name in queues))
    for name in names:
        if name not in every and len(known) == len(outcomes):
            raise SettingError(f"--queue: there is no {name!r}, only {', '.join(every[:20])}")
    return [o for o in outcomes if not names or set(names) & set(known.get(o.backend, names))]


class Board:
    """Each backend's last figures. They outlive a failed poll for as long as they do in Ganglia."""

    def __init__(
        self,
        pen: Pen,
        *,
        whole: bool,
        clock: Callable[[], float] = time.monotonic,
        focus: Focus = EVERYTHING,
    ) -> None:
        self.pen = pen
        self._focus = focus
        self._whole = whole
        self._clock = clock
        #: Each page, and when it expires.
        self._pages: dict[str, tuple[Page, float]] = {}

    def note(self, outcomes: Sequence[Outcome]) -> None:
        pages = dict(self._pages)  # The screen's thread may be reading them.
        for outcome in outcomes:
            name, errors = outcome.backend, [outcome.error] if outcome.error else []
            warnings = list(outcome.warnings)
            if outcome.skipped:
                warnings.append(f"records that could not be read are left out: {outcome.skipped}")
            page, expiry = pages.get(name, (None, 0.0))
            if page and outcome.snapshot is None and self._clock() < expiry:
                warnings.append("the figures are those of the last good poll, at the time above")
            else:
                page = Page(
                    self.pen,
                    name,
                    outcome.snapshot,
                    whole=self._whole,
                    sums=outcome.sums,
                    poll_seconds=outcome.seconds,
                    focus=self._focus,
                )
                expiry = self._clock() + outcome.lifetime if outcome.snapshot else 0.0
            page.errors, page.warnings = errors, warnings
            pages[name] = page, expiry
        self._pages = pages

    def pages(self) -> list[Page]:
        return [self._unexpired(name, *entry) for name, entry in self._pages.items()]

    def _unexpired(self, name: str, page: Page, expiry: float) -> Page:
        if not expiry or self._clock() < expiry:
            return page
        blank = Page(self.pen, name, None, whole=self._whole)
        blank.errors = page.errors or ["the poll is overdue, and the last figures have expired"]
        return blank


def _print(board: Board, console: Console, fitted: bool) -> None:
    width = console.width if console.is_terminal else _PIPE_WIDTH
    # Each backend gets a screen, less a line for the prompt.
    height = console.height - 1 if fitted else None
    screens = [draw(board.pen, [page], console, width, height) for page in board.pages()]
    with console.capture() as captured:
        console.print(Text("\n\n").join(screens), soft_wrap=True)
    sys.stdout.write(captured.get())


def _watch(board: Board, polls: Iterable[Sequence[Outcome]], console: Console) -> None:
    """Redraw each second, to follow the terminal's size while a poll runs or rests."""

    def screen() -> Text:
        pages = board.pages()
        return draw(board.pen, pages, console, *console.size) if pages else Text("Polling...")

    # Unwinding gives the terminal its cursor and its contents back.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with Live(console=console, get_renderable=screen, screen=True, refresh_per_second=1) as live:
        for outcomes in polls:
            board.note(outcomes)
            live.refresh()
