"""The map of users to VOs: lines of `user vo`, as a program wrote them or a person typed them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Optional

from gmond_batch.grid.reading import read_regular
from gmond_batch.grid.usage import log, trust

#: A word, which may stand in quotes.
_WORD = r"""(?:"[^\s"']+"|'[^\s"']+'|[^\s"'=:,;]+)"""
#: What is typed between a user and a VO.
_SEPARATOR = r"(?:\s*[=:,;]\s*|\s+)"
_USER_AND_VO = re.compile(rf"""({_WORD}){_SEPARATOR}("[^"]*"|'[^']*'|\S+)""")
#: A VO's name or an FQAN.
_VO = re.compile(r"\w[\w.@+/-]*|/\w[\w.@+/=-]*")
#: The comments that pair each VO's short name with its proper one.
_SHORT_NAMES, _PROPER_NAMES = "#voi", "#voc"


class VoMap(NamedTuple):
    #: For each user the VO's short name and its proper one. Both are empty if a name was refused.
    users: Mapping[str, tuple[str, str]]
    #: A message for each line with a refused name.
    faults: Sequence[str] = ()


def read(path: Path) -> VoMap:
    # A service's own account often writes the map, so only an opening to all is refused.
    trust.refuse_if_open(path, "choose the VO of any job")
    return parse(read_regular(path), path)


def parse(text: str, path: Path) -> VoMap:
    """Parse the map of users to VOs, with a warning for each line that is unclear."""
    faults = []

    def check(name: Optional[str], number: int) -> None:
        # The file does not say its encoding, and one stray byte changes how all of it is read.
        if name and not name.isascii():
            faults.append(
                f"{path}, line {number}: the VO {name[:40]!r} is refused, as it is not ASCII"
            )

    users: dict[str, str] = {}
    headers: dict[str, list[Optional[str]]] = {}
    # Files that were joined with `cat` keep their byte-order marks.
    for number, line in enumerate(text.replace("\ufeff", "").split("\n"), 1):
        first, *others = line.split() or [""]
        content = line.partition("#")[0].strip()
        if first.lower() in (_SHORT_NAMES, _PROPER_NAMES):
            names = [_vo(word) for word in others]
            headers.setdefault(first.lower(), names)
            for name in names:
                check(name, number)
            if None in names:
                word = others[names.index(None)]
                log.warning("%s, line %d: %r is no VO's name", path, number, word[:40])
        elif pair := _user_and_vo(content):
            user, vo = pair
            check(vo, number)
            if users.get(user, vo) != vo:
                log.warning("%s, line %d: %r has a second VO, which counts", path, number, user)
            users[user] = vo
        elif re.fullmatch(f"{_WORD}{_SEPARATOR}?", content):
            log.warning("%s, line %d: %r has no VO", path, number, content[:40])
        elif content:
            log.warning("%s, line %d is ignored: %r is not `user vo`", path, number, content[:60])
    pairs = zip(headers.get(_SHORT_NAMES, ()), headers.get(_PROPER_NAMES, ()))
    proper = {short.lower(): name for short, name in pairs if short and name}
    named = {user: (vo, proper.get(vo.lower(), vo)) for user, vo in users.items()}
    return VoMap(
        {u: vos if "".join(vos).isascii() else ("", "") for u, vos in named.items()}, faults
    )


def _user_and_vo(line: str) -> Optional[tuple[str, str]]:
    match = _USER_AND_VO.fullmatch(line)
    if match and (vo := _vo(match[2])) and match[1].isprintable():
        return _unquoted(match[1]), vo
    return None


def _vo(word: str) -> Optional[str]:
    name = _unquoted(word)
    return name if _VO.fullmatch(name) or not name.isascii() else None


def _unquoted(word: str) -> str:
    return word[1:-1] if word[0] == word[-1] and word[0] in "\"'" else word
