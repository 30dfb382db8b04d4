"""The charts as a Grafana dashboard on Prometheus."""

from __future__ import annotations

import json
import string
from collections.abc import Iterator
from typing import Any

from gmond_batch import backends, charts
from gmond_batch.charts.kinds import Chart, Section, Shape, Trace, When
from gmond_batch.metrics.cards import CARD_STATS, HOST_STATS
from gmond_batch.metrics.catalogue import STATS
from gmond_batch.metrics.stat import Colour, Level
from gmond_batch.prometheus.text import series_of
from gmond_batch.settings import BACKENDS

FILE = "grafana-dashboard.json"

_Json = dict[str, Any]
_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
#: The panels in a row, and a panel's size in Grafana's grid, which is 24 wide.
_COLUMNS, _WIDTH, _HEIGHT = 3, 8, 9
#: Grafana's names for the units that it can scale. Others are plain numbers.
_UNITS = {"seconds": "s", "bytes": "bytes", "percent": "percent"}
_WHOLES = (Level.CLUSTER, Level.HEALTH, Level.CARD)

#: The value of a card's health for each trace of `_CARD_HEALTH`.
_HEALTH = {"degraded": 1, "faulty": 2}
#: Ganglia has no such chart, since it can only add up the values of hosts, and not count them.
_CARD_HEALTH = Chart(
    "health",
    "health of the cards",
    "GPUs",
    [
        Trace("faulty", "Faulty", Colour.BROKEN.value, Shape.STACK),
        Trace("degraded", "Degraded", Colour.WAITING.value, Shape.STACK),
    ],
    Level.CARD,
)


def dashboard() -> str:
    """The dashboard's JSON, which names no queue or cluster and so suits every site."""
    panels = [{"id": number, **panel} for number, panel in enumerate(_panels(), 1)]
    content = {
        "uid": "gmond-batch",
        "title": "Batch system",
        "description": "Written by gmond-batch graphs --format grafana.",
        "tags": ["gmond-batch"],
        "schemaVersion": 36,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": _variables()},
        "panels": panels,
    }
    return json.dumps(content, indent=1) + "\n"


def _variables() -> list[_Json]:
    def values(label: str, selector: str) -> _Json:
        query = f"label_values({selector}, {label})"
        return {
            "name": label,
            "label": label.capitalize(),
            "type": "query",
            "datasource": _SOURCE,
            "query": query,
            "definition": query,
            # Grafana's codes: ask again when the period changes, and sort alphabetically.
            "refresh": 2,
            "sort": 1,
        }

    return [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        values("scheduler", series_of(STATS["nodes_total"], Level.CLUSTER).name),
        {
            **values("queue", _selector("cpus_used", Level.QUEUE)),
            "multi": True,
            "includeAll": True,
            "current": {"text": "All", "value": "$__all"},
        },
        # Where one Prometheus scrapes several clusters, this chooses one by any label.
        {"name": "filters", "label": "Filters", "type": "adhoc", "datasource": _SOURCE},
    ]


def _panels() -> Iterator[_Json]:
    # The queues come last, as their row is repeated for each.
    sections = [section for section in charts.SECTIONS if section is not charts.QUEUES]
    sections += [Section("cards", [charts.CARDS, _CARD_HEALTH]), charts.QUEUES]
    top = 0
    for section in sections:
        row = {"type": "row", "title": _capital(section.title), "collapsed": False}
        if section is charts.QUEUES:
            row.update(title="Queue $queue", repeat="queue")
        yield {**row, "gridPos": {"x": 0, "y": top, "w": _COLUMNS * _WIDTH, "h": 1}}
        for index, chart in enumerate(section.charts):
            line, column = divmod(index, _COLUMNS)
            y = top + 1 + line * _HEIGHT
            place = {"x": column * _WIDTH, "y": y, "w": _WIDTH, "h": _HEIGHT}
            yield {**_panel(chart), "gridPos": place}
        top = y + _HEIGHT


