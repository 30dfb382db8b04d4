from typing import NamedTuple

import pytest

from gmond_batch.model.waste import Doubt
from gmond_batch.readings import hosts as matching
from gmond_batch.readings.hosts import HostReading
from gmond_batch.readings.readings import NodeReading
from tests.readings.support import node


class Found(NamedTuple):
    readings: dict
    doubts: dict


def match(nodes, in_ganglia, suffix="", ours=("c", "another")):
    found = matching.match(nodes, in_ganglia, suffix, ours)
    return Found({name: host.reading for name, host in found.hosts.items()}, found.doubts)


def hosts(*names, cluster="c", fresh=True):
    """Each has a reading that tells its place, and an address that ends in it."""
    return [
        HostReading(name, f"10.0.0.{i}", cluster, NodeReading(cpus_busy=i if fresh else None))
        for i, name in enumerate(names)
    ]


@pytest.mark.parametrize(
    ("name", "aliases", "in_ganglia"),
    [
        ("gpu1", (), "gpu1"),
        ("GPU1", (), "gpu1"),
        ("gpu1", (), "Gpu1.Cluster.ORG."),
        ("gpu1.cluster.org", (), "gpu1"),
        ("gpu1.ib", (), "gpu1.cluster.org"),
        ("label", ("rack3-u7",), "RACK3-u7.cluster.org"),
        ("label", ("10.0.0.1",), "another-name"),
        ("gpu1", (), "gpu1-ib.cluster.org"),
        ("gpu1-IB", (), "gpu1"),
    ],
)
def test_spellings(name, aliases, in_ganglia):
    found = match([node(name, aliases=aliases)], hosts("gpu10", in_ganglia, "xgpu1"), "-ib")
    assert found == ({name: NodeReading(cpus_busy=1)}, {})


def test_the_exact_name_wins_and_its_host_is_not_used_twice():
    found = match([node("n1.a"), node("n1.b")], hosts("n1.a"))
    assert found == ({"n1.a": NodeReading(cpus_busy=0)}, {"n1.b": Doubt.UNMATCHED})


@pytest.mark.parametrize(
    ("nodes", "in_ganglia"),
    [
        ([node("n1")], hosts("n1.a", "n1.b")),
        ([node("n1")], hosts("n1") + hosts("n1", cluster="another")),
        ([node("n1")], hosts("n1", fresh=False) + hosts("n1", cluster="another")),
        ([node("n1.a"), node("n1.b")], hosts("n1")),
        ([node("v1", aliases=("big",)), node("v2", aliases=("big",))], hosts("big")),
    ],
)
def test_a_name_that_fits_twice_matches_nothing(nodes, in_ganglia):
    assert match(nodes, in_ganglia) == ({}, {each.name: Doubt.AMBIGUOUS for each in nodes})


def test_an_address_settles_it():
    found = match([node("n1", aliases=("10.0.0.1",))], hosts("n1.a", "n1.b"))
    assert found.readings == {"n1": NodeReading(cpus_busy=1)}


def test_an_alias_that_nodes_share_does_not_hide_their_own_names():
    nodes = [node(name, aliases=("localhost",)) for name in ("n1", "n2")]
    found = match(nodes, hosts("localhost", "n1.a", "n2.a"))
    assert found == ({"n1": NodeReading(cpus_busy=1), "n2": NodeReading(cpus_busy=2)}, {})


def test_addresses_have_no_domain():
    assert match([node("10.9.9.9")], hosts("10.0.0.0")).readings == {}


def test_a_host_that_has_changed_its_address():
    assert match([node("n1")], hosts("n1", fresh=False) + hosts("n1")).doubts == {}


@pytest.mark.parametrize("in_ganglia", ["n1", "N1.", "n1.theirs.org", "n1-ib"])
def test_a_bare_name_is_not_enough_in_another_cluster(in_ganglia):
    found = match([node("n1")], hosts(in_ganglia, cluster="theirs"), "-ib")
    assert found == ({}, {"n1": Doubt.OTHER_CLUSTER})


@pytest.mark.parametrize("alias", ["10.0.0.0", "N1.ours.org"])
def test_an_address_or_a_full_name_is_enough_in_any_cluster(alias):
    assert match([node("n1", aliases=(alias,))], hosts("n1.ours.org", cluster="gpu")).doubts == {}


def test_our_own_host_wins_over_its_namesake():
    found = match([node("n1")], hosts("n1", cluster="theirs") + hosts("n0", "n1.ours.org"))
    assert found.readings == {"n1": NodeReading(cpus_busy=1)}
