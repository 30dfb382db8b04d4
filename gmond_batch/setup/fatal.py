"""Find the mistakes that `gmond -m` passes, and that gmond meets only when it really starts."""

from __future__ import annotations

import itertools
import pwd
import re
from collections.abc import Iterator

from gmond_batch.ganglia.syntax import Section
from gmond_batch.setup.layout import Layout

#: A mistake is a pair of its cause and its fix.
Mistakes = Iterator[tuple[str, str]]


def settings(layout: Layout) -> Mistakes:
    """Yield the mistakes in gmond's channels, its name_match patterns and its user."""
    yield from _channels(layout.conf.tree)
    yield from _patterns(layout.conf.tree)
    try:
        pwd.getpwnam(layout.conf.user or "root")
    except (KeyError, ValueError):
        fix = f"add that user, or correct `user` in {layout.gmond_conf}"
        yield f"there is no user {layout.conf.user!r}", fix


def _channels(tree: Section) -> Mistakes:
    for channel in tree.all("udp_send_channel"):
        if channel.get("bind") and channel.switch("bind_hostname", False):
            cause = "a udp_send_channel has both bind and bind_hostname"
            yield cause, f"remove one of them from {channel.file}"
    accepting = list(tree.all("tcp_accept_channel"))
    for channel in (*tree.all("udp_recv_channel"), *accepting):
        if not re.search("[46]", channel.get("family", "inet4")):
            yield "a channel's family is neither inet4 nor inet6", f"correct {channel.file}"
    # Only the first 100 are compared, so that an absurd file does not take long.
    for first, second in itertools.combinations(accepting[:100], 2):
        if _collide(first, second):
            cause = f"two tcp_accept_channels have the port {first.get('port')}"
            yield cause, f"remove one of them from {second.file}"


def _collide(first: Section, second: Section) -> bool:
    ports = {(each.get("port"), "6" in each.get("family")) for each in (first, second)}
    addresses = {first.get("bind"), second.get("bind")}
    return len(ports) == 1 and (len(addresses) == 1 or "" in addresses)


def _patterns(tree: Section) -> Mistakes:
    for metric in tree.all("collection_group", "metric"):
        try:
            re.compile(metric.get("name_match"))
        except re.error as error:
            # PCRE allows more than Python does, but not these.
            if "unterminated" in error.msg or "unbalanced" in error.msg:
                yield f"a name_match is broken: {error.msg}", f"correct {metric.file}"
        except (RecursionError, OverflowError):
            continue
