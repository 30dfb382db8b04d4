"""Show how full the queues are, why jobs wait, which nodes are out and who uses the most.

On a terminal, long lists are cut to fit, the busiest first. Exits with 1 if a backend failed.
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
from gmond_batch.collector.poller import Outcome, Poller, rounds
from gmond_batch.screen import Page, Pen, draw
from gmond_batch.settings import GANGLIA, SETTINGS

EXAMPLE = "gmond-batch status --demo --backend slurm\ngmond-batch status --watch --refresh-rate 60"

_PIPE_WIDTH = 80


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help="redraw after each poll, until Ctrl-C")
    parser.add_argument("--all", action="store_true", help="cut no list short, as in a pipe")
    wanted = [n for n, s in SETTINGS.items() if s.group != GANGLIA or n == "gmond_conf"]
    options.add_settings(parser, wanted)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_of(args)
    options.leave_root(args.user)
    pollers = [Poller(n, b, settings) for n, b in options.chosen_backends(settings).items()]
    console = Console()
    fitted = console.is_interactive and not args.all
    # Under LC_ALL=C Python writes UTF-8 all the same, which the terminal may not read.
    codesets = (console.encoding, locale.nl_langinfo(locale.CODESET))
    board = Board(Pen(unicode=all(c.lower() == "utf-8" for c in codesets)), whole=not fitted)
    if args.watch and fitted:
        _watch(board, rounds(pollers), console)
    for outcomes in rounds(pollers):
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


class Board:
    """Each backend's last figures. They outlive a failed poll for as long as they do in Ganglia."""

    def __init__(self, pen: Pen, *, whole: bool, clock: Callable[[], float] = time.monotonic):
        self.pen = pen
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
                page = Page(self.pen, name, outcome.snapshot, whole=self._whole)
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
