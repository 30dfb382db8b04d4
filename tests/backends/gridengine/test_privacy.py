"""Whether ended jobs are private follows from the mode of the cell's accounting file."""

import pytest

from gmond_batch.backends import backend_class
from gmond_batch.runner.recording import Recording
from tests.support import settings


@pytest.mark.parametrize(
    ("modes", "is_hidden"),
    [
        ({"accounting": 0o644, "accounting.0.gz": 0o600}, False),
        ({"accounting": 0o640}, True),
        ({"accounting.0.gz": 0o600}, True),
        ({"bootstrap": 0o600}, False),
    ],
)
def test_a_cell_in_which_no_job_has_ended_hides_nothing(tmp_path, modes, is_hidden):
    cell = backend_class("gridengine")(Recording("test", 0, {}), settings(sgeroot=tmp_path))
    assert cell.privacy().history
    common = tmp_path / "default/common"
    common.mkdir(parents=True)
    for name, mode in modes.items():
        (common / name).touch(mode)
    assert cell.privacy().history is is_hidden
