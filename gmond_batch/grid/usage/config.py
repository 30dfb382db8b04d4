"""A site's ProbeConfig: one XML element, with every setting as an attribute."""

from __future__ import annotations

import difflib
import glob
import os
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Optional

from lxml import etree

from gmond_batch.errors import SettingError
from gmond_batch.grid.usage import trust
from gmond_batch.system.text import read_bytes

DEFAULT_PATH = Path("/etc/gratia/slurm/ProbeConfig")
#: To sacct, "all" means every cluster.
CLUSTER = r"(?!(?i:all)$)\w[\w.-]*"

#: Settings of Gratia's meter and its relatives that have no bearing on what is reported.
_HARMLESS = re.compile(
    r"""(Title|Comment).* | SlurmDb(User|Password.*) | (Debug|Log)Level | UseSyslog | LogFileName
    | GratiaExtension | MaxPendingFiles | MaxStagedArchives | .*Registration(Host|Service)
    | Gratia(Certificate|Key)File | PSACCT.* | xmlns(:.*)?""",
    re.VERBOSE | re.IGNORECASE,
)
_ADDRESS = re.compile(
    r"(?:\[([0-9a-fA-F:.]+)\]|((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?))(?::(\d{1,5}))?", re.ASCII
)
#: A byte-order mark, blank lines, and the declaration. UTF-16 puts a zero beside each character.
_LATE_DECLARATION = re.compile(
    rb"\A(\xef\xbb\xbf|\xff\xfe|\xfe\xff\0|)(\s[\s\0]*)(<\0?\?\0?x\0?m\0?l[^>]*>\0?)"
)
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


class Endpoint(NamedTuple):
    """Where the collector is, and how to speak to it."""

    host: str
    port: int
    service: str
    timeout: int = 900
    secure: bool = False
    certificate: str = ""
    key: str = ""
    authorities: str = ""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.secure else 'http'}://{host}:{self.port}{self.service}"


@dataclass(frozen=True)
class ProbeConfig:
    """The meter's settings. The defaults are those of an export, which needs no file."""

    path: Optional[Path] = None
    enabled: bool = False
    probe: str = ""
    site: str = ""
    grid: str = "OSG"
    cluster: str = ""
    #: What stands before the cluster in a GlobalJobId.
    database: str = ""
    programs: str = ""

    collector: Optional[Endpoint] = None
    #: Names the folders of the spool and the quarantine.
    fragment: str = ""
    bundle_size: int = 100

    working_folder: Path = Path("/var/lib/gratia/tmp")
    data_folder: Path = Path("/var/lib/gratia/data")
    log_folder: Path = Path("/var/log/gratia")
    lock_file: Path = Path("/var/lock/gratia/slurm")
    keep_days: int = 31
    log_days: int = 31
    quarantine_bytes: int = 200_000_000

    vo_map: Optional[Path] = None
    certinfo_logs: str = ""
    unknown_to_group: bool = False
    group_to_role: bool = False
    vo_override: str = ""
    local_without_certinfo: bool = True
    suppress_local: bool = False
    suppress_without_dn: bool = False
    suppress_without_vo: bool = False
    quarantine_without_vo: bool = True

    warnings: list[str] = field(default_factory=list)

    def check(self) -> Endpoint:
        """The collector, if all that a report needs is set."""
        if self.site.lower() in ("", "generic site"):
            raise SettingError(f"{self.path}: set SiteName to the name of this site")
        if self.collector is None:
            raise SettingError(f"{self.path}: set CollectorHost, or SSLHost with UseSSL")
        return self.collector

    def subfolders(self, parent: Path) -> list[Path]:
        """This probe's folders in a spool or quarantine, also those of an earlier CollectorHost."""
        return sorted(parent.glob(f"subdir.{glob.escape(_as_fragment(self.probe))}_*"))


