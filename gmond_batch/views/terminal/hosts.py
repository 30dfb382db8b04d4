"""Lists of hosts that fit the width of a screen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.text import Text

from gmond_batch.system.hostlist import fold, numbered_runs, pattern
from gmond_batch.views.terminal.pen import Pen


def lines(pen: Pen, names: Sequence[str], width: int, *, whole: bool) -> list[Text]:
    """Fold hosts into lines that can each be pasted.

    Unless `whole`, there is only one line, which ends in the number of hosts that did not fit.
    """
    if whole or pen.foreign(fold(names)).cell_len <= width:
        return [text for text, _ in _pieces(pen, names, width)]
    room = width - len(f" +{len(names)}")
    text, count = next(_pieces(pen, names, room))
    rest = f" +{len(names) - count}" if count < len(names) else ""
    return [Text.assemble(pen.shorten(text, room), rest)]


def _pieces(pen: Pen, names: Sequence[str], width: int) -> Iterator[tuple[Text, int]]:
    """Yield host lists of at most that width, each with the number of its hosts."""
    taken: dict[str, list[list[str]]] = {}

    def text(stems: dict[str, list[list[str]]]) -> Text:
        return pen.foreign(",".join(pattern(stem, runs) for stem, runs in stems.items()))

    def size() -> int:
        return sum(len(run) for runs in taken.values() for run in runs)

    for stem, runs in numbered_runs(names).items():
        for run in runs:
            more = {**taken, stem: [*taken.get(stem, ()), run]}
            if taken and text(more).cell_len > width:
                yield text(taken), size()
                more = {stem: [run]}
            taken = more
    yield text(taken), size()
