"""Reports and views for ganglia-web.

A report can only name metrics one by one, so those of the queues are written for the queues that
the cluster has. ganglia-web leaves out a series that has no RRD file.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from gmond_batch.metrics import names
from gmond_batch.metrics.catalogue import Level
from gmond_batch.metrics.colours import COLOURS, Colour
from gmond_batch.metrics.figures import Figures, Values, figures
from gmond_batch.model import Cause, Snapshot

#: The folders that the files are sorted into.
REPORTS, VIEWS = "graph.d", "views"

#: Where queues share a graph. None of these is a `Colour`, since those stand for states.
QUEUE_COLOURS = ("1B2A6B", "00958F", "8C564B", "F7A1CF", "A5A51F", "222222", "FFC9A3", "5E2A84")
#: Lighter and darker shades of `Colour.WAITING`, for waits that lie within one another.
_WAITS = {
    "wait_oldest": ("Longest", "FAD998"),
    "wait_p90": ("90th percentile", Colour.WAITING.value),
    "wait_median": ("Median", "A86F00"),
}
_LABEL = 20


class Series(NamedTuple):
    metric: str
    label: str
    colour: str
    #: "stack", "line", or "area", which is filled from zero.
    shape: str = "stack"


class Report(NamedTuple):
    name: str
    #: Like the labels, this passes through a shell: letters, digits, spaces and `,._-` only.
    title: str
    unit: str
    series: Sequence[Series]


class View(NamedTuple):
    name: str
    reports: Sequence[Report]


def views(backend: str, snapshot: Snapshot, cluster: str) -> list[View]:
    """The backend's overview, and a view of each of its queues if it has any."""
    site, whole = _plain(cluster), _Subject(backend)
    if snapshot.cards is not None:
        return [View(f"{backend} on {site}", [_cards(backend)])]
    found = figures(snapshot)
    overview = [*_totals(whole, found.cluster), *_side_by_side(backend, found, site)]
    details = [
        report
        for name, values in found.queues.items()
        for report in _queue(_Subject(backend, name), values)
    ]
    return [
        View(f"{backend} on {site}", [*overview, *_health(whole)]),
        *([View(f"{backend} queues on {site}", details)] if details else []),
    ]


def files(view: View, cluster: str) -> Iterator[tuple[str, bytes]]:
    """The path and content of each of its reports, and then of the view."""
    for report in view.reports:
        series = [
            {"metric": metric, "label": label, "color": colour, "type": shape, "line_width": "2"}
            for metric, label, colour, shape in report.series
        ]
        yield _file(
            f"{REPORTS}/{report.name}_report",
            report_name=f"{report.name}_report",
            report_type="standard",
            title=report.title,
            vertical_label=report.unit,
            series=series,
        )
    yield _file(
        f"{VIEWS}/view_{view.name.replace(' ', '_')}",
        view_name=view.name,
        view_type="standard",
        default_size="large",
        items=[{"cluster": cluster, "graph": f"{report.name}_report"} for report in view.reports],
    )


def _file(path: str, **content: object) -> tuple[str, bytes]:
    return f"{path}.json", (json.dumps(content, indent=2) + "\n").encode()


def _plain(cluster: str) -> str:
    """A cluster's name in the characters that a view's may have."""
    if re.fullmatch(r"[A-Za-z0-9 _-]{1,60}", cluster):
        return cluster
    return names.safe(cluster).replace(".", "-")


class _Subject(NamedTuple):
    """A cluster, or one of its queues."""

    backend: str
    queue: Optional[str] = None

    @property
    def prefix(self) -> str:
        if self.queue is None:
            return names.prefix(self.backend, Level.CLUSTER)
        return names.prefix(self.backend, Level.QUEUE, self.queue)

    @property
    def label(self) -> str:
        name = names.safe(self.backend if self.queue is None else self.queue)
        return name if len(name) <= _LABEL else f"{name[: _LABEL - 10]}..{name[-8:]}"

    def series(self, key: str, shape: str = "stack", label: str = "") -> Series:
        label = label or key.partition("_")[2].capitalize()
        return Series(self.prefix + key, label, COLOURS[key].value, shape)

    def stack(self, kind: str, *parts: str) -> list[Series]:
        return [self.series(f"{kind}_{part}") for part in parts]

    def report(self, name: str, title: str, unit: str, series: Sequence[Series]) -> Report:
        return Report(self.prefix + name, f"{self.label} {title}", unit, series)


