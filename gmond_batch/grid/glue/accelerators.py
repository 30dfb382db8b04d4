"""GLUE 2.1 accelerator slots: the GPUs of each node in service, and how many of them are busy."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import NamedTuple, Optional, Union

from gmond_batch.backends import backend_class
from gmond_batch.errors import CommandError, Error, ReplyError
from gmond_batch.grid.glue.config import Config
from gmond_batch.grid.glue.deadline import Deadline
from gmond_batch.grid.glue.log import Warn
from gmond_batch.model import Gpu, Node, Snapshot
from gmond_batch.runner import Command, Runner
from gmond_batch.system.text import excerpt

#: How many nodes are asked at once.
PARALLEL = 64
_QUERY = "nvidia-smi --query-compute-apps=gpu_uuid,pid --format=csv,noheader"
_PROCESS = re.compile(rb"\s*((?:GPU|MIG)-[\w/-]+)\s*,[^,]*")
#: No option, no user@host and nothing that a shell behind ssh's ProxyCommand would expand.
_HOST = re.compile(r"\w[\w.-]{0,252}", re.ASCII)


class Gpus(NamedTuple):
    free: int
    used: int


#: Each node's GPUs; `None` where the scheduler cannot tell.
Counts = dict[str, Optional[Gpus]]


def count(snapshot: Snapshot, config: Config, deadline: Deadline, warn: Warn) -> Counts:
    nodes = [node for node in snapshot.nodes or () if node.state.in_service]
    scheduler = backend_class(config.backend)
    if not scheduler.lists_cards:
        return {node.name: _booked(node) for node in nodes}
    nodes = [node for node in nodes if node.cards]
    answers = _ask_all(nodes, config.ssh_timeout, deadline) if config.is_live else {}
    counts: Counts = {}
    for node in nodes:
        busy = answers.get(node.name)
        if isinstance(busy, Error):
            warn(f"{node.name}: {busy}; using {scheduler.title}'s figures for its GPUs")
        if not isinstance(busy, int):
            busy = sum(map(_looks_busy, node.cards))
        used = min(busy, len(node.cards))
        counts[node.name] = Gpus(len(node.cards) - used, used)
    return counts


def _booked(node: Node) -> Optional[Gpus]:
    if node.gpus_free is None or node.gpus_used is None:
        return None
    # A scheduler may hand out a part of a card.
    return Gpus(int(node.gpus_free), ceil(node.gpus_used))


def _looks_busy(card: Gpu) -> bool:
    signs = (card.allocated, card.utilization, card.memory_utilization)
    # A card of which nothing is known is not offered.
    return any(signs) or all(sign is None for sign in signs)


def _ask_all(
    nodes: Sequence[Node], timeout: float, deadline: Deadline
) -> dict[str, Union[int, Error]]:
    # A runner runs one command at a time, so each thread has its own.
    thread = threading.local()

    def make_runner() -> None:
        thread.runner = deadline.runner(timeout)

    def ask(host: str) -> Union[int, Error]:
        try:
            return _ask(host, thread.runner, timeout)
        except Error as error:
            return error

    hosts = [node.name for node in nodes]
    with ThreadPoolExecutor(PARALLEL, initializer=make_runner) as pool:
        return dict(zip(hosts, pool.map(ask, hosts)))


def _ask(host: str, runner: Runner, timeout: float) -> int:
    """How many of a node's cards run a compute process."""
    if not _HOST.fullmatch(host):
        raise CommandError("this is no plain host name, so ssh is not run")
    options = ("BatchMode=yes", "PasswordAuthentication=no", f"ConnectTimeout={ceil(timeout)}")
    argv = ["ssh", *(word for option in options for word in ("-o", option)), "--", host, _QUERY]
    # nvidia-smi prints its errors on stdout.
    output = runner.attempt(Command("gpu-processes", argv)).checked(quote_stdout=True)
    # A login script may print lines of its own, but nothing else may pass for idle cards.
    processes = [match for match in map(_PROCESS.fullmatch, output.splitlines()) if match]
    if output.strip() and not processes:
        raise ReplyError(f"nvidia-smi's answer is no list of processes: {excerpt(output, 80)}")
    return len({process[1] for process in processes})
