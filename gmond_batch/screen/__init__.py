"""The cluster on one screen, the same for every scheduler."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Optional

from rich.console import Console
from rich.text import Text

from gmond_batch.screen.listing import Listing
from gmond_batch.screen.page import Page
from gmond_batch.screen.pen import Pen

__all__ = ["Page", "Pen", "draw"]

#: On a narrower terminal the lines wrap, rather than lose digits.
_NARROWEST, _WIDEST = 50, 100
#: A blank line and a heading.
_OVERHEAD = 2


def draw(
    pen: Pen, pages: Sequence[Page], console: Console, width: int, height: Optional[int] = None
) -> Text:
    """The pages, with as many rows of their listings as fit in `height` lines, or with all."""
    width = min(max(width, _NARROWEST), _WIDEST)
    heads = [page.head(console, width) for page in pages]
    listings = [listing for page in pages for listing in page.listings]
    if height is None:
        shares: Sequence[Optional[int]] = [None] * len(listings)
    else:
        shares = _share_out(listings, height - sum(map(len, heads)) - (len(pages) - 1))
    lines: list[Text] = []
    next_share = iter(shares)
    for page, head in zip(pages, heads):
        lines += [Text(), *head] if lines else head
        for listing, shown in zip(page.listings, next_share):
            if shown != 0:
                lines += [Text(), *listing.lines(pen, console, width, shown)]
    if height is not None and (len(lines) > height or 0 in shares):
        hint = "More does not fit: try --all, or one --backend."
        lines = [*lines[: height - 1], Text(hint, "dim")]
    for line in lines:
        line.rstrip()
    return Text("\n", no_wrap=True, overflow="crop").join(lines)


def _share_out(listings: Sequence[Listing], room: int) -> list[int]:
    """The rows that each listing gets. They take turns, so none crowds out another."""
    if room < (_OVERHEAD + 1) * len(listings):
        room -= 1  # For the line that says so.
    shares = [0] * len(listings)
    for _ in range(room):
        for i, listing in enumerate(listings):
            cost = 1 if shares[i] else _OVERHEAD + 1
            if cost <= room and shares[i] < len(listing.rows[: listing.enough]):
                shares[i] += 1
                room -= cost
    return shares
