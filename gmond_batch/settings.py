"""Declare every setting. Each is a `param` of the module and a flag of the commands."""

from __future__ import annotations

import dataclasses
import difflib
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple

from gmond_batch.errors import SettingError
from gmond_batch.system import durations

#: Each backend's class, imported when it is first used.
BACKENDS = {
    "slurm": "gmond_batch.backends.slurm:Slurm",
    "torque": "gmond_batch.backends.torque:Torque",
    "openpbs": "gmond_batch.backends.openpbs:OpenPbs",
    "gridengine": "gmond_batch.backends.gridengine:GridEngine",
    "htcondor": "gmond_batch.backends.htcondor:HtCondor",
    "nvidia": "gmond_batch.backends.nvidia:Nvidia",
}
#: Other names that people use for the backends.
BACKEND_ALIASES = {
    **dict.fromkeys(["sge", "ge", "uge", "soge", "ocs", "grid-engine"], "gridengine"),
    **dict.fromkeys(["pbspro", "pbs-pro"], "openpbs"),
    "condor": "htcondor",
}
#: The settings that select a backend without `backend` naming it.
IMPLIES = {"sgeroot": "gridengine"}

# The groups of settings. Each name completes the heading "For ..." in the help and the manual.
POLLING = "polling"
SERVICE = "running as a service"
GANGLIA = "Ganglia"
WASTE = "finding waste"
PROMETHEUS = "Prometheus"
PAGES = "the pages"
SCHEDULER = "one scheduler"


class Syntax(NamedTuple):
    """How a setting is written. `parse` raises `ValueError` with what is wrong."""

    metavar: str
    parse: Callable[[str], Any]


def _suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def _choose(word: str, choices: Iterable[str]) -> str:
    word, choices = word.lower(), list(choices)
    if word not in choices:
        raise ValueError(f"{word!r} is not one of {', '.join(choices)}{_suggestion(word, choices)}")
    return word


def _one_of(*choices: str) -> Syntax:
    return Syntax("|".join(choices), lambda text: _choose(text, choices))


def _switch(text: str) -> bool:
    if text.lower() in ("yes", "true", "on", "1"):
        return True
    if text.lower() in ("no", "false", "off", "0"):
        return False
    raise ValueError(f"{text!r} is neither yes nor no")


def _duration(least: float) -> Syntax:
    def parse(text: str) -> float:
        seconds = durations.parse(text)
        if not least <= seconds <= durations.DAY:
            raise ValueError(f"{text!r} is not a duration from {least:g}s to 1d")
        return seconds

    return Syntax("DURATION", parse)


def _count(most: int) -> Syntax:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) > most:
            raise ValueError(f"{text!r} is not a whole number from 0 to {most}")
        return int(text)

    return Syntax("N", parse)


def _word(text: str) -> str:
    # Such a word goes on a command line, where a leading dash would make it an option.
    if not re.fullmatch(r"\w[\w.:@$-]*", text, re.ASCII):
        raise ValueError(f"{text!r} is not a plain name")
    return text


def _web_address(text: str) -> str:
    if not re.fullmatch(r"(https?:/)?/[^\s?#]*", text):
        raise ValueError(f"{text!r} is not an address such as /ganglia/ or https://HOST/ganglia/")
    return text if text.endswith(("/", ".php")) else f"{text}/"


def _file_or_url(text: str) -> str:
    if re.fullmatch(r"[^/]*:[0-9]+/?", text):
        raise ValueError(f"{text!r} lacks the http:// of a collector's address")
    return text


def _address(text: str) -> str:
    split_address(text)
    return text


def _listening_address(text: str) -> str:
    if split_address(text)[1] is None:
        raise ValueError(f"{text!r} names no port; write HOST:PORT, or :PORT for every address")
    return text


def split_address(text: str) -> tuple[str, int | None]:
    """The host and the port of `HOST`, `HOST:PORT`, `[IPV6]:PORT` or `:PORT`."""
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|(\w[\w.-]*))?(?::([0-9]{1,5}))?", text, re.A)
    if not match or text.isdigit() or not 0 < int(match[3] or 1) < 65536:
        raise ValueError(f"{text!r} is not HOST:PORT")
    return match[1] or match[2] or "", int(match[3]) if match[3] else None


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _backends(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_choose(word, BACKENDS) for word in _backend_words(text)))


def _backend_words(text: str) -> list[str]:
    return [BACKEND_ALIASES.get(word, word) for word in _words(text.lower())]


def _names(text: str) -> tuple[str, ...]:
    """Split at commas only, since a name may hold spaces."""
    return tuple(filter(None, map(str.strip, text.split(","))))


def _variables(text: str) -> dict[str, str]:
    variables = {}
    # A comma separates as a space does, but only where the next variable begins.
    for word in shlex.split(re.sub(r",\s*(?=[A-Z_][A-Z0-9_]*=)", " ", text)):
        name, equals, value = word.partition("=")
        if not equals or not name.isidentifier():
            raise ValueError(f"{word!r} is not NAME=value")
        variables[name] = value
    return variables


