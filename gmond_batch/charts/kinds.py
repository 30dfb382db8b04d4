"""The types that describe a chart, whichever program draws it."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, Optional

from gmond_batch.metrics.stat import Level

#: The colours of queues, users or accounts that share a chart. No state has one of these.
SUBJECT_COLOURS = ("1B2A6B", "00958F", "8C564B", "F7A1CF", "A5A51F", "222222", "FFC9A3", "5E2A84")


class Shape(str, Enum):
    #: On top of the stacked trace before it.
    STACK = "stack"
    #: Filled from zero, in front of the traces before it.
    AREA = "area"
    LINE = "line"
    DASHES = "dashes"


class When(str, Enum):
    """Turns a flag into the share of the time in which it was 1, was 0, or was not reported."""

    YES = "yes"
    NO = "no"
    ABSENT = "absent"


class Trace(NamedTuple):
    """One stat in a chart."""

    key: str
    label: str
    colour: str
    shape: Shape
    #: The key of a stat that is part of this one, and is taken off it while it is known.
    less: str = ""
    #: Whether only some schedulers or set-ups have it.
    optional: bool = False
    when: Optional[When] = None


class Chart(NamedTuple):
    name: str
    #: ganglia-web passes the title and the labels through a shell, so they may hold only letters,
    #: digits, spaces and `,._-`.
    title: str
    unit: str
    traces: Sequence[Trace]
    #: Below the cluster, each subject gets a chart of its own, unless the chart compares them.
    level: Level = Level.CLUSTER
    #: For a chart that compares the subjects: the stats by whose sum the busiest are chosen.
    ranked_by: tuple[str, ...] = ()
    #: Whether it is drawn only where one of its stats is known.
    optional: bool = False
    #: The decimals in its legend. Whole seconds are shown as hours, minutes and seconds.
    digits: int = 1
    #: For a chart that compares only some of the subjects: the cluster's figure, drawn over theirs.
    whole: Optional[Trace] = None


class Section(NamedTuple):
    """A view in ganglia-web, or a row in Grafana."""

    title: str
    charts: Sequence[Chart]
