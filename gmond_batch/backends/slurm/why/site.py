"""The nodes, partitions and settings of one poll, as pools of hosts that a job may use."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Optional

from gmond_batch.backends.parsing.records import Memo
from gmond_batch.backends.slurm import node_records, nodes, scontrol, tres
from gmond_batch.backends.slurm.config import Config
from gmond_batch.backends.slurm.machine import Partitions
from gmond_batch.backends.slurm.nodes import Cluster
from gmond_batch.backends.slurm.why import ask
from gmond_batch.backends.slurm.why.ask import CARD_SHARDS, CORE, Ask, Row
from gmond_batch.backends.why.request import CPU, GPU, MEMORY, Host, Pool, Stock, host_of
from gmond_batch.system import hostlist

#: The flags of a node that is out of service for a reboot or to save power, and then returns.
_RETURNING = {"reboot", "reboot_requested", "reboot_issued", "power_down", "powering_down"}
_DYNAMIC = {"dynamic", "dynamic_norm", "dynamic_future"}

#: A partition, a constraint, the excluded nodes, and the only nodes.
_PoolKey = tuple[str, str, tuple[str, ...], tuple[str, ...]]


class Site:
    """The cluster's nodes, partitions and settings, against which requests are weighed.

    `cluster` is `None` where PrivateData hides the nodes. No host is withheld in its pools.
    """

    def __init__(self, cluster: Optional[Cluster], partitions: Partitions, config: Config) -> None:
        self.config = config
        self.partitions = partitions
        self.sees_nodes = cluster is not None
        self._cluster = cluster or nodes.cluster({}, [])
        self._members = {queue.name: queue.nodes for queue in self._cluster.queues}
        self.nodes = {node.name: node for node in self._cluster.nodes}
        self._hosts: Memo[str, Host] = Memo(self._host)
        self._pools: Memo[_PoolKey, Optional[Pool]] = Memo(self._pool)
        self._growing: Memo[str, bool] = Memo(self._can_grow)
        selection = config.get("SelectTypeParameters", "").upper()
        self._books_memory = "MEMORY" in selection
        self._shards_on_one_card = bool(config) and "MULTIPLE_SHARING_GRES_PJ" not in selection
        self.books_cores = config.books_whole_cores

    @cached_property
    def in_service(self) -> set[str]:
        return {name for name, node in self.nodes.items() if node.state.in_service}

    @cached_property
    def drained_in_reboot(self) -> set[str]:
        """The nodes that count as returning, although sinfo does not show if their drain ends."""
        flags = {name: nodes.state_flags(n.state) for name, n in self._cluster.listed.items()}
        return {name for name, has in flags.items() if "drain" in has and has & _RETURNING}

    def ask(self, row: Row) -> Ask:
        row = ask.clean(row)
        # Up to 25.11, OverSubscribe=NO is how --exclusive shows. Since then every job has it.
        if row.get("OverSubscribe") == "NO" and "" < self.config.release < "26":
            row.setdefault("Exclusive", "NODE")
        # Until they have tried a job, newer releases show their estimate as its exact nodes.
        if "ExactNodes" in row and (
            row["Reason"] == "Resources" or "" < self.config.release < "23"
        ):
            row["MostNodes"] = row["ExactNodes"]
        # A job shows the default memory of only one of its partitions.
        records = [self.partitions.get(name, {}) for name in row["Partition"].split(",")]
        if len({_memory_rules(record) for record in records}) > 1:
            row.pop("MinMemory", None)
        return ask.parse(
            row, books_memory=self._books_memory, shards_on_one_card=self._shards_on_one_card
        )

    def pool(self, asked: Ask, partition: str) -> Optional[Pool]:
        """The hosts of a partition that a job does not rule out, if they can be seen."""
        return self._pools[partition, asked.constraint, asked.excluded, asked.only]

    def weighs(self, constraint: str) -> bool:
        known = all(node.features is not None for node in self._cluster.listed.values())
        return known and ask.simple_constraint(constraint) is not None

    def _pool(self, key: _PoolKey) -> Optional[Pool]:
        partition, constraint, excluded, only = key
        members = self._members.get(partition)
        if not members:
            return None
        title, names = f"partition {partition}", set(members).difference(excluded)
        if (wanted := ask.simple_constraint(constraint)) and self._has_features(members):
            features, any_one = wanted
            test = any if any_one else all
            names = {n for n in names if test(f in self._features(n) for f in features)}
            title += f" with the feature {constraint}"
        if excluded:
            title += f" without {hostlist.fold(excluded)}"
        if only:
            title, names = hostlist.fold(only), names.intersection(only)
        hosts = [self._hosts[name] for name in members if name in names]
        if self.partitions.get(partition, {}).get("OverSubscribe", "").startswith(("FORCE", "YES")):
            hosts = [_with_shared_cpus(host) for host in hosts]
        can_grow = self._growing[partition] and not (only and len(hosts) == len(only))
        return Pool(title, hosts, can_grow)

    def _features(self, name: str) -> list[str]:
        return (self._cluster.listed[name].features or "").split(",")

    def _has_features(self, names: tuple[str, ...]) -> bool:
        return all(self._cluster.listed[name].features is not None for name in names)

    def _can_grow(self, partition: str) -> bool:
        """Whether the partition has cloud nodes that are hidden now, or nodes that join at will."""
        members = self._members[partition] or ()
        configured = node_records.hosts_of(self.partitions.get(partition, {}))
        states = {self._cluster.listed[name].state for name in members}
        is_dynamic = any(nodes.state_flags(state) & _DYNAMIC for state in states)
        return is_dynamic or len(configured) > len(members)

    def _host(self, name: str) -> Host:
        node, listed = self.nodes[name], self._cluster.listed[name]
        host = host_of(replace(node, withheld=False) if node.withheld else node)
        stocks = {**_other_gres(listed.gres or "", listed.gres_used or ""), **host.stocks}
        stocks[CPU] = Stock(node.cpus - listed.kept.cpus, node.cpus_used, node.cpus_free)
        if not node.state.in_service:
            stocks = {name: stock and stock._replace(free=0) for name, stock in stocks.items()}
        if not self._books_memory and node.memory:
            stocks[MEMORY] = Stock(node.memory, 0, node.memory)
        stocks[CORE] = _cores(stocks[CPU], listed.threads)
        returns = listed.resumes or bool(nodes.state_flags(listed.state) & _RETURNING)
        return host._replace(stocks=stocks, in_service=host.in_service or returns)


def _cores(cpus: Optional[Stock], threads: int) -> Optional[Stock]:
    return cpus and Stock(*(amount // threads for amount in cpus))


def _memory_rules(partition: scontrol.Record) -> tuple[Optional[str], ...]:
    return tuple(map(partition.get, ("DefMemPerCPU", "DefMemPerNode", "MaxMemPerCPU")))


def _with_shared_cpus(host: Host) -> Host:
    """Count all of a host's CPUs as free, for a partition whose jobs may share them."""
    stocks = dict(host.stocks)
    for resource in (CPU, CORE):
        if stock := stocks[resource]:
            stocks[resource] = Stock(stock.total, 0, stock.total)
    return host._replace(stocks=stocks)


