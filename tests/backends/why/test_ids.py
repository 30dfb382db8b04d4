import pytest

from gmond_batch.backends.why import ids
from gmond_batch.errors import SettingError
from gmond_batch.model import Job, JobState


@pytest.mark.parametrize(
    ("typed", "number", "task"),
    [
        *((t, "123", None) for t in ["123", " 0123 ", "123.server", "123.pbs01.example.org"]),
        *((t, "123", None) for t in ["123[]", "123[].server", "123_[5-9%2]", "123_*", "123.5-9:1"]),
        *((t, "123", None) for t in ["123.batch", "123.server@server", "123.10.0.0.1", "123.1st"]),
        *((t, "123", "4") for t in ["123_4", "123[4]", "123[4].server", "123.4", "123_4.0"]),
        *((t, "123", "4") for t in ["123_[4]", "123_04", "123[4].server@other"]),
        ("12.0", "12", "0"),
        ("123+1", "124", None),
    ],
)
def test_ids_as_people_type_them(typed, number, task):
    assert ids.parse(typed)[:3] == (number, task, None)


def test_a_global_id_names_its_queue():
    assert ids.parse("head.lab#12.0#1798213663")[:3] == ("12", "0", "head.lab")


@pytest.mark.parametrize("typed", ["", "abc", "-1", "12 13", "1;ls", "1_x", "9" * 30, "١٢"])
def test_what_is_no_id(typed):
    with pytest.raises(SettingError, match="is not a job id"):
        ids.parse(typed)


@pytest.mark.parametrize(("task", "found"), [(1, True), (4, False), (13, True), (14, False)])
def test_a_task_is_found_in_a_record_of_several(task, found):
    array = Job("7", JobState.PENDING, "u", (), 1, tasks=5, indices="1,13-20:2", gpus=0)
    expected = [array._replace(task=str(task), tasks=1, indices=None)] if found else []
    assert ids.find_listed(ids.parse(f"7_{task}"), [array]) == expected
