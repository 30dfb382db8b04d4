import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmond_batch.errors import LimitError, SettingError
from gmond_batch.ganglia import conf, pyconf, syntax
from gmond_batch.ganglia.conf import Channel
from tests.support import ROOT

PLAIN = """\
globals {
  override_hostname = front
}
udp_send_channel {
  host = 127.0.0.1
  port = 8649
}
"""
TEMPLATE = (ROOT / "conf.d/batch_metrics.pyconf").read_text()
#: Each names 127.0.0.1 port 8649 alone. tests/collector/test_gmond.py checks that gmetric agrees.
SPELLINGS = [
    "UDP_Send_Channel{HOST='127.0.0.1' Port=\"8649\"}",
    "udp_send_channel { host = 127.0.0.1 port = 1 port = 0x21c9 }",
    'udp_send_channel { host = "${NOT_SET:-127.0.0.1}" port = 8649# touching\n}',
    "/* udp_send_channel { } */ // udp_send_channel { }\n" + PLAIN,
    "udp_recv_channel { port = 1 acl { default = deny access { ip = ::1 mask = 128 } } }\n" + PLAIN,
    'include ("/nonesuch/*.conf")\n' + PLAIN,
    "udp_send_channel { host = 127.0.0.1 port = 8649",
    PLAIN + "udp_recv_channel { port = 1 acl { default = deny # open",
    PLAIN + "cluster { name = a;b } /* never closed",
]


def read(tmp_path, data):
    (tmp_path / "gmond.conf").write_bytes(data if isinstance(data, bytes) else data.encode())
    return conf.read(str(tmp_path / "gmond.conf"))


@pytest.mark.parametrize("text", SPELLINGS)
def test_spellings(tmp_path, text):
    assert read(tmp_path, text).channels == [Channel("127.0.0.1", 8649)]


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        ("# caf\u00e9\n\n" + PLAIN.replace(" ", "\t  ")).encode("latin-1"),
    ],
    ids=["crlf-bom", "latin-1"],
)
def test_files_as_people_save_them(tmp_path, data):
    found = read(tmp_path, data)
    assert (found.channels, found.spoof) == ([Channel("127.0.0.1", 8649)], "front:front")


def test_every_channel_counts_and_multicast_wins(tmp_path):
    text = "udp_send_channel { host = a mcast_join = b port = 1 ttl = 3 mcast_if = lo }" + PLAIN
    assert read(tmp_path, text).channels == [
        Channel("b", 1, True, 3, "lo"),
        Channel("127.0.0.1", 8649),
    ]


def test_includes_nest_and_pass_over_hidden_files(tmp_path):
    (tmp_path / "a.conf.d").write_text(
        f'include ("{tmp_path}/deeper") globals {{ override_ip = b }}'
    )
    (tmp_path / ".hidden.conf.d").write_text("garbage {")
    (tmp_path / "deeper").write_text(PLAIN)
    found = read(tmp_path, f"include ('{tmp_path}/*.conf.d')")
    assert (len(found.channels), found.spoof) == (1, "b:front")
    assert found.reads(f"{tmp_path}/new.conf.d")
    assert not found.reads(f"{tmp_path}/new.pyconf")


