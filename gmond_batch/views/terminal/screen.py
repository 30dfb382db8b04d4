"""Standard output as a place to draw: its size, its characters, and the lines that head a page."""

from __future__ import annotations

import locale
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Optional

from rich.console import Console
from rich.text import Text

from gmond_batch.metrics.stat import Colour
from gmond_batch.views.terminal.pen import Pen, style


class Screen:
    """The terminal, or a pipe that counts as `pipe_width` columns wide."""

    def __init__(self, pipe_width: int = 80) -> None:
        self.console = Console()
        self._pipe_width = pipe_width
        # Under LC_ALL=C Python writes UTF-8 all the same, which the terminal may not read.
        codesets = (self.console.encoding, locale.nl_langinfo(locale.CODESET))
        self.pen = Pen(unicode=all(codeset.lower() == "utf-8" for codeset in codesets))

    @property
    def width(self) -> int:
        return self.console.width if self.console.is_terminal else self._pipe_width

    def print(self, texts: Iterable[Text], separator: str = "\n") -> None:
        """Print texts as they are, without wrapping them."""
        if not self.console.is_terminal:
            sys.stdout.write(separator.join(text.plain for text in texts) + "\n")
            return
        # Rich would take a closed pipe for a reason to exit, so it does not write by itself.
        with self.console.capture() as captured:
            self.console.print(Text(separator).join(texts), soft_wrap=True)
        sys.stdout.write(captured.get())


def title(pen: Pen, text: str, taken: Optional[float], width: int) -> Text:
    """Draw a page's first line, with the time of its figures at the right."""
    moment = "" if taken is None else time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(taken))
    name = pen.shorten(pen.foreign(text, "bold"), width - len(moment) - 1)
    return Text.assemble(name, moment.rjust(width - name.cell_len))


def complaints(
    pen: Pen, errors: Sequence[str], warnings: Sequence[str], console: Console, width: int
) -> list[Text]:
    """Draw a poll's errors and warnings."""
    lines = []
    for message in errors:
        lead = Text("error: ", style(Colour.BROKEN))
        lines += hanging(lead, pen.foreign(message), console, width)
    for message in warnings:
        lines += hanging(Text("warning: ", "bold"), pen.foreign(message), console, width)
    return lines


def hanging(lead: Text, body: Text, console: Console, width: int) -> list[Text]:
    """Wrap `body` beside `lead`, and indent its further lines as far."""
    first, *rest = body.wrap(console, max(width - lead.cell_len, 1), overflow="fold")
    return [Text.assemble(lead, first), *(Text.assemble(" " * lead.cell_len, t) for t in rest)]
