"""Draw the page of one node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Optional

from rich.console import Console
from rich.text import Text

from gmond_batch.answers.nodes import NodeList, NodeReport
from gmond_batch.answers.nodes.jobs import NodeJob
from gmond_batch.answers.nodes.past import Past
from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.stat import Colour
from gmond_batch.views.nodes import phrases
from gmond_batch.views.status import sentences
from gmond_batch.views.status.totals import ENDS
from gmond_batch.views.terminal import cards, screen
from gmond_batch.views.terminal.listing import Column, Listing, Row
from gmond_batch.views.terminal.pen import Pen, clock_time, duration, number, size, style

_LABEL = 11
_NARROWEST, _WIDEST = 50, 100
_MOST_WINDOWS = 3


def draw(pen: Pen, answer: NodeList, console: Console, width: int) -> list[Text]:
    """Draw an answer that holds one node."""
    (node,), now = answer.nodes, answer.taken
    width = min(max(width, _NARROWEST), _WIDEST)

    def labelled(label: str, text: Text) -> list[Text]:
        return screen.hanging(Text(label.ljust(_LABEL), "bold"), text, console, width)

    lines = [screen.title(pen, f"{node.name} ({answer.backend})", now, width)]
    lines += screen.complaints(pen, answer.errors, answer.warnings, console, width)
    lines += labelled("State", _state(pen, node, now))
    for fault in phrases.faults(node):
        lines += labelled("Fault", pen.foreign(fault, style(Colour.BROKEN)))
    for label, text in _facts(node, answer):
        lines += labelled(label, pen.foreign(text))
    for listing in (_jobs(pen, node.jobs or (), now), cards.table(pen, node.cards)):
        if listing.rows:
            lines += [Text(), *listing.lines(pen, console, width, None)]
    if node.past is not None:
        lines += [Text(), *labelled("Ended", pen.foreign(_ends(node.past)))]
        if node.past.latest:
            lines += [Text(), *_latest(pen, node.past, now).lines(pen, console, width, None)]
    for line in lines:
        line.rstrip()
    return lines


def _state(pen: Pen, node: NodeReport, now: float) -> Text:
    details = "" if node.since is None else f" for {duration(now - node.since)}"
    if node.by:
        details += f", by {node.by}"
    if node.reason:
        details += f": {node.reason}"
    colour = COLOURS[f"nodes_{node.state.value}"]
    return Text.assemble((node.state.value, style(colour)), pen.foreign(details))


def _facts(node: NodeReport, answer: NodeList) -> Iterator[tuple[str, str]]:
    now, free = answer.taken, node.free
    if node.queues:
        closed = " (closed)" if node.queues_closed else ""
        yield f"{answer.queue_word.capitalize()}s", ", ".join(node.queues) + closed
    yield "CPUs", _split(node.cpus, node.cpus_used, free.cpus, node.cpus_withheld)
    if node.gpus != 0:
        text = _split(node.gpus, node.gpus_used, free.gpus, node.gpus_withheld)
        if free.gpus_stranded:
            text += f" ({number(free.gpus_stranded)} stranded)"
        yield "GPUs", text
        if free.gpu_types:
            yield " by type", "; ".join(f"{kind} free" for kind in phrases.gpus_free(node))
        if node.gpus and not node.cards and not node.cards_unreadable:
            yield " readings", "none; they come from the node's nvidia backend, through --gmetad"
    yield "Memory", _memory(node)
    yield "Empty", phrases.empty_in_full(node, now)
    plans = [
        (window.start, f"{sentences.window_name(window)}, {sentences.window_times(window, now)}")
        for window in (node.windows or ())[:_MOST_WINDOWS]
    ]
    yield from (("Withheld", text) for start, text in plans if start <= now)
    coming = [(start, text) for start, text in plans if start > now]
    if job := node.planned_job:
        coming.append((job.start, f"job {job.id}, at {clock_time(job.start, now)}"))
    yield from (("Planned", text) for _, text in sorted(coming))
    if answer.knows_plans and not plans and not coming:
        yield "Planned", "the scheduler shows no reservation and no job"


def _memory(node: NodeReport) -> str:
    if node.memory is None:
        return "not known"
    free = size(node.free.memory, round_down=True)
    return f"{size(node.memory)}: {size(node.memory_used)} booked, {free} free"


def _split(
    total: Optional[float], used: Optional[float], free: Optional[float], withheld: Optional[float]
) -> str:
    """As in "16: 8 used, 6 free, 2 withheld"."""
    parts = [f"{number(used)} used", f"{number(free)} free"]
    if withheld:
        parts.append(f"{number(withheld)} withheld")
    if total is not None and used is not None and free is not None:
        unavailable = round(total - used - free - (withheld or 0), 2)
        if unavailable > 0:
            parts.append(f"{number(unavailable)} unavailable")
    return f"{number(total)}: {', '.join(parts)}"


def _jobs(pen: Pen, jobs: Sequence[NodeJob], now: float) -> Listing:
    """Draw the table of a node's jobs, without the columns that are blank for all of them."""
    columns = [
        (Column("", "word"), [job.id for job in jobs]),
        (Column("User", "word"), [job.user for job in jobs]),
        (Column("Nodes"), [str(job.node_count) if job.node_count > 1 else "" for job in jobs]),
        (Column("CPUs"), [str(job.cpus) for job in jobs]),
        (Column("GPUs"), [number(job.gpus) if job.gpus else "" for job in jobs]),
        (Column("Cards"), [",".join(map(str, job.cards or ())) for job in jobs]),
        (Column("Memory"), [size(job.memory) if job.memory else "" for job in jobs]),
        (Column("Age"), [duration(now - job.started if job.started else None) for job in jobs]),
        (Column("Ends", "word"), [phrases.job_end(job, now) for job in jobs]),
        (Column("Name", "name"), [job.name or "" for job in jobs]),
    ]
    columns = [(column, texts) for column, texts in columns if any(texts)]
    rows = [Row([pen.foreign(texts[i]) for _, texts in columns]) for i in range(len(jobs))]
    return Listing("job", [column for column, _ in columns], rows)


def _ends(past: Past) -> str:
    counts = ", ".join(
        f"{n} {ENDS.get(end, 'in an unknown way')}" for end, n in past.counts.items()
    )
    gaps = " ".join(gap.text for gap in past.missing)
    if not gaps:
        return f"in the last day: {counts or 'no job'}"
    return f"in the last day, at least: {counts}. {gaps}" if counts else f"not known. {gaps}"


def _latest(pen: Pen, past: Past, now: float) -> Listing:
    rows = []
    for run in past.latest:
        colour = COLOURS[f"rate_{run.end.value}"] if run.end else None
        texts = (run.id, run.user, clock_time(run.ended, now), duration(run.wall_seconds))
        rows.append(Row([*map(pen.foreign, texts), Text(phrases.end_of(run), style(colour))]))
    columns = [Column("", "word"), Column("User", "word"), Column("Ended"), Column("Ran")]
    return Listing("job last ended", [*columns, Column("How", "name")], rows)
