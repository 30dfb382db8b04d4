"""Explanations of jobs, as lines for people and as objects for programs."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import Any, Optional

from gmond_batch.model.explanation import Explanation
from gmond_batch.system.text import printable

_INDENT = 12


def as_text(answer: Explanation, width: Optional[int] = None) -> str:
    """A summary and some labelled lines. Without a width, no line is wrapped."""
    lines = _wrapped(answer.summary, "", width)
    for label, text in _entries(answer):
        lead = f"  {label}".ljust(_INDENT)
        words, colon, command = text.rpartition(": ")
        # Advice may end in a command, which must stay in one piece to be pasted.
        is_command = text in answer.advice and colon and not command.endswith(".")
        if is_command and width and len(lead + text) > width:
            lines += [*_wrapped(f"{words}:", lead, width), *_wrapped(command, " " * _INDENT, None)]
        else:
            lines += _wrapped(text, lead, width)
    return "\n".join(lines)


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


def _entries(answer: Explanation) -> Iterator[tuple[str, str]]:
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


def _wrapped(text: str, lead: str, width: Optional[int]) -> list[str]:
    # Jobs' names and nodes' reasons are other people's text.
    text = printable(text)
    if width is None:
        return [lead + text]
    return textwrap.wrap(
        text,
        max(width, 40),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
        break_long_words=False,
    )
