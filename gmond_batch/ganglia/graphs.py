"""The charts as ganglia-web's reports and views.

Each report is a JSON file and a PHP file that hands it to `data/gmond_batch.php`. ganglia-web can
also draw the JSON file alone, but only from the cluster's sums, and with a legend of its own.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Optional

from gmond_batch import charts
from gmond_batch.charts.kinds import SUBJECT_COLOURS, Chart, Section, Shape, Trace, When
from gmond_batch.metrics import names
from gmond_batch.metrics.stat import Level
from gmond_batch.metrics.sums import Sums, Values
from gmond_batch.metrics.topics.owners import largest
from gmond_batch.model import Snapshot
from gmond_batch.settings import Settings
from gmond_batch.system.text import printable

#: The folders that the files are sorted into.
REPORTS, VIEWS = "graph.d", "views"
RENDERER = "gmond_batch.php"
#: The renderer's files, each after those that it needs.
_RENDERER_FILES = ("gmond_batch_read.php", "gmond_batch_export.php", RENDERER)
#: Every file that we write holds this text, which tells it from the site's own.
MARK = "Written by gmond-batch graphs"
_LONGEST_LABEL = 20

_CALLER = """\
<?php
// {mark}.
require_once __DIR__ . '/{renderer}';

function graph_{name}(&$graph) {{
  gmond_batch_draw($graph, __DIR__ . '/{name}.json');
}}
"""


class Series(NamedTuple):
    metric: str
    label: str
    colour: str
    #: "stack", "line", or "area", which is filled from zero.
    shape: str = "stack"


class Report(NamedTuple):
    name: str
    #: The title and the series' labels pass through a shell: letters, digits, spaces and `,._-`.
    title: str
    unit: str
    #: What ganglia-web draws if it gets the JSON file without the PHP file.
    series: Sequence[Series]
    #: What our PHP renderer draws. It has the names as the scheduler spells them.
    drawing: Optional[Mapping[str, object]] = None
    on_main_page: bool = False


class View(NamedTuple):
    name: str
    reports: Sequence[Report]
    #: Identifies the scheduler that it shows, even after Ganglia's cluster is renamed.
    origin: str = ""


def all_views(
    backend: str, snapshot: Snapshot, summed: Sums, cluster: str, settings: Settings
) -> list[View]:
    """Return a view for each section of which the backend has anything to show."""
    if snapshot.cards is not None:
        found = [_cards(backend, cluster)]
    else:
        found = _Source(backend, snapshot, summed, cluster, settings).views(charts.SECTIONS)
    origin = _origin(backend, snapshot, settings)
    return [view._replace(origin=origin) for view in found]


def _origin(backend: str, snapshot: Snapshot, settings: Settings) -> str:
    """Make a fingerprint of the scheduler, from how it is asked and from its first node."""
    nodes = sorted(node.name for node in snapshot.nodes or ())
    if settings.replay:
        # One folder may hold the recordings of several clusters in turn, so all nodes must match.
        return _digest(json.dumps([backend, os.path.abspath(settings.replay), nodes]))
    return _digest(json.dumps([backend, settings.server, sorted(settings.env.items()), nodes[:1]]))


def files(view: View, cluster: str) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of each report of a view, and then of the view itself."""
    for report in view.reports:
        series = [
            {"metric": metric, "label": label, "color": colour, "type": shape, "line_width": "2"}
            for metric, label, colour, shape in report.series
        ]
        yield _json_file(
            f"{REPORTS}/{report.name}_report",
            report_name=f"{report.name}_report",
            report_type="standard",
            title=report.title,
            vertical_label=report.unit,
            series=series,
            gmond_batch=report.drawing,
        )
    yield _json_file(
        f"{VIEWS}/view_{view.name.replace(' ', '_')}",
        view_name=view.name,
        view_type="standard",
        cluster=cluster,
        origin=view.origin,
        default_size="large",
        items=[{"cluster": cluster, "graph": f"{report.name}_report"} for report in view.reports],
    )


