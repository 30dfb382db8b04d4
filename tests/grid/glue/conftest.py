import pytest

from tests.grid.glue.support import Site


@pytest.fixture
def grid(tmp_path):
    return Site(tmp_path)
