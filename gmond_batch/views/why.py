"""Explanations of jobs, as lines for people and as objects for programs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Optional

from gmond_batch.model.explanation import Explanation
from gmond_batch.system import words
from gmond_batch.system.text import printable, wrapped

_INDENT = 12
_LONGEST_NAME = 16
_LEAST_ROOM = 30


def as_text(answer: Explanation, width: Optional[int] = None) -> str:
    """A summary and some labelled lines. Without a width, no line is wrapped."""
    lines = wrapped(answer.summary, "", width)
    for label, text in entries(answer):
        lead = f"  {label}".ljust(_INDENT)
        advice, colon, command = text.rpartition(": ")
        # Advice may end in a command, which must stay in one piece to be pasted.
        is_command = text in answer.advice and colon and not command.endswith(".")
        if is_command and width and len(lead + text) > width:
            lines += [*wrapped(f"{advice}:", lead, width), *wrapped(command, " " * _INDENT, None)]
        else:
            lines += wrapped(text, lead, width)
    return "\n".join(lines)


def as_table(answers: Sequence[Explanation], width: Optional[int] = None) -> str:
    """One line for each answer. Within a width, a long blocker gives way to its meaning."""
    columns = {
        "JOB": [_ids(answer) for answer in answers],
        "USER": [answer.user or "" for answer in answers],
        "NAME": [_cut(printable(answer.name or ""), _LONGEST_NAME) for answer in answers],
        "CAUSE": [(answer.cause or answer.state).value for answer in answers],
    }
    if len(set(columns["USER"]) - {""}) < 2:
        del columns["USER"]
    cells = [[title, *map(printable, texts)] for title, texts in columns.items() if any(texts)]
    widths = [max(map(len, column)) for column in cells]
    heads = ["".join(cell.ljust(n + 2) for cell, n in zip(row, widths)) for row in zip(*cells)]
    room = width and max(width - len(heads[0]), _LEAST_ROOM)
    texts = ["WHY", *(_in_short(answer, room) for answer in answers)]
    return "\n".join(head + text for head, text in zip(heads, texts))


def _ids(answer: Explanation) -> str:
    if len(answer.alike) > 1:
        return f"{answer.id} and {len(answer.alike):,} alike"
    text = ",".join([answer.id, *answer.alike])
    return f"{text} ({answer.tasks:,} tasks)" if answer.tasks > 1 and not answer.alike else text


def _in_short(answer: Explanation, room: Optional[int]) -> str:
    if answer.cause is None:
        return _cut(printable(answer.summary), room)
    meaning = words.sentence(answer.meaning) if answer.meaning else answer.reason
    texts = [printable(text) for text in (*answer.blockers[:1], meaning) if text]
    fitting = (text for text in texts if room is None or len(text) <= room)
    return next(fitting, _cut(texts[-1], room) if texts else "")


def _cut(text: str, room: Optional[int]) -> str:
    return text if room is None or len(text) <= room else f"{text[: room - 3]}..."


def as_object(answer: Explanation) -> dict[str, Any]:
    return {
        "id": answer.id,
        "state": answer.state.value,
        "cause": answer.cause and answer.cause.value,
        "reason": answer.reason,
        "start": answer.start,
        "explanation": as_text(answer),
        "user": answer.user,
        "queues": list(answer.queues),
        "blockers": list(answer.blockers),
        "place": answer.place,
        "advice": list(answer.advice),
        "notes": list(answer.notes),
        "alike": list(answer.alike),
        "commands": list(answer.commands),
        "shortages": [shortage._asdict() for shortage in answer.shortages],
        "proved": answer.proved,
        "passes": answer.passes,
    }


def entries(answer: Explanation) -> Iterator[tuple[str, str]]:
    """Each line's label and text. Only the first line of a section has its label."""
    sections = {
        "Reason": [": ".join(filter(None, [answer.reason, answer.meaning]))],
        "Because": answer.blockers,
        "In line": [answer.place],
        "Start": [answer.forecast],
        "To do": answer.advice,
        "Note": answer.notes,
    }
    for label, texts in sections.items():
        for position, text in enumerate(filter(None, texts)):
            yield ("" if position else label), text