def all_files(found: Sequence[View], cluster: str) -> dict[str, bytes]:
    """Every file of these views, by its path. Each comes after those that it needs."""
    contents = {f"{REPORTS}/{name}": content for name, content in renderer().items()}
    for view in found:
        *reports, listing = files(view, cluster)
        contents.update(reports)
        for name in (f"{report.name}_report" for report in view.reports):
            caller = _CALLER.format(mark=MARK, renderer=RENDERER, name=name)
            contents[f"{REPORTS}/{name}.php"] = caller.encode()
        contents.update([listing])
    return contents


def renderer() -> dict[str, bytes]:
    """The content of each of the renderer's files, by its name."""
    folder = Path(__file__).parent.parent / "data"
    return {name: (folder / name).read_bytes() for name in _RENDERER_FILES}


def _json_file(path: str, **content: object) -> tuple[str, bytes]:
    return f"{path}.json", (json.dumps({"comment": MARK, **content}, indent=2) + "\n").encode()


class _Source:
    """One scheduler's reports, for the stats and subjects that its poll had."""

    def __init__(
        self, backend: str, snapshot: Snapshot, summed: Sums, cluster: str, settings: Settings
    ) -> None:
        self._backend = backend
        self._site = _plain(cluster)
        self._cluster = summed.cluster
        self._subjects: dict[Level, Mapping[str, Values]] = {
            Level.CLUSTER: {"": summed.cluster},
            Level.HEALTH: {"": {}},
            Level.QUEUE: summed.queues,
            Level.GPU_TYPE: summed.gpu_types,
            Level.LICENSE: summed.licenses,
            Level.USER: largest(summed.users, settings.top_users),
            Level.ACCOUNT: largest(summed.accounts, settings.top_accounts),
        }
        # Stats that this poll may lack: gmetad can be down, and an idle account has none.
        self._expected = {"gpus_wasted", "gpus_faulty"} if settings.gmetad else set()
        self._expected |= {"share_used"} if snapshot.shares else set()
        has_accounts = bool(summed.accounts) or not summed.users
        # Users and accounts come and go, so their charts do not depend on who is there now.
        self._compared = {
            Level.QUEUE: bool(summed.queues),
            Level.USER: settings.top_users > 0,
            Level.ACCOUNT: settings.top_accounts > 0 and has_accounts,
        }

    def views(self, sections: Sequence[Section]) -> list[View]:
        found = []
        for section in sections:
            title = "" if section is charts.OVERVIEW else f" {section.title}"
            if reports := list(self._reports(section.charts)):
                found.append(View(f"{self._backend}{title} on {self._site}", reports))
        return found

    def _reports(self, wanted: Sequence[Chart]) -> Iterator[Report]:
        """The charts' reports in order, except that each subject's own charts stand together."""
        if all(chart.level is wanted[0].level and not chart.ranked_by for chart in wanted):
            pairs = [(c, name) for name in self._subjects[wanted[0].level] for c in wanted]
        else:
            pairs = [(chart, "") for chart in wanted]
        for chart, subject in pairs:
            if chart.ranked_by:
                known = {key for values in self._subjects[chart.level].values() for key in values}
                if self._compared[chart.level] and self._has(chart, {*known, *self._cluster}):
                    yield self._comparison(chart)
            elif self._has(chart, self._subjects[chart.level][subject]):
                yield self._report(chart, subject)

    def _has(self, chart: Chart, known: Collection[str]) -> bool:
        """Whether a chart is worth drawing, given the stats that are `known`."""
        if chart.unit == "GPUs" and not self._cluster.get("gpus_total"):
            return False
        if not chart.optional:
            return True
        keys = {trace.key for trace in chart.traces}
        # Not for a queue's own charts, since a queue may have no GPUs to waste.
        expected = chart.level is not Level.QUEUE and not keys.isdisjoint(self._expected)
        return expected or not keys.isdisjoint(known)

    def _report(self, chart: Chart, subject: str) -> Report:
        prefix = names.prefix(self._backend, chart.level, subject)
        known = self._subjects[chart.level][subject]
        about = subject
        if chart.level in (Level.CLUSTER, Level.HEALTH):
            about = self._backend
        return Report(
            name=_identifier(prefix + chart.name),
            title=f"{_label(about)} {chart.title}",
            unit=chart.unit,
            series=[
                _series(prefix, trace)
                for trace in chart.traces
                if (trace.key in known or not trace.optional) and trace.when in (None, When.YES)
            ],
            drawing=_drawing(chart, about, prefix, self._publisher),
            on_main_page=chart in charts.AT_A_GLANCE,
        )

    def _comparison(self, chart: Chart) -> Report:
        """Make the report that compares queues, users or accounts.

        The renderer chooses the busiest anew for each period. `series` has those that are the
        busiest now.
        """
        subjects = self._subjects[chart.level]

        def size(name: str) -> float:
            return sum(subjects[name].get(key, 0) for key in chart.ranked_by)

        busiest = sorted(subjects, key=size, reverse=True)[: len(SUBJECT_COLOURS)]
        series = [
            _series(
                names.prefix(self._backend, chart.level, name),
                trace._replace(label=f"{_label(name)} {trace.label}".strip(), colour=colour),
            )
            for name, colour in zip(sorted(busiest), SUBJECT_COLOURS)
            for trace in chart.traces
            if trace.key in subjects[name] or not chart.optional
        ]
        prefix = names.prefix(self._backend, Level.CLUSTER)
        choice = {
            "prefix": f"{prefix}{chart.level.value}_",
            "ranked_by": chart.ranked_by,
            "colours": SUBJECT_COLOURS,
            "whole": chart.whole and _trace(prefix, chart.whole),
            "spellings": {
                names.safe(name): printable(name) for name in subjects if names.safe(name) != name
            },
        }
        return Report(
            # Its `series` differ between two clusters on one web server.
            name=_identifier(f"{prefix}{chart.name}_on_{self._site.replace(' ', '_')}"),
            title=f"{self._backend} {chart.title}",
            unit=chart.unit,
            series=series,
            drawing={**_drawing(chart, self._backend, "", self._publisher), "subjects": choice},
        )

    @property
    def _publisher(self) -> str:
        """A metric that only the host that publishes the scheduler has."""
        return f"{names.prefix(self._backend, Level.HEALTH)}poll_ok"


