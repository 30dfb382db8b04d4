"""What is drawn, described once for ganglia-web and for Grafana."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, Optional

from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.stat import Colour, Level
from gmond_batch.model import Cause

#: For queues, users or accounts that share a chart. None is a `Colour`, as those stand for states.
SUBJECT_COLOURS = ("1B2A6B", "00958F", "8C564B", "F7A1CF", "A5A51F", "222222", "FFC9A3", "5E2A84")


class Shape(str, Enum):
    #: On top of the stacked trace before it.
    STACK = "stack"
    #: Filled from zero, in front of the traces before it.
    AREA = "area"
    LINE = "line"
    DASHES = "dashes"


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


class Chart(NamedTuple):
    name: str
    #: Like the labels, this passes through a shell: letters, digits, spaces and `,._-` only.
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


class Section(NamedTuple):
    """A view in ganglia-web, or a row in Grafana."""

    title: str
    charts: Sequence[Chart]


def _trace(key: str, shape: Shape, label: str = "", colour: Optional[Colour] = None) -> Trace:
    label = label or key.partition("_")[2].capitalize()
    return Trace(key, label, (colour or COLOURS[key]).value, shape)


def _stack(kind: str, *parts: str) -> list[Trace]:
    return [_trace(f"{kind}_{part}", Shape.STACK) for part in parts]


def _line(key: str, label: str, colour: Optional[Colour] = None) -> Trace:
    return _trace(key, Shape.LINE, label, colour)


def _area(key: str, label: str, colour: Optional[Colour] = None) -> Trace:
    return _trace(key, Shape.AREA, label, colour)


def _bookings(kind: str) -> list[Trace]:
    """The CPUs or GPUs that are used, free for any job, and free but withheld."""
    used, free = _stack(kind, "used", "free")
    # A light shade of `Colour.BLOCKED`, on which the line of stranded GPUs still shows.
    withheld = Trace(f"{kind}_withheld", "Withheld", "DDB3E6", Shape.STACK, optional=True)
    return [used, free._replace(less=withheld.key), withheld]


def _wasted(kind: str) -> Trace:
    return _area(f"{kind}_wasted", "Used but idle")._replace(optional=True)


def _asked_for(kind: str) -> Trace:
    return _line(f"{kind}_pending", "Asked for", Colour.WAITING)


def _by(level: Level, key: str, title: str, unit: str, shape: Shape = Shape.STACK) -> Chart:
    """One stat of the busiest subjects. All charts of the queues show the same ones."""
    ranked_by = ("cpus_used", "cpus_pending") if level is Level.QUEUE else (key,)
    name, title = f"{key}_by_{level.value}", f"{title} by {level.value}"
    return Chart(name, title, unit, [Trace(key, "", "", shape)], level, ranked_by)


def _top(level: Level) -> list[Chart]:
    return [
        _by(level, "cpus_used", "CPUs used", "CPUs"),
        _by(level, "gpus_used", "GPUs used", "GPUs"),
        _by(level, "jobs_pending", "pending jobs", "jobs"),
        _by(level, "gpus_wasted", "wasted GPUs", "GPUs")._replace(optional=True),
    ]


_CAUSES = _stack("pending", *(cause.value for cause in Cause))

#: These also go on the cluster's main page.
AT_A_GLANCE = (
    Chart("jobs", "jobs", "jobs", _stack("jobs", "running", "exiting", "suspended", "pending")),
    Chart("pending", "pending jobs by cause", "jobs", _CAUSES),
    Chart(
        "waits",
        "waits for room",
        "seconds",
        # Shades of one colour, as each lies within the one before.
        [
            Trace("wait_oldest", "Longest", "FAD998", Shape.AREA),
            Trace("wait_p90", "90th percentile", Colour.WAITING.value, Shape.AREA),
            Trace("wait_median", "Median", "A86F00", Shape.AREA),
        ],
        digits=0,
    ),
    Chart(
        "cpus",
        "CPUs",
        "CPUs",
        [*_bookings("cpus"), *_stack("cpus", "unavailable"), _wasted("cpus")],
    ),
    Chart(
        "gpus",
        "GPUs",
        "GPUs",
        [
            *_bookings("gpus"),
            *_stack("gpus", "unavailable"),
            _wasted("gpus"),
            _line("gpus_stranded", "Free but stranded"),
        ],
    ),
    Chart(
        "nodes", "nodes", "nodes", _stack("nodes", "busy", "draining", "idle", "offline", "down")
    ),
)

OVERVIEW = Section(
    "overview",
    [
        *AT_A_GLANCE,
        Chart(
            "utilization",
            "utilization",
            "percent",
            [
                _line("cpus_utilization", "CPUs"),
                _line("gpus_utilization", "GPUs")._replace(shape=Shape.DASHES, optional=True),
            ],
            optional=True,
        ),
        Chart(
            "memory",
            "memory",
            "bytes",
            [_area("memory_total", "Configured", Colour.FREE), _area("memory_used", "Booked")],
            optional=True,
        ),
        Chart(
            "arrivals",
            "jobs submitted and started",
            "jobs a minute",
            [
                _line("rate_submitted", "Submitted"),
                _line("rate_started", "Started"),
            ],
            optional=True,
        ),
        Chart(
            "endings",
            "how jobs end",
            "jobs a minute",
            [
                *_stack("rate", "completed", "cancelled"),
                _trace("rate_timeout", Shape.STACK, "Out of time"),
                _trace("rate_failed", Shape.STACK),
            ],
            optional=True,
        ),
        Chart(
            "failing",
            "nodes that fail their jobs",
            "nodes",
            [_area("nodes_failing", "Failing")],
            optional=True,
        ),
        Chart(
            "waste",
            "booked GPUs not seen at work",
            "GPUs",
            [
                _trace("gpus_wasted", Shape.STACK, "Idle"),
                _trace("gpus_unjudged", Shape.STACK, "Not judged"),
            ],
            optional=True,
        ),
        Chart(
            "reserved", "reserved slots", "CPUs", _stack("reserved", "used", "free"), optional=True
        ),
        _by(Level.QUEUE, "cpus_used", "CPUs used", "CPUs"),
        # A job may wait in several queues, so a stack would count it twice.
        _by(Level.QUEUE, "jobs_pending", "pending jobs", "jobs", Shape.LINE),
        _by(Level.QUEUE, "wait_oldest", "longest wait", "seconds", Shape.LINE)._replace(digits=0),
        Chart(
            "health",
            "collector health",
            "1 is yes",
            [
                _area("poll_ok", "Last poll succeeded", Colour.WORKING),
                _trace("poll_partial", Shape.DASHES, "Parts that failed"),
                _line("poll_skipped", "Records skipped"),
            ],
            Level.HEALTH,
        ),
        Chart(
            "polls",
            "poll times",
            "seconds",
            [
                _area("poll_seconds", "Time of a poll", Colour.WORKING),
                _line("poll_age", "Age of the figures", Colour.WAITING),
            ],
            Level.HEALTH,
            digits=2,
        ),
    ],
)

QUEUES = Section(
    "queues",
    [
        Chart(
            "jobs", "jobs", "jobs", _stack("jobs", "running", "suspended", "pending"), Level.QUEUE
        ),
        Chart("pending", "pending jobs by cause", "jobs", _CAUSES, Level.QUEUE),
        Chart("cpus", "CPUs", "CPUs", [*_bookings("cpus"), _asked_for("cpus")], Level.QUEUE),
        Chart(
            "gpus",
            "GPUs",
            "GPUs",
            [*_bookings("gpus"), _wasted("gpus"), _asked_for("gpus")],
            Level.QUEUE,
            optional=True,
        ),
    ],
)

_GPU_TYPES = Section(
    "GPU types",
    [
        Chart(
            "gpus",
            "GPUs",
            "GPUs",
            [
                *_stack("gpus", "used", "free"),
                _trace("gpus_total", Shape.DASHES, "Configured", Colour.SET_ASIDE),
                _asked_for("gpus"),
            ],
            Level.GPU_TYPE,
        )
    ],
)

_LICENSES = Section(
    "licences",
    [
        Chart(
            "seats",
            "licences",
            "seats",
            [
                *_stack("seats", "used", "free"),
                _trace("seats_total", Shape.DASHES, "Configured", Colour.SET_ASIDE),
                _asked_for("seats"),
            ],
            Level.LICENSE,
        )
    ],
)

_USERS = Section("users", _top(Level.USER))

_ACCOUNTS = Section(
    "accounts",
    [
        *_top(Level.ACCOUNT),
        Chart(
            "shares",
            "fair share by account",
            "percent",
            # Lines, since an account's share includes those of the accounts below it.
            [
                Trace("share_used", "used", "", Shape.LINE),
                Trace("share_allowed", "share", "", Shape.DASHES),
            ],
            Level.ACCOUNT,
            ranked_by=("share_used", "share_allowed"),
            optional=True,
        ),
    ],
)

_SERVER = Section(
    "server",
    [
        Chart(
            "cycles",
            "scheduling cycles",
            "seconds",
            [
                _line("cycle_main", "Main"),
                _line("cycle_backfill", "Backfill")._replace(optional=True),
            ],
            optional=True,
            digits=3,
        ),
        Chart(
            "backfill",
            "depth of backfill",
            "jobs",
            [_area("backfill_depth", "Jobs looked at")],
            optional=True,
        ),
        Chart(
            "threads",
            "server threads",
            "threads",
            [_area("server_threads", "Threads")],
            optional=True,
        ),
        Chart(
            "backlogs",
            "messages that wait to be sent",
            "messages",
            [
                _line("server_backlog", "To the nodes"),
                _line("accounting_backlog", "To accounting"),
            ],
            optional=True,
        ),
        Chart(
            "duty",
            "duty cycle",
            "percent",
            [_area("server_duty", "Busiest daemon")],
            optional=True,
        ),
    ],
)

SECTIONS = (OVERVIEW, QUEUES, _GPU_TYPES, _LICENSES, _USERS, _ACCOUNTS, _SERVER)

#: Added up over the hosts that have cards.
CARDS = Chart(
    "cards",
    "cards",
    "GPUs",
    [_area("num", "All that answer", Colour.FREE), _area("use_num", "Computing", Colour.WORKING)],
    Level.CARD,
)
