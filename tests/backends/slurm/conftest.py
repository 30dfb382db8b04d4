import itertools

import pytest

from gmond_batch.runner.recording import Recorded
from tests.backends.slurm.support import T


@pytest.fixture
def reply(tmp_path):
    """A reply with some text."""
    numbers = itertools.count()

    def write(text, **details):
        path = tmp_path / f"reply{next(numbers)}"
        path.write_text(text)
        return Recorded(path, **details)

    return write


@pytest.fixture
def table(reply):
    """A reply of squeue or sinfo with a record for each dictionary."""

    def write(*rows):
        text = "".join("".join(value + T for value in row.values()) + "\n" for row in rows)
        return reply(text, notes={"separator": T, "fields": list(rows[0])})

    return write