def _panel(chart: Chart) -> _Json:
    drawn = [(chart, trace) for trace in chart.traces]
    if chart.whole:
        drawn.append((chart._replace(level=Level.CLUSTER, ranked_by=()), chart.whole))
    targets = dict(zip(string.ascii_uppercase, drawn))
    return {
        "type": "timeseries",
        "title": _capital(chart.title),
        "datasource": _SOURCE,
        "targets": [
            {"refId": letter, "expr": _query(*target), "legendFormat": _legend(*target)}
            for letter, target in targets.items()
        ],
        "fieldConfig": {
            "defaults": {
                "unit": _UNITS.get(chart.unit, "none"),
                "min": 0,
                "color": {"mode": "palette-classic"},
                "custom": {
                    "axisLabel": "" if chart.unit in _UNITS else chart.unit,
                    "showPoints": "never",
                    # What is not known stays a gap.
                    "spanNulls": False,
                },
            },
            "overrides": [
                {
                    "matcher": {"id": "byFrameRefID", "options": letter},
                    "properties": _look(*target),
                }
                for letter, target in targets.items()
            ],
        },
        "options": {
            "legend": {
                "displayMode": "table",
                "placement": "bottom",
                "calcs": ["last", "mean", "max"],
            },
            "tooltip": {"mode": "multi"},
        },
    }


def _query(chart: Chart, trace: Trace) -> str:
    """A trace's PromQL, which converts from Prometheus' base unit to the chart's."""
    if chart.level is Level.CARD:
        return _cards_query(trace.key)
    chosen = ['queue=~"$queue"'] if chart.level is Level.QUEUE else []
    query = _selector(trace.key, chart.level, *chosen)
    series = series_of(STATS[trace.key], chart.level)
    if trace.less:
        part = _selector(trace.less, chart.level, *chosen)
        ignoring = f"ignoring ({series.label[0] if series.label else ''})"
        query = f"({query} - {ignoring} {part}) or {ignoring} {query}"
    if trace.when is When.NO:
        return f"1 - {query}"
    if trace.when is When.ABSENT:
        return f"absent({query}) or 0 * max({query})"
    factor = series.over / series.times
    return query if factor == 1 else f"{factor:g} * ({query})"


def _cards_query(key: str) -> str:
    """The PromQL that counts the cards of all hosts."""
    stat = CARD_STATS["health"] if key in _HEALTH else HOST_STATS[key]
    owners = (name for name in BACKENDS if backends.backend_class(name).per_host)
    series = " or ".join(series_of(stat, Level.CARD, owner).name for owner in owners)
    return f"sum(({series}) == bool {_HEALTH[key]})" if key in _HEALTH else f"sum({series})"


def _selector(key: str, level: Level, *more: str) -> str:
    series = series_of(STATS[key], level)
    matchers = ['scheduler=~"$scheduler"', *more]
    if series.label:
        matchers.append('{}="{}"'.format(*series.label))
    return f"{series.name}{{{', '.join(matchers)}}}"


def _is_shared(chart: Chart) -> bool:
    """Whether the chart shows several users, types or the like in one panel.

    Only queues get panels of their own.
    """
    return bool(chart.ranked_by) or chart.level not in (*_WHOLES, Level.QUEUE)


def _legend(chart: Chart, trace: Trace) -> str:
    if _is_shared(chart):
        return f"{{{{{chart.level.value}}}}} {trace.label.lower()}".strip()
    return trace.label


def _look(chart: Chart, trace: Trace) -> list[_Json]:
    shape = trace.shape
    if shape is Shape.STACK and _is_shared(chart) and not chart.ranked_by:
        # One type's free GPUs on top of another's used ones would mean nothing.
        shape = Shape.LINE
    filled = shape in (Shape.STACK, Shape.AREA)
    look: _Json = {
        "custom.stacking": {"mode": "normal" if shape is Shape.STACK else "none", "group": "A"},
        "custom.fillOpacity": 80 if filled else 0,
        "custom.lineWidth": 1 if filled else 2,
    }
    if shape is Shape.DASHES:
        look["custom.lineStyle"] = {"fill": "dash", "dash": [10, 10]}
    if not _is_shared(chart):
        look["color"] = {"mode": "fixed", "fixedColor": f"#{trace.colour}"}
    return [{"id": name, "value": value} for name, value in look.items()]


def _capital(title: str) -> str:
    return title[0].upper() + title[1:]
