"""A record as XML: Gratia's dialect, and OGF Usage Record 1.0.

It is written as text, not through a library, so that it has the very bytes of Gratia's meter's.
"""

from __future__ import annotations

import html
import re
import time
from collections.abc import Iterable
from typing import Optional

from gmond_batch.grid.usage.config import ProbeConfig
from gmond_batch.grid.usage.identity import Identity
from gmond_batch.grid.usage.record import Record

GRATIA = "http://www.gridforum.org/2003/ur-wg"
OGF = "http://schema.ogf.org/urf/2003/09/urf"
DECLARATION = '<?xml version="1.0" encoding="utf-8"?>'
ENVELOPE = '<?xml version="1.0" encoding="UTF-8"?>\n<RecordEnvelope>\n', "</RecordEnvelope>\n"

_TOTAL = ' urwg:metric="total"'
_SECONDS = ' urwg:description="Was entered in seconds"'
_BATCH = '\t<Resource urwg:description="ResourceType">Batch</Resource>\n'
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"}
#: Markup, what XML forbids, and what would steer a terminal.
_SPECIAL = re.compile('[&<>"\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]')


def gratia(record: Record, config: ProbeConfig, record_id: str, now: int) -> str:
    return "".join(
        [
            _opening(record, GRATIA, record_id, now),
            _block("UserIdentity", _grid_user(record.run.user, record.identity)),
            _outcome(record),
            _line("Processors", record.usage.cpus, _TOTAL),
            _line("GPUs", record.run.gpus, _TOTAL),
            _times_and_place(record),
            _memory(record, "kB"),
            _line("ProbeName", config.probe),
            _line("SiteName", config.site),
            _line("Grid", record.grid),
            f"\t<Njobs>1</Njobs>\n{_BATCH}</JobUsageRecord>",
        ]
    )


def ogf(record: Record, record_id: str, now: int) -> str:
    return "".join(
        [
            _opening(record, OGF, record_id, now),
            _block("UserIdentity", _line("LocalUserId", record.run.user)),
            _outcome(record),
            _memory(record, "KB"),
            _line("Processors", record.usage.cpus, _TOTAL),
            _times_and_place(record),
            _line("ConsumableResource", record.run.gpus, ' urwg:description="GPUs"'),
            f"{_BATCH}</JobUsageRecord>",
        ]
    )


def value(body: bytes, tag: str) -> str:
    """The text of a plain element in a record that `gratia` wrote."""
    rest = body.partition(f"<{tag}>".encode())[2]
    return html.unescape(rest.partition(b"<")[0].decode())


def with_identity(body: bytes, who: Identity) -> bytes:
    """A record that `gratia` wrote, as it would be with another VO."""
    block = _block("UserIdentity", _grid_user(value(body, "LocalUserId"), who)).encode()
    return re.sub(rb"(?s)<UserIdentity>.*</UserIdentity>\n", lambda _: block, body)


def envelope(records: Iterable[bytes]) -> bytes:
    opening, closing = ENVELOPE
    return b"".join([opening.encode(), *(record + b"\n" for record in records), closing.encode()])


def duration(milliseconds: int) -> str:
    """Write a duration in ISO 8601, cut down to hundredths: P1DT1M or PT34.5S."""
    minutes, hundredths = divmod(milliseconds // 10, 6000)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    seconds = f"{hundredths // 100}.{hundredths % 100:02}".removesuffix("0") if hundredths else 0
    clock = "".join(f"{n}{unit}" for n, unit in ((hours, "H"), (minutes, "M"), (seconds, "S")) if n)
    return f"P{days}DT{clock or '0S'}" if days else f"PT{clock or '0S'}"


def instant(epoch: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch))


def _opening(record: Record, namespace: str, record_id: str, now: int) -> str:
    job = _line("GlobalJobId", record.global_id) + _line("LocalJobId", record.run.job)
    return (
        f'<JobUsageRecord xmlns="{namespace}" xmlns:urwg="{namespace}"'
        ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
        f' xsi:schemaLocation="{namespace} file:///u:/OSG/urwg-schema.11.xsd">\n'
        f'<RecordIdentity urwg:createTime="{instant(now)}" urwg:recordId="{_text(record_id)}"/>\n'
    ) + _block("JobIdentity", job)


def _grid_user(user: str, who: Identity) -> str:
    """Write the elements that name a user, laid out as Gratia's meter does.

    Gratia's meter gives a line to what it knows at once, and appends what it looks up later.
    """
    dn = [(who.local_dn, "DN", who.dn)]
    vo = [(who.mapped, "VOName", who.vo), (who.mapped, "ReportableVOName", who.reportable_vo)]
    return _line("LocalUserId", user) + "".join(
        _line(tag, value) if at_once else _line(tag, value).strip()
        for at_once, tag, value in (dn + vo if who.local_dn else vo + dn)
    )


def _outcome(record: Record) -> str:
    return _line("JobName", record.run.name) + _line("Status", record.run.status)


def _times_and_place(record: Record) -> str:
    run, usage = record.run, record.usage
    return (
        f"\t<WallDuration>{duration(usage.wall_ms)}</WallDuration>\n"
        f'\t<CpuDuration{_SECONDS} urwg:usageType="user">{duration(usage.user_ms)}</CpuDuration>\n'
        f'\t<CpuDuration{_SECONDS} urwg:usageType="system">'
        f"{duration(usage.system_ms)}</CpuDuration>\n"
        f"\t<EndTime{_SECONDS}>{instant(run.end)}</EndTime>\n"
        f"\t<StartTime{_SECONDS}>{instant(run.start)}</StartTime>\n"
        f"{_line('Queue', run.queue)}{_line('ProjectName', run.account)}"
    )


def _memory(record: Record, unit: str) -> str:
    attributes = f' urwg:description="RSS"{_TOTAL} urwg:storageUnit="{unit}"'
    return _line("Memory", (record.run.rss or 0) // 1024 or None, attributes)


def _block(tag: str, content: str) -> str:
    return content and f"<{tag}>\n{content}</{tag}>\n"


def _line(tag: str, value: Optional[object], attributes: str = "") -> str:
    if value is None or value == "":
        return ""
    return f"\t<{tag}{attributes}>{_text(str(value))}</{tag}>\n"


def _text(text: str) -> str:
    return _SPECIAL.sub(lambda match: _ENTITIES.get(match[0], "\ufffd"), text)