def load(path: Path) -> ProbeConfig:
    trust.refuse_if_open(path, "choose the programs that are run, and where the records go")
    given = _Attributes(path)
    text, number, switch = given.text, given.number, given.switch
    named, old_name = text("ProbeName"), text("MeterName")
    if named in ("", "generic") and old_name:
        named = old_name
    probe = named or f"slurm:{socket.getfqdn()}"
    address = text("CollectorHost", text("SOAPHost"))
    host, port = text("SlurmDbHost"), text("SlurmDbPort", "3306")
    location = text("SlurmLocation")
    config = ProbeConfig(
        path=path,
        enabled=switch("EnableProbe"),
        probe=probe,
        site=text("SiteName"),
        grid=text("Grid", "OSG"),
        cluster=given.matching("SlurmCluster", CLUSTER, "the name of one cluster"),
        database=f"{host}/{port}/{text('SlurmDbName', 'slurm_acct_db')}/",
        programs=f"{location}/bin" if location else "",
        collector=_endpoint(given, address),
        fragment=_as_fragment(f"{probe}_{address}"),
        bundle_size=max(number("BundleSize", 100), 1),
        working_folder=Path(text("WorkingFolder") or ProbeConfig.working_folder),
        data_folder=Path(text("DataFolder") or ProbeConfig.data_folder),
        log_folder=Path(text("LogFolder") or ProbeConfig.log_folder),
        lock_file=Path(text("Lockfile", f"/var/lock/gratia/{probe.replace('/', '_')}")),
        keep_days=number("DataFileExpiration", 31),
        log_days=number("LogRotate", 31),
        quarantine_bytes=number("QuarantineSize", 200) * 1_000_000,
        vo_map=Path(text("UserVOMapFile")) if text("UserVOMapFile") else None,
        certinfo_logs=text("CertInfoLogPattern"),
        unknown_to_group=switch("MapUnknownToGroup"),
        group_to_role=switch("MapGroupToRole"),
        vo_override=text("VOOverride"),
        local_without_certinfo=switch("NoCertinfoBatchRecordsAreLocal", True),
        suppress_local=switch("SuppressGridLocalRecords"),
        suppress_without_dn=switch("SuppressNoDNRecords"),
        suppress_without_vo=switch("SuppressUnknownVORecords"),
        quarantine_without_vo=switch("QuarantineUnknownVORecords", True),
        warnings=given.warnings,
    )
    if switch("UseSoapProtocol"):
        given.warn("UseSoapProtocol is not honoured: records are posted as forms")
    # The packaged file has 0, which is no limit.
    if text("DataLengthMax").strip("0"):
        given.warn("DataLengthMax is not honoured: all that is due is reported")
    # The packaged file names this folder whether or not the host has an HTCondor-CE.
    if (history := text("CondorCEHistoryFolder")) and os.path.exists(history):
        given.warn("CondorCEHistoryFolder is not honoured: no VO or DN is taken from it")
    for complaint in given.unused():
        given.warn(complaint)
    return config


def _as_fragment(text: str) -> str:
    return re.sub("[:/]", "_", text)


def _endpoint(given: _Attributes, plain_address: str) -> Optional[Endpoint]:
    secure = given.switch("UseSSL")
    service, secure_service = (
        given.matching(name, "/[!-~]*", "a path that begins with /") or "/gratia-servlets/rmi"
        for name in ("CollectorService", "SSLCollectorService")
    )
    timeout = given.number("ConnectionTimeout", 900) or 900
    certificate, key, authorities = map(
        given.text, ("CertificateFile", "KeyFile", "CACertificates")
    )
    secure_address = given.text("SSLHost")
    if given.switch("UseGratiaCertificates") and secure:
        given.warn("UseGratiaCertificates is not honoured: CertificateFile and KeyFile are used")
    name, address = ("SSLHost", secure_address) if secure else ("CollectorHost", plain_address)
    if not address:
        return None
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < (port := int(match[3] or (443 if secure else 80))) < 65536:
        raise given.bad(name, address, "host:port")
    return Endpoint(
        host=match[1] or match[2],
        port=port,
        service=secure_service if secure else service,
        timeout=timeout,
        secure=secure,
        certificate=certificate,
        key=key,
        authorities=authorities,
    )