SWITCH = Syntax("yes|no", _switch)
_NAME = Syntax("NAME", _word)
_FILE = Syntax("FILE", str)
_DIR = Syntax("DIR", str)


def _setting(group: str, kind: Syntax, default: str, meaning: str) -> Any:
    """Declare a field of `Settings`. Its default is written as a person would write it."""
    metadata = {"group": group, "kind": kind, "default": default, "meaning": meaning}
    return field(default_factory=lambda: _value(kind, default), metadata=metadata)


def _value(kind: Syntax, text: str) -> Any:
    """Parse a setting's text. An empty one gives an empty string, tuple or dictionary."""
    is_collection = kind.parse in (_backends, _names, _variables)
    return kind.parse(text) if text or is_collection else ""


# fmt: off
@dataclass(frozen=True)
class Settings:
    backend: tuple[str, ...] = _setting(
        POLLING, Syntax("NAMES", _backends), "",
        f"what to poll, separated by commas: {', '.join(BACKENDS)}")
    refresh_rate: float = _setting(
        POLLING, _duration(0.1), "30", "time from one poll to the next")
    timeout: float = _setting(
        POLLING, _duration(0.1), "120", "time after which a scheduler's command is killed")
    server: str = _setting(
        POLLING, _NAME, "", "the Torque or OpenPBS server to ask, if not the default one")
    log_level: str = _setting(
        POLLING, _one_of("debug", "info", "warning", "error"), "info",
        "the least serious messages to log")
    replay: str = _setting(
        POLLING, _DIR, "", "read a recording instead of asking the scheduler")
    demo: bool = _setting(
        POLLING, SWITCH, "no", "read the recorded clusters that come with the package")

    path: str = _setting(
        SERVICE, Syntax("DIRS", str), "",
        "folders searched for programs before PATH, separated by colons")
    env: Mapping[str, str] = _setting(
        SERVICE, Syntax("VARIABLES", _variables), "",
        "variables for the scheduler's commands, as NAME=value separated by spaces")
    user: str = _setting(
        SERVICE, _NAME, "",
        "the user that polls when started as root. Without it, the module uses ganglia, or else "
        "nobody. Commands at a terminal heed only the flag")
    command: str = _setting(
        SERVICE, _FILE, "",
        "the gmond-batch program that the module starts, if it is in none of the usual places")

    gmond_conf: str = _setting(
        GANGLIA, _FILE, "/etc/ganglia/gmond.conf",
        "the configuration of gmond; in the module, the file that its gmond was started with")
    startup_wait: float = _setting(
        GANGLIA, _duration(0), "5", "how long gmond's start may wait for the first poll")
    max_registered: int = _setting(
        GANGLIA, _count(100_000), "80", "how many metrics the module registers with gmond")
    push: bool = _setting(
        GANGLIA, SWITCH, "yes",
        "send the metrics that are not registered; with no, register all of the first poll")
    top_users: int = _setting(
        GANGLIA, _count(10_000), "0",
        "publish figures for the N users with the most CPUs, and the N with the most GPUs")
    top_accounts: int = _setting(
        GANGLIA, _count(10_000), "0", "the same for accounts")
    job_metrics: str = _setting(
        GANGLIA, _one_of("off", "monarch", "monarch0", "toga"), "off",
        "publish a record for each job, for Job Monarch 1.x, Job Monarch 0.x or TOGA")
    max_job_metrics: int = _setting(
        GANGLIA, _count(100_000), "2000", "the most jobs that get a record")
    detect_time_diffs: bool = _setting(
        GANGLIA, SWITCH, "yes", "correct job records for a scheduler whose clock is ahead")

    sgeroot: str = _setting(
        SCHEDULER, _DIR, "", "Grid Engine's SGE_ROOT; implies the gridengine backend")
    qstat: str = _setting(
        SCHEDULER, Syntax("PROGRAM", str), "",
        "the qstat to run; the other commands are looked for beside it")
    sge_queue_names: bool = _setting(
        SCHEDULER, SWITCH, "yes", "also publish Grid Engine's queues under the old module's names")
    gpu_resource: str = _setting(
        SCHEDULER, _NAME, "", "the resource that counts GPUs: gpu, or ngpus on OpenPBS")
    pbs_python: str = _setting(
        SCHEDULER, Syntax("INTERPRETER", str), "", "ask Torque through this Python's PBSQuery")
    maui: bool = _setting(
        SCHEDULER, SWITCH, "no", "read Maui's or Moab's standing reservations with diagnose -r")
    maui_file: str = _setting(
        SCHEDULER, _FILE, "", "read them from this saved output of diagnose -r instead")

    gmetad: str = _setting(
        WASTE, Syntax("HOST[:PORT]", _address), "",
        "the gmetad or gmond whose XML has the nodes' readings; port 8651 unless given")
    gmetad_rate: float = _setting(
        WASTE, _duration(0.1), "300", "time from one reading of gmetad to the next")
    ganglia_clusters: tuple[str, ...] = _setting(
        WASTE, Syntax("NAMES", _names), "",
        "the Ganglia clusters that hold the scheduler's nodes, besides this host's own, separated "
        "by commas")
    archive: str = _setting(
        WASTE, Syntax("FILE|URL", _file_or_url), "/var/lib/gmond-batch/archive.sqlite",
        "where the collector keeps what each job's GPUs did; on other hosts, http://HOST:PORT of "
        "that collector's listen port; or off")
    idle_after: float = _setting(
        WASTE, _duration(1), "3600", "how long a booked card must be idle to count as wasted")
    card_order: str = _setting(
        WASTE, _one_of("auto", "index", "minor", "none"), "auto",
        "what the scheduler's card numbers follow: nvidia-smi's index, the device's minor number, "
        "or neither. With auto they are used where the configuration proves their order")
    host_suffix: str = _setting(
        WASTE, Syntax("TEXT", str), "",
        "an ending such as -ib that host names have in Ganglia or in the scheduler, but not both")

    listen: str = _setting(
        PROMETHEUS, Syntax("[HOST]:PORT", _listening_address), "",
        "serve the figures as /metrics over HTTP")
    textfile: str = _setting(
        PROMETHEUS, _FILE, "", "keep the figures in this file, for node_exporter")

    state_dir: str = _setting(
        SERVICE, _DIR, "",
        "where the collector keeps its state through a restart, if not in /var/tmp/gmond-batch-UID")

    web_admins: tuple[str, ...] = _setting(
        PAGES, Syntax("NAMES", _names), "",
        "the users who see everything on the pages once Apache has signed them in, separated by "
        "commas")
    ganglia_url: str = _setting(
        PAGES, Syntax("URL", _web_address), "",
        "the ganglia-web to which the pages link, if not the one on this host")
    # fmt: on

    @property
    def backends(self) -> tuple[str, ...]:
        """The backends that were named or implied."""
        implied = (backend for name, backend in IMPLIES.items() if getattr(self, name))
        return tuple(dict.fromkeys((*self.backend, *implied)))

    @property
    def names_a_source(self) -> bool:
        """Whether the settings say what to poll, so that nothing needs to be detected."""
        return bool(self.backends) or self.is_recorded

    @property
    def is_recorded(self) -> bool:
        """Whether the figures come from a recording, and not from a live scheduler."""
        return bool(self.replay or self.demo)

    @property
    def reads_maui(self) -> bool:
        return bool(self.maui or self.maui_file)

    def with_params(self, params: Mapping[str, str]) -> Settings:
        """These settings, changed by params as a person writes them."""
        return dataclasses.replace(self, **dict(parse(name, text) for name, text in params.items()))


