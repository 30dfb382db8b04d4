import gzip
import itertools
import socket
import threading

import pytest

from gmond_batch import limits
from gmond_batch.errors import Error
from gmond_batch.ganglia import dump
from gmond_batch.readings import gmetad
from tests.readings.support import BUSY, cards, host, metric, node, serving, xml
from tests.support import settings

GOOD = host("n1", cards(BUSY, 4000))
START = xml(GOOD).partition(b"</CLUSTER>")[0]


def read(reply, **params):
    with serving(reply) as server:
        return gmetad.read(settings(gmetad=server.address, **params))


def names(found):
    return [each.name for each in found.hosts]


@pytest.mark.parametrize("size", [1, 7, 100])
def test_where_the_pieces_end_makes_no_difference(size):
    whole = xml(GOOD, host("caf\xe9", metric("job", "x &amp; y")))
    pieces = [whole[start : start + size] for start in range(0, len(whole), size)]
    found = dump.parse(pieces, "test")
    assert found == dump.parse([whole], "test")
    assert (names(found), found.error) == (["n1", "caf\xe9"], None)


@pytest.mark.parametrize(
    ("reply", "kept", "message"),
    [
        (xml(GOOD, host("n2", metric("job", "R&D")), host("n3")), 1, "is malformed at the host n2"),
        (xml(GOOD, host("n2", cards(4000)))[:-60], 1, "is cut short at the host n2"),
        (START + b"<a>" * 100, 1, "nested more than 64 deep"),
        (b"", 0, "sent nothing; is this host among its trusted_hosts?"),
        (b"SSH-2.0-OpenSSH_9.2\r\n", 0, "is malformed"),
        (b"<html><body/></html>", 0, "sent <html>, not Ganglia's XML"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_the_hosts_before_a_fault_stand(reply, kept, message):
    found = read(reply)
    assert names(found) == ["n1"][:kept]
    assert message in found.error


def test_gzip_output_is_read():
    assert read(gzip.compress(xml(GOOD))) == read(xml(GOOD))
    assert read(gzip.compress(xml(GOOD))[:-200]).error


def test_the_clusters_that_doctor_may_suggest():
    with serving(xml(GOOD, '</CLUSTER><CLUSTER NAME="GPU nodes">', host("n2"))) as server:
        chosen = settings(gmetad=server.address)
        assert gmetad.clusters_to_name([node("n2")], chosen) == ["GPU nodes"]
        named = settings(gmetad=server.address, ganglia_clusters="gpu nodes")
        assert gmetad.clusters_to_name([node("n2")], named) == []


def test_an_entity_reads_no_file(tmp_path):
    (tmp_path / "hosts").write_text(GOOD)
    entity = f'<!DOCTYPE GANGLIA_XML [<!ENTITY e SYSTEM "file://{tmp_path}/hosts">]>'
    assert read(f"{entity}<GANGLIA_XML>&e;</GANGLIA_XML>".encode()).hosts == []


def test_a_closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        error = gmetad.read(settings(gmetad=f"127.0.0.1:{port}")).error
        assert error == f"cannot connect to 127.0.0.1:{port}: Connection refused"
        assert not gmetad.answers_here(port)


@pytest.mark.parametrize("drip", [b"", b" "], ids=["silent", "dripping"])
def test_a_slow_one_is_given_up(drip):
    done = threading.Event()

    def reply():
        yield START
        while not done.wait(0.05):
            yield drip

    found = read(reply, timeout=0.5)
    done.set()
    assert found.error.endswith("did not send its XML within 0.5 s")


def test_an_endless_one_is_given_up(monkeypatch):
    def endless(text):
        return lambda: itertools.chain([START], itertools.repeat(text.encode() * 100))

    monkeypatch.setattr(dump, "MOST_BYTES", 2 * limits.MIB)
    monkeypatch.setattr(limits, "HOSTS", 1000)
    assert read(endless(metric("load_one", 1))).error.endswith("sent more than 2 MiB")
    assert read(endless(host("n"))).error.endswith("lists over 1,000 hosts")


@pytest.mark.parametrize(("reply", "expected"), [(xml(), True), (b"hello", False)])
def test_whether_one_answers_here(reply, expected):
    with serving(reply) as server:
        assert gmetad.answers_here(server.server_address[1]) is expected


def test_the_gpu_nodes_that_match_no_host():
    nodes = [node("N1.example.org"), node("n2", booked=0), node("n3", booked=0, gpus=0)]
    with serving(xml(GOOD)) as server:
        chosen = settings(gmetad=server.address)
        assert gmetad.unmatched(nodes, chosen) == {"n2": "no Ganglia host has the node's name"}
        server.reply = START
        with pytest.raises(Error, match="cut short"):
            gmetad.unmatched(nodes, chosen)


@pytest.mark.parametrize("start", [b'<HOST NAME="', b"<!--", b"<![CDATA["])
def test_markup_that_never_ends_is_not_held(start):
    pieces = itertools.chain([b"<GANGLIA_XML>" + start], itertools.repeat(b"x" * 65536, 1000))
    assert dump.parse(pieces, "test").error
    assert next(pieces, None)