class _Attributes:
    """The settings of a file, in any letter case. Remembers which were asked for."""

    def __init__(self, path: Path) -> None:
        self.warnings: list[str] = []
        self._path = path
        self._asked: dict[str, str] = {}
        self._given: dict[str, tuple[str, str]] = {}
        for name, value in _element(path).items():
            name, value = str(name), str(value).strip()
            if self._given.setdefault(name.lower(), (name, value))[1] != value:
                raise SettingError(f"{path}: {name} is set twice")

    def text(self, name: str, default: str = "") -> str:
        self._asked[name.lower()] = name
        return self._given.get(name.lower(), ("", ""))[1] or default

    def matching(self, name: str, pattern: str, what: str) -> str:
        value = self.text(name)
        if value and not re.fullmatch(pattern, value, re.ASCII):
            raise self.bad(name, value, what)
        return value

    def number(self, name: str, default: int) -> int:
        return int(self.matching(name, r"\d{1,7}", "a whole number below ten million") or default)

    def switch(self, name: str, default: bool = False) -> bool:
        value = self.text(name, str(default))
        if value.lower() in ("1", "true", "t", "yes", "y", "on"):
            return True
        if value.lower() in ("0", "false", "f", "no", "n", "off"):
            return False
        raise self.bad(name, value, "1 or 0")

    def unused(self) -> Iterator[str]:
        for key, (name, value) in self._given.items():
            if value and key not in self._asked and not _HARMLESS.fullmatch(name):
                close = difflib.get_close_matches(key, self._asked, n=1, cutoff=0.8)
                hint = f" (did you mean {self._asked[close[0]]}?)" if close else ""
                yield f"{name} is not honoured{hint}"

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self._path}: {message}")

    def bad(self, name: str, value: str, what: str) -> SettingError:
        return SettingError(f"{self._path}: {name}={value[:80]!r} is not {what}")


def parse_xml(text: str | bytes) -> etree._Element:
    """A small document. Bytes are read in the encoding that they declare, else as UTF-8.

    Raises `etree.XMLSyntaxError`.
    """
    encoding = None
    if isinstance(text, str):
        text, encoding = text.encode(), "utf-8"
    parser = etree.XMLParser(encoding=encoding, resolve_entities=False, no_network=True)
    # Blank lines move behind the declaration, which keeps the line numbers.
    return etree.fromstring(_LATE_DECLARATION.sub(rb"\1\3\2", text), parser)


def _element(path: Path) -> etree._Element:
    data = read_bytes(path)
    try:
        root = parse_xml(data)
    except etree.XMLSyntaxError as error:
        if misfit := _misfit(data):
            raise SettingError(
                f"{path}, {misfit}; save the file in the encoding that its first line names, "
                'as in <?xml version="1.0" encoding="UTF-8"?>'
            ) from None
        raise SettingError(f"{path} is not well-formed XML: {error.msg}") from None
    for element in root.iter("{*}ProbeConfiguration"):
        return element
    raise SettingError(f"{path} is no ProbeConfig: it has no ProbeConfiguration element")


def _misfit(data: bytes) -> Optional[str]:
    """Where a file that lxml refused departs from its encoding. lxml often names another line."""
    if b"\0" in data:
        return None
    declared = _DECLARED_ENCODING.search(data[:1000])
    encoding = declared[1].decode() if declared else "UTF-8"
    try:
        if declared and "<?xml" not in data.decode(encoding, "replace"):
            return f"line 1: this is not {encoding}"
        data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return f"line {line}: the byte {data[error.start]:#x} is not {encoding}"
    except (LookupError, ValueError):
        return None
    return None
