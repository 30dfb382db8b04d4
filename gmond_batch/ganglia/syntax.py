"""The syntax of gmond.conf, which is libconfuse's. Positions are kept, so a file can be edited."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Callable, NamedTuple, Optional

from gmond_batch.errors import LimitError, SettingError
from gmond_batch.text import read_bytes

_DEEPEST = 32
_TOKEN = re.compile(
    r"""(?P<skip> [\s\ufeff]+ | \#[^\n]* | //[^\n]* | /\*.*?\*/ )
      | (?P<mark> [{}()=,] | \+= )
      | (?P<word> "[^"\\]*(?:\\.[^"\\]*)*" | '[^'\\]*(?:\\.[^'\\]*)*' | \$\{[^}]*\}
                | (?!/\*) [^\s\#"'={}()+,;]+ )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(.)|\$\{([^}]*)\}", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


class Token(NamedTuple):
    #: "word", "end", or the mark itself.
    kind: str
    text: str
    start: int
    end: int


@dataclass
class Section:
    """`kind [title] { ... }`, or a whole file. Kinds and keys are in lower case."""

    kind: str = ""
    title: str = ""
    file: str = ""
    values: dict[str, Token] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    #: Where its closing brace is.
    end: int = 0

    def get(self, key: str, default: str = "") -> str:
        return self.values[key].text if key in self.values else default

    def switch(self, key: str, default: bool) -> bool:
        return self.get(key).lower() in ("yes", "true", "on") if key in self.values else default

    def number(self, key: str) -> Optional[int]:
        if key not in self.values:
            return None
        text = self.get(key)
        try:
            return int(text, 8 if re.fullmatch("0[0-7]+", text) else 0)
        except ValueError:
            raise SettingError(f"{self.file}: {key} = {text[:40]!r} is not a number") from None

    def all(self, kind: str, *deeper: str) -> Iterator[Section]:
        """The sections of a kind, or those of the `deeper` kinds within them."""
        for section in self.sections:
            if section.kind == kind:
                yield from section.all(*deeper) if deeper else [section]

    def merged(self, kind: str) -> Section:
        """Repeated sections of a kind as one."""
        values = {key: value for s in self.all(kind) for key, value in s.values.items()}
        return Section(kind, file=self.file, values=values)


#: Reads the files that a pattern names into a section.
Include = Callable[[str, Section], None]


def read(path: str | os.PathLike[str]) -> str:
    """The text of one of gmond's files, from which `encode` gives back the same bytes."""
    return read_bytes(path).decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def parse(
    text: str, file: str, into: Optional[Section] = None, include: Optional[Include] = None
) -> Section:
    root = into or Section(file=file)
    _Parser(text, file, include).body(root, "end", 0)
    return root


def quote(text: str) -> str:
    """A value as it must be written."""
    if re.search(r'["\\$]', text):
        return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"
    return f'"{text}"'


class _Parser:
    def __init__(self, text: str, file: str, include: Optional[Include]) -> None:
        self._text = text
        self._file = file
        self._include = include
        self._position = 0

    def body(self, section: Section, closer: str, depth: int) -> None:
        if depth > _DEEPEST:
            raise LimitError(f"{self._file} nests sections more than {_DEEPEST} deep")
        while (name := self._next("word", closer)).kind == "word":
            key, token = name.text.lower(), self._next("=", "+=", "(", "{", "word")
            if token.kind in ("=", "+="):
                section.values[key] = self._value()
            elif token.kind == "(":
                pattern = self._next("word").text
                self._next(")")
                if key == "include" and self._include:
                    self._include(pattern, section)
            else:
                title = token.text if token.kind == "word" else ""
                if token.kind == "word":
                    self._next("{")
                section.sections.append(Section(key, title, self._file))
                self.body(section.sections[-1], "}", depth + 1)
        if closer == "}":
            section.end = name.start

    def _value(self) -> Token:
        token = self._next("word", "{")
        if token.kind == "{":  # A list; we read none.
            while self._next("word", ",", "}").kind != "}":
                pass
        return token

    def _next(self, *expected: str) -> Token:
        while (match := _TOKEN.match(self._text, self._position)) and match.lastgroup == "skip":
            self._position = match.end()
        start = self._position
        if match:
            kind = "word" if match.lastgroup == "word" else match[0]
            token, self._position = Token(kind, _unquote(match[0]), *match.span()), match.end()
        else:
            token = Token("end" if start == len(self._text) else "junk", "", start, start)
        if token.kind not in expected:
            line = self._text.count("\n", 0, start) + 1
            found = self._text[start : start + 30].partition("\n")[0]
            what = (
                f"did not expect {found!r}" if found else "the file ends too soon; a } is missing"
            )
            raise SettingError(f"{self._file}, line {line}: {what}")
        return token


def _unquote(word: str) -> str:
    if word.startswith("'"):
        return re.sub(r"\\(['\\])", r"\1", word[1:-1])
    if word.startswith(('"', "${")):
        return _ESCAPE.sub(_expand, word[1:-1] if word[0] == '"' else word)
    return word


def _expand(match: re.Match[str]) -> str:
    if match[1]:
        return _ESCAPED.get(match[1], match[1])
    name, _, default = match[2].partition(":-")
    return os.environ.get(name, default)
