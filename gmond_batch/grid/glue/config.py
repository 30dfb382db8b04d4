"""The site's own files: scheduler.conf, which other tools share, and the BDII's bdii.conf."""

from __future__ import annotations

import configparser
import re
from collections.abc import Mapping
from dataclasses import dataclass

from gmond_batch.backends import backend_class
from gmond_batch.errors import SettingError
from gmond_batch.grid.glue.log import Warn
from gmond_batch.grid.glue.static import Kind
from gmond_batch.settings import IMPLIES, Settings, parse
from gmond_batch.system.text import read_text

#: The only scheduler that the original info-dynamic-pbs could ask.
DEFAULT_BACKEND = "torque"
#: The settings that [LRMS] may hold, each with its key there.
KEYS = {
    "backend": "backend",
    "server": "pbs-host",
    "timeout": "timeout",
    "path": "path",
    "env": "env",
    "qstat": "qstat",
    "sgeroot": "sgeroot",
    "gpu_resource": "gpu_resource",
    "pbs_python": "pbs_python",
}
_FORMATS = {"glue1": (Kind.CE,), "glue2": (Kind.MANAGER, Kind.SHARE), "both": tuple(Kind)}
_OUR_SECTIONS = re.compile(r"(?im)^[ \t]*\[[ \t]*(main|lrms|wsinterface)[ \t]*\]")
_BDII_LINE = re.compile(r"(?im)^[ \t]*(?:export[ \t]+)?(BDII_\w+)[ \t]*=([^#\n]*)")
_LDIF_DIR, _READ_TIMEOUT = "/var/lib/bdii/gip/ldif", "300"


@dataclass(frozen=True)
class Config:
    settings: Settings
    #: The kinds of entry to publish.
    kinds: tuple[Kind, ...]
    glue_2_1: bool
    #: The status probe as it was written; empty if there is none.
    probe: str
    ssh_timeout: float
    ldif_dir: str
    #: After how many seconds the BDII kills a plugin.
    read_timeout: float

    @property
    def backend(self) -> str:
        return self.settings.backends[0]

    @property
    def is_live(self) -> bool:
        return not self.settings.replay


class SchedulerConf:
    """An INI file in the dialect of Python 2, but blind to the case of the sections that we use."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.parser = configparser.ConfigParser(strict=False, inline_comment_prefixes=[";"])
        # Lines that are pasted from a web page come with no-break spaces.
        text = read_text(path).replace("\xa0", " ")
        text = _OUR_SECTIONS.sub(lambda header: f"[{header[1].lower()}]", text)
        text = re.sub(r"(?im)^rem\b(?![ \t]*[:=])", "#", text)
        try:
            self.parser.read_string(text)
        except configparser.MissingSectionHeaderError as error:
            raise SettingError(f"{path}, line {error.lineno}: no [section] comes before") from None
        except configparser.ParsingError as error:
            line = error.errors[0][0]
            raise SettingError(f"{path}, line {line}: neither [section] nor key: value") from None

    def raw(self, section: str, key: str) -> str:
        text = self.parser.get(section, key, raw=True, fallback="")
        # Python 2 lets a lone % pass.
        if "%(" in text:
            try:
                text = self.parser.get(section, key)
            except configparser.InterpolationError:
                raise self.fault(key, f"cannot fill in {text!r}") from None
        return text.strip()

    def value(self, section: str, key: str) -> str:
        """A value of one line, without its quotes or a comment. Empty if it is not there."""
        text = re.sub(r"\s#.*", "", self.raw(section, key)).strip()
        if "\n" in text:
            raise self.fault(key, "the indented line after it is read as a part of its value")
        return unquoted(text)

    def fault(self, key: str, cause: str) -> SettingError:
        return SettingError(f"{self.path}: {key}: {cause}")


def load(conf: SchedulerConf, flags: Mapping[str, str], warn: Warn) -> Config:
    """What the site's files say. `flags` are settings that win over them."""
    output = conf.value("main", "outputformat").lower() or "both"
    if output not in _FORMATS:
        raise conf.fault("outputformat", f"{output!r} is not one of {', '.join(_FORMATS)}")
    switch = conf.value("main", "enable_glue_2_1").lower()
    if switch not in ("true", "false", "no", "off", "0", ""):
        warn(f"{conf.path}: enable_glue_2_1: {switch!r} leaves it off; write true")
    bdii_path = conf.value("main", "bdii-configfile") or "/etc/bdii/bdii.conf"
    bdii = _bdii_variables(bdii_path)
    return Config(
        settings=_settings(conf, flags),
        kinds=_FORMATS[output],
        glue_2_1=switch == "true",
        probe=conf.raw("wsinterface", "status-probe"),
        ssh_timeout=_seconds(conf.path, "ssh-timeout", conf.value("lrms", "ssh-timeout") or "10"),
        ldif_dir=bdii.get("BDII_LDIF_DIR") or _LDIF_DIR,
        read_timeout=_read_timeout(bdii_path, bdii.get("BDII_READ_TIMEOUT", ""), warn),
    )


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _settings(conf: SchedulerConf, flags: Mapping[str, str]) -> Settings:
    params = {name: conf.value("lrms", key) for name, key in KEYS.items()}
    for name, text in params.items():
        try:
            parse(name, text)
        except SettingError as error:
            raise conf.fault(KEYS[name], str(error).removeprefix(f"{name}: ")) from None
    settings = Settings().with_params({**params, **flags})
    chosen = settings.backend or settings.backends or (DEFAULT_BACKEND,)
    fault = f"backend: {','.join(chosen)!r} does not name one scheduler"
    if len(chosen) > 1:
        raise SettingError(fault)
    if reason := backend_class(chosen[0]).no_glue:
        raise SettingError(f"{fault} that GLUE can describe: {reason}")
    # A setting that implies another backend would have that one polled too.
    cleared = {name: "" for name, implied in IMPLIES.items() if implied not in chosen}
    return settings.with_params({**cleared, "backend": chosen[0]})


def _bdii_variables(path: str) -> dict[str, str]:
    text = read_text(path)
    if "\0" in text:
        raise SettingError(f"cannot read {path}: it is not text")
    return {name.upper(): unquoted(value.strip()) for name, value in _BDII_LINE.findall(text)}


def _read_timeout(path: str, text: str, warn: Warn) -> float:
    try:
        # To a BDII, 0 is no limit.
        return _seconds(path, "BDII_READ_TIMEOUT", text.lstrip("0") or _READ_TIMEOUT)
    except SettingError as error:
        warn(f"{error}; assuming {_READ_TIMEOUT}")
        return float(_READ_TIMEOUT)


def _seconds(path: str, key: str, text: str) -> float:
    try:
        return float(parse("timeout", text)[1])
    except SettingError as error:
        raise SettingError(f"{path}: {key}:{str(error).partition(':')[2]}") from None
