"""List the nodes: their state, what is free, their jobs, and when each will be empty.

One node gets a page, with its jobs, its cards and how its last jobs ended. --free lists bookings,
and promises no start. Exits with 1 if a host is unknown, or if nodes or jobs cannot be seen.
"""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Mapping, Sequence
from typing import Optional

from gmond_batch.answers.nodes import SCOPE, NodeList, Request, nodes_of, with_details
from gmond_batch.answers.nodes.selection import named_nodes
from gmond_batch.backends import Backend
from gmond_batch.cli import complain, options
from gmond_batch.errors import Error, SettingError
from gmond_batch.model import Snapshot
from gmond_batch.poller import Poller
from gmond_batch.system import hostlist
from gmond_batch.views.nodes import data, page, table
from gmond_batch.views.terminal.screen import Screen

EXAMPLE = """gmond-batch nodes --demo
gmond-batch nodes 'node[003,009]'
gmond-batch nodes node009
gmond-batch nodes --free --gpus a100:2 --memory 32G"""

#: The seconds for which the list waits for the cards' readings.
_GMETAD_PATIENCE = 5
_NUMBER = r"(?:[0-9]{1,9}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [HOSTS ...] [options]"
    add = parser.add_argument
    add("hosts", nargs="*", metavar="HOSTS", help="such as node7, node[003,009] or 'gpu*'")
    options.add_queue(parser, "only the nodes of these queues or partitions")
    add("--free", action="store_true", help="only nodes with room, and until when it is unbooked")
    add("--cpus", metavar="N", type=_cpus, help="with that many CPUs free; implies --free")
    add("--gpus", metavar="[TYPE:]N", type=_gpus, help="with that many GPUs free")
    add("--memory", "--mem", metavar="SIZE", type=_size, help="with as much memory, such as 16G")
    add("--all", action="store_true", help="name every job, as in a pipe")
    options.add_format(parser)
    options.add_settings(parser, [*options.ASKING, *options.READING_CARDS], also=["state_dir"])


def _cpus(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _gpus(text: str) -> tuple[Optional[str], float]:
    """Read `2`, `a100:2`, `a100` (one card) or Slurm's `gpu:a100:2`."""
    kind, _, count = text.removeprefix("gpu:").rpartition(":")
    if not kind and any(map(str.isalpha, count)):
        kind, count = count, "1"
    if not re.fullmatch(_NUMBER, count) or float(count) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count of GPUs such as 2 or a100:2")
    return (None if kind.lower() in ("", "any", "gpu") else kind), float(count)


def _size(text: str) -> int:
    """Read `500M`, `16G`, `16GB` or `1.5TiB` as bytes. A bare number is MiB, as in Slurm."""
    match = re.fullmatch(rf"({_NUMBER}) ?(?:([kmgt])(?:i?b)?)?", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500M or 16G")
    power = "kmgt".index(match[2] or "m") + 1
    return round(float(match[1]) * (1 << 10 * power))


def run(args: argparse.Namespace) -> int:
    hosts, request = _hosts(args.hosts), _request(args)
    settings = options.settings_of(args)
    options.leave_root(args.user)
    schedulers = options.chosen_schedulers(settings)
    snapshots = _poll(schedulers)
    every_queue = (queue.name for snapshot in snapshots.values() for queue in snapshot.queues)
    options.check_queues(args.queue, every_queue)
    every_node = [node for snapshot in snapshots.values() for node in snapshot.nodes or ()]
    named, unknown = named_nodes(every_node, hosts)
    answers = []
    for name, snapshot in snapshots.items():
        backend = schedulers[name]
        answer = nodes_of(name, backend, snapshot, hosts=hosts, queues=args.queue, request=request)
        if len(hosts) == len(named) == len(answer.nodes) == 1 and request is None:
            answer = with_details(answer, backend, snapshot)
        answers.append(answer)
    if unknown:
        complain(f"there is no node {hostlist.fold(unknown)[:200]}")
    if args.format == "json":
        print(json.dumps(data.as_object(answers)))
    elif named or not hosts:
        _print([answer for answer in answers if answer.nodes] or answers, whole=args.all)
    is_whole = len(snapshots) == len(schedulers) and not any(a.errors for a in answers)
    return 0 if is_whole and not unknown else 1


def _hosts(words: Sequence[str]) -> list[str]:
    try:
        hosts = hostlist.expand(" ".join(words))
    except Error as error:
        raise SettingError(str(error)) from None
    if words and not hosts:
        raise SettingError(f"{' '.join(words)!r} names no host")
    return list(dict.fromkeys(hosts))


def _request(args: argparse.Namespace) -> Optional[Request]:
    if not args.free and args.cpus is None and args.gpus is None and args.memory is None:
        return None
    gpu_type, gpus = args.gpus or (None, 0)
    return Request(args.cpus or 1, gpus, gpu_type, args.memory or 0)


def _poll(schedulers: Mapping[str, Backend]) -> dict[str, Snapshot]:
    """Poll each scheduler. One that fails is reported, and does not hide the other ones."""
    snapshots, failures = {}, []
    for name, backend in schedulers.items():
        poller = Poller(
            name, backend, backend.settings, scope=SCOPE, records=False, patience=_GMETAD_PATIENCE
        )
        outcome = poller.poll()
        if outcome.snapshot is None:
            failures.append(f"{name}: {outcome.error}")
        else:
            snapshots[name] = outcome.snapshot
    if not snapshots:
        raise Error("; ".join(failures))
    for failure in failures:
        complain(failure)
    return snapshots


def _print(answers: Sequence[NodeList], *, whole: bool) -> None:
    screen = Screen()
    pen, console = screen.pen, screen.console
    for position, answer in enumerate(answers):
        if position:
            print()
        if any(node.past for node in answer.nodes):
            screen.print(page.draw(pen, answer, console, screen.width))
        elif console.is_terminal:
            screen.print(table.draw(pen, answer, console, screen.width, whole=whole))
        else:
            screen.print(table.draw(pen, answer, console, None, whole=True))
