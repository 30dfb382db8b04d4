"""Text from outside: files that people edit, and names that must not steer a terminal."""

from __future__ import annotations

import codecs
import os

from gmond_batch import limits
from gmond_batch.errors import LimitError, SettingError


def printable(text: str) -> str:
    """Spell out control characters, so that the text is one inert line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def excerpt(output: bytes, length: int = 200) -> str:
    """What a program said, as one short line."""
    text = " ".join(output[: 8 * length].decode(errors="replace").split())
    return printable(text if len(text) <= length else text[:length] + "...")


def decode(data: bytes) -> str:
    """Decode a file as editors save it: any line ending, a byte-order mark, or Latin-1."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.removeprefix(codecs.BOM_UTF8).decode("latin-1")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read a small file; the error names it and the cause."""
    try:
        with open(path, "rb") as file:
            data = file.read(limits.CONFIG_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise SettingError(f"cannot read {os.fspath(path)}: {cause}") from None
    if len(data) > limits.CONFIG_BYTES:
        raise LimitError(f"{os.fspath(path)} is over {limits.CONFIG_BYTES // limits.MIB} MiB")
    return data


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a file that a person edits."""
    return decode(read_bytes(path))
