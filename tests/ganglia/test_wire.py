import argparse
import json
import shlex
import socket
import threading

import pytest

from gmond_batch.ganglia import conf, sender
from gmond_batch.ganglia.wire import Encoder, Metadata, Metric
from tests.support import FIXTURES

CASES = json.loads((FIXTURES / "gmetric/packets.json").read_text())["cases"]
# We never send a heartbeat for another host: it would show a dead node as up.
CASES = [case for case in CASES if case["case"] != "spoof_heartbeat"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_packets_equal_gmetrics(tmp_path, case):
    parser = argparse.ArgumentParser()
    for flag, default in zip("cnvtusxdgDTS", ["", "", "", "", "", "both", 60, 0, "", "", "", ""]):
        parser.add_argument(f"-{flag}", default=default, type=type(default))
    a = parser.parse_args(shlex.split(case["command"])[1:])
    (tmp_path / "gmond.conf").write_text(case["gmond_conf"])
    encoder = Encoder("head.lab.test", a.S or conf.read(str(tmp_path / "gmond.conf")).spoof)
    packets = encoder.packets(Metric(a.n, a.v, Metadata(a.t, a.u, a.s, a.x, a.d, a.g, a.D, a.T)))
    assert [packet.hex() for packet in packets] == [case["metadata_hex"], case["value_hex"]]


@pytest.fixture
def receiver():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(30)
        yield listener


def test_the_source_address_is_the_channels(receiver):
    link = sender.Sender([conf.Channel(*receiver.getsockname(), bind="127.0.0.7")], None)
    link.reconnect()
    link.burst([Metric("m", "v", Metadata())])
    assert receiver.recvfrom(2000)[1][0] == "127.0.0.7"


def test_a_channel_that_fails_does_not_stop_the_others(receiver):
    broken = conf.Channel("127.0.0.1", 9, multicast=True, interface="nonesuch")
    link = sender.Sender([broken, conf.Channel(*receiver.getsockname())], None)
    link.reconnect()
    link.burst([Metric("m", "v", Metadata())])
    assert receiver.recv(2000)
    assert link.trouble.startswith("cannot send to 127.0.0.1 port 9: ")


def test_nothing_is_lost_while_a_local_receiver_is_not_reading(receiver):
    link = sender.Sender([conf.Channel(*receiver.getsockname())], None)
    link.reconnect()
    burst = [Metric("m", "v" * 200, Metadata())] * sender.BURST
    sending = threading.Thread(target=lambda: [link.burst(burst) for _ in range(25)])
    sending.start()
    sending.join(1)  # Time enough to overflow the buffer five times.
    assert len([receiver.recv(2000) for _ in range(2 * 25 * sender.BURST)]) == 1000
    sending.join()
