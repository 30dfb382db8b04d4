"""How a stat is declared, and a sample of one."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple, Optional, Union


class Level(str, Enum):
    """The kind of thing that a sample is about."""

    HEALTH = "health"
    CLUSTER = "cluster"
    QUEUE = "queue"
    USER = "user"
    ACCOUNT = "account"
    GPU_TYPE = "gputype"
    LICENSE = "license"
    #: One node of the cluster. Only Prometheus gets these, as Ganglia would keep a file for each.
    NODE = "node"
    #: A GPU of this host, or all of them.
    CARD = "card"
    #: A figure repeated under the name that another module gave it.
    ALIAS = "alias"


CLUSTER = (Level.CLUSTER,)
WITH_QUEUES = (Level.CLUSTER, Level.QUEUE)
WITH_OWNERS = (*WITH_QUEUES, Level.USER, Level.ACCOUNT)


class Colour(Enum):
    """The colours of graphs and screens, by meaning. Each is legible on white and on black."""

    WORKING = "2F7ED8"
    FINISHING = "56C4E9"
    FREE = "2BAF6A"
    WAITING = "F0A202"
    #: Kept from work by a rule, or by the lack of something else.
    BLOCKED = "B765C9"
    SET_ASIDE = "999999"
    BROKEN = "DD3333"


class Series(NamedTuple):
    """The name and the unit of a stat in Prometheus.

    Stats share a name only if they are parts of one whole, so `sum(batch_jobs)` is the number of
    jobs. A name ends in `_total` only for a counter.
    """

    name: str
    #: For a shared name: what the whole is, and the label and value of this part.
    meaning: str = ""
    label: Optional[tuple[str, str]] = None
    #: A value is multiplied by `times` and divided by `over` to be in the base unit.
    times: float = 1
    over: int = 1


class Stat(NamedTuple):
    """The declaration of one figure: its name, its unit, and how each output shows it."""

    #: Always two words, so that no queue's name can make two metrics collide.
    key: str
    unit: str
    #: Ganglia does not escape this, so it must not hold quotes, `<` or `&`.
    meaning: str
    levels: tuple[Level, ...] = CLUSTER
    #: Ganglia's groups, separated by commas. If empty, the backend's groups apply.
    group: str = ""
    #: Ganglia's type. Whatever is registered with gmond is a double, so that it can be unknown.
    type: str = "double"
    #: "zero" for a value that does not change.
    slope: str = "both"
    #: Decimal places in Ganglia and on the terminal.
    digits: int = 0
    colour: Optional[Colour] = None
    #: If this is not given, the series is named after the key.
    series: Optional[Series] = None
    #: The levels at which it is registered with gmond before all other stats. Leave it empty for a
    #: new stat, so that no site loses a name that it has registered.
    core: tuple[Level, ...] = ()


class Sample(NamedTuple):
    """The value of one stat, for one subject, in one poll."""

    name: str
    #: The value, rounded to the stat's digits.
    value: Union[float, str]
    stat: Stat
    backend: str
    level: Level
    #: The queue, user, account, type, licence, node or card index, as its system spells it.
    subject: str = ""
    #: The value before it was rounded, in the same unit, if that changed it.
    exact: Optional[float] = None
    #: Further labels for Prometheus.
    labels: tuple[tuple[str, str], ...] = ()