def test_an_include_that_we_cannot_read_does_not_lose_the_rest(tmp_path):
    found = read(tmp_path, f'include ("{tmp_path}/closed")' + PLAIN)
    assert len(found.channels) == 1
    assert [*found.unread.values()] == [f"cannot read {tmp_path}/closed: No such file or directory"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('globals {\n a = "b";\n}', "line 2: did not expect ';'"),
        ("globals {\n a =\n", "line 3: the file ends too soon"),
        ("globals { }\n}", "line 2: did not expect '}'"),
        (PLAIN.encode("utf-16"), "line 1: gmond cannot read UTF-16; save it as UTF-8"),
        ('globals { a = "b }', "line 1: did not expect '\"b }'"),
        ("udp_send_channel { host = a }", "needs a host and a port"),
        ("udp_send_channel { host = a port = http }", "port = 'http' is not a number"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(SettingError, match=r"gmond\.conf") as failure:
        _ = read(tmp_path, text).channels
    assert message in str(failure.value)


def test_limits(tmp_path):
    with pytest.raises(LimitError, match="more than 10 levels deep"):
        read(tmp_path, f'include ("{tmp_path}/gmond.conf")')
    with pytest.raises(LimitError, match="more than 32 deep"):
        read(tmp_path, "a {" * 100_000)
    with pytest.raises(LimitError, match="over 16 MiB"):
        conf.read("/dev/zero")
    for level in range(8):
        (tmp_path / f"{level}").write_text(f'include ("{tmp_path}/{level + 1}")\n' * 20)
    with pytest.raises(LimitError, match="more than 10,000 files"):
        read(tmp_path, f'include ("{tmp_path}/0")')


def test_a_section_left_open_goes_on_in_the_next_file(tmp_path):
    (tmp_path / "a").write_text("udp_send_channel { host = a")
    found = read(tmp_path, f'include ("{tmp_path}/a") port = 1 }} cluster {{ name = b')
    assert (found.channels, found.cluster) == ([Channel("a", 1)], "b")
    assert [section.kind for section in found.tree.open_sections()] == ["cluster"]


def test_a_fifo_among_the_includes_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.inc")
    found = read(tmp_path, f'include ("{tmp_path}/*.inc")')
    assert found.unread == {f"{tmp_path}/a.inc": f"cannot read {tmp_path}/a.inc: it is a FIFO"}


def test_a_tolerant_reading_passes_over_a_broken_file(tmp_path):
    (tmp_path / "a").write_text("globals { = }")
    (tmp_path / "gmond.conf").write_text(f'include ("{tmp_path}/a")' + PLAIN)
    found = conf.read(str(tmp_path / "gmond.conf"), tolerant=True)
    assert (len(found.channels), len(found.unread)) == (1, 1)


def test_variables_that_never_end_are_text():
    # At this size, a search that starts again at each one would take minutes.
    value = "${" * 400_000
    assert syntax.parse(f'a = "{value}"', "test").get("a") == value


def test_the_size_limits_count_all_files_together(tmp_path):
    (tmp_path / "words").write_text("a=1 " * 50_000)
    with pytest.raises(LimitError, match="past 500,000 tokens"):
        read(tmp_path, f'include ("{tmp_path}/words")' * 3)
    (tmp_path / "comment").write_text("#" * 6_000_000)
    with pytest.raises(LimitError, match="over 16 MiB with its includes"):
        read(tmp_path, f'include ("{tmp_path}/comment")' * 3)


@pytest.mark.parametrize(
    ("word", "line"), [("every", 4), ("\xa0name", 5), ("\ufeff", 1), ("nonesuch", None)]
)
def test_the_line_of_a_word(word, line):
    text = '\ufeff# every\n/* every */ collect_every = "every"\neveryone {\nevery=1\n \xa0name = a'
    assert next(syntax.lines_of(word, text), None) == line


@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.sampled_from(" \\'\"${}#")))
def test_any_value_survives_quoting(value):
    assert syntax.parse(f"key = {syntax.quote(value)}", "test").get("key") == value


def test_a_param_changes_and_nothing_else():
    mine = TEMPLATE.replace("    param backend", "    # my note\n    PARAM Backend")
    assert pyconf.with_params(mine, {"backend": "slurm"}) == mine.replace('""', '"slurm"')


def test_a_new_param_is_added_in_line():
    text = pyconf.with_params(TEMPLATE, {"top_users": "5"})
    assert '"30" }\n    param top_users { value = "5" }\n  }\n' in text


def test_collection_follows_the_refresh_rate():
    text = pyconf.with_params(TEMPLATE, {"refresh_rate": "7.5"})
    assert "collect_every = 8\n  time_threshold = 8\n" in text


def test_without_push_the_older_names_are_collected_too():
    text = pyconf.with_params(TEMPLATE, {"backend": "gridengine,nvidia", "push": "no"})
    metrics = syntax.parse(text, "test").all("collection_group", "metric")
    assert [metric.get("name") for metric in metrics] == ["batch_", "sge_queue_", "gpu"]
    assert pyconf.with_params(text, {}) == text


def test_every_other_byte_is_kept(tmp_path):
    mine = TEMPLATE.replace('""', "'Zürich'").replace("\n", "\r\n").encode() + b"# caf\xe9 \x85\r\n"
    (tmp_path / "file").write_bytes(mine)
    text = pyconf.with_params(syntax.read(tmp_path / "file"), {"backend": "Zürich", "push": "yes"})
    added = b'"30" }\r\n    param push { value = "yes" }\r\n'
    assert syntax.encode(text) == mine.replace(b'"30" }\r\n', added)


@pytest.mark.parametrize(
    "end", ["", " # note", " /* note", " param push {", " param a { value = 1"]
)
def test_params_are_added_to_a_section_that_was_left_open(end):
    text = "modules { module { name = batch_metrics" + end
    changes = {"top_users": "5", "push": "yes"}
    assert pyconf.params(pyconf.with_params(text, changes)) == pyconf.params(text) | changes
