"""`web --demo`: every link leads somewhere, and the pages say what the commands say."""

import json
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from gmond_batch import backends
from gmond_batch.web.app import create_app
from gmond_batch.web.cluster import Cluster
from gmond_batch.web.door import ProxyDoor
from tests.web.support import SECRET, client, crawl, page, words

SCHEDULERS = ["slurm", "torque", "openpbs", "gridengine", "htcondor"]
COMMAND = [sys.executable, "-m", "gmond_batch"]


def visitor_of(name, user):
    settings = backends.Settings().with_params({"demo": "yes", "backend": name})
    cluster = Cluster(name, lambda: backends.connect(settings)[name], lambda: 0)
    return client(create_app({name: cluster}, ProxyDoor(SECRET, ["admin1"])), user)


@pytest.mark.parametrize("name", SCHEDULERS)
def test_every_link_leads_to_a_page(name):
    replies = crawl(visitor_of(name, "admin1"))
    failed = {url for url, reply in replies.items() if reply.status_code != 200}
    # Only Slurm's demo has a history.
    assert {
        url for url in failed if name == "slurm" or "recording" not in replies[url].text
    } == set()
    assert {url.split("/")[1].split("?")[0] for url in replies} == {
        *("", "nodes", "node", "jobs", "job", "waste", "usage")
    }


@pytest.mark.parametrize("name", SCHEDULERS)
def test_the_nodes_are_those_of_the_command(name):
    argv = [*COMMAND, "nodes", "--demo", "--backend", name, "--format", "json"]
    printed = json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)
    assert visitor_of(name, "admin1").get("/nodes?format=json").json["nodes"] == printed["nodes"]


def test_the_command_serves_only_the_holder_of_its_token_and_small_requests():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def status(url, **options):
        try:
            return opener.open(urllib.request.Request(url, **options)).status
        except urllib.error.HTTPError as error:
            return error.code

    argv = [*COMMAND, "web", "--demo", "--address", "127.0.0.1:0"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert (status(url), status(url.partition("?")[0])) == (200, 403)
            assert status(url, headers={"X-Large": "x" * 17_000}) == 431
            assert status(url, data=b"x" * 10, method="GET") == 413
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


def test_each_part_of_a_bar_has_a_word():
    visitor = visitor_of("slurm", "admin1")
    [queues] = page(visitor.get("/")).xpath("//*[@id='queues']")
    assert set(queues.xpath(".//rect/@class")) == set(queues.xpath(".//li/@class"))
    [memory] = page(visitor.get("/node/node005")).xpath("//*[@id='memory']/ul")
    assert words(memory) == "0 MiB used 0 MiB free 62.5 GiB withheld"


def test_a_link_tells_apart_the_jobs_of_two_schedds_that_have_one_id():
    visitor = visitor_of("htcondor", "admin1")

    def summaries(url, label):
        links = page(visitor.get(url)).xpath("//main//a[. = $id]/@href", id=label)
        jobs = [page(visitor.get(link)) for link in links if link.startswith("/job/")]
        return " ".join(words(job.get_element_by_id("summary")) for job in jobs)

    assert "It asks for 64 CPUs" in summaries("/", "4")
    assert "broken" in summaries("/jobs?state=broken", "4.0")
    for url in ("/nodes", "/node/gpu1.lab", "/jobs?state=running"):
        assert "is running on gpu1.lab" in summaries(url, "4.0")
