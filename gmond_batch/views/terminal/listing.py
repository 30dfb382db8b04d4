"""A table of which only the first rows may fit."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Optional

from rich.console import Console
from rich.text import Text

from gmond_batch.views.terminal import hosts
from gmond_batch.views.terminal.pen import Pen, counted

#: The width that a column of names keeps before the bars are given up, and at the least.
_ROOMY, _LEAST = 18, 8
#: From this many columns on, a table that is too wide moves them closer together.
_CROWDED = 6


class Need(IntEnum):
    """The order in which rows get room on a screen."""

    URGENT = 0
    MAIN = 1
    USEFUL = 2
    SPARE = 3


class Column(NamedTuple):
    heading: str
    #: A "number" or a "word" is never cut, a "name" may be, and "hosts" only as a last resort.
    #: A "bar" may be left out.
    kind: str = "number"


class Row(NamedTuple):
    cells: Sequence[Text]
    #: How many of the listed things it stands for.
    things: int = 1
    need: Need = Need.USEFUL
    #: Hosts that are too many for the first cell. They are printed above the row.
    hosts: Sequence[str] = ()

    @property
    def height(self) -> int:
        return 2 if self.hosts else 1


class Listing(NamedTuple):
    """A table. Its first rows are the most important, as the others may not fit on the screen."""

    #: The thing that is listed, in the singular. With the count, it heads the first column.
    noun: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    #: The most rows to show on a screen that is cut to fit, even if it has room for more.
    enough: Optional[int] = None

    @property
    def urgent(self) -> bool:
        return any(row.need is Need.URGENT for row in self.rows[:1])

    def lines(self, pen: Pen, console: Console, width: int, shown: Optional[int]) -> list[Text]:
        """Draw the heading and `shown` rows of one line each, or all rows with nothing cut."""
        rows = self.rows[:shown]
        headings = [self._count(rows), *(column.heading for column in self.columns[1:])]
        table = [[Text(heading, "bold") for heading in headings], *(row.cells for row in rows)]
        widths, gap = self._widths(table, width)
        lines = []
        for cells, names in zip(table, [(), *(row.hosts for row in rows)]):
            if names:
                for line in hosts.lines(pen, names, width, whole=not shown):
                    lines += _folded(line, console, width)
            if not shown and cells[0].cell_len > widths[0]:
                # As in df, a long name gets a line of its own, where grep finds it.
                lines += _folded(cells[0], console, width)
                cells = [Text(), *cells[1:]]
            parts = {
                i: [pen.shorten(cells[i], room)] if shown else _folded(cells[i], console, room)
                for i, room in widths.items()
            }
            for depth in range(max(map(len, parts.values()))):
                pieces = (self._padded(parts[i][depth:], i, room) for i, room in widths.items())
                lines.append(Text(" " * gap).join(pieces))
        return lines

    def _count(self, shown: Sequence[Row]) -> str:
        """Head the first column, as in "4 queues", or "12 of 100 queues" if rows are left out."""
        some = sum(row.things for row in shown)
        every = sum(row.things for row in self.rows)
        first, space, rest = self.noun.partition(" ")
        text = counted(every, first) + space + rest
        return text if some == every else f"{some} of {text}"

    def _widths(self, table: Sequence[Sequence[Text]], width: int) -> tuple[dict[int, int], int]:
        """Return the width of each column that is kept, and that of the gap between them.

        A table that is too wide first narrows its gaps, then drops its bars if the names would get
        too short, and then cuts its names and at last its hosts.
        """
        kinds = [column.kind for column in self.columns]
        widths = {i: max(cells[i].cell_len for cells in table) for i in range(len(kinds))}
        widths = {i: cells for i, cells in widths.items() if cells}
        names = [i for i in widths if kinds[i] == "name"]

        def excess(gap: int) -> int:
            return sum(widths.values()) + gap * (len(widths) - 1) - width

        gap = 2 if excess(2) <= 0 or len(widths) < _CROWDED else 1
        if excess(gap) > sum(max(widths[i] - _ROOMY, 0) for i in names):
            widths = {i: cells for i, cells in widths.items() if kinds[i] != "bar"}
        widths.update({i: min(widths[i], width) for i in names})
        for shrinking in (names, [i for i in widths if kinds[i] == "hosts"]):
            for _ in range(excess(gap) if shrinking else 0):
                widest = max(shrinking, key=lambda i: widths[i])
                if widths[widest] > _LEAST:
                    widths[widest] -= 1
        return widths, gap

    def _padded(self, rest: Sequence[Text], column: int, room: int) -> Text:
        cell = rest[0] if rest else Text()
        space = " " * (room - cell.cell_len)
        is_number = self.columns[column].kind == "number"
        return Text.assemble(space, cell) if is_number else Text.assemble(cell, space)


def _folded(cell: Text, console: Console, room: int) -> list[Text]:
    return [cell] if cell.cell_len <= room else list(cell.wrap(console, room, overflow="fold"))
