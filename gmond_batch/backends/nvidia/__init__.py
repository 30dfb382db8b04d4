"""This host's NVIDIA cards, through `nvidia-smi -q -x`: one process a poll.

A call into the driver can hang for good, so it is never made from our own process.
"""

from __future__ import annotations

import dataclasses
import re
from typing import Optional

from gmond_batch.backends.base import Backend, Scope
from gmond_batch.backends.idle import BusyClock, IdleClock, is_busy, longest_gap
from gmond_batch.backends.nvidia import report
from gmond_batch.errors import CommandError, Error, ReplyError
from gmond_batch.model import Gpu, Snapshot
from gmond_batch.runner import Command, Result, Runner
from gmond_batch.settings import Settings
from gmond_batch.system.text import excerpt

_DRIVER = "/proc/driver/nvidia/version"
_LOST = re.compile(rb"Unable to determine the device handle[^\n<]*|GPU is lost[^\n<]*")
_MARKUP = re.compile(rb"(?m)^[ \t]*<.*")


class Nvidia(Backend):
    title = "NVIDIA"
    telltale = report.PROGRAM
    no_glue = "it is no scheduler"
    per_host = True
    # Where no daemon has made /dev/nvidia*, nvidia-smi has nvidia-modprobe make them.
    needs_setuid = True

    def __init__(self, runner: Runner, settings: Settings) -> None:
        super().__init__(runner, settings)
        #: The cards of the last good poll, and when that was.
        self._previous: dict[str, report.ListedCard] = {}
        self._previous_time = 0.0
        self._idle = IdleClock(longest_gap(settings.refresh_rate))
        self._busy = BusyClock(longest_gap(settings.refresh_rate))

    def programs(self) -> tuple[str, ...]:
        return (report.PROGRAM,)

    def detect(self) -> Optional[str]:
        # One system image often serves all nodes, so the program alone proves nothing.
        path = self.runner.which(report.PROGRAM)
        if path and (self._has_driver() or self._lists_cards()):
            return f"{path} has an NVIDIA driver to ask"
        return None

    def other_prefixes(self) -> tuple[str, ...]:
        return ("gpu",)

    def rival_sign(self) -> Optional[str]:
        return "gpu_num"

    def redact(self, name: str, reply: bytes) -> bytes:
        return report.without_process_names(reply)

    def poll(self, scope: Scope) -> Snapshot:
        result = self.runner.attempt(Command("cards", [report.PROGRAM, "-q", "-x"]))
        now = self.runner.elapsed()
        found = report.parse(_document(result))
        self._refuse_if_fewer(found.cards)
        self._idle.note(_busy(found.cards), now)
        self._busy.note({c.address: c.load for c in found.cards if c.load is not None}, now)
        cards = [self._with_history(card, now) for card in found.cards]
        self._previous = {card.address: card for card in found.cards}
        self._previous_time = now
        miscount = f"nvidia-smi counts {found.attached} cards but lists {len(cards)}"
        return Snapshot(
            taken=self.runner.now(),
            version=found.driver,
            cards=cards,
            warnings=() if found.attached in (None, len(cards)) else (miscount,),
        )

    def _has_driver(self) -> bool:
        try:
            with self.runner.open("driver", _DRIVER):
                return True
        except Error:
            return False

    def _lists_cards(self) -> bool:
        """Ask nvidia-smi, since a container may have cards and no /proc/driver."""
        try:
            listing = self.runner.attempt(Command("list", [report.PROGRAM, "-L"], timeout=10))
        except Error:
            return False
        return bool(re.search(rb"(?m)^GPU \d+:", listing.stdout))

    def _refuse_if_fewer(self, cards: list[report.ListedCard]) -> None:
        """Fail if a card has gone: those after it would move into their neighbours' graphs."""
        if gone := self._previous.keys() - {card.address for card in cards}:
            raise ReplyError(
                f"a card is lost: nvidia-smi no longer lists {', '.join(sorted(gone))}; "
                "if it was removed on purpose, restart gmond or the service"
            )

    def _with_history(self, card: report.ListedCard, now: float) -> Gpu:
        """Add the readings that take more than one poll."""
        readings = dict(card.gpu.readings)
        if card.address in self._idle.cards:
            readings["idle_seconds"] = self._idle.cards[card.address].idle
            readings["busy_seconds"] = self._busy.seconds[card.address]
            readings["watched_seconds"] = self._busy.watched
        if (percent := self._violation(card, now)) is not None:
            readings["power_violation_report"] = percent
        return dataclasses.replace(card.gpu, readings=readings)

    def _violation(self, card: report.ListedCard, now: float) -> Optional[float]:
        """The percentage of the time since the last poll that the power limit slowed it."""
        before, seconds = self._previous.get(card.address), now - self._previous_time
        if before is None or before.capped is None or card.capped is None:
            return None
        # The count starts again when the driver is reloaded.
        if seconds <= 0 or card.capped < before.capped:
            return None
        return min(100 * (card.capped - before.capped) / seconds, 100)


def _busy(cards: list[report.ListedCard]) -> dict[str, bool]:
    return {
        card.address: is_busy(card.load, card.gpu.computing)
        for card in cards
        if card.load is not None
    }


def _document(result: Result) -> bytes:
    """Return the XML, or raise if nvidia-smi failed. Its errors may stand amid the XML."""
    output = report.without_process_names(result.stdout)
    if lost := _LOST.search(output) or _LOST.search(result.stderr):
        raise CommandError(f"a card is lost: nvidia-smi says: {excerpt(lost[0])}")
    remarks = _MARKUP.sub(b"", output)
    result.reply.check(remarks)
    if remarks.strip() and b"<nvidia_smi_log" not in output:
        raise ReplyError(f"nvidia-smi printed no XML: {excerpt(remarks)}")
    return output
