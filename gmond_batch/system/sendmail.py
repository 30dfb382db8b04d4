"""Hand a mail to the system's sendmail."""

from __future__ import annotations

import re
import subprocess
from email.message import EmailMessage

from gmond_batch.errors import CommandError, failing_to
from gmond_batch.system.text import excerpt

#: Where sendmail is. Cron's PATH has neither folder.
PLACES = ("sendmail", "/usr/sbin/sendmail", "/usr/lib/sendmail")
#: The address of one mailbox. sendmail cannot take it for a list, an option, a file or a program.
_RECIPIENT = re.compile(r"\w[\w.+-]{0,63}(@[A-Za-z0-9][A-Za-z0-9.-]{0,252})?", re.ASCII)


def compose(recipient: str, subject: str, body: str) -> EmailMessage:
    """Build a mail. The mail system adds the sender, and the domain of a bare name.

    Raises `CommandError` if the recipient is no mail address.
    """
    if not _RECIPIENT.fullmatch(recipient):
        raise CommandError(f"the user name {recipient[:80]!r} is no mail address")
    mail = EmailMessage()
    mail["To"], mail["Subject"] = recipient, subject
    # This keeps holiday replies away.
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(body)
    return mail


def send(program: str, recipient: str, mail: EmailMessage, timeout: float) -> None:
    """Send a mail to a recipient that `compose` has accepted. The headers add no recipient."""
    argv = [program, "-i", "--", recipient]
    try:
        with failing_to("run", program, CommandError):
            done = subprocess.run(argv, input=bytes(mail), capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise CommandError(f"{program} did not finish within {timeout:g} s") from None
    if done.returncode:
        said = excerpt(done.stderr) or excerpt(done.stdout) or "it gave no reason"
        raise CommandError(f"{program} exited with status {done.returncode}: {said}")
