"""The addresses that a visitor can ask the pages for."""

from urllib.parse import quote

from fuzz.targets import Target
from gmond_batch import backends
from gmond_batch.web.app import create_app
from gmond_batch.web.cluster import Cluster
from gmond_batch.web.door import TokenDoor

_SEEDS = [
    b"nodes?hosts=node[001-004],n*&state=busy&queue=gpu&cpus=1&gpus=2&gputype=a100&memory=1.5",
    b"jobs?owner=user1&state=failed&node=node007&since=2h&until=1h&sort=-time&page=2&name=a",
    b"usage?by=account,user&since=2026-12-29T12:00&until=today&account=proj1&format=json",
    *(b"waste?since=7d&owner=user1", b"search?q=node009", b"job/156_1", b"node/node003"),
]


def _addresses():
    settings = backends.Settings().with_params({"demo": "yes", "backend": "slurm"})
    cluster = Cluster("slurm", lambda: backends.connect(settings)["slurm"], lambda: 0)
    door = TokenDoor("user1")
    visitor = create_app({"slurm": cluster}, door).test_client()
    visitor.get(f"/?token={door.token}")

    def run(data):
        address = "/" + quote(data.lstrip(b"/"), safe="/?&=")
        with visitor.get(address) as reply:
            assert reply.status_code != 500

    return Target(run, _SEEDS)


TARGETS = {"pages": _addresses}
