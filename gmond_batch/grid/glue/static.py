"""The static LDIF: which entries a BDII has, and which queue each stands for."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Collection, Iterator
from enum import Enum
from typing import NamedTuple, Optional

from ldif import LDIFParser

from gmond_batch.errors import SettingError, failing_to
from gmond_batch.grid.glue.log import Warn
from gmond_batch.grid.reading import read_regular


class Kind(Enum):
    """The kinds of entry, in the order of the output: its DN's start, and a required attribute."""

    CE = ("GlueCEUniqueID", "GlueCEName")
    MANAGER = ("GLUE2ManagerID", "GLUE2ManagerID")
    SHARE = ("GLUE2ShareID", "GLUE2ComputingShareMappingQueue")

    def __init__(self, rdn: str, required: str) -> None:
        self.rdn = rdn
        self.required = required


#: Where all the usual files of a kind exist, no other file is read for it.
_GLUE_2_FILES = ("ComputingManager.ldif", "ComputingShare.ldif")
_USUAL = {Kind.CE: ("static-file-CE.ldif",), Kind.MANAGER: _GLUE_2_FILES, Kind.SHARE: _GLUE_2_FILES}
_DN = re.compile(r"(?i)dn[ \t]*:")


class Entry(NamedTuple):
    kind: Kind
    dn: str
    #: Whether the file has the DN in base64.
    encoded: bool
    #: The queue that it stands for; `None` for a manager.
    queue: Optional[str]
    #: The names of its attributes, in lower case.
    attributes: frozenset[str]


def find(folder: str, kinds: Collection[Kind], warn: Warn) -> list[Entry]:
    """The entries of these kinds, each once, sorted by kind and DN."""
    with failing_to("read BDII_LDIF_DIR", folder, SettingError):
        names = sorted(n for n in os.listdir(folder) if n.endswith(".ldif") and n[0] not in ".#")
    found = {}
    for name in names:
        wanted = [k for k in kinds if name in _USUAL[k] or not set(_USUAL[k]) <= set(names)]
        for entry in _read(os.path.join(folder, name), wanted, warn) if wanted else ():
            # DNs that differ only in case or spacing are the same.
            key = re.sub(r"\s*([,=])\s*", r"\1", entry.dn.lower())
            found[list(Kind).index(entry.kind), key] = entry
    if not found:
        sought = " or ".join(kind.rdn for kind in kinds)
        raise SettingError(f"no *.ldif in {folder} has a usable {sought} entry")
    return [found[key] for key in sorted(found)]


def _read(path: str, kinds: Collection[Kind], warn: Warn) -> list[Entry]:
    entries, faults, spaced, readable = [], [], [], False
    for number, record in _records(read_regular(path)):
        place = f"{path}, line {number}"
        encoded = record.startswith("dn::")
        try:
            dn, values = _parse(record)
        except ValueError as error:
            fault = f"{place}: cannot read the entry that begins here: {error}"
            # The damage may be in the DN or the queue's name of an entry that we must publish.
            if encoded or _kind(record.removeprefix("dn:"), kinds):
                raise SettingError(fault) from None
            faults.append(fault)
            continue
        readable = readable or bool(dn)
        if kind := _kind(dn, kinds):
            if name := values.get(kind.required.lower()):
                queue = None if kind is Kind.MANAGER else name
                entries.append(Entry(kind, dn, encoded, queue, frozenset(values)))
                if not encoded and record.replace("\n ", "").partition("\n")[0] != f"dn: {dn}":
                    spaced.append(f"{place}: a BDII will not match a DN spaced like this")
            else:
                warn(f"{place}: this entry has no {kind.required}, so it is left as it is")
    if faults and not readable:
        raise SettingError(faults[0])
    for first, *others in filter(None, [faults, spaced]):
        warn(first + (f" (and {len(others)} more)" if others else ""))
    return entries


def _records(text: str) -> Iterator[tuple[int, str]]:
    """Each record and its first line's number. A DN begins one even without a blank line."""
    start, lines = 0, list[str]()
    # Files that were joined with `cat` keep their byte-order marks.
    for number, line in enumerate([*text.replace("\ufeff", "").split("\n"), ""], 1):
        dn = _DN.match(line)
        if lines and (dn or not line.strip()):
            yield start, "\n".join(lines)
            lines = []
        if line.strip():
            start = start if lines else number
            lines.append("dn:" + line[dn.end() :] if dn else line)


def _parse(record: str) -> tuple[str, dict[str, str]]:
    """The DN, empty for a comment, and the last value of each attribute."""
    try:
        dn, values = next(LDIFParser(io.BytesIO(record.encode())).parse(), (None, {}))
    except ValueError:
        raise ValueError(_diagnosis(record)) from None
    texts = {name.strip().lower(): found[-1] for name, found in values.items()}
    return dn or "", {name: text if isinstance(text, str) else "" for name, text in texts.items()}


def _diagnosis(record: str) -> str:
    """Say what is wrong with a record, since the library says only "subsection not found"."""
    for line in record.replace("\n ", "").split("\n"):
        if not re.match(r"#|[!-9;-~]+[ \t]*:", line):
            return f"{line[:40]!r} is not `attribute: value`"
    if not record.startswith("dn:"):
        return "it has no dn:"
    return "its DN or a base64 value is malformed"


def _kind(dn: str, kinds: Collection[Kind]) -> Optional[Kind]:
    rdn = dn.partition("=")[0].strip().lower()
    return next((kind for kind in kinds if kind.rdn.lower() == rdn), None)
