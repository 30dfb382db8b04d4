"""Host names as ranges that can be pasted into scontrol, pdsh or clush: `node[001-003,007]`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from gmond_batch.screen.pen import Pen

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")


def fold(names: Iterable[str]) -> str:
    """Only a number that ends a name is folded, as every tool reads that."""
    return ",".join(_pattern(stem, runs) for stem, runs in _runs(names).items())


def lines(pen: Pen, names: Sequence[str], width: int, *, whole: bool) -> list[Text]:
    """Each line is a list by itself. Unless `whole` there is one, which counts the rest."""
    if whole or pen.foreign(fold(names)).cell_len <= width:
        return [text for text, _ in _pieces(pen, names, width)]
    room = width - len(f" +{len(names)}")
    text, count = next(_pieces(pen, names, room))
    rest = f" +{len(names) - count}" if count < len(names) else ""
    return [Text.assemble(pen.shorten(text, room), rest)]


def _pieces(pen: Pen, names: Sequence[str], width: int) -> Iterator[tuple[Text, int]]:
    """Lists of at most that width, each with the number of its hosts."""
    taken: dict[str, list[list[str]]] = {}

    def text(stems: dict[str, list[list[str]]]) -> Text:
        return pen.foreign(",".join(_pattern(stem, runs) for stem, runs in stems.items()))

    def size() -> int:
        return sum(len(run) for runs in taken.values() for run in runs)

    for stem, runs in _runs(names).items():
        for run in runs:
            more = {**taken, stem: [*taken.get(stem, ()), run]}
            if taken and text(more).cell_len > width:
                yield text(taken), size()
                more = {stem: [run]}
            taken = more
    yield text(taken), size()


def _runs(names: Iterable[str]) -> dict[str, list[list[str]]]:
    """For each stem, its numbers in runs of consecutive ones. A name without one is a stem."""
    numbers: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(set(names)):
        match = _NUMBERED.fullmatch(name)
        stem, digits = match.groups() if match else (name, "")
        numbers[stem].append(digits)
    found: dict[str, list[list[str]]] = {}
    for stem, endings in numbers.items():
        runs = found[stem] = []
        for digits in sorted(endings, key=lambda digits: (len(digits), digits)):
            if runs and _follows(digits, runs[-1]):
                runs[-1].append(digits)
            else:
                runs.append([digits])
    return found


def _follows(digits: str, run: Sequence[str]) -> bool:
    """A range is padded to the width of its first number."""
    return bool(run[0]) and digits == str(int(run[-1]) + 1).zfill(len(run[0]))


def _pattern(stem: str, runs: Sequence[Sequence[str]]) -> str:
    if runs[0] == [""] and len(runs) > 1:
        return f"{stem},{_pattern(stem, runs[1:])}"
    if len(runs) == 1 and len(runs[0]) == 1:
        return stem + runs[0][0]
    spans = (run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    return f"{stem}[{','.join(spans)}]"
