import pytest

from gmond_batch.errors import SettingError
from gmond_batch.system.text import decode, read_text

# Short texts are where a statistical guess at the encoding goes wrong.
TEXTS = [
    "a",
    "é",
    "Zürich",
    "jörg cms\n",
    "#Genève\nx y\n",
    "<?xml encoding='koi8-r'?>é",
    "+AGE-",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_as_editors_save_it(encoding, ending):
    assert [decode(text.replace("\n", ending).encode(encoding)) for text in TEXTS] == TEXTS


def test_big_endian_utf_16():
    assert decode("\ufeffŁódź\r\n".encode("utf-16-be")) == "Łódź\n"


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf"])
def test_an_empty_file(data):
    assert decode(data) == ""


@pytest.mark.parametrize(("name", "cause"), [("gone", "No such file"), ("a\0b", "null byte")])
def test_a_file_that_cannot_be_read(tmp_path, name, cause):
    with pytest.raises(SettingError, match=f"cannot read {tmp_path}/.*{cause}"):
        read_text(tmp_path / name)
