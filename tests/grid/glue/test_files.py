"""The site's files as people save them, and files that cannot be used."""

import base64
import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmond_batch.grid.glue.output import Update, as_ldif
from gmond_batch.grid.glue.static import Entry, Kind
from tests.grid.glue.support import MANAGER, ce, entries, recorded, said, share

CES, SHARES = "base/ldif/static-file-CE.ldif", "base/ldif/ComputingShare.ldif"
STATIC = (CES, SHARES, "base/ldif/ComputingManager.ldif")
BOTH = recorded("both")
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1": lambda text: f"# Z\xfcrich\n{text}".encode("latin-1"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "no last newline": str.rstrip,
    "blank lines around": lambda text: f"\n\n{text}\n\n",
}
WRITTEN = {
    "folded": lambda text: re.sub(r"(.{20})(?=.)", "\\1\n ", text),
    "upper case names": lambda text: re.sub(r"(?m)^\w+:", lambda m: m[0].upper(), text),
    "no space": lambda text: text.replace(": ", ":"),
    "more space": lambda text: text.replace(": ", " :   "),
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "comments": lambda text: "version: 1\n\n" + text.replace("\nobj", "\n# dn: a\n b\nobj"),
    "joined twice": lambda text: f"{text}\ufeff{text}",
    "base64 queue": lambda text: text.replace(": short\n", ":: c2hvcnQ=\n"),
}


def assert_reads_as_clean(done, way):
    assert entries(done.stdout) == BOTH
    # A BDII compares DN lines as they stand, so odd spacing earns a warning for each file.
    warnings = ["a BDII will not match" in line for line in done.stderr.splitlines()]
    assert warnings == ([True] * len(STATIC) if "space" in way else [])


@pytest.mark.parametrize("way", SAVED)
def test_every_file_as_editors_save_it(grid, way):
    for name in ("scheduler.conf", "base/bdii.conf", *STATIC):
        grid.write(name, SAVED[way](grid.read(name)))
    assert_reads_as_clean(grid.run(), way)


@pytest.mark.parametrize("way", WRITTEN)
def test_static_ldif_as_people_write_it(grid, way):
    for name in STATIC:
        grid.write(name, WRITTEN[way](grid.read(name)))
    assert_reads_as_clean(grid.run(), way)


@pytest.mark.parametrize(
    "dn",
    [
        "dn:: " + base64.b64encode(ce("short")[4:].encode()).decode(),
        ce("short").lower(),
        ce("short").replace(",", ", "),
        ce("short").replace("cream", "cr\xe8me"),
    ],
)
def test_dn_is_written_as_in_the_static_file(grid, dn):
    grid.edit(CES, ce("short"), dn)
    assert grid.entries(LC_ALL="C", PYTHONIOENCODING="ascii")[dn] == BOTH[ce("short")]


@pytest.mark.parametrize(
    "text",
    [
        "[MAIN]\nBDII-ConfigFile = base/bdii.conf\nOutputFormat=Glue1",
        "[ main ]\n  bdii-configfile: 'base/bdii.conf'\n  outputformat: \"glue1\"",
        "[Main]\nbdii-configfile: base/bdii.conf ; ours\nrem old\noutputformat: glue1 # for now",
        "[Main]\noutputformat: glue2\nbdii-configfile: base/bdii.conf\n[Main]\noutputformat: glue1",
        "[DEFAULT]\ntop: base\n[Main]\nbdii-configfile: %(top)s/bdii.conf\noutputformat: glue1",
        "[Scheduler]\ncycle_time: 0\noutputformat: 100%\n[Main]\nvomap :\n  a:alpha\n  b:beta\n"
        "bdii-configfile:\n  base/bdii.conf\noutputformat: glue1\n[LRMS]\nlrms_backend_cmd: %(x)s\n"
        "pbs-host:",
    ],
)
def test_scheduler_conf_as_people_write_it(grid, text):
    grid.write("scheduler.conf", text)
    assert grid.entries() == recorded("glue1")


@pytest.mark.parametrize(
    "text",
    [
        "export BDII_LDIF_DIR='base/ldif'",
        " bdii_ldif_dir = base/ldif/ # ours\nBDII_READ_TIMEOUT=0",
        "BDII_LDIF_DIR=old\nBDII_LDIF_DIR=base/ldif\n#BDII_LDIF_DIR=new\nBDII_READ_TIMEOUT=soon",
    ],
)
def test_bdii_conf_as_people_write_it(grid, text):
    grid.write("base/bdii.conf", text)
    assert grid.entries() == BOTH


def test_only_true_enables_glue_2_1(grid):
    grid.configure("enable_glue_2_1: yes")
    done = grid.run()
    assert entries(done.stdout) == BOTH
    assert "write true" in done.stderr
    grid.configure("enable_glue_2_1: TRUE")
    assert grid.entries() == recorded("gpu")


def test_the_usual_files_hide_the_others(grid):
    extra = "".join(grid.read(name).split("\n\n")[0] + "\n\n" for name in (CES, SHARES))
    grid.write("base/ldif/more.ldif", extra.replace("short", "extra"))
    grid.write("base/ldif/more.ldif.bak", extra.replace("short", "old"))
    assert grid.entries() == BOTH
    (grid.folder / "base/ldif/ComputingManager.ldif").unlink()
    assert grid.entries().keys() == BOTH.keys() - {MANAGER} | {share("extra")}
    (grid.folder / CES).rename(grid.folder / "base/ldif/ce.ldif")
    assert grid.entries().keys() == BOTH.keys() - {MANAGER} | {share("extra"), ce("extra")}


