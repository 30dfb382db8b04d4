import pytest

from tests.lab import open_folder
from tests.lab.ganglia import Gmond
from tests.setup.support import DEMO, Doctor, Tree


@pytest.fixture
def tree(site):
    with open_folder() as folder:
        yield Tree(folder, site)


@pytest.fixture
def debian(host):
    """A lab whose system folders can be changed, with a gmond.conf that does not multicast."""
    host.overlay("/etc/ganglia", "/usr/lib")
    gmond = Gmond(host)
    text = gmond.conf.read_text().replace(str(gmond.folder), "/etc/ganglia")
    gmond.conf = "/etc/ganglia/gmond.conf"
    host.run("tee", gmond.conf, input=text)
    return gmond


@pytest.fixture
def gmond(host, site):
    with Gmond(host).add_module(site, **DEMO) as gmond:
        yield gmond


@pytest.fixture
def doctor(host, site, gmond):
    return Doctor(host, site, gmond)
