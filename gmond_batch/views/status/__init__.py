"""Draw `status` on a terminal, and share out the screen's lines among its tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from rich.console import Console
from rich.text import Text

from gmond_batch.answers.status import Status
from gmond_batch.views.status.page import Page
from gmond_batch.views.terminal.listing import Listing, Need
from gmond_batch.views.terminal.pen import Pen

__all__ = ["draw"]

#: On a narrower terminal the lines wrap, rather than lose digits.
_NARROWEST, _WIDEST = 50, 100
#: The lines that a table takes besides its rows: a blank one and its heading.
_OVERHEAD = 2

#: A part that competes for room: the index of a page, and that of one of its listings, or `None`
#: for its minor totals.
_Part = tuple[int, Optional[int]]


class _Claim(NamedTuple):
    """The lines that one row needs. Rows of equal `need` take turns, so no table is crowded out."""

    need: Need
    turn: int
    part: _Part
    lines: int


def draw(
    pen: Pen, statuses: Sequence[Status], console: Console, width: int, height: Optional[int] = None
) -> Text:
    """Draw the statuses, with as many rows of their tables as fit in `height` lines, or all."""
    pages = [Page(pen, status, whole=height is None) for status in statuses]
    width = min(max(width, _NARROWEST), _WIDEST)
    shares = None if height is None else _share_out(pages, console, width, height)
    lines = _lines(pen, pages, console, width, shares)
    if height is not None and shares is not None and (len(lines) > height or 0 in shares.values()):
        lines = _lines(pen, pages, console, width, _share_out(pages, console, width, height - 1))
        hint = "More does not fit: try --all, --queue, or one --backend."
        lines = [*lines[: height - 1], Text(hint, "dim")]
    for line in lines:
        line.rstrip()
    return Text("\n", no_wrap=True, overflow="crop").join(lines)


def _lines(
    pen: Pen, pages: Sequence[Page], console: Console, width: int, shares: Optional[Counter[_Part]]
) -> list[Text]:
    """Draw the pages. `shares` has the number of rows that each part gets, or is `None` for all."""
    lines: list[Text] = []
    for number, page in enumerate(pages):
        above: list[Text] = []
        below: list[Text] = []
        for position, listing in enumerate(page.listings):
            shown = None if shares is None else shares[number, position]
            if shown != 0 and listing.urgent:
                above += [Text(), *listing.lines(pen, console, width, shown), Text()]
            elif shown != 0:
                below += [Text(), *listing.lines(pen, console, width, shown)]
        brief = shares is not None and not shares[number, None]
        if lines:
            lines.append(Text())
        lines += [
            *page.top(console, width),
            *above,
            *page.summary(console, width, brief=brief),
            *below,
        ]
    return lines


def _share_out(pages: Sequence[Page], console: Console, width: int, height: int) -> Counter[_Part]:
    """Decide how many rows each part gets."""
    room, claims = height - (len(pages) - 1), []
    for number, page in enumerate(pages):
        brief = len(page.summary(console, width, brief=True))
        full = len(page.summary(console, width, brief=False))
        room -= len(page.top(console, width)) + brief
        claims.append(_Claim(Need.USEFUL, 0, (number, None), full - brief))
        for position, listing in enumerate(page.listings):
            claims += _claims(listing, (number, position))
    shares = Counter({claim.part: 0 for claim in claims if claim.lines})
    for claim in sorted(claims, key=lambda claim: (claim.need, claim.turn)):
        # The worst node is always shown, even if that pushes the totals off a small screen.
        is_vital = claim.need is Need.URGENT and claim.turn == 0
        if (is_vital or claim.lines <= room) and shares[claim.part] == claim.turn:
            shares[claim.part] += 1
            room -= claim.lines
    return shares


def _claims(listing: Listing, part: _Part) -> Iterator[_Claim]:
    # An urgent listing has a blank line below it too.
    overhead = _OVERHEAD + 1 if listing.urgent else _OVERHEAD
    for turn, row in enumerate(listing.rows[: listing.enough]):
        yield _Claim(row.need, turn, part, row.height + (0 if turn else overhead))