def test_other_entries_are_left_alone(grid):
    view = f"dn: GlueVOViewLocalID=alpha,{ce('short')[4:]}\nGlueCEName: short\nstray words\n\n"
    grid.write(CES, view + grid.read(CES).replace("GlueCEName: long\n", ""))
    done = grid.run()
    assert entries(done.stdout).keys() == BOTH.keys() - {ce("long")}
    assert "line 1: cannot read the entry" in done.stderr
    assert "line 28: this entry has no GlueCEName" in done.stderr


def test_attribute_that_a_bdii_would_drop(grid):
    grid.edit(CES, "GlueCEPolicyPriority: 0\n", "")
    done = grid.run()
    assert entries(done.stdout) == BOTH
    assert done.stderr.endswith("a static entry lacks: GlueCEPolicyPriority\n")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("scheduler.conf", None, "No such file"),
        ("scheduler.conf", "outputformat: both", "line 1: no [section]"),
        ("scheduler.conf", "[Main]\n\nstray words", "line 3: neither"),
        ("scheduler.conf", b"\x7fELF\0\xff", "line 1"),
        ("scheduler.conf", "[Main]\noutputformat: glue1\n  vomap: a", "the indented line"),
        ("scheduler.conf", "[Main]\nbdii-configfile: %(top)s", "cannot fill in"),
        ("base/bdii.conf", None, "No such file"),
        ("base/bdii.conf", b"\x7fELF\0\xff", "not text"),
        (CES, b"\x7fELF\0\xff", "is not `attribute: value`"),
        (CES, "\ndn:: abcde\nGlueCEName: short", "line 2"),
        (CES, "dn: GlueCEUniqueID=a,mds-vo\n-name=resource\nGlueCEName: short", "'-name=resource'"),
        (CES, b"#" * (17 << 20), "is over 16"),
    ],
    ids=range(12),
)
def test_file_that_cannot_be_read(grid, name, content, cause):
    if content is None:
        (grid.folder / name).unlink()
    else:
        grid.write(name, content)
    message = said(grid.run())
    assert name in message
    assert cause in message
    assert grid.calls == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pbs-host: -x", "scheduler.conf: pbs-host: '-x' is not a plain name"),
        ("backend: slrum", "did you mean slurm?"),
        ("backend: nvidia", "does not name one scheduler"),
        ("backend: slurm, torque", "does not name one scheduler"),
        ("ssh-timeout: soon", "scheduler.conf: ssh-timeout: 'soon' is not a duration"),
    ],
)
def test_bad_setting(grid, line, cause):
    grid.configure("[LRMS]", line)
    assert cause in said(grid.run())


@pytest.mark.parametrize(("folder", "cause"), [("gone", "No such file"), ("bin", "no *.ldif in")])
def test_folder_without_entries(grid, folder, cause):
    grid.write("base/bdii.conf", f"BDII_LDIF_DIR={folder}")
    message = said(grid.run())
    assert folder in message and cause in message


LOGGING = """
[loggers]
keys=root
[handlers]
keys=siteFile,console
[formatters]
keys=plain
[logger_root]
level=WARNING
handlers=siteFile,console
[handler_siteFile]
class=handlers.RotatingFileHandler
formatter=plain
args=('{}', 'a', 100000, 2)
[handler_console]
class=StreamHandler
args=(sys.stdout,)
[formatter_plain]
format=%(levelname)s %(message)s
"""


def test_the_sites_log_gets_messages_and_stdout_none(grid):
    grid.configure(LOGGING.format("site.log"))
    grid.write("base/server.fail", "no server")
    said(grid.run())
    assert grid.read("site.log") == "ERROR qstat exited with status 1: no server\n"


def test_log_that_cannot_be_opened_stops_nothing(grid):
    grid.configure(LOGGING.format("gone/site.log"))
    done = grid.run()
    assert entries(done.stdout) == BOTH
    assert "cannot set up the log" in done.stderr


def test_version_cannot_begin_an_entry(grid):
    grid.edit("base/server.txt", "6.1.3", "6.1\xe9 dn: o=grid")
    assert grid.entries()[MANAGER]["GLUE2ManagerProductVersion"] == "6.1? dn? o=grid"


@given(st.lists(st.text() | st.sampled_from(["\n", "\r", "dn:", "DN:", ":", "<", " "])))
def test_any_text_stays_one_plain_value(parts):
    entry = Entry(Kind.CE, "a=b", False, "q", frozenset())
    ldif = as_ldif([Update(entry, {"Version": "".join(parts)})])
    assert re.fullmatch(r"dn: a=b\nVersion: (?![ :<])[ -~]*\n\n", ldif)
    assert ldif.lower().count("dn:") == 1


@pytest.mark.needs("bare")
@pytest.mark.parametrize("file", ["('{}',)", "()\nkwargs: {{'filename': '{}'}}"])
def test_root_writes_no_log_where_another_user_could_put_a_link(grid, file):
    (grid.folder / "logs").mkdir()
    (grid.folder / "logs").chmod(0o1777)
    (grid.folder / "logs/site.log").symlink_to(grid.folder / "private")
    conf, changes = re.subn(r"\(.\{\}.*\)", lambda _: file, LOGGING)
    grid.configure(conf.format("logs/site.log"))
    done = grid.run()
    assert (changes, entries(done.stdout)) == (1, BOTH)
    assert "root writes no log of [loggers], as every user can write" in done.stderr
    assert not (grid.folder / "private").exists()


def test_a_fifo_among_the_static_files_is_named(grid):
    (grid.folder / "base/ldif/static-file-CE.ldif").unlink()
    os.mkfifo(grid.folder / "base/ldif/static-file-CE.ldif")
    assert "static-file-CE.ldif: it is not a regular file" in said(grid.run())
