"""Reading a reply record by record, so that one bad record does not lose the poll."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Callable, Generic, Optional, TypeVar

from gmond_batch import limits
from gmond_batch.errors import LimitError, ReplyError
from gmond_batch.system.text import printable

K = TypeVar("K")
V = TypeVar("V")

#: A parser of one record raises these for a missing field or a bad value.
UNREADABLE = (ValueError, LookupError)


#: Past this many bad records, a reply is checked for garbage before its end.
_MANY_SKIPPED = 1000
#: A `Memo` starts afresh when it holds this many values.
_MOST_MEMOIZED = 50_000


class Tally:
    """Counts the records of one reply, and tells a bad record from a garbled reply."""

    def __init__(self, program: str) -> None:
        self.program = program
        self.read = 0
        self.skipped = 0
        self._first_fault = ""

    def parse(self, parser: Callable[[K], Optional[V]], records: Iterable[K]) -> list[V]:
        """Parse each record, and skip the bad ones. `parser` returns `None` to drop a record."""
        results, most = [], limits.RECORDS
        for record in records:
            try:
                result = parser(record)
            except UNREADABLE as error:
                self.skip(error)
                continue
            self.read += 1
            if self.read > most:
                raise LimitError(f"{self.program} listed more than {most:,} records")
            if result is not None:
                results.append(result)
        self.finish()
        return results

    def skip(self, error: Exception) -> None:
        """Count a record that could not be read."""
        self.skipped += 1
        if not self._first_fault:
            fault = f"no {error}" if isinstance(error, KeyError) else str(error)
            self._first_fault = printable(fault[:100])
        if self.skipped > _MANY_SKIPPED:
            self.finish()

    def finish(self) -> None:
        """Raise `ReplyError` if most records so far could not be read."""
        if self.skipped > self.read:
            raise ReplyError(
                f"{self.program}'s output is garbled: most records cannot be read "
                f"(the first: {self._first_fault})"
            )


class Memo(dict[K, V], Generic[K, V]):
    """Converts each distinct value once. Most jobs share their user, queue and size."""

    def __init__(self, convert: Callable[[K], V]) -> None:
        self._convert = convert

    def __missing__(self, key: K) -> V:
        if len(self) >= _MOST_MEMOIZED:
            self.clear()
        value = self[key] = self._convert(key)
        return value


def whole_records(pieces: Iterable[bytes], end: bytes, program: str) -> Iterator[bytes]:
    """Regroup a stream so that each piece stops just after an `end`. The remainder comes last."""
    rest = b""
    for piece in pieces:
        head, found, rest = (rest + piece).rpartition(end)
        if found:
            yield head + found
        elif len(rest) > limits.RECORD_BYTES:
            raise too_long(program)
    if rest:
        yield rest


def too_long(program: str) -> LimitError:
    return LimitError(f"{program} printed a record of over {limits.RECORD_BYTES // limits.MIB} MiB")
