"""Clusters, Ganglia's XML and a server for it, each in a line or two."""

import contextlib
import socketserver
import threading

from gmond_batch.backends import Backend
from gmond_batch.model import Job, JobState, Node, NodeState, Placement, Queue, Snapshot
from gmond_batch.model.privacy import Privacy
from gmond_batch.runner.recording import Recording
from tests.support import settings

NOW = 1_800_000_000
HOUR = 3600
#: A card is the seconds for which it has been idle, or one of these.
BUSY, MIG, SILENT = "busy", "mig", "silent"


def node(name="n1", booked=4, gpus=4, cpus=0, **more):
    return Node(name, NodeState.BUSY, 16, cpus, 16 - cpus, gpus, booked, gpus - booked, **more)


def job(number, gpus, hosts="n1", hours=10, user="ann", cpus=1, **more):
    known = {"state": JobState.RUNNING, "queues": ("gpu",), "started": NOW - int(hours * HOUR)}
    return Job(
        str(number), user=user, cpus=cpus, gpus=gpus, hosts=tuple(hosts.split()), **known | more
    )


def on(*cards, host="n1"):
    return (Placement(host, len(cards), cards),)


def metric(name, value, age=5, lifetime=90):
    return (
        f'<METRIC NAME="{name}" VAL="{value}" TYPE="uint32" UNITS="" TN="{age}" TMAX="60" '
        f'DMAX="{lifetime}" SLOPE="both">\n<EXTRA_DATA>\n<EXTRA_ELEMENT NAME="GROUP" VAL="gpu"/>\n'
        "</EXTRA_DATA>\n</METRIC>\n"
    )


def cards(*states, memory=(), minors=None, **ages):
    """The metrics of a node's collector."""
    values = {"gpu_num": len(states)}
    for index, state in enumerate(states):
        if state == SILENT:
            continue
        values[f"gpu{index}_minor"] = minors[index] if minors else index
        values[f"gpu{index}_fb_memory"] = 9000 if index in memory or state == BUSY else 3
        if state != MIG:
            values[f"gpu{index}_util"] = 90 if state == BUSY else 0
            values[f"gpu{index}_idle_seconds"] = 0 if state == BUSY else state
    return "".join(metric(name, value, **ages) for name, value in values.items())


def cpus(idle, count=16):
    return metric("cpu_idle", idle, lifetime=0) + metric("cpu_num", count, age=1100, lifetime=0)


def host(name, *metrics, address="10.0.0.1", age=2):
    return f'<HOST NAME="{name}" IP="{address}" TN="{age}">\n{"".join(metrics)}</HOST>\n'


def xml(*hosts):
    return (
        '<?xml version="1.0" encoding="ISO-8859-1" standalone="yes"?>\n'
        "<!DOCTYPE GANGLIA_XML [\n<!ELEMENT GANGLIA_XML (GRID|CLUSTER|HOST)*>\n]>\n"
        '<GANGLIA_XML VERSION="3.7.2" SOURCE="gmetad">\n<GRID NAME="g">\n<CLUSTER NAME="c">\n'
        f"{''.join(hosts)}</CLUSTER>\n</GRID>\n</GANGLIA_XML>\n"
    ).encode("latin-1")


@contextlib.contextmanager
def serving(reply):
    """A server on loopback. Its `reply` is bytes, or a function that yields them."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            server.requests += 1
            pieces = server.reply() if callable(server.reply) else [server.reply]
            with contextlib.suppress(OSError):
                for piece in pieces:
                    self.request.sendall(piece)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.reply, server.requests = True, reply, 0
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Scheduler(Backend):
    """Lists the nodes and jobs that it is given, and notes what it is asked."""

    def __init__(self, nodes, jobs, located=None, **params):
        super().__init__(Recording("test", NOW, {}), settings(**{"archive": "off", **params}))
        self.nodes, self.jobs, self.located = nodes, jobs, located or {}
        self.seconds, self.order, self.hides = 0, None, False
        self.scopes, self.asked = [], []

    def poll(self, scope):
        self.scopes.append(scope)
        queues = [Queue("gpu"), Queue("other")]
        return Snapshot(NOW + self.seconds, jobs=self.jobs, nodes=self.nodes, queues=queues)

    def locate(self, jobs):
        self.asked.append(sorted(job.id for job in jobs))
        return {job: self.located[job.id] for job in jobs if job.id in self.located}

    def device_orders(self, nodes):
        if self.order is None:
            return super().device_orders(nodes)
        return {each.name: self.order for each in nodes}

    def privacy(self):
        return Privacy(jobs=self.hides)

    def programs(self):
        return ()

    def detect(self):
        return None
