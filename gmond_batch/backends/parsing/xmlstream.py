"""XML as schedulers write it: large, and ill-formed as soon as one user pastes the wrong bytes."""

from __future__ import annotations

import codecs
import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, cast

from lxml import etree

from gmond_batch import limits
from gmond_batch.backends.parsing.records import too_long, whole_records
from gmond_batch.errors import LimitError, ReplyError

Element = etree._Element
#: `markup` writes this for "</". No document holds it, as control characters are replaced.
END = "\0"

#: libxml2 refuses a document for an odd address here, as some of Grid Engine's have.
_SCHEMA = re.compile(rb' xmlns:xsd="[^"<]*"')
_ROOT = re.compile(r"<([A-Za-z_][^\s/>]*)")
#: The bytes that are parsed at a time. A tree this small stays in the processor's cache.
_PIECE_BYTES = 1 << 15
#: libxml2's own limit.
_DEEPEST = 256
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_WITHOUT_CONTROLS = bytes.maketrans(_CONTROLS, b"?" * len(_CONTROLS))


def elements(
    pieces: Iterable[bytes], root: str, tag: str, program: str, *, may_be_empty: bool = False
) -> Iterator[Element]:
    """Yield each `tag` element of a `root` document, valid until the next one is asked for.

    Raises `ReplyError` at the end if the document is not whole. libxml2 refuses nesting deeper than
    256.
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
    with _explaining_faults(program):
        for piece in _document(pieces):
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
        found = etree.QName(parser.close()).localname
        yield from _finished(parser)
    _check_root(found, root, program)


def markup(
    pieces: Iterable[bytes], root: str, tag: str, program: str, *, may_be_empty: bool = False
) -> Iterator[str]:
    """As `elements`, but each one as its markup, in which `END` stands for every "</".

    This is for job lists. libxml2 checks the document and builds no tree, and a regular expression
    then picks the few fields that are wanted. That takes half the time of walking a tree. With
    `END`, the search stops only at opening tags, which saves a third of its time.
    """
    parser = etree.XMLParser(
        target=cast(Any, _NoTree()), encoding="utf-8", resolve_entities=False, no_network=True
    )

    closing = f"</{tag}>".encode()

    def checked() -> Iterator[bytes]:
        depth = 0
        for piece in _document(pieces):
            parser.feed(piece)
            # libxml2 limits only the depth of a tree. Counting is left until a record runs long.
            depth = 0 if closing in piece else depth + _opened(piece)
            if depth > _DEEPEST:
                raise _too_deep(program)
            yield piece

    found = None
    with _explaining_faults(program):
        for whole in whole_records(checked(), closing, program):
            text = whole.decode(errors="replace")
            if found is None:
                first_tag = _ROOT.search(text)
                found = first_tag[1] if first_tag else ""
            *records, _ = text.replace("</", END).split(f"{END}{tag}>")
            yield from records
        if found is not None:
            parser.close()
            _check_root(found, root, program)
        elif not may_be_empty:
            raise ReplyError(f"{program} printed nothing")


class _NoTree:
    """A parser target that asks for no events."""

    def close(self) -> None:
        return None


@contextlib.contextmanager
def _explaining_faults(program: str) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in str(error):
            raise _too_deep(program) from None
        # libxml2's own message can quote a job's environment.
        line, column = error.position
        raise ReplyError(
            f"{program}'s output is garbled or cut short: bad XML at line {line}, column {column}"
        ) from None


def _opened(piece: bytes) -> int:
    """Count the elements that a piece opens, less those that it closes."""
    return piece.count(b"<") - 2 * piece.count(b"</") - piece.count(b"/>")


def _too_deep(program: str) -> LimitError:
    return LimitError(f"{program}'s XML is nested more than {_DEEPEST} deep")


def _check_root(found: str, root: str, program: str) -> None:
    if found != root:
        raise ReplyError(
            f"{program} printed <{found[:40]}>, not <{root}>: is it another scheduler's?"
        )


def _document(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Mend the pieces, and drop the leading space and the schema that libxml2 would refuse."""
    mended = _mended(pieces)
    for piece in mended:
        if piece := _SCHEMA.sub(b"", piece.lstrip(), 1):
            yield piece
            break
    yield from mended


def _finished(parser: etree.XMLPullParser) -> list[Element]:
    return [cast(Element, element) for _, element in parser.read_events()]


def _drop_up_to(element: Element) -> None:
    """Free the part of the tree that comes before an element."""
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
        for start in range(0, len(piece), _PIECE_BYTES):
            yield piece[start : start + _PIECE_BYTES]