def _cards(backend: str, cluster: str) -> View:
    """The view of the cluster's cards. Each card's own figures are on its host's page."""
    chart = charts.CARDS
    report = Report(
        name=names.prefix(backend, Level.CLUSTER) + chart.name,
        title=f"{backend} {chart.title}",
        unit=chart.unit,
        series=[_series("gpu_", trace) for trace in chart.traces],
        drawing=_drawing(chart, backend, "gpu_", publisher=""),
    )
    return View(f"{backend} on {_plain(cluster)}", [report])


def _series(prefix: str, trace: Trace) -> Series:
    shape = Shape.LINE if trace.shape is Shape.DASHES else trace.shape
    return Series(prefix + trace.key, trace.label, trace.colour, shape.value)


def _drawing(chart: Chart, about: str, prefix: str, publisher: str) -> dict[str, object]:
    """Describe a chart for the renderer. Without a `publisher`, it reads the cluster's sums."""
    traces = [_trace(prefix, trace) for trace in chart.traces]
    title = f"{printable(about)} {chart.title}"
    return {"title": title, "publisher": publisher, "digits": chart.digits, "traces": traces}


def _trace(prefix: str, trace: Trace) -> dict[str, object]:
    return {
        "metric": prefix + trace.key,
        "less": trace.less and prefix + trace.less,
        "label": trace.label,
        "colour": trace.colour,
        "shape": trace.shape.value,
        "when": trace.when and trace.when.value,
    }


def _label(subject: str) -> str:
    """A name in the characters that ganglia-web's own drawing can take."""
    name = names.safe(subject)
    return name if len(name) <= _LONGEST_LABEL else f"{name[:10]}..{name[-8:]}"


def _identifier(name: str) -> str:
    """Make a name fit for a report, and so for a PHP function. Distinct names stay distinct."""
    if name.isidentifier():
        return name
    return f"{re.sub(r'[.-]', '_', name)}_{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _plain(cluster: str) -> str:
    """A cluster's name in the characters that a view's may have."""
    if re.fullmatch(r"[A-Za-z0-9 _-]{1,60}", cluster):
        return cluster
    return names.safe(cluster).replace(".", "-")
