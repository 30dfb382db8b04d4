"""Metric names, which become file names and pass through Ganglia's XML unescaped."""

from __future__ import annotations

import re
from collections.abc import Container

from gmond_batch.metrics.stat import Level

MAX_SUBJECT = 100
_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]")
_HASHED = re.compile(r"\.h[0-9a-f]{10}\Z")


def safe(subject: str, taken: Container[str] = (), longest: int = MAX_SUBJECT) -> str:
    """Make a queue's, user's or account's name fit for a metric's. Distinct ones stay distinct."""
    plain = 0 < len(subject) <= longest and not _UNSAFE.search(subject)
    if plain and subject not in taken and not _HASHED.search(subject):
        return subject
    import hashlib  # Slow to import, and seldom needed.

    digest = hashlib.sha256(subject.encode(errors="surrogatepass")).hexdigest()[:10]
    return f"{_UNSAFE.sub('_', subject[: longest - 12])}.h{digest}"


def prefix(backend: str, level: Level, subject: str = "") -> str:
    """The beginning of the names of a cluster's, queue's, user's or account's metrics."""
    if level in (Level.HEALTH, Level.CLUSTER):
        return f"batch_{backend}_"
    return f"batch_{backend}_{level.value}_{safe(subject)}_"
