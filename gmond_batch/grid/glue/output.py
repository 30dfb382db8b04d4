"""LDIF as a BDII reads it from a plugin, which is more literally than RFC 2849 has it."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Union

from gmond_batch.grid.glue.static import Entry


class Update(NamedTuple):
    entry: Entry
    values: Mapping[str, Union[int, str]]


def as_ldif(updates: Iterable[Update]) -> str:
    lines = []
    for entry, values in updates:
        # A BDII matches DNs before it decodes them, so ours must be written as the static one is.
        dn = base64.b64encode(entry.dn.encode()).decode()
        lines.append(f"dn:: {dn}" if entry.encoded else f"dn: {entry.dn}")
        lines += [f"{name}: {_inert(str(value))}" for name, value in values.items()]
        lines.append("")
    return "".join(f"{line}\n" for line in lines)


def _inert(text: str) -> str:
    """Replace what would begin a line, an entry, base64 or a URL, and what GLUE 1 refuses.

    Base64 would not do: a BDII decodes it, and then takes `dn:` anywhere for a new entry.
    """
    return re.sub(r"(?i)[^ -~]|(?<=dn):|^[ :<]", "?", text[:256], flags=re.ASCII)
