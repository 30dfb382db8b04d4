"""Install and remove the module, the service and the pages; and the findings that checks yield."""

from collections.abc import Iterator
from typing import Union

from gmond_batch.errors import Error

#: The mark in each file of ours whose name another package could also use.
MARK = "Written by gmond-batch install"


class Fault(Error):
    """Something that keeps the metrics from showing, and the line to type that mends it."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. Fix: {fix}")
        self.cause = cause
        self.fix = fix


class Note(str):
    """A line of `doctor` that is neither a fault nor a check that passed."""


#: The result of a check: a line that says it passed, a `Note`, or a `Fault`.
Finding = Union[str, Fault]
Findings = Iterator[Finding]
