"""/metrics and the text file, from the module and from `run`, with a real Prometheus."""

import json
import os
import shutil
import signal
import socket
import urllib.request

import pytest

from gmond_batch.poller import Health
from gmond_batch.prometheus import listener
from tests.lab.ganglia import Gmond
from tests.lab.web import page_at
from tests.support import FIXTURES, wait_for

RUNNING = 'batch_jobs{scheduler="slurm",state="running"} 22.0'


@pytest.fixture
def recording(host):
    return shutil.copytree(FIXTURES / "slurm-22.05", host.folder / "recording")


@pytest.mark.needs("promtool")
def test_one_poll_of_the_module_feeds_ganglia_a_file_and_a_real_prometheus(host, site, recording):
    def query(expression):
        reply = page_at(host, f"http://127.0.0.1:9090/api/v1/query?query={expression}")
        return [row["value"][1] for row in json.loads(reply)["data"]["result"]] if reply else None

    host.folder.chmod(0o777)
    textfile, config = host.folder / "batch.prom", host.folder / "prometheus.yml"
    job = {"job_name": "batch", "static_configs": [{"targets": ["127.0.0.1:9780"]}]}
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={host.folder}/tsdb"]
    host.spawn("prometheus", *flags, "--web.listen-address=127.0.0.1:9090", log=host.folder / "log")
    params = {"listen": ":9780", "textfile": textfile, "job_metrics": "monarch"}
    with Gmond(host).add_module(site, replay=recording, **params) as gmond:
        host.run("gmond", "-m", "-c", gmond.conf)
        assert not textfile.exists()
        gmond.start().shows({"batch_slurm_jobs_running": 22})
        wait_for(lambda: query("batch_jobs{state='running'}") == ["22"], "the figure")
        wait_for(lambda: query("count(batch_node_out{state='down'})") == ["1"], "the down node")
        wait_for(lambda: RUNNING in textfile.read_text(), "the file")
        page = page_at(host, "http://127.0.0.1:9780/metrics")
        assert ("monarch" in page, "user1" in page, "batch_poll_ok" in page) == (False, False, True)
        (recording / "squeue.txt").unlink()
        wait_for(lambda: query("batch_jobs") == [], "the figures to go")
        assert query("batch_poll_ok") == ["0"]
        # systemd signals the collector too.
        os.kill(*host.pids("gmond-batch", "collect"), signal.SIGTERM)
    wait_for(lambda: not textfile.exists(), "the file to go")


def test_a_port_in_use_is_named_once_and_ganglia_goes_on(host, site, recording):
    command = [site.command, "run", "--replay", recording, "--no-push", "--listen=127.0.0.1:9780"]
    first = host.spawn(*command, log=host.folder / "run.log")
    wait_for(lambda: RUNNING in page_at(host, "http://127.0.0.1:9780/metrics"), "the service")
    message = "gmond-batch: cannot listen on 127.0.0.1:9780: Address already in use\n"
    second = host.run(*command, check=False)
    assert (second.returncode, second.stderr) == (1, message)
    with Gmond(host).add_module(site, replay=recording, listen="127.0.0.1:9780").start() as gmond:
        gmond.shows({"batch_slurm_queue_secret_cpus_used": 3})
        wait_for(lambda: message in gmond.log(), "the log")
        assert first.stop(signal.SIGTERM) == 0
        wait_for(lambda: RUNNING in page_at(host, "http://127.0.0.1:9780/metrics"), "the module")
        assert gmond.log().count(message) == 1


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        number = probe.getsockname()[1]
    output = listener.Listener(f"127.0.0.1:{number}", 3600, {})
    output.show("slurm", Health("slurm").samples(0))
    return number


def get(port, path="/metrics"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=60) as reply:
        return reply.read().decode()


def test_silent_clients_lock_nobody_out(port):
    silent = [
        socket.create_connection(("127.0.0.1", port)) for _ in range(listener.MOST_CLIENTS + 8)
    ]
    assert 'batch_poll_ok{scheduler="slurm"} 0' in get(port)
    silent[0].settimeout(60)
    assert silent[0].recv(1) == b""
    for client in silent:
        client.close()


@pytest.mark.parametrize(("size", "status"), [(8192, b"200"), (8193, b"431")])
@pytest.mark.parametrize("where", ["query", "one header", "many headers"])
def test_a_request_is_capped_at_8_kb(port, size, status, where):
    request = b"GET /metrics?PAD HTTP/1.0\r\n\r\n"
    if where != "query":
        others = b"Y: %s\r\n" % (b"y" * 90) * 80 if where == "many headers" else b""
        request = b"GET /metrics HTTP/1.0\r\n%sX: PAD\r\n\r\n" % others
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(request.replace(b"PAD", b"x" * (size - len(request) + 3)))
        assert client.makefile("rb").readline().split()[1] == status


def test_a_full_disk_removes_the_text_file_until_there_is_room(host, site, recording):
    (folder := host.folder / "exporter").mkdir()
    host.run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder)
    flags = ["--replay", recording, "--no-push", "--refresh-rate=0.5"]
    log = host.folder / "run.log"
    host.spawn(site.command, "run", *flags, "--textfile", folder / "batch.prom", log=log)

    def text():
        return host.run("cat", folder / "batch.prom", check=False).stdout

    def is_full():
        host.run("sh", "-c", f"cat /dev/zero >>{folder}/filler", check=False)
        return "No space left on device" in log.read_text()

    wait_for(lambda: RUNNING in text(), "the file")
    wait_for(is_full, "the log")
    wait_for(lambda: is_full() and not text(), "the file to go")
    host.run("rm", folder / "filler")
    wait_for(lambda: RUNNING in text(), "the file to come back")


def test_other_requests_are_refused_and_do_no_harm(port):
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(port, "/")
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"\x16\x03\x01 not HTTP at all\r\n\r\n")
        assert b"400" in client.makefile("rb").read()
    assert "batch_poll_ok" in get(port, "/metrics?x=1")
