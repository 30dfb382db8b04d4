"""What each colour means, in graphs and on the terminal alike."""

from __future__ import annotations

from enum import Enum


class Colour(Enum):
    """Each is legible on white and on black."""

    WORKING = "2F7ED8"
    FINISHING = "56C4E9"
    FREE = "2BAF6A"
    WAITING = "F0A202"
    #: Kept from work by a rule, or by the lack of something else.
    BLOCKED = "B765C9"
    SET_ASIDE = "999999"
    BROKEN = "DD3333"


_STATS = {
    Colour.WORKING: "jobs_running cpus_used gpus_used memory_used reserved_used nodes_busy",
    Colour.FINISHING: "jobs_exiting nodes_draining",
    Colour.FREE: "cpus_free gpus_free reserved_free nodes_idle",
    Colour.WAITING: "jobs_pending pending_capacity wait_oldest wait_p90 wait_median",
    Colour.BLOCKED: "pending_policy gpus_stranded",
    Colour.SET_ASIDE: "jobs_suspended pending_held cpus_unavailable gpus_unavailable nodes_offline",
    Colour.BROKEN: "pending_broken nodes_down poll_skipped",
}

#: By the key of a stat.
COLOURS = {key: colour for colour, keys in _STATS.items() for key in keys.split()}
