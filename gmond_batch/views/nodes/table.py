"""Draw the list of nodes: a line for each node, or for each range of alike ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Optional

from rich.console import Console
from rich.text import Text

from gmond_batch.answers.nodes import NodeList, NodeReport
from gmond_batch.metrics.catalogue import COLOURS
from gmond_batch.metrics.stat import Colour
from gmond_batch.views.nodes import phrases
from gmond_batch.views.terminal import hosts, screen
from gmond_batch.views.terminal.pen import UNKNOWN, Pen, counted, size, style, tinted

#: The width of the title, and the most characters of hosts and of GPU types on one line.
_TITLE_WIDTH, _HOSTS_WIDTH, _GPUS_WIDTH = 80, 28, 20
#: On a terminal, a node with more jobs than this has only their count.
_MOST_JOBS = 4
#: With less room than this, the last column is not wrapped within its own width.
_LEAST_NOTES = 20
_RIGHT_ALIGNED = ("CPUs free", "Mem free")
#: These columns are left out if they say nothing of any node.
_OPTIONAL = ("GPUs free", "Mem free")
_HOSTS, _NOTES = "Nodes", "Jobs"
_BLANK = Text()
_GAP = "  "


def draw(
    pen: Pen, answer: NodeList, console: Console, width: Optional[int], *, whole: bool
) -> list[Text]:
    """Draw the lines. Without a `width` none is wrapped, and with `whole` every job is named."""
    top_width = min(width or _TITLE_WIDTH, _TITLE_WIDTH)
    name = f"{answer.backend} {answer.version or ''}".rstrip()
    lines = [screen.title(pen, name, answer.taken, top_width)]
    lines += screen.complaints(pen, answer.errors, answer.warnings, console, top_width)
    if answer.nodes:
        table = _table(pen, answer, console, width, whole, brief=False)
        if answer.request and width and any(len(line.plain.rstrip()) > width for line in table):
            table = _table(pen, answer, console, width, whole, brief=True)
        lines += [Text(), *table]
    if answer.request:
        need = phrases.wanted(answer.request)
        text = f"{'None of these nodes' if answer.is_narrowed else 'No node'} has {need} free."
        if answer.nodes:
            text = f"Each has {need} unbooked. The scheduler alone decides what starts there."
        lines += [Text(), *pen.foreign(text).wrap(console, width or len(text))]
    elif not answer.nodes:
        lines += [Text(), Text("No node matches." if answer.is_narrowed else "There are no nodes.")]
    for line in lines:
        line.rstrip()
    return lines


def _table(
    pen: Pen, answer: NodeList, console: Console, width: Optional[int], whole: bool, *, brief: bool
) -> list[Text]:
    """Draw the heading and the rows. With `brief`, "Free until" gives the time alone."""
    rows = list(_rows(pen, answer, stacked=width is not None, whole=whole, brief=brief))
    headings = {key: Text(key, "bold") for key in rows[0]}
    headings[_HOSTS] = Text(counted(len(answer.nodes), "node"), "bold")
    blank = {key for key in _OPTIONAL if all(_says_nothing(row.get(key, _BLANK)) for row in rows)}
    shown = [key for key in headings if key != _NOTES and key not in blank]
    rows.insert(0, headings)
    widths = {key: max(row[key].cell_len for row in rows if key in row) for key in shown}
    if width is not None and sum(widths.values()) + len(_GAP * len(widths) + _NOTES) > width:
        del headings[_NOTES]
    lines = []
    for row in rows:
        lead = Text()
        for key, room in widths.items():
            cell = row.get(key, _BLANK)
            padding = " " * (room - cell.cell_len)
            if key in _RIGHT_ALIGNED:
                lead.append(padding).append_text(cell).append(_GAP)
            else:
                lead.append_text(cell).append(padding + _GAP)
        lines += _with_notes(lead, row.get(_NOTES, _BLANK), console, width)
    return lines


def _says_nothing(cell: Text) -> bool:
    return cell.plain in ("", UNKNOWN)


def _rows(
    pen: Pen, answer: NodeList, *, stacked: bool, whole: bool, brief: bool
) -> Iterator[dict[str, Text]]:
    """Yield each row's cells by their headings. With `stacked`, long GPU types get a row each."""
    now = answer.taken
    for group in answer.alike():
        node, free = group[0], group[0].free
        types = phrases.gpus_free(node)
        if not stacked or len(", ".join(types)) <= _GPUS_WIDTH:
            types = [", ".join(types)]
        gpus = [pen.foreign(text, style(Colour.FREE if free.gpus else None)) for text in types]
        cells = {
            "State": Text(node.state.value, style(COLOURS[f"nodes_{node.state.value}"])),
            "CPUs free": tinted(f"{free.cpus}/{node.cpus}", Colour.FREE, free.cpus),
            "GPUs free": gpus[0],
            "Mem free": tinted(size(free.memory, round_down=True), Colour.FREE, free.memory),
        }
        if answer.request:
            until = phrases.free_until(node, now, answer.knows_plans, brief=brief)
            cells["Free until"] = pen.foreign(until)
        else:
            cells["Empty"] = Text(phrases.empty(node, now))
        cells[_NOTES] = _notes(pen, node, now, whole)
        # Each line of a long list of hosts gets the figures, so that grep finds them together.
        for names in _host_lines(pen, [member.name for member in group]):
            yield {_HOSTS: names, **cells}
            yield from ({"GPUs free": text} for text in gpus[1:])


def _host_lines(pen: Pen, names: Sequence[str]) -> list[Text]:
    if len(names) == 1:
        return [pen.foreign(names[0])]
    return hosts.lines(pen, names, _HOSTS_WIDTH, whole=True)


def _with_notes(lead: Text, notes: Text, console: Console, width: Optional[int]) -> list[Text]:
    """Put the last column beside the others, or below them if too little room is left."""
    if width is None or lead.cell_len + notes.cell_len <= width:
        return [lead.append_text(notes)]
    if width - lead.cell_len >= _LEAST_NOTES:
        return screen.hanging(lead, notes, console, width)
    return [lead, *screen.hanging(Text(2 * _GAP), notes, console, width)] if notes else [lead]


def _notes(pen: Pen, node: NodeReport, now: float, whole: bool) -> Text:
    """Draw the last column: the jobs, and what keeps the node from work."""
    parts = []
    if jobs := phrases.jobs(node.jobs, None if whole else _MOST_JOBS):
        parts.append(pen.foreign(jobs))
    if remarks := phrases.remarks(node, now):
        is_urgent = node.faulty_gpus or node.failing or not node.state.in_service
        colour = Colour.BROKEN if is_urgent else Colour.BLOCKED
        parts.append(pen.foreign(f"[{'; '.join(remarks)}]", style(colour)))
    return parts[0] if len(parts) == 1 else Text(" ").join(parts)
