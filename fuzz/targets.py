"""Each target takes bytes, and comes with the seeds to start from."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Callable, NamedTuple

from benchmarks.generated import slurm
from gmond_batch import backends
from gmond_batch.backends.slurm.history import accounting
from gmond_batch.backends.torque import pbs_python
from gmond_batch.ganglia import conf, pyconf
from gmond_batch.ganglia.jobs import Reporter
from gmond_batch.grid.glue import config as glue_config
from gmond_batch.grid.glue import static
from gmond_batch.grid.usage import certinfo, vomap
from gmond_batch.grid.usage import config as usage_config
from gmond_batch.metrics.samples import as_text, samples
from gmond_batch.prometheus import text as prometheus
from gmond_batch.runner import recording
from gmond_batch.settings import SETTINGS, Settings
from gmond_batch.system import hostlist
from gmond_batch.system.text import decode

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
_SACCT_FIELDS = """DBIndex JobIDRaw JobID Cluster User UID Group Account Partition State ExitCode
    DerivedExitCode Submit Start End ElapsedRaw Suspended AllocCPUS NNodes AllocTRES UserCPU
    SystemCPU MaxRSS TRESUsageInTot JobName"""
_SCHEDULER_CONF = b"""[Main]
bdii-configfile: /dev/null
outputformat = glue2 ; comment
enable_glue_2_1: true
[LRMS]
pbs-host: head
backend: torque
ssh-timeout: 5
[WSInterface]
status-probe: "probe %(x)s"
x: 1
"""
_scratch = tempfile.TemporaryDirectory()
INPUT = Path(_scratch.name, "input.ldif")


class Target(NamedTuple):
    run: Callable[[bytes], object]
    seeds: list[bytes]


def poll(folder):
    """A whole poll with one of its replies replaced. The first byte says which."""
    recorded = recording.load(folder / recording.MANIFEST)
    names = sorted(recorded.replies)
    settings = Settings(job_metrics="monarch", top_users=3).with_params(recorded.params)

    def run(data):
        name = names[data[0] % len(names)] if data else names[0]
        reply = dataclasses.replace(recorded.replies[name], file=_as_file(data[1:]))
        runner = dataclasses.replace(recorded, replies={**recorded.replies, name: reply})
        backend = backends.create(recorded.backend, runner, settings)
        backend.redact(name, data[1:])
        snapshot = backend.poll(backends.Scope("jobs" in names, limits=True, hosts=True))
        found = samples(recorded.backend, snapshot, settings)
        assert not [s for s in found if not isinstance(s.value, str) and as_text(s.value)[0] == "-"]
        prometheus.render(found)
        for metric in Reporter(settings, "head.example.org").report(snapshot, 30).metrics:
            assert len((metric.name + metric.value).encode("ascii")) <= 900

    files = [recorded.replies[name].file for name in names]
    return Target(run, [bytes([i]) + file.read_bytes() for i, file in enumerate(files) if file])


def file(read, *seeds):
    return Target(lambda data: read(_as_file(data)), [seed.read_bytes() for seed in seeds])


def _as_file(data):
    INPUT.write_bytes(data)
    return INPUT


def _pyconf(data):
    pyconf.with_params(decode(data), {"refresh_rate": "5", "path": "/a'b"})


def _setting(data):
    name, _, text = decode(data).partition("=")
    Settings().with_params({name: text})


def _scheduler_conf(data):
    path = Path(_scratch.name, "scheduler.conf")
    path.write_bytes(data)
    glue_config.load(glue_config.SchedulerConf(str(path)), {}, lambda warning: None)


def _bdii_conf(path):
    _scheduler_conf(f"[Main]\nbdii-configfile: {path}\n".encode())


def _bridged(data):
    pbs_python.Bridged([data]).server()


def _gmond_conf(path):
    # Under a root of its own, so that no include leads anywhere else.
    found = conf.read(f"/{path.name}", path.parent)
    return found.channels, found.spoof, found.buffer, found.params


def _certinfo(data):
    path = Path(_scratch.name, "gratia_certinfo_slurm_7")
    path.write_bytes(data)
    certinfo.Files(path.parent).get("7")
    certinfo.Logs(str(path)).get("7")


def _sacct(path):
    reply = recording.Recorded(path, notes={"separator": "@Qz7@", "fields": _SACCT_FIELDS.split()})
    database = accounting.Accounting(
        recording.Recording("slurm", 0, {"ended": reply, "usage": reply})
    )
    if runs := list(database.ended(0, 2**32)):
        database.measured(runs)


TARGETS = {
    "slurm": lambda: poll(slurm(Path(tempfile.mkdtemp(dir=_scratch.name)), 12, 3, arrays=2)),
    "slurm-captured": lambda: poll(FIXTURES / "slurm-22.05"),
    "slurm-limits": lambda: poll(FIXTURES / "glue/slurm"),
    "gridengine": lambda: poll(recording.DEMO / "gridengine"),
    "torque": lambda: poll(recording.DEMO / "torque"),
    "maui": lambda: poll(FIXTURES / "maui-3.3.2/busy"),
    "openpbs": lambda: poll(recording.DEMO / "openpbs"),
    "nvidia": lambda: poll(recording.DEMO / "nvidia"),
    "hostlist": lambda: Target(lambda data: hostlist.expand(decode(data)), [b"r[1-2]n[01,5-7],a"]),
    "settings": lambda: Target(
        _setting, [f"{n}={s.default}".encode() for n, s in SETTINGS.items()]
    ),
    "gmond.conf": lambda: file(_gmond_conf, pyconf.TEMPLATE),
    "pyconf": lambda: Target(_pyconf, [pyconf.TEMPLATE.read_bytes()]),
    "recording": lambda: file(recording.load, FIXTURES / "slurm-22.05/recording.json"),
    "scheduler.conf": lambda: Target(_scheduler_conf, [_SCHEDULER_CONF]),
    "bdii.conf": lambda: file(_bdii_conf, FIXTURES / "glue/base/bdii.conf"),
    "pbs_python": lambda: Target(_bridged, [b'["server", "head", {"a": "b"}]\n["server"]\n']),
    "ldif": lambda: file(
        lambda path: static.find(str(path.parent), list(static.Kind), lambda warning: None),
        *FIXTURES.glob("glue/base/ldif/*.ldif"),
    ),
    "vo-map": lambda: file(vomap.read, FIXTURES / "usage/user-vo-map"),
    "certinfo": lambda: Target(
        _certinfo,
        [
            b"<GratiaCertInfo><DN>DC=org, CN=A</DN><FQAN>/a</FQAN><VO>a</VO></GratiaCertInfo>",
            b'"userDN=/DC=org/CN=A" "userFQAN=/a/Role=NULL" "lrmsID=7"\n',
        ],
    ),
    "sacct": lambda: file(_sacct, FIXTURES / "slurm-22.05/sacct-ended.txt"),
    "ProbeConfig": lambda: file(usage_config.load, FIXTURES / "usage/ProbeConfig"),
}
