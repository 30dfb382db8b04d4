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
#: Each names 127.0.0.1 port 8649 alone. tests/real checks that gmetric agrees.
SPELLINGS = [
    "UDP_Send_Channel{HOST='127.0.0.1' Port=\"8649\"}",
    "udp_send_channel { host = 127.0.0.1 port = 1 port = 0x21c9 }",
    'udp_send_channel { host = "${NOT_SET:-127.0.0.1}" port = 8649# touching\n}',
    "/* udp_send_channel { } */ // udp_send_channel { }\n" + PLAIN,
    "udp_recv_channel { port = 1 acl { default = deny access { ip = ::1 mask = 128 } } }\n" + PLAIN,
    'include ("/nonesuch/*.conf")\n' + PLAIN,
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
    assert found.unread == [f"cannot read {tmp_path}/closed: No such file or directory"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("globals {\n a = b;\n}", "line 2: did not expect ';'"),
        ("globals {\n a = b\n", "line 3: the file ends too soon"),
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
