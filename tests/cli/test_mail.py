"""`waste --notify`, with a sendmail of the tests' own. The live test of waste has a real one."""

import email
import email.policy
import fcntl
import os
import shutil
from types import SimpleNamespace

import pytest

from gmond_batch.answers.waste.notices import Mentioned, Notice
from gmond_batch.errors import Error
from gmond_batch.system import sendmail
from tests.readings.support import cards, host, job, serving, xml
from tests.support import FIXTURES, cli, settings, stand_in


class Post:
    """In the recording, user1 has jobs on node009, and user2 has one on node011."""

    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.recording = shutil.copytree(FIXTURES / "slurm-22.05", folder / "recording")
        (folder / "sent").mkdir()
        self.sendmail()

    def sendmail(self, first=""):
        keep = f'{{ echo "$@"; cat; }} >$(mktemp -p {self.folder}/sent)'
        stand_in(self.folder, "sendmail", f"{first}\n{keep}")

    def waste(self, *flags):
        places = f"--path={self.folder}", f"--state-dir={self.folder}/state"
        source = f"--replay={self.recording}", f"--gmetad={self.server.address}"
        return cli("waste", *source, "--idle-after=60", *places, *flags)

    def taken(self):
        """The mails since the last call, by sendmail's arguments."""
        mails = {}
        for file in (self.folder / "sent").iterdir():
            arguments, _, text = file.read_bytes().partition(b"\n")
            mails[arguments.decode()] = email.message_from_bytes(text, policy=email.policy.default)
            file.unlink()
        return mails


@pytest.fixture
def post(tmp_path):
    with serving(xml(host("node009", cards(*[900] * 4)))) as server:
        yield Post(tmp_path, server)


def test_each_owner_gets_one_mail_and_each_job_is_mentioned_once(post):
    shown = post.waste("--notify", "--dry-run")
    assert (post.waste().returncode, shown.returncode, post.taken()) == (0, 0, {})
    done = post.waste("--notify")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    mail = post.taken().pop("-i -- user1")
    assert (mail["To"], mail["Subject"]) == ("user1", "2 of your jobs hold idle GPUs")
    assert "2 of 2 GPUs idle for 2 min or more" in " ".join(mail.get_content().split())
    assert mail.get_content() in shown.stdout

    post.server.reply = b""
    assert (post.waste("--notify").returncode, post.taken()) == (1, {})
    post.server.reply = xml(*(host(name, cards(*[900] * 4)) for name in ("node009", "node011")))
    post.waste("--notify")
    assert {name: mail["Subject"] for name, mail in post.taken().items()} == {
        "-i -- user1": "Your job 44 holds 1 idle GPU",
        "-i -- user2": "Your job 41 holds 2 idle GPUs",
    }
    assert post.waste("--notify", "--dry-run").stdout == ""


def test_a_mail_that_fails_goes_next_time(post):
    post.sendmail(first="echo no route >&2; exit 75")
    done = post.waste("--notify")
    assert (done.returncode, "no mail went to user1" in done.stderr) == (1, True)
    assert "status 75: no route" in done.stderr
    post.sendmail()
    assert (post.waste("--notify").returncode, len(post.taken())) == (0, 1)


def test_nothing_is_sent_that_cannot_be_remembered(post):
    (post.folder / "state").mkdir()
    descriptor = os.open(post.folder / "state", os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert "still running" in post.waste("--notify").stderr
    os.close(descriptor)
    (post.folder / "state").chmod(0o777)
    done = post.waste("--notify")
    assert (done.returncode, "another user can write" in done.stderr, post.taken()) == (1, True, {})


def test_a_job_is_not_taken_for_its_namesake_on_another_schedd_or_in_a_recording(tmp_path):
    first, second = (job(1, 1, task="0", serial=f"schedd{n}#1.0") for n in (1, 2))
    live = settings(state_dir=tmp_path / "state")
    mentioned = Mentioned(live, "htcondor")
    notice = Notice("ann", (SimpleNamespace(job=first),))
    with mentioned.updating([first, second]), mentioned.mentioning(notice):
        pass
    with Mentioned(live.with_params({"replay": "folder"}), "htcondor").updating([]):
        pass
    assert [each in Mentioned(live, "htcondor") for each in (first, second)] == [True, False]


def test_the_demos_users_get_no_mail(post):
    done = cli("waste", "--demo", "--notify", f"--path={post.folder}")
    assert (done.returncode, "add --dry-run" in done.stderr, post.taken()) == (2, True, {})


@pytest.mark.parametrize("name", ["-oQ/tmp", "ann,bob", "ann bob", "|sh", "/tmp/x", "a\nBcc: b"])
def test_a_user_name_is_one_mailbox_or_none(name):
    with pytest.raises(Error, match="is no mail address"):
        sendmail.compose(name, "subject", "body")
