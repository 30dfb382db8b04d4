"""What the screen says about one backend."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Optional

from rich.console import Console
from rich.text import Text

from gmond_batch.metrics.colours import Colour
from gmond_batch.metrics.figures import figures
from gmond_batch.model import Snapshot
from gmond_batch.screen import lists
from gmond_batch.screen.listing import Listing
from gmond_batch.screen.pen import Pen, style
from gmond_batch.screen.totals import Total, totals

_LABEL, _SHORTEST_BAR, _LONGEST_BAR = 9, 6, 16


class Page:
    """It keeps no job, so a large Snapshot can be freed."""

    def __init__(
        self, pen: Pen, backend: str, snapshot: Optional[Snapshot], *, whole: bool
    ) -> None:
        self._pen = pen
        self._backend = backend
        self._version = self._time = ""
        self._totals: list[Total] = []
        self.listings: list[Listing] = []
        #: Lines for the top of the page.
        self.errors: Sequence[str] = ()
        self.warnings: Sequence[str] = ()
        if snapshot is None:
            return
        self._version = snapshot.version or ""
        self._time = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(snapshot.taken))
        if snapshot.cards is not None:
            listings = [lists.cards(pen, snapshot.cards)]
        else:
            found = figures(snapshot)
            self._totals = list(totals(found.cluster))
            out = lists.nodes_out(pen, snapshot.nodes or (), grouped=not whole)
            listings = [lists.queues(pen, found), out, lists.users(pen, found)]
        self.listings = [listing for listing in listings if listing.rows]

    def head(self, console: Console, width: int) -> list[Text]:
        """The lines above the listings."""
        pen = self._pen
        name = pen.foreign(f"{self._backend} {self._version}", "bold")
        name = pen.shorten(name, width - len(self._time) - 1)
        lines = [Text.assemble(name, self._time.rjust(width - name.cell_len))]
        for word, messages, look in [
            ("error", self.errors, style(Colour.BROKEN)),
            ("warning", self.warnings, "bold"),
        ]:
            for message in messages:
                lines += _hanging(Text(f"{word}: ", look), pen.foreign(message), console, width)
        return lines + self._total_lines(console, width)

    def _total_lines(self, console: Console, width: int) -> list[Text]:
        digits = max((len(total.amount) for total in self._totals), default=0)
        words = max((total.parts.cell_len for total in self._totals if total.shares), default=0)
        # The bars give way to the figures.
        cells = min(width - _LABEL - digits - words - 4, _LONGEST_BAR)
        lines = []
        for label, amount, parts, shares in self._totals:
            lead = Text.assemble((label.ljust(_LABEL), "bold"), f"{amount:>{digits}}  ")
            if shares and cells >= _SHORTEST_BAR:
                lead = Text.assemble(lead, self._pen.bar(shares, cells), "  ")
            lines += _hanging(lead, parts, console, width)
        return lines


def _hanging(lead: Text, body: Text, console: Console, width: int) -> list[Text]:
    first, *rest = body.wrap(console, max(width - lead.cell_len, 1), overflow="fold")
    return [Text.assemble(lead, first), *(Text.assemble(" " * lead.cell_len, t) for t in rest)]
