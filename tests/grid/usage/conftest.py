import pytest

from tests.grid.usage.collector import Collector
from tests.grid.usage.support import Site


@pytest.fixture
def collector():
    with Collector() as running:
        yield running


@pytest.fixture
def ce(tmp_path, collector):
    """A compute element with a meter."""
    return Site(tmp_path, collector)
