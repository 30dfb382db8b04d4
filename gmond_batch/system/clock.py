"""Waiting, whatever the wall clock does."""

from __future__ import annotations

import select


def pause(seconds: float) -> None:
    """Sleep for a span. `time.sleep` sleeps until a moment, which fails under libfaketime."""
    select.select([], [], [], max(seconds, 0))
