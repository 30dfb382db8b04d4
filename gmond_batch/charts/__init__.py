"""Every chart, described once for ganglia-web and Grafana. Labels use the words of `status`."""

from __future__ import annotations

from typing import Optional

from gmond_batch.charts.kinds import Chart, Section, Shape, Trace, When
from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.stat import Colour, Level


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
    return _area(f"{kind}_wasted", "Wasted")._replace(optional=True)


def _wanted(kind: str) -> Trace:
    return _line(f"{kind}_pending", "Wanted", Colour.WAITING)


def _collector(when: When, label: str, colour: Colour) -> Trace:
    return _trace("poll_ok", Shape.STACK, label, colour)._replace(when=when)


def _by(level: Level, key: str, title: str, unit: str, shape: Shape = Shape.STACK) -> Chart:
    """One stat, for the queues, users or accounts that have the most of it."""
    name, title = f"{key}_by_{level.value}", f"{title} by {level.value}"
    return Chart(name, title, unit, [Trace(key, "", "", shape)], level, ranked_by=(key,))


def _top(level: Level) -> list[Chart]:
    """The charts by user or account. Only the largest are published, so a line shows the whole."""

    def chart(key: str, title: str, unit: str) -> Chart:
        whole = _trace(key, Shape.DASHES, "Whole cluster", Colour.SET_ASIDE)
        return _by(level, key, title, unit)._replace(whole=whole)

    return [
        chart("cpus_used", "CPUs used", "CPUs"),
        chart("gpus_used", "GPUs used", "GPUs"),
        chart("jobs_pending", "pending jobs", "jobs"),
        chart("gpus_wasted", "wasted GPUs", "GPUs")._replace(optional=True),
    ]


_CAUSES = [
    _trace("pending_capacity", Shape.STACK, "Wait for room"),
    _trace("pending_policy", Shape.STACK, "On policy"),
    *_stack("pending", "held", "broken"),
]

#: The charts that also go on the cluster's main page.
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
            _line("gpus_stranded", "Stranded"),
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
                _trace("rate_timeout", Shape.STACK, "Timed out"),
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
                _trace("gpus_wasted", Shape.STACK, "Wasted"),
                _trace("gpus_unjudged", Shape.STACK, "Not judged"),
            ],
            optional=True,
        ),
        Chart(
            "faulty",
            "faulty GPUs",
            "GPUs",
            [_area("gpus_faulty", "Faulty", Colour.BROKEN)],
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
                _collector(When.YES, "Polls succeed", Colour.WORKING),
                _collector(When.NO, "Polls fail", Colour.BROKEN),
                _collector(When.ABSENT, "Not reporting", Colour.SET_ASIDE),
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
        Chart("cpus", "CPUs", "CPUs", [*_bookings("cpus"), _wanted("cpus")], Level.QUEUE),
        Chart(
            "gpus",
            "GPUs",
            "GPUs",
            [*_bookings("gpus"), _wasted("gpus"), _wanted("gpus")],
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
                *_bookings("gpus"),
                _trace("gpus_total", Shape.DASHES, "Configured", Colour.SET_ASIDE),
                _wanted("gpus"),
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
                _wanted("seats"),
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
