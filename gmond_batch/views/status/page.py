"""The parts of one backend's status, ready to be fitted on a screen."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from gmond_batch.answers.status import Status
from gmond_batch.answers.status.concerns import NodesNotInService
from gmond_batch.views.status import lists, sentences, totals
from gmond_batch.views.status.sentences import Alert
from gmond_batch.views.terminal import cards, screen
from gmond_batch.views.terminal.listing import Listing
from gmond_batch.views.terminal.pen import Pen, style

_LABEL, _SHORTEST_BAR, _LONGEST_BAR = 9, 6, 16


class Page:
    """From top to bottom: `top`, the urgent listing, `summary`, and the other listings."""

    def __init__(self, pen: Pen, status: Status, *, whole: bool) -> None:
        self._pen = pen
        self._status = status
        now = status.taken or 0
        #: The alerts that come before the table of nodes, and those that come after it.
        self._first_alerts: list[Alert] = []
        self._later_alerts: list[Alert] = []
        self._totals: list[totals.Line] = []
        listings: list[Listing] = []
        for concern in status.concerns:
            if isinstance(concern, NodesNotInService):
                listings.append(lists.not_in_service(pen, concern.groups, now))
            alerts = self._later_alerts if listings else self._first_alerts
            alerts += sentences.alerts(concern, now, whole=whole)
        if status.totals:
            self._totals = list(totals.lines(pen, status.totals, now, whole=whole))
            cpus = status.totals.cpus.total
            listings += [
                lists.queues(pen, status.queues, cpus, status.queue_word),
                lists.users(pen, status.users, cpus),
                lists.accounts(pen, status.accounts),
            ]
        listings.append(cards.table(pen, status.cards))
        self.listings = [listing for listing in listings if listing.rows]

    def top(self, console: Console, width: int) -> list[Text]:
        """Draw the title, the poll's faults, and the most urgent alerts."""
        pen, status = self._pen, self._status
        lines = [screen.title(pen, _title(status), status.taken, width)]
        lines += screen.complaints(pen, status.errors, status.warnings, console, width)
        for card in status.cards:
            if card.health:
                fault = pen.foreign(sentences.card_fault(card))
                lines += screen.hanging(
                    cards.health_label(card.health, _LABEL), fault, console, width
                )
        return lines + self._alerts(self._first_alerts, console, width)

    def summary(self, console: Console, width: int, *, brief: bool = False) -> list[Text]:
        """Draw the remaining alerts and the totals. `brief` leaves out the minor totals."""
        digits = max((len(total.amount) for total in self._totals), default=0)
        words = max((total.parts.cell_len for total in self._totals if total.shares), default=0)
        # The bars give way to the figures.
        cells = min(width - _LABEL - digits - words - 4, _LONGEST_BAR)
        lines = self._alerts(self._later_alerts, console, width)
        if lines and not brief:
            lines.append(Text())
        for total in self._totals:
            if brief and total.minor:
                continue
            lead = Text.assemble((total.label.ljust(_LABEL), "bold"), f"{total.amount:>{digits}}  ")
            if total.shares and cells >= _SHORTEST_BAR:
                lead = Text.assemble(lead, self._pen.bar(total.shares, cells), "  ")
            lines += screen.hanging(lead, total.parts, console, width)
        return lines

    def _alerts(self, alerts: Sequence[Alert], console: Console, width: int) -> list[Text]:
        lines = []
        for alert in alerts:
            label = Text(alert.label.ljust(_LABEL), f"bold {style(alert.colour)}")
            lines += screen.hanging(label, self._pen.foreign(alert.text), console, width)
            if alert.command:
                # A command is never wrapped, so that it can be pasted.
                lines.append(Text.assemble(" " * _LABEL, self._pen.foreign(alert.command)))
        return lines


def _title(status: Status) -> str:
    name = f"{status.backend} {status.version or ''}".rstrip()
    parts = []
    if status.focus.queues:
        parts.append(f"{status.queue_word} {','.join(status.focus.queues)}")
    if status.focus.owners:
        parts.append(f"jobs of {','.join(status.focus.owners)}")
    return f"{name}: {', '.join(parts)}" if parts else name
