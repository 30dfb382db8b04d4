import re
import ssl
import subprocess
import threading
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmond_batch.grid.usage import markup
from gmond_batch.grid.usage.delivery import BUNDLE_BYTES, form_value
from tests.grid.usage.collector import RECORD, UNAVAILABLE, UNREADABLE, Collector, field, gracc
from tests.grid.usage.support import DAY, NOW, USAGE, Site

BUNDLE = (USAGE / "bundle-1.arg1.xml").read_text()


def add_jobs(ce, count, **fields):
    for job in range(1, count + 1):
        ce.slurm.add(job, NOW - count + job, **fields)
    return list(range(1, count + 1))


def sizes(collector):
    return [len(RECORD.findall(form["arg1"])) for form in collector.forms]


@pytest.mark.parametrize(
    ("case", "change"),
    [
        ("wire/bundle-1.arg1.xml", {}),
        ("empty envelope", {"arg1": markup.envelope([]).decode()}),
        ("record without an envelope", {"arg1": RECORD.findall(BUNDLE)[0]}),
        ("command=URLEncodedUpdate", {"command": "URLEncodedUpdate"}),
        ("good record + one with an escape character", {"arg1": BUNDLE.replace("sim", "\x1b")}),
        ("good record + one whose EndTime has no zone", {"arg1": BUNDLE.replace("Z<", "<")}),
    ],
)
def test_the_tests_collector_answers_as_gracc_did(case, change):
    form = {"command": "multiupdate", "arg1": BUNDLE, "from": "x", **change}
    status, text = gracc("/gratia-servlets/rmi", form)
    assert f"\n{case} -> {status} {text.decode()!r}" in (USAGE / "gracc-replies.txt").read_text()


def test_a_bundle_is_the_old_meters_without_its_handshake():
    expected = re.sub(r"(?s)<ProbeDetails>.*</ProbeDetails>\n", "", BUNDLE).strip()
    assert markup.envelope(map(str.encode, RECORD.findall(BUNDLE))).decode().strip() == expected


@given(st.binary() | st.text("%2B5+ &=").map(str.encode))
def test_form_values(data):
    assert form_value(data).decode() == quote_plus(data)


@pytest.mark.parametrize(("size", "expected"), [(2, [2, 2, 1]), (0, [1] * 5), (None, [5])])
def test_bundle_size(ce, size, expected):
    ce.settings["BundleSize"] = size
    assert add_jobs(ce, 5) == ce.run()
    assert sizes(ce.collector) == expected
    assert {form["from"] for form in ce.collector.forms} == {"slurm:ce.example.org"}


def test_a_bundle_is_limited_in_bytes_too(ce):
    assert add_jobs(ce, 30, JobName="\xe9" * 30_000) == ce.run()
    assert max(len(quote_plus(form["arg1"])) for form in ce.collector.forms) < BUNDLE_BYTES


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (UNAVAILABLE, "answered 503 'Service unavailable right now'"),
        ((200, b"OK\n"), "answered 200 'OK', not exactly OK"),
        ((500, b"OK"), "answered 500"),
        ((302, b""), "answered 302"),
        ((200, b"OK" * 100_000), "not exactly OK"),
        (UNREADABLE, "refuses even an empty bundle"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nOK", "cannot deliver"),
        (b"SSH-2.0\r\n", "cannot deliver"),
        (b" ", "cannot deliver"),
    ],
    ids=range(9),
)
def test_only_200_and_ok_is_success(ce, reply, message, caplog):
    jobs = add_jobs(ce, 4)
    ce.collector.answer = lambda form: reply
    assert ce.run(ok=False) == ce.run(after=60 * DAY, ok=False) == []
    assert message in caplog.text and f"wait in {ce.ledger}: 4" in caplog.text
    assert not ce.quarantine.exists()
    ce.collector.answer = lambda form: None
    assert ce.run() == jobs


def test_a_wrong_path_is_mended_without_loss(ce, caplog):
    ce.settings["CollectorService"] = "/wrong"
    add_jobs(ce, 1)
    ce.run(ok=False)
    assert "/wrong answered 404" in caplog.text
    del ce.settings["CollectorService"]
    assert ce.run() == [1]


def test_a_collector_that_hangs(ce, caplog):
    ce.settings["ConnectionTimeout"], over = 1, threading.Event()
    add_jobs(ce, 1)
    ce.collector.answer = lambda form: over.wait(60) and UNAVAILABLE
    ce.run(ok=False)
    over.set()
    assert "timed out" in caplog.text