class Setting(NamedTuple):
    """The description of a setting, for flags and for the manual."""

    name: str
    group: str
    kind: Syntax
    default: str
    meaning: str


SETTINGS = {f.name: Setting(f.name, **f.metadata) for f in dataclasses.fields(Settings)}


def parse(name: str, text: str) -> tuple[str, Any]:
    """Return the proper name and the value of one param. An empty text means the default."""
    setting = SETTINGS.get(name.strip().lower())
    if setting is None:
        raise SettingError(f"unknown setting {name!r}{_suggestion(name.lower(), SETTINGS)}")
    try:
        if not text.strip().isprintable():
            raise ValueError(f"{text!r} holds a control character")
        return setting.name, _value(setting.kind, text.strip() or setting.default)
    except ValueError as error:
        raise SettingError(f"{setting.name}: {error}") from None


def sift(params: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Split params into the usable ones, and a complaint about each of the others."""
    usable, complaints = {}, []
    for name, text in params.items():
        try:
            usable[parse(name, text)[0]] = text
        except SettingError as error:
            complaints.append(str(error))
            if name.strip().lower() == "backend":  # One misspelt name does not stop the others.
                usable["backend"] = ",".join(w for w in _backend_words(text) if w in BACKENDS)
    return usable, complaints


def overlay(installed: Mapping[str, str], flags: Mapping[str, str]) -> dict[str, str]:
    """Put flags on top of installed params. Flags that choose what to poll replace that choice."""
    replaced = set()
    if any(parse(name, flags[name])[1] for name in flags.keys() & {"replay", "demo"}):
        replaced = {"backend", "replay", "demo", *IMPLIES}
        # Another cluster's recording must not be joined with this one's readings.
        replaced.update(name for name, setting in SETTINGS.items() if setting.group == WASTE)
    elif "backend" in flags:
        named = _backends(flags["backend"])
        replaced = {name for name, backend in IMPLIES.items() if backend not in named}
    return {name: text for name, text in installed.items() if name not in replaced} | dict(flags)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(params: Mapping[str, str]) -> list[str]:
    """Write valid params as the words of a command line."""
    words = []
    for name, text in params.items():
        if SETTINGS[name].kind is SWITCH:
            words.append(flag(name if parse(name, text)[1] else f"no_{name}"))
        else:
            words.append(f"{flag(name)}={text}")
    return words
