"""XML as schedulers write it: large, and ill-formed as soon as one user pastes the wrong bytes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import cast

from lxml import etree

from gmond_batch import limits
from gmond_batch.backends.records import too_long
from gmond_batch.errors import LimitError, ReplyError

Element = etree._Element

#: libxml2 refuses a document for an odd address here, as some of Grid Engine's have.
_SCHEMA = re.compile(rb' xmlns:xsd="[^"<]*"')
#: Parsed at a time. The tree of so little stays in the processor's cache.
_BITE = 1 << 15
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_WITHOUT_CONTROLS = bytes.maketrans(_CONTROLS, b"?" * len(_CONTROLS))


def elements(
    pieces: Iterable[bytes], root: str, tag: str, program: str, *, may_be_empty: bool = False
) -> Iterator[Element]:
    """Each `tag` element of a `root` document, valid until the next one is asked for.

    Raises `ReplyError` at the end if the document is not whole. libxml2 refuses nesting deeper
    than 256.
    """
    parser = etree.XMLPullParser(
        events=("end",),
        tag=tag,
        encoding="utf-8",
        resolve_entities=False,
        no_network=True,
        remove_blank_text=True,
        remove_comments=True,
        remove_pis=True,
    )
    begun, unfinished = False, 0
    try:
        for piece in _mended(pieces):
            piece = piece if begun else _SCHEMA.sub(b"", piece.lstrip(), 1)
            if not piece:
                continue
            begun, unfinished = True, unfinished + len(piece)
            parser.feed(piece)
            if finished := _finished(parser):
                yield from finished
                unfinished = 0
                _drop_up_to(finished[-1])
            elif unfinished > limits.RECORD_BYTES:
                raise too_long(program)
        if not begun:
            if may_be_empty:
                return
            raise ReplyError(f"{program} printed nothing")
        found = parser.close().tag
        yield from _finished(parser)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in str(error):
            raise LimitError(f"{program}'s XML is nested more than 256 deep") from None
        # libxml2's own message can quote a job's environment.
        line, column = error.position
        raise ReplyError(
            f"{program}'s output is garbled or cut short: bad XML at line {line}, column {column}"
        ) from None
    if found != root:
        raise ReplyError(f"{program} printed <{found}>, not <{root}>: is it another scheduler's?")


def _finished(parser: etree.XMLPullParser) -> list[Element]:
    return [cast(Element, element) for _, element in parser.read_events()]


def _drop_up_to(element: Element) -> None:
    for parent in element.iterancestors():
        del parent[: parent.index(element)]
        element = parent


def _mended(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Replace control characters and whatever is not UTF-8, which schedulers copy unescaped."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    for piece in pieces:
        piece = piece.translate(_WITHOUT_CONTROLS)
        if not piece.isascii() or decoder.getstate()[0]:
            text = decoder.decode(piece)
            piece = text.replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd").encode()
        for start in range(0, len(piece), _BITE):
            yield piece[start : start + _BITE]
