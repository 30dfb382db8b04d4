"""Put any exception into one line that is safe to log."""

from __future__ import annotations

import os
import traceback

from gmond_batch.errors import Error
from gmond_batch.system.text import printable


def describe(error: BaseException) -> str:
    """Return an expected error's message, or else the place of the bug, for a report."""
    if isinstance(error, Error):
        return printable(str(error))
    # The exception's own message could quote a job's environment.
    place = traceback.extract_tb(error.__traceback__)[-1]
    missing = f" ({error})" if isinstance(error, ImportError) else ""
    return (
        f"internal error: {type(error).__name__}{missing} at {os.path.basename(place.filename)}:"
        f"{place.lineno}; please report it with a `gmond-batch capture`"
    )
