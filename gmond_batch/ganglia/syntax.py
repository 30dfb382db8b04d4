"""Parse gmond.conf's syntax, which is libconfuse's, keeping positions so that it can be edited."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Callable, NamedTuple, Optional

from gmond_batch.errors import LimitError, SettingError
from gmond_batch.system.text import read_bytes

_DEEPEST = 32
#: The limit for a configuration with all its includes. The stock gmond.conf has about 1,000.
_MOST_TOKENS = 500_000
# gmond refuses a byte-order mark and a no-break space. We pass over them, so that a running
# collector outlives such an edit, and leave the verdict to gmond. Escapes are bounded since
# each one costs the matcher memory.
_TOKEN = re.compile(
    r"""(?P<space> [\s\ufeff]+ )
      | (?P<comment> \#[^\n]* | //[^\n]* | /\*.*?(?:\*/|\Z) )
      | (?P<mark> [{}()=,] | \+= )
      | (?P<word> "[^"\\]*(?:\\.[^"\\]*){0,65536}" | '[^'\\]*(?:\\.[^'\\]*){0,65536}'
                | \$\{[^}]*\} | (?!;) [^\s\#"'={}()+,]+ )
      | (?P<junk> . )""",
    re.VERBOSE | re.DOTALL,
)
# The brace is optional so that no `${` makes the search start again.
_ESCAPE = re.compile(r"\\(.)|\$\{([^}]*)(\}?)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_UTF_16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")


class Token(NamedTuple):
    #: "word", "junk", "end", or the mark itself.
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
    #: The position of the section's closing brace, or where that belongs.
    end: int = 0
    #: Whether the brace is missing. As in gmond, the section then goes on past its file's end.
    is_open: bool = False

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
        """List the sections of a kind, or the sections of the `deeper` kinds inside them."""
        for section in self.sections:
            if section.kind == kind:
                yield from section.all(*deeper) if deeper else [section]

    def merged(self, kind: str) -> Section:
        """Merge the repeated sections of a kind into one."""
        values = {key: value for s in self.all(kind) for key, value in s.values.items()}
        return Section(kind, file=self.file, values=values)

    def open_sections(self) -> list[Section]:
        """List the sections inside this one that were never closed, the outermost first."""
        if self.sections and self.sections[-1].is_open:
            return [self.sections[-1], *self.sections[-1].open_sections()]
        return []


#: Reads the files that a pattern names into a section.
Include = Callable[[str, Section], None]


def read(path: str | os.PathLike[str]) -> str:
    """Read one of gmond's files as text, from which `encode` gives back the same bytes."""
    return read_bytes(path).decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def parse(
    text: str, file: str, into: Optional[Section] = None, include: Optional[Include] = None
) -> Section:
    root = into or Section(file=file)
    Parser(include).parse(text, file, root)
    return root


def lines_of(word: str, text: str) -> Iterator[int]:
    """Find the lines on which gmond meets a word, outside comments and quotes."""
    whole = re.compile(rf"""(?<![^ \t\r\n{{}}()=,"']){re.escape(word)}(?![\w.-])""")
    for token in islice(_TOKEN.finditer(text), _MOST_TOKENS):
        if token.lastgroup != "comment" and token[0][0] not in "\"'":
            found = whole.search(text, token.start(), token.end() + len(word))
            if found and found.start() < token.end():
                yield text.count("\n", 0, found.start()) + 1


def replace(text: str, token: Token, new: str) -> str:
    return text[: token.start] + new + text[token.end :]


def quote(text: str) -> str:
    """Quote a value for gmond.conf."""
    if re.search(r'["\\$]', text):
        return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"
    return f'"{text}"'


class Parser:
    """Reads one configuration. `include` may call `parse` again, for the files that it names."""

    def __init__(self, include: Optional[Include] = None) -> None:
        self._include = include
        self._spent = 0

    def parse(self, text: str, file: str, into: Section) -> None:
        tokens = _Tokens(text, file, self._spend)
        stack = [into, *into.open_sections()]
        while True:
            expected = ("word", "end", "}") if len(stack) > 1 else ("word", "end")
            end_of_last, name = tokens.position, tokens.take(*expected)
            if name.kind == "end":
                for section in stack[1:]:
                    section.end = end_of_last
                return
            if name.kind == "}":
                closed = stack.pop()
                closed.end, closed.is_open = name.start, False
                continue
            key, token = name.text.lower(), tokens.take("=", "+=", "(", "{", "word")
            if token.kind in ("=", "+="):
                stack[-1].values[key] = tokens.value()
            elif token.kind == "(":
                pattern = tokens.take("word").text
                tokens.take(")")
                if key == "include" and self._include:
                    self._include(pattern, stack[-1])
                    stack += stack[-1].open_sections()
            else:
                section = Section(key, file=file, is_open=True)
                if token.kind == "word":
                    section.title = token.text
                    tokens.take("{")
                stack[-1].sections.append(section)
                stack.append(section)
            if len(stack) > _DEEPEST + 1:
                raise LimitError(f"{file} nests sections more than {_DEEPEST} deep")

    def _spend(self, token: str, file: str) -> None:
        # An escape or a variable takes as long as a token.
        self._spent += 1 + token.count("\\") + token.count("${")
        if self._spent > _MOST_TOKENS:
            raise LimitError(f"{file} takes gmond's configuration past {_MOST_TOKENS:,} tokens")


class _Tokens:
    """The tokens of one file."""

    def __init__(self, text: str, file: str, spend: Callable[[str, str], None]) -> None:
        if text.startswith(_UTF_16_MARKS):
            raise SettingError(f"{file}, line 1: gmond cannot read UTF-16; save it as UTF-8")
        self._text = text
        self._file = file
        self._spend = spend
        self._matches = _TOKEN.finditer(text)
        #: Where the last token ended.
        self.position = 0

    def take(self, *expected: str) -> Token:
        token = self._next()
        if token.kind not in expected:
            line = self._text.count("\n", 0, token.start) + 1
            found = self._text[token.start : token.start + 30].partition("\n")[0]
            what = f"did not expect {found!r}" if found else "the file ends too soon"
            raise SettingError(f"{self._file}, line {line}: {what}")
        self.position = token.end
        return token

    def value(self) -> Token:
        token = self.take("word", "{")
        if token.kind == "{":  # A list is skipped, as no key that we use holds one.
            while self.take("word", ",", "}").kind != "}":
                pass
        return token

    def _next(self) -> Token:
        for match in self._matches:
            self._spend(match[0], self._file)
            if match.lastgroup == "mark":
                return Token(match[0], match[0], *match.span())
            if match.lastgroup in ("word", "junk"):
                return Token(match.lastgroup, _unquote(match[0]), *match.span())
        return Token("end", "", len(self._text), len(self._text))


def _unquote(word: str) -> str:
    if word.startswith("'"):
        return re.sub(r"\\(['\\])", r"\1", word[1:-1])
    if word.startswith(('"', "${")):
        return _ESCAPE.sub(_expand, word[1:-1] if word[0] == '"' else word)
    return word


def _expand(match: re.Match[str]) -> str:
    if match[1]:
        return _ESCAPED.get(match[1], match[1])
    if not match[3]:
        return match[0]
    name, _, default = match[2].partition(":-")
    return os.environ.get(name, default)