def _totals(whole: _Subject, cluster: Values) -> Iterator[Report]:
    uses = ("used", "free", "unavailable")
    states = whole.stack("jobs", "running", "exiting", "suspended", "pending")
    yield whole.report("jobs", "jobs", "jobs", states)
    causes = whole.stack("pending", *(cause.value for cause in Cause))
    yield whole.report("pending", "pending jobs by cause", "jobs", causes)
    waits = [Series(whole.prefix + key, *look, "area") for key, look in _WAITS.items()]
    yield whole.report("waits", "waits for room", "seconds", waits)
    yield whole.report("cpus", "CPUs", "CPUs", whole.stack("cpus", *uses))
    if cluster.get("gpus_total"):
        # They are among the free ones, and a report cannot subtract.
        stranded = whole.series("gpus_stranded", "line", "Free but stranded")
        yield whole.report("gpus", "GPUs", "GPUs", [*whole.stack("gpus", *uses), stranded])
    states = whole.stack("nodes", "busy", "draining", "idle", "offline", "down")
    yield whole.report("nodes", "nodes", "nodes", states)
    if "maui_ok" in cluster:
        slots = whole.stack("reserved", "used", "free")
        yield whole.report("reserved", "reserved slots", "CPUs", slots)


def _side_by_side(backend: str, found: Figures, site: str) -> Iterator[Report]:
    def size(name: str) -> tuple[float, float]:
        queue = found.queues[name]
        return queue.get("cpus_used", 0) + queue.get("cpus_pending", 0), queue.get("cpus_total", 0)

    busiest = sorted(found.queues, key=size, reverse=True)[: len(QUEUE_COLOURS)]
    queues = [_Subject(backend, name) for name in sorted(busiest)]
    which = "by queue" if len(queues) == len(found.queues) else f"in {len(queues)} busy queues"
    # A job may wait in several queues, so a stack of pending jobs would count it twice.
    for key, title, unit, shape in [
        ("cpus_used", "CPUs used", "CPUs", "stack"),
        ("jobs_pending", "pending jobs", "jobs", "line"),
        ("wait_oldest", "longest wait", "seconds", "line"),
    ]:
        series = [Series(q.prefix + key, q.label, c, shape) for q, c in zip(queues, QUEUE_COLOURS)]
        if series:
            # Unlike the other reports, these differ between two clusters on one web server.
            name = f"{key}_by_queue_on_{site.replace(' ', '_')}"
            yield _Subject(backend).report(name, f"{title} {which}", unit, series)


def _queue(queue: _Subject, values: Values) -> Iterator[Report]:
    yield queue.report(
        "jobs", "jobs", "jobs", queue.stack("jobs", "running", "suspended", "pending")
    )
    for unit in ("CPUs", "GPUs"):
        kind = unit.lower()
        if kind == "cpus" or any(key.startswith(kind) for key in values):
            series = queue.stack(kind, "used", "free")
            asked = Series(
                f"{queue.prefix}{kind}_pending", "Asked for", Colour.WAITING.value, "line"
            )
            yield queue.report(kind, unit, unit, [*series, asked])


def _health(whole: _Subject) -> Iterator[Report]:
    """Without `batch_collector_ok`, which Ganglia would add up over all the GPU hosts."""
    working = [
        Series(whole.prefix + "poll_ok", "Last poll succeeded", Colour.WORKING.value, "area"),
        whole.series("poll_skipped", "line", "Records skipped"),
    ]
    yield whole.report("health", "collector health", "1 is yes", working)
    times = [
        Series(whole.prefix + "poll_seconds", "Time of a poll", Colour.WORKING.value, "area"),
        Series(whole.prefix + "poll_age", "Age of the figures", Colour.WAITING.value, "line"),
    ]
    yield whole.report("polls", "poll times", "seconds", times)


def _cards(backend: str) -> Report:
    """Ganglia adds these up over the hosts. A card's own figures are on its host's page."""
    series = [
        Series("gpu_num", "All that answer", Colour.FREE.value, "area"),
        Series("gpu_use_num", "Computing", Colour.WORKING.value, "area"),
    ]
    return _Subject(backend).report("cards", "cards", "GPUs", series)
