"""What the screen says about one backend."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Optional

from rich.console import Console
from rich.text import Text

from gmond_batch import backends
from gmond_batch.metrics import sums as summing
from gmond_batch.metrics.stat import Colour
from gmond_batch.model import Snapshot
from gmond_batch.settings import BACKENDS
from gmond_batch.views.status import lists, totals, trouble
from gmond_batch.views.status.focus import EVERYTHING, Focus
from gmond_batch.views.status.totals import Total
from gmond_batch.views.terminal.listing import Listing
from gmond_batch.views.terminal.pen import Pen, style

_LABEL, _SHORTEST_BAR, _LONGEST_BAR = 9, 6, 16


class Page:
    """It keeps no job, so a large Snapshot can be freed."""

    def __init__(
        self,
        pen: Pen,
        backend: str,
        snapshot: Optional[Snapshot],
        *,
        whole: bool,
        sums: Optional[summing.Sums] = None,
        poll_seconds: float = 0,
        focus: Focus = EVERYTHING,
    ) -> None:
        """`sums` are the Snapshot's, if the poll has made them already."""
        self._pen = pen
        self._title = backend
        self._time = ""
        self._alerts: list[Total] = []
        self._totals: list[Total] = []
        #: Those that are urgent stand above the totals.
        self.listings: list[Listing] = []
        #: Lines for the top of the page.
        self.errors: Sequence[str] = ()
        self.warnings: Sequence[str] = ()
        if snapshot is None:
            return
        self._title = f"{backend} {snapshot.version or ''}".rstrip()
        self._time = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(snapshot.taken))
        if snapshot.cards is not None:
            self.listings = [lists.cards(pen, snapshot.cards)] if snapshot.cards else []
            return
        facts = backends.backend_class(backend) if backend in BACKENDS else backends.Backend
        snapshot, sums = focus.narrowed(snapshot, sums or summing.sums(snapshot))
        if focus.is_narrow:
            self._title += f": {focus.caption(facts.queue_word)}"
        self._alerts = list(trouble.alerts(pen, snapshot, sums, poll_seconds, whole=whole))
        self._totals = list(totals.summary(pen, snapshot, sums, facts.state_words, whole=whole))
        nodes, now = snapshot.nodes or (), snapshot.taken
        listings = [
            trouble.nodes_out(pen, nodes, grouped=True, now=now, state_words=facts.state_words),
            lists.queues(pen, sums, facts.queue_word),
            lists.users(pen, sums),
            lists.accounts(pen, sums),
        ]
        self.listings = [listing for listing in listings if listing.rows]

    def top(self, console: Console, width: int) -> list[Text]:
        """The title, the poll's faults, and what needs a person."""
        pen = self._pen
        name = pen.shorten(pen.foreign(self._title, "bold"), width - len(self._time) - 1)
        lines = [Text.assemble(name, self._time.rjust(width - name.cell_len))]
        for word, messages, look in [
            ("error", self.errors, style(Colour.BROKEN)),
            ("warning", self.warnings, "bold"),
        ]:
            for message in messages:
                lines += _hanging(Text(f"{word}: ", look), pen.foreign(message), console, width)
        for alert in self._alerts:
            label = Text(alert.label.ljust(_LABEL), f"bold {style(alert.colour)}")
            lines += _hanging(label, alert.parts, console, width)
        return lines

    def summary(self, console: Console, width: int, *, brief: bool = False) -> list[Text]:
        """The totals; with `brief`, without the minor ones."""
        digits = max((len(total.amount) for total in self._totals), default=0)
        words = max((total.parts.cell_len for total in self._totals if total.shares), default=0)
        # The bars give way to the figures.
        cells = min(width - _LABEL - digits - words - 4, _LONGEST_BAR)
        lines = []
        for total in self._totals:
            if brief and total.minor:
                continue
            lead = Text.assemble((total.label.ljust(_LABEL), "bold"), f"{total.amount:>{digits}}  ")
            if total.shares and cells >= _SHORTEST_BAR:
                lead = Text.assemble(lead, self._pen.bar(total.shares, cells), "  ")
            lines += _hanging(lead, total.parts, console, width)
        return lines

    def head(self, console: Console, width: int) -> list[Text]:
        """All that is not in a listing."""
        return self.top(console, width) + self.summary(console, width)


def _hanging(lead: Text, body: Text, console: Console, width: int) -> list[Text]:
    first, *rest = body.wrap(console, max(width - lead.cell_len, 1), overflow="fold")
    return [Text.assemble(lead, first), *(Text.assemble(" " * lead.cell_len, t) for t in rest)]
