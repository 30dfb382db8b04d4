"""Draw the lines that sum up a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Optional

from rich.text import Text

from gmond_batch.answers.status.figures import Capacity, Ended, Stock, Totals
from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.stat import Colour
from gmond_batch.metrics.topics.gpus import ANY
from gmond_batch.views.status import sentences
from gmond_batch.views.terminal.pen import UNKNOWN, Pen, Shares, duration, number, size, tinted

#: The words for the parts of each total, in the order in which they are shown.
NODE_STATES = {state: state for state in ("busy", "idle", "draining", "offline", "down")}
JOB_STATES = {state: state for state in ("running", "pending", "suspended", "exiting")}
CAUSES = {"capacity": "wait for room", "policy": "on policy", "held": "held", "broken": "broken"}
ENDS = {
    "completed": "completed",
    "failed": "failed",
    "timeout": "timed out",
    "cancelled": "cancelled",
}
_WAITS = ("median", "90th percentile", "longest")
#: How many types of GPU or licences, and how many reservations, a terminal shows.
_MOST_KINDS, _MOST_WINDOWS = 4, 2


class Line(NamedTuple):
    """One line of the totals: its label, its total, its parts in words, and their bar."""

    label: str
    amount: str
    parts: Text
    shares: Shares = ()
    #: Whether it is left out when the screen is full.
    minor: bool = False


def lines(pen: Pen, totals: Totals, now: float, *, whole: bool) -> Iterator[Line]:
    most = None if whole else _MOST_KINDS
    yield _capacity("CPUs", totals.cpus)
    if totals.gpus:
        yield _capacity("GPUs", totals.gpus)
        if totals.gpu_types:
            yield Line(" by type", "", _stocks(pen, totals.gpu_types, most))
    if totals.withheld_by:
        yield Line("Withheld", "", _withheld(pen, totals, now, whole))
    if totals.memory_total:
        yield _memory(totals.memory_total, totals.memory_used)
    if reserved := totals.reserved:
        counts = {"used": reserved.used or 0, "free": reserved.free or 0}
        yield _split("Reserved", "reserved", counts, {part: part for part in counts})
    if totals.licenses:
        is_short = any(stock.short for stock in totals.licenses)
        yield Line("Licences", "", _stocks(pen, totals.licenses, most), minor=not is_short)
    if totals.nodes is None:
        yield Line("Nodes", UNKNOWN, Text("cannot be seen"))
    else:
        yield _split("Nodes", "nodes", totals.nodes, _present(NODE_STATES, totals.nodes))
    yield from _jobs(totals)
    if totals.ended and any(totals.ended.jobs.values()):
        yield _ended(totals.ended)


def _capacity(label: str, figures: Capacity) -> Line:
    free = _part(figures.free, "free", Colour.FREE)
    if figures.stranded:
        free = Text.assemble(free, " (", _part(figures.stranded, "stranded", Colour.BLOCKED), ")")
    parts = [_part(figures.used, "used", Colour.WORKING), free]
    if figures.withheld:
        parts.append(_part(figures.withheld, "withheld", Colour.BLOCKED))
    parts.append(_part(figures.unavailable, "unavailable", Colour.SET_ASIDE))
    bar = () if figures.unavailable is None else shares(figures)
    return Line(label, number(figures.total), Text(", ").join(parts), bar)


def shares(figures: Capacity) -> Shares:
    """Return the parts of a bar of CPUs or GPUs."""
    stranded = figures.stranded or 0
    return [
        (figures.used or 0, Colour.WORKING),
        (figures.used_by_others or 0, Colour.FINISHING),
        ((figures.free or 0) - stranded, Colour.FREE),
        ((figures.withheld or 0) + stranded, Colour.BLOCKED),
        (figures.unavailable or 0, Colour.SET_ASIDE),
    ]


def _withheld(pen: Pen, totals: Totals, now: float, whole: bool) -> Text:
    shown = totals.withheld_by[: None if whole else _MOST_WINDOWS]
    parts = [sentences.window(window, now, whole=whole) for window in shown]
    if rest := len(totals.withheld_by) - len(shown):
        parts.append(f"{rest} more")
    return pen.foreign(f"by {'; '.join(parts)}")


def _memory(total: float, used: Optional[float]) -> Line:
    bar = [] if used is None else [(used, Colour.WORKING), (total - used, Colour.FREE)]
    booked = tinted(f"{size(used)} booked", Colour.WORKING, used)
    return Line("Memory", size(total), booked, bar, minor=True)


def _stocks(pen: Pen, stocks: Sequence[Stock], most: Optional[int]) -> Text:
    """As in "a100 0/6 free, 5 wanted; v100 2/2 free"."""
    parts = []
    for stock in stocks[:most]:
        if stock.name == ANY and not stock.total:
            parts.append(Text(f"{number(stock.wanted)} wanted of any type"))
            continue
        text = f" {number(stock.free)}/{number(stock.total)} free"
        if stock.wanted:
            text += f", {number(stock.wanted)} wanted"
        colour = Colour.WAITING if stock.short else Colour.FREE
        figures = tinted(text, colour, stock.short or stock.free)
        parts.append(Text.assemble(pen.foreign(stock.name), figures))
    if len(stocks) > len(parts):
        parts.append(Text(f"{len(stocks) - len(parts)} more"))
    return Text("; ").join(parts)


def _jobs(totals: Totals) -> Iterator[Line]:
    if totals.jobs is None or totals.pending is None:
        yield Line("Jobs", UNKNOWN, Text("cannot be seen"))
        return
    states = {"running": "running", "pending": "pending", **_present(JOB_STATES, totals.jobs)}
    yield _split("Jobs", "jobs", totals.jobs, states)._replace(shares=())
    if pending := totals.jobs["pending"]:
        yield Line("Pending", number(pending), _parts("pending", totals.pending, CAUSES))
    if totals.waits:
        waits = (f"{name} {duration(wait)}" for name, wait in zip(_WAITS, totals.waits))
        waiting = number(totals.pending["capacity"])
        yield Line("For room", waiting, Text(", ".join(waits)), minor=True)


def _ended(ended: Ended) -> Line:
    parts = _parts("rate", ended.jobs, _present(ENDS, ended.jobs))
    text = Text.assemble(f"in the last {duration(ended.within)}: ", parts)
    return Line("Ended", number(sum(ended.jobs.values())), text, minor=True)


def _present(words: Mapping[str, str], counts: Mapping[str, float]) -> dict[str, str]:
    """Keep the words of the parts that are not 0."""
    return {part: word for part, word in words.items() if counts.get(part)}


def _split(label: str, kind: str, counts: Mapping[str, float], words: Mapping[str, str]) -> Line:
    bar = [(counts[part], COLOURS[f"{kind}_{part}"]) for part in words]
    return Line(label, number(sum(counts.values())), _parts(kind, counts, words), bar)


def _parts(kind: str, counts: Mapping[str, float], words: Mapping[str, str]) -> Text:
    """List the parts that `words` names, each in the colour of its stat."""
    parts = (_part(counts[part], word, COLOURS[f"{kind}_{part}"]) for part, word in words.items())
    return Text(", ").join(parts)


def _part(value: Optional[float], word: str, colour: Optional[Colour]) -> Text:
    return tinted(f"{number(value)} {word}", colour, value)
