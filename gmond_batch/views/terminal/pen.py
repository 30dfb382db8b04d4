"""Numbers, names and bars as rich text. No string is ever read as markup."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import NamedTuple, Optional

from rich.cells import cell_len
from rich.text import Text

from gmond_batch.metrics.samples import as_text
from gmond_batch.metrics.stat import Colour
from gmond_batch.system import durations
from gmond_batch.system.text import printable

UNKNOWN = "?"

#: The parts of a bar. One without a colour is left blank.
Shares = Sequence[tuple[float, Optional[Colour]]]

#: The character for each colour, in Unicode and in ASCII. Each has its own, so that a bar
#: can be read without colour.
_GLYPHS = {
    Colour.WORKING: "█#",
    Colour.FINISHING: "▓=",
    Colour.FREE: "░.",
    Colour.BLOCKED: "▒+",
    Colour.SET_ASIDE: "--",
    Colour.BROKEN: "!!",
    None: "  ",
}


def style(colour: Optional[Colour]) -> str:
    return f"#{colour.value}" if colour else ""


def number(value: Optional[float]) -> str:
    return UNKNOWN if value is None else as_text(round(value, 2))


def counted(amount: float, noun: str) -> str:
    return f"{number(amount)} {noun}" if amount == 1 else f"{number(amount)} {noun}s"


def duration(seconds: Optional[float]) -> str:
    return UNKNOWN if seconds is None else durations.span(seconds, compact=True)


def size(count: Optional[float], *, round_down: bool = False) -> str:
    """Format bytes as "62G". What is free is rounded down, so that a request for as much fits."""
    if count is None:
        return UNKNOWN
    scaled, unit = count, ""
    for larger in "KMGTP":
        if scaled < 1024:
            break
        scaled, unit = scaled / 1024, larger
    decimals = 1 if 0 < scaled < 10 else 0
    if round_down:
        scaled = math.floor(scaled * 10**decimals) / 10**decimals
    return f"{scaled:.{decimals}f}{unit}"


def clock_time(epoch: float, now: float) -> str:
    """Format a local time as briefly as it stays clear: "17:30", "Tue 17:30" or with its date."""
    try:
        moment, today = time.localtime(epoch), time.localtime(now)
    except (OverflowError, OSError):
        return UNKNOWN
    if moment[:3] == today[:3]:
        return time.strftime("%H:%M", moment)
    is_this_week = 0 < epoch - now < 6 * durations.DAY
    return time.strftime("%a %H:%M" if is_this_week else "%Y-%m-%d %H:%M", moment)


def tinted(text: str, colour: Optional[Colour], value: Optional[float]) -> Text:
    """Colour a text only if its value is not 0, so that a red 0 alarms nobody."""
    return Text(text, style(colour if value else None))


class Pen(NamedTuple):
    """Draws with the characters that the terminal has."""

    unicode: bool

    def foreign(self, text: str, look: str = "") -> Text:
        """Escape text from outside, such as a job's name, before its width is measured."""
        text = printable(text)
        return Text(
            text if self.unicode else text.encode("ascii", "backslashreplace").decode(), look
        )

    def bar(self, parts: Shares, width: int) -> Text:
        """Draw a bar. Each part above 0 gets a cell, so one dead node among thousands shows."""
        parts = [part for part in parts if part[0] > 0]
        total = sum(amount for amount, _ in parts)
        cells = [max(round(width * amount / total), 1) for amount, _ in parts]
        if cells:
            cells[cells.index(max(cells))] += width - sum(cells)
        drawn = (
            (_GLYPHS[colour][0 if self.unicode else 1] * count, style(colour))
            for count, (_, colour) in zip(cells, parts)
        )
        return Text.assemble(*drawn)

    def shorten(self, text: Text, width: int) -> Text:
        """Cut the middle out of a text, since names that begin alike mostly end differently."""
        if text.cell_len <= width:
            return text
        gap = "…" if self.unicode else "~"
        head, tail = text[:width], text[-max(width // 3, 1) :]
        while tail.cell_len > width // 3:
            tail = tail[1:]
        head.truncate(width - tail.cell_len - cell_len(gap), overflow="crop")
        return Text.assemble(head, gap, tail)