def test_a_lost_reply_is_followed_by_the_same_bytes(ce):
    replies = iter(["store and hang up"])
    ce.collector.answer = lambda form: next(replies, None)
    add_jobs(ce, 1)
    assert ce.run() == [1, 1]
    assert len(set(ce.collector.records)) == 1


@pytest.mark.parametrize("reply", [(413, b""), (200, b"Error: Post too large")])
def test_a_bundle_that_is_too_large_is_halved(ce, reply):
    ce.collector.answer = lambda form: len(RECORD.findall(form["arg1"])) > 3 and reply
    assert add_jobs(ce, 10) == ce.run()


@pytest.mark.parametrize("remedy", ["resend", "give up"])
def test_a_refused_record_is_set_aside_and_named(ce, remedy, caplog):
    jobs = add_jobs(ce, 64)
    ce.collector.answer = lambda form: "<LocalJobId>41<" in form["arg1"] and UNREADABLE
    assert ce.run(ok=False) == [job for job in jobs if job != 41]
    [path] = ce.quarantine.iterdir()
    assert field(path.read_bytes(), "LocalJobId") == "41"
    assert re.search(f"job 41 was refused .*unmarshalling.*{path}", caplog.text)
    assert len(ce.collector.forms) == 14
    assert ce.run(ok=False) == []
    assert len(ce.collector.forms) == 14
    ce.collector.answer = lambda form: None
    if remedy == "resend":
        assert ce.run(resend=True) == jobs
    else:
        path.unlink()
    assert ce.run() == []


def test_a_refused_record_is_still_owed_to_a_new_collector(ce):
    add_jobs(ce, 1)
    ce.collector.answer = lambda form: "<LocalJobId>" in form["arg1"] and UNREADABLE
    assert ce.run(ok=False) == []
    ce.quarantine.with_name(f"{ce.fragment}.tar").touch()
    with Collector() as ce.collector:
        ce.settings["CollectorHost"] = ce.collector.address
        assert ce.run(after=60 * DAY, ok=False) == []
        assert ce.run(resend=True) == [1]
    assert not list(ce.quarantine.iterdir())


@pytest.mark.parametrize("give_up", [False, True])
def test_a_refused_record_does_not_expire_until_it_is_given_up(ce, give_up):
    add_jobs(ce, 1)
    ce.collector.answer = lambda form: "<LocalJobId>" in form["arg1"] and UNREADABLE
    assert ce.run(ok=False) == []
    ce.collector.answer = lambda form: None
    ce.slurm.add(2, ce.slurm.clock + 60 * DAY)
    assert ce.run(after=60 * DAY, ok=False) == [2]
    if give_up:
        next(ce.quarantine.iterdir()).unlink()
    assert ce.run(resend=True) == ([2] if give_up else [1, 2])


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed certificates, each with its key."""
    folder = tmp_path_factory.mktemp("keys")
    for name, address in (("server", "127.0.0.1"), ("site", "127.0.0.1"), ("other", "127.0.0.9")):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=IP:{address} "
            f"-keyout {name}.key -out {name}.pem"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "hashed").mkdir()
    (folder / "hashed/server.pem").symlink_to(folder / "server.pem")
    subprocess.run(["openssl", "rehash", folder / "hashed"], check=True)
    return folder


@pytest.mark.needs("openssl")
@pytest.mark.parametrize(
    ("server", "changes", "fault"),
    [
        ("server", {}, None),
        ("server", {"CACertificates": "hashed"}, None),
        ("server", {"CACertificates": None, "X509_CERT_DIR": "hashed"}, None),
        ("server", {"CACertificates": None}, "certificate verify failed"),
        ("other", {"CACertificates": "other.pem"}, "mismatch"),
        ("server", {"CertificateFile": None}, "cannot deliver to https://"),
        ("server", {"KeyFile": "other.key"}, "cannot use CertificateFile site.pem"),
        ("server", {"CACertificates": "gone"}, "cannot use CACertificates gone: No such file"),
    ],
)
def test_https_is_verified(tmp_path, keys, server, changes, fault, monkeypatch, caplog):
    monkeypatch.chdir(keys)
    monkeypatch.setenv("X509_CERT_DIR", changes.get("X509_CERT_DIR", str(tmp_path)))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="site.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(f"{server}.pem", f"{server}.key")
    with Collector(tls=tls) as collector:
        ce = Site(tmp_path, collector)
        ce.settings |= {"UseSSL": 1, "SSLHost": collector.address, "CACertificates": "server.pem"}
        ce.settings |= {"CertificateFile": "site.pem", "KeyFile": "site.key", **changes}
        add_jobs(ce, 1)
        assert ce.run(ok=not fault) == ([] if fault else [1])
    assert fault in caplog.text if fault else not caplog.text
