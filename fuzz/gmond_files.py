"""Editing gmond's files: a change must read back, and leave the other params alone."""

from fuzz.targets import Target
from gmond_batch.ganglia import pyconf, syntax

_CHANGES = {"refresh_rate": "5", "path": "/a'b", "push": "no"}
_OPEN = b"modules { module { name = batch_metrics /* a */ param path { value = ${A:-b} # c"


def _edit(data):
    text = data.decode("utf-8", "surrogateescape")
    assert syntax.encode(text) == data
    list(syntax.lines_of("value", text))
    changed = pyconf.with_params(text, _CHANGES)
    assert pyconf.params(changed) == pyconf.params(text) | _CHANGES
    assert pyconf.with_params(changed, _CHANGES) == changed


TARGETS = {"pyconf-edit": lambda: Target(_edit, [pyconf.TEMPLATE.read_bytes(), _OPEN])}
