"""Text from outside: files that people edit, and names that must not steer a terminal."""

from __future__ import annotations

import io
import os
import re
import textwrap
from typing import Optional

from gmond_batch import limits
from gmond_batch.errors import LimitError, SettingError, failing_to


def printable(text: str) -> str:
    """Spell out control characters, so that the text is one inert line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def wrapped(text: str, lead: str, width: Optional[int]) -> list[str]:
    """Make a text printable, and wrap it beside a label. Without a width it stays one line."""
    if width is None:
        return [lead + printable(text)]
    return textwrap.wrap(
        printable(text),
        max(width, 40),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
        break_long_words=False,
    )


def spreadsheet_cell(text: str) -> str:
    """Make a text printable, and put a quote where a spreadsheet would begin a formula."""
    # In some locales a spreadsheet begins a new cell at a semicolon.
    return re.sub(r"""(?:^|(?<=;))(?=[\s"]*[-=+@])""", "'", printable(text))


def excerpt(output: bytes, length: int = 200) -> str:
    """Shorten a program's output to one line."""
    text = " ".join(output[: 8 * length].decode(errors="replace").split())
    return printable(text if len(text) <= length else text[:length] + "...")


def decode(data: bytes) -> str:
    """Decode a file as editors save it: any line ending, a byte-order mark, or Latin-1."""
    if not data:
        return ""
    # Imported here, as it takes 60 ms and most commands read no such file.
    from bs4 import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "latin-1"]).unicode_markup
    return io.StringIO(text, newline=None).read()


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read a small file; the error names it and the cause."""
    if "\0" in os.fspath(path):
        raise SettingError(f"cannot read {printable(os.fspath(path))}: its name has a null byte")
    with failing_to("read", path, SettingError), open(path, "rb") as file:
        data = file.read(limits.CONFIG_BYTES + 1)
    if len(data) > limits.CONFIG_BYTES:
        raise LimitError(f"{os.fspath(path)} is over {limits.CONFIG_BYTES // limits.MIB} MiB")
    return data


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a file that a person edits."""
    return decode(read_bytes(path))
