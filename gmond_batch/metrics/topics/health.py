"""The health of our own polls. Unlike other topics, this needs no Snapshot."""

from __future__ import annotations

from typing import NamedTuple, Optional

from gmond_batch.metrics.stat import Colour, Level, Series, Stat

_HEALTH = (Level.HEALTH,)

# fmt: off
STATS = [
    Stat("poll_ok", "", "1 if the last poll succeeded", _HEALTH, core=_HEALTH),
    Stat("poll_age", "seconds", "Time since the last good poll", _HEALTH,
         series=Series("poll_age_seconds"), core=_HEALTH),
    Stat("poll_seconds", "seconds", "How long the last good poll took", _HEALTH, digits=4,
         series=Series("poll_duration_seconds"), core=_HEALTH),
    Stat("poll_skipped", "records", "Records of the last good poll that could not be read", _HEALTH,
         colour=Colour.BROKEN, series=Series("poll_skipped_records"), core=_HEALTH),
    Stat("poll_partial", "parts", "Optional parts of the last good poll that failed", _HEALTH,
         colour=Colour.BROKEN, series=Series("poll_failed_parts")),
]
# fmt: on


class GoodPoll(NamedTuple):
    #: When it ended, on a clock that never steps.
    ended: float
    seconds: float
    skipped: int
    failed_parts: int


def compute(ok: bool, last_good: Optional[GoodPoll], now: float) -> dict[str, float]:
    if last_good is None:
        return {"poll_ok": int(ok)}
    return {
        "poll_ok": int(ok),
        "poll_age": int(now - last_good.ended),
        "poll_seconds": last_good.seconds,
        "poll_skipped": last_good.skipped,
        "poll_partial": last_good.failed_parts,
    }
