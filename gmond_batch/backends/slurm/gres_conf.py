"""Read from gres.conf in which order Slurm numbers each node's cards."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Optional

from gmond_batch.backends.slurm.config import Config
from gmond_batch.errors import Error
from gmond_batch.model import Node
from gmond_batch.model.cards import DeviceOrder
from gmond_batch.runner import NotRecorded, Runner
from gmond_batch.system import hostlist

REPLY = "gres"
#: Where a configless host keeps its copy.
_CACHE = "/run/slurm/conf"
_PAIR = re.compile(r'(\w+)\s*=\s*(?:"([^"]*)"|(\S*))')
_MINOR = re.compile(r".*?([0-9]{1,3})")
#: The first release whose AutoDetect=nvml numbers the cards as nvidia-smi does.
_NVML_ORDER_SINCE = "21.08"

_Line = dict[str, str]


def device_orders(
    runner: Runner, site: Config, nodes: Sequence[Node]
) -> Optional[dict[str, DeviceOrder]]:
    """Read gres.conf, and return the card order of each node for which it proves one.

    The result is `None` for a recording that lacks the file.
    """
    files = filter(None, [runner.variable("SLURM_CONF"), site.get("SLURM_CONF")])
    for folder in dict.fromkeys([*map(os.path.dirname, files), _CACHE]):
        try:
            with runner.open(REPLY, os.path.join(folder, "gres.conf")) as reply:
                text = b"".join(reply).decode("utf-8-sig", errors="replace")
        except NotRecorded:
            return None
        except Error:
            continue
        return parse(text, nodes, site.version or "")
    return {}


def parse(text: str, nodes: Sequence[Node], version: str) -> dict[str, DeviceOrder]:
    # An included file may hold more cards, which would move the others.
    if re.search(r"(?im)^\s*include\s", text):
        return {}
    names = {node.name for node in nodes}
    lines: defaultdict[str, list[_Line]] = defaultdict(list)
    try:
        for line in _lines(text):
            hosts = hostlist.expand(line["nodename"]) if "nodename" in line else names
            for host in names.intersection(hosts):
                lines[host].append(line)
        orders = {node.name: _order(node, lines[node.name], version) for node in nodes}
    except (Error, ValueError):
        return {}
    return {name: order for name, order in orders.items() if order}


def _lines(text: str) -> Iterator[_Line]:
    joined = re.sub(r"\\[ \t\r]*\n", "", re.sub(r"#.*", "", text))
    for line in joined.splitlines():
        if pairs := _PAIR.findall(line):
            yield {key.lower(): quoted or bare for key, quoted, bare in pairs}


def _order(node: Node, lines: Sequence[_Line], version: str) -> Optional[DeviceOrder]:
    # A node's own AutoDetect overrides the global one, wherever it stands.
    ranked = sorted(lines, key=lambda line: "nodename" in line)
    detection = [line["autodetect"].lower() for line in ranked if "autodetect" in line]
    if detection and detection[-1] != "off":
        is_nvml = detection[-1] == "nvml" and version >= _NVML_ORDER_SINCE
        return DeviceOrder(by_index=True) if is_nvml else None
    cards = [line for line in lines if line.get("name", "").lower() == "gpu"]
    if not cards or not all("file" in line for line in cards):
        return None
    # slurmd gathers the cards by type, in the order in which slurm.conf names the types.
    types = [line.get("type", "").lower() for line in cards]
    ranks = {kind.name.lower(): rank for rank, kind in enumerate(node.gpu_types)}
    is_gathered = ranks.keys() >= set(types) and types == sorted(types, key=lambda t: ranks[t])
    if len(set(types)) > 1 and not is_gathered:
        return None
    minors = [_MINOR.fullmatch(file) for line in cards for file in hostlist.expand(line["file"])]
    if not all(minors) or len(minors) != node.gpus:
        return None
    return DeviceOrder(minors=tuple(int(minor[1]) for minor in minors if minor))
