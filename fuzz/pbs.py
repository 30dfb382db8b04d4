"""The replies that only `why`, or GPUs on a queue, make Grid Engine, Torque and OpenPBS ask for."""

import dataclasses
import importlib
import re
import tempfile
from pathlib import Path

from fuzz.targets import FIXTURES, Target
from gmond_batch import backends
from gmond_batch.answers.why import about_pending
from gmond_batch.backends.gridengine.config import ACCESS_LISTS
from gmond_batch.backends.gridengine.rules import QUEUE_LIMITS
from gmond_batch.metrics.samples import samples
from gmond_batch.runner import recording
from gmond_batch.settings import Settings

# The backends import these on demand, which is too late for the fuzzer to see their branches.
for _backend in ("gridengine", "openpbs", "torque"):
    importlib.import_module(f"gmond_batch.backends.{_backend}.why")

_scratch = tempfile.TemporaryDirectory()

_GRID_ENGINE = {
    "job": b"""job_number: 33
project:                    p1
execution_time:             Sun Dec 20 04:00:00 2026
hard resource_list:         gpu=3,arch=vax
maximum concurrency:        1
error reason          1:      12/25/2026 16:04:40 [61001:345]: error: can't chdir
scheduling info:            queue instance "gpu.q@gpu01" dropped because it is full
    cannot run because it exceeds limit "user3////gpu01/" in rule "share/r1"
    (-l gpu=3) cannot run at host "gpu02" because it offers only hc:gpu=2.000000
    has no permission for host "gpu03"
    no access to PE "mpi"
    cannot run in PE "mpi" because it only offers 15 slots
""",
    "quota-rules": b"""{
   name share
   enabled TRUE
   limit name r1 users {*,!bob} hosts {*} to gpu=1,slots=$num_proc*2
   limit users {*} to slots=10
}
""",
    "quotas": b"""<qquota_result xmlns="http://example.org/q.xsd"><qquota_rule name='share/r1'>
<users>user3</users><hosts>gpu01</hosts><limit resource='gpu' limit='1' value='1'/>
</qquota_rule></qquota_result>""",
    "queue-settings": b"qname gpu.q\nqtype BATCH\npe_list mpi\ncomplex_values gpu=4\n"
    + "".join(f"{key} 9999\n" for key in (*QUEUE_LIMITS, *ACCESS_LISTS)).encode(),
    "access-lists": b"name 9999\ntype ACL\nentries user3,@physics\n",
    "environment-names": b"mpi\n",
    "environments": b"pe_name mpi\nslots 99\nallocation_rule 2\n",
    "job-limits": b"maxujobs 3\nmax_aj_instances 2\n",
    "reservations": b"<qrstat><ar_summary><id>1</id></ar_summary></qrstat>",
    "reservation-hosts": b"""<qrstat><ar_summary><id>1</id><start_time>2027-12-01T00:00:00
</start_time><granted_slots queue_instance="gpu.q@gpu01"/></ar_summary></qrstat>""",
    "gpu-queues": b"qname gpu.q\ncomplex_values gpu=4,[gpu02=gpu=1]\n",
    "gpu-instances": b"qname gpu.q\nhostname gpu01\ncomplex_values gpu=4(a b c d)\n",
    "gpus-left": b"""<job_info><Queue-List><name>gpu.q@gpu01</name>
<resource name="gpu" type="qc">2</resource></Queue-List></job_info>""",
}


def why(folder, replies):
    """A poll, and every pending job's answer. The first byte says which reply is replaced."""
    recorded = recording.load(folder / recording.MANIFEST)
    own = {name: reply.file.read_bytes() for name, reply in recorded.replies.items()}
    seeds = {**own, **replies}
    names = sorted(seeds)

    def saved(name, data):
        path = Path(_scratch.name, name)
        path.write_bytes(data)
        return recording.Recorded(path, notes={"zone": "UTC"})

    whole = {name: saved(name, data) for name, data in seeds.items()}

    def run(data):
        name = names[data[0] % len(names)] if data else names[0]
        runner = dataclasses.replace(recorded, replies={**whole, name: saved("input", data[1:])})
        backend = backends.create(recorded.backend, runner, Settings())
        samples(recorded.backend, backend.poll(backends.Scope(hosts=True, plans=True)), Settings())
        about_pending(backend)

    return Target(run, [bytes([i]) + seeds[name] for i, name in enumerate(names)])


def _torque():
    """A few jobs of the demo: with GPUs, ended, held, dependent and deferred."""
    listing = (recording.DEMO / "torque/qstat-t-x.xml").read_bytes()
    jobs = re.findall(rb"(?s)<Job><Job_Id>(?:2|9|12\[2\]|21|22)\..*?</Job>", listing)
    nodes = (recording.DEMO / "torque/pbsnodes-x.xml").read_bytes()
    node = re.search(rb"<Node><name>gpu001.*?</Node>", nodes)[0]
    replies = {
        "jobs": b"<Data>%s</Data>" % b"".join(jobs),
        "nodes": b"<Data>%s</Data>" % node,
        "queues": b"Queue: batch\n    max_user_run = 1\n    started = True\n\n",
        "server": b"Server: s\n    query_other_jobs = True\n    keep_completed = 300\n\n",
    }
    return why(FIXTURES / "cases/torque-gres-gpus", replies)


def _openpbs():
    case = FIXTURES / "cases/openpbs-suspended-subjob"
    listing = (recording.DEMO / "openpbs/qstat-f-w.txt").read_bytes()
    jobs = re.findall(rb"(?s)Job Id: (?:6|14|15|16\[\]|18)\..*?\n\n", listing)
    replies = {
        "jobs": (case / "qstat-f-w.txt").read_bytes() + b"".join(jobs).replace(b"router", b"R1"),
        "queues": b"Queue: gpu_long\n    max_run_res.ngpus = [u:PBS_GENERIC=9]\n"
        b"    max_run = [g:a=1]\n    started = True\n\n",
        "server": b"Server: s\n    query_other_jobs = True\n    max_user_res.mem = 1gb\n\n",
        "reservations": (FIXTURES / "openpbs-23.06.06/pbs_rstat-f.txt").read_bytes(),
    }
    return why(case, replies)


TARGETS = {
    "gridengine-why": lambda: why(FIXTURES / "cases/ocs-scope", _GRID_ENGINE),
    "torque-why": _torque,
    "openpbs-why": _openpbs,
}