@lru_cache(maxsize=1024)
def _other_gres(gres: str, gres_used: str) -> Mapping[str, Optional[Stock]]:
    """Each GRES of a node but its GPUs."""
    totals, used = dict(ask.gres_amounts(gres)), dict(ask.gres_amounts(gres_used))
    # Up to 23.02 the use of a shared GRES counts cards, as in shard:2(IDX:0-1), and not shares.
    uncounted = {
        entry.name
        for entry in tres.gres_entries(gres_used)
        if entry.name in ("shard", "mps") and entry.amount and entry.remark.startswith("IDX:")
    }
    stocks: dict[str, Optional[Stock]] = {}
    for name, total in totals.items():
        kind = name.partition(":")[0]
        taken = used.get(name, 0)
        # A card that a job holds whole gives no shards.
        if kind == "shard" and totals.get(GPU) == used.get(GPU):
            taken = total
        if kind != GPU:
            stocks[name] = None if kind in uncounted else Stock(total, taken, max(total - taken, 0))
    if "shard" in totals:
        stocks[CARD_SHARDS] = _best_card(gres_used)
    return stocks


def _best_card(gres_used: str) -> Optional[Stock]:
    """Return the most shards that one card has, and the most that one has free.

    From `shard:5(1/4,4/4,-/4)`, where a dash is a card that a job holds whole.
    """
    remarks = [entry.remark for entry in tres.gres_entries(gres_used) if entry.name == "shard"]
    cards = re.findall(r"(\d{1,9}|-)/(\d{1,9})", ",".join(remarks))
    if not cards:
        return None
    largest = max(int(size) for _, size in cards)
    free = max(0 if used == "-" else int(size) - int(used) for used, size in cards)
    return Stock(largest, largest - free, free)
